//! Days since 1970 as years, months and days, and as ISO 8601 text, over the whole range of their types.

use std::fmt;
use std::ops::RangeInclusive;

/// In milliseconds.
pub const DAY: i64 = crate::Millis::DAY.0;

/// The years 1 to 9999, in days since 1970.
pub const DATES: RangeInclusive<i64> = -719_162..=2_932_896;
/// The same in milliseconds, with room for what the clocks of any zone show on the first and the last day.
pub const TIMESTAMPS: RangeInclusive<i64> = (*DATES.start() - 2) * DAY..=(*DATES.end() + 3) * DAY;

/// The calendar repeats every 400 years. Counting years from March puts the leap day last.
const DAYS_IN_400_YEARS: i64 = 146_097;
const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;

fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - DAYS_FROM_MARCH_OF_YEAR_0
}

pub fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let estimate = ((days + DAYS_FROM_MARCH_OF_YEAR_0) * 400).div_euclid(DAYS_IN_400_YEARS) + 1;
    let year = if days_from_civil(estimate, 3, 1) <= days { estimate } else { estimate - 1 };
    let day_of_year = days - days_from_civil(year, 3, 1);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

/// Days since 1970, if there is such a date. Each part fits 32 bits.
pub fn days_of_date(year: i64, month: i64, day: i64) -> Option<i64> {
    let days = days_from_civil(year, month, day);
    (civil_from_days(days) == (year, month, day)).then_some(days)
}

/// The same moment in a year that `jiff` has, whose range ends within 9999-12-30, and the years that it is short by.
pub fn fold_years(millis: i64) -> (i64, i64) {
    if millis > (DATES.end() - 366) * DAY { (millis - DAYS_IN_400_YEARS * DAY, 400) } else { (millis, 0) }
}

/// Displays days since 1970.
pub struct IsoDate(pub i64);

/// Displays milliseconds since midnight, with a fraction only when there is one.
pub struct IsoTime(pub i64);

/// Displays milliseconds since 1970: in UTC with no offset, and always with a fraction.
pub struct IsoTimestamp(pub i64);

impl fmt::Display for IsoDate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, month, day) = civil_from_days(self.0);
        match year {
            0..=9999 => write!(f, "{year:04}-{month:02}-{day:02}"),
            _ => write!(f, "{year:+05}-{month:02}-{day:02}"),
        }
    }
}

impl fmt::Display for IsoTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0;
        write!(f, "{:02}:{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60)?;
        if millis % 1000 == 0 { Ok(()) } else { write!(f, ".{:03}", millis % 1000) }
    }
}

impl fmt::Display for IsoTimestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = if self.0 % 1000 == 0 { ".000" } else { "" };
        write!(f, "{}T{}{fraction}", IsoDate(self.0.div_euclid(DAY)), IsoTime(self.0.rem_euclid(DAY)))
    }
}
