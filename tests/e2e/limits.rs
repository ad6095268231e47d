//! Each limit at its default, where that is practical: just within it, and far beyond it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Log, Server, assert_contains, run, wait_until};

const MB: usize = 1 << 20;
const NOTES: &str = "CREATE STREAM notes (text STRING) WITH (KAFKA_TOPIC='notes', VALUE_FORMAT='KAFKA', PARTITIONS=1);";

/// Loose enough for an unoptimized build on a busy machine. With no limit, each case would take gigabytes or hours.
const MEMORY_CAP: u64 = 200 << 20;
const TIME_CAP: Duration = Duration::from_secs(60);

fn start(settings: &[&str]) -> Server {
    let server = Server::with_settings(Log::Embedded, settings);
    server.ksql(NOTES);
    server
}

/// `attempt` returns the refusal, which must name `setting`.
#[track_caller]
fn assert_cheap_refusal(server: &Server, setting: &str, attempt: impl FnOnce() -> String) {
    let (memory, started) = (server.process.peak_memory(), Instant::now());
    assert_contains(&attempt(), setting);
    assert!(started.elapsed() < TIME_CAP, "the refusal took {:?}", started.elapsed());
    let growth = server.process.peak_memory().saturating_sub(memory);
    assert!(growth < MEMORY_CAP, "the refusal took {growth} bytes");
}

#[track_caller]
fn refusal(server: &Server, path: &str, body: &Value, status: u16) -> String {
    let response = server.request(Method::POST, path).json(body).send().unwrap();
    assert_eq!(response.status(), status);
    response.json::<Value>().unwrap()["message"].as_str().unwrap().to_owned()
}

fn connect(server: &Server) -> TcpStream {
    TcpStream::connect(server.url.trim_start_matches("http://")).unwrap()
}

/// What arrives before the server hangs up, perhaps with a reset.
fn read_all(mut socket: &TcpStream) -> String {
    let mut reply = Vec::new();
    let _ = socket.read_to_end(&mut reply);
    String::from_utf8_lossy(&reply).into_owned()
}

/// Sends 100 GB of spaces, for as long as the server reads.
fn flood(server: &Server, path: &str) -> String {
    let mut socket = &connect(server);
    write!(socket, "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000000000\r\n\r\n").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || while socket.write_all(&[b' '; 1 << 16]).is_ok() {});
        read_all(socket)
    })
}

#[test]
fn request_size() {
    let server = start(&[]);
    let body = |size: usize| r#"{"ksql": "SHOW STREAMS;"}"#.to_owned() + &" ".repeat(size - 25);
    assert_eq!(server.request(Method::POST, "/ksql").body(body(16 * MB)).send().unwrap().status(), 200);
    for path in ["/ksql", "/freshet/v1/topics/notes/records", "/inserts-stream"] {
        assert_cheap_refusal(&server, "16777216 bytes (freshet.limit.request.bytes)", || flood(&server, path));
    }
    let server = start(&["freshet.limit.request.bytes=1KB"]);
    let status = |size| server.request(Method::POST, "/ksql").body(body(size)).send().unwrap().status().as_u16();
    assert_eq!([status(1024), status(1025)], [200, 413]);
}

#[test]
fn statement_size() {
    let server = start(&[]);
    let query = |size: usize| format!("SELECT * FROM notes WHERE text = '{}';", "x".repeat(size - 36));
    assert_eq!(server.pull(&query(MB)), json!([]));
    server.ksql(&format!("INSERT INTO notes VALUES ('{}');", "x".repeat(MB - 30)).repeat(2));

    let list = format!("SELECT * FROM notes WHERE 1 IN ({}1);", "1,".repeat(7 * MB));
    let gigabytes = format!("SELECT '{}' FROM notes;", "${a}".repeat(1000));
    let cases = [
        json!({"ksql": query(MB + 1)}),
        json!({"ksql": list}),
        json!({"ksql": gigabytes, "sessionVariables": {"A": "x".repeat(8 * MB)}}),
    ];
    for (path, body) in cases.iter().flat_map(|body| [("/ksql", body), ("/query", body)]) {
        assert_cheap_refusal(&server, "1048576 (freshet.limit.statement.bytes)", || refusal(&server, path, body, 413));
    }
    let doubling = json!({"ksql": format!("DEFINE a='x'; {}", "DEFINE a='${a}${a}';".repeat(60))});
    assert_cheap_refusal(&server, "freshet.limit.statement.bytes", || refusal(&server, "/ksql", &doubling, 413));
}

#[test]
fn record_size() {
    let server = start(&[]);
    let produce = |server: &Server, size: usize| {
        run(&mut server.keyed("produce", "notes"), format!("k|{}", "x".repeat(size - 1)))
    };
    produce(&server, MB).success();
    assert_contains(&produce(&server, MB + 1).failure(), "1048576 (freshet.limit.record.bytes)");
    assert_cheap_refusal(&server, "freshet.limit.record.bytes", || {
        let rows = format!("{}\n{}", json!({"target": "notes"}), json!({"text": "x".repeat(15 * MB)}));
        server.request(Method::POST, "/inserts-stream").body(rows).send().unwrap().text().unwrap()
    });
    let insert = json!({"ksql": "INSERT INTO notes VALUES (LPAD('', 2000000, 'x'));"});
    assert_cheap_refusal(&server, "freshet.limit.record.bytes", || refusal(&server, "/ksql", &insert, 400));
    assert_eq!(server.consume("notes").lines().count(), 1);

    let server = start(&["freshet.limit.record.bytes=4MB"]);
    produce(&server, 4 * MB).success();
    assert_eq!(server.consume("notes").len(), 4 * MB + 2);
}

#[test]
fn open_queries() {
    let server = start(&["freshet.limit.open.queries=20"]);
    let (push, records) = ("SELECT * FROM notes EMIT CHANGES;", "/freshet/v1/topics/notes/records?follow=true");
    let mut open: Vec<_> = (1..20).map(|_| server.push(push, "latest")).collect();
    let follower = server.request(Method::GET, records).send().unwrap();
    assert_eq!(follower.status(), 200);
    assert_cheap_refusal(&server, "20 queries are open, which is the limit (freshet.limit.open.queries)", || {
        (0..2000).map(|_| refusal(&server, "/query", &json!({"ksql": push}), 429)).collect()
    });
    assert_eq!(server.request(Method::GET, records).send().unwrap().status(), 429);
    server.ksql("INSERT INTO notes VALUES ('still served');");
    assert_eq!(open[18].next_row()["columns"], json!(["still served"]));
    open.pop();
    wait_until("a place is free", || server.post("/query", "SELECT * FROM notes;").0 == 200);
}

#[test]
fn connections() {
    let server = Server::with_settings(Log::Embedded, &["freshet.limit.connections=20"]);
    let ask = |mut socket: &TcpStream| {
        let _ = socket.write_all(b"GET /info HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        read_all(socket)
    };
    let mut open: Vec<_> = (0..20).map(|_| connect(&server)).collect();
    assert_cheap_refusal(&server, "20 connections are open, which is the limit (freshet.limit.connections)", || {
        let replies: String = (0..2000).map(|_| ask(&connect(&server))).collect();
        assert!(!replies.contains("200 OK"));
        replies
    });
    assert_contains(&ask(&open.pop().unwrap()), "200 OK");
    wait_until("a place is free", || ask(&connect(&server)).contains("200 OK"));
}

#[test]
fn an_idle_connection_is_closed_and_a_quiet_query_is_not() {
    let server = start(&["ksql.idle.connection.timeout.seconds=1"]);
    let mut rows = server.push("SELECT * FROM notes EMIT CHANGES;", "latest");
    let mut socket = &connect(&server);
    socket.set_read_timeout(Some(TIME_CAP)).unwrap();
    socket.write_all(b"GET /info HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    socket.read_to_end(&mut Vec::new()).unwrap();
    server.produce("notes", "null|later");
    assert_eq!(rows.next_row()["columns"], json!(["later"]));
}

#[test]
fn record_nesting() {
    for (settings, limit) in [(&[][..], 1000), (&["freshet.limit.record.nesting=5000"], 5000)] {
        let server = start(settings);
        server.ksql(
            "CREATE STREAM deep (n INT, tree STRING) WITH (KAFKA_TOPIC='deep', VALUE_FORMAT='JSON', PARTITIONS=1);
             CREATE STREAM sizes AS SELECT n, LEN(tree) AS size FROM deep;",
        );
        let record =
            |depth: usize| format!("null|{{\"tree\":{}{},\"n\":{depth}}}\n", "[".repeat(depth), "]".repeat(depth));
        assert_cheap_refusal(
            &server,
            &format!("at most {limit} levels of nesting (freshet.limit.record.nesting)"),
            || {
                server.produce("deep", &[500_000, limit + 1, limit].map(record).concat());
                wait_until("only the last is through", || {
                    server.pull("SELECT * FROM sizes;") == json!([[limit, 2 * limit]])
                });
                server.process.stderr()
            },
        );
        assert_eq!(server.counter("skipped-undecodable"), 2);
    }
}

#[test]
fn struct_nesting() {
    let server = start(&[]);
    let create = |depth: usize| {
        let ty = format!("{}INT{}", "STRUCT<a ".repeat(depth), ">".repeat(depth));
        format!("CREATE STREAM deep (tree {ty}) WITH (KAFKA_TOPIC='deep', VALUE_FORMAT='JSON', PARTITIONS=1);")
    };
    assert_contains(&refusal(&server, "/ksql", &json!({"ksql": create(42)}), 400), "about 40 levels of STRUCT");
    server.ksql(&format!("{} CREATE STREAM copied AS SELECT * FROM deep;", create(38)));
}

#[test]
fn function_output() {
    for (settings, limit) in [(&[][..], 16 * MB), (&["freshet.limit.function.output.bytes=2KB"], 2048)] {
        let server = start(settings);
        server.ksql("INSERT INTO notes VALUES ('x');");
        let value_of = |expression: &str| server.pull(&format!("SELECT {expression} FROM notes;"))[0][0].clone();
        let padded = |size: usize| format!("LEN(LPAD('', {size}, LPAD('', 1000, text)))");
        assert_eq!(value_of(&padded(limit)), limit);
        for call in
            [padded(limit + 1), padded(2_000_000_000), "ARRAY_LENGTH(GENERATE_SERIES(LEN(text), 2000000000))".into()]
        {
            assert_cheap_refusal(&server, "freshet.limit.function.output.bytes", || {
                let earlier = server.process.stderr().len();
                assert_eq!(value_of(&call), Value::Null);
                wait_until("the query logs why", || server.process.stderr().len() > earlier);
                server.process.stderr().split_off(earlier)
            });
        }
    }
}

#[test]
fn hopping_windows_and_a_stored_query_outlives_a_lower_limit() {
    let mut server = Server::start(Log::Embedded);
    server.ksql(&NOTES.replace("'KAFKA'", "'JSON'"));
    let create = |name: &str, windows: u64| {
        let window = format!("WINDOW HOPPING (SIZE {windows} SECONDS, ADVANCE BY 1 SECOND)");
        format!("CREATE TABLE {name} AS SELECT text, COUNT(*) AS n FROM notes {window} GROUP BY text;")
    };
    server.ksql(&format!("{} DROP TABLE most; {}", create("most", 100_000), create("few", 3)));
    for windows in [100_001, 1_000_000_000_000] {
        let body = json!({"ksql": create("more", windows)});
        assert_cheap_refusal(&server, "100000 windows (freshet.limit.hopping.windows)", || {
            refusal(&server, "/ksql", &body, 400)
        });
    }
    server.shut_down();
    server.set("freshet.limit.hopping.windows=2");
    server.start_again();
    assert_contains(&refusal(&server, "/ksql", &json!({"ksql": create("more", 3)}), 400), "more than 2 windows");
    server.ksql("INSERT INTO notes VALUES ('a');");
    wait_until("it is in three windows", || server.pull("SELECT n FROM few;") == json!([[1], [1], [1]]));
}

#[test]
fn sql_nesting_is_safe_at_its_ceiling_and_stored_queries_outlive_a_lower_limit() {
    let calls = |depth: usize| format!("{}n{}", "ABS(".repeat(depth - 1), ")".repeat(depth - 1));
    let chain = |length: usize| format!("n{}", " + n".repeat(length - 1));
    let ceilings = ["freshet.limit.sql.nesting=128", "freshet.limit.sql.operations=500"];
    for (settings, nesting, height) in [(&[][..], 64, 200), (&ceilings, 128, 500)] {
        let mut server = Server::with_settings(Log::Embedded, settings);
        let subqueries = (nesting - 1) / 3;
        server.ksql(&format!(
            "CREATE STREAM numbers (n INT) WITH (KAFKA_TOPIC='numbers', VALUE_FORMAT='JSON', PARTITIONS=1);
             CREATE STREAM inner_most AS {}SELECT n FROM numbers{};
             CREATE STREAM deep AS SELECT {} AS a, {} AS b FROM inner_most;",
            "SELECT n FROM (".repeat(subqueries),
            ") s".repeat(subqueries),
            calls(nesting),
            chain(height),
        ));
        let deep_type = format!("{}INT{}", "STRUCT<f ".repeat(nesting - 2), ">".repeat(nesting - 2));
        assert_eq!(server.pull(&format!("SELECT CAST(NULL AS {deep_type}) FROM numbers;")), json!([]));
        let cases = [
            (calls(nesting + 1), "freshet.limit.sql.nesting"),
            (calls(100_000), "freshet.limit.sql.nesting"),
            (chain(height + 1), "freshet.limit.sql.operations"),
            (chain(200_000), "freshet.limit.sql.operations"),
            ("(".repeat(500_000), "freshet.limit.sql.operations"),
        ];
        for (expression, setting) in cases {
            let body = json!({"ksql": format!("SELECT {expression} FROM numbers;")});
            assert_cheap_refusal(&server, setting, || refusal(&server, "/query", &body, 400));
        }
        server.shut_down();
        server.set("freshet.limit.sql.nesting=8");
        server.set("freshet.limit.sql.operations=8");
        server.start_again();
        server.ksql("INSERT INTO numbers VALUES (-1);");
        wait_until("the stored query runs", || server.pull("SELECT * FROM deep;") == json!([[1, -(height as i64)]]));
    }
}
