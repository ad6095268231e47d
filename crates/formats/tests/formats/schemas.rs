//! The formats that have schemas.

use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use freshet_formats::registry::*;
use freshet_formats::*;
use freshet_types::{Arena, Field, SqlType, Value};
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, Value as Proto};
use rand::prelude::*;

use crate::generate;
use crate::harness::{Decoded, layout, run};

fn read<'a>(formats: &Formats, layout: Layout, wanted: bool, bytes: &'a [u8], arena: &'a Arena) -> Decoded<'a> {
    let width = layout.columns.len();
    run(&mut *formats.decoder(layout, &vec![wanted; width]).unwrap(), width, bytes, arena)
}

fn write(formats: &Formats, layout: Layout, row: &[Value]) -> Vec<u8> {
    let mut bytes = Vec::new();
    formats.encoder(layout).unwrap().encode(row, &mut bytes).unwrap();
    bytes
}

fn registered(language: Language, text: &str) -> Formats {
    let formats = Formats::default();
    formats.registry().unwrap().register("t-value", &Schema::new(language, text), None).unwrap();
    formats
}

fn rename(ty: &mut SqlType) {
    match ty {
        SqlType::Array(inner) | SqlType::Map(_, inner) => rename(inner),
        SqlType::Struct(fields) => fields.iter_mut().enumerate().for_each(|(index, field)| {
            field.name = format!("F{index}");
            rename(&mut field.ty);
        }),
        _ => {}
    }
}

/// Protobuf turns a null list into an empty one, and a null item into a default.
fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(values) | Value::Struct(values) => values.iter().any(has_null),
        Value::Map(entries) => entries.iter().any(|(_, value)| has_null(value)),
        _ => value.is_null(),
    }
}

#[test]
fn rows_and_columns_round_trip_and_damage_is_judged_alike_by_every_query() {
    for seed in 0..600 {
        let (rng, arena, formats) = (&mut StdRng::seed_from_u64(seed), Arena::new(), Formats::default());
        let format = generate::pick(rng, &[Format::Avro, Format::Protobuf, Format::ProtobufNoSr, Format::JsonSr]);
        let nullable = generate::pick(rng, &[None, Some(Nullable::Optional), Some(Nullable::Wrapper)]);
        let encoding = Encoding { nullable, ..Encoding::new(format) };
        let mut ty = SqlType::Struct(generate::fields(rng, generate::any_type));
        rename(&mut ty);
        let SqlType::Struct(columns) = ty else { unreachable!() };
        if let Err(error) = check(&encoding, Side::Value, &columns) {
            assert!(format.is_protobuf() && error.to_string().contains("no list of lists"), "seed {seed}: {error}");
            continue;
        }
        let (layout, row) = (layout(&encoding, &columns), generate::row(rng, &columns, 0, &arena));
        let bytes = write(&formats, layout, &row);
        let decoded = read(&formats, layout, true, &bytes, &arena).unwrap_or_else(|e| panic!("seed {seed}: {e}"));
        for (before, after) in row.iter().zip(decoded.unwrap()) {
            assert!(*before == after || (format.is_protobuf() && has_null(before)), "seed {seed}: {before:?}");
        }
        if format.uses_registry() {
            assert_eq!(formats.infer_columns("t", Side::Value, &encoding).as_ref(), Ok(&columns), "seed {seed}");
        }
        let mut decoders = [true, false].map(|wanted| formats.decoder(layout, &vec![wanted; columns.len()]).unwrap());
        for _ in 0..20 {
            let mut damaged = bytes.clone();
            generate::damage(rng, &mut damaged);
            let [all, none] = decoders.each_mut().map(|d| run(&mut **d, columns.len(), &damaged, &arena).is_ok());
            assert_eq!(all, none, "seed {seed}: {damaged:?}");
        }
    }
}

#[test]
fn avro_unions_enums_and_fixed_have_the_reference_bytes() {
    let text = r#"{"type": "record", "name": "R", "fields": [
        {"name": "u", "type": ["null", "int", "string"]},
        {"name": "e", "type": {"type": "enum", "name": "E", "symbols": ["X", "Y"]}},
        {"name": "f", "type": {"type": "fixed", "name": "F", "size": 2}}]}"#;
    let (formats, arena) = (registered(Language::Avro, text), Arena::new());
    let encoding = Encoding { schema_id: Some(SchemaId(1)), ..Encoding::new(Format::Avro) };
    let columns = formats.infer_columns("t", Side::Value, &encoding).unwrap();
    assert_eq!(columns[0].to_string(), "`u` STRUCT<`int` INTEGER, `string` STRING>");

    let fields = [
        ("u", Avro::Union(2, Box::new("s".into()))),
        ("e", Avro::Enum(1, "Y".into())),
        ("f", Avro::Fixed(2, vec![7, 8])),
    ];
    let record = Avro::Record(fields.map(|(name, value)| (name.to_owned(), value)).into());
    let schema = apache_avro::Schema::parse_str(text).unwrap();
    let payload = GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(record).unwrap();
    let bytes = [&[0, 0, 0, 0, 1][..], &payload].concat();
    let row = [Value::Struct(&[Value::Null, Value::String("s")]), Value::String("Y"), Value::Bytes(&[7, 8])];
    assert_eq!(read(&formats, layout(&encoding, &columns), true, &bytes, &arena), Ok(Some(row.to_vec())));
    assert_eq!(write(&formats, layout(&encoding, &columns), &row), bytes);
}

#[test]
fn a_nested_protobuf_message_with_a_oneof_has_the_reference_bytes() {
    let text = "syntax = 'proto3'; package p; message A {} message B { message C {
        oneof pick { int32 n = 1; string s = 2; } repeated sint64 list = 300; } }";
    let (formats, arena) = (registered(Language::Protobuf, text), Arena::new());
    let encoding =
        Encoding { schema_id: Some(SchemaId(1)), schema_name: Some("p.B.C".into()), ..Encoding::new(Format::Protobuf) };
    let columns = formats.infer_columns("t", Side::Value, &encoding).unwrap();
    assert_eq!(columns[0].to_string(), "`pick_0` STRUCT<`n` INTEGER, `s` STRING>");

    let file = compile_proto(&Document { text: text.to_owned(), imports: Vec::new() }).unwrap();
    let mut message = DynamicMessage::new(file.parent_pool().get_message_by_name("p.B.C").unwrap());
    message.set_field_by_name("n", Proto::I32(0));
    message.set_field_by_name("list", Proto::List(vec![Proto::I64(-2); 200]));
    let bytes = [&[0, 0, 0, 0, 1, 4, 2, 0][..], &message.encode_to_vec()].concat();
    let row = [Value::Struct(&[Value::Int(0), Value::Null]), Value::Array(&[Value::BigInt(-2); 200])];
    assert_eq!(read(&formats, layout(&encoding, &columns), true, &bytes, &arena), Ok(Some(row.to_vec())));
    assert_eq!(write(&formats, layout(&encoding, &columns), &row), bytes);
}

#[test]
fn protobuf_messages_end_to_end_read_as_the_reference_merges_them() {
    let text = "syntax = 'proto3'; import 'google/protobuf/timestamp.proto';
        message R { message P { int32 x = 1; repeated int32 ys = 2; Q q = 3; } message Q { int32 a = 1; int32 b = 2; }
          P p = 1; google.protobuf.Timestamp t = 2; oneof pick { P first = 3; P second = 4; string s = 5; } }";
    let (formats, encoding) = (registered(Language::Protobuf, text), Encoding::new(Format::Protobuf));
    let file = compile_proto(&Document { text: text.to_owned(), imports: Vec::new() }).unwrap();
    let descriptor = file.parent_pool().get_message_by_name("R").unwrap();
    let nested =
        formats.infer_columns("t", Side::Value, &Encoding { schema_id: Some(SchemaId(1)), ..encoding.clone() });
    let nested = nested.unwrap();
    // Two members of the `oneof` as columns of their own, and one with no column.
    let flat = vec![Field::new("first", nested[1].ty.clone()), Field::new("s", SqlType::String)];

    let of_p: [&[u8]; 6] = [&[], &[8, 1], &[8, 2], &[16, 3], &[26, 2, 8, 4], &[26, 2, 16, 5]];
    let field = |number: u8, contents: &[u8]| [&[number << 3 | 2, contents.len() as u8], contents].concat();
    let mut parts = vec![field(2, &[8, 9]), field(2, &[16, 0xC0, 0x84, 0x3D]), field(5, b"s"), field(5, b"")];
    parts.extend([1, 3, 4].into_iter().flat_map(|number| of_p.map(|contents| field(number, contents))));

    for seed in 0..500 {
        let (rng, arena) = (&mut StdRng::seed_from_u64(seed), Arena::new());
        let in_parts: Vec<u8> = (0..8).flat_map(|_| parts.choose(rng).unwrap().clone()).collect();
        let merged = DynamicMessage::decode(descriptor.clone(), in_parts.as_slice()).unwrap().encode_to_vec();
        let [in_parts, merged] = [in_parts, merged].map(|bytes| [&[0, 0, 0, 0, 1, 0][..], &bytes].concat());
        for columns in [&nested, &flat] {
            let row = |bytes| read(&formats, layout(&encoding, columns), true, bytes, &arena).unwrap();
            assert_eq!(row(&in_parts), row(&merged), "seed {seed}");
        }
    }
}

#[test]
fn one_decoder_follows_a_schema_as_it_evolves() {
    let (formats, encoding, arena) = (Formats::default(), Encoding::new(Format::Avro), Arena::new());
    let (old, new) =
        ([Field::new("a", SqlType::Int)], [Field::new("B", SqlType::String), Field::new("A", SqlType::BigInt)]);
    let first = write(&formats, layout(&encoding, &old), &[Value::Int(1)]);
    let mut decoder = formats.decoder(layout(&encoding, &new), &[true, true]).unwrap();
    assert_eq!(run(&mut *decoder, 2, &first, &arena), Ok(Some(vec![Value::Null, Value::BigInt(1)])));
    let row = [Value::String("b"), Value::BigInt(2)];
    let second = write(&formats, layout(&encoding, &new), &row);
    assert_eq!(run(&mut *decoder, 2, &second, &arena), Ok(Some(row.to_vec())));
    assert_eq!(run(&mut *decoder, 2, &first, &arena), Ok(Some(vec![Value::Null, Value::BigInt(1)])));
}

#[test]
fn a_bad_record_says_what_is_wrong() {
    let formats = registered(Language::Avro, r#"{"type": "array", "items": "null"}"#);
    formats.registry().unwrap().register("other", &Schema::new(Language::Json, "{}"), None).unwrap();
    let encoding = Encoding { unwrapped: true, ..Encoding::new(Format::Avro) };
    let (columns, arena) = ([Field::new("A", SqlType::array(SqlType::Int))], Arena::new());
    for (bytes, message) in [
        (&br#"{"A": 1}"#[..], "look like JSON"),
        (&[0, 0, 0, 0, 9, 0], "no schema with id 9"),
        (&[0, 0, 0, 0, 2, 0], "for the JSON_SR format"),
        (&[0, 0, 0, 0, 1], "ends too soon"),
        (&[0, 0, 0, 0, 1, 0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F], "ends too soon"),
    ] {
        let found = read(&formats, layout(&encoding, &columns), true, bytes, &arena).unwrap_err();
        assert!(found.contains(message), "{found}");
    }
}
