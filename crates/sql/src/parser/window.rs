//! The `WINDOW` clause.

use super::Parser;
use crate::{CalendarUnit, Error, Result, WindowClause, WindowKind};

const KINDS: [&str; 4] = ["TUMBLING", "HOPPING", "SESSION", "SLIDING"];

pub(super) fn window(parser: &mut Parser) -> Result<WindowClause> {
    // ksqlDB accepts a name for the window, and never uses it.
    if parser.is_name(0) && KINDS.contains(&parser.spelling(1)) {
        parser.advance();
    }
    let start = parser.span();
    // With `SIZE` in days, `TIME ZONE` may still follow; longer units are the calendar's in any case.
    let mut calendar = None;
    let mut kind = if parser.eat_phrase("TUMBLING ( SIZE")? {
        calendar = parser.written().parse().ok().zip(CalendarUnit::from_word(parser.spelling(1)));
        tumbling(parser, calendar)?
    } else if parser.eat_phrase("HOPPING ( SIZE")? {
        let size = parser.duration()?;
        [",", "ADVANCE", "BY"].into_iter().try_for_each(|word| parser.expect(word))?;
        WindowKind::Hopping { size, advance: parser.duration()? }
    } else if parser.eat_phrase("SESSION (")? {
        WindowKind::Session { gap: parser.duration()? }
    } else if parser.eat_phrase("SLIDING ( SIZE")? {
        WindowKind::Sliding { size: parser.duration()? }
    } else {
        parser.expected = KINDS.to_vec();
        return Err(parser.unexpected());
    };
    let (mut retention, mut grace, mut has_zone) = (None, None, false);
    while parser.eat(",") {
        let option = parser.span();
        if retention.is_none() && parser.eat("RETENTION") {
            retention = Some(parser.duration()?);
        } else if grace.is_none() && parser.eat_phrase("GRACE PERIOD")? {
            grace = Some(parser.duration()?);
        } else if !has_zone && parser.eat_phrase("TIME ZONE")? {
            let misplaced = || Error::at(option, "only a TUMBLING window of DAYS, WEEKS or MONTHS has a TIME ZONE");
            let (count, unit) = calendar.ok_or_else(misplaced)?;
            (kind, has_zone) = (WindowKind::Calendar { count, unit, zone: parser.string()? }, true);
        } else {
            return Err(parser.unexpected());
        }
    }
    parser.expect(")")?;
    Ok(WindowClause { kind, retention, grace, span: parser.since(start) })
}

fn tumbling(parser: &mut Parser, calendar: Option<(u64, CalendarUnit)>) -> Result<WindowKind> {
    let Some((count, unit)) = calendar.filter(|&(_, unit)| unit != CalendarUnit::Days) else {
        return Ok(WindowKind::Tumbling { size: parser.duration()? });
    };
    parser.advance();
    parser.advance();
    Ok(WindowKind::Calendar { count, unit, zone: "UTC".to_owned() })
}
