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

#[track_caller]
fn check(ty: SqlType, cases: &[(Json, &str)]) {
    check_with(DebeziumOptions::default(), ty, cases);
}

#[track_caller]
fn check_stated(unit: &str, ty: SqlType, cases: &[(Json, &str)]) {
    let mut options = DebeziumOptions::default();
    options.set_units(&format!("a: {unit}"), &[Field::new("A", ty.clone())]).unwrap();
    check_with(options, ty, cases);
}

/// What one decoder makes of each record: the column as REST gives it, or `stops: ` or `bad: ` and a part of the error.
#[track_caller]
fn check_with(debezium: DebeziumOptions, ty: SqlType, cases: &[(Json, &str)]) {
    let encoding = Encoding { debezium, ..Encoding::new(Format::DebeziumJson) };
    let mut decoder = decoder(&encoding, &[Field::new("A", ty.clone())], &[true]);
    for (record, expected) in cases {
        let is_expected = |kind, error: &str| expected.strip_prefix(kind).is_some_and(|part| error.contains(part));
        for text in [record.to_string(), record.to_string(), format!("{record:#}")] {
            let (arena, mut found) = (Arena::new(), Vec::new());
            let mut row = [Value::Null];
            match decoder.decode(text.as_bytes(), &arena, &mut row) {
                Ok(Presence::Row) => json::write_rest_value(&row[0], &ty, &mut found),
                Ok(Presence::Null) => found.extend(b"deleted"),
                Err(CodecError::BadRecord(error)) if is_expected("bad: ", &error) => continue,
                Err(CodecError::Unavailable(error)) if is_expected("stops: ", &error) => continue,
                Err(error) => found.extend(format!("{error:?}").bytes()),
            }
            assert_eq!(String::from_utf8(found).unwrap().trim_matches('"'), *expected, "{record}");
        }
    }
}

#[test]
fn a_decimal_has_its_schemas_scale_or_a_stated_one_and_never_a_guessed_one() {
    let scale = |scale: &str| json!({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}});
    let (price, no_scale) = (Decimal { precision: 8, scale: 2 }, "stops: DEBEZIUM_UNITS='price: scale 2'");
    check(
        price.clone(),
        &[
            (wrapped(scale("2"), json!("B88=")), "19.99"),
            (wrapped(scale("1"), json!("B88=")), "199.90"),
            (wrapped(scale("3"), json!("B88=")), "bad: too many digits after the point"),
            (wrapped(scale("2"), json!(4.25)), "4.25"),
            (envelope(json!("+DE=")), no_scale),
            (envelope(json!("1.25")), "1.25"),
            (envelope(json!(1.25)), "1.25"),
            (envelope(json!({"scale": 1, "value": "fQ=="})), "12.50"),
        ],
    );
    for ty in [Decimal { precision: 8, scale: 0 }, Int, BigInt, Double] {
        check(ty, &[(envelope(json!("1234")), no_scale)]);
    }
    check(Double, &[(wrapped(scale("2"), json!("B88=")), "19.99")]);
    check_stated(
        "scale 1",
        price,
        &[(envelope(json!("+DE=")), "-199.90"), (wrapped(scale("2"), json!("B88=")), "19.99")],
    );
    check_stated("scale 0", BigInt, &[(envelope(json!("1234")), "-2658824")]);
    check_stated("text", BigInt, &[(envelope(json!("1234")), "1234")]);
    check_stated("scale 2", SqlType::array(Double), &[(envelope(json!(["B88="])), "[19.99]")]);
}

#[test]
fn a_time_has_its_schemas_unit_or_a_stated_one_and_never_a_guessed_one() {
    let (named, no_unit) = (|name: &str| json!({"name": format!("io.debezium.time.{name}")}), "stops: tell the unit");
    check(
        Timestamp,
        &[
            (wrapped(named("MicroTimestamp"), json!(1_000_000)), "1970-01-01T00:00:01.000"),
            (wrapped(named("Timestamp"), json!(1_000_000)), "1970-01-01T00:16:40.000"),
            (wrapped(named("Date"), json!(1)), "1970-01-02T00:00:00.000"),
            (envelope(json!(1_709_251_200_123_i64)), no_unit),
            (envelope(json!("2024-03-01T01:00:00+01:00")), "2024-03-01T00:00:00.000"),
        ],
    );
    for (unit, expected) in [
        ("milliseconds", "2024-03-01T00:00:00.123"),
        ("Microseconds", "1970-01-20T18:47:31.200"),
        ("nanoseconds", "1970-01-01T00:28:29.251"),
    ] {
        check_stated(unit, Timestamp, &[(envelope(json!(1_709_251_200_123_i64)), expected)]);
    }
    check(
        Time,
        &[(wrapped(named("MicroTime"), json!(60_000_000)), "00:01:00"), (envelope(json!(36_005_000)), no_unit)],
    );
    check_stated("microseconds", Time, &[(envelope(json!(36_005_000)), "00:00:36.005")]);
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
            (json!({"a": "x"}), "bad: no Debezium envelope"),
        ],
    );
}

#[test]
fn a_change_that_cannot_be_followed_is_skipped_only_on_request() {
    const LOST: &str = "__debezium_unavailable_value";
    let (text, mut skipping) = (SqlType::String, DebeziumOptions::default());
    skipping.set_skipped("truncate, unavailable").unwrap();
    check(text.clone(), &[(json!({"op": "t"}), "stops: DEBEZIUM_SKIP='TRUNCATE'")]);
    check_with(skipping.clone(), text.clone(), &[(json!({"op": "t"}), "bad: a TRUNCATE")]);
    for (ty, placeholder) in [
        (text.clone(), json!(LOST)),
        (text.clone(), json!([LOST])),
        (text.clone(), json!({LOST: LOST})),
        (text.clone(), json!(LOST.as_bytes())),
        (SqlType::Bytes, json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")),
        (SqlType::array(text.clone()), json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])),
        (SqlType::array(Int), json!(LOST.as_bytes())),
        (SqlType::map(text.clone(), text.clone()), json!({LOST: LOST})),
        (Double, json!(LOST)),
    ] {
        check(ty.clone(), &[(envelope(placeholder.clone()), "stops: REPLICA IDENTITY FULL")]);
        check_with(skipping.clone(), ty, &[(envelope(placeholder), "bad: REPLICA IDENTITY FULL")]);
    }
    // A query that does not read the column misses nothing.
    let mut other = decoder(&Encoding::new(Format::DebeziumJson), &[Field::new("A", text)], &[false]);
    let record = envelope(json!(LOST)).to_string();
    assert_eq!(run(&mut *other, 1, record.as_bytes(), &Arena::new()), Ok(Some(vec![Value::Null])));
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
