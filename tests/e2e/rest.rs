//! The shapes of replies, and requests that are refused.

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::harness::{Log, Server};

const CREATE: &str =
    "CREATE STREAM s (k INT KEY, tags ARRAY<STRING>) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=2);";

on_both_logs!(a_server_describes_itself_and_its_health);

fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}

fn a_server_describes_itself_and_its_health(log: Log) {
    let server = Server::start(log);
    let info = &send(server.request(Method::GET, "/info")).1["KsqlServerInfo"];
    assert_eq!((&info["version"], &info["serverStatus"]), (&json!(env!("CARGO_PKG_VERSION")), &json!("RUNNING")));
    assert!(!info["kafkaClusterId"].as_str().unwrap().is_empty());
    let (status, health) = send(server.request(Method::GET, "/healthcheck"));
    assert_eq!(
        (status, &health["isHealthy"], &health["details"]["kafka"]["isHealthy"]),
        (200, &json!(true), &json!(true))
    );
}

#[test]
fn statements_answer_in_ksqldbs_shapes() {
    let server = Server::start(Log::Embedded);
    let replies = server.ksql(&format!(
        "{CREATE} INSERT INTO s (k) VALUES (1); CREATE STREAM t AS SELECT * FROM s;
         SHOW STREAMS; SHOW TOPICS; SHOW QUERIES; DESCRIBE s; TERMINATE ALL; DROP STREAM t;"
    ));
    let kinds: Vec<_> = replies.as_array().unwrap().iter().map(|reply| reply["@type"].as_str().unwrap()).collect();
    let status = "currentStatus";
    assert_eq!(kinds, [status, status, "streams", "kafka_topics", "queries", "sourceDescription", status, status]);
    assert_eq!(
        (&replies[0]["statementText"], &replies[0]["commandStatus"]["status"]),
        (&json!(CREATE), &json!("SUCCESS"))
    );
    assert!(replies[0]["commandSequenceNumber"].as_i64() < replies[1]["commandSequenceNumber"].as_i64());
    let stream = json!({"type": "STREAM", "name": "S", "topic": "s", "keyFormat": "KAFKA", "valueFormat": "JSON", "isWindowed": false});
    assert_eq!(replies[2]["streams"][0], stream);
    assert_eq!(replies[3]["topics"][0], json!({"name": "T", "replicaInfo": [1, 1]}));
    assert_eq!(replies[4]["queries"][0]["id"], replies[1]["commandStatus"]["queryId"]);
    let fields = &replies[5]["sourceDescription"]["fields"];
    assert_eq!(
        fields[0],
        json!({"name": "K", "type": "KEY", "schema": {"type": "INTEGER", "fields": null, "memberSchema": null}})
    );
    assert_eq!(fields[1]["schema"]["memberSchema"]["type"], "STRING");
}

#[test]
fn wrong_requests_get_ksqldbs_error_codes() {
    let server = Server::start(Log::Embedded);
    server.ksql(CREATE);
    let post = |path, body: &[u8]| server.request(Method::POST, path).body(body.to_vec());
    let cases = [
        (post("/ksql", b""), 40000),
        (post("/ksql", b"\xff{"), 40000),
        (post("/query", br#"{"sql": 1}"#), 40000),
        (post("/ksql", br#"{"ksql": "SHOW STREAMS;", "streamsProperties": {"a": []}}"#), 40000),
        (post("/ksql", br#"{"ksql": "SELECT * FROM s EMIT CHANGES;"}"#), 40002),
        (post("/query", br#"{"ksql": "SHOW STREAMS;"}"#), 40001),
        (post("/query", br#"{"ksql": "SELECT * FROM s;", "streamsProperties": {"auto.offset.reset": 7}}"#), 40001),
        (post("/ksql", &vec![b' '; (16 << 20) + 1]), 41300),
        (post("/nowhere", b""), 40400),
        (post("/info", b""), 40500),
        (post("/freshet/v1/topics/missing/records", b"x"), 40400),
        (post("/freshet/v1/topics/s/records?keySeparator=:", b"a:1\nb"), 40000),
        (server.request(Method::GET, "/freshet/v1/topics/s/records?follow=maybe"), 40000),
    ];
    for (request, code) in cases {
        let (status, body) = send(request);
        assert_eq!((u64::from(status), &body["error_code"]), (code / 100, &json!(code)), "{body}");
        assert!(body["message"].is_string(), "{body}");
    }
    assert_eq!(server.consume("s"), "");
}

#[test]
fn a_web_page_cannot_drive_a_local_server() {
    let server = Server::start(Log::Embedded);
    let create = |name, value: &str| {
        send(server.request(Method::POST, "/ksql").header(name, value).json(&json!({"ksql": CREATE})))
    };
    for (name, value) in [("Origin", "http://example.test"), ("Origin", "null"), ("Host", "example.test:8088")] {
        let (status, body) = create(name, value);
        assert_eq!((status, &body["error_code"]), (403, &json!(40300)), "{name}: {value}");
    }
    // It would fail as a duplicate if any of those had run.
    assert_eq!(create("Origin", &server.url).0, 200);
}
