//! What follows `FROM`: relations, and the joins between them.

use super::{Parser, expr, pattern, query};
use crate::{Error, Expr, Ident, Join, JoinKind, Literal, Query, Relation, RelationKind, Result, Span, Within};

pub(super) fn from(parser: &mut Parser) -> Result<(Relation, Vec<Join>)> {
    let (first, mut joins, mut has_comma) = (relation(parser)?, Vec::new(), false);
    loop {
        has_comma |= parser.spelling(0) == ",";
        match join(parser)? {
            // A comma binds more loosely than JOIN, which only these two could tell from joining left to right.
            Some(Join { kind: JoinKind::Right | JoinKind::Full, span, .. }) if has_comma => {
                return Err(Error::at(span, "a RIGHT or FULL JOIN cannot follow a comma").hint("put it in a subquery"));
            }
            Some(join) => joins.push(join),
            None => return Ok((first, joins)),
        }
    }
}

fn nameless(name: &str, kind: RelationKind, span: Span) -> Relation {
    Relation { name: Ident { name: name.to_owned(), span }, alias: None, columns: Vec::new(), kind }
}

pub(super) fn nothing(span: Span) -> Relation {
    nameless("SELECT", RelationKind::Nothing, span)
}

pub(super) fn subquery(branches: Vec<Query>, span: Span) -> Relation {
    nameless("SUBQUERY", RelationKind::Subquery(branches), span)
}

fn relation(parser: &mut Parser) -> Result<Relation> {
    let input = unaliased(parser).and_then(|relation| aliased(parser, relation))?;
    if parser.spelling(1) != "(" || !parser.skip("MATCH_RECOGNIZE") {
        return Ok(input);
    }
    let start = input.name.span;
    let clause = parser.parenthesized(|parser| pattern::match_recognize(parser, input))?;
    aliased(parser, nameless("MATCHES", RelationKind::Match(Box::new(clause)), parser.since(start)))
}

fn aliased(parser: &mut Parser, mut relation: Relation) -> Result<Relation> {
    if let Some(alias) = query::alias(parser)? {
        if parser.spelling(0) == "(" {
            relation.columns = parser.parenthesized(|parser| parser.list(Parser::name))?;
        }
        if !matches!(relation.kind, RelationKind::Named | RelationKind::Changes | RelationKind::AllChanges) {
            relation.name = alias.clone();
        }
        relation.alias = Some(alias);
    }
    Ok(relation)
}

fn unaliased(parser: &mut Parser) -> Result<Relation> {
    let start = parser.span();
    let (name, kind) = match (parser.spelling(0), parser.spelling(1)) {
        ("(", "VALUES") => (
            "VALUES",
            RelationKind::Values(
                parser.parenthesized(|parser| parser.expect("VALUES").and_then(|()| parser.list(row)))?,
            ),
        ),
        ("(", _) => return Ok(subquery(query::nested_query(parser, query::subquery_branches)?, parser.since(start))),
        ("UNNEST", "(") => {
            parser.advance();
            ("UNNEST", RelationKind::Unnest(parser.parenthesized(expr::expr)?))
        }
        (word @ ("CHANGES" | "ALL_CHANGES"), "(") => {
            let kind = if word == "CHANGES" { RelationKind::Changes } else { RelationKind::AllChanges };
            parser.advance();
            let name = parser.parenthesized(Parser::name)?;
            return Ok(nameless(&name.name, kind, name.span));
        }
        // A function that gives an array, such as GENERATE_SERIES.
        (_, "(") if parser.is_name(0) => ("UNNEST", RelationKind::Unnest(expr::expr(parser)?)),
        _ => return named(parser),
    };
    Ok(nameless(name, kind, parser.since(start)))
}

/// `schema.name` is one name with a dot in it, and goes by its last part.
fn named(parser: &mut Parser) -> Result<Relation> {
    let first = parser.name()?;
    let alias = parser.skip(".").then(|| parser.any_word()).transpose()?;
    let name = alias.as_ref().map_or(first.name.clone(), |last| format!("{}.{}", first.name, last.name));
    Ok(Relation { alias, ..nameless(&name, RelationKind::Named, parser.since(first.span)) })
}

pub(super) fn row(parser: &mut Parser) -> Result<Vec<Expr>> {
    parser.expect("(")?;
    parser.list_until(")", expr::expr)
}

/// To ksqlDB, `a CROSS JOIN b ON ...` gives `a` the alias `CROSS`.
pub(super) fn at_cross_join(parser: &Parser, ahead: usize) -> bool {
    let mut rest = (ahead + 2..ahead + 6).skip_while(|&at| parser.is_name(at) || parser.spelling(at) == "AS");
    (parser.spelling(ahead), parser.spelling(ahead + 1)) == ("CROSS", "JOIN")
        && rest.next().is_none_or(|at| !matches!(parser.spelling(at), "ON" | "WITHIN"))
}

fn join(parser: &mut Parser) -> Result<Option<Join>> {
    let start = parser.span();
    let is_cross = parser.skip(",") || (at_cross_join(parser, 0) && parser.eat_phrase("CROSS JOIN")?);
    let Some(kind) = (if is_cross { Some(JoinKind::Inner) } else { join_kind(parser)? }) else { return Ok(None) };
    let (mut right, mut as_of) = (relation(parser)?, None);
    if parser.spelling(0) == "FOR" {
        as_of = parser.after("FOR SYSTEM_TIME AS OF", expr::expr)?;
        if right.alias.is_none() {
            right = aliased(parser, right)?;
        }
    }
    let on = Expr { span: parser.since(start), ..Expr::literal(Literal::Boolean(true)) };
    let mut join = Join { kind, right, as_of, within: None, on, using: Vec::new(), span: start };
    if !is_cross {
        join.within = parser.after("WITHIN", within)?;
        if parser.skip("USING") {
            join.using = parser.parenthesized(|parser| parser.list(Parser::name))?;
        } else {
            parser.expect("ON")?;
            join.on = expr::expr(parser)?;
        }
    }
    Ok(Some(Join { span: parser.since(start), ..join }))
}

/// Takes the words up to `JOIN`, if they are next.
fn join_kind(parser: &mut Parser) -> Result<Option<JoinKind>> {
    let kinds =
        [("INNER", JoinKind::Inner), ("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right), ("FULL", JoinKind::Full)];
    let kind = kinds.into_iter().find(|(word, _)| parser.skip(word)).map(|(_, kind)| kind);
    if kind.is_some_and(|kind| kind != JoinKind::Inner) {
        parser.eat("OUTER");
    }
    match (parser.eat("JOIN"), kind) {
        (true, _) => Ok(kind.or(Some(JoinKind::Inner))),
        (false, Some(_)) => Err(parser.unexpected()),
        (false, None) => Ok(None),
    }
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
