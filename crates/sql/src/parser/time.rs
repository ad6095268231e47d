//! `INTERVAL`, and literals such as `DATE '2026-03-02'`.

use freshet_types::{Millis, SqlType, text};

use super::Parser;
use crate::token::TokenKind;
use crate::{Error, Expr, ExprKind, Interval, Literal, Result, TimeUnit, TypeName};

/// One of the unit that `word` names, in the singular or the plural.
fn unit(word: &str) -> Option<Interval> {
    let months = |months| Some(Interval { months, length: Millis(0) });
    let length = |length| Some(Interval { months: 0, length });
    match word.strip_suffix('S').unwrap_or(word) {
        "YEAR" => months(12),
        "QUARTER" => months(3),
        "MONTH" => months(1),
        "WEEK" => length(Millis(7 * Millis::DAY.0)),
        _ => length(TimeUnit::from_word(word)?.length()),
    }
}

pub(crate) fn is_calendar_unit(word: &str) -> bool {
    unit(word).is_some()
}

pub(super) fn at_interval(parser: &Parser) -> bool {
    parser.spelling(0) == "INTERVAL" && matches!(parser.peek(1), TokenKind::String(_) | TokenKind::Number)
}

/// `INTERVAL '10' MINUTE`, `INTERVAL 10 MINUTES` or `INTERVAL '1 hour 30 minutes'`.
pub(super) fn interval(parser: &mut Parser) -> Result<Interval> {
    let start = parser.span();
    parser.expect("INTERVAL")?;
    let mut text = match parser.peek(0) {
        TokenKind::Number => parser.whole_number()?.to_string(),
        _ => parser.string()?.to_uppercase(),
    };
    if text.split_whitespace().count() == 1 && is_calendar_unit(parser.spelling(0)) {
        text = format!("{text} {}", parser.spelling(0));
        parser.advance();
    }
    let words = Vec::from_iter(text.split_whitespace());
    let add = |sum: Interval, pair: &[&str]| {
        let (count, unit) = (pair[0].parse::<i64>().ok()?, unit(pair.get(1)?)?);
        let months = i32::try_from(count.checked_mul(unit.months.into())?).ok()?.checked_add(sum.months)?;
        Some(Interval { months, length: Millis(count.checked_mul(unit.length.0)?.checked_add(sum.length.0)?) })
    };
    words.chunks(2).try_fold(Interval::default(), add).filter(|_| !words.is_empty()).ok_or_else(|| {
        Error::at(parser.since(start), "this is not a length of time")
            .hint("write a whole number and a unit, as in INTERVAL '10' MINUTE")
    })
}

/// An interval of a fixed length that is not negative.
pub(super) fn length(parser: &mut Parser) -> Result<Millis> {
    let start = parser.span();
    match interval(parser)? {
        Interval { months: 0, length } if length.0 >= 0 => Ok(length),
        _ => Err(Error::at(parser.since(start), "this interval cannot be negative, or count months")),
    }
}

/// The cast that `DATE 'text'` and its relatives stand for, if one is next.
pub(super) fn typed_literal(parser: &mut Parser) -> Result<Option<ExprKind>> {
    let TokenKind::String(written) = parser.peek(1).clone() else { return Ok(None) };
    let (ty, problem) = match parser.spelling(0) {
        "DATE" => (SqlType::Date, text::date(&written).err()),
        "TIME" => (SqlType::Time, text::time(&written).err()),
        "TIMESTAMP" => (SqlType::Timestamp, text::timestamp(&written).err()),
        _ => return Ok(None),
    };
    parser.advance();
    let span = parser.span();
    if let Some(problem) = problem {
        return Err(Error::at(span, format!("this is not a {ty}: {problem}")));
    }
    parser.advance();
    parser.height += 1;
    let operand = Box::new(Expr { kind: ExprKind::Literal(Literal::String(written)), span });
    Ok(Some(ExprKind::Cast { operand, ty: TypeName::Scalar(ty) }))
}
