//! Time zones, named as Java names them.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

use super::{civil, out_of_range, take_number, take_text};
use crate::error::{Eval, EvalError};
use crate::output::Text;
use crate::registry::Prepare;

#[derive(Clone)]
pub(crate) struct Zone(TimeZone);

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

/// A region, an offset such as `+02:00` or `GMT-5`, or an abbreviation.
impl Prepare for Zone {
    fn prepare(name: &str) -> Eval<Zone> {
        let mut rest = name;
        let has_prefix = ["UTC", "GMT", "UT"].into_iter().any(|prefix| take_text(&mut rest, prefix));
        if (has_prefix && rest.is_empty()) || name.eq_ignore_ascii_case("Z") {
            return Ok(if name == "GMT" { region(name).unwrap_or(Zone::UTC) } else { Zone::UTC });
        }
        if let Some(zone) = take_offset(&mut rest).filter(|_| rest.is_empty()) {
            return Ok(zone);
        }
        let abbreviated = || region(NAMES.iter().find(|(short, ..)| *short == name)?.2);
        region(name).or_else(abbreviated).ok_or_else(|| EvalError::invalid(name, "a time zone"))
    }
}

/// From the database built into Freshet and not the machine's, so that servers agree.
fn region(name: &str) -> Option<Zone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()).map(Zone)
}

impl Zone {
    pub const UTC: Zone = Zone(TimeZone::UTC);

    /// Reads a zone from the start of `text`.
    pub(super) fn take(text: &mut &str) -> Option<Zone> {
        if let Some((.., region)) = NAMES.iter().find(|(_, full, _)| take_text(text, full)) {
            return Zone::prepare(region).ok();
        }
        const LONGEST_NAME: usize = 40;
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let longest = text.bytes().take(LONGEST_NAME).take_while(is_part).count();
        let (zone, length) = (1..=longest).rev().find_map(|length| {
            let name = &text[..length];
            let region =
                NAMES.iter().find(|(short, ..)| short.eq_ignore_ascii_case(name)).map_or(name, |names| names.2);
            Some((Zone::prepare(region).ok()?, length))
        })?;
        *text = &text[length..];
        Some(zone)
    }

    /// In seconds east of UTC.
    pub(super) fn offset(&self, millis: i64) -> Eval<i32> {
        Ok(self.0.to_offset(instant(millis)?).seconds())
    }

    /// What this zone's clocks show at an instant, counted as if that were UTC.
    pub fn to_local(&self, millis: i64) -> Eval<i64> {
        Ok(millis + i64::from(self.offset(millis)?) * 1000)
    }

    /// As in Java, a time that clocks skip moves forward, and one that they repeat is the earlier instant.
    pub fn to_utc(&self, local: i64) -> Eval<i64> {
        Ok(self.0.to_timestamp(civil(local)?)?.as_millisecond())
    }

    pub(super) fn write_id(&self, out: &mut Text, millis: i64) -> Eval<()> {
        match self.0.iana_name() {
            Some(name) => out.push_str(name),
            None => write_offset(out, self.offset(millis)?, ":"),
        }
        Ok(())
    }

    pub(super) fn write_name(&self, out: &mut Text, millis: i64, in_full: bool) -> Eval<()> {
        let info = self.0.to_offset_info(instant(millis)?);
        let short = info.abbreviation();
        if !short.starts_with(char::is_alphabetic) {
            out.push_str(if self.0.iana_name().is_some() { "GMT" } else { "" });
            write_offset(out, info.offset().seconds(), ":");
            return Ok(());
        }
        // Abbreviations are not unique: China's CST is not Chicago's.
        let same_offset = |region| Zone::prepare(region).and_then(|zone| zone.offset(millis)).ok();
        let is_near =
            |region| same_offset(region).is_some_and(|offset| offset.abs_diff(info.offset().seconds()) <= 3600);
        match NAMES.iter().find(|names| in_full && names.0 == short && is_near(names.2)) {
            Some((_, full, _)) => out.push_str(full),
            None => out.push_str(short),
        }
        Ok(())
    }
}

fn instant(millis: i64) -> Eval<Timestamp> {
    Timestamp::from_millisecond(millis).map_err(|_| out_of_range(millis))
}

/// Reads `+h`, `+hh`, `+hhmm` or `+hh:mm`, the last two perhaps with seconds.
pub(super) fn take_offset(text: &mut &str) -> Option<Zone> {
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
    Some(Zone(TimeZone::fixed(offset)))
}

pub(super) fn write_offset(out: &mut Text, seconds: i32, separator: &str) {
    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
    out.display(format_args!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60));
}
