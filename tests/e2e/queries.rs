//! Push and pull queries through `POST /query`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Log, Server, assert_contains, wait_until};

on_both_logs!(
    a_push_query_streams_new_rows_to_its_limit,
    a_table_is_pushed_with_tombstones_and_pulled_by_key,
    a_client_behind_the_shared_reader_catches_up_and_misses_nothing,
    push_queries_leave_no_topic_or_group
);

fn with_orders(log: Log, topic: &str) -> Server {
    let server = Server::start(log);
    server.ksql(&format!(
        "CREATE STREAM orders (id STRING KEY, amount INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=2);"
    ));
    server
}

fn a_push_query_streams_new_rows_to_its_limit(log: Log) {
    let server = with_orders(log, "pushed_orders");
    server.ksql("INSERT INTO orders VALUES ('old', 1);");
    let mut rows = server.push("SELECT id, amount * 2 AS twice FROM orders EMIT CHANGES LIMIT 2;", "latest");
    assert_eq!(rows.header["schema"], "`ID` STRING, `TWICE` INTEGER");
    for (id, amount) in [("a", 2), ("b", 3)] {
        server.ksql(&format!("INSERT INTO orders VALUES ('{id}', {amount});"));
        assert_eq!(rows.next_row(), json!({"columns": [id, amount * 2]}));
    }
    assert_eq!(rows.next_message(), json!({"finalMessage": "Limit Reached"}));

    let (_, whole) = server.post("/query", "SELECT amount FROM orders WHERE id = 'old';");
    assert_eq!(
        whole.as_array().unwrap()[1..],
        [json!({"row": {"columns": [1]}}), json!({"finalMessage": "Query Completed"})]
    );
}

fn a_table_is_pushed_with_tombstones_and_pulled_by_key(log: Log) {
    let server = with_orders(log, "summed_orders");
    server.ksql(
        "CREATE TABLE in_credit AS SELECT id, SUM(amount) AS total FROM orders GROUP BY id HAVING SUM(amount) > 0;",
    );
    let mut rows = server.push("SELECT * FROM in_credit EMIT CHANGES;", "earliest");
    let steps = [
        ("'a', 5", json!({"columns": ["a", 5]})),
        ("'b', 7", json!({"columns": ["b", 7]})),
        ("'a', -5", json!({"columns": ["a", null], "tombstone": true})),
    ];
    for (values, row) in steps {
        server.ksql(&format!("INSERT INTO orders VALUES ({values});"));
        assert_eq!(rows.next_row(), row);
    }
    wait_until("the table has the last change", || server.pull("SELECT * FROM in_credit;") == json!([["b", 7]]));
    let (_, reply) = server.post("/query", "SELECT * FROM in_credit WHERE id = 'b';");
    assert_eq!(reply[0]["header"]["schema"], "`ID` STRING KEY, `TOTAL` INTEGER");
    assert_eq!(reply.as_array().unwrap()[1..], [json!({"row": {"columns": ["b", 7]}})]);
    assert_eq!(server.pull("SELECT * FROM in_credit WHERE id = 'a';"), json!([]));
}

#[test]
fn values_have_ksqldbs_json_forms() {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM s (d DECIMAL(4, 2), t TIMESTAMP, b BYTES, m MAP<STRING, ARRAY<INT>>, p STRUCT<x DOUBLE>)
           WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);",
    );
    server.produce("s", r#"null|{"d": 1.5, "t": 1000, "b": "IQ==", "m": {"k": [1, null]}, "p": {"x": 2}}"#);
    let expected = r#"[[1.50,"1970-01-01T00:00:01.000","IQ==",{"k":[1,null]},{"X":2.0}]]"#;
    assert_eq!(server.pull("SELECT * FROM s;").to_string(), expected);
}

#[test]
fn a_push_query_ends_when_its_client_goes() {
    let server = with_orders(Log::Embedded, "orders");
    let rows = server.push("SELECT * FROM orders EMIT CHANGES;", "latest");
    assert_eq!(server.open_queries(), 1);
    drop(rows);
    wait_until("the query is gone", || server.open_queries() == 0);
}

#[test]
fn a_client_is_told_when_its_query_is_terminated_or_the_server_stops() {
    let mut server = with_orders(Log::Embedded, "orders");
    let [mut first, mut second] = [(); 2].map(|()| server.push("SELECT * FROM orders EMIT CHANGES;", "latest"));
    server.ksql(&format!("TERMINATE {};", first.header["queryId"].as_str().unwrap()));
    assert_eq!(first.next_message(), json!({"finalMessage": "Query Completed"}));
    server.shut_down();
    assert_contains(&second.next_message()["errorMessage"]["message"].to_string(), "shutting down");
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody_and_loses_nothing() {
    const ROWS: usize = 10_000;
    let server = with_orders(Log::Embedded, "orders");
    // Far more bytes than the sockets between us can hold.
    let mut stalled = server.push("SELECT amount, RPAD(id, 4000, '.') FROM orders EMIT CHANGES;", "latest");
    let mut reading = server.push("SELECT amount FROM orders EMIT CHANGES;", "latest");
    server.produce("orders", &(0..ROWS).map(|amount| format!("k|{{\"amount\":{amount}}}\n")).collect::<String>());
    for rows in [&mut reading, &mut stalled] {
        (0..ROWS).for_each(|amount| assert_eq!(rows.next_row()["columns"][0], amount));
    }
}

#[test]
fn a_client_that_stays_stalled_loses_its_query_and_is_told() {
    let server = Server::with_settings(Log::Embedded, &["freshet.client.stall.timeout.ms=200"]);
    server.ksql(
        "CREATE SOURCE TABLE t (id STRING PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=1);",
    );
    server.produce("t", &(0..10_000).map(|key| format!("{key}|{{}}\n")).collect::<String>());
    wait_until("the table is full", || server.pull("SELECT COUNT(*) FROM t;") == json!([[10_000]]));
    // Far more bytes than the sockets between us can hold.
    let select = "SELECT RPAD(id, 4000, '.') FROM t";
    let pulling = server.request(Method::POST, "/query").json(&json!({"ksql": select})).send().unwrap();
    let pushing =
        server.request(Method::POST, "/query").json(&json!({"ksql": format!("{select} EMIT CHANGES")})).send();
    wait_until("both are given up", || server.process.stderr().matches("read nothing").count() == 2);
    wait_until("the push query is gone", || server.open_queries() == 1);
    for reply in [pulling, pushing.unwrap()] {
        let messages: Vec<Value> = reply.json().unwrap();
        let error = &messages.last().unwrap()["errorMessage"];
        assert_eq!(error["error_code"], 40800);
        assert_contains(error["message"].as_str().unwrap(), "freshet.client.stall.timeout.ms");
    }
}

fn a_client_behind_the_shared_reader_catches_up_and_misses_nothing(log: Log) {
    // Together more than the shared reader keeps.
    const ROWS: usize = 6000;
    let server = with_orders(log, "shared_orders");
    let [mut behind, mut ahead] =
        ["id", "1"].map(|more| server.push(&format!("SELECT amount, {more} FROM orders EMIT CHANGES;"), "latest"));
    assert!(behind.header["queryId"].as_str().unwrap().starts_with("SCALABLE_PUSH_QUERY"));
    let write = |amounts: std::ops::Range<usize>| {
        server.produce(
            "shared_orders",
            &amounts.map(|amount| format!("{:8000}|{{\"amount\":{amount}}}\n", 0)).collect::<String>(),
        );
    };
    for amounts in [0..ROWS, ROWS..ROWS + 10] {
        write(amounts.clone());
        for rows in [&mut ahead, &mut behind] {
            amounts.clone().for_each(|amount| assert_eq!(rows.next_row()["columns"][0], amount));
        }
    }
}

fn push_queries_leave_no_topic_or_group(log: Log) {
    let server = with_orders(log, "unmarked_orders");
    let service = server.ksql("SHOW PROPERTIES;")[0]["properties"].as_array().unwrap().clone();
    let service = service.iter().find(|one| one["name"] == "ksql.service.id").unwrap()["value"].as_str().unwrap();
    let mut rows = server.push("SELECT amount, COUNT(*) FROM orders GROUP BY amount EMIT CHANGES;", "earliest");
    server.ksql("INSERT INTO orders VALUES ('a', 5);");
    assert_eq!(rows.next_row(), json!({"columns": [5, 1]}));
    let topics = server.ksql("SHOW ALL TOPICS EXTENDED;")[0]["topics"].as_array().unwrap().clone();
    let names = topics.iter().map(|topic| topic["name"].as_str().unwrap());
    let own: Vec<_> = names.filter(|name| name.contains(service) && !name.ends_with("_servers")).collect();
    assert_eq!(own, ["assignments", "checkpoints", "command_topic"].map(|name| format!("_freshet-{service}_{name}")));
    assert_eq!(topics.iter().find(|topic| topic["name"] == "unmarked_orders").unwrap()["consumerGroupCount"], 0);
}
