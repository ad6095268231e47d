//! Reads a time in a pattern, in any letter case.

use std::ops::RangeInclusive;

use freshet_types::calendar::days_of_date;
use freshet_types::text::{fraction_millis, take_digits, take_number, take_text};

use super::format::value;
use super::{FIELD_COUNT, Field, Item, OffsetStyle, TimePattern};
use crate::error::{Eval, EvalError};
use crate::time::{DAY, Zone, checked_timestamp, civil, days};

#[derive(Clone)]
struct Parsed {
    fields: [Option<i64>; FIELD_COUNT],
    zone: Option<Zone>,
    /// Wins over the zone.
    offset: Option<Zone>,
}

impl TimePattern {
    pub(crate) fn parse_timestamp(&self, text: &str, default_zone: &Zone) -> Eval<i64> {
        let (parsed, local) = self.parse(text)?;
        checked_timestamp(parsed.offset.as_ref().or(parsed.zone.as_ref()).unwrap_or(default_zone).to_utc(local))
    }

    /// The date, whatever the time of day.
    pub(crate) fn parse_day(&self, text: &str) -> Eval<i32> {
        days(self.parse(text)?.1)
    }

    pub(crate) fn parse_date(&self, text: &str) -> Eval<i32> {
        let (parsed, local) = self.parse(text)?;
        if parsed.fields[Field::HalfDay as usize..].iter().any(Option::is_some) {
            return Err(EvalError::new(format!("the pattern '{}' has a time of day, which a DATE lacks", self.text)));
        }
        days(local)
    }

    pub(crate) fn parse_time(&self, text: &str) -> Eval<i32> {
        let (parsed, local) = self.parse(text)?;
        if parsed.fields[..Field::HalfDay as usize].iter().any(Option::is_some) {
            return Err(EvalError::new(format!("the pattern '{}' has a date, which a TIME lacks", self.text)));
        }
        Ok(local.rem_euclid(DAY) as i32)
    }

    fn parse(&self, text: &str) -> Eval<(Parsed, i64)> {
        let mut parsed = Parsed { fields: [None; FIELD_COUNT], zone: None, offset: None };
        let mut rest = text;
        let matched = parsed.take_all(&self.items, &mut rest).filter(|()| rest.is_empty());
        match matched.and_then(|()| Some(parsed.date()? + parsed.time()?)) {
            Some(local) => Ok((parsed, local)),
            None => Err(EvalError::invalid(text, format_args!("a time in the pattern '{}'", self.text))),
        }
    }
}

/// For the items after a `[`: those up to its `]`, and those after that.
pub(super) fn split_section(items: &[Item]) -> (&[Item], &[Item]) {
    let mut depth = 1;
    let end = items.iter().position(|item| {
        depth += i32::from(matches!(item, Item::SectionStart)) - i32::from(matches!(item, Item::SectionEnd));
        depth == 0
    });
    end.map_or((items, &[]), |end| (&items[..end], &items[end + 1..]))
}

impl Parsed {
    fn take_all(&mut self, mut items: &[Item], text: &mut &str) -> Option<()> {
        while let [item, after @ ..] = items {
            items = after;
            if matches!(item, Item::SectionStart) {
                let (section, after) = split_section(items);
                let (mut attempt, mut rest) = (self.clone(), *text);
                if attempt.take_all(section, &mut rest).is_some() {
                    (*self, *text) = (attempt, rest);
                }
                items = after;
            } else {
                self.take(item, text)?;
            }
        }
        Some(())
    }

    fn take(&mut self, item: &Item, text: &mut &str) -> Option<()> {
        match *item {
            Item::Literal(ref literal) => take_text(text, literal).then_some(()),
            Item::Number { field, least, most, reserved } => {
                let sign = if field == Field::Year && take_text(text, "-") { -1 } else { 1 };
                let available = text.bytes().take(most + reserved).take_while(u8::is_ascii_digit).count();
                self.set(field, sign * take_number(text, least, available.saturating_sub(reserved).max(least))?)
            }
            Item::ShortYear(field) => self.set(field, 2000 + take_number(text, 2, 2)?),
            Item::Name(field, names) => {
                self.set(field, 1 + names.iter().position(|name| take_text(text, name))? as i64)
            }
            Item::Fraction(digits) => {
                self.set(Field::Nanosecond, fraction_millis(take_digits(text, digits, digits)?) * 1_000_000)
            }
            Item::Offset(ref style) => take_styled_offset(style, text).map(|offset| self.offset = Some(offset)),
            Item::ZoneId | Item::ZoneName { .. } => Zone::take(text).map(|zone| self.zone = Some(zone)),
            Item::Padded(_, ref item) => {
                *text = text.trim_start_matches(' ');
                self.take(item, text)
            }
            Item::SectionStart | Item::SectionEnd => Some(()),
        }
    }

    /// A field that is given twice must be the same both times.
    fn set(&mut self, field: Field, number: i64) -> Option<()> {
        (*self.fields[field as usize].get_or_insert(number) == number).then_some(())
    }

    fn get(&self, field: Field) -> Option<i64> {
        self.fields[field as usize]
    }

    /// `None` when the field is out of range.
    fn get_or(&self, field: Field, default: i64, range: RangeInclusive<i64>) -> Option<i64> {
        Some(self.get(field).unwrap_or(default)).filter(|number| range.contains(number))
    }

    fn date(&self) -> Option<i64> {
        let of_era =
            self.get(Field::YearOfEra).map(|year| if self.get(Field::Era) == Some(1) { 1 - year } else { year });
        let year = self.get(Field::Year).or(of_era).or(self.get(Field::WeekYear)).unwrap_or(1970);
        let new_year = days_of_date(i16::try_from(year).ok()?.into(), 1, 1)?;
        let date = if self.get(Field::DayOfYear).is_some() {
            let length = days_of_date(year + 1, 1, 1)? - new_year;
            new_year + self.get_or(Field::DayOfYear, 1, 1..=length)? - 1
        } else if self.get(Field::WeekOfYear).is_some() && self.get(Field::Day).is_none() {
            let weekday = self.get_or(Field::Weekday, 1, 1..=7)? - value(Field::Weekday, civil(new_year * DAY).ok()?);
            new_year + (self.get_or(Field::WeekOfYear, 1, 1..=53)? - 1) * 7 + weekday
        } else {
            let first_month = self.get_or(Field::Quarter, 1, 1..=4)? * 3 - 2;
            days_of_date(year, self.get_or(Field::Month, first_month, 1..=12)?, self.get_or(Field::Day, 1, 1..=31)?)?
        } * DAY;
        // Parts that were not needed to find the date must still be true of it.
        let has_day = self.get(Field::Day).or(self.get(Field::DayOfYear)).is_some();
        let is_whole_date = has_day && of_era.or(self.get(Field::Year)).is_some();
        let is_by_week = !has_day && self.get(Field::WeekOfYear).is_some();
        let agrees =
            |field| self.get(field).is_none_or(|given| civil(date).is_ok_and(|date| value(field, date) == given));
        let checked: &[Field] = match (is_whole_date, is_by_week) {
            (true, _) if self.get(Field::DayOfYear).is_some() => {
                &[Field::Weekday, Field::Quarter, Field::Month, Field::Day]
            }
            (true, _) => &[Field::Weekday, Field::Quarter],
            (_, true) => &[Field::WeekOfYear],
            _ => &[],
        };
        checked.iter().all(|&field| agrees(field)).then_some(date)
    }

    fn time(&self) -> Option<i64> {
        if let Some(millis) = self.get(Field::MilliOfDay).or(self.get(Field::NanoOfDay).map(|nanos| nanos / 1_000_000))
        {
            return (millis < DAY).then_some(millis);
        }
        let in_half_day =
            self.get_or(Field::HalfDayHourFrom1, self.get_or(Field::HalfDayHour, 0, 0..=11)?, 0..=12)? % 12;
        let on_clock = in_half_day + (self.get_or(Field::HalfDay, 1, 1..=2)? - 1) * 12;
        let hour = self.get_or(Field::Hour, self.get_or(Field::HourFrom1, on_clock, 0..=24)? % 24, 0..=24)?;
        if self.get(Field::HalfDay).is_some_and(|half| half != 1 + hour / 12) {
            return None;
        }
        let seconds =
            (hour * 60 + self.get_or(Field::Minute, 0, 0..=59)?) * 60 + self.get_or(Field::Second, 0, 0..=59)?;
        let millis = seconds * 1000 + self.get_or(Field::Nanosecond, 0, 0..=999_999_999)? / 1_000_000;
        // 24:00 is the midnight that ends the day.
        (millis <= DAY).then_some(millis)
    }
}

/// Takes an offset with or without its colon, which is more than Java does.
fn take_styled_offset(style: &OffsetStyle, text: &mut &str) -> Option<Zone> {
    take_text(text, style.prefix).then_some(())?;
    let is_zero = |text: &mut &str| !style.prefix.is_empty() || style.zero.is_some_and(|zero| take_text(text, zero));
    Zone::take_offset(text).or_else(|| is_zero(text).then_some(Zone::UTC))
}
