//! Conversions between types.

use freshet_types::calendar::{IsoDate, IsoTime, IsoTimestamp};
use freshet_types::text::{self, Excess};
use freshet_types::{Arena, Decimal, JavaDouble, SqlType, Value};

use crate::decimal::{self, Rounding, Shape};
use crate::error::{Eval, EvalError};
use crate::output::{self, Text, try_collect};
use crate::time::{self, DAY};
use crate::widen::{find_field, is_time};

pub(crate) enum Cast {
    Identity,
    ToInt,
    ToBigInt,
    ToDouble,
    ToDecimal(Shape),
    ToBoolean,
    ToDate,
    ToTime,
    ToTimestamp,
    /// From this type, which names a struct's fields.
    ToString(SqlType),
    /// To this array, map or struct.
    FromJson(SqlType),
    Array(Box<Cast>),
    Map(Box<(Cast, Cast)>),
    /// For each field of the result, the field that it is made from.
    Struct(Vec<Option<(usize, Cast)>>),
}

impl Cast {
    /// `None` when there is no such cast.
    pub fn new(from: &SqlType, to: &SqlType) -> Option<Cast> {
        use SqlType as T;
        let numeric = from.is_number() || *from == T::String;
        Some(match (from, to) {
            _ if from == to => Cast::Identity,
            (T::Bytes, _) => return None,
            (_, T::String) => Cast::ToString(from.clone()),
            (_, T::Int) if numeric => Cast::ToInt,
            (_, T::BigInt) if numeric => Cast::ToBigInt,
            (_, T::Double) if numeric => Cast::ToDouble,
            (_, T::Decimal { .. }) if numeric => Cast::ToDecimal(Shape::of(to)?),
            (T::String, T::Array(_) | T::Map(..) | T::Struct(_)) => Cast::FromJson(to.clone()),
            (T::String, T::Boolean) => Cast::ToBoolean,
            (T::String | T::Timestamp, T::Date) => Cast::ToDate,
            (T::String | T::Timestamp, T::Time) => Cast::ToTime,
            (T::String | T::Date, T::Timestamp) => Cast::ToTimestamp,
            (T::Array(from), T::Array(to)) => Cast::Array(Box::new(Cast::new(from, to)?)),
            (T::Map(from_key, from), T::Map(to_key, to)) => {
                Cast::Map(Box::new((Cast::new(from_key, to_key)?, Cast::new(from, to)?)))
            }
            (T::Struct(from), T::Struct(to)) => {
                let fields = to.iter().map(|field| match find_field(from, &field.name) {
                    Some((index, from)) => Some(Some((index, Cast::new(from, &field.ty)?))),
                    None => Some(None),
                });
                Cast::Struct(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    pub fn hint(from: &SqlType, to: &SqlType) -> Option<&'static str> {
        match (from, to) {
            (SqlType::Bytes, SqlType::String) => Some("use FROM_BYTES"),
            (SqlType::String, SqlType::Bytes) => Some("use TO_BYTES"),
            (SqlType::BigInt, SqlType::Timestamp) => Some("use FROM_UNIXTIME"),
            (SqlType::Int, SqlType::Date) => Some("use FROM_DAYS"),
            (from, to) if is_time(from) && to.is_number() => Some("use UNIX_TIMESTAMP or UNIX_DATE"),
            _ => None,
        }
    }

    /// A number loses its fraction to become a whole one, and fails if it is out of range.
    pub fn apply<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(match (self, value) {
            (Cast::Identity, _) | (_, Value::Null) => value,
            (Cast::ToBigInt, Value::Int(number)) => Value::BigInt(number.into()),
            (Cast::ToBigInt, Value::Double(_) | Value::Decimal(_)) => {
                Value::BigInt(narrow(value, SqlType::BigInt, arena)?)
            }
            (Cast::ToInt, Value::BigInt(_) | Value::Double(_) | Value::Decimal(_)) => {
                Value::Int(narrow(value, SqlType::Int, arena)?)
            }
            (Cast::ToBigInt, Value::Timestamp(millis)) => Value::BigInt(millis),
            (Cast::FromJson(ty), Value::String(text)) => crate::functions::json::read_as(text, ty, arena)?,
            (Cast::ToDouble, Value::Int(number)) => Value::Double(number.into()),
            (Cast::ToDouble, Value::BigInt(number)) => Value::Double(number as f64),
            (Cast::ToDouble, Value::Decimal(number)) => match decimal::to_double(number) {
                double if double.is_finite() => Value::Double(double),
                _ => return Err(EvalError::out_of_range(number, SqlType::Double)),
            },
            (Cast::ToDecimal(_), Value::String(text)) => self.parse(text, arena)?,
            (Cast::ToDecimal(shape), _) => Value::Decimal(shape.fit(to_decimal(value, arena)?, arena)?),
            (Cast::ToDate, Value::Timestamp(millis)) => Value::Date(time::days(millis)?),
            (Cast::ToTime, Value::Timestamp(millis)) => Value::Time(millis.rem_euclid(DAY) as i32),
            (Cast::ToTimestamp, Value::Date(days)) => Value::Timestamp(i64::from(days) * DAY),
            (Cast::ToString(from), _) => {
                let mut text = Text::new(arena);
                write_text(&mut text, value, from)?;
                Value::String(text.finish()?)
            }
            (_, Value::String(text)) => self.parse(text, arena)?,
            _ => self.apply_to_container(value, arena)?,
        })
    }

    fn parse<'a>(&self, text: &str, arena: &'a Arena) -> Eval<Value<'a>> {
        let (value, what) = match *self {
            Cast::ToInt => (text::int(text).map(Value::Int), "an INT"),
            Cast::ToBigInt => (text::whole(text).map(Value::BigInt), "a BIGINT"),
            Cast::ToDouble => (text::double(text).map(Value::Double), "a DOUBLE"),
            Cast::ToDecimal(Shape { precision, scale }) => {
                (text::decimal(text, precision, scale, Excess::Rounded, arena).map(Value::Decimal), "a DECIMAL")
            }
            Cast::ToDate => (text::date(text).map(Value::Date), "a DATE"),
            Cast::ToTime => (text::time(text).map(Value::Time), "a TIME"),
            Cast::ToTimestamp => (text::timestamp(text).map(Value::Timestamp), "a TIMESTAMP"),
            Cast::ToBoolean => (text::boolean(text).map(Value::Boolean), "a BOOLEAN"),
            _ => return Err(wrong_type()),
        };
        value.map_err(|reason| EvalError::invalid(text, format_args!("{what}: {reason}")))
    }

    fn apply_to_container<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(match (self, value) {
            (Cast::Array(cast), Value::Array(items)) => {
                Value::Array(try_collect(items.iter().map(|&item| cast.apply(item, arena)), arena)?)
            }
            (Cast::Map(casts), Value::Map(entries)) => {
                let cast = |&(key, value)| Ok((casts.0.apply(key, arena)?, casts.1.apply(value, arena)?));
                output::map(try_collect(entries.iter().map(cast), arena)?, arena)
            }
            (Cast::Struct(sources), Value::Struct(fields)) => {
                let cast = |source: &Option<(usize, Cast)>| match source {
                    Some((index, cast)) => cast.apply(fields[*index], arena),
                    None => Ok(Value::Null),
                };
                Value::Struct(try_collect(sources.iter().map(cast), arena)?)
            }
            _ => return Err(wrong_type()),
        })
    }
}

pub(crate) fn wrong_type() -> EvalError {
    EvalError::new("a value does not have the type that the query was planned for")
}

fn to_decimal<'a>(value: Value<'a>, arena: &'a Arena) -> Eval<Decimal<'a>> {
    match value {
        Value::Int(number) => Ok(Decimal::new(number.into(), 0)),
        Value::BigInt(number) => Ok(Decimal::new(number, 0)),
        Value::Double(number) => decimal::from_double(number, arena),
        Value::Decimal(number) => Ok(number),
        _ => Err(wrong_type()),
    }
}

/// The whole part of a number, if `T` holds it.
fn narrow<T: TryFrom<i64>>(value: Value, ty: SqlType, arena: &Arena) -> Eval<T> {
    const LIMIT: f64 = -(i64::MIN as f64);
    let fit = |whole: Option<i64>| whole.and_then(|whole| T::try_from(whole).ok());
    match value {
        Value::BigInt(number) => fit(Some(number)).ok_or_else(|| EvalError::out_of_range(number, ty)),
        Value::Double(number) => fit((-LIMIT..LIMIT).contains(&number).then_some(number as i64))
            .ok_or_else(|| EvalError::out_of_range(JavaDouble(number), ty)),
        Value::Decimal(number) => fit(decimal::round(number, 0, 0, Rounding::TowardsZero, arena).small())
            .ok_or_else(|| EvalError::out_of_range(number, ty)),
        _ => Err(wrong_type()),
    }
}

/// The value as ksqlDB casts it to text, which for containers is Java's `toString`.
pub(crate) fn write_text(out: &mut Text, value: Value, ty: &SqlType) -> Eval<()> {
    match (value, ty) {
        (Value::Null, _) => out.push_str("null"),
        (Value::Boolean(flag), _) => out.display(flag),
        (Value::Int(number), _) => out.display(number),
        (Value::BigInt(number), _) => out.display(number),
        (Value::Double(number), _) => out.display(JavaDouble(number)),
        (Value::Decimal(number), _) => out.display(number),
        (Value::String(text), _) => out.push_str(text),
        (Value::Bytes(bytes), _) => {
            out.display(base64::display::Base64Display::new(bytes, &base64::prelude::BASE64_STANDARD));
        }
        (Value::Date(days), _) => out.display(IsoDate(days.into())),
        // ksqlDB leaves out seconds that are zero.
        (Value::Time(millis), _) if millis % 60_000 == 0 => {
            out.display(format_args!("{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60));
        }
        (Value::Time(millis), _) => out.display(IsoTime(millis.into())),
        (Value::Timestamp(millis), _) => out.display(IsoTimestamp(millis)),
        (Value::Array(items), SqlType::Array(ty)) => {
            out.list(["[", ", ", "]"], items, |out, &item| write_text(out, item, ty))?;
        }
        (Value::Map(entries), SqlType::Map(key_type, ty)) => {
            out.list(["{", ", ", "}"], entries, |out, &(key, value)| {
                write_text(out, key, key_type)?;
                out.push('=');
                write_text(out, value, ty)
            })?
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            let present = values.iter().zip(fields).filter(|(value, _)| !value.is_null());
            out.list(["Struct{", ",", "}"], present, |out, (&value, field)| {
                out.display(format_args!("{}=", field.name));
                write_text(out, value, &field.ty)
            })?;
        }
        _ => return Err(wrong_type()),
    }
    Ok(())
}
