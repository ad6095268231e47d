//! The parts of a time in UTC, and arithmetic on the calendar.

use freshet_sql::Interval;
use freshet_types::Value;
use freshet_types::calendar::civil_from_days;

use super::{DAY, checked_timestamp, civil, days, out_of_range};
use crate::error::{Eval, EvalError};
use crate::registry::Prepare;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// A unit of this many milliseconds, and how many of it the next larger unit has.
    Clock(i64, i64),
    Day,
    Week,
    Month,
    Quarter,
    Year,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Epoch,
}

impl Prepare for Part {
    fn prepare(name: &str) -> Eval<Part> {
        let word = name.to_uppercase();
        Ok(match word.strip_suffix('S').unwrap_or(&word) {
            "MILLISECOND" => Part::Clock(1, 1000),
            "SECOND" => Part::Clock(1000, 60),
            "MINUTE" => Part::Clock(60_000, 60),
            "HOUR" => Part::Clock(3_600_000, 24),
            "DAY" => Part::Day,
            "WEEK" => Part::Week,
            "MONTH" => Part::Month,
            "QUARTER" => Part::Quarter,
            "YEAR" => Part::Year,
            "DOW" => Part::DayOfWeek,
            "ISODOW" => Part::IsoDayOfWeek,
            "DOY" => Part::DayOfYear,
            "EPOCH" => Part::Epoch,
            _ => return Err(EvalError::invalid(name, "a part of a time, such as 'hour' or 'month'")),
        })
    }
}

/// What a unit is made of.
enum Length {
    Millis(i64),
    Months(i64),
}

impl Part {
    pub fn of(self, millis: i64) -> Eval<i64> {
        let civil = civil(checked_timestamp(Some(millis))?)?;
        let date = civil.time.date();
        Ok(match self {
            Part::Clock(length, count) => millis.div_euclid(length).rem_euclid(count),
            Part::Day => date.day().into(),
            Part::Week => date.iso_week_date().week().into(),
            Part::Month => date.month().into(),
            Part::Quarter => (i64::from(date.month()) + 2) / 3,
            Part::Year => civil.year,
            Part::DayOfWeek => date.weekday().to_sunday_zero_offset().into(),
            Part::IsoDayOfWeek => date.weekday().to_monday_one_offset().into(),
            Part::DayOfYear => date.day_of_year().into(),
            Part::Epoch => millis.div_euclid(1000),
        })
    }

    /// When the unit that holds `millis` begins.
    pub fn start(self, millis: i64) -> Eval<i64> {
        const FIRST_MONDAY: i64 = 4 * DAY;
        let origin = if matches!(self, Part::Week) { FIRST_MONDAY } else { 0 };
        let millis = checked_timestamp(Some(millis))?;
        checked_timestamp(match self.length()? {
            Length::Millis(length) => Some(millis - (millis - origin).rem_euclid(length)),
            Length::Months(count) => start_of_month(month_of(millis).0.div_euclid(count) * count),
        })
    }

    /// The whole units from one time to another.
    pub fn between(self, from: i64, to: i64) -> Eval<i64> {
        let (from, to) = (checked_timestamp(Some(from))?, checked_timestamp(Some(to))?);
        Ok(match self.length()? {
            Length::Millis(length) => (to - from) / length,
            Length::Months(count) => {
                let ((first, into_first), (last, into_last)) = (month_of(from.min(to)), month_of(from.max(to)));
                (last - first - i64::from(into_last < into_first)) / count * (to - from).signum()
            }
        })
    }

    fn length(self) -> Eval<Length> {
        Ok(match self {
            Part::Clock(length, _) => Length::Millis(length),
            Part::Day => Length::Millis(DAY),
            Part::Week => Length::Millis(7 * DAY),
            Part::Month => Length::Months(1),
            Part::Quarter => Length::Months(3),
            Part::Year => Length::Months(12),
            _ => return Err(EvalError::new("this part of a time is no unit")),
        })
    }
}

/// The months since the year 0, and the milliseconds since the last of them began.
fn month_of(millis: i64) -> (i64, i64) {
    let (year, month, day) = civil_from_days(millis.div_euclid(DAY));
    (year * 12 + month - 1, (day - 1) * DAY + millis.rem_euclid(DAY))
}

fn start_of_month(months: i64) -> Option<i64> {
    freshet_types::calendar::days_of_date(months.div_euclid(12), months.rem_euclid(12) + 1, 1)?.checked_mul(DAY)
}

/// A day that the new month lacks becomes its last.
fn add_months(millis: i64, count: i32) -> Option<i64> {
    if count == 0 {
        return Some(millis);
    }
    let (month, into_month) = month_of(checked_timestamp(Some(millis)).ok()?);
    let start = start_of_month(month + i64::from(count))?;
    let last_day = start_of_month(month + i64::from(count) + 1).map_or(start + 30 * DAY, |next| next - DAY);
    Some((start + into_month).min(last_day + into_month % DAY))
}

pub(crate) fn shifted(time: Value, Interval { months, length }: Interval) -> Eval<Value<'static>> {
    let moved = |millis| add_months(millis, months)?.checked_add(length.0);
    match time {
        Value::Timestamp(millis) => checked_timestamp(moved(millis)).map(Value::Timestamp),
        Value::BigInt(millis) => moved(millis).map(Value::BigInt).ok_or_else(out_of_range),
        Value::Date(date) => days(checked_timestamp(moved(i64::from(date) * DAY))?).map(Value::Date),
        Value::Time(millis) => Ok(Value::Time((i64::from(millis) + length.0 % DAY).rem_euclid(DAY) as i32)),
        _ => Ok(Value::Null),
    }
}
