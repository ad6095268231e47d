//! Windows of days, weeks or months, which start at local midnight.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use freshet_sql::CalendarUnit;
use freshet_types::{Millis, Timestamp, Window};
use jiff::civil::{Date, date};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

const MAX_COUNT: u64 = 10_000;
/// Windows of several days count from 1970, and those of several weeks from the Monday before.
const FIRST_DAY: Date = date(1970, 1, 1);
const FIRST_MONDAY: Date = date(1969, 12, 29);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Calendar {
    count: i32,
    unit: CalendarUnit,
    zone: &'static TimeZone,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    count: u64,
    unit: CalendarUnit,
    zone: String,
}

impl Calendar {
    pub fn new(count: u64, unit: CalendarUnit, zone: &str) -> Result<Calendar, String> {
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(format!("a window has from 1 to {MAX_COUNT} {}", unit.plural()));
        }
        Ok(Calendar { count: count as i32, unit, zone: zone_named(zone)? })
    }

    /// As `WINDOW_SIZE` and `WINDOW_TIME_ZONE` say it.
    pub fn size_and_zone(self) -> (String, String) {
        let Stored { count, unit, zone } = self.into();
        (format!("{count} {}", unit.plural()), zone)
    }

    /// `None` beyond the year 9999.
    pub fn window_of(self, time: Timestamp) -> Option<Window> {
        let day = self.zone.to_datetime(jiff::Timestamp::from_millisecond(time.0).ok()?).date();
        let number = match self.unit {
            CalendarUnit::Days => (day - FIRST_DAY).get_days(),
            CalendarUnit::Weeks => (day - FIRST_MONDAY).get_days().div_euclid(7),
            CalendarUnit::Months => (i32::from(day.year()) - 1970) * 12 + i32::from(day.month()) - 1,
        };
        let window = |number| Some(Window { start: self.start_of(number)?, end: self.start_of(number + self.count)? });
        let first = number - number.rem_euclid(self.count);
        // Where clocks go back across midnight, the old day returns after the new one has begun.
        window(first).filter(|window| time < window.end).or_else(|| window(first + self.count))
    }

    pub fn end_of(self, start: Timestamp) -> Timestamp {
        self.window_of(start).map_or(start + self.longest(), |window| window.end)
    }

    /// No window is longer, but where a zone has crossed the date line.
    pub(crate) fn longest(self) -> Millis {
        let days = match self.unit {
            CalendarUnit::Days => 1,
            CalendarUnit::Weeks => 7,
            CalendarUnit::Months => 31,
        };
        Millis((i64::from(self.count) * days * 24 + 2) * 3_600_000)
    }

    /// The midnight that begins the day, week or month with this number.
    fn start_of(self, number: i32) -> Option<Timestamp> {
        let span = jiff::Span::new();
        let day = match self.unit {
            CalendarUnit::Days => FIRST_DAY.checked_add(span.try_days(number).ok()?),
            CalendarUnit::Weeks => FIRST_MONDAY.checked_add(span.try_weeks(number).ok()?),
            CalendarUnit::Months => FIRST_DAY.checked_add(span.try_months(number).ok()?),
        };
        Some(Timestamp(self.zone.to_timestamp(day.ok()?.into()).ok()?.as_millisecond()))
    }

    fn zone_name(self) -> &'static str {
        self.zone.iana_name().unwrap_or("UTC")
    }
}

/// From the database built into Freshet, so that servers agree. Each zone is kept for good, which lets plans copy it.
fn zone_named(name: &str) -> Result<&'static TimeZone, String> {
    static ZONES: Mutex<BTreeMap<String, &TimeZone>> = Mutex::new(BTreeMap::new());
    let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| zone.iana_name().is_some());
    let zone = zone.ok_or_else(|| format!("'{name}' is not a time zone such as 'Europe/Berlin' or 'UTC'"))?;
    let mut zones = ZONES.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(zones.entry(name.to_ascii_lowercase()).or_insert_with(|| Box::leak(Box::new(zone))))
}

impl TryFrom<Stored> for Calendar {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Calendar, String> {
        Calendar::new(stored.count, stored.unit, &stored.zone)
    }
}

impl From<Calendar> for Stored {
    fn from(calendar: Calendar) -> Stored {
        Stored { count: calendar.count as u64, unit: calendar.unit, zone: calendar.zone_name().to_owned() }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.count, self.unit.plural(), self.zone_name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(count: u64, unit: CalendarUnit, zone: &str, time: &str) -> [String; 2] {
        let time = Timestamp(time.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        let calendar = Calendar::new(count, unit, zone).unwrap();
        let window = calendar.window_of(time).unwrap();
        assert_eq!(calendar.end_of(window.start), window.end);
        [window.start, window.end].map(|bound| jiff::Timestamp::from_millisecond(bound.0).unwrap().to_string())
    }

    #[test]
    fn windows_start_at_local_midnight() {
        use CalendarUnit::*;
        let cases = [
            (1, Days, "Europe/Berlin", "2026-10-25T12:00Z", ["2026-10-24T22:00:00Z", "2026-10-25T23:00:00Z"]),
            (1, Weeks, "asia/tokyo", "2026-03-01T14:59Z", ["2026-02-22T15:00:00Z", "2026-03-01T15:00:00Z"]),
            (1, Months, "America/New_York", "2024-03-01T04:00Z", ["2024-02-01T05:00:00Z", "2024-03-01T05:00:00Z"]),
            (3, Months, "UTC", "2026-06-30T23:59Z", ["2026-04-01T00:00:00Z", "2026-07-01T00:00:00Z"]),
            // This day has no midnight.
            (1, Days, "America/Sao_Paulo", "2018-11-04T12:00Z", ["2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z"]),
            // At 00:01 the clocks went back to 23:01.
            (1, Days, "America/St_Johns", "2006-10-29T03:00Z", ["2006-10-29T02:30:00Z", "2006-10-30T03:30:00Z"]),
        ];
        for (count, unit, zone, time, expected) in cases {
            assert_eq!(bounds(count, unit, zone, time), expected, "{zone}");
        }
    }

    #[test]
    fn times_and_zones_outside_the_calendar_are_refused() {
        assert_eq!(Calendar::new(1, CalendarUnit::Days, "UTC").unwrap().window_of(Timestamp::MAX), None);
        assert!(Calendar::new(1, CalendarUnit::Days, "Mars/Olympus").unwrap_err().contains("Mars/Olympus"));
    }
}
