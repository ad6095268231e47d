//! Whether a key or value is the one that a test expects.

use freshet_formats::{Encoding, Format};
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::{Field, SqlType};
use serde_json::Value as Json;

use crate::record_bytes::text_of;

const DOUBLE_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decimals {
    ValueAndScale,
    /// As doubles.
    Roughly,
}

pub(crate) fn side_matches(
    expected: &Json,
    actual: &Json,
    encoding: &Encoding,
    columns: &[Field],
    decimals: Decimals,
) -> bool {
    match (encoding.format, columns) {
        _ if expected.is_null() || actual.is_null() => expected == actual,
        (Format::Delimited | Format::None, _) => text_of(expected) == text_of(actual),
        (Format::Kafka, [only]) if only.ty == SqlType::String => text_of(expected) == text_of(actual),
        (format, [only]) if encoding.unwrapped || format == Format::Kafka => {
            matches(expected, actual, &only.ty, decimals)
        }
        _ => matches(expected, actual, &SqlType::Struct(columns.to_vec()), decimals),
    }
}

pub(crate) fn matches(expected: &Json, actual: &Json, ty: &SqlType, decimals: Decimals) -> bool {
    match (ty, expected, actual) {
        (SqlType::Struct(fields), Json::Object(expected), Json::Object(actual)) => {
            let field_matches = |(name, expected): (&String, &Json)| {
                let name = if actual.contains_key(name) { name.clone() } else { name.to_uppercase() };
                // A schema named by id may have fields that no column has.
                let field = fields.iter().find(|field| field.name == name);
                actual.get(&name).is_some_and(|actual| {
                    field.map_or(expected == actual, |field| matches(expected, actual, &field.ty, decimals))
                })
            };
            expected.len() == actual.len() && expected.iter().all(field_matches)
        }
        (SqlType::Map(_, ty), Json::Object(expected), Json::Object(actual)) => {
            let entry_matches =
                |(key, expected)| actual.get(key).is_some_and(|actual| matches(expected, actual, ty, decimals));
            expected.len() == actual.len() && expected.iter().all(entry_matches)
        }
        (SqlType::Array(ty), Json::Array(expected), Json::Array(actual)) => {
            expected.len() == actual.len()
                && expected.iter().zip(actual).all(|(expected, actual)| matches(expected, actual, ty, decimals))
        }
        (SqlType::Decimal { .. }, Json::Number(_) | Json::String(_), Json::Number(_))
            if decimals == Decimals::ValueAndScale =>
        {
            let exact = |json| text_of(json).parse::<BigDecimal>().ok().map(BigDecimal::into_bigint_and_exponent);
            exact(expected).is_some_and(|expected| Some(expected) == exact(actual))
        }
        (SqlType::Double | SqlType::Decimal { .. }, Json::Number(_) | Json::String(_), Json::Number(_)) => {
            let number = |json| text_of(json).parse::<f64>().ok();
            number(expected)
                .zip(number(actual))
                .is_some_and(|(expected, actual)| (expected - actual).abs() <= DOUBLE_TOLERANCE)
        }
        _ => expected == actual,
    }
}
