//! `SELECT` and its clauses.

use super::Parser;
use super::expr;
use super::{relation, window};
use crate::token::TokenKind;
use crate::{Deduplicate, Emit, Expr, Ident, NamedQuery, Query, Result, SelectItem, SortKey, Span};

pub(super) fn at_query(parser: &Parser) -> bool {
    parser.spelling(0) == "SELECT" || (parser.spelling(0) == "WITH" && parser.spelling(1) != "(")
}

pub(super) fn query(parser: &mut Parser) -> Result<Box<Query>> {
    let start = parser.span();
    let with = with(parser)?;
    let branches = union(parser)?;
    finish_query(parser, with, branches, start)
}

pub(super) fn in_parentheses(parser: &mut Parser) -> Result<Box<Query>> {
    // A lambda's parameters are not seen within a query.
    let parameters = std::mem::take(&mut parser.lambda_parameters);
    let query = nested_query(parser, query);
    parser.lambda_parameters = parameters;
    query
}

fn with(parser: &mut Parser) -> Result<Vec<NamedQuery>> {
    if !parser.skip("WITH") {
        return Ok(Vec::new());
    }
    parser.list(|parser| {
        let name = parser.name()?;
        parser.expect("AS")?;
        Ok(NamedQuery { name, query: *nested_query(parser, query)? })
    })
}

/// A query takes much more stack than an expression, so it counts as several levels.
pub(super) fn nested_query<T>(parser: &mut Parser, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    parser.nested(|parser| parser.nested(|parser| parser.nested(|parser| parser.parenthesized(parse))))
}

/// Queries with `UNION ALL` between. All up to the last plain `UNION` are one `SELECT DISTINCT`.
fn union(parser: &mut Parser) -> Result<Vec<Query>> {
    let (start, mut branches, mut distinct) = (parser.span(), vec![select(parser)?], 0);
    while parser.skip("UNION") {
        if !parser.eat("ALL") {
            parser.skip("DISTINCT");
            distinct = branches.len() + 1;
        }
        branches.push(select(parser)?);
    }
    if distinct > 0 {
        let merged = all_of(branches.drain(..distinct).collect(), parser.since(start));
        branches.insert(0, Query { distinct: true, ..merged });
    }
    Ok(branches)
}

fn all_of(branches: Vec<Query>, span: Span) -> Query {
    let all = SelectItem::AllColumns { source: None, except: Vec::new(), span };
    Query::new(vec![all], relation::subquery(branches, span), span)
}

/// Parses the clauses that apply to all `branches` together.
fn finish_query(parser: &mut Parser, with: Vec<NamedQuery>, branches: Vec<Query>, start: Span) -> Result<Box<Query>> {
    let mut query = Box::new(match <[Query; 1]>::try_from(branches) {
        Ok([only]) => only,
        Err(branches) => all_of(branches, parser.since(start)),
    });
    query.with = with;
    query.order_by = order_by(parser)?;
    query.emit = parser.after("EMIT", emit)?;
    query.limit = parser.after("LIMIT", Parser::whole_number)?;
    query.offset = parser.after("OFFSET", Parser::whole_number)?;
    query.span = parser.since(start);
    Ok(query)
}

fn select(parser: &mut Parser) -> Result<Query> {
    let start = parser.span();
    parser.expect("SELECT")?;
    let distinct = parser.skip("DISTINCT");
    let select = parser.list(select_item)?;
    let mut query = Query { distinct, ..Query::new(select, relation::nothing(start), start) };
    if parser.eat("FROM") {
        (query.from, query.joins) = relation::from(parser)?;
    } else if parser.spelling(0) != "WHERE" {
        let goes_on =
            parser.ends_statement(0) || matches!(parser.spelling(0), ")" | "UNION" | "ORDER" | "LIMIT" | "OFFSET");
        return if goes_on { Ok(Query { span: parser.since(start), ..query }) } else { Err(parser.unexpected()) };
    }
    query.window = parser.after("WINDOW", window::window)?;
    query.filter = parser.after("WHERE", expr::expr)?;
    query.deduplicate = parser.after("DEDUPLICATE BY", deduplicate)?;
    query.group_by = parser.after("GROUP BY", keys)?.unwrap_or_default();
    query.partition_by = parser.after("PARTITION BY", keys)?.unwrap_or_default();
    query.having = parser.after("HAVING", expr::expr)?;
    query.qualify = parser.after("QUALIFY", expr::expr)?;
    query.span = parser.since(start);
    Ok(query)
}

fn deduplicate(parser: &mut Parser) -> Result<Deduplicate> {
    let by = keys(parser)?;
    parser.expect("WITHIN")?;
    Ok(Deduplicate { by, within: parser.duration()?, grace: parser.after("GRACE PERIOD", Parser::duration)? })
}

pub(super) fn order_by(parser: &mut Parser) -> Result<Vec<SortKey>> {
    let sort_key = |parser: &mut Parser| {
        let expr = expr::expr(parser)?;
        let descending = parser.eat_one_of(&[("ASC", false), ("DESC", true)]).unwrap_or_default();
        let nulls_first = parser.skip("NULLS") && parser.one_of(&[("FIRST", true), ("LAST", false)])?;
        Ok(SortKey { expr, descending, nulls_first })
    };
    Ok(parser.after("ORDER BY", |parser| parser.list(sort_key))?.unwrap_or_default())
}

fn emit(parser: &mut Parser) -> Result<Emit> {
    match parser.one_of(&[("CHANGES", Emit::Changes), ("FINAL", Emit::Final)])? {
        Emit::Changes if parser.eat("EVERY") => parser.duration().map(Emit::ChangesEvery),
        emit => Ok(emit),
    }
}

fn select_item(parser: &mut Parser) -> Result<SelectItem> {
    let start = parser.span();
    if parser.skip("*") {
        return Ok(SelectItem::AllColumns { source: None, except: except(parser)?, span: start });
    }
    if (parser.spelling(1), parser.spelling(2)) == (".", "*") {
        let source = Some(parser.name()?);
        parser.advance();
        parser.advance();
        return Ok(SelectItem::AllColumns { source, span: parser.since(start), except: except(parser)? });
    }
    let expr = expr::expr(parser)?;
    if parser.skip("->") {
        parser.expect("*")?;
        return Ok(SelectItem::AllFields { base: expr });
    }
    Ok(SelectItem::Expr { expr, alias: alias(parser)? })
}

fn except(parser: &mut Parser) -> Result<Vec<Ident>> {
    match parser.spelling(1) == "(" && parser.skip("EXCEPT") {
        true => parser.parenthesized(|parser| parser.list(Parser::name)),
        false => Ok(Vec::new()),
    }
}

pub(super) fn alias(parser: &mut Parser) -> Result<Option<Ident>> {
    if parser.skip("AS") {
        return parser.name().map(Some);
    }
    if !parser.is_name(0) || starts_clause(parser, 0) {
        return Ok(None);
    }
    parser.bare_alias = Some(parser.position);
    parser.name().map(Some)
}

/// Words that are not reserved start a clause when what follows says so.
fn starts_clause(parser: &Parser, ahead: usize) -> bool {
    let next = parser.spelling(ahead + 1);
    match parser.spelling(ahead) {
        _ if next == "BY" => true,
        "EMIT" => parser.is_name(ahead + 1),
        "UNION" => matches!(next, "ALL" | "DISTINCT" | "SELECT"),
        "USING" | "MATCH_RECOGNIZE" => next == "(",
        "CROSS" => relation::at_cross_join(parser, ahead),
        "FOR" => next == "SYSTEM_TIME" && parser.spelling(ahead + 2) == "AS",
        "OFFSET" => *parser.peek(ahead + 1) == TokenKind::Number,
        "QUALIFY" if ahead == 0 => {
            (parser.is_name(1) && !starts_clause(parser, 1))
                || *parser.peek(1) == TokenKind::Number
                || matches!(next, "(" | "-" | "NOT" | "CASE" | "CAST")
        }
        _ => false,
    }
}

pub(super) fn subquery_branches(parser: &mut Parser) -> Result<Vec<Query>> {
    let start = parser.span();
    let (with, branches) = (with(parser)?, union(parser)?);
    if with.is_empty() && parser.spelling(0) == ")" {
        return Ok(branches);
    }
    Ok(vec![*finish_query(parser, with, branches, start)?])
}

/// The list after `GROUP BY` or `PARTITION BY`, which may be in parentheses as a whole.
pub(super) fn keys(parser: &mut Parser) -> Result<Vec<Expr>> {
    if at_parenthesized_list(parser) {
        return parser.parenthesized(|parser| parser.list(expr::value_expr));
    }
    parser.list(expr::value_expr)
}

fn at_parenthesized_list(parser: &Parser) -> bool {
    let mut depth = 0;
    for token in &parser.tokens[parser.position..] {
        match token.kind {
            TokenKind::Symbol("(" | "[") => depth += 1,
            TokenKind::Symbol(")" | "]") => depth -= 1,
            TokenKind::Symbol(",") if depth == 1 => return true,
            _ => {}
        }
        if depth <= 0 {
            break;
        }
    }
    false
}
