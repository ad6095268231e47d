//! The kinds of value that many settings take.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

pub(crate) fn parse<T: FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

pub(crate) fn optional<T: FromStr<Err: ToString>>(text: &str) -> Result<Option<T>, String> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

pub(crate) fn one_of(text: &str, choices: &[&str]) -> Result<(), String> {
    if text.is_empty() || choices.contains(&text) { Ok(()) } else { Err(format!("use {}", choices.join(" or "))) }
}

/// The items of a list with commas.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn boolean(text: &str) -> Result<bool, String> {
    text.to_lowercase().parse().map_err(|_| "use true or false".to_owned())
}

pub(crate) fn interval(text: &str) -> Result<Duration, String> {
    parse::<u32>(text).map(|millis| Duration::from_millis(millis.into()))
}

pub(crate) fn bytes(text: &str) -> Result<usize, String> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|prefix| unit.trim().to_uppercase().trim_end_matches(['I', 'B']) == *prefix);
    let size = power.and_then(|power| digits.parse::<usize>().ok()?.checked_mul(1 << (10 * power)));
    size.ok_or_else(|| "give a size such as 1048576, 512MB or 2GB".to_owned())
}

/// The time between two runs of something.
pub(crate) fn period(text: &str) -> Result<Duration, String> {
    Some(interval(text)?).filter(|period| !period.is_zero()).ok_or_else(|| "give at least 1".to_owned())
}

pub(crate) fn count_within(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| range.contains(count));
    count.ok_or_else(|| format!("give a number from {} to {}", range.start(), range.end()))
}

pub(crate) fn size_within(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let size = Some(bytes(text)?).filter(|size| range.contains(size));
    size.ok_or_else(|| format!("give a size from {}KB to {}MB", range.start() >> 10, range.end() >> 20))
}
