//! Dates and times in Java's patterns, and the range that they keep to.

mod parts;
mod pattern;

pub(crate) use freshet_types::Zone;
pub(crate) use freshet_types::calendar::DAY;
use freshet_types::calendar::{DATES, TIMESTAMPS, fold_years};
use freshet_types::text;
use jiff::SignedDuration;
use jiff::civil::DateTime;
pub(crate) use parts::{Part, shifted};
pub use pattern::TimePattern;

use crate::error::{Eval, EvalError};
use crate::registry::Prepare;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Milliseconds since 1970 for ISO 8601 text.
pub fn parse_timestamp(text: &str) -> Result<i64, EvalError> {
    text::timestamp(text).map_err(|reason| EvalError::invalid(text, format_args!("a TIMESTAMP: {reason}")))
}

impl Prepare for Zone {
    fn prepare(name: &str) -> Eval<Zone> {
        Zone::named(name).ok_or_else(|| EvalError::invalid(name, "a time zone"))
    }
}

/// The day that a timestamp falls on.
pub(crate) fn days(millis: i64) -> Eval<i32> {
    checked_date(millis.div_euclid(DAY))
}

/// A function gives only the dates and timestamps that every format reads back.
pub(crate) fn checked_date(days: i64) -> Eval<i32> {
    if DATES.contains(&days) { Ok(days as i32) } else { Err(out_of_range()) }
}

pub(crate) fn checked_timestamp(millis: Option<i64>) -> Eval<i64> {
    millis.filter(|millis| TIMESTAMPS.contains(millis)).ok_or_else(out_of_range)
}

/// What a clock and a calendar show.
#[derive(Clone, Copy)]
struct Civil {
    /// Right in all but its year.
    time: DateTime,
    year: i64,
}

fn civil(millis: i64) -> Eval<Civil> {
    let (millis, years) = fold_years(millis);
    let time = EPOCH.checked_add(SignedDuration::from_millis(millis)).map_err(|_| out_of_range())?;
    Ok(Civil { time, year: i64::from(time.year()) + years })
}

fn out_of_range() -> EvalError {
    EvalError::new("the time is too far from 1970: it is outside the years 1 to 9999")
}
