//! `MATCH_RECOGNIZE`.

use freshet_types::Millis;

use super::{Parser, expr, query, time};
use crate::{AfterMatch, Error, MatchRecognize, Pattern, Relation, Result};

/// What stands within its parentheses.
pub(super) fn match_recognize(parser: &mut Parser, input: Relation) -> Result<MatchRecognize> {
    let was_in_pattern = std::mem::replace(&mut parser.in_pattern, true);
    let partition_by = parser.after("PARTITION BY", query::keys)?.unwrap_or_default();
    let order_by = parser.after("ORDER BY", expr::expr)?.ok_or_else(|| parser.unexpected())?;
    parser.skip("ASC");
    let grace = parser.after("GRACE PERIOD", length)?;
    parser.expect("MEASURES")?;
    let measures =
        parser.list(|parser| Ok((expr::expr(parser)?, parser.expect("AS").and_then(|()| parser.name())?)))?;
    if parser.spelling(0) == "ALL" {
        return Err(Error::at(parser.span(), "a match gives only one row").hint("ARRAY_AGG collects its rows' values"));
    }
    parser.eat_phrase("ONE ROW PER MATCH")?;
    let shows_timeouts = parser.eat_phrase("SHOW TIMEOUT MATCHES")?;
    let skip = parser.after("AFTER MATCH SKIP", after_match)?.unwrap_or(AfterMatch::PastLastRow);
    parser.expect("PATTERN")?;
    let start = parser.span();
    let (pattern, span) = (parser.parenthesized(choice)?, parser.since(start));
    let within = parser.after("WITHIN", length)?;
    let definition = |parser: &mut Parser| Ok((parser.name()?, parser.expect("AS").and_then(|()| expr::expr(parser))?));
    let definitions = parser.after("DEFINE", |parser| parser.list(definition))?.unwrap_or_default();
    parser.in_pattern = was_in_pattern;
    Ok(MatchRecognize {
        input,
        partition_by,
        order_by,
        grace,
        measures,
        shows_timeouts,
        skip,
        pattern,
        within,
        definitions,
        span,
    })
}

fn length(parser: &mut Parser) -> Result<Millis> {
    if time::at_interval(parser) { time::length(parser) } else { parser.duration() }
}

fn after_match(parser: &mut Parser) -> Result<AfterMatch> {
    if parser.eat_phrase("PAST LAST ROW")? {
        return Ok(AfterMatch::PastLastRow);
    }
    parser.expect("TO")?;
    if parser.spelling(1) == "ROW" && parser.eat_phrase("NEXT ROW")? {
        return Ok(AfterMatch::ToNextRow);
    }
    // FIRST and LAST may be variables too.
    let has_keyword = parser.spelling(2) != "(";
    let is_first = has_keyword && parser.eat_one_of(&[("FIRST", true), ("LAST", false)]).unwrap_or_default();
    parser
        .name()
        .map(|variable| if is_first { AfterMatch::ToFirst(variable.name) } else { AfterMatch::ToLast(variable.name) })
}

fn choice(parser: &mut Parser) -> Result<Pattern> {
    let mut choices = vec![sequence(parser)?];
    while parser.eat("|") {
        choices.push(sequence(parser)?);
    }
    Ok(if choices.len() == 1 { choices.remove(0) } else { Pattern::Choice(choices) })
}

fn sequence(parser: &mut Parser) -> Result<Pattern> {
    let mut parts = vec![repeated(parser)?];
    while parser.is_name(0) || parser.spelling(0) == "(" {
        parts.push(repeated(parser)?);
    }
    Ok(if parts.len() == 1 { parts.remove(0) } else { Pattern::Sequence(parts) })
}

fn repeated(parser: &mut Parser) -> Result<Pattern> {
    let pattern = match parser.spelling(0) {
        "(" => parser.nested(|parser| parser.nested(|parser| parser.parenthesized(choice)))?,
        _ => Pattern::Variable(parser.name()?.name),
    };
    let (min, max) = match parser.eat_one_of(&[("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))]) {
        Some(bounds) => bounds,
        None if parser.spelling(0) == "{" => bounds(parser)?,
        None => return Ok(pattern),
    };
    Ok(Pattern::Repeat { pattern: Box::new(pattern), min, max, is_greedy: !parser.skip("?") })
}

/// `{n}`, `{n,}`, `{,m}` or `{n,m}`.
fn bounds(parser: &mut Parser) -> Result<(u64, Option<u64>)> {
    let start = parser.span();
    parser.advance();
    let min = if parser.spelling(0) == "," { 0 } else { parser.whole_number()? };
    let max = match parser.eat(",") {
        true => (parser.spelling(0) != "}").then(|| parser.whole_number()).transpose()?,
        false => Some(min),
    };
    parser.expect("}")?;
    match max {
        Some(max) if max < min.max(1) => {
            Err(Error::at(parser.since(start), "the upper bound must be at least 1, and at least the lower bound"))
        }
        _ => Ok((min, max)),
    }
}
