//! The lossless binary form of values, used in state, changelogs and repartition topics.
//!
//! Each value is a tag byte and its content, so it is read without a schema. This is a stored format: tags may be
//! added, never changed. The records that hold it carry the version.

use crate::{Arena, Decimal, Value};

/// Stored bytes that Freshet cannot have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("stored bytes are cut short or corrupt")]
pub struct Corrupt;

/// Far above any type that SQL can declare. It keeps corrupt bytes from exhausting the stack.
pub(crate) const MAX_DEPTH: usize = 512;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const BIGINT: u8 = 4;
const DOUBLE: u8 = 5;
const DECIMAL: u8 = 6;
const STRING: u8 = 7;
const BYTES: u8 = 8;
const DATE: u8 = 9;
const TIME: u8 = 10;
const TIMESTAMP: u8 = 11;
const ARRAY: u8 = 12;
const MAP: u8 = 13;
const STRUCT: u8 = 14;

#[inline]
pub fn write_unsigned(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// A zigzag varint, as in Avro and Protobuf.
#[inline]
pub fn write_signed(number: i64, out: &mut Vec<u8>) {
    write_unsigned((number << 1 ^ number >> 63).cast_unsigned(), out);
}

#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_unsigned(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn write_row(values: &[Value], out: &mut Vec<u8>) {
    write_unsigned(values.len() as u64, out);
    values.iter().for_each(|value| write_value(value, out));
}

#[inline]
pub fn write_value(value: &Value, out: &mut Vec<u8>) {
    out.push(tag(value));
    match *value {
        Value::Null | Value::Boolean(_) => {}
        Value::Int(number) | Value::Date(number) | Value::Time(number) => write_signed(number.into(), out),
        Value::BigInt(number) | Value::Timestamp(number) => write_signed(number, out),
        Value::Double(number) => out.extend_from_slice(&number.to_le_bytes()),
        Value::Decimal(number) => {
            write_unsigned(number.scale().into(), out);
            number.with_be_bytes(|bytes| write_bytes(bytes, out));
        }
        Value::String(text) => write_bytes(text.as_bytes(), out),
        Value::Bytes(bytes) => write_bytes(bytes, out),
        Value::Array(values) | Value::Struct(values) => write_row(values, out),
        Value::Map(entries) => {
            write_unsigned(entries.len() as u64, out);
            for (key, value) in entries {
                write_value(key, out);
                write_value(value, out);
            }
        }
    }
}

#[inline]
fn tag(value: &Value) -> u8 {
    match value {
        Value::Null => NULL,
        Value::Boolean(false) => FALSE,
        Value::Boolean(true) => TRUE,
        Value::Int(_) => INT,
        Value::BigInt(_) => BIGINT,
        Value::Double(_) => DOUBLE,
        Value::Decimal(_) => DECIMAL,
        Value::String(_) => STRING,
        Value::Bytes(_) => BYTES,
        Value::Date(_) => DATE,
        Value::Time(_) => TIME,
        Value::Timestamp(_) => TIMESTAMP,
        Value::Array(_) => ARRAY,
        Value::Map(_) => MAP,
        Value::Struct(_) => STRUCT,
    }
}

#[inline]
pub fn read_byte(input: &mut &[u8]) -> Result<u8, Corrupt> {
    input.split_off_first().copied().ok_or(Corrupt)
}

#[inline]
pub fn read_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Corrupt> {
    let (bytes, rest) = input.split_first_chunk().ok_or(Corrupt)?;
    *input = rest;
    Ok(*bytes)
}

#[inline]
pub fn read_unsigned(input: &mut &[u8]) -> Result<u64, Corrupt> {
    let (mut number, mut shift) = (0, 0);
    while shift < 64 {
        let byte = read_byte(input)?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
        shift += 7;
    }
    Err(Corrupt)
}

#[inline]
pub fn read_signed(input: &mut &[u8]) -> Result<i64, Corrupt> {
    read_unsigned(input).map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// A count of things that each take at least a byte, so it cannot exceed what is left.
#[inline]
fn read_count(input: &mut &[u8]) -> Result<usize, Corrupt> {
    usize::try_from(read_unsigned(input)?).ok().filter(|&count| count <= input.len()).ok_or(Corrupt)
}

#[inline]
pub fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Corrupt> {
    let length = read_count(input)?;
    input.split_off(..length).ok_or(Corrupt)
}

/// `None` unless it is UTF-8. Most fields are short and ASCII, and a full check takes longer to start than that to end.
#[inline]
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    match bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        true => Some(unsafe { str::from_utf8_unchecked(bytes) }),
        false => simdutf8::basic::from_utf8(bytes).ok(),
    }
}

#[inline]
pub fn read_row<'a>(input: &mut &'a [u8], arena: &'a Arena) -> Result<&'a mut [Value<'a>], Corrupt> {
    read_nested_row(input, arena, 0)
}

fn read_nested_row<'a>(input: &mut &'a [u8], arena: &'a Arena, depth: usize) -> Result<&'a mut [Value<'a>], Corrupt> {
    let values = arena.alloc_slice_fill_copy(read_count(input)?, Value::Null);
    for value in values.iter_mut() {
        *value = read_value(input, arena, depth)?;
    }
    Ok(values)
}

#[inline(always)]
fn read_value<'a>(input: &mut &'a [u8], arena: &'a Arena, depth: usize) -> Result<Value<'a>, Corrupt> {
    let read_i32 = |input: &mut &[u8]| i32::try_from(read_signed(input)?).map_err(|_| Corrupt);
    Ok(match read_byte(input)? {
        NULL => Value::Null,
        FALSE => Value::Boolean(false),
        TRUE => Value::Boolean(true),
        INT => Value::Int(read_i32(input)?),
        BIGINT => Value::BigInt(read_signed(input)?),
        DOUBLE => Value::Double(f64::from_le_bytes(read_array(input)?)),
        DECIMAL => {
            let scale = u32::try_from(read_unsigned(input)?).map_err(|_| Corrupt)?;
            Value::Decimal(Decimal::from_be_bytes(read_bytes(input)?, scale, arena))
        }
        STRING => Value::String(as_text(read_bytes(input)?).ok_or(Corrupt)?),
        BYTES => Value::Bytes(read_bytes(input)?),
        DATE => Value::Date(read_i32(input)?),
        TIME => Value::Time(read_i32(input)?),
        TIMESTAMP => Value::Timestamp(read_signed(input)?),
        ARRAY if depth < MAX_DEPTH => Value::Array(read_nested_row(input, arena, depth + 1)?),
        STRUCT if depth < MAX_DEPTH => Value::Struct(read_nested_row(input, arena, depth + 1)?),
        MAP if depth < MAX_DEPTH => Value::Map(read_entries(input, arena, depth + 1)?),
        _ => return Err(Corrupt),
    })
}

fn read_entries<'a>(
    input: &mut &'a [u8],
    arena: &'a Arena,
    depth: usize,
) -> Result<&'a [(Value<'a>, Value<'a>)], Corrupt> {
    let entries = arena.alloc_slice_fill_copy(read_count(input)?, (Value::Null, Value::Null));
    for entry in entries.iter_mut() {
        *entry = (read_value(input, arena, depth)?, read_value(input, arena, depth)?);
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_round_trips_and_every_prefix_is_refused() {
        let arena = Arena::new();
        let row = [
            Value::Null,
            Value::Boolean(true),
            Value::Int(i32::MIN),
            Value::BigInt(i64::MAX),
            Value::Double(f64::NAN),
            Value::Decimal(Decimal::from_i128(i128::MIN, 4, &arena)),
            Value::String("blå"),
            Value::Bytes(&[0, 255]),
            Value::Date(-1),
            Value::Time(86_399_999),
            Value::Timestamp(i64::MIN),
            Value::Array(&[Value::Struct(&[Value::Map(&[(Value::String("k"), Value::Null)])])]),
        ];
        let mut bytes = Vec::new();
        write_row(&row, &mut bytes);
        assert_eq!(read_row(&mut bytes.as_slice(), &arena).unwrap(), row);
        for length in 0..bytes.len() {
            assert_eq!(read_row(&mut &bytes[..length], &arena), Err(Corrupt));
        }
    }

    #[test]
    fn the_stored_bytes_do_not_change() {
        let mut bytes = Vec::new();
        write_row(&[Value::BigInt(-2), Value::String("a"), Value::Decimal(Decimal::new(150, 2))], &mut bytes);
        assert_eq!(bytes, [3, 4, 3, 7, 1, b'a', 6, 2, 2, 0, 150]);
    }
}
