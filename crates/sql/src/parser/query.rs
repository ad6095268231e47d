//! `SELECT` and its clauses.

use super::Parser;
use super::expr;
use super::window;
use crate::token::TokenKind;
use crate::{
    Deduplicate, Emit, Error, Expr, Ident, Join, JoinKind, NamedQuery, Query, Relation, RelationKind, Result,
    SelectItem, SortKey, Span, Within,
};

const NAMELESS_SUBQUERY: &str = "SUBQUERY";

pub(super) fn at_query(parser: &Parser) -> bool {
    parser.spelling(0) == "SELECT" || (parser.spelling(0) == "WITH" && parser.spelling(1) != "(")
}

pub(super) fn query(parser: &mut Parser) -> Result<Box<Query>> {
    let start = parser.span();
    let with = with(parser)?;
    let branches = union(parser)?;
    finish_query(parser, with, branches, start)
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
fn nested_query<T>(parser: &mut Parser, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    parser.nested(|parser| parser.nested(|parser| parser.nested(|parser| parser.parenthesized(parse))))
}

fn union(parser: &mut Parser) -> Result<Vec<Query>> {
    let mut branches = vec![select(parser)?];
    while parser.skip("UNION") {
        parser.expect("ALL").map_err(|error| error.hint("DEDUPLICATE BY removes repeated rows"))?;
        branches.push(select(parser)?);
    }
    Ok(branches)
}

/// Parses the clauses that apply to all `branches` together.
fn finish_query(parser: &mut Parser, with: Vec<NamedQuery>, branches: Vec<Query>, start: Span) -> Result<Box<Query>> {
    let mut query = Box::new(match <[Query; 1]>::try_from(branches) {
        Ok([only]) => only,
        Err(branches) => {
            let all = SelectItem::AllColumns { source: None, span: start };
            Query::new(vec![all], subquery(branches, None, parser.since(start)), start)
        }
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
    if parser.spelling(0) == "DISTINCT" {
        return Err(Error::at(parser.span(), "there is no SELECT DISTINCT").hint("use GROUP BY or DEDUPLICATE BY"));
    }
    let select = parser.list(select_item)?;
    parser.expect("FROM")?;
    let mut query = Query::new(select, relation(parser)?, start);
    query.joins = std::iter::from_fn(|| join(parser).transpose()).collect::<Result<_>>()?;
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
        Ok(SortKey { expr, descending: parser.eat_one_of(&[("ASC", false), ("DESC", true)]).unwrap_or_default() })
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
        return Ok(SelectItem::AllColumns { source: None, span: start });
    }
    if (parser.spelling(1), parser.spelling(2)) == (".", "*") {
        let source = Some(parser.name()?);
        parser.advance();
        parser.advance();
        return Ok(SelectItem::AllColumns { source, span: parser.since(start) });
    }
    let expr = expr::expr(parser)?;
    if parser.skip("->") {
        parser.expect("*")?;
        return Ok(SelectItem::AllFields { base: expr });
    }
    Ok(SelectItem::Expr { expr, alias: alias(parser)? })
}

fn alias(parser: &mut Parser) -> Result<Option<Ident>> {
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
        "UNION" => matches!(next, "ALL" | "SELECT"),
        "OFFSET" => *parser.peek(ahead + 1) == TokenKind::Number,
        "QUALIFY" if ahead == 0 => {
            (parser.is_name(1) && !starts_clause(parser, 1))
                || *parser.peek(1) == TokenKind::Number
                || matches!(next, "(" | "-" | "NOT" | "CASE" | "CAST")
        }
        _ => false,
    }
}

fn relation(parser: &mut Parser) -> Result<Relation> {
    let start = parser.span();
    if parser.spelling(0) == "(" {
        let branches = nested_query(parser, subquery_branches)?;
        let span = parser.since(start);
        return Ok(subquery(branches, alias(parser)?, span));
    }
    let (name, kind) = match parser.spelling(1) == "(" && parser.skip("CHANGES") {
        true => (parser.parenthesized(Parser::name)?, RelationKind::Changes),
        false => (parser.name()?, RelationKind::Named),
    };
    Ok(Relation { name, alias: alias(parser)?, kind })
}

fn subquery_branches(parser: &mut Parser) -> Result<Vec<Query>> {
    let start = parser.span();
    let (with, branches) = (with(parser)?, union(parser)?);
    if with.is_empty() && parser.spelling(0) == ")" {
        return Ok(branches);
    }
    Ok(vec![*finish_query(parser, with, branches, start)?])
}

fn join(parser: &mut Parser) -> Result<Option<Join>> {
    let start = parser.span();
    let kinds =
        [("INNER", JoinKind::Inner), ("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right), ("FULL", JoinKind::Full)];
    let kind = kinds.into_iter().find(|(word, _)| parser.skip(word)).map(|(_, kind)| kind);
    if kind.is_some_and(|kind| kind != JoinKind::Inner) {
        parser.eat("OUTER");
    }
    if !parser.eat("JOIN") {
        return if kind.is_some() { Err(parser.unexpected()) } else { Ok(None) };
    }
    let right = relation(parser)?;
    let within = parser.after("WITHIN", within)?;
    parser.expect("ON")?;
    let on = expr::expr(parser)?;
    Ok(Some(Join { kind: kind.unwrap_or(JoinKind::Inner), right, within, on, span: parser.since(start) }))
}

fn within(parser: &mut Parser) -> Result<Within> {
    let start = parser.span();
    let two_sided = parser.eat("(");
    let before = parser.duration()?;
    let mut after = before;
    if two_sided {
        parser.expect(",")?;
        after = parser.duration()?;
        parser.expect(")")?;
    }
    Ok(Within { before, after, grace: parser.after("GRACE PERIOD", Parser::duration)?, span: parser.since(start) })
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

fn subquery(branches: Vec<Query>, alias: Option<Ident>, span: Span) -> Relation {
    let name = alias.clone().unwrap_or(Ident { name: NAMELESS_SUBQUERY.to_owned(), span });
    Relation { name, alias, kind: RelationKind::Subquery(branches) }
}
