//! Uses of structs, enums and type aliases: building, reading and matching them.

use anyhow::{Result, bail};
use rustdoc_types::{
    Attribute, Enum, GenericParamDefKind, Generics, Id, Item, ItemEnum, Struct, StructKind,
    TypeAlias, VariantKind,
};

use super::syntax::{Scope, Syntax};

/// The fields of a struct or variant, as far as callers see them.
struct Fields {
    /// Each one's name or number, and its type.
    public: Vec<(String, String)>,
    /// Whether callers can build it, and match it without `..`.
    complete: bool,
    brackets: Brackets,
}

enum Brackets {
    None,
    Round,
    Curly,
}

impl Fields {
    fn new(syntax: &Syntax, owner: &Item, kind: &StructKind) -> Result<Self> {
        let (ids, hidden, brackets): (Vec<Id>, _, _) = match kind {
            StructKind::Unit => (Vec::new(), false, Brackets::None),
            StructKind::Tuple(ids) => {
                (ids.iter().flatten().copied().collect(), ids.contains(&None), Brackets::Round)
            }
            StructKind::Plain { fields, has_stripped_fields } => {
                (fields.clone(), *has_stripped_fields, Brackets::Curly)
            }
        };
        let mut public = Vec::new();
        for field in ids.iter().map(|id| syntax.item(id)) {
            let (Some(name), ItemEnum::StructField(type_)) = (&field.name, &field.inner) else {
                bail!("{field:?} is no field");
            };
            public.push((name.clone(), syntax.type_(type_)?));
        }
        Ok(Self { public, complete: !hidden && is_exhaustive(owner), brackets })
    }

    /// A pattern that binds the fields to `f0`, `f1` and so on. If complete, also a literal.
    fn pattern(&self, path: &str) -> String {
        let fields = self.public.iter().enumerate();
        let named: String =
            fields.clone().map(|(at, (name, _))| format!("{name}: f{at}, ")).collect();
        let in_order: String = fields.map(|(at, _)| format!("f{at}, ")).collect();
        match self.brackets {
            _ if !self.complete => format!("{path} {{ {named}.. }}"),
            Brackets::None => path.to_owned(),
            Brackets::Round => format!("{path}({in_order})"),
            Brackets::Curly => format!("{path} {{ {named}}}"),
        }
    }

    /// Reads each field at exactly its type, and builds the whole if callers can.
    fn uses(&self, scope: &Scope, this: &str, path: &str) -> Vec<String> {
        let (pattern, fields) = (self.pattern(path), self.public.iter().enumerate());
        let mut uses = Vec::new();
        if !self.public.is_empty() {
            let reads = fields
                .clone()
                .map(|(at, (_, type_))| format!("let _: *const {type_} = &raw const *f{at}; "));
            let head = scope.function("read", &format!("(it: &{this})"));
            uses.push(format!(
                "{head} {{ if let {pattern} = it {{ {}}} }}",
                String::from_iter(reads)
            ));
        }
        if self.complete {
            let inputs: String =
                fields.map(|(at, (_, type_))| format!("let f{at}: {type_} = panic!(); ")).collect();
            let head = scope.function("build", &format!("() -> {this}"));
            uses.push(format!("{head} {{ {inputs}{pattern} }}"));
        }
        uses
    }
}

pub fn uses_of_struct(
    syntax: &Syntax,
    path: &str,
    item: &Item,
    it: &Struct,
) -> Result<Vec<String>> {
    let scope = syntax.scope(&it.generics)?;
    let this = scope.applied_to(path);
    let fields = Fields::new(&syntax.with_self(&this), item, &it.kind)?;
    let mut uses = fields.uses(&scope, &this, path);
    uses.push(name_with_defaults(syntax, path, &it.generics)?);
    // A type that gains a destructor can no longer be taken apart.
    if !fields.public.is_empty() && !has_destructor(syntax, &it.impls) {
        let head = scope.function("take_apart", &format!("(it: {this})"));
        uses.push(format!("{head} {{ let {} = it; }}", fields.pattern(path)));
    }
    Ok(uses)
}

pub fn uses_of_enum(syntax: &Syntax, path: &str, item: &Item, it: &Enum) -> Result<Vec<String>> {
    let scope = syntax.scope(&it.generics)?;
    let this = scope.applied_to(path);
    let mut uses = vec![name_with_defaults(syntax, path, &it.generics)?];
    let (mut arms, mut casts, mut number) = (String::new(), Some(String::new()), 0_i128);
    for member in it.variants.iter().map(|id| syntax.item(id)) {
        let (Some(name), ItemEnum::Variant(variant)) = (&member.name, &member.inner) else {
            bail!("{member:?} is no variant");
        };
        let kind = match variant.kind.clone() {
            VariantKind::Plain => StructKind::Unit,
            VariantKind::Tuple(fields) => StructKind::Tuple(fields),
            VariantKind::Struct { fields, has_stripped_fields } => {
                StructKind::Plain { fields, has_stripped_fields }
            }
        };
        let path = format!("{path}::{name}");
        let fields = Fields::new(&syntax.with_self(&this), member, &kind)?;
        uses.extend(fields.uses(&scope, &this, &path));
        arms += &format!("{} => {{}} ", fields.pattern(&path));

        if let Some(given) = &variant.discriminant {
            number = given.value.parse()?;
        }
        casts = casts.filter(|_| kind == StructKind::Unit && fields.complete);
        casts = casts.map(|casts| format!("{casts}assert!({path} as i128 == {number}); "));
        number += 1;
    }
    if is_exhaustive(item) && !it.has_stripped_variants {
        let head = scope.function("match_all", &format!("(it: {this})"));
        uses.push(format!("{head} {{ match it {{ {arms}}} }}"));
        uses.extend(casts);
    }
    Ok(uses)
}

pub fn use_of_alias(syntax: &Syntax, path: &str, alias: &TypeAlias) -> Result<String> {
    let scope = syntax.scope(&alias.generics)?;
    Ok(same_type(&scope, &scope.applied_to(path), &syntax.type_(&alias.type_)?))
}

/// Names the type with only the arguments that callers have to give.
fn name_with_defaults(syntax: &Syntax, path: &str, generics: &Generics) -> Result<String> {
    let scope = syntax.scope(generics)?;
    let mut required = scope.clone();
    let optional = generics.params.iter().filter(|parameter| {
        matches!(
            parameter.kind,
            GenericParamDefKind::Type { default: Some(_), .. }
                | GenericParamDefKind::Const { default: Some(_), .. }
        )
    });
    required.arguments.truncate(scope.arguments.len() - optional.count());
    let name = required.applied_to(path);
    Ok(same_type(&scope, &name, &name))
}

fn same_type(scope: &Scope, one: &str, other: &str) -> String {
    let head = scope.function("name", &format!("(it: PhantomData<{one}>)"));
    format!("{head} {{ let _: PhantomData<{other}> = it; }}")
}

fn is_exhaustive(item: &Item) -> bool {
    !item.attrs.contains(&Attribute::NonExhaustive)
}

fn has_destructor(syntax: &Syntax, impls: &[Id]) -> bool {
    impls.iter().any(|id| match &syntax.item(id).inner {
        ItemEnum::Impl(block) => block.trait_.as_ref().is_some_and(|it| it.path == "Drop"),
        _ => false,
    })
}
