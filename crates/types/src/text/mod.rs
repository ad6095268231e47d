//! Text to values, as people write them. JSON, `DELIMITED`, `CAST` and files all read through here.
//!
//! Space around a value means nothing. Text that could be two values, such as `1,250` or `01/02/2024`, is neither.

mod number;
mod time;

pub use number::{Excess, OUT_OF_RANGE, decimal, double, int, truncated, whole};
pub use time::{
    SPREADSHEET_DAYS, date, fraction_millis, take_digits, take_number, take_text, time, time_of_day, timestamp,
    timestamp_of_millis,
};

use crate::{Arena, SqlType, Value};

/// Why a text is not a value of some type.
pub type Reason = &'static str;

/// A field of a record. Blank text is NULL, a time may also be its number, and a decimal is never rounded.
#[inline]
pub fn field<'a>(text: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
    let value = match *ty {
        SqlType::String => return Ok(Value::String(text)),
        SqlType::Bytes => return bytes(text, arena).map(Value::Bytes),
        SqlType::Boolean => boolean(text).map(Value::Boolean),
        SqlType::Int => int(text).map(Value::Int),
        SqlType::BigInt => whole(text).map(Value::BigInt),
        SqlType::Double => double(text).map(Value::Double),
        SqlType::Decimal { precision, scale } => {
            decimal(text, precision, scale, Excess::Refused, arena).map(Value::Decimal)
        }
        SqlType::Date => time::days_or_date(text).map(Value::Date),
        SqlType::Time => time::millis_or_time(text).map(Value::Time),
        SqlType::Timestamp => time::millis_or_timestamp(text).map(Value::Timestamp),
        SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => return Err("it is text"),
    };
    value.or_else(|reason| if trim(text).is_empty() { Ok(Value::Null) } else { Err(reason) })
}

/// As [`field`], for text that may have been a spreadsheet's cell.
#[inline]
pub fn cell<'a>(text: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
    let value = field(text, ty, arena);
    match value {
        Ok(Value::Date(days)) if SPREADSHEET_DAYS.contains(&days) => time::check_is_no_spreadsheet_day(text).and(value),
        _ => value,
    }
}

/// PostgreSQL's words, in any letter case.
pub fn boolean(text: &str) -> Result<bool, Reason> {
    let text = trim(text);
    let is = |word: &str| word.eq_ignore_ascii_case(text);
    let begins = |word: &str| !text.is_empty() && word.get(..text.len()).is_some_and(is);
    if begins("true") || begins("yes") || is("1") || is("on") {
        Ok(true)
    } else if begins("false") || begins("no") || is("0") || is("off") {
        Ok(false)
    } else {
        Err("it is none of true, false, t, f, yes, no, y, n, on, off, 1 and 0")
    }
}

/// Base64, with or without its padding.
pub fn bytes<'a>(text: &str, arena: &'a Arena) -> Result<&'a [u8], Reason> {
    use base64::engine::{DecodePaddingMode, Engine, GeneralPurpose, GeneralPurposeConfig};
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_padding_mode(DecodePaddingMode::Indifferent)
            .with_decode_allow_trailing_bits(true),
    );
    let bytes = arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    let length = LENIENT.decode_slice(text, bytes).or_else(|_| {
        // MIME encoders break their lines.
        LENIENT.decode_slice(text.split_ascii_whitespace().collect::<String>(), bytes)
    });
    Ok(&bytes[..length.map_err(|_| "it is not base64")?])
}

#[inline]
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ' || c.is_whitespace())
}
