//! Values in Postgres's text format.

use std::fmt::Display;
use std::io::Write;

use freshet_formats::json::write_rest_value;
use freshet_formats::{Encoding, Format, Formats, Layout, Side};
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::calendar::{DAY, IsoDate, IsoTime};
use freshet_types::{Arena, Decimal, Field, SqlType, Value, text};

use super::is_container;

/// Before the point and after it. A literal of more would not be a `DECIMAL`.
const MAX_DIGITS: i64 = 5_000;

/// `value` is not null.
pub(crate) fn write(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    match (*value, ty) {
        (Value::Boolean(flag), _) => out.push(if flag { b't' } else { b'f' }),
        (Value::Int(number), _) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        (Value::BigInt(number), _) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        (Value::Double(number), _) => write_double(number, out),
        (Value::Decimal(number), _) => display(number, out),
        (Value::String(text), _) => out.extend_from_slice(text.as_bytes()),
        (Value::Bytes(bytes), _) => {
            let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
            out.extend_from_slice(b"\\x");
            out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        }
        (Value::Date(days), _) => display(IsoDate(days.into()), out),
        (Value::Time(millis), _) => display(IsoTime(millis.into()), out),
        (Value::Timestamp(millis), _) => {
            display(format_args!("{} {}+00", IsoDate(millis.div_euclid(DAY)), IsoTime(millis.rem_euclid(DAY))), out);
        }
        (Value::Array(items), SqlType::Array(element)) if !is_container(element) => write_array(items, element, out),
        _ => write_rest_value(value, ty, out),
    }
}

fn display(value: impl Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect("writing to a vector cannot fail");
}

fn write_double(number: f64, out: &mut Vec<u8>) {
    match number.abs() {
        f64::INFINITY => display(if number < 0.0 { "-Infinity" } else { "Infinity" }, out),
        size if size >= 1e15 || (size < 1e-4 && size > 0.0) => display(format_args!("{number:e}"), out),
        _ => display(number, out),
    }
}

fn write_array(items: &[Value], element: &SqlType, out: &mut Vec<u8>) {
    let is_special = |byte: &u8| b"{},\"\\".contains(byte) || *byte <= b' ';
    out.push(b'{');
    for (position, item) in items.iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        if item.is_null() {
            out.extend_from_slice(b"NULL");
            continue;
        }
        let start = out.len();
        write(item, element, out);
        let written = &out[start..];
        if written.is_empty() || written.eq_ignore_ascii_case(b"NULL") || written.iter().any(is_special) {
            let written = out.split_off(start);
            out.push(b'"');
            for byte in written {
                out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
            }
            out.push(b'"');
        }
    }
    out.push(b'}');
}

/// A decimal keeps the digits that it is written with. An array may also be JSON's.
pub(crate) fn read<'a>(written: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, String> {
    // As in Postgres, a zone means nothing to a date or a time of day. JDBC sends one.
    let before = |marks: &[char]| written.trim().split(marks).next().unwrap_or_default();
    Ok(match ty {
        SqlType::String => Value::String(written),
        SqlType::Boolean => Value::Boolean(text::boolean(written)?),
        SqlType::Int => Value::Int(text::int(written)?),
        SqlType::BigInt => Value::BigInt(text::whole(written)?),
        SqlType::Double => Value::Double(text::double(written)?),
        SqlType::Decimal { .. } if written.len() as i64 > 3 * MAX_DIGITS => return Err("it has too many digits".into()),
        SqlType::Decimal { .. } => decimal(written.trim().parse().map_err(|_| "it is not a number")?, arena)?,
        SqlType::Bytes => Value::Bytes(read_bytes(written, arena)?),
        SqlType::Date => Value::Date(text::date(before(&[' ', 'T']))?),
        SqlType::Time => Value::Time(text::time(before(&['+', '-']))?),
        SqlType::Timestamp => Value::Timestamp(text::timestamp(written)?),
        SqlType::Array(element) if written.trim_start().starts_with('{') => read_array(written, element, arena)?,
        SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => read_json(written, ty, arena)?,
    })
}

pub(super) fn decimal(number: BigDecimal, arena: &Arena) -> Result<Value<'_>, String> {
    let scale = number.fractional_digit_count();
    if scale > MAX_DIGITS || (number.digits() as i64).saturating_sub(scale) > MAX_DIGITS {
        return Err("it has too many digits".to_owned());
    }
    Ok(Value::Decimal(Decimal::from_big(&number.with_scale(scale.max(0)), arena)))
}

fn read_bytes<'a>(written: &'a str, arena: &'a Arena) -> Result<&'a [u8], &'static str> {
    const NO_HEX: &str = "write bytes as \\x and two hex digits for each";
    let Some(digits) = written.strip_prefix("\\x") else {
        return if written.contains('\\') { Err(NO_HEX) } else { Ok(written.as_bytes()) };
    };
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    let bytes = digits.as_bytes().chunks(2).map(|pair| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8));
    Ok(arena.alloc_slice_copy(&bytes.collect::<Option<Vec<u8>>>().ok_or(NO_HEX)?))
}

fn read_array<'a>(written: &str, element: &SqlType, arena: &'a Arena) -> Result<Value<'a>, String> {
    const NO_ARRAY: &str = "it is not an array of one dimension, like {1,2}";
    let inside = written.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or(NO_ARRAY)?;
    let (mut rest, mut items) = (Some(inside.trim()).filter(|inside| !inside.is_empty()), Vec::new());
    while let Some(from) = rest.map(str::trim_start) {
        let (item, after) = array_item(from).ok_or(NO_ARRAY)?;
        items.push(item.map_or(Ok(Value::Null), |item| read(arena.alloc_str(&item), element, arena))?);
        rest = match after.trim_start() {
            "" => None,
            more => Some(more.strip_prefix(',').ok_or(NO_ARRAY)?),
        };
    }
    Ok(Value::Array(arena.alloc_slice_copy(&items)))
}

/// The item that `text` begins with, which is `None` for NULL, and what follows it.
fn array_item(text: &str) -> Option<(Option<String>, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (item, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        let item = Some(item.trim_end()).filter(|item| !item.is_empty() && !item.contains(['{', '}', '"', '\\']))?;
        return Some(((!item.eq_ignore_ascii_case("NULL")).then(|| item.to_owned()), rest));
    };
    let (mut item, mut characters) = (String::new(), quoted.chars());
    loop {
        match characters.next()? {
            '"' => return Some((Some(item), characters.as_str())),
            '\\' => item.push(characters.next()?),
            other => item.push(other),
        }
    }
}

fn read_json<'a>(written: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, String> {
    let (encoding, columns) =
        (Encoding { unwrapped: true, ..Encoding::new(Format::Json) }, [Field::new("", ty.clone())]);
    let layout = Layout { topic: "", side: Side::Value, encoding: &encoding, columns: &columns };
    let mut decoder = Formats::without_registry().decoder(layout, &[true]).map_err(|error| error.to_string())?;
    let mut row = [Value::Null];
    decoder.decode(written.as_bytes(), arena, &mut row).map_err(|error| error.to_string())?;
    Ok(row[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(written: &str, ty: &SqlType) -> Result<String, String> {
        let mut out = Vec::new();
        write(&read(written, ty, &Arena::new())?, ty, &mut out);
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn an_array_keeps_its_nulls_quotes_and_spaces() {
        let (texts, written) = (SqlType::array(SqlType::String), r#"{a,NULL,"NULL","","b, \"c\" \\"}"#);
        assert_eq!(rewritten(written, &texts).unwrap(), written);
        for wrong in ["{a", "{a,}", "{{a}}", r#"{"a"b}"#, r#"{"a}"#] {
            assert!(rewritten(wrong, &texts).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_number_cannot_ask_for_endless_digits() {
        assert_eq!(rewritten("12e2", &crate::types::ANY_DECIMAL).unwrap(), "1200");
        for huge in ["1e999999999", "1e-999999999"] {
            assert_eq!(rewritten(huge, &crate::types::ANY_DECIMAL).unwrap_err(), "it has too many digits");
        }
    }
}
