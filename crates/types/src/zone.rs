//! Time zones, named as Java names them.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use crate::calendar::fold_years;
use crate::text::{take_number, take_text};

#[derive(Clone)]
pub struct Zone {
    rules: TimeZone,
    /// What it was called, such as `PST`, which tells the two passes of a repeated hour apart.
    abbreviation: Option<&'static str>,
}

/// An abbreviation, its full name, and the region whose rules Java reads it with, whatever the season.
const NAMES: &[(&str, &str, &str)] = &[
    ("UTC", "Coordinated Universal Time", "UTC"),
    ("GMT", "Greenwich Mean Time", "GMT"),
    ("PST", "Pacific Standard Time", "America/Los_Angeles"),
    ("PDT", "Pacific Daylight Time", "America/Los_Angeles"),
    ("MST", "Mountain Standard Time", "America/Denver"),
    ("MDT", "Mountain Daylight Time", "America/Denver"),
    ("CST", "Central Standard Time", "America/Chicago"),
    ("CDT", "Central Daylight Time", "America/Chicago"),
    ("EST", "Eastern Standard Time", "America/New_York"),
    ("EDT", "Eastern Daylight Time", "America/New_York"),
    ("AKST", "Alaska Standard Time", "America/Anchorage"),
    ("AKDT", "Alaska Daylight Time", "America/Anchorage"),
    ("HST", "Hawaii-Aleutian Standard Time", "Pacific/Honolulu"),
    ("BST", "British Summer Time", "Europe/London"),
    ("WET", "Western European Standard Time", "Europe/Lisbon"),
    ("WEST", "Western European Summer Time", "Europe/Lisbon"),
    ("CET", "Central European Standard Time", "Europe/Paris"),
    ("CEST", "Central European Summer Time", "Europe/Paris"),
    ("EET", "Eastern European Standard Time", "Europe/Bucharest"),
    ("EEST", "Eastern European Summer Time", "Europe/Bucharest"),
    ("MSK", "Moscow Standard Time", "Europe/Moscow"),
    ("IST", "India Standard Time", "Asia/Kolkata"),
    ("JST", "Japan Standard Time", "Asia/Tokyo"),
    ("KST", "Korean Standard Time", "Asia/Seoul"),
    ("AEST", "Australian Eastern Standard Time", "Australia/Sydney"),
    ("AEDT", "Australian Eastern Daylight Time", "Australia/Sydney"),
    ("NZST", "New Zealand Standard Time", "Pacific/Auckland"),
    ("NZDT", "New Zealand Daylight Time", "Pacific/Auckland"),
];

/// From the database built into Freshet and not the machine's, so that servers agree.
fn region(name: &str) -> Option<Zone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()).map(Zone::of)
}

/// Times are in milliseconds since 1970. One that is thousands of years out of range gives `None`.
impl Zone {
    pub const UTC: Zone = Zone::of(TimeZone::UTC);

    const fn of(rules: TimeZone) -> Zone {
        Zone { rules, abbreviation: None }
    }

    /// A region, an offset such as `+02:00` or `GMT-5`, or an abbreviation.
    pub fn named(name: &str) -> Option<Zone> {
        if name == "GMT" {
            return region(name);
        }
        Zone::fixed(name).or_else(|| {
            let names = NAMES.iter().find(|(short, ..)| *short == name);
            let zone = region(name).or_else(|| region(names?.2))?;
            Some(Zone { abbreviation: names.map(|names| names.0), ..zone })
        })
    }

    /// UTC, or an offset from it.
    pub(crate) fn fixed(name: &str) -> Option<Zone> {
        let mut rest = name;
        let has_prefix = ["UTC", "GMT", "UT"].into_iter().any(|prefix| take_text(&mut rest, prefix));
        if (has_prefix && rest.is_empty()) || name.eq_ignore_ascii_case("Z") {
            return Some(Zone::UTC);
        }
        Zone::take_offset(&mut rest).filter(|_| rest.is_empty())
    }

    /// Reads a zone from the start of `text`.
    pub fn take(text: &mut &str) -> Option<Zone> {
        let abbreviated = |&(short, _, name): &(&'static str, &str, &str)| {
            Some(Zone { abbreviation: Some(short), ..Zone::named(name)? })
        };
        if let Some(names) = NAMES.iter().find(|(_, full, _)| take_text(text, full)) {
            return abbreviated(names);
        }
        const LONGEST_NAME: usize = 40;
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let longest = text.bytes().take(LONGEST_NAME).take_while(is_part).count();
        let (zone, length) = (1..=longest).rev().find_map(|length| {
            let name = &text[..length];
            let names = NAMES.iter().find(|(short, ..)| short.eq_ignore_ascii_case(name));
            Some((names.map_or_else(|| Zone::named(name), abbreviated)?, length))
        })?;
        *text = &text[length..];
        Some(zone)
    }

    /// Reads `+h`, `+hh`, `+hhmm` or `+hh:mm`, the last two perhaps with seconds.
    pub fn take_offset(text: &mut &str) -> Option<Zone> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let mut rest = text.strip_prefix(['+', '-'])?;
        let mut seconds = take_number(&mut rest, 1, 2)? * 3600;
        for unit in [60, 1] {
            let mut after = rest.strip_prefix(':').unwrap_or(rest);
            let Some(count) = take_number(&mut after, 2, 2).filter(|&count| count < 60) else { break };
            (seconds, rest) = (seconds + count * unit, after);
        }
        let offset = Offset::from_seconds(sign * seconds as i32).ok().filter(|_| seconds <= 18 * 3600)?;
        *text = rest;
        Some(Zone::of(TimeZone::fixed(offset)))
    }

    /// In seconds east of UTC.
    pub fn offset(&self, millis: i64) -> Option<i32> {
        Some(self.rules.to_offset(instant(millis)?).seconds())
    }

    /// What this zone's clocks show at an instant, counted as if that were UTC.
    pub fn to_local(&self, millis: i64) -> Option<i64> {
        Some(millis + i64::from(self.offset(millis)?) * 1000)
    }

    /// As in Java, a time that clocks skip moves forward. One that they repeat is the earlier instant, unless the
    /// zone was called by the abbreviation of the later.
    pub fn to_utc(&self, local: i64) -> Option<i64> {
        let at = |offset: Offset| local - i64::from(offset.seconds()) * 1000;
        Some(match self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(instant(local)?)).offset() {
            AmbiguousOffset::Fold { after, .. }
                if self.abbreviation == Some(self.rules.to_offset_info(instant(at(after))?).abbreviation()) =>
            {
                at(after)
            }
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { before: offset, .. } => at(offset),
        })
    }

    /// Such as `Europe/Oslo`. An offset has none.
    pub fn region_name(&self) -> Option<&str> {
        self.rules.iana_name()
    }

    /// Passes `use_name` what the zone is called at an instant: `CEST`, or that in full. `None` if only by its offset.
    pub fn with_name(&self, millis: i64, in_full: bool, use_name: impl FnOnce(&str)) -> Option<()> {
        let info = self.rules.to_offset_info(instant(millis)?);
        let short = Some(info.abbreviation()).filter(|short| short.starts_with(char::is_alphabetic))?;
        // Abbreviations are not unique: China's CST is not Chicago's.
        let is_near = |region| {
            let offset = Zone::named(region).and_then(|zone| zone.offset(millis));
            offset.is_some_and(|offset| offset.abs_diff(info.offset().seconds()) <= 3600)
        };
        let names = NAMES.iter().find(|names| in_full && names.0 == short && is_near(names.2));
        use_name(names.map_or(short, |names| names.1));
        Some(())
    }
}

fn instant(millis: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(fold_years(millis).0).ok()
}
