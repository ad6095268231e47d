//! A query's messages as CSV. Text is always in quotes, which tells it apart from NULL: an empty field without them.

use serde_json::Value;

use crate::rows::{TOMBSTONE, columns};

/// The record for a header, a row or a line of `PRINT`. Other messages have none.
pub(crate) fn record(message: &Value) -> Option<String> {
    let fields: Vec<String> = if let Some(line) = message.as_str() {
        vec![text(line)]
    } else if let Some(schema) = message["header"]["schema"].as_str() {
        columns(schema).iter().map(|(name, _)| text(name)).collect()
    } else {
        let null = if message["row"]["tombstone"] == true { TOMBSTONE } else { "" };
        let field = |value: &Value| match value {
            Value::Null => null.to_owned(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::String(string) => text(string),
            Value::Array(_) | Value::Object(_) => text(&value.to_string()),
        };
        message["row"]["columns"].as_array()?.iter().map(field).collect()
    };
    Some(fields.join(","))
}

/// A spreadsheet would run a formula, unless an apostrophe comes first. Text that only looks guarded gets one too, so
/// that a program can take it off again.
fn text(text: &str) -> String {
    let guard = if text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    let mut escaped = vec![0; 2 * text.len()];
    let (_, _, length) = csv_core::quote(text.as_bytes(), &mut escaped, b'"', b'"', true);
    format!("\"{guard}{}\"", String::from_utf8_lossy(&escaped[..length]))
}

#[cfg(test)]
mod tests {
    fn record(message: &str) -> Option<String> {
        super::record(&serde_json::from_str(message).unwrap())
    }

    #[test]
    fn a_deleted_row_differs_from_one_of_nulls() {
        assert_eq!(record(r#"{"row":{"columns":["a",null]}}"#).unwrap(), r#""a","#);
        assert_eq!(record(r#"{"row":{"columns":["a",null],"tombstone":true}}"#).unwrap(), r#""a",<TOMBSTONE>"#);
        assert_eq!(record(r#"{"finalMessage":"Limit Reached"}"#), None);
    }

    #[test]
    fn only_text_is_guarded_against_being_a_formula() {
        let row = r#"{"row":{"columns":[-1.50,"-1","'=1","'a","\"\""]}}"#;
        assert_eq!(record(row).unwrap(), r#"-1.50,"'-1","''=1","'a","""""""#);
    }
}
