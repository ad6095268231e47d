//! Plain HTTP.

use freshet_formats::registry::*;
use freshet_formats::{Encoding, Format, FormatError, Formats, Side};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{client, start};

#[test]
fn the_client_registers_reads_and_deletes_whatever_a_subject_is_called() {
    let (address, _folder) = start();
    let (client, subject) = (client(format!("http://{address}/")), "a/../b?c#d %41 å-value");
    let [int, long] = [r#""int""#, r#""long""#].map(|text| Schema::new(Language::Avro, text));
    assert_eq!(client.version(subject, None), Ok(None));
    let ids = [&int, &long, &int].map(|schema| client.register(subject, schema, None).unwrap().0);
    assert_eq!(ids, [1, 2, 1]);
    assert_eq!(client.version(subject, None), Ok(Some((SchemaId(2), long))));
    assert_eq!(client.version(subject, Some(1)), Ok(Some((SchemaId(1), int.clone()))));
    assert_eq!(client.version(subject, Some(3)), Ok(None));
    assert_eq!(client.schema(SchemaId(3)), Ok(None));
    assert_eq!([client.delete_subject(subject), client.delete_subject(subject)], [Ok(()), Ok(())]);
    assert_eq!(client.version(subject, None), Ok(None));
    assert_eq!(client.schema(SchemaId(1)), Ok(Some(int)));
}

#[test]
fn a_schema_that_does_not_parse_is_refused_as_invalid() {
    let (address, _folder) = start();
    let client = client(format!("http://{address}"));
    for language in [Language::Avro, Language::Protobuf, Language::Json] {
        let refusal = client.register("s", &Schema::new(language, "{ nonsense"), None);
        assert!(matches!(&refusal, Err(FormatError::Invalid(why)) if why.contains("not valid")), "{refusal:?}");
    }
    assert_eq!(client.version("s", None), Ok(None));
}

#[test]
fn references_are_followed_in_text_and_in_descriptors_and_keep_their_subject() {
    let (address, _folder) = start();
    let client = client(format!("http://{address}"));
    let point = Schema::new(Language::Protobuf, "syntax = 'proto3'; message Point { int32 x = 1; }");
    let trip = Schema {
        references: vec![Reference { name: "geo/point.proto".into(), subject: "point".into(), version: 1 }],
        ..Schema::new(Language::Protobuf, "syntax = 'proto3'; import 'geo/point.proto'; message T { Point to = 1; }")
    };
    assert!(client.register("text-value", &trip, None).unwrap_err().to_string().contains("not registered"));
    client.register("point", &point.serialized(&client).unwrap(), None).unwrap();
    client.register("text-value", &trip, None).unwrap();
    client.register("descriptor-value", &trip.serialized(&client).unwrap(), None).unwrap();
    assert!(client.delete_subject("point").unwrap_err().to_string().contains("refers to it"));

    let formats = Formats::new(client);
    for topic in ["text", "descriptor"] {
        let columns = formats.infer_columns(topic, Side::Value, &Encoding::new(Format::Protobuf)).unwrap();
        assert_eq!(columns[0].to_string(), "`TO` STRUCT<`X` INTEGER>");
    }
}

#[test]
fn the_client_moves_on_to_the_next_url() {
    let (address, _folder) = start();
    let client = client(format!("http://{address}/not-a-registry, http://{address}"));
    assert_eq!(client.register("s", &Schema::new(Language::Json, "{}"), None), Ok(SchemaId(1)));
}

#[test]
fn replies_have_schema_registrys_shapes_and_codes() {
    let (address, _folder) = start();
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let request = |method, path: &str| http.request(method, format!("http://{address}{path}"));
    let call = |method, path: &str, body: &str| -> (u16, Value) {
        let response = request(method, path).body(body.to_owned()).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    };
    let int = r#"{"schema": "\"int\""}"#;
    let found = json!({"subject": "s", "version": 1, "id": 1, "schemaType": "AVRO", "schema": "\"int\""});
    assert_eq!(call(Method::POST, "/subjects/s/versions", int), (200, found.clone()));
    assert_eq!(call(Method::POST, "/subjects/s", int), (200, found));
    assert_eq!(call(Method::GET, "/subjects", ""), (200, json!(["s"])));
    assert_eq!(call(Method::GET, "/subjects/s/versions", ""), (200, json!([1])));
    for (method, path, body, expected) in [
        (Method::GET, "/subjects/t/versions", "", (404, 40401)),
        (Method::GET, "/subjects/s/versions/2", "", (404, 40402)),
        (Method::GET, "/subjects/s/versions/0", "", (422, 42202)),
        (Method::GET, "/schemas/ids/x", "", (404, 40403)),
        (Method::POST, "/subjects/s", r#"{"schema": "\"long\""}"#, (404, 40403)),
        (Method::POST, "/subjects/s/versions", "{", (422, 42201)),
        (Method::GET, "/config", "", (404, 404)),
    ] {
        let (status, reply) = call(method, path, body);
        assert_eq!((status, reply["error_code"].as_i64().unwrap()), expected, "{path}");
    }
    let from_a_page = request(Method::DELETE, "/subjects/s").header("origin", "http://page.test").send().unwrap();
    assert_eq!(from_a_page.status(), 403);
}

#[test]
fn a_data_directory_serves_one_registry() {
    let (_, folder) = start();
    let error = freshet_registry::Server::open("127.0.0.1:0", folder.path()).err().unwrap();
    assert!(error.to_string().contains("another registry has it"), "{error}");
}
