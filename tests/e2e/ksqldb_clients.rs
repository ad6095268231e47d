//! What ksqlDB's own Java client, CLI and migrations tool need of a server. They cannot be downloaded from a public
//! registry, so these tests state their needs.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{CLICKS, Log, PATIENCE, Server, assert_contains};

#[test]
fn the_version_is_one_that_they_accept() {
    let server = Server::start(Log::Embedded);
    let get = |path| server.request(Method::GET, path).send().unwrap().json::<Value>().unwrap();
    let expected = concat!("0.29.0-freshet-", env!("CARGO_PKG_VERSION"));
    assert_eq!([&get("/info")["KsqlServerInfo"]["version"], &get("/v1/metadata")["version"]], [expected; 2]);
}

#[test]
fn descriptions_have_the_arrays_and_the_group_that_they_cannot_do_without() {
    let server = Server::start(Log::Embedded);
    server.ksql(&format!("{CLICKS} CREATE STREAM copied AS SELECT * FROM clicks;"));
    let _open = server.push("SELECT * FROM clicks EMIT CHANGES;", "latest");
    let replies = server.ksql("DESCRIBE clicks; DESCRIBE copied EXTENDED; SHOW STREAMS EXTENDED;");
    for source in
        [&replies[0]["sourceDescription"], &replies[1]["sourceDescription"], &replies[2]["sourceDescriptions"][0]]
    {
        assert!(source["clusterStatistics"].is_array() && source["clusterErrorStats"].is_array(), "{source}");
    }
    let replies = server.ksql("EXPLAIN SELECT * FROM clicks EMIT CHANGES; SHOW QUERIES EXTENDED;");
    let listed = &replies[1]["queryDescriptions"];
    for query in [&replies[0]["queryDescription"], &listed[0], &listed[1]] {
        assert!(query["tasksMetadata"].is_array() && query["consumerGroupId"].is_string(), "{query}");
    }
}

#[test]
fn a_statement_with_nothing_to_do_has_the_reply_that_they_expect() {
    let server = Server::start(Log::Embedded);
    server.ksql(&format!("{CLICKS} CREATE TYPE place AS STRUCT<city STRING>;"));
    for sql in [
        "DROP STREAM IF EXISTS missing;",
        "DROP TABLE IF EXISTS missing;",
        "DROP TYPE IF EXISTS missing;",
        "CREATE TYPE IF NOT EXISTS place AS INT;",
        "TERMINATE ALL;",
    ] {
        let reply = &server.ksql(sql)[0];
        assert_eq!([&reply["@type"], &reply["commandStatus"]["status"]], ["currentStatus", "SUCCESS"], "{sql}");
        assert!(reply["commandId"].is_string() && reply["commandSequenceNumber"].is_i64(), "{reply}");
    }
    let table = "CREATE TABLE IF NOT EXISTS views AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;";
    server.ksql(table);
    for (sql, start) in
        [(table, "Cannot add table"), (&CLICKS.replace("STREAM", "STREAM IF NOT EXISTS"), "Cannot add stream")]
    {
        let reply = &server.ksql(sql)[0];
        assert!(reply["@type"] == "warning_entity" && reply["message"].as_str().unwrap().starts_with(start), "{reply}");
    }
}

#[test]
fn inserted_names_lose_their_quotes_and_a_row_must_name_a_column() {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM s (id STRING KEY, `spot` STRUCT<`x` INT>, tags MAP<STRING, INT>)
           WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);",
    );
    let tags = json!({"\"a\"": 1, "`b`": 2});
    let rows = [
        json!({"target": "s"}),
        json!({"\"ID\"": "a", "\"spot\"": {"\"x\"": 1}, "`TAGS`": tags}),
        json!({"id": null, "other": 1}),
        json!({"di": "b", "other": 1}),
    ];
    let request = server.request(Method::POST, "/inserts-stream").header("Accept", "application/json");
    let acks: Value = request.body(rows.map(|row| row.to_string()).join("\n")).send().unwrap().json().unwrap();
    assert_eq!([0, 1, 2].map(|at| acks[at]["status"].clone()), ["ok", "ok", "error"]);
    assert_contains(acks[2]["message"].as_str().unwrap(), r#"such as "di", is a column: those are ID, spot, TAGS"#);
    assert_eq!(server.pull("SELECT * FROM s;"), json!([["a", {"x": 1}, tags], [null, null, null]]));
}

/// No client library shows pings, so this speaks HTTP/2 itself.
#[test]
fn a_quiet_query_is_kept_alive_with_pings_and_no_empty_line() {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const PING: u8 = 6;
    let server = Server::with_settings(Log::Embedded, &["ksql.idle.connection.timeout.seconds=2"]);
    server.ksql(CLICKS);
    let mut socket = TcpStream::connect(server.host()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    socket.write_all(&[&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(SETTINGS, 0, 0, b"")].concat()).unwrap();
    let accepted = ["*/*", "application/json", "application/vnd.ksql.v1+json"];
    for (stream, accept) in [1, 3, 5].into_iter().zip(accepted) {
        let headers = [(":method", "POST"), (":scheme", "http"), (":path", "/query-stream"), ("accept", accept)];
        let literal = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let block = headers.map(|(name, value)| [vec![0], literal(name), literal(value)].concat()).concat();
        let body = br#"{"sql": "SELECT * FROM clicks EMIT CHANGES;"}"#;
        socket.write_all(&[frame(HEADERS, 4, stream, &block), frame(DATA, 1, stream, body)].concat()).unwrap();
    }
    let (mut pings, mut data) = (0, Vec::new());
    while pings < 2 {
        let mut head = [0; 9];
        socket.read_exact(&mut head).unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        socket.read_exact(&mut payload).unwrap();
        match head[3] {
            DATA => data.push(String::from_utf8(payload).unwrap()),
            PING => {
                pings += usize::from(data.len() >= accepted.len());
                socket.write_all(&frame(PING, 1, 0, &payload)).unwrap();
            }
            _ => {}
        }
    }
    assert!(data.len() == accepted.len() && data.iter().all(|header| header.contains("queryId")), "{data:?}");
}

#[test]
fn print_shows_protobuf_in_its_text_form() {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM s (n INT, name STRING, spot STRUCT<x INT>) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='PROTOBUF', PARTITIONS=1);
         INSERT INTO s VALUES (7, 'a\n  b', STRUCT(x := 1));",
    );
    let printed = server.cli(&["-e", "PRINT s FROM BEGINNING LIMIT 1;"]).success();
    assert_contains(&printed, "Value format: PROTOBUF\n");
    assert_contains(&printed, r#"value: N: 7 NAME: "a\n  b" SPOT { X: 1 }, partition: 0"#);
}
