//! Which conversions happen without a `CAST`.

use freshet_types::{Field, SqlType};

use crate::decimal::Shape;

pub(crate) fn is_time(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Date | SqlType::Time | SqlType::Timestamp)
}

pub(crate) fn is_container(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_))
}

/// The narrowest type that holds both: INT, then BIGINT, DECIMAL and DOUBLE. Structs get the fields of both.
pub fn common_type(a: &SqlType, b: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Int | BigInt, Int | BigInt) => BigInt,
        (Double, other) | (other, Double) if other.is_number() => Double,
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        (Array(a), Array(b)) => SqlType::array(common_type(a, b)?),
        (Map(a_key, a_value), Map(b_key, b_value)) => {
            SqlType::map(common_type(a_key, b_key)?, common_type(a_value, b_value)?)
        }
        (Struct(a), Struct(b)) => {
            let mut fields = a.clone();
            for field in b {
                match fields.iter_mut().find(|known| known.name == field.name) {
                    Some(known) => known.ty = common_type(&known.ty, &field.ty)?,
                    None => fields.push(field.clone()),
                }
            }
            Struct(fields)
        }
        _ => Shape::of(a)?.widen(Shape::of(b)?).ty(),
    })
}

/// Whether a value of type `from` may be given where `to` is declared. A decimal or a time may still not fit.
pub(crate) fn is_assignable(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        (Int, BigInt) | (Int | BigInt | Decimal { .. }, Decimal { .. } | Double) => true,
        (String, Date | Time | Timestamp) => true,
        (Array(from), Array(to)) => is_assignable(from, to),
        (Map(from_key, from), Map(to_key, to)) => is_assignable(from_key, to_key) && is_assignable(from, to),
        // As in ksqlDB, a field that `to` lacks is dropped.
        (Struct(from), Struct(to)) => {
            from.iter().all(|field| find_field(to, &field.name).is_none_or(|(_, to)| is_assignable(&field.ty, to)))
        }
        _ => from == to,
    }
}

pub(crate) fn find_field<'a>(fields: &'a [Field], name: &str) -> Option<(usize, &'a SqlType)> {
    fields.iter().position(|field| field.name == name).map(|index| (index, &fields[index].ty))
}
