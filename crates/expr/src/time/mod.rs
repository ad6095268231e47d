//! Dates and times as text: ISO 8601, Java's patterns, and time zones.

mod iso;
mod pattern;
mod zone;

pub use iso::parse_timestamp;
pub(crate) use iso::{parse_date, parse_time, write_date, write_time, write_timestamp};
use jiff::SignedDuration;
use jiff::civil::DateTime;
pub use pattern::TimePattern;
pub(crate) use zone::Zone;

use crate::error::{Eval, EvalError};

/// In milliseconds.
pub(crate) const DAY: i64 = freshet_types::Millis::DAY.0;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// The day that a timestamp falls on.
pub(crate) fn days(millis: i64) -> Eval<i32> {
    i32::try_from(millis.div_euclid(DAY)).map_err(|_| out_of_range(millis))
}

fn civil(millis: i64) -> Eval<DateTime> {
    EPOCH.checked_add(SignedDuration::from_millis(millis)).map_err(|_| out_of_range(millis))
}

/// For a time with no fraction of a millisecond.
fn millis(time: DateTime) -> i64 {
    time.duration_since(EPOCH).as_millis() as i64
}

fn out_of_range(millis: i64) -> EvalError {
    EvalError::new(format!("the time {millis} is too far from 1970 to be a date"))
}

/// Takes from `least` to `most` digits, as many as there are.
fn take_digits<'t>(text: &mut &'t str, least: usize, most: usize) -> Option<&'t str> {
    let (digits, rest) = text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    (digits.len() >= least).then(|| {
        *text = rest;
        digits
    })
}

fn take_number(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    take_digits(text, least, most)?.parse().ok()
}

/// Takes `prefix`, in any letter case.
fn take_text(text: &mut &str, prefix: &str) -> bool {
    let rest = text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix));
    rest.map(|(_, rest)| *text = rest).is_some()
}

/// The digits after a decimal point of seconds, cut to whole milliseconds.
fn fraction_millis(digits: &str) -> i64 {
    digits.bytes().chain([b'0'; 3]).take(3).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}
