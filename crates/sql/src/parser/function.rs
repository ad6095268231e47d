//! `CREATE FUNCTION`.

use super::Parser;
use super::expr;
use super::statement;
use super::type_name;
use crate::{CreateFunction, Error, FunctionBody, FunctionKind, Ident, ModuleSource, Result};

/// Takes the words up to `FUNCTION`, if they are next.
pub(super) fn function_kind(parser: &mut Parser) -> Result<Option<FunctionKind>> {
    // `CREATE TABLE function (...)` is a table with that name, so a function needs its own name to follow.
    let names_function = parser.spelling(0) == "TABLE" && parser.spelling(1) == "FUNCTION" && parser.is_name(2);
    Ok(if parser.eat("FUNCTION") {
        Some(FunctionKind::Scalar)
    } else if parser.eat_phrase("AGGREGATE FUNCTION")? {
        Some(FunctionKind::Aggregate)
    } else if names_function && parser.eat_phrase("TABLE FUNCTION")? {
        Some(FunctionKind::Table)
    } else {
        None
    })
}

pub(super) fn create_function(parser: &mut Parser, kind: FunctionKind, or_replace: bool) -> Result<CreateFunction> {
    let (if_not_exists, name) = (statement::if_not_exists(parser)?, function_name(parser)?);
    parser.expect("(")?;
    let parameters = parser.list_until(")", |parser| Ok((parser.name()?, type_name::type_name(parser)?)))?;
    parser.expect("RETURNS")?;
    let (result, start) = (type_name::type_name(parser)?, parser.span());
    let body = match parser.after("LANGUAGE WASM", wasm_body)? {
        Some(body) => body,
        None if kind == FunctionKind::Scalar => {
            parser.expect("RETURN").and_then(|()| expr::expr(parser)).map(FunctionBody::Sql)?
        }
        None => return Err(Error::at(start, "an aggregate or table function needs LANGUAGE WASM")),
    };
    Ok(CreateFunction { kind, name, or_replace, if_not_exists, parameters, result, body })
}

pub(super) fn function_name(parser: &mut Parser) -> Result<Ident> {
    parser.name().map(|name| Ident { name: name.name.to_uppercase(), ..name })
}

fn wasm_body(parser: &mut Parser) -> Result<FunctionBody> {
    let file: fn(String) -> ModuleSource = |name| ModuleSource::File { name, content: None };
    let source = parser.one_of(&[("FROM", file), ("AS", ModuleSource::Base64)])?;
    let span = parser.span();
    Ok(FunctionBody::Wasm { module: source(parser.string()?), span, export: parser.after("EXPORT", Parser::string)? })
}
