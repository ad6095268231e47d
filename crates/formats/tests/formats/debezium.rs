//! `DEBEZIUM_JSON`, with and without Connect's schemas.

use freshet_formats::*;
use freshet_types::SqlType::{self, BigInt, Date, Decimal, Double, Int, Time, Timestamp};
use freshet_types::{Arena, Field, Value};
use serde_json::{Value as Json, json};

use crate::harness::{decoder, layout, run};

fn envelope(value: Json) -> Json {
    json!({"before": null, "after": {"a": value}, "source": {"ts_ms": 5}, "op": "c"})
}

fn wrapped(mut field: Json, value: Json) -> Json {
    field["field"] = "a".into();
    json!({"schema": {"fields": [{"field": "after", "fields": [field]}]}, "payload": envelope(value)})
}

/// What one decoder makes of each record: the column as REST gives it, or a part of the error.
#[track_caller]
fn check(ty: SqlType, cases: &[(Json, &str)]) {
    let mut decoder = decoder(&Encoding::new(Format::DebeziumJson), &[Field::new("A", ty.clone())], &[true]);
    for (record, expected) in cases {
        for text in [record.to_string(), record.to_string(), format!("{record:#}")] {
            let mut found = Vec::new();
            match run(&mut *decoder, 1, text.as_bytes(), &Arena::new()) {
                Ok(Some(row)) => json::write_rest_value(&row[0], &ty, &mut found),
                Ok(None) => found.extend(b"deleted"),
                Err(error) if error.contains(expected) && expected.contains(' ') => continue,
                Err(error) => found.extend(error.bytes()),
            }
            assert_eq!(String::from_utf8(found).unwrap().trim_matches('"'), *expected, "{record}");
        }
    }
}

#[test]
fn a_decimal_has_its_schemas_scale_or_else_its_columns() {
    let scale = |scale: &str| json!({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}});
    check(
        Decimal { precision: 8, scale: 2 },
        &[
            (wrapped(scale("2"), json!("B88=")), "19.99"),
            (wrapped(scale("1"), json!("B88=")), "199.90"),
            (wrapped(scale("3"), json!("B88=")), "too many digits after the point"),
            (wrapped(scale("2"), json!(4.25)), "4.25"),
            (envelope(json!("+DE=")), "-19.99"),
            (envelope(json!("1.25")), "1.25"),
            (envelope(json!({"scale": 1, "value": "fQ=="})), "12.50"),
        ],
    );
    check(Decimal { precision: 8, scale: 0 }, &[(envelope(json!("1234")), "digits or base64")]);
    check(Double, &[(wrapped(scale("2"), json!("B88=")), "19.99"), (envelope(json!("B88=")), "unknown scale")]);
}

#[test]
fn a_time_has_its_schemas_unit_or_else_the_one_that_its_size_tells() {
    let named = |name: &str| json!({"name": format!("io.debezium.time.{name}")});
    check(
        Timestamp,
        &[
            (wrapped(named("MicroTimestamp"), json!(1_000_000)), "1970-01-01T00:00:01.000"),
            (wrapped(named("Timestamp"), json!(1_000_000)), "1970-01-01T00:16:40.000"),
            (wrapped(named("Date"), json!(1)), "1970-01-02T00:00:00.000"),
            (envelope(json!(1_709_251_200_123_i64)), "2024-03-01T00:00:00.123"),
            (envelope(json!(1_709_251_200_123_456_i64)), "2024-03-01T00:00:00.123"),
            (envelope(json!(1_709_251_200_123_456_789_i64)), "2024-03-01T00:00:00.123"),
            (envelope(json!(253_402_214_400_000_000_i64)), "9999-12-31T00:00:00.000"),
            (envelope(json!(157_766_400_000_000_i64)), "does not tell its unit"),
        ],
    );
    check(
        Time,
        &[
            (wrapped(named("MicroTime"), json!(60_000_000)), "00:01:00"),
            (envelope(json!(36_005_000_000_i64)), "10:00:05"),
            (envelope(json!(36_005_000)), "10:00:05"),
            (envelope(json!(60_000_000)), "does not tell its unit"),
        ],
    );
    check(Date, &[(envelope(json!(19_783)), "2024-03-01")]);
    check(BigInt, &[(wrapped(named("MicroTimestamp"), json!(1_000_000)), "1000000")]);
}

#[test]
fn what_is_no_change_of_a_row_says_so() {
    check(
        SqlType::String,
        &[
            (json!({"payload": envelope(json!("x")), "schema": null}), "x"),
            (json!({"op": "d", "before": {"a": "x"}}), "deleted"),
            (json!({"schema": null, "payload": null}), "deleted"),
            (json!({"op": "t"}), "a TRUNCATE"),
            (json!({"a": "x"}), "no Debezium envelope"),
            (envelope(json!("__debezium_unavailable_value")), "REPLICA IDENTITY FULL"),
        ],
    );
}

#[test]
fn a_key_must_have_the_declared_field() {
    let (encoding, columns, arena) = (Encoding::new(Format::DebeziumJson), [Field::new("ID", Int)], Arena::new());
    let mut keys =
        Formats::default().decoder(Layout { side: Side::Key, ..layout(&encoding, &columns) }, &[true]).unwrap();
    for key in [r#"{"id":7}"#, r#"{"schema":{},"payload":{"id":7}}"#, r#"{"schema":{},"payload":7}"#, "7"] {
        assert_eq!(run(&mut *keys, 1, key.as_bytes(), &arena), Ok(Some(vec![Value::Int(7)])), "{key}");
    }
    assert!(run(&mut *keys, 1, br#"{"order_id":7}"#, &arena).unwrap_err().contains("no field ID"));
}
