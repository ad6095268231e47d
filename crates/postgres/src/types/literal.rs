//! A value as a constant of Freshet's SQL. Whatever the value holds, that is one expression which gives it back.

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_sql::{Ident, Literal, escape_references};
use freshet_types::calendar::{IsoDate, IsoTime, IsoTimestamp};
use freshet_types::{SqlType, Value};

/// Of the type `ty` wherever it stands, so that a statement's columns do not depend on its parameters' values.
pub(crate) fn typed(value: &Value, ty: &SqlType) -> String {
    escape_references(&constant(value, ty))
}

/// A plain literal if there is one, for a place where a column gives the type. Look-ups by key and `LIMIT` need that.
pub(crate) fn plain(value: &Value, ty: &SqlType) -> String {
    match *value {
        Value::BigInt(number) => number.to_string(),
        Value::Date(_) | Value::Time(_) | Value::Timestamp(_) => time_text(value),
        _ => typed(value, ty),
    }
}

pub(crate) fn string(text: &str) -> String {
    typed(&Value::String(text), &SqlType::String)
}

fn constant(value: &Value, ty: &SqlType) -> String {
    let cast = |operand: &str| format!("CAST({operand} AS {ty})");
    let list = |items: &mut dyn Iterator<Item = String>| Vec::from_iter(items).join(", ");
    match (*value, ty) {
        (Value::Boolean(flag), _) => Literal::Boolean(flag).to_string(),
        (Value::Int(number), _) => number.to_string(),
        (Value::BigInt(number), _) => cast(&number.to_string()),
        (Value::Double(number), _) if number.is_finite() => format!("{number:e}"),
        (Value::Double(number), _) => cast(&format!("'{number}'")),
        (Value::Decimal(number), _) => format!("{number}{}", if number.scale() == 0 { ".0" } else { "" }),
        (Value::String(text), _) => Literal::String(text.to_owned()).to_string(),
        (Value::Bytes(bytes), _) => format!("TO_BYTES('{}', 'base64')", BASE64_STANDARD.encode(bytes)),
        (Value::Date(_) | Value::Time(_) | Value::Timestamp(_), _) => cast(&time_text(value)),
        (Value::Array([]), _) => cast("ARRAY[]"),
        (Value::Map([]), _) => cast("MAP()"),
        (Value::Array(items), SqlType::Array(element)) => {
            format!("ARRAY[{}]", list(&mut items.iter().map(|item| constant(item, element))))
        }
        (Value::Map(entries), SqlType::Map(key_type, ty)) => {
            let entry =
                |(key, value): &(Value, Value)| format!("{} := {}", constant(key, key_type), constant(value, ty));
            format!("MAP({})", list(&mut entries.iter().map(entry)))
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            let pairs = fields.iter().zip(values);
            let mut given =
                pairs.map(|(field, value)| format!("{} := {}", Ident::new(&field.name), constant(value, &field.ty)));
            format!("STRUCT({})", list(&mut given))
        }
        (Value::Null, _) => cast("NULL"),
        (Value::Array(_) | Value::Map(_) | Value::Struct(_), _) => unreachable!("a value is read by its type"),
    }
}

fn time_text(value: &Value) -> String {
    match *value {
        Value::Date(days) => format!("'{}'", IsoDate(days.into())),
        Value::Time(millis) => format!("'{}'", IsoTime(millis.into())),
        Value::Timestamp(millis) => format!("'{}'", IsoTimestamp(millis)),
        _ => unreachable!("it is called for times"),
    }
}

#[cfg(test)]
mod tests {
    use freshet_sql::{ExprKind, parse_expr, substitute};

    use super::*;

    #[test]
    fn any_text_stays_that_text() {
        let variables = [("x".to_owned(), "defined".to_owned())].into();
        let pieces = ["'", "$", "{", "x", "}", "${x}", "\\", "--", "/*", "\n", ";", "\"", "\0", "’"];
        for number in 0..pieces.len().pow(3) {
            let text: String = (0..3).map(|place| pieces[number / pieces.len().pow(place) % pieces.len()]).collect();
            let parsed = parse_expr(&substitute(&string(&text), &variables).unwrap()).unwrap();
            assert_eq!(parsed.kind, ExprKind::Literal(Literal::String(text)));
        }
    }
}
