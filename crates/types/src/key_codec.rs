//! The binary form of state keys: equal values give equal bytes, bytes sort as [`Value::compare`] does, and no key
//! is a prefix of another of the same types.
//!
//! This is a stored format. Each value is a tag and its content; tags may be added, never changed.

use bigdecimal::num_bigint::BigInt;

use crate::codec::{Corrupt, MAX_DEPTH, read_array, read_byte};
use crate::value::{canonical, utf16_rank};
use crate::{Arena, ArenaVec, Decimal, Timestamp, Value};

/// Closes a list. It sorts before every tag, so a shorter list comes first.
const END: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const INT: u8 = 4;
const BIGINT: u8 = 5;
const DOUBLE: u8 = 6;
const DECIMAL: u8 = 7;
const STRING: u8 = 8;
const BYTES: u8 = 9;
const DATE: u8 = 10;
const TIME: u8 = 11;
const TIMESTAMP: u8 = 12;
const ARRAY: u8 = 13;
const MAP: u8 = 14;
const STRUCT: u8 = 15;

#[inline]
pub fn write_i64(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&(number ^ i64::MIN).to_be_bytes());
}

/// What [`write_i64`] writes for it.
#[inline]
pub fn time_key(time: Timestamp) -> [u8; 8] {
    (time.0 ^ i64::MIN).to_be_bytes()
}

#[inline]
pub fn read_i64(input: &mut &[u8]) -> Result<i64, Corrupt> {
    Ok(i64::from_be_bytes(read_array(input)?) ^ i64::MIN)
}

#[inline]
pub fn write_key(values: &[Value], out: &mut Vec<u8>) {
    values.iter().for_each(|value| write_value(value, out));
    out.push(END);
}

/// One part of a key that sorts by `value`, with nulls last in either direction.
#[inline]
pub fn write_sorted(value: &Value, descending: bool, out: &mut Vec<u8>) {
    out.push(value.is_null().into());
    let start = out.len();
    write_value(value, out);
    out[start..].iter_mut().filter(|_| descending).for_each(|byte| *byte = !*byte);
}

fn write_value(value: &Value, out: &mut Vec<u8>) {
    let mut tagged = |tag: u8, content: &[u8]| {
        out.push(tag);
        out.extend_from_slice(content);
    };
    match *value {
        Value::Null => tagged(NULL, &[]),
        Value::Boolean(value) => tagged(if value { TRUE } else { FALSE }, &[]),
        Value::Int(number) => tagged(INT, &(number ^ i32::MIN).to_be_bytes()),
        Value::Date(number) => tagged(DATE, &(number ^ i32::MIN).to_be_bytes()),
        Value::Time(number) => tagged(TIME, &(number ^ i32::MIN).to_be_bytes()),
        Value::BigInt(number) => tagged(BIGINT, &(number ^ i64::MIN).to_be_bytes()),
        Value::Timestamp(number) => tagged(TIMESTAMP, &(number ^ i64::MIN).to_be_bytes()),
        Value::Double(number) => {
            let bits = canonical(number).to_bits().cast_signed();
            tagged(DOUBLE, &(flip_negative(bits) ^ i64::MIN).to_be_bytes());
        }
        Value::Decimal(number) => {
            // Values of one column share a scale, so the signed length and then the digits give their order.
            tagged(DECIMAL, &number.scale().to_be_bytes());
            number.with_be_bytes(|bytes| {
                let length = bytes.len() as i32;
                let signed_length = if bytes[0] < 0x80 { length } else { -length };
                out.extend_from_slice(&(signed_length ^ i32::MIN).to_be_bytes());
                out.extend_from_slice(bytes);
            });
        }
        Value::String(text) => {
            // UTF-8 leaves the top byte values free, so adding 1 to each byte frees 0 to end the text.
            out.push(STRING);
            out.extend(text.bytes().map(|byte| utf16_rank(byte) + 1));
            out.push(END);
        }
        Value::Bytes(bytes) => {
            out.push(BYTES);
            for &byte in bytes {
                match byte {
                    0 | 1 => out.extend_from_slice(&[1, byte]),
                    _ => out.push(byte),
                }
            }
            out.push(END);
        }
        Value::Array(values) => {
            out.push(ARRAY);
            write_key(values, out);
        }
        Value::Struct(values) => {
            out.push(STRUCT);
            write_key(values, out);
        }
        Value::Map(entries) => {
            out.push(MAP);
            let written = entries.iter().map(|(key, value)| {
                let mut bytes = Vec::new();
                [key, value].into_iter().for_each(|part| write_value(part, &mut bytes));
                bytes
            });
            // By their bytes, which have an order even when corrupt input has mixed the keys' types.
            let mut written: Vec<Vec<u8>> = written.collect();
            written.sort_unstable();
            out.extend(written.into_iter().flatten());
            out.push(END);
        }
    }
}

/// Makes the bits of a double sort as a signed integer. It is its own inverse.
fn flip_negative(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

pub fn read_key<'a>(input: &mut &[u8], arena: &'a Arena) -> Result<&'a [Value<'a>], Corrupt> {
    read_list(input, arena, 0)
}

fn read_list<'a>(input: &mut &[u8], arena: &'a Arena, depth: usize) -> Result<&'a [Value<'a>], Corrupt> {
    let mut values = ArenaVec::new_in(arena);
    loop {
        match read_byte(input)? {
            END => return Ok(values.into_bump_slice()),
            _ if depth == MAX_DEPTH => return Err(Corrupt),
            tag => values.push(read_value(tag, input, arena, depth + 1)?),
        }
    }
}

fn read_value<'a>(tag: u8, input: &mut &[u8], arena: &'a Arena, depth: usize) -> Result<Value<'a>, Corrupt> {
    let read_i32 = |input: &mut &[u8]| Ok(i32::from_be_bytes(read_array(input)?) ^ i32::MIN);
    Ok(match tag {
        NULL => Value::Null,
        FALSE | TRUE => Value::Boolean(tag == TRUE),
        INT => Value::Int(read_i32(input)?),
        DATE => Value::Date(read_i32(input)?),
        TIME => Value::Time(read_i32(input)?),
        BIGINT => Value::BigInt(read_i64(input)?),
        TIMESTAMP => Value::Timestamp(read_i64(input)?),
        DOUBLE => Value::Double(f64::from_bits(flip_negative(read_i64(input)?).cast_unsigned())),
        DECIMAL => {
            let scale = u32::from_be_bytes(read_array(input)?);
            let length = read_i32(input)?.unsigned_abs() as usize;
            let unscaled = BigInt::from_signed_bytes_be(input.split_off(..length).ok_or(Corrupt)?);
            Value::Decimal(Decimal::from_unscaled(&unscaled, scale, arena))
        }
        STRING => {
            let length = input.iter().position(|&byte| byte == END).ok_or(Corrupt)?;
            let original = |&byte: &u8| if matches!(byte, 0xF6 | 0xF7) { byte - 8 } else { byte - 1 };
            let bytes = arena.alloc_slice_fill_iter(input[..length].iter().map(original));
            *input = &input[length + 1..];
            Value::String(str::from_utf8(bytes).map_err(|_| Corrupt)?)
        }
        BYTES => {
            let mut bytes = ArenaVec::new_in(arena);
            loop {
                match read_byte(input)? {
                    END => break Value::Bytes(bytes.into_bump_slice()),
                    1 => bytes.push(read_byte(input)?),
                    byte => bytes.push(byte),
                }
            }
        }
        ARRAY => Value::Array(read_list(input, arena, depth)?),
        STRUCT => Value::Struct(read_list(input, arena, depth)?),
        MAP => {
            let pairs = read_list(input, arena, depth)?.chunks_exact(2);
            Value::Map(arena.alloc_slice_fill_iter(pairs.map(|pair| (pair[0], pair[1]))))
        }
        _ => return Err(Corrupt),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_written_alike_in_any_order_whatever_its_keys() {
        let keys =
            (0..40).flat_map(|number| [Value::Int(40 - number), Value::BigInt(number.into()), Value::Date(number)]);
        let mut entries: Vec<(Value, Value)> = keys.map(|key| (key, Value::Null)).collect();
        let [mut forward, mut backward] = [Vec::new(), Vec::new()];
        write_key(&[Value::Map(&entries)], &mut forward);
        entries.reverse();
        write_key(&[Value::Map(&entries)], &mut backward);
        assert_eq!(forward, backward);
    }

    #[test]
    fn deeply_nested_maps_are_written_and_compared_in_one_pass() {
        let arena = Arena::new();
        let nest = |inner, _| Value::Map(arena.alloc([(inner, Value::Null), (Value::Null, Value::Null)]));
        let mut bytes = Vec::new();
        write_key(&[(0..100).fold(Value::Int(1), nest)], &mut bytes);
        assert_eq!(bytes.len(), 100 * 5 + 6);
        assert!((0..100).fold(Value::Int(1), nest) != (0..100).fold(Value::Int(2), nest));
    }

    #[test]
    fn bytes_sort_as_values_and_read_back() {
        let arena = Arena::new();
        let decimal = |unscaled| Value::Decimal(Decimal::from_i128(unscaled, 2, &arena));
        let ascending: [&[Value]; 7] = [
            &[Value::Null, Value::Int(i32::MIN), Value::Int(-1), Value::Int(0), Value::Int(256)],
            &[f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::NAN].map(Value::Double),
            &[i128::MIN, -129, -128, -1, 0, 127, 128, i128::MAX].map(decimal),
            &["", "\0", "a", "a\0", "ab", "😀", "\u{E000}", "\u{FFFF}"].map(Value::String),
            &[Value::Bytes(&[]), Value::Bytes(&[0]), Value::Bytes(&[0, 0]), Value::Bytes(&[1]), Value::Bytes(&[255])],
            &[Value::Array(&[]), Value::Array(&[Value::Null]), Value::Array(&[Value::Boolean(false)])],
            &[
                Value::Struct(&[Value::Timestamp(-1), Value::Date(9)]),
                Value::Struct(&[Value::Timestamp(0), Value::Null]),
            ],
        ];
        for values in ascending {
            for pair in values.windows(2).filter(|pair| !pair[0].is_null()) {
                let sorted = |value, descending| {
                    let mut bytes = Vec::new();
                    write_sorted(value, descending, &mut bytes);
                    bytes
                };
                assert!(sorted(&pair[0], false) < sorted(&pair[1], false));
                assert!(sorted(&pair[0], true) > sorted(&pair[1], true));
                assert!([false, true].iter().all(|&way| sorted(&pair[0], way) < sorted(&Value::Null, way)));
            }
            let mut previous = Vec::new();
            for &value in values {
                let mut bytes = Vec::new();
                write_key(&[value], &mut bytes);
                assert!(bytes > previous, "{value:?} sorts too early");
                assert!(previous.is_empty() || !bytes.starts_with(&previous), "{value:?} extends the key before it");
                assert_eq!(read_key(&mut bytes.as_slice(), &arena).unwrap(), [value]);
                previous = bytes;
            }
        }
    }
}
