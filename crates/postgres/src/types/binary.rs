//! Values in Postgres's binary format.

use bytes::{Buf, BufMut};
use freshet_formats::json::write_rest_value;
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::calendar::{DATES, DAY};
use freshet_types::{Arena, Decimal, SqlType, Value};

use super::{Base, PgType, is_container, text};

/// Postgres counts from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MILLIS: i64 = EPOCH_DAYS as i64 * DAY;
const JSONB_VERSION: u8 = 1;
const NEGATIVE: u16 = 0x4000;
const WRONG_SIZE: &str = "it has the wrong number of bytes";

/// `value` is not null.
pub(crate) fn write(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    match (*value, ty) {
        (Value::Boolean(flag), _) => out.put_u8(flag.into()),
        (Value::Int(number), _) => out.put_i32(number),
        (Value::BigInt(number), _) => out.put_i64(number),
        (Value::Double(number), _) => out.put_f64(number),
        (Value::Decimal(number), _) => write_numeric(number, out),
        (Value::String(text), _) => out.put_slice(text.as_bytes()),
        (Value::Bytes(bytes), _) => out.put_slice(bytes),
        (Value::Date(days), _) => out.put_i32(days.saturating_sub(EPOCH_DAYS)),
        (Value::Time(millis), _) => out.put_i64(i64::from(millis) * 1000),
        (Value::Timestamp(millis), _) => out.put_i64(millis.saturating_sub(EPOCH_MILLIS).saturating_mul(1000)),
        (Value::Array(items), SqlType::Array(element)) if !is_container(element) => {
            out.put_i32((!items.is_empty()).into());
            out.put_i32(items.iter().any(Value::is_null).into());
            out.put_u32(PgType::of(element).oid());
            if !items.is_empty() {
                [items.len() as i32, 1].into_iter().for_each(|bound| out.put_i32(bound));
            }
            items.iter().for_each(|item| write_with_length(item, element, write, out));
        }
        _ => {
            out.put_u8(JSONB_VERSION);
            write_rest_value(value, ty, out);
        }
    }
}

/// As a row, or an array, holds a value that may be null.
pub(crate) fn write_with_length(
    value: &Value,
    ty: &SqlType,
    write: impl Fn(&Value, &SqlType, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    out.put_i32(-1);
    if !value.is_null() {
        let start = out.len();
        write(value, ty, out);
        let length = (out.len() - start) as i32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

/// In groups of four decimal digits, counted from the point.
fn write_numeric(number: Decimal, out: &mut Vec<u8>) {
    let written = number.to_string();
    let unsigned = written.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let padding = std::iter::repeat_n(b'0', whole.len().next_multiple_of(4) - whole.len());
    let digits: Vec<u8> = padding.chain(whole.bytes()).chain(fraction.bytes()).chain(*b"000").collect();
    let group = |four: &[u8]| four.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    let groups: Vec<u16> = digits.chunks_exact(4).map(group).collect();
    let first = groups.iter().position(|&group| group != 0).unwrap_or(0);
    let end = groups.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1);
    out.put_u16((end - first) as u16);
    out.put_i16(whole.len().div_ceil(4) as i16 - 1 - first as i16);
    out.put_u16(if written.starts_with('-') { NEGATIVE } else { 0 });
    out.put_u16(fraction.len() as u16);
    groups[first..end].iter().for_each(|&group| out.put_u16(group));
}

/// `bytes` are a value of `sent`. `ty` is the same type in Freshet's terms, or what `sent`, if it is text, spells.
pub(crate) fn read<'a>(bytes: &'a [u8], sent: PgType, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, String> {
    fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], &'static str> {
        bytes.try_into().map_err(|_| WRONG_SIZE)
    }
    let spelled = |bytes: &'a [u8]| text::read(str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?, ty, arena);
    let millis = || exactly(bytes).map(|micros| i64::from_be_bytes(micros).div_euclid(1000));
    Ok(match (sent.base, ty) {
        (base, SqlType::Array(element)) if sent.is_array => read_array(bytes, base, element, arena)?,
        (Base::Bool, _) => Value::Boolean(exactly(bytes)? != [0]),
        (Base::Bytea, _) => Value::Bytes(bytes),
        (Base::Int2, _) => Value::Int(i16::from_be_bytes(exactly(bytes)?).into()),
        (Base::Int4, _) => Value::Int(i32::from_be_bytes(exactly(bytes)?)),
        (Base::Int8, _) => Value::BigInt(i64::from_be_bytes(exactly(bytes)?)),
        (Base::Oid, _) => Value::BigInt(u32::from_be_bytes(exactly(bytes)?).into()),
        (Base::Float4, _) => Value::Double(f32::from_be_bytes(exactly(bytes)?).into()),
        (Base::Float8, _) => Value::Double(f64::from_be_bytes(exactly(bytes)?)),
        (Base::Numeric, _) => text::decimal(read_numeric(bytes)?, arena)?,
        (Base::Date, _) => match i32::from_be_bytes(exactly(bytes)?).saturating_add(EPOCH_DAYS) {
            days if DATES.contains(&days.into()) => Value::Date(days),
            _ => return Err("it is outside the years 1 to 9999".to_owned()),
        },
        (Base::Time, _) => Value::Time(freshet_types::text::time_of_day(millis()?)?),
        (Base::Timestamp | Base::Timestamptz, _) => {
            let millis = freshet_types::text::timestamp_of_millis(millis()? + EPOCH_MILLIS);
            Value::Timestamp(millis.map_err(|_| "it is outside the years 1 to 9999")?)
        }
        (Base::Uuid, _) => spelled(arena.alloc_str(&uuid::Uuid::from_bytes(exactly(bytes)?).to_string()).as_bytes())?,
        (Base::Jsonb, _) => spelled(bytes.strip_prefix(&[JSONB_VERSION]).ok_or("it is no jsonb of version 1")?)?,
        (Base::Char | Base::Name | Base::Text | Base::Bpchar | Base::Varchar | Base::Json, _) => spelled(bytes)?,
    })
}

fn read_array<'a>(mut bytes: &'a [u8], base: Base, element: &SqlType, arena: &'a Arena) -> Result<Value<'a>, String> {
    let number = |bytes: &mut &[u8]| bytes.try_get_i32().map_err(|_| WRONG_SIZE);
    let (dimensions, _has_nulls, _oid) = (number(&mut bytes)?, number(&mut bytes)?, number(&mut bytes)?);
    let (count, _first_index) = match dimensions {
        0 => (0, 0),
        1 => (number(&mut bytes)?, number(&mut bytes)?),
        _ => return Err("it has more than one dimension: send it as jsonb".to_owned()),
    };
    let mut items = Vec::new();
    for _ in 0..count {
        let Ok(length) = usize::try_from(number(&mut bytes)?) else {
            items.push(Value::Null);
            continue;
        };
        let item = bytes.split_off(..length).ok_or(WRONG_SIZE)?;
        items.push(read(item, PgType { base, is_array: false }, element, arena)?);
    }
    if bytes.is_empty() { Ok(Value::Array(arena.alloc_slice_copy(&items))) } else { Err(WRONG_SIZE.to_owned()) }
}

fn read_numeric(mut bytes: &[u8]) -> Result<BigDecimal, &'static str> {
    const MAX_GROUPS: u16 = 2_500;
    let mut next = || bytes.try_get_u16().map_err(|_| WRONG_SIZE);
    let (count, weight, sign, scale) = (next()?, next()? as i16, next()?, next()?);
    if sign != 0 && sign != NEGATIVE {
        return Err("a DECIMAL cannot be NaN or an infinity");
    }
    if count.max(weight.unsigned_abs()).max(scale / 4) > MAX_GROUPS {
        return Err("it has too many digits");
    }
    let digits = (0..count).try_fold(BigInt::ZERO, |sum, _| next().map(|group| sum * 10_000 + group))?;
    let digits = if sign == NEGATIVE { -digits } else { digits };
    Ok(BigDecimal::new(digits, 4 * (i64::from(count) - 1 - i64::from(weight))).with_scale(scale.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{ANY_DECIMAL, DEFINITIONS};

    #[test]
    fn a_numeric_reads_back_with_its_scale() {
        for written in ["0", "0.00", "1", "-12345.678", "10000", "0.00001", "100000000.10", "99999999999999999999.9"] {
            let (arena, mut bytes) = (Arena::new(), Vec::new());
            let value = text::read(written, &ANY_DECIMAL, &arena).unwrap();
            write(&value, &ANY_DECIMAL, &mut bytes);
            assert_eq!(read(&bytes, PgType::of(&ANY_DECIMAL), &ANY_DECIMAL, &arena), Ok(value), "{written}");
        }
    }

    #[test]
    fn extreme_bytes_are_a_value_that_reads_back_or_an_error() {
        let types =
            DEFINITIONS.iter().flat_map(|one| [false, true].map(|is_array| PgType { base: one.base, is_array }));
        for (sent, filler) in types.flat_map(|sent| [0, 1, 0x7F, 0x80, 0xFF].map(|filler| (sent, filler))) {
            for length in 0..30 {
                let (bytes, ty, arena, mut again) = (vec![filler; length], sent.sql_type(), Arena::new(), Vec::new());
                let Ok(value) = read(&bytes, sent, &ty, &arena) else { continue };
                write(&value, &ty, &mut again);
                assert_eq!(read(&again, PgType::of(&ty), &ty, &arena), Ok(value), "{sent:?} {bytes:?}");
            }
        }
    }
}
