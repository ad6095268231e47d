//! Where a query or a `PRINT` begins to read, as `START_AT` says it.

use std::fmt;
use std::str::FromStr;

use freshet_types::{Millis, Timestamp};

use crate::{Duration, TimeUnit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartAt {
    Earliest,
    Latest,
    Time(Timestamp),
    Ago(Millis),
}

impl StartAt {
    /// `None` for the two ends of a topic.
    pub fn time(self, now: Timestamp) -> Option<Timestamp> {
        match self {
            StartAt::Earliest | StartAt::Latest => None,
            StartAt::Time(time) => Some(time),
            StartAt::Ago(length) => Some(now - length),
        }
    }
}

impl FromStr for StartAt {
    type Err = String;

    fn from_str(text: &str) -> Result<StartAt, String> {
        let start = match Vec::from_iter(text.to_uppercase().split_whitespace())[..] {
            ["EARLIEST"] => Some(StartAt::Earliest),
            ["LATEST"] => Some(StartAt::Latest),
            [count, unit, "AGO"] => length(count, unit).map(StartAt::Ago),
            _ => instant(text.trim()).map(|time| StartAt::Time(Timestamp(time.as_millisecond()))),
        };
        start.ok_or_else(|| "use 'EARLIEST', 'LATEST', or a time such as '2026-03-02T09:00:00' or '2 HOURS AGO'".into())
    }
}

fn length(count: &str, unit: &str) -> Option<Millis> {
    let count = count.parse::<i64>().ok().filter(|count| *count >= 0)?;
    count.checked_mul(TimeUnit::from_word(unit)?.length().0).map(Millis)
}

/// In UTC, unless it has an offset.
fn instant(text: &str) -> Option<jiff::Timestamp> {
    // The parser would take a zone's name, and ignore it.
    if text.contains('[') {
        return None;
    }
    text.parse().ok().or_else(|| jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok())
}

/// Without quotes.
impl fmt::Display for StartAt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            StartAt::Earliest => f.write_str("EARLIEST"),
            StartAt::Latest => f.write_str("LATEST"),
            StartAt::Time(time) => match jiff::Timestamp::from_millisecond(time.0) {
                Ok(time) => write!(f, "{time}"),
                Err(_) => write!(f, "{}", time.0),
            },
            StartAt::Ago(length) => write!(f, "{} AGO", Duration(length)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_in_utc_unless_it_says_otherwise() {
        let now = Timestamp(1_772_449_200_000);
        for text in ["2026-03-02T09:00:00", "2026-03-02 09:00", "2026-03-02T10:00:00+01:00", " 2 hours  ago"] {
            assert_eq!(text.parse::<StartAt>().unwrap().time(now), Some(Timestamp(1_772_442_000_000)), "{text}");
        }
        for text in
            ["", "soon", "2 HOURS", "-2 HOURS AGO", "9223372036854775807 DAYS AGO", "2026-02-30", "2026-03-02[x]"]
        {
            assert!(text.parse::<StartAt>().is_err(), "{text}");
        }
    }
}
