//! Imports point one way. Cargo sees to that between crates, and this does within each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::modules::Crate;
use crate::project;

/// The imports that lie on a circle, each as `user -> used`.
///
/// Siblings are compared, each with all that is inside it. A module and its own children are one
/// unit, and may use each other.
fn circular_imports(root: &Path) -> Vec<String> {
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for (user, used) in Crate::read(root).uses() {
        if let Some(fork) = user.iter().zip(&used).position(|(one, other)| one != other) {
            imports.entry(user[..=fork].join("::")).or_default().insert(used[..=fork].join("::"));
        }
    }
    let leads_to = |start: &String, goal: &String| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(module) = open.pop() {
            open.extend(imports.get(module).into_iter().flatten().filter(|it| seen.insert(*it)));
        }
        seen.contains(goal)
    };
    let pairs = imports.iter().flat_map(|(user, all)| all.iter().map(move |used| (user, used)));
    let circular = pairs.filter(|(user, used)| leads_to(used, user));
    circular.map(|(user, used)| format!("{user} -> {used}")).collect()
}

#[test]
fn no_modules_of_a_no_std_library_import_each_other_in_a_circle() {
    let manifest = fs::read_to_string(project().join("Cargo.toml")).unwrap();
    let members =
        manifest.split(['[', ']']).skip_while(|part| !part.ends_with("members = ")).nth(1);
    let members: Vec<_> = members.unwrap().split('"').skip(1).step_by(2).collect();

    let mut circles = BTreeMap::new();
    for member in members {
        let root = project().join(member).join("src/lib.rs");
        if fs::read_to_string(&root).unwrap().contains("no_std") {
            circles.insert(member, circular_imports(&root));
        }
    }
    assert!(circles.contains_key("kernel/appliance"), "the manifest was misread: {circles:?}");
    circles.retain(|_, imports| !imports.is_empty());
    assert!(circles.is_empty(), "move what both sides need into a module of its own: {circles:#?}");
}

#[test]
fn a_circle_is_found_through_re_exports_children_and_paths_in_code() {
    let circles = |last: &str| {
        let folder = tempfile::tempdir().unwrap();
        let source = format!(
            "mod a {{ mod inner {{ use crate::{{Other as _, Renamed}}; }} }}
             mod b {{ pub fn f() {{ super::c::g() }} }}
             mod c {{ {last} }}
             pub use b::f as Renamed;"
        );
        fs::write(folder.path().join("lib.rs"), source).unwrap();
        circular_imports(&folder.path().join("lib.rs"))
    };
    assert_eq!(circles("use crate::a::*;"), ["a -> b", "b -> c", "c -> a"]);
    assert_eq!(circles("#[cfg(test)] mod tests { use crate::a::*; }"), [""; 0]);
}
