//! Uses of functions and constants.

use anyhow::Result;
use rustdoc_types::{Function, Type};

use super::syntax::{Scope, Syntax};

/// A function with the released signature, which passes its arguments to today's at `path`.
pub fn call(syntax: &Syntax, outer: &Scope, path: &str, function: &Function) -> Result<String> {
    let own = syntax.scope(&function.generics)?;
    let mut scope = outer.and(&own);
    let mut inputs = function.sig.inputs.clone();
    let mut result_syntax = syntax.clone();
    // A result borrows from `&self` without saying so. Here `self` is an argument like any other.
    if let Some((name, Type::BorrowedRef { lifetime, .. })) = inputs.first_mut()
        && name == "self"
        && lifetime.is_none()
    {
        *lifetime = Some("'this".into());
        scope.lifetimes.push("'this".into());
        result_syntax = syntax.with_elided("'this");
    }

    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    for (index, (_, type_)) in inputs.iter().enumerate() {
        parameters.push(format!("a{index}: {}", syntax.type_(type_)?));
        arguments.push(format!("a{index}"));
    }
    let signature = format!("({}){}", parameters.join(", "), result(&result_syntax, function)?);
    let wait = if function.header.is_async { ".await" } else { "" };
    let body = format!("{}({}){wait}", own.turbofish(path), arguments.join(", "));
    Ok(format!("{}{} {{ {body} }}", qualifiers(function), scope.function("call", &signature)))
}

/// A trait's method as an implementor wrote it.
pub fn implement(syntax: &Syntax, name: &str, function: &Function) -> Result<String> {
    let mut parameters = Vec::new();
    for (name, type_) in &function.sig.inputs {
        let name = if name == "self" { "self" } else { "_" };
        parameters.push(format!("{name}: {}", syntax.type_(type_)?));
    }
    let signature = format!("({}){}", parameters.join(", "), result(syntax, function)?);
    let head = syntax.scope(&function.generics)?.function(name, &signature);
    Ok(format!("{}{head} {{ loop {{}} }}", qualifiers(function)))
}

pub fn read_constant(syntax: &Syntax, scope: &Scope, path: &str, type_: &Type) -> Result<String> {
    let signature = format!("() -> {}", syntax.with_elided("'static").type_(type_)?);
    Ok(format!("const {} {{ {path} }}", scope.function("read", &signature)))
}

fn result(syntax: &Syntax, function: &Function) -> Result<String> {
    let type_ = function.sig.output.as_ref().map(|it| syntax.type_(it)).transpose()?;
    Ok(type_.map(|it| format!(" -> {it}")).unwrap_or_default())
}

fn qualifiers(function: &Function) -> String {
    let header = &function.header;
    [(header.is_const, "const "), (header.is_async, "async "), (header.is_unsafe, "unsafe ")]
        .into_iter()
        .filter_map(|(present, word)| present.then_some(word))
        .collect()
}
