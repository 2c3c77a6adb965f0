//! Writes a program that uses every public item of a crate in every way that a caller could.
//!
//! Each use is one line that is compiled and never run. The values of constants are not compared,
//! since correcting one is no break.

mod data;
mod functions;
mod names;
mod syntax;
mod traits;

use anyhow::{Context, Result, bail};
use rustdoc_types::{Crate, Item, ItemEnum};

pub use names::{Names, crate_name};
use syntax::Syntax;

/// The uses of all that `listing` makes public, in a fixed order.
pub fn uses(listing: &Crate, names: &Names) -> Result<Vec<String>> {
    let syntax = Syntax::new(listing, names);
    let mut uses = Vec::new();
    for (path, id) in names::public_paths(listing) {
        uses.push(format!("use {path};"));
        // Another crate's item is used in full from that crate's listing.
        if let Some(item) = listing.index.get(&id) {
            let of_item = uses_of_item(&syntax, &path, item);
            uses.extend(of_item.with_context(|| format!("writing a use of {path}"))?);
        }
    }
    for item in listing.index.values() {
        if let ItemEnum::Impl(block) = &item.inner {
            uses.extend(traits::uses_of_impl(&syntax, block)?);
        }
    }
    uses.sort();
    uses.dedup();
    Ok(uses)
}

/// The source of a library that holds `uses`.
pub fn source(uses: &[String]) -> String {
    let lines: String = uses.iter().map(|line| format!("const _: () = {{ {line} }};\n")).collect();
    format!("#![allow(warnings)]\nuse std::marker::PhantomData;\n{lines}")
}

fn uses_of_item(syntax: &Syntax, path: &str, item: &Item) -> Result<Vec<String>> {
    Ok(match &item.inner {
        ItemEnum::Module(_) | ItemEnum::Macro(_) | ItemEnum::Variant(_) => Vec::new(),
        ItemEnum::Function(function) => {
            vec![functions::call(syntax, &Default::default(), path, function)?]
        }
        ItemEnum::Constant { type_, .. } => {
            vec![functions::read_constant(syntax, &Default::default(), path, type_)?]
        }
        ItemEnum::Static(it) => {
            let type_ = syntax.with_elided("'static").type_(&it.type_)?;
            let how = if it.is_mutable { "mut" } else { "const" };
            vec![format!("fn address() -> *{how} {type_} {{ &raw {how} {path} }}")]
        }
        ItemEnum::TypeAlias(alias) => vec![data::use_of_alias(syntax, path, alias)?],
        ItemEnum::Struct(it) => data::uses_of_struct(syntax, path, item, it)?,
        ItemEnum::Enum(it) => data::uses_of_enum(syntax, path, item, it)?,
        ItemEnum::Trait(it) => traits::uses_of_trait(syntax, path, it)?,
        other => bail!("no use can be written yet for a {:?}", other.item_kind()),
    })
}
