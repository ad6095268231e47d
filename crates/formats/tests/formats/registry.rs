//! The built-in registry, and the client against a scripted server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use freshet_formats::registry::*;
use freshet_formats::*;
use freshet_types::{Arena, Field, SqlType, Value};
use serde_json::{Value as Json, json};

use crate::harness::layout;

#[test]
fn the_built_in_registry_keeps_its_schemas_and_never_reuses_an_id() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("schemas.json");
    let open = || BuiltInRegistry::open(&file);
    let [int, long] = [r#""int""#, r#""long""#].map(|text| Schema::new(Language::Avro, text));
    assert_eq!(open().unwrap().register("s", &int, None), Ok(SchemaId(1)));
    assert_eq!(open().unwrap().version("s", None), Ok(Some((SchemaId(1), int.clone()))));
    open().unwrap().delete_subject("s").unwrap();
    assert_eq!(open().unwrap().version("s", None), Ok(None));
    assert_eq!(open().unwrap().register("s", &long, None), Ok(SchemaId(2)));
    assert_eq!(open().unwrap().schema(SchemaId(1)), Ok(Some(int)));

    std::fs::write(&file, r#"{"version": 2}"#).unwrap();
    assert!(open().unwrap_err().to_string().contains("version 2"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), r#"{"version": 2}"#);
}

#[test]
fn only_the_registrys_own_word_makes_a_record_bad() {
    let replies = [
        (503, "down"),
        (404, "a proxy's page"),
        (401, "who?"),
        (404, r#"{"error_code": 40403}"#),
        (404, r#"{"error_code": 40403}"#),
        (200, r#"{"schema": "\"int\""}"#),
    ];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        replies.map(|(status, body)| {
            let (mut stream, _) = listener.accept().unwrap();
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            head.join("\n")
        })
    });
    let settings = ClientSettings { urls, credentials: Some(Credentials::Basic("a:b".into())), ..Default::default() };
    let formats = Formats::new(RegistryClient::new(&settings).unwrap());
    let (encoding, columns) =
        (Encoding { unwrapped: true, ..Encoding::new(Format::Avro) }, [Field::new("A", SqlType::Int)]);
    let decoder = || formats.decoder(layout(&encoding, &columns), &[true]).unwrap();
    let (arena, mut row, mut first) = (Arena::new(), [Value::Null], decoder());
    let record = [0, 0, 0, 0, 7, 84];

    assert!(matches!(first.decode(&record, &arena, &mut row), Err(CodecError::Unavailable(_))));
    assert!(matches!(first.decode(&record, &arena, &mut row), Err(CodecError::BadRecord(_))));
    assert_eq!(first.decode(&record, &arena, &mut row), Ok(Presence::Row));
    assert_eq!(row, [Value::Int(42)]);
    for request in server.join().unwrap() {
        assert!(request.starts_with("GET /schemas/ids/7") && request.contains("Basic YTpi"), "{request}");
    }
    // The server is gone, and the schema is remembered.
    assert_eq!(decoder().decode(&record, &arena, &mut row), Ok(Presence::Row));
}

/// A registry that answers these paths, and has nothing else.
fn registry_of(answers: Vec<(&'static str, Json)>) -> Formats {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let answer = answers.iter().find(|(path, _)| head[0].split(' ').nth(1) == Some(path));
            let (status, body) = answer.map_or((404, json!({"error_code": 40403})), |(_, body)| (200, body.clone()));
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    Formats::new(RegistryClient::new(&ClientSettings { urls, ..Default::default() }).unwrap())
}

/// An Avro record of ints.
fn record_of(fields: &[&str]) -> String {
    let fields = Vec::from_iter(fields.iter().map(|name| json!({"name": name, "type": "int"})));
    json!({"type": "record", "name": "R", "fields": fields}).to_string()
}

/// The column A of each record, which has a value and perhaps the header `__value_schema_id`.
fn read(formats: &Formats, format: Format, records: &[(Option<&[u8]>, &[u8])]) -> Vec<Result<i32, CodecError>> {
    let (encoding, columns, arena) = (Encoding::new(format), [Field::new("A", SqlType::Int)], Arena::new());
    let mut decoder = formats.decoder(layout(&encoding, &columns), &[true]).unwrap();
    Vec::from_iter(records.iter().map(|&(header, value)| {
        let mut row = [Value::Null];
        decoder.decode_with_headers(value, &|name| header.filter(|_| name == "__value_schema_id"), &arena, &mut row)?;
        let [Value::Int(number)] = row else { panic!("{row:?}") };
        Ok(number)
    }))
}

#[test]
fn an_id_is_looked_up_in_its_subjects_context_and_a_reference_may_be_deleted() {
    let references = json!([{"name": "R", "subject": "shared", "version": 2}]);
    let formats = registry_of(vec![
        ("/schemas/ids/1", json!({"schema": record_of(&["a", "b"])})),
        (
            "/schemas/ids/1?subject=t-value",
            json!({"subject": ":.eu:t-value", "schema": "\"R\"", "references": references}),
        ),
        ("/subjects/:.eu:shared/versions/2?deleted=true", json!({"schema": record_of(&["b", "a"])})),
        ("/schemas/ids/2", json!({"schema": record_of(&["a"])})),
    ]);
    let records = [(None, &[0, 0, 0, 0, 1, 2, 14][..]), (None, &[0, 0, 0, 0, 2, 16])];
    assert_eq!(read(&formats, Format::Avro, &records), [Ok(7), Ok(8)]);
}

#[test]
fn a_header_may_name_the_schema_by_its_guid() {
    let proto = "syntax = 'proto3'; message First { int32 a = 1; } message Second { int32 a = 2; }";
    let formats = registry_of(vec![
        ("/schemas/guids/11111111-1111-1111-1111-111111111111", json!({"schema": record_of(&["b", "a"])})),
        ("/schemas/guids/22222222-2222-2222-2222-222222222222", json!({"schemaType": "PROTOBUF", "schema": proto})),
        ("/schemas/ids/1", json!({"schema": record_of(&["a"])})),
    ]);
    let guid = |byte: u8, indexes: &[u8]| [&[1][..], &[byte; 16], indexes].concat();
    let (known, unknown, id) = (guid(0x11, &[]), guid(0x33, &[]), [0, 0, 0, 0, 1]);
    let found = read(
        &formats,
        Format::Avro,
        &[
            (Some(&known), &[0, 14]),
            (None, &[0, 0, 0, 0, 1, 16]),
            (Some(&id), &[18]),
            (Some(&known), &[2, 20]),
            (Some(&unknown), &[2]),
            (Some(&[1, 2]), &[2]),
        ],
    );
    assert_eq!(found[..4], [Ok(7), Ok(8), Ok(9), Ok(10)]);
    assert!(matches!(&found[4], Err(CodecError::BadRecord(problem)) if problem.contains("33333333-")));
    assert!(matches!(&found[5], Err(CodecError::BadRecord(problem)) if problem.contains("__value_schema_id")));
    let (first, second, value) = (guid(0x22, &[0]), guid(0x22, &[2, 2]), &[8, 7, 16, 99]);
    assert_eq!(read(&formats, Format::Protobuf, &[(Some(&first), value), (Some(&second), value)]), [Ok(7), Ok(99)]);
}
