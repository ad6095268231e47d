//! Writes a time in a pattern.

use freshet_types::Arena;

use super::{Field, Item, OffsetStyle, TimePattern};
use crate::error::{Eval, EvalError};
use crate::output::Text;
use crate::time::{Civil, DAY, Zone, civil, out_of_range};

/// What is being written, and so which fields it has.
#[derive(Clone, Copy)]
enum Subject<'z> {
    Date,
    Time,
    Instant(i64, &'z Zone),
}

impl TimePattern {
    pub(crate) fn format_timestamp<'a>(&self, millis: i64, zone: &Zone, arena: &'a Arena) -> Eval<&'a str> {
        self.format(zone.to_local(millis).ok_or_else(out_of_range)?, Subject::Instant(millis, zone), arena)
    }

    pub(crate) fn format_date<'a>(&self, days: i32, arena: &'a Arena) -> Eval<&'a str> {
        self.format(i64::from(days) * DAY, Subject::Date, arena)
    }

    pub(crate) fn format_time<'a>(&self, millis: i32, arena: &'a Arena) -> Eval<&'a str> {
        self.format(millis.into(), Subject::Time, arena)
    }

    fn format<'a>(&self, local: i64, subject: Subject, arena: &'a Arena) -> Eval<&'a str> {
        let time = civil(local)?;
        let mut out = Text::new(arena);
        let mut rest = &self.items[..];
        while let [item, after @ ..] = rest {
            rest = after;
            if matches!(item, Item::SectionStart) {
                let (section, after) = super::parse::split_section(rest);
                if !section.iter().all(|item| has(subject, item)) {
                    rest = after;
                }
            } else if has(subject, item) {
                write(&mut out, item, time, subject, arena)?;
            } else {
                let what = if matches!(subject, Subject::Date) { "DATE" } else { "TIME" };
                return Err(EvalError::new(format!("the pattern '{}' has a part that a {what} lacks", self.text)));
            }
        }
        out.finish()
    }
}

fn has(subject: Subject, item: &Item) -> bool {
    let field = match (item, subject) {
        (_, Subject::Instant(..)) | (Item::Literal(_) | Item::SectionStart | Item::SectionEnd, _) => return true,
        (Item::Offset(_) | Item::ZoneId | Item::ZoneName { .. }, _) => return false,
        (Item::Padded(_, item), _) => return has(subject, item),
        (Item::Number { field, .. } | Item::ShortYear(field) | Item::Name(field, _), _) => *field,
        (Item::Fraction(_), _) => Field::Nanosecond,
    };
    (field >= Field::HalfDay) == matches!(subject, Subject::Time)
}

fn write(out: &mut Text, item: &Item, time: Civil, subject: Subject, arena: &Arena) -> Eval<()> {
    match (item, subject) {
        (Item::Literal(text), _) => out.push_str(text),
        (&Item::Number { field, least, .. }, _) => write_number(out, value(field, time), least),
        (&Item::ShortYear(field), _) => write_number(out, value(field, time).abs() % 100, 2),
        (&Item::Name(field, names), _) => out.push_str(names[value(field, time) as usize - 1]),
        (&Item::Fraction(digits), _) => {
            write_number(out, value(Field::Nanosecond, time) / 10i64.pow(9 - digits as u32), digits);
        }
        (Item::Padded(width, item), _) => {
            let mut inner = Text::new(arena);
            write(&mut inner, item, time, subject, arena)?;
            let inner = inner.finish()?;
            (inner.len()..*width).for_each(|_| out.push(' '));
            out.push_str(inner);
        }
        (Item::Offset(style), Subject::Instant(millis, zone)) => write_styled_offset(out, style, offset(zone, millis)?),
        (Item::ZoneId, Subject::Instant(millis, zone)) => match zone.region_name() {
            Some(name) => out.push_str(name),
            None => write_offset(out, offset(zone, millis)?, ":"),
        },
        (Item::ZoneName { in_full }, Subject::Instant(millis, zone)) => {
            let named = zone.with_name(millis, *in_full, |name| out.push_str(name));
            if named.is_none() {
                out.push_str(if zone.region_name().is_some() { "GMT" } else { "" });
                write_offset(out, offset(zone, millis)?, ":");
            }
        }
        _ => {}
    }
    Ok(())
}

fn write_number(out: &mut Text, number: i64, width: usize) {
    out.push_str(if number < 0 { "-" } else { "" });
    out.display(format_args!("{:0width$}", number.abs()));
}

fn offset(zone: &Zone, millis: i64) -> Eval<i32> {
    zone.offset(millis).ok_or_else(out_of_range)
}

fn write_offset(out: &mut Text, seconds: i32, separator: &str) {
    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
    out.display(format_args!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60));
}

fn write_styled_offset(out: &mut Text, style: &OffsetStyle, seconds: i32) {
    if let Some(zero) = style.zero.filter(|_| seconds == 0) {
        return out.push_str(zero);
    }
    out.push_str(style.prefix);
    if !style.is_short {
        return write_offset(out, seconds, style.separator);
    }
    out.push(if seconds < 0 { '-' } else { '+' });
    let minutes = i64::from(seconds.abs() / 60);
    write_number(out, minutes / 60, if style.prefix.is_empty() { 2 } else { 1 });
    if minutes % 60 != 0 {
        out.push_str(style.separator);
        write_number(out, minutes % 60, 2);
    }
}

pub(super) fn value(field: Field, civil: Civil) -> i64 {
    let Civil { time, year } = civil;
    let (day, hour) = (i64::from(time.day()), i64::from(time.hour()));
    let weekday = || i64::from(time.weekday().to_sunday_one_offset());
    // A week starts on Sunday, and belongs to the year that its Saturday is in.
    let saturday = || i64::from(time.day_of_year()) + 7 - weekday();
    let is_next_years_week = || saturday() > time.days_in_year().into();
    let nano_of_day = || ((hour * 60 + value(Field::Minute, civil)) * 60 + value(Field::Second, civil)) * 1_000_000_000;
    match field {
        Field::Era => 1 + i64::from(year > 0),
        Field::Year => year,
        Field::YearOfEra if year > 0 => year,
        Field::YearOfEra => 1 - year,
        Field::WeekYear => year + i64::from(is_next_years_week()),
        Field::Quarter => (i64::from(time.month()) + 2) / 3,
        Field::Month => time.month().into(),
        Field::WeekOfYear if is_next_years_week() => 1,
        Field::WeekOfYear => (saturday() + 6) / 7,
        Field::WeekOfMonth => (day + 13 - weekday()) / 7,
        Field::WeekdayInMonth => (day + 6) / 7,
        Field::DayOfYear => time.day_of_year().into(),
        Field::Day => day,
        Field::Weekday => weekday(),
        Field::HalfDay => 1 + hour / 12,
        Field::Hour => hour,
        Field::HourFrom1 => (hour + 23) % 24 + 1,
        Field::HalfDayHour => hour % 12,
        Field::HalfDayHourFrom1 => (hour + 11) % 12 + 1,
        Field::Minute => time.minute().into(),
        Field::Second => time.second().into(),
        Field::Nanosecond => time.subsec_nanosecond().into(),
        Field::MilliOfDay => value(Field::NanoOfDay, civil) / 1_000_000,
        Field::NanoOfDay => nano_of_day() + value(Field::Nanosecond, civil),
    }
}
