//! How a schema's fields meet declared columns: by name, and with which change of type.

use std::fmt::Write;

use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::calendar::DATES;
use freshet_types::text;
use freshet_types::{Arena, ArenaString, ArenaVec, Decimal, Field, JavaDouble, SqlType, Value};

use crate::binary::Result;
use crate::error::excerpt;

/// What Kafka Connect takes a decimal's precision to be when its schema does not say.
pub(crate) const DEFAULT_PRECISION: u32 = 64;
/// Bounds the work that one number in a schema or a record can ask for.
const MAX_DIGITS: u32 = 4096;
const MAX_DEPTH: usize = 100;
const MAX_TYPES: usize = 200_000;

/// For each of a schema's `names`, the column that it fills. An exact name wins, and else the first in any case.
pub(crate) fn pair(names: &[impl AsRef<str>], columns: &[Field]) -> Vec<Option<usize>> {
    let (mut paired, mut taken) = (vec![None; names.len()], vec![false; columns.len()]);
    let spellings: [fn(&str) -> String; 3] = [str::to_owned, str::to_uppercase, |name| identifier(name).to_uppercase()];
    for spell in spellings {
        let spelled: Vec<String> = columns.iter().map(|column| spell(&column.name)).collect();
        for (name, pair) in names.iter().zip(&mut paired).filter(|(_, pair)| pair.is_none()) {
            let name = spell(name.as_ref());
            *pair = (0..columns.len()).find(|&index| !taken[index] && spelled[index] == name);
            if let Some(index) = *pair {
                taken[index] = true;
            }
        }
    }
    paired
}

/// Refuses to write with a schema that would drop a column.
pub(crate) fn check_all_paired(paired: impl Iterator<Item = usize>, columns: &[Field]) -> Result<()> {
    let paired: Vec<usize> = paired.collect();
    match (0..columns.len()).find(|index| !paired.contains(index)) {
        Some(index) => Err(format!("it has no field for {}", columns[index].name)),
        None => Ok(()),
    }
}

/// `name` with only the characters that Avro and Protobuf allow.
pub(crate) fn identifier(name: &str) -> String {
    let start = if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
    start.chars().chain(name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })).collect()
}

pub(crate) fn decimal_type(precision: u64, scale: u64) -> Result<SqlType> {
    match (1..=MAX_DIGITS.into()).contains(&precision) && scale <= precision {
        true => Ok(SqlType::Decimal { precision: precision as u32, scale: scale as u32 }),
        false => Err(format!("DECIMAL({precision}, {scale}) is not a valid type")),
    }
}

/// How many units make a millisecond, if Debezium gives this name to a time that is finer.
pub(crate) fn units_of_named_time(name: &str) -> Option<i64> {
    match name.strip_prefix("io.debezium.time.")? {
        "MicroTime" | "MicroTimestamp" => Some(1000),
        "NanoTime" | "NanoTimestamp" => Some(1_000_000),
        _ => None,
    }
}

/// Watches a schema's named types being expanded, which must come to an end.
#[derive(Default)]
pub(crate) struct Expansion {
    path: Vec<String>,
    count: usize,
}

impl Expansion {
    /// Whether this type is being expanded, and so contains itself. No SQL type does, so it stands for JSON text.
    pub fn is_within(&self, name: &str) -> bool {
        self.path.iter().any(|open| open == name)
    }

    pub fn enter(&mut self, name: &str) -> Result<()> {
        self.path.push(name.to_owned());
        self.count()
    }

    pub fn count(&mut self) -> Result<()> {
        self.count += 1;
        if self.path.len() > MAX_DEPTH || self.count > MAX_TYPES {
            Err("it is too large or too deep".into())
        } else {
            Ok(())
        }
    }

    pub fn leave(&mut self) {
        self.path.pop();
    }
}

/// A change from one scalar type to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coercion {
    Keep,
    Boolean,
    Int,
    BigInt,
    Double,
    Date,
    Time,
    Timestamp,
    Text,
    Decimal { precision: u32, scale: u32 },
}

impl Coercion {
    pub fn between(from: &SqlType, to: &SqlType) -> Option<Coercion> {
        use SqlType::*;
        Some(match (from, to) {
            (Array(_) | Map(..) | Struct(_), _) => return None,
            (Int | BigInt | Decimal { .. }, &Decimal { precision, scale }) => Coercion::Decimal { precision, scale },
            _ if from == to => Coercion::Keep,
            (Int | Date | Time | Timestamp, BigInt) => Coercion::BigInt,
            (BigInt | Date | Time, Int) => Coercion::Int,
            (Int | BigInt, Double) => Coercion::Double,
            (Int, Date) => Coercion::Date,
            (Int | BigInt, Time) => Coercion::Time,
            (BigInt, Timestamp) => Coercion::Timestamp,
            (Boolean | Int | BigInt | Double | Decimal { .. } | Date | Time | Timestamp, String) => Coercion::Text,
            _ => return None,
        })
    }

    /// Reading takes more than writing does: text as any scalar that it spells, and any number that fits.
    pub fn for_reading(from: &SqlType, to: &SqlType) -> Option<Coercion> {
        use SqlType::*;
        Coercion::between(from, to).or(match (from, to) {
            (String | Double | Decimal { .. }, Int) => Some(Coercion::Int),
            (String | Double | Decimal { .. }, BigInt) => Some(Coercion::BigInt),
            (String | Decimal { .. }, Double) => Some(Coercion::Double),
            (String | Double, &Decimal { precision, scale }) => Some(Coercion::Decimal { precision, scale }),
            (String, Boolean) => Some(Coercion::Boolean),
            (String, Date) => Some(Coercion::Date),
            (String, Time) => Some(Coercion::Time),
            (String, Timestamp) => Some(Coercion::Timestamp),
            _ => None,
        })
    }

    pub fn can_fail(self) -> bool {
        !matches!(self, Coercion::Keep | Coercion::Text)
    }

    fn target(self) -> SqlType {
        match self {
            Coercion::Keep | Coercion::Text => SqlType::String,
            Coercion::Boolean => SqlType::Boolean,
            Coercion::Int => SqlType::Int,
            Coercion::BigInt => SqlType::BigInt,
            Coercion::Double => SqlType::Double,
            Coercion::Date => SqlType::Date,
            Coercion::Time => SqlType::Time,
            Coercion::Timestamp => SqlType::Timestamp,
            Coercion::Decimal { precision, scale } => SqlType::Decimal { precision, scale },
        }
    }

    #[inline]
    pub fn apply<'a>(self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>> {
        if self == Coercion::Keep { Ok(value) } else { self.change(value, arena) }
    }

    fn change<'a>(self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>> {
        let spell = |value: &dyn std::fmt::Display| {
            let mut text = ArenaString::new_in(arena);
            write!(text, "{value}").expect("writing to a string cannot fail");
            text.into_bump_str()
        };
        let refuse = |shown: &str, reason| format!("cannot read {} as {}: {reason}", excerpt(shown), self.target());
        let read = |text: &'a str| text::field(text, &self.target(), arena).map_err(|reason| refuse(text, reason));
        let whole = match (self, value) {
            (_, Value::Int(number) | Value::Date(number) | Value::Time(number)) => number.into(),
            (_, Value::BigInt(number) | Value::Timestamp(number)) => number,
            (Coercion::Decimal { precision, scale }, Value::Decimal(number)) => {
                return fit(number, precision, scale, arena);
            }
            (_, Value::Boolean(value)) => return read(spell(&value)),
            (_, Value::Double(number)) => return read(spell(&JavaDouble(number))),
            (_, Value::Decimal(number)) => return read(spell(&number)),
            (_, Value::String(text)) => return read(text),
            _ => return Ok(value),
        };
        let changed = match self {
            Coercion::Keep => Ok(value),
            Coercion::Int if i32::try_from(whole).is_ok() => Ok(Value::Int(whole as i32)),
            Coercion::BigInt => Ok(Value::BigInt(whole)),
            Coercion::Double => Ok(Value::Double(whole as f64)),
            Coercion::Date if DATES.contains(&whole) => Ok(Value::Date(whole as i32)),
            Coercion::Time => text::time_of_day(whole).map(Value::Time),
            Coercion::Timestamp => text::timestamp_of_millis(whole).map(Value::Timestamp),
            Coercion::Decimal { precision, scale } => return fit(Decimal::new(whole, 0), precision, scale, arena),
            Coercion::Boolean | Coercion::Int | Coercion::Date | Coercion::Text => return read(spell(&whole)),
        };
        changed.map_err(|reason| refuse(spell(&whole), reason))
    }
}

/// A number that its schema gives 32 bits.
#[inline]
pub(crate) fn narrow<T: TryFrom<i64>>(number: i64) -> Result<T> {
    T::try_from(number).map_err(|_| format!("{number} does not fit the 32 bits of its type"))
}

/// A DOUBLE for a schema's `float`, which keeps fewer digits.
pub(crate) fn to_float(number: f64) -> Result<f32> {
    match number as f32 {
        float if float.is_finite() == number.is_finite() => Ok(float),
        _ => Err(format!("{} is out of the range of a float", JavaDouble(number))),
    }
}

/// From big-endian two's complement. The scale may be negative, as in Java.
pub(crate) fn read_decimal<'a>(unscaled: &[u8], scale: i64, arena: &'a Arena) -> Result<Value<'a>> {
    if unscaled.len() > MAX_DIGITS as usize || scale.unsigned_abs() > MAX_DIGITS.into() {
        return Err("a decimal has too many digits".to_owned());
    }
    Ok(Value::Decimal(match u32::try_from(scale) {
        Ok(scale) => Decimal::from_be_bytes(unscaled, scale, arena),
        Err(_) => {
            let zeros = BigInt::from(10).pow(scale.unsigned_abs() as u32);
            Decimal::from_unscaled(&(BigInt::from_signed_bytes_be(unscaled) * zeros), 0, arena)
        }
    }))
}

/// Never rounds: ksqlDB refuses a number that does not fit the column exactly.
fn fit<'a>(number: Decimal<'a>, precision: u32, scale: u32, arena: &'a Arena) -> Result<Value<'a>> {
    let padded = || i128::from(number.small()?).checked_mul(10i128.checked_pow(scale.checked_sub(number.scale())?)?);
    let scaled = match padded() {
        _ if number.scale() == scale => number,
        Some(unscaled) => Decimal::from_i128(unscaled, scale, arena),
        None => Decimal::from_big(&number.to_big().with_scale(scale.into()), arena),
    };
    match scaled.digits() <= precision.into() && (scale >= number.scale() || scaled.compare(&number).is_eq()) {
        true => Ok(Value::Decimal(scaled)),
        false => Err(format!("{} does not fit DECIMAL({precision}, {scale})", excerpt(&number.to_string()))),
    }
}

/// A map from structs of a key and a value. The last of equal keys wins.
pub(crate) fn map_of<'a>(entries: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
    let pairs = entries.iter().enumerate().filter_map(|(position, entry)| match entry {
        Value::Struct([key, value]) => Some((*key, position, *value)),
        _ => None,
    });
    let mut pairs = ArenaVec::from_iter_in(pairs, arena);
    pairs.sort_unstable_by(|a, b| a.0.compare(&b.0).then(b.1.cmp(&a.1)));
    pairs.dedup_by(|a, b| a.0 == b.0);
    pairs.sort_unstable_by_key(|pair| pair.1);
    Value::Map(arena.alloc_slice_fill_iter(pairs.iter().map(|&(key, _, value)| (key, value))))
}

/// The fields of the records that stand for a map's entries.
pub(crate) fn entry_fields(key: &SqlType, value: &SqlType) -> Vec<Field> {
    vec![Field::new("key", key.clone()), Field::new("value", value.clone())]
}

#[cold]
pub(crate) fn within(name: &str, problem: String) -> String {
    match problem.strip_prefix("field ") {
        Some(rest) => format!("field {name}->{rest}"),
        None => format!("field {name}: {problem}"),
    }
}
