//! ISO 8601, as casts read and write it. When reading, the smaller parts may be left out.

use jiff::civil::Date;

use super::{DAY, Zone, civil, days, fraction_millis, millis, take_digits, take_number, take_text};
use crate::error::{Eval, EvalError};
use crate::output::Text;
use crate::registry::Prepare;

/// Milliseconds since 1970 for text such as `2024-03-01T12:30:00.250+01:00`, or just `2024-03`. UTC unless it says.
pub fn parse_timestamp(text: &str) -> Result<i64, EvalError> {
    let invalid = || EvalError::invalid(text, "a timestamp like 2024-03-01T12:30:00.000");
    let mut rest = text;
    let mut local = take_date(&mut rest).ok_or_else(invalid)?;
    if take_text(&mut rest, "T") || take_text(&mut rest, " ") {
        local += take_time(&mut rest).ok_or_else(invalid)?;
        if !rest.is_empty() {
            return Zone::prepare(rest.trim_start()).map_err(|_| invalid())?.to_utc(local);
        }
    }
    if rest.is_empty() { Ok(local) } else { Err(invalid()) }
}

pub(crate) fn parse_date(text: &str) -> Eval<i32> {
    days(whole(text, take_date).ok_or_else(|| EvalError::invalid(text, "a date like 2024-03-01"))?)
}

pub(crate) fn parse_time(text: &str) -> Eval<i32> {
    Ok(whole(text, take_time).ok_or_else(|| EvalError::invalid(text, "a time like 12:30:00.000"))? as i32)
}

fn whole(mut text: &str, take: fn(&mut &str) -> Option<i64>) -> Option<i64> {
    take(&mut text).filter(|_| text.is_empty())
}

fn take_part(text: &mut &str, separator: &str, default: i64) -> Option<i64> {
    if take_text(text, separator) { take_number(text, 2, 2) } else { Some(default) }
}

fn take_date(text: &mut &str) -> Option<i64> {
    let (year, month, day) = (take_number(text, 4, 4)?, take_part(text, "-", 1)?, take_part(text, "-", 1)?);
    Some(millis(Date::new(year as i16, month as i8, day as i8).ok()?.into()))
}

fn take_time(text: &mut &str) -> Option<i64> {
    let (hour, minute, second) = (take_number(text, 2, 2)?, take_part(text, ":", 0)?, take_part(text, ":", 0)?);
    let fraction = if take_text(text, ".") { fraction_millis(take_digits(text, 1, 9)?) } else { 0 };
    (hour < 24 && minute < 60 && second < 60).then_some(((hour * 60 + minute) * 60 + second) * 1000 + fraction)
}

pub(crate) fn write_date(out: &mut Text, days: i32) -> Eval<()> {
    out.display(civil(i64::from(days) * DAY)?.date());
    Ok(())
}

/// As in ksqlDB, without milliseconds, and without seconds when they are zero.
pub(crate) fn write_time(out: &mut Text, millis: i32) {
    let seconds = i64::from(millis).rem_euclid(DAY) / 1000;
    out.display(format_args!("{:02}:{:02}", seconds / 3600, seconds / 60 % 60));
    if seconds % 60 != 0 {
        out.display(format_args!(":{:02}", seconds % 60));
    }
}

pub(crate) fn write_timestamp(out: &mut Text, millis: i64) -> Eval<()> {
    out.display(format_args!("{:.3}", civil(millis)?));
    Ok(())
}
