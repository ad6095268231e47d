//! Protobuf files that begin with `edition`.

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_formats::registry::*;
use freshet_formats::*;
use freshet_types::{Arena, SqlType, Value};

use crate::harness::{layout, run};

/// The row that `payload` gives under the schema's own columns. It must be written back as it was.
fn row_of(schema: &str, payload: &[u8]) -> Result<String, String> {
    let (formats, arena) = (Formats::default(), Arena::new());
    let id = formats.registry().unwrap().register("t-value", &Schema::new(Language::Protobuf, schema), None).unwrap();
    let encoding = Encoding { schema_id: Some(id), ..Encoding::new(Format::Protobuf) };
    let columns = formats.infer_columns("t", Side::Value, &encoding).map_err(|error| error.to_string())?;
    let record = [&[0, 0, 0, 0, 1, 0], payload].concat();
    let mut decoder = formats.decoder(layout(&encoding, &columns), &vec![true; columns.len()]).unwrap();
    let row = run(&mut *decoder, columns.len(), &record, &arena)?.unwrap();
    let (mut written, mut text) = (Vec::new(), Vec::new());
    formats.encoder(layout(&encoding, &columns)).unwrap().encode(&row, &mut written).unwrap();
    assert_eq!(written, record);
    json::write_rest_value(&Value::Struct(&row), &SqlType::Struct(columns.clone()), &mut text);
    Ok(String::from_utf8(text).unwrap())
}

#[test]
fn an_edition_has_explicit_presence_and_packed_lists_by_default() {
    let schema = r#"// syntax = "proto3";
        edition = "2024";
        package shop;
        import option "google/protobuf/cpp_features.proto";
        option features.(pb.cpp).string_type = VIEW;
        export message M {
          reserved old, older; reserved 20 to max;
          local enum Size { option features.enum_type = CLOSED; SMALL = 1; }
          int32 a = 1; /* it's */ string b = 2 [default = "x\"; y"]; repeated int32 c = 3; Size d = 4;
          repeated int32 e = 5 [features.repeated_field_encoding = EXPANDED];
          int32 f = 6 [features.field_presence = LEGACY_REQUIRED];
          map<string, int32> g = 7;
        }"#;
    assert_eq!(
        row_of(schema, &[8, 0, 26, 2, 1, 2, 32, 1, 40, 3, 40, 4, 48, 5, 58, 5, 10, 1, b'k', 16, 6]).unwrap(),
        r#"{"a":0,"b":null,"c":[1,2],"d":"SMALL","e":[3,4],"f":5,"g":{"k":6}}"#
    );
}

#[test]
fn a_field_inherits_its_files_features_unless_it_has_its_own() {
    let schema = "edition = '2023';
        option features = { field_presence: IMPLICIT repeated_field_encoding: EXPANDED };
        message M {
          int32 a = 1; int32 b = 2 [features.field_presence = EXPLICIT]; repeated int32 c = 3;
          repeated int32 d = 4 [features.repeated_field_encoding = PACKED]; Inner e = 5;
          oneof choice { int32 x = 6; }
          message Inner { string s = 1; }
        }";
    assert_eq!(
        row_of(schema, &[24, 1, 24, 2, 34, 1, 3, 42, 0, 48, 0]).unwrap(),
        r#"{"choice_0":{"x":0},"a":0,"b":null,"c":[1,2],"d":[3],"e":{"s":""}}"#
    );
}

#[test]
fn an_edition_may_be_registered_as_a_descriptor() {
    let nested = |tag: &[u8], content: &[u8]| [tag, &[content.len() as u8], content].concat();
    // An optional int32, with its name and number.
    let field =
        |name, number, options: &[u8]| nested(&[18], &[&[10, 1, name, 24, number, 32, 1, 40, 5], options].concat());
    let implicit = nested(&[66], &nested(&[170, 1], &[8, 2]));
    let message = [nested(&[10], b"M"), field(b'a', 1, &[]), field(b'b', 2, &implicit)].concat();
    let file = [nested(&[34], &message), nested(&[98], b"editions"), vec![112, 232, 7]].concat();
    assert_eq!(row_of(&BASE64_STANDARD.encode(file), &[]).unwrap(), r#"{"a":null,"b":0}"#);
}

#[test]
fn what_an_edition_cannot_give_is_named() {
    for (schema, cause) in [
        ("edition = '2099'; message M {}", "the edition '2099'"),
        ("edition = '2023'; message M { M m = 1 [features.message_encoding = DELIMITED]; }", "m is DELIMITED"),
        ("edition = '2023'; message M { string s = 1 [default = 'é", "cannot be used"),
    ] {
        let error = row_of(schema, &[]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
