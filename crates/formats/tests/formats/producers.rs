//! Schemas and records as real producers write them.

use freshet_formats::registry::*;
use freshet_formats::*;
use freshet_types::SqlType::{self, *};
use freshet_types::{Arena, Field};
use serde_json::json;

use crate::harness::{layout, run};

type Text = std::string::String;

fn registered(language: Language, text: &str) -> Formats {
    let formats = Formats::default();
    formats.registry().unwrap().register("t-value", &Schema::new(language, text), None).unwrap();
    formats
}

fn record_of(ty: serde_json::Value) -> Formats {
    registered(
        Language::Avro,
        &json!({"type": "record", "name": "R", "fields": [{"name": "a", "type": ty}]}).to_string(),
    )
}

fn framed(payload: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, 1], payload].concat()
}

/// The column as REST gives it, or the error, which is the same whether or not the column is wanted.
fn read(formats: &Formats, format: Format, column: Field, bytes: &[u8]) -> Text {
    let (encoding, columns, arena) = (Encoding::new(format), [column], Arena::new());
    let [wanted, unwanted] = [true, false]
        .map(|wanted| run(&mut *formats.decoder(layout(&encoding, &columns), &[wanted]).unwrap(), 1, bytes, &arena));
    assert_eq!(wanted.as_ref().err(), unwanted.as_ref().err());
    wanted.map_or_else(
        |error| error,
        |row| {
            let mut text = Vec::new();
            json::write_rest_value(&row.unwrap()[0], &columns[0].ty, &mut text);
            Text::from_utf8(text).unwrap()
        },
    )
}

fn long(number: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    freshet_types::codec::write_signed(number, &mut bytes);
    bytes
}

fn string(text: &[u8]) -> Vec<u8> {
    [&long(text.len() as i64), text].concat()
}

fn inferred(formats: &Formats, format: Format) -> Text {
    Struct(formats.infer_columns("t", Side::Value, &Encoding::new(format)).unwrap()).to_string()
}

#[track_caller]
fn assert_gives(found: &str, expected: &str) {
    let is_error = found.starts_with(|c: char| c.is_ascii_alphabetic()) || found.contains(" bytes follow");
    assert!(found == expected || (is_error && found.contains(expected)), "{found} is not {expected}");
}

#[test]
fn avro_gives_its_units_and_never_wraps() {
    let named = |ty: &str, name: &str| json!({"type": ty, "connect.name": format!("io.debezium.time.{name}")});
    let price = json!({"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2});
    let scaled = json!({"type": "record", "name": "V", "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]});
    let moment = r#""2024-03-01T00:00:00.123""#;
    for (schema, ty, payload, expected) in [
        (named("long", "MicroTimestamp"), Timestamp, long(1_709_251_200_123_456), moment),
        (named("long", "NanoTimestamp"), Timestamp, long(1_709_251_200_123_456_789), moment),
        (named("long", "Timestamp"), Timestamp, long(1_709_251_200_123), moment),
        (named("long", "MicroTimestamp"), Timestamp, long(-1), r#""1969-12-31T23:59:59.999""#),
        (named("long", "MicroTimestamp"), BigInt, long(1_709_251_200_123_456), "1709251200123456"),
        (json!(["null", named("long", "MicroTime")]), Time, [long(1), long(61_000_999)].concat(), r#""00:01:01""#),
        (named("long", "NanoTime"), Time, long(61_500_000_000), r#""00:01:01.500""#),
        (named("int", "Date"), Date, long(19_783), r#""2024-03-01""#),
        (named("string", "ZonedTimestamp"), Timestamp, string(b"2024-03-01T01:00:00.123456+01:00"), moment),
        (named("string", "ZonedTime"), Time, string(b"10:00:01+01:00"), r#""09:00:01""#),
        (named("string", "IsoDate"), Date, string(b"2024-03-01Z"), r#""2024-03-01""#),
        (price.clone(), Double, string(&[0x04, 0xE2]), "12.5"),
        (price, Int, string(&[0x04, 0xE2]), "cannot read 12.50 as INTEGER: it is not a whole number"),
        (scaled, Decimal { precision: 5, scale: 2 }, [long(1), string(&[125])].concat(), "12.50"),
        (json!("long"), Timestamp, long(1_709_251_200_123_456), "outside the years 1 to 9999"),
        (json!("long"), Int, long(3_000_000_000), "field a: cannot read 3000000000 as INTEGER"),
        (json!("int"), Int, long(3_000_000_000), "does not fit the 32 bits"),
        (json!("string"), String, string(b"Troms\xF8"), "field a: it is not UTF-8"),
        (json!("int"), Int, [long(1), long(2), long(3)].concat(), "2 bytes follow the end of the record"),
    ] {
        assert_gives(&read(&record_of(schema), Format::Avro, Field::new("A", ty), &framed(&payload)), expected);
    }
}

#[test]
fn a_json_schema_gives_its_units() {
    let micros = json!({"oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.MicroTimestamp"}]});
    let schema = json!({"properties": {"a": {"properties": {"made": micros}}}});
    let formats = registered(Language::Json, &schema.to_string());
    let (column, record) =
        (|ty| Field::new("A", Struct(vec![Field::new("MADE", ty)])), framed(br#"{"a":{"made":1709251200123456}}"#));
    assert_eq!(read(&formats, Format::JsonSr, column(Timestamp), &record), r#"{"MADE":"2024-03-01T00:00:00.123"}"#);

    let (encoding, columns) = (Encoding::new(Format::JsonSr), [column(BigInt)]);
    let mut decoder = formats.decoder(layout(&encoding, &columns), &[true]).unwrap();
    run(&mut *decoder, 1, &record, &Arena::new()).unwrap();
    assert_eq!(decoder.units_in_millisecond(&[0, 0]), 1000);
}

#[test]
fn an_absent_protobuf_field_is_null_if_its_default_does_not_fit_the_column() {
    for (field, ty, payload, expected) in [
        ("string", Timestamp, &[][..], "null"),
        ("string", Date, &[], "null"),
        ("string", Time, &[], "null"),
        ("E", Timestamp, &[], "null"),
        ("string", String, &[], r#""""#),
        ("E", String, &[], r#""X""#),
        ("int64", Timestamp, &[], r#""1970-01-01T00:00:00.000""#),
        ("string", Timestamp, &[10, 1, b'x'], "cannot read x as TIMESTAMP"),
    ] {
        let text = format!("syntax = 'proto3'; message M {{ enum E {{ X = 0; }} {field} a = 1; }}");
        let (formats, record) = (registered(Language::Protobuf, &text), framed(&[&[0], payload].concat()));
        assert_gives(&read(&formats, Format::Protobuf, Field::new("A", ty), &record), expected);
    }
}

#[test]
fn protobuf_numbers_keep_their_sign_and_size() {
    let largest = [&[8][..], &[0xFF; 9], &[1]].concat();
    let wide = || Decimal { precision: 20, scale: 0 };
    for (field, ty, payload, expected) in [
        ("uint64", wide(), largest.clone(), "18446744073709551615"),
        ("uint64", String, largest.clone(), r#""18446744073709551615""#),
        ("uint64", Double, largest.clone(), "1.8446744073709552E19"),
        ("uint64", BigInt, vec![8, 7], "7"),
        ("uint64", BigInt, largest.clone(), "cannot read 18446744073709551615 as BIGINT"),
        ("uint64", Int, largest.clone(), "cannot read 18446744073709551615 as INTEGER"),
        ("fixed64", wide(), [&[9][..], &[0xFF; 8]].concat(), "18446744073709551615"),
        ("sfixed64", BigInt, [&[9][..], &[0xFF; 8]].concat(), "-1"),
        ("google.protobuf.UInt64Value", BigInt, [&[10, 11], &largest[..]].concat(), "out of that type's range"),
        ("int32", Int, largest.clone(), "-1"),
        ("int32", Int, vec![8, 0x80, 0xBC, 0xC1, 0x96, 0x0B], "3000000000 does not fit the 32 bits"),
        ("string", String, vec![10, 1, 0xF8], "not UTF-8"),
    ] {
        let text =
            format!("syntax = 'proto3'; import 'google/protobuf/wrappers.proto'; message M {{ {field} a = 1; }}");
        let record = framed(&[&[0], &payload[..]].concat());
        assert_gives(
            &read(&registered(Language::Protobuf, &text), Format::Protobuf, Field::new("A", ty), &record),
            expected,
        );
    }
}

#[test]
fn avro_names_need_not_be_ascii_words() {
    let schema = r#"{"type": "record", "name": "Value", "namespace": "my-server.inventory.orders",
        "fields": [{"name": "größe", "type": {"type": "enum", "name": "Maß", "symbols": ["groß"]}}, {"name": "b", "type": "Maß"}]}"#;
    let formats = registered(Language::Avro, schema);
    assert_eq!(inferred(&formats, Format::Avro), "STRUCT<`GRÖSSE` STRING, `B` STRING>");
    assert_eq!(read(&formats, Format::Avro, Field::new("GRÖSSE", String), &framed(&[0, 0])), r#""groß""#);
}

#[test]
fn two_avro_references_may_define_one_type() {
    let formats = Formats::default();
    let register =
        |subject: &str, schema: Schema| formats.registry().unwrap().register(subject, &schema, None).unwrap();
    let money = json!({"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "int"}]});
    let holding =
        |name: &str, fields| json!({"type": "record", "name": name, "namespace": "shop", "fields": fields}).to_string();
    let references = ["Price", "Tax"].map(|name| {
        register(name, Schema::new(Language::Avro, holding(name, json!([{"name": "m", "type": money}]))));
        Reference { name: format!("shop.{name}"), subject: name.to_owned(), version: 1 }
    });
    let order = holding("Order", json!([{"name": "price", "type": "Price"}, {"name": "tax", "type": "shop.Tax"}]));
    register("t-value", Schema { references: references.into(), ..Schema::new(Language::Avro, order) });
    assert_eq!(
        read(&formats, Format::Avro, Field::new("TAX", String), &[0, 0, 0, 0, 3, 2, 4]),
        r#""{\"m\":{\"cents\":2}}""#
    );
}

#[test]
fn a_recursive_field_is_skipped_or_read_as_json() {
    let avro = r#"{"type": "record", "name": "R", "fields": [{"name": "next", "type": ["null", "R"]}, {"name": "n", "type": "int"}]}"#;
    let json = r##"{"properties": {"next": {"$ref": "#"}, "n": {"type": "integer", "connect.type": "int32"}}}"##;
    let proto = "syntax = 'proto3'; message R { R next = 1; int32 n = 2; }";
    for (language, schema, payload, next) in [
        (Language::Avro, avro, &[2, 2, 0, 6, 4, 2][..], r#"{"next":{"next":null,"n":3},"n":2}"#),
        (Language::Protobuf, proto, &[0, 10, 6, 10, 2, 16, 3, 16, 2, 16, 1], r#"{"n":2,"next":{"n":3}}"#),
        (Language::Json, json, br#"{"next": {"n": 2, "next": {"n": 3}}, "n": 1}"#, r#"{"n":2,"next":{"n":3}}"#),
    ] {
        let (formats, format) = (registered(language, schema), language.format());
        let column = |name: &str, ty: SqlType| read(&formats, format, Field::new(name, ty), &framed(payload));
        assert_eq!(inferred(&formats, format), "STRUCT<`NEXT` STRING, `N` INTEGER>");
        assert_eq!(column("N", Int), "1");
        assert_eq!(column("NEXT", String), json!(next).to_string());
        assert_eq!(column("NEXT", Struct(vec![Field::new("N", Int)])), r#"{"N":2}"#);
    }
    for column in [Field::new("N", Int), Field::new("NEXT", String)] {
        let endless = read(&registered(Language::Avro, avro), Format::Avro, column, &framed(&[2; 100_000]));
        assert!(endless.contains("levels of nesting"));
    }
}

#[test]
fn a_protobuf_struct_is_json() {
    let text = "syntax = 'proto3'; import 'google/protobuf/struct.proto'; message M { google.protobuf.Struct a = 1; }";
    let entry =
        |key: u8, value: &[u8]| [&[10, 5 + value.len() as u8, 10, 1, key, 18, value.len() as u8], value].concat();
    let fields = [entry(b'z', &[32, 1]), entry(b'k', &[26, 1, b'v'])].concat();
    let record = framed(&[&[0, 10, fields.len() as u8], &fields[..]].concat());
    let found = read(&registered(Language::Protobuf, text), Format::Protobuf, Field::new("A", String), &record);
    assert_eq!(found, json!(r#"{"k":"v","z":true}"#).to_string());
}

#[test]
fn a_message_index_counts_a_map_entry_only_if_it_is_written_out() {
    let siblings = "message First { int32 a = 1; } message Second { int32 a = 2; }";
    let spelled =
        "repeated TagsEntry tags = 1; message TagsEntry { option map_entry = true; string key = 1; string value = 2; }";
    for (map, index_of_first) in [("map<string, string> tags = 1;", 0), (spelled, 1)] {
        let formats = registered(Language::Protobuf, &format!("syntax = 'proto3'; message M {{ {map} {siblings} }}"));
        let record = framed(&[4, 0, 2 * index_of_first, 8, 7, 16, 99]);
        assert_eq!(read(&formats, Format::Protobuf, Field::new("A", Int), &record), "7", "{map}");
    }
}

#[test]
fn a_schema_that_cannot_be_used_is_no_bad_record() {
    let lost = Reference { name: "X".to_owned(), subject: "gone".to_owned(), version: 1 };
    for schema in [
        Schema::new(Language::Avro, r#"{"type": "record"}"#),
        Schema { references: vec![lost], ..Schema::new(Language::Avro, r#""X""#) },
        Schema::new(Language::Protobuf, "syntax = 'proto2'; message M { optional group G = 1 {} }"),
        Schema::new(Language::Protobuf, "message {"),
    ] {
        let (formats, encoding, columns) =
            (Formats::default(), Encoding::new(schema.language.format()), [Field::new("A", Int)]);
        formats.registry().unwrap().register("t-value", &schema, None).unwrap();
        let mut decoder = formats.decoder(layout(&encoding, &columns), &[true]).unwrap();
        let found = decoder.decode(&framed(&[0]), &Arena::new(), &mut [Default::default()]);
        assert!(
            matches!(&found, Err(CodecError::Unavailable(why)) if why.contains("schema 1 cannot be used")),
            "{found:?}"
        );
    }
}

#[test]
fn an_unknown_id_is_not_asked_about_for_each_record() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    #[derive(Debug)]
    struct Empty(Arc<AtomicUsize>);
    impl Registry for Empty {
        fn schema(&self, _: SchemaId) -> Result<Option<Schema>, FormatError> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Ok(None)
        }
        fn version(&self, _: &str, _: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError> {
            Ok(None)
        }
        fn register(&self, _: &str, _: &Schema, _: Option<SchemaId>) -> Result<SchemaId, FormatError> {
            Err(FormatError::Invalid("it is read-only".to_owned()))
        }
        fn delete_subject(&self, _: &str) -> Result<(), FormatError> {
            Ok(())
        }
    }
    let (questions, encoding, columns) =
        (Arc::<AtomicUsize>::default(), Encoding::new(Format::Avro), [Field::new("A", Int)]);
    let mut decoder = Formats::new(Empty(questions.clone())).decoder(layout(&encoding, &columns), &[true]).unwrap();
    for _ in 0..2000 {
        assert!(run(&mut *decoder, 1, &framed(&[0]), &Arena::new()).unwrap_err().contains("no schema with id 1"));
    }
    assert!(questions.load(Ordering::Relaxed) < 100);
}
