//! Random types, values and damage.

use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::calendar::{DATES, TIMESTAMPS};
use freshet_types::{Arena, Decimal, Field, SqlType, Value};
use rand::prelude::*;

pub fn pick<T: Clone>(rng: &mut StdRng, choices: &[T]) -> T {
    choices.choose(rng).unwrap().clone()
}

pub fn scalar_type(rng: &mut StdRng) -> SqlType {
    use SqlType::*;
    let precision = rng.random_range(1..50);
    let decimal = Decimal { precision, scale: rng.random_range(0..=precision) };
    pick(rng, &[Boolean, Int, BigInt, Double, decimal, String, Bytes, Date, Time, Timestamp])
}

pub fn any_type(rng: &mut StdRng) -> SqlType {
    match rng.random_range(0..12) {
        0 => SqlType::array(any_type(rng)),
        1 => SqlType::map(SqlType::String, any_type(rng)),
        2 => SqlType::Struct(fields(rng, any_type)),
        _ => scalar_type(rng),
    }
}

pub fn fields(rng: &mut StdRng, ty: fn(&mut StdRng) -> SqlType) -> Vec<Field> {
    let count = rng.random_range(1..5);
    let names: Vec<_> =
        ["A", "a", "B", "ID", "É", "with \"quote\"", "LONGER_THAN_A_WORD"].choose_multiple(rng, count).collect();
    names.into_iter().map(|name| Field::new(*name, ty(rng))).collect()
}

/// Strings and bytes have at least `shortest` items.
pub fn value<'a>(rng: &mut StdRng, ty: &SqlType, shortest: usize, arena: &'a Arena) -> Value<'a> {
    if rng.random_ratio(1, 8) {
        return Value::Null;
    }
    let (length, count) = (rng.random_range(shortest..20), rng.random_range(0..4));
    let number = rng.random::<i64>() >> rng.random_range(0..64);
    match ty {
        SqlType::Boolean => Value::Boolean(rng.random()),
        SqlType::Int => Value::Int(number as i32),
        SqlType::BigInt => Value::BigInt(pick(rng, &[number, number, i64::MIN, i64::MAX])),
        SqlType::Double => {
            let any = f64::from_bits(rng.random());
            Value::Double(pick(rng, &[any, any, number as f64 / 100.0, f64::NAN, f64::NEG_INFINITY, -0.0]))
        }
        &SqlType::Decimal { precision, scale } => {
            let unscaled =
                (0..rng.random_range(0..=precision)).fold(BigInt::ZERO, |sum, _| sum * 10 + rng.random_range(0..10));
            Value::Decimal(Decimal::from_unscaled(&(unscaled * pick(rng, &[1, -1])), scale, arena))
        }
        SqlType::String => {
            let alphabet: Vec<char> = "abcdefgh1-,|\"\\ \t\r\n\u{1}#é§¨😀\u{FEFF}".chars().collect();
            Value::String(arena.alloc_str(&(0..length).map(|_| pick(rng, &alphabet)).collect::<String>()))
        }
        SqlType::Bytes => Value::Bytes(arena.alloc_slice_fill_with(length, |_| rng.random())),
        SqlType::Date => Value::Date((number % DATES.end()).max(*DATES.start()) as i32),
        SqlType::Time => Value::Time(rng.random_range(0..86_400_000)),
        SqlType::Timestamp => Value::Timestamp((number % TIMESTAMPS.end()).max(*TIMESTAMPS.start())),
        SqlType::Array(ty) => Value::Array(arena.alloc_slice_fill_with(count, |_| value(rng, ty, shortest, arena))),
        SqlType::Map(_, ty) => Value::Map(arena.alloc_slice_fill_with(count, |index| {
            (Value::String(["k", "", "\"\n"][index]), value(rng, ty, shortest, arena))
        })),
        SqlType::Struct(fields) => Value::Struct(arena.alloc_slice_copy(&row(rng, fields, shortest, arena))),
    }
}

pub fn row<'a>(rng: &mut StdRng, fields: &[Field], shortest: usize, arena: &'a Arena) -> Vec<Value<'a>> {
    fields.iter().map(|field| value(rng, &field.ty, shortest, arena)).collect()
}

pub fn damage(rng: &mut StdRng, bytes: &mut Vec<u8>) {
    let (at, byte) = (rng.random_range(0..=bytes.len()), pick(rng, b"{}[]\",:\\ \n0123456789.eE-+ntua\0\xFF\xC3"));
    match rng.random_range(0..8) {
        0 => bytes.truncate(at),
        1 | 2 if at < bytes.len() => drop(bytes.remove(at)),
        3 | 4 if at < bytes.len() => bytes[at] = byte,
        _ => bytes.insert(at, byte),
    }
}
