//! The patterns of Java's `DateTimeFormatter`, with the names and weeks of US English.

mod format;
mod parse;

use super::Zone;
use crate::error::{Eval, EvalError};
use crate::registry::Prepare;

/// A pattern such as `yyyy-MM-dd'T'HH:mm:ssX`.
pub struct TimePattern {
    text: String,
    items: Vec<Item>,
}

enum Item {
    Literal(String),
    /// `reserved` digits are left for the fixed-width numbers that follow at once, as in `yyyyMMdd`.
    Number {
        field: Field,
        least: usize,
        most: usize,
        reserved: usize,
    },
    /// A year from 2000 to 2099.
    ShortYear(Field),
    /// The field's value counts from 1 into the names.
    Name(Field, &'static [&'static str]),
    /// This many digits of the second's fraction.
    Fraction(usize),
    Offset(OffsetStyle),
    ZoneId,
    ZoneName {
        in_full: bool,
    },
    /// The next item, with spaces before it up to this width.
    Padded(usize, Box<Item>),
    /// `[`: where the text does not match, reading goes on after the section.
    SectionStart,
    SectionEnd,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Field {
    Era,
    Year,
    YearOfEra,
    WeekYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    /// Which Monday, say, of the month.
    WeekdayInMonth,
    DayOfYear,
    Day,
    /// Sunday is 1.
    Weekday,
    /// The first of the fields that belong to the time of day. AM is 1.
    HalfDay,
    Hour,
    HourFrom1,
    HalfDayHour,
    HalfDayHourFrom1,
    Minute,
    Second,
    Nanosecond,
    MilliOfDay,
    NanoOfDay,
}

const FIELD_COUNT: usize = Field::NanoOfDay as usize + 1;

#[derive(Clone, Copy)]
struct OffsetStyle {
    /// `GMT` or nothing.
    prefix: &'static str,
    /// What stands for UTC, if not digits.
    zero: Option<&'static str>,
    separator: &'static str,
    /// Minutes are left out when they are zero.
    is_short: bool,
}

#[rustfmt::skip]
const MONTHS: [&[&str]; 3] = [
    &["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    &["January", "February", "March", "April", "May", "June", "July", "August",
      "September", "October", "November", "December"],
    &["J", "F", "M", "A", "M", "J", "J", "A", "S", "O", "N", "D"],
];
const WEEKDAYS: [&[&str]; 3] = [
    &["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"],
    &["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"],
    &["S", "M", "T", "W", "T", "F", "S"],
];
const QUARTERS: [&[&str]; 3] =
    [&["Q1", "Q2", "Q3", "Q4"], &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"], &["1", "2", "3", "4"]];
const ERAS: [&[&str]; 3] = [&["BC", "AD"], &["Before Christ", "Anno Domini"], &["B", "A"]];

/// Bounds the parser's recursion.
const MAX_SECTION_DEPTH: usize = 16;

impl TimePattern {
    pub fn new(pattern: &str) -> Result<TimePattern, String> {
        let invalid = |why: &str| format!("'{pattern}' is not a time pattern: {why}");
        let mut items = Vec::new();
        let (mut depth, mut padding) = (0, None);
        let mut rest = pattern;
        while let Some(first) = rest.chars().next() {
            let count = if first.is_ascii_alphabetic() { rest.chars().take_while(|&c| c == first).count() } else { 1 };
            rest = &rest[count * first.len_utf8()..];
            let item = match first {
                '\'' => Item::Literal(take_quoted(&mut rest).ok_or_else(|| invalid("a quote is never closed"))?),
                '[' if depth < MAX_SECTION_DEPTH => {
                    depth += 1;
                    Item::SectionStart
                }
                ']' if depth > 0 => {
                    depth -= 1;
                    Item::SectionEnd
                }
                '[' | ']' | '{' | '}' | '#' => return Err(invalid(&format!("put {first} in quotes"))),
                'p' if rest.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                    padding = Some(count);
                    continue;
                }
                _ if first.is_ascii_alphabetic() => field(first, count).ok_or_else(|| {
                    invalid(&format!(
                        "{} has no meaning, and plain text goes in quotes",
                        first.to_string().repeat(count)
                    ))
                })?,
                _ => Item::Literal(first.into()),
            };
            items.push(match padding.take() {
                Some(width) => Item::Padded(width, Box::new(item)),
                None => item,
            });
        }
        reserve_digits(&mut items);
        Ok(TimePattern { text: pattern.to_owned(), items })
    }

    /// Milliseconds since 1970, in UTC unless the text has a zone. Parts that the pattern lacks are those of
    /// 1970-01-01T00:00.
    pub fn parse_millis(&self, text: &str) -> Result<i64, EvalError> {
        self.parse_timestamp(text, &Zone::UTC)
    }
}

impl Prepare for TimePattern {
    fn prepare(text: &str) -> Eval<TimePattern> {
        TimePattern::new(text).map_err(EvalError::new)
    }
}

/// After an opening quote. Two quotes are one, within quotes or not.
fn take_quoted(rest: &mut &str) -> Option<String> {
    let mut text = String::new();
    loop {
        let (part, after) = rest.split_once('\'')?;
        text.push_str(part);
        let Some(after) = after.strip_prefix('\'') else {
            *rest = after;
            return Some(if text.is_empty() { "'".to_owned() } else { text });
        };
        text.push('\'');
        *rest = after;
    }
}

/// What a letter that is written `count` times stands for.
fn field(letter: char, count: usize) -> Option<Item> {
    let number = |field, most| Item::Number { field, least: count, most, reserved: 0 };
    let small = |field| number(field, if count == 1 { 18 } else { count });
    let name = |field, names: [&'static [&'static str]; 3]| Item::Name(field, names[count.saturating_sub(3)]);
    let year = |field| if count == 2 { Item::ShortYear(field) } else { number(field, 18) };
    let offset = |prefix, zero, separator, is_short| Item::Offset(OffsetStyle { prefix, zero, separator, is_short });
    Some(match (letter, count) {
        ('G', 1..=5) => name(Field::Era, ERAS),
        ('u', 1..=18) => year(Field::Year),
        ('y', 1..=18) => year(Field::YearOfEra),
        ('Y', 1..=18) => year(Field::WeekYear),
        ('Q' | 'q', 1..=2) => small(Field::Quarter),
        ('Q' | 'q', 3..=5) => name(Field::Quarter, QUARTERS),
        ('M' | 'L', 1..=2) => small(Field::Month),
        ('M' | 'L', 3..=5) => name(Field::Month, MONTHS),
        ('w', 1..=2) => small(Field::WeekOfYear),
        ('W', 1) => small(Field::WeekOfMonth),
        ('F', 1) => small(Field::WeekdayInMonth),
        ('D', 1..=3) => number(Field::DayOfYear, 3),
        ('d', 1..=2) => small(Field::Day),
        ('e', 1..=2) | ('c', 1) => small(Field::Weekday),
        ('E', 1..=5) | ('e' | 'c', 3..=5) => name(Field::Weekday, WEEKDAYS),
        ('a', 1) => Item::Name(Field::HalfDay, &["AM", "PM"]),
        ('H', 1..=2) => small(Field::Hour),
        ('k', 1..=2) => small(Field::HourFrom1),
        ('K', 1..=2) => small(Field::HalfDayHour),
        ('h', 1..=2) => small(Field::HalfDayHourFrom1),
        ('m', 1..=2) => small(Field::Minute),
        ('s', 1..=2) => small(Field::Second),
        ('S', 1..=9) => Item::Fraction(count),
        ('n', 1..=18) => number(Field::Nanosecond, 18),
        ('A', 1..=18) => number(Field::MilliOfDay, 18),
        ('N', 1..=18) => number(Field::NanoOfDay, 18),
        ('V', 2) => Item::ZoneId,
        ('z' | 'v', 1..=4) => Item::ZoneName { in_full: count == 4 },
        ('X' | 'x', 1..=5) => {
            offset("", (letter == 'X').then_some("Z"), if count % 2 == 1 && count > 1 { ":" } else { "" }, count == 1)
        }
        ('Z', 1..=3) => offset("", None, "", false),
        ('Z', 5) => offset("", Some("Z"), ":", false),
        ('O', 1 | 4) | ('Z', 4) => offset("GMT", Some("GMT"), ":", count == 1),
        _ => return None,
    })
}

fn reserve_digits(items: &mut [Item]) {
    let mut following = 0;
    for item in items.iter_mut().rev() {
        following = match item {
            Item::Number { least, most, .. } if least == most => following + *least,
            Item::Number { least, reserved, .. } => {
                *reserved = following;
                following + *least
            }
            Item::ShortYear(_) => following + 2,
            Item::Fraction(digits) => following + *digits,
            _ => 0,
        };
    }
}
