//! Uses of traits and of `impl` blocks.

use anyhow::{Context, Result};
use rustdoc_types::{Id, Impl, ItemEnum, Trait};

use super::functions;
use super::syntax::{Scope, Syntax};

/// Callers cannot demand the first four on stable Rust. The last two come and go with private
/// fields, and `AssertUnwindSafe` supplies them for any type.
const UNCHECKED_TRAITS: [&str; 6] =
    ["Drop", "Freeze", "StructuralPartialEq", "UnsafeUnpin", "RefUnwindSafe", "UnwindSafe"];

/// Calls a type's own methods, or demands that it still implements the block's trait.
pub fn uses_of_impl(syntax: &Syntax, block: &Impl) -> Result<Vec<String>> {
    let header = syntax.with_elided("'any");
    // Callers reach a type that they cannot name only through what returns it.
    let Ok(this) = header.type_(&block.for_) else { return Ok(Vec::new()) };
    let (syntax, header) = (syntax.with_self(&this), header.with_self(&this));
    let any = Scope { lifetimes: vec!["'any".into()], ..Scope::default() };
    let Some(trait_) = &block.trait_ else {
        let scope = any.and(&syntax.scope(&block.generics)?);
        return uses_of_members(&syntax, &scope, &format!("<{this}>"), &block.items);
    };
    let unchecked = UNCHECKED_TRAITS.contains(&trait_.path.rsplit("::").next().unwrap_or_default());
    // Blanket implementations are listed under each type too, and follow from the rest.
    if unchecked || block.is_negative || block.blanket_impl.is_some() {
        return Ok(Vec::new());
    }

    let mut types = Vec::new();
    for member in block.items.iter().map(|id| syntax.item(id)) {
        if let (Some(name), ItemEnum::AssocType { type_: Some(type_), .. }) =
            (&member.name, &member.inner)
            && let Ok(type_) = header.type_(type_)
        {
            types.push(format!("{name} = {type_}"));
        }
    }
    let Ok(bound) = header.path(trait_, &types) else { return Ok(Vec::new()) };
    let scope =
        any.and(&header.scope(&block.generics).with_context(|| format!("{this}: {bound}"))?);
    Ok(vec![demand(&scope, &this, &bound)])
}

/// Calls the trait's methods, and implements it with as little and with as much as it allowed.
pub fn uses_of_trait(syntax: &Syntax, path: &str, it: &Trait) -> Result<Vec<String>> {
    let own = syntax.scope(&it.generics)?;
    let bound = own.applied_to(path);
    let mut scope = own.clone();
    scope.add_type("This");
    scope.predicates.push(format!("This: {bound}"));
    let caller = syntax.with_self("This");
    let mut uses = uses_of_members(&caller, &scope, &format!("<This as {bound}>"), &it.items)?;

    let has_types = |id| matches!(syntax.item(id).inner, ItemEnum::AssocType { .. });
    if it.is_dyn_compatible && !it.items.iter().any(has_types) {
        uses.push(format!("{} {{}}", own.function("object", &format!("(_: &dyn {bound})"))));
    }
    // A trait is sealed by a supertrait that callers cannot name.
    if let Ok(supertraits) = caller.bounds(&it.bounds) {
        uses.push(demand(&scope, "This", &supertraits));
        for overriding in [false, true] {
            uses.push(implement(syntax, &own, &bound, it, overriding)?);
        }
    }
    Ok(uses)
}

/// Implements the trait for a type of which nothing is known but what the trait asked for.
fn implement(
    syntax: &Syntax,
    own: &Scope,
    bound: &str,
    it: &Trait,
    overriding: bool,
) -> Result<String> {
    let (mut unknown, mut members) = (Scope::default(), String::new());
    unknown.add_type("Unknown");
    unknown.predicates.push(format!("Self: {}", syntax.bounds(&it.bounds)?));
    for member in it.items.iter().map(|id| syntax.item(id)) {
        let name = member.name.as_deref().context("a trait's member has a name")?;
        match &member.inner {
            ItemEnum::Function(function) if overriding || !function.has_body => {
                members += &functions::implement(syntax, name, function)?;
            }
            ItemEnum::AssocConst { type_, value } if overriding || value.is_none() => {
                members += &format!("const {name}: {} = panic!();", syntax.type_(type_)?);
            }
            ItemEnum::AssocType { bounds, .. } => {
                unknown.add_type(&format!("Some{name}"));
                unknown.predicates.push(format!("Some{name}: {}", syntax.bounds(bounds)?));
                members += &format!("type {name} = Some{name};");
            }
            _ => {}
        }
    }
    let (mine, scope) = (unknown.applied_to("Mine"), own.and(&unknown));
    let safety = if it.is_unsafe { "unsafe " } else { "" };
    Ok(format!(
        "struct {mine}({}); {safety}impl{} {bound} for {mine}{} {{ {members} }}",
        unknown.arguments.join(", "),
        scope.declaration(),
        scope.where_clause(),
    ))
}

fn uses_of_members(syntax: &Syntax, scope: &Scope, owner: &str, ids: &[Id]) -> Result<Vec<String>> {
    let mut uses = Vec::new();
    for member in ids.iter().map(|id| syntax.item(id)) {
        let path = format!("{owner}::{}", member.name.as_deref().context("a member has a name")?);
        let written = match &member.inner {
            ItemEnum::Function(function) => functions::call(syntax, scope, &path, function),
            ItemEnum::AssocConst { type_, .. } => {
                functions::read_constant(syntax, scope, &path, type_)
            }
            ItemEnum::AssocType { bounds, .. } => {
                syntax.bounds(bounds).map(|bounds| demand(scope, &path, &bounds))
            }
            _ => continue,
        };
        uses.push(written.with_context(|| format!("writing a use of {path}"))?);
    }
    Ok(uses)
}

/// Compiles only if `scope` gives `type_` these bounds.
fn demand(scope: &Scope, type_: &str, bounds: &str) -> String {
    let mut demanding = scope.clone();
    demanding.predicates.push(format!("{type_}: {bounds}"));
    let signature = format!("(it: PhantomData<{type_}>)");
    let (needs, has) = (demanding.function("needs", &signature), scope.function("has", &signature));
    format!("{needs} {{}} {has} {{ {}(it) }}", scope.turbofish("needs"))
}
