//! The modules of a crate and the paths that each one names, read from its source.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. A module's own is counted from the root of its crate.
pub type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    paths: Vec<Segments>,
    /// What each name that it imports stands for.
    imports: BTreeMap<String, Segments>,
}

/// A crate without its tests and its `compat` modules, which may reach anywhere.
#[derive(Default)]
pub struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut whole = Self::default();
        whole.add(&[], root.parent().unwrap(), tokens_of(root));
        whole
    }

    /// Each module, paired with each one that defines something that it names.
    pub fn uses(&self) -> impl Iterator<Item = (&Segments, Segments)> {
        self.0.iter().flat_map(move |(user, module)| {
            module.paths.iter().filter_map(move |path| Some((user, self.resolve(user, path)?)))
        })
    }

    /// The module that defines `path`, found by way of any re-exports, if it is in this crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let mut at = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ => {
                    let import = self.0[&at].imports.get(segment).filter(|it| it[0] != *segment);
                    return match import {
                        Some(import) => self.resolve(&at, &[import, &path[index + 1..]].concat()),
                        None => (index > 0).then_some(at),
                    };
                }
            }
        }
        Some(at)
    }

    /// Adds the module `name`, whose children's files lie in `folder`, or more of its tokens.
    fn add(&mut self, name: &[String], folder: &Path, tokens: TokenStream) {
        self.0.entry(name.to_vec()).or_default();
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_test, mut is_import) = (&tokens[..], false, false);
        while let [first, others @ ..] = rest {
            match (first, others) {
                (TokenTree::Ident(word), [TokenTree::Ident(child), body, after @ ..])
                    if word == "mod" =>
                {
                    if !is_test && child != "compat" {
                        self.add_child(name, folder, child.to_string(), body);
                    }
                    (rest, is_test) = (after, false);
                }
                (TokenTree::Ident(word), _) if word == "use" => (rest, is_import) = (others, true),
                (TokenTree::Ident(_), _) => {
                    let module = self.0.get_mut(name).unwrap();
                    for (alias, path) in take_paths(&mut rest) {
                        module.imports.extend(is_import.then(|| (alias, path.clone())));
                        module.paths.extend((path.len() > 1).then_some(path));
                    }
                    is_import = false;
                }
                (TokenTree::Group(group), _) => {
                    is_test = group.stream().to_string().replace(' ', "") == "cfg(test)";
                    self.add(name, folder, group.stream());
                    rest = others;
                }
                _ => rest = others,
            }
        }
    }

    fn add_child(&mut self, parent: &[String], folder: &Path, name: String, body: &TokenTree) {
        let folder = folder.join(&name);
        let tokens = match body {
            TokenTree::Group(inline) => inline.stream(),
            _ if folder.join("mod.rs").exists() => tokens_of(&folder.join("mod.rs")),
            _ => tokens_of(&folder.with_extension("rs")),
        };
        self.add(&[parent, &[name]].concat(), &folder, tokens);
    }
}

fn tokens_of(file: &Path) -> TokenStream {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    text.parse().unwrap()
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// Takes one path, or a tree of them as in an import. Each comes with the name that it would bind.
fn take_paths(tokens: &mut &[TokenTree]) -> Vec<(String, Segments)> {
    let mut path = Segments::new();
    while let [TokenTree::Ident(segment), rest @ ..] = *tokens {
        path.push(segment.to_string());
        *tokens = rest;
        match rest {
            [one, two, after @ ..] if is(one, ":") && is(two, ":") => *tokens = after,
            [word, alias, ..] if is(word, "as") => return vec![(alias.to_string(), path)],
            _ => return vec![(segment.to_string(), path)],
        }
    }
    match *tokens {
        [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            *tokens = rest;
            let inner: Vec<_> = group.stream().into_iter().collect();
            let trees = inner.split(|token| is(token, ",")).filter(|tree| !tree.is_empty());
            let paths = trees.flat_map(|mut tree| take_paths(&mut tree));
            paths.map(|(alias, end)| (alias, [&path[..], &end].concat())).collect()
        }
        _ => vec![("*".into(), path)],
    }
}
