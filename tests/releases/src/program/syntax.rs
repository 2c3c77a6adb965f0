//! Turns rustdoc's types and generics back into Rust.

use anyhow::{Context, Result, bail};
use rustdoc_types::{
    AssocItemConstraintKind, Constant, Crate, GenericArg, GenericArgs, GenericBound,
    GenericParamDef, GenericParamDefKind, Generics, Id, Item, ItemEnum, Path, PreciseCapturingArg,
    Term, TraitBoundModifier, Type, WherePredicate,
};

use super::names::Names;

/// How types are written at one place in the program.
#[derive(Clone)]
pub struct Syntax<'a> {
    listing: &'a Crate,
    names: &'a Names,
    /// What `Self` stands for.
    this: String,
    /// What a lifetime that was left out stands for.
    elided: &'static str,
}

/// The generic parameters that a use declares, and what it demands of them.
#[derive(Clone, Default)]
pub struct Scope {
    pub lifetimes: Vec<String>,
    /// Types and constants, as they are declared.
    pub parameters: Vec<String>,
    /// The same, as they are passed on.
    pub arguments: Vec<String>,
    pub predicates: Vec<String>,
}

impl Scope {
    pub fn add_type(&mut self, name: &str) {
        self.parameters.push(name.to_owned());
        self.arguments.push(name.to_owned());
    }

    pub fn and(&self, inner: &Scope) -> Scope {
        Scope {
            lifetimes: [&self.lifetimes[..], &inner.lifetimes].concat(),
            parameters: [&self.parameters[..], &inner.parameters].concat(),
            arguments: [&self.arguments[..], &inner.arguments].concat(),
            predicates: [&self.predicates[..], &inner.predicates].concat(),
        }
    }

    /// `<'a, T, const N: usize>`
    pub fn declaration(&self) -> String {
        angled(&[&self.lifetimes[..], &self.parameters].concat())
    }

    /// `Path<'a, T, N>`
    pub fn applied_to(&self, path: &str) -> String {
        format!("{path}{}", angled(&[&self.lifetimes[..], &self.arguments].concat()))
    }

    /// `path::<T, N>`
    pub fn turbofish(&self, path: &str) -> String {
        match &self.arguments[..] {
            [] => path.to_owned(),
            arguments => format!("{path}::{}", angled(arguments)),
        }
    }

    /// `fn name<..>signature where ..`
    pub fn function(&self, name: &str, signature: &str) -> String {
        format!("fn {name}{}{signature}{}", self.declaration(), self.where_clause())
    }

    pub fn where_clause(&self) -> String {
        match &self.predicates[..] {
            [] => String::new(),
            predicates => format!(" where {}", predicates.join(", ")),
        }
    }
}

pub fn angled(parts: &[String]) -> String {
    if parts.is_empty() { String::new() } else { format!("<{}>", parts.join(", ")) }
}

fn join<T>(parts: &[T], between: &str, write: impl Fn(&T) -> Result<String>) -> Result<String> {
    Ok(parts.iter().map(write).collect::<Result<Vec<_>>>()?.join(between))
}

impl<'a> Syntax<'a> {
    pub fn new(listing: &'a Crate, names: &'a Names) -> Self {
        Self { listing, names, this: "Self".into(), elided: "'_" }
    }

    pub fn with_self(&self, this: &str) -> Self {
        Self { this: this.to_owned(), ..self.clone() }
    }

    pub fn with_elided(&self, elided: &'static str) -> Self {
        Self { elided, ..self.clone() }
    }

    pub fn item(&self, id: &Id) -> &'a Item {
        &self.listing.index[id]
    }

    pub fn type_(&self, type_: &Type) -> Result<String> {
        Ok(match type_ {
            Type::ResolvedPath(path) => self.path(path, &[])?,
            Type::Generic(name) if name == "Self" => self.this.clone(),
            Type::Generic(name) => name.clone(),
            Type::Primitive(name) if name == "never" => "!".into(),
            Type::Primitive(name) => name.clone(),
            Type::Tuple(parts) => {
                format!("({})", join(parts, " ", |part| Ok(self.type_(part)? + ","))?)
            }
            Type::Slice(element) => format!("[{}]", self.type_(element)?),
            Type::Array { type_, len } => format!("[{}; {len}]", self.type_(type_)?),
            Type::RawPointer { is_mutable, type_ } => {
                format!("*{} {}", if *is_mutable { "mut" } else { "const" }, self.type_(type_)?)
            }
            Type::BorrowedRef { lifetime, is_mutable, type_ } => {
                let lifetime = self.lifetime(lifetime.as_deref().unwrap_or("'_"));
                let mutable = if *is_mutable { "mut " } else { "" };
                format!("&{lifetime} {mutable}{}", self.type_(type_)?)
            }
            Type::ImplTrait(bounds) => format!("(impl {})", self.bounds(bounds)?),
            Type::DynTrait(object) => {
                let traits = join(&object.traits, " + ", |it| {
                    Ok(binder(&it.generic_params) + &self.path(&it.trait_, &[])?)
                })?;
                let outlives =
                    object.lifetime.as_ref().map(|it| format!(" + {}", self.lifetime(it)));
                format!("(dyn {traits}{})", outlives.unwrap_or_default())
            }
            Type::FunctionPointer(pointer) => {
                let inputs: Vec<_> = pointer.sig.inputs.iter().map(|it| it.1.clone()).collect();
                let safety = if pointer.header.is_unsafe { "unsafe " } else { "" };
                let signature = self.parenthesized(&inputs, &pointer.sig.output)?;
                format!("{}{safety}fn{signature}", binder(&pointer.generic_params))
            }
            Type::QualifiedPath { name, self_type, trait_, args } => {
                let (owner, args) = (self.type_(self_type)?, self.args(args.as_deref(), &[])?);
                match trait_ {
                    Some(it) => format!("<{owner} as {}>::{name}{args}", self.path(it, &[])?),
                    None => format!("<{owner}>::{name}{args}"),
                }
            }
            Type::Infer | Type::Pat { .. } => bail!("{type_:?} cannot be written"),
        })
    }

    /// A type or trait with its arguments, and `more` of them.
    pub fn path(&self, path: &Path, more: &[String]) -> Result<String> {
        let name = self.names.of(self.listing, &path.id);
        let name = name.with_context(|| format!("callers cannot name {}", path.path))?;
        Ok(name + &self.args(path.args.as_deref(), more)?)
    }

    pub fn bounds(&self, bounds: &[GenericBound]) -> Result<String> {
        join(bounds, " + ", |bound| {
            Ok(match bound {
                GenericBound::TraitBound { trait_, generic_params, modifier } => {
                    let maybe = if *modifier == TraitBoundModifier::Maybe { "?" } else { "" };
                    format!("{}{maybe}{}", binder(generic_params), self.path(trait_, &[])?)
                }
                GenericBound::Outlives(lifetime) => self.lifetime(lifetime),
                GenericBound::Use(captured) => {
                    let name = |it: &PreciseCapturingArg| match it {
                        PreciseCapturingArg::Lifetime(name) => Ok(self.lifetime(name)),
                        PreciseCapturingArg::Param(name) => Ok(name.clone()),
                    };
                    format!("use<{}>", join(captured, ", ", name)?)
                }
            })
        })
    }

    pub fn scope(&self, generics: &Generics) -> Result<Scope> {
        let mut scope = Scope::default();
        for GenericParamDef { name, kind } in &generics.params {
            match kind {
                GenericParamDefKind::Lifetime { outlives } => {
                    scope.lifetimes.push(name.clone());
                    scope.predicates.extend(outlives.iter().map(|it| format!("{name}: {it}")));
                }
                // This is an `impl Trait` among the arguments, and is written there.
                GenericParamDefKind::Type { is_synthetic: true, .. } => {}
                GenericParamDefKind::Type { bounds, .. } => {
                    scope.add_type(name);
                    if !bounds.is_empty() {
                        scope.predicates.push(format!("{name}: {}", self.bounds(bounds)?));
                    }
                }
                GenericParamDefKind::Const { type_, .. } => {
                    scope.parameters.push(format!("const {name}: {}", self.type_(type_)?));
                    scope.arguments.push(name.clone());
                }
            }
        }
        for predicate in &generics.where_predicates {
            scope.predicates.push(match predicate {
                WherePredicate::BoundPredicate { type_, bounds, generic_params } => {
                    let (type_, bounds) = (self.type_(type_)?, self.bounds(bounds)?);
                    format!("{}{type_}: {bounds}", binder(generic_params))
                }
                WherePredicate::LifetimePredicate { lifetime, outlives } => {
                    format!("{lifetime}: {}", outlives.join(" + "))
                }
                WherePredicate::EqPredicate { .. } => bail!("{predicate:?} cannot be written"),
            });
        }
        Ok(scope)
    }

    /// Rustdoc gives a named constant without its module or value, so the compiler infers it.
    fn constant(&self, constant: &Constant) -> String {
        let declares = |item: &Item| {
            let generics = match &item.inner {
                ItemEnum::Function(it) => &it.generics,
                ItemEnum::Impl(it) => &it.generics,
                _ => return false,
            };
            generics.params.iter().any(|parameter| parameter.name == constant.expr)
        };
        let known = constant.is_literal || self.listing.index.values().any(declares);
        if known { constant.expr.clone() } else { "_".into() }
    }

    fn lifetime(&self, name: &str) -> String {
        if name == "'_" { self.elided } else { name }.to_owned()
    }

    fn args(&self, args: Option<&GenericArgs>, more: &[String]) -> Result<String> {
        let mut parts = Vec::new();
        match args {
            None => {}
            Some(GenericArgs::Parenthesized { inputs, output }) => {
                return self.parenthesized(inputs, output);
            }
            Some(GenericArgs::ReturnTypeNotation) => return Ok("(..)".into()),
            Some(GenericArgs::AngleBracketed { args, constraints }) => {
                for arg in args {
                    parts.push(match arg {
                        GenericArg::Lifetime(name) => self.lifetime(name),
                        GenericArg::Type(type_) => self.type_(type_)?,
                        GenericArg::Const(it) => self.constant(it),
                        GenericArg::Infer => "_".into(),
                    });
                }
                for constraint in constraints {
                    let name = &constraint.name;
                    parts.push(match &constraint.binding {
                        AssocItemConstraintKind::Equality(Term::Type(type_)) => {
                            format!("{name} = {}", self.type_(type_)?)
                        }
                        AssocItemConstraintKind::Equality(Term::Constant(it)) => {
                            format!("{name} = {}", it.expr)
                        }
                        AssocItemConstraintKind::Constraint(bounds) => {
                            format!("{name}: {}", self.bounds(bounds)?)
                        }
                    });
                }
            }
        }
        Ok(angled(&[&parts[..], more].concat()))
    }

    /// The signature of a closure or function pointer, whose elided lifetimes are its own.
    fn parenthesized(&self, inputs: &[Type], output: &Option<Type>) -> Result<String> {
        let own = self.with_elided("'_");
        let output = output.as_ref().map(|it| own.type_(it)).transpose()?;
        let output = output.map(|it| format!(" -> {it}")).unwrap_or_default();
        Ok(format!("({}){output}", join(inputs, ", ", |it| own.type_(it))?))
    }
}

fn binder(lifetimes: &[GenericParamDef]) -> String {
    let names: Vec<_> = lifetimes.iter().map(|it| it.name.clone()).collect();
    if names.is_empty() { String::new() } else { format!("for{} ", angled(&names)) }
}
