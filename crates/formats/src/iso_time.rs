//! Dates and times as ISO 8601 text, over the whole range of their types.

use crate::scalar_text::display;

pub(crate) const DAY: i64 = 86_400_000;

/// The calendar repeats every 400 years. Counting years from March puts the leap day last.
const DAYS_IN_400_YEARS: i64 = 146_097;
const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;

fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - DAYS_FROM_MARCH_OF_YEAR_0
}

pub(crate) fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let estimate = ((days + DAYS_FROM_MARCH_OF_YEAR_0) * 400).div_euclid(DAYS_IN_400_YEARS) + 1;
    let year = if days_from_civil(estimate, 3, 1) <= days { estimate } else { estimate - 1 };
    let day_of_year = days - days_from_civil(year, 3, 1);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

/// Days since 1970, if there is such a date. Each part fits 32 bits.
pub(crate) fn days_of_date(year: i64, month: i64, day: i64) -> Option<i64> {
    let days = days_from_civil(year, month, day);
    (civil_from_days(days) == (year, month, day)).then_some(days)
}

/// What is left to read.
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    fn eat(&mut self, any_of: &[u8]) -> bool {
        self.0.first().is_some_and(|byte| any_of.contains(byte)) && self.0.split_off_first().is_some()
    }

    fn number(&mut self, width: usize, max: i64) -> Option<i64> {
        let digits = self.0.split_off(..width).filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
        Some(digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))).filter(|&number| number <= max)
    }

    fn number_after(&mut self, separator: u8, max: i64) -> Option<i64> {
        if self.eat(&[separator]) { self.number(2, max) } else { None }
    }

    fn date(&mut self) -> Option<i64> {
        days_of_date(self.number(4, 9999)?, self.number_after(b'-', 12)?, self.number_after(b'-', 31)?)
    }

    /// Milliseconds after midnight UTC, which an offset may move into the day before or after.
    fn time(&mut self) -> Option<i64> {
        let mut millis = self.number(2, 23)? * 3_600_000 + self.number_after(b':', 59)? * 60_000;
        if self.eat(b":") {
            millis += self.number(2, 59)? * 1000;
            if self.eat(b".,") {
                let count = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
                let fraction = self.0.split_off(..count).filter(|digits| !digits.is_empty())?;
                millis +=
                    fraction.iter().zip([100, 10, 1]).map(|(digit, unit)| i64::from(digit - b'0') * unit).sum::<i64>();
            }
        }
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        if !self.eat(b"Zz") && self.eat(b"+-") {
            let hours = self.number(2, 23)?;
            let minutes = if self.eat(b":") || !self.0.is_empty() { self.number(2, 59)? } else { 0 };
            millis -= sign * (hours * 60 + minutes) * 60_000;
        }
        self.0.is_empty().then_some(millis)
    }
}

/// Milliseconds since 1970. A date alone is its midnight, and no offset means UTC.
pub(crate) fn parse_timestamp(text: &str) -> Option<i64> {
    let mut text = Text(text.as_bytes());
    let midnight = text.date()? * DAY;
    if text.eat(b"Tt ") { Some(midnight + text.time()?) } else { text.0.is_empty().then_some(midnight) }
}

/// Days since 1970. A whole timestamp gives its date in UTC.
pub(crate) fn parse_date(text: &str) -> Option<i32> {
    Some(parse_timestamp(text)?.div_euclid(DAY) as i32)
}

/// Milliseconds since midnight UTC. A whole timestamp gives its time of day.
pub(crate) fn parse_time(text: &str) -> Option<i32> {
    Some(Text(text.as_bytes()).time().or_else(|| parse_timestamp(text))?.rem_euclid(DAY) as i32)
}

pub(crate) fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    match year {
        0..=9999 => display(format_args!("{year:04}-{month:02}-{day:02}"), out),
        _ => display(format_args!("{year:+05}-{month:02}-{day:02}"), out),
    }
}

/// Shows milliseconds only when there are some.
pub(crate) fn write_time(millis: i64, out: &mut Vec<u8>) {
    display(format_args!("{:02}:{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60), out);
    if millis % 1000 != 0 {
        display(format_args!(".{:03}", millis % 1000), out);
    }
}

/// In UTC with no offset, always with milliseconds.
pub(crate) fn write_timestamp(millis: i64, out: &mut Vec<u8>) {
    write_date(millis.div_euclid(DAY), out);
    out.push(b'T');
    write_time(millis.rem_euclid(DAY), out);
    if millis % 1000 == 0 {
        out.extend_from_slice(b".000");
    }
}
