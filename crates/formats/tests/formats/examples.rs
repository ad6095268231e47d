//! The coercions, bytes and messages, one case at a time.

use freshet_formats::*;
use freshet_types::{Arena, Field, SqlType, Value};

use crate::harness::*;

fn columns(types: &[SqlType]) -> Vec<Field> {
    types.iter().zip(["A", "B", "C"]).map(|(ty, name)| Field::new(name, ty.clone())).collect()
}

/// The record as read and written again, or the error.
fn rewritten(format: Format, types: &[SqlType], bytes: impl AsRef<[u8]>) -> String {
    let (encoding, columns, arena) = (Encoding::new(format), columns(types), Arena::new());
    match decode(&encoding, &columns, bytes.as_ref(), &arena) {
        Ok(Some(row)) => String::from_utf8(encode(&encoding, &columns, &row).unwrap()).unwrap(),
        Ok(None) => "no row".into(),
        Err(message) => message,
    }
}

#[test]
fn json_values_are_coerced() {
    use SqlType::*;
    let money = || Decimal { precision: 5, scale: 2 };
    for (ty, given, written) in [
        (Int, r#""-49""#, "-49"),
        (Int, "12.9", "12"),
        (Int, r#""12.0""#, "12"),
        (Int, r#"" ""#, "null"),
        (BigInt, "-9223372036854775808", "-9223372036854775808"),
        (Boolean, r#""Yes""#, "true"),
        (Boolean, "0", "false"),
        (Date, "20240301", "19783"),
        (Timestamp, "1500.9", "1500"),
        (String, r#"["a, b",[1,"c"]]"#, r#""[\"a, b\", [1, \"c\"]]""#),
        (BigInt, "1.5e3", "1500"),
        (Double, "10000000", "1.0E7"),
        (Double, r#""NaN""#, r#""NaN""#),
        (money(), "1.2000", "1.20"),
        (money(), r#""-1e2""#, "-100.00"),
        (money(), "0e999999999", "0.00"),
        (String, "1.50", r#""1.50""#),
        (String, r#"{ "k": [1, "x"] }"#, r#""{\"k\":[1,\"x\"]}""#),
        (String, r#""\ud83d\ude00\u00e9\/\u001f\ud83d""#, "\"😀é/\\u001F\u{FFFD}\""),
        (Bytes, r#""aGk""#, r#""aGk=""#),
        (Timestamp, r#""1970-01-01 02:00:01.23456789012+02:00""#, "1234"),
        (Timestamp, r#""1970-01-02T00:00-0030""#, "88200000"),
        (Date, r#""1969-12-31""#, "-1"),
        (Time, r#""00:01:02.5""#, "62500"),
        (SqlType::map(String, Int), r#"{"z":1,"a":2,"z":3}"#, r#"{"a":2,"z":3}"#),
    ] {
        assert_eq!(rewritten(Format::Json, &[ty], format!(r#"{{"a":{given}}}"#)), format!(r#"{{"A":{written}}}"#));
    }
}

#[test]
fn json_names_match_exactly_and_then_in_upper_case() {
    for (given, written) in [
        (r#"{"a":"shadowed","A":1}"#, r#"{"A":1}"#),
        (r#"{"A":1,"a":"shadowed"}"#, r#"{"A":1}"#),
        (r#"{"a":"replaced","a":2}"#, r#"{"A":2}"#),
        (r#"{"A":1,"\u0041":2}"#, r#"{"A":2}"#),
        ("\u{FEFF} { \"a\" : 1 }\r\n", r#"{"A":1}"#),
        ("{}", r#"{"A":null}"#),
        ("null", "no row"),
    ] {
        assert_eq!(rewritten(Format::Json, &[SqlType::Int], given), written);
    }
}

#[test]
fn delimited_is_quoted_as_commons_csv_does() {
    for (given, written) in [
        ("-1,-2,x", "\"-1\",-2,x"),
        ("\u{FEFF}\"1\" ,,\"a,\"\"b\"\"\"\r\n", "1,,\"a,\"\"b\"\"\""),
        (",2,#x", ",2,\"#x\""),
        (" 1,2.0 ,x \n\n", "1,2,\"x \""),
        ("1,2,\"\"", "1,2,"),
        ("1, 2, \" a,b\"", "1,2,\" a,b\""),
        ("1, 2,  x", "1,2,x"),
        ("1,2, x", "1,2,\" x\""),
    ] {
        assert_eq!(rewritten(Format::Delimited, &[SqlType::Int, SqlType::Int, SqlType::String], given), written);
    }
}

#[test]
fn kafka_numbers_are_big_endian() {
    let encoded = |ty, value| encode(&Encoding::new(Format::Kafka), &columns(&[ty]), &[value]);
    assert_eq!(encoded(SqlType::Int, Value::Int(258)).unwrap(), [0, 0, 1, 2]);
    assert_eq!(encoded(SqlType::Double, Value::Double(1.0)).unwrap(), [0x3F, 0xF0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(encoded(SqlType::String, Value::Null), None);
}

#[test]
fn a_bad_record_is_explained() {
    use SqlType::*;
    let nested = Struct(vec![Field::new("XS", SqlType::array(Int))]);
    let deep = format!(r#"{{"other":{}"#, "[".repeat(100_000));
    for (format, ty, given, message) in [
        (Format::Json, nested, r#"{"a":{"xs":[1,true]}}"#, "column A->XS[2]: cannot read true as INTEGER"),
        (Format::Json, Decimal { precision: 3, scale: 1 }, r#"{"a":1.25}"#, "too many digits after the point"),
        (Format::Json, Decimal { precision: 3, scale: 1 }, r#"{"a":1e999999999}"#, "too many digits before"),
        (Format::Json, Date, r#"{"a":"2025-02-29"}"#, "there is no such date"),
        (Format::Json, Date, r#"{"a":1700000000000}"#, "years 1 to 9999"),
        (Format::Json, Timestamp, r#"{"a":1709251200123456}"#, "read a finer unit as a BIGINT"),
        (Format::Json, Int, r#"{"a":"12.9"}"#, "column A: cannot read \"12.9\" as INTEGER: it is not a whole number"),
        (Format::Json, Int, r#"{"a":2147483648}"#, "out of that type's range"),
        (Format::Json, BigInt, r#"{"a":18446744073709551617}"#, "out of that type's range"),
        (Format::Json, Double, r#"{"a":1e999}"#, "out of that type's range"),
        (Format::Json, Double, r#"{"a":-Infinity}"#, "write it in quotes"),
        (Format::Json, Int, r#"{"a":1} x"#, "follows the end of the value"),
        (Format::Delimited, Int, "1\n2", "another line follows it"),
        (Format::Delimited, Int, "\"1\"\r2", "lone carriage return"),
        (Format::Delimited, Int, "a", "it is a header row"),
        (Format::Delimited, Timestamp, "46083.5", "not a whole number"),
        (Format::Json, Int, " ", "it is empty"),
        (Format::Delimited, Boolean, "maybe", "column A: cannot read \"maybe\" as BOOLEAN"),
        (Format::Json, Int, r#"{"a":1"#, "at byte 6: expected ',' or '}', but the record ends"),
        (Format::Json, Int, "1,oslo", "look like DELIMITED"),
        (Format::Json, Int, "\0\0\0\0\x01\x02\x04\x06\x08", "look like AVRO"),
        (Format::Json, Int, &deep, "at most 1000 levels"),
        (Format::Delimited, Int, r#"{"a":[1,2]}"#, "found 2 (the bytes look like JSON)"),
        (Format::Delimited, Double, "warm", "column A: cannot read \"warm\" as DOUBLE"),
        (Format::Delimited, String, "\"open", "never closed"),
        (Format::Kafka, Int, "12345", "takes 4 bytes in the KAFKA format, not 5 (the bytes look like plain text"),
    ] {
        let found = rewritten(format, &[ty], given);
        assert!(found.contains(message), "{found}");
    }
}

#[test]
fn rest_rows_have_times_as_text_and_any_map_key() {
    let written = |value, ty| {
        let mut out = Vec::new();
        json::write_rest_value(&value, &ty, &mut out);
        String::from_utf8(out).unwrap()
    };
    assert_eq!(written(Value::Date(-1), SqlType::Date), r#""1969-12-31""#);
    assert_eq!(written(Value::Time(61_000), SqlType::Time), r#""00:01:01""#);
    assert_eq!(written(Value::Timestamp(i64::MAX), SqlType::Timestamp), r#""+292278994-08-17T07:12:55.807""#);
    let map = Value::Map(&[(Value::Int(1), Value::Null)]);
    assert_eq!(written(map, SqlType::map(SqlType::Int, SqlType::Int)), r#"{"1":null}"#);
}

#[test]
fn declarations_that_cannot_work_are_refused() {
    use SqlType::*;
    for (format, side, types, message) in [
        (Format::Json, Side::Key, vec![SqlType::array(SqlType::map(String, Int))], "cannot contain a MAP"),
        (Format::Json, Side::Value, vec![SqlType::map(Int, Int)], "STRING keys"),
        (Format::Delimited, Side::Value, vec![Int, SqlType::array(Int)], "type ARRAY, which value column B"),
        (Format::Kafka, Side::Key, vec![Int, Int], "single column"),
        (Format::Kafka, Side::Key, vec![Boolean], "type BOOLEAN"),
        (Format::None, Side::Key, vec![Int], "no columns"),
        (Format::Avro, Side::Value, vec![SqlType::map(Int, Int)], "STRING keys"),
        (Format::Protobuf, Side::Value, vec![SqlType::array(SqlType::array(Int))], "no list of lists"),
    ] {
        let found = check(&Encoding::new(format), side, &columns(&types)).unwrap_err().to_string();
        assert!(found.contains(message), "{found}");
    }
    assert_eq!("protobuf_nosr".parse(), Ok(Format::ProtobufNoSr));
    assert!("JSNO".parse::<Format>().unwrap_err().to_string().contains("did you mean JSON?"));
    assert_eq!(
        ["TAB", "|", "", " ", "||"].map(|text| parse_delimiter(text).ok()),
        [Some('\t'), Some('|'), None, None, None]
    );
}

#[test]
fn the_end_of_a_quoted_field_that_was_cut_at_its_line_break_is_explained() {
    assert!(rewritten(Format::Delimited, &[SqlType::Int, SqlType::String], "second\"").contains("line breaks"));
}

#[test]
fn text_that_is_not_utf8_is_refused() {
    for format in [Format::Json, Format::Delimited, Format::Kafka] {
        assert!(rewritten(format, &[SqlType::String], b"Troms\xF8").contains("not UTF-8"), "{format}");
    }
    let (encoding, columns) = (Encoding::new(Format::Kafka), columns(&[SqlType::String]));
    let mut key =
        Formats::default().decoder(Layout { side: Side::Key, ..layout(&encoding, &columns) }, &[true]).unwrap();
    assert!(run(&mut *key, 1, b"Troms\xF8", &Arena::new()).unwrap_err().contains("column A: it is not UTF-8"));
}

#[test]
fn a_spreadsheets_day_number_is_refused_and_a_late_date_is_written_so_that_it_reads_back() {
    let day = |format, text: &str| rewritten(format, &[SqlType::Int, SqlType::Date], text);
    assert!(day(Format::Delimited, "1,46083").contains("a spreadsheet's day number"));
    assert!(day(Format::Json, r#"{"B": "46083"}"#).contains("a spreadsheet's day number"));
    assert_eq!(day(Format::Json, r#"{"B": 46083}"#), r#"{"A":null,"B":46083}"#);
    for (given, written) in [("1,2099-12-31", "1,+47481"), ("1,+47481", "1,+47481"), ("1,20514", "1,20514")] {
        assert_eq!(day(Format::Delimited, given), written);
    }
}
