//! Dates and times in ISO 8601, in which the smaller parts may be left out.

use std::ops::RangeInclusive;

use super::number::count;
use super::{Reason, trim};
use crate::Zone;
use crate::calendar::{DATES, DAY, TIMESTAMPS, days_of_date};

const NO_DATE: Reason = "it is not a date like 2024-03-01, with the year first";
const NO_TIME: Reason = "it is not a time like 12:30:00.000, on the 24-hour clock";
const NO_TIMESTAMP: Reason = "it is not a timestamp like 2024-03-01T12:30:00.000, with the year first";
const NO_SUCH_DATE: Reason = "there is no such date";

/// Milliseconds since 1970 for text such as `2024-03-01T12:30:00.250+01:00`, or just `2024-03`. UTC unless it says.
pub fn timestamp(text: &str) -> Result<i64, Reason> {
    let mut rest = trim(text);
    let midnight = take_date(&mut rest).ok_or(NO_TIMESTAMP)?.ok_or(NO_SUCH_DATE)? * DAY;
    if matches!(rest, "" | "Z") {
        return Ok(midnight);
    }
    rest = rest.strip_prefix(['T', 't', ' ']).ok_or(NO_TIMESTAMP)?;
    let local = midnight + take_time(&mut rest).ok_or(NO_TIMESTAMP)?;
    in_utc(local, rest).ok_or(NO_TIMESTAMP)
}

/// Days since 1970. A whole timestamp gives its date in UTC.
pub fn date(text: &str) -> Result<i32, Reason> {
    let millis = timestamp(text).map_err(|reason| if reason == NO_TIMESTAMP { NO_DATE } else { reason })?;
    Ok(millis.div_euclid(DAY).clamp(*DATES.start(), *DATES.end()) as i32)
}

/// Milliseconds since midnight UTC. A whole timestamp gives its time of day.
pub fn time(text: &str) -> Result<i32, Reason> {
    let mut rest = trim(text);
    // With no date, only an offset has a meaning, and a region has none.
    let has_offset = |zone: &str| zone.is_empty() || Zone::fixed(zone.trim_start()).is_some();
    let millis = match take_time(&mut rest) {
        _ if !text.contains(':') && trim(text).len() > 2 => None,
        Some(local) if has_offset(rest) => in_utc(local, rest),
        _ => timestamp(text).ok(),
    };
    Ok(millis.ok_or(NO_TIME)?.rem_euclid(DAY) as i32)
}

/// A bare number counts days, as in ksqlDB. Eight digits are too many for that, and are a date such as `20240301`.
pub(super) fn days_or_date(text: &str) -> Result<i32, Reason> {
    match count(text) {
        Some(Ok(days)) if DATES.contains(&days) => Ok(days as i32),
        Some(_) => date(text).map_err(|_| "it is neither a date nor a count of days since 1970 in the years 1 to 9999"),
        None => date(text),
    }
}

/// A spreadsheet's numbers for the days of 2000 to 2049, which it counts from 1900. Counted from 1970, they would be
/// days of 2070 to 2120.
pub const SPREADSHEET_DAYS: RangeInclusive<i32> = 36_526..=54_788;

/// A spreadsheet never writes a sign, so one says that the number counts from 1970.
pub(super) fn check_is_no_spreadsheet_day(text: &str) -> Result<(), Reason> {
    match count(text) {
        Some(Ok(days))
            if i32::try_from(days).is_ok_and(|days| SPREADSHEET_DAYS.contains(&days))
                && !trim(text).starts_with('+') =>
        {
            Err(
                "it looks like a spreadsheet's day number, which counts from 1900: save dates as text like 2024-03-01; \
             for days since 1970, put + before the number, or read it as an INT and use FROM_DAYS",
            )
        }
        _ => Ok(()),
    }
}

pub(super) fn millis_or_time(text: &str) -> Result<i32, Reason> {
    count(text).map_or_else(|| time(text), |millis| time_of_day(millis?))
}

pub(super) fn millis_or_timestamp(text: &str) -> Result<i64, Reason> {
    count(text).map_or_else(|| timestamp(text), |millis| timestamp_of_millis(millis?))
}

#[inline]
pub fn time_of_day(millis: i64) -> Result<i32, Reason> {
    if (0..DAY).contains(&millis) { Ok(millis as i32) } else { Err("it is outside the 24 hours of a day") }
}

/// A number that is too large is nearly always in a finer unit.
#[inline]
pub fn timestamp_of_millis(millis: i64) -> Result<i64, Reason> {
    match TIMESTAMPS.contains(&millis) {
        true => Ok(millis),
        false => Err("as milliseconds since 1970 it is outside the years 1 to 9999; read a finer unit as a BIGINT"),
    }
}

fn in_utc(local: i64, zone: &str) -> Option<i64> {
    match zone {
        "" | "Z" => Some(local),
        _ => Zone::named(zone.trim_start())?.to_utc(local),
    }
}

/// Days since 1970. The inner `None` is a date that is well written and does not exist.
fn take_date(text: &mut &str) -> Option<Option<i64>> {
    let year = take_number(text, 4, 4)?;
    let (month, day) = match text.chars().next() {
        Some('0'..='9') => (take_number(text, 2, 2)?, take_number(text, 2, 2)?),
        Some(mark @ ('-' | '/')) => {
            *text = &text[1..];
            (take_number(text, 1, 2)?, take_part(text, mark, 1, 1)?)
        }
        _ => (1, 1),
    };
    Some(days_of_date(year, month, day).filter(|days| DATES.contains(days)))
}

/// Milliseconds after midnight.
fn take_time(text: &mut &str) -> Option<i64> {
    let least = if text.as_bytes().get(1) == Some(&b':') { 1 } else { 2 };
    let hour = take_number(text, least, 2)?;
    let (minute, second) = match take_number(text, 2, 2) {
        Some(minute) => (minute, take_number(text, 2, 2)),
        None => (take_part(text, ':', 2, 0)?, if take_text(text, ":") { Some(take_number(text, 2, 2)?) } else { None }),
    };
    let has_fraction = second.is_some() && (take_text(text, ".") || take_text(text, ","));
    let fraction = if has_fraction { fraction_millis(take_digits(text, 1, usize::MAX)?) } else { 0 };
    let second = second.unwrap_or(0);
    (hour < 24 && minute < 60 && second < 60).then_some(((hour * 60 + minute) * 60 + second) * 1000 + fraction)
}

fn take_part(text: &mut &str, mark: char, least: usize, default: i64) -> Option<i64> {
    let Some(rest) = text.strip_prefix(mark) else { return Some(default) };
    *text = rest;
    take_number(text, least, 2)
}

/// Takes from `least` to `most` digits, as many as there are.
#[inline]
pub fn take_digits<'t>(text: &mut &'t str, least: usize, most: usize) -> Option<&'t str> {
    let (digits, rest) = text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    (digits.len() >= least).then(|| {
        *text = rest;
        digits
    })
}

#[inline]
pub fn take_number(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    take_digits(text, least, most)?.parse().ok()
}

/// Takes `prefix`, in any letter case.
#[inline]
pub fn take_text(text: &mut &str, prefix: &str) -> bool {
    let rest = text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix));
    rest.map(|(_, rest)| *text = rest).is_some()
}

/// The digits after a decimal point of seconds, cut to whole milliseconds.
pub fn fraction_millis(digits: &str) -> i64 {
    digits.bytes().chain([b'0'; 3]).take(3).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}
