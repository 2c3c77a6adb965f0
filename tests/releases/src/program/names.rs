//! The path by which a caller names each item. Rustdoc gives the place of its definition, which is
//! often a private module.

use std::collections::HashMap;

use rustdoc_types::{Crate, Id, ItemEnum};

/// Other people's items are named from their crate's root, or from the top modules of `std`, unless
/// they lie in one of these. A wrong guess cannot hide a break: the program would not compile at all.
const FOREIGN_MODULES: [&str; 8] = [
    "nix::sys::signal",
    "spin::lock_api",
    "std::arch::x86_64",
    "std::os::fd",
    "std::os::unix::net",
    "std::os::unix::process",
    "std::sync::atomic",
    "std::sync::mpsc",
];

/// A public path for each item of a release.
pub struct Names {
    crates: Vec<String>,
    by_definition: HashMap<Vec<String>, String>,
}

impl Names {
    /// Gathers the public paths of all the release's crates.
    pub fn new<'a>(listings: impl IntoIterator<Item = &'a Crate>) -> Self {
        let mut names = Self { crates: Vec::new(), by_definition: HashMap::new() };
        for listing in listings {
            names.crates.push(crate_name(listing).to_owned());
            for (path, id) in public_paths(listing) {
                if let Some(summary) = listing.paths.get(&id).filter(|it| it.crate_id == 0) {
                    names.by_definition.entry(summary.path.clone()).or_insert(path);
                }
            }
        }
        names
    }

    /// The path of an item that `listing` mentions, or none if callers cannot name it.
    pub(super) fn of(&self, listing: &Crate, id: &Id) -> Option<String> {
        let definition = &listing.paths.get(id)?.path;
        let (owner, name) = (definition.first()?, definition.last()?);
        if self.crates.contains(owner) {
            return self.by_definition.get(definition).cloned();
        }
        let standard = ["core", "alloc", "std"].contains(&owner.as_str());
        let (owner, depth) = if standard { ("std", 2) } else { (owner.as_str(), 1) };
        let modules: Vec<_> =
            [owner].into_iter().chain(definition[1..].iter().map(|it| &**it)).collect();
        let listed = FOREIGN_MODULES.into_iter().find(|it| modules.join("::").starts_with(it));
        Some(format!("{}::{name}", listed.unwrap_or(&modules[..depth].join("::"))))
    }
}

/// The name of the crate that `listing` describes.
pub fn crate_name(listing: &Crate) -> &str {
    listing.index[&listing.root].name.as_deref().expect("a crate has a name")
}

/// Every path that the crate exports, with the item that it leads to.
pub(super) fn public_paths(listing: &Crate) -> Vec<(String, Id)> {
    let mut paths = Vec::new();
    add_members(listing, crate_name(listing), &listing.root, &mut paths);
    paths
}

fn add_members(listing: &Crate, prefix: &str, parent: &Id, paths: &mut Vec<(String, Id)>) {
    let members = match listing.index.get(parent).map(|item| &item.inner) {
        Some(ItemEnum::Module(module)) => &module.items,
        Some(ItemEnum::Enum(it)) => &it.variants,
        _ => return,
    };
    for member in members.iter().map(|id| &listing.index[id]) {
        let (name, id) = match (&member.inner, &member.name) {
            (ItemEnum::Use(import), _) => match import.id {
                Some(id) if import.is_glob => {
                    add_members(listing, prefix, &id, paths);
                    continue;
                }
                Some(id) => (&import.name, id),
                None => continue,
            },
            (_, Some(name)) => (name, member.id),
            (_, None) => continue,
        };
        let path = format!("{prefix}::{name}");
        paths.push((path.clone(), id));
        add_members(listing, &path, &id, paths);
    }
}
