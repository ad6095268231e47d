//! What Debezium writes for a large value that an update left alone, and that the database therefore did not log.

use freshet_types::Value;

pub(super) const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// The placeholder as it arrives in a STRING: from text, `hstore`, `bytea` in base64 and in hex, and an array of `uuid`.
const AS_TEXT: [&str; 5] = [
    PLACEHOLDER,
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

/// The placeholder of an array of numbers has an item for each of its bytes.
const AS_NUMBERS: &str = "[95, 95, 100, 101, 98, 101, 122, 105, 117, 109, 95, 117, 110, 97, 118, 97, 105, 108, 97, 98, \
                          108, 101, 95, 118, 97, 108, 117, 101]";

pub(super) fn is_unavailable(value: &Value) -> bool {
    match *value {
        // An array in a STRING column is JSON.
        Value::String(text) => {
            let only_item = text.strip_prefix("[\"").and_then(|rest| rest.strip_suffix("\"]"));
            AS_TEXT.contains(&only_item.unwrap_or(text)) || text == AS_NUMBERS
        }
        Value::Bytes(bytes) => bytes == PLACEHOLDER.as_bytes(),
        Value::Array([only]) | Value::Map([(_, only)]) => is_unavailable(only),
        Value::Array(items) => {
            items.len() == PLACEHOLDER.len()
                && items.iter().zip(PLACEHOLDER.bytes()).all(|(item, byte)| is_number(item, byte))
        }
        _ => false,
    }
}

fn is_number(value: &Value, byte: u8) -> bool {
    match *value {
        Value::Int(number) => number == i32::from(byte),
        Value::BigInt(number) => number == i64::from(byte),
        Value::Double(number) => number == f64::from(byte),
        _ => false,
    }
}
