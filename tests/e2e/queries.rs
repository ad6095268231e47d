//! Push and pull queries through `POST /query`.

use serde_json::json;

use crate::harness::{Log, Server, assert_contains, wait_until};

on_both_logs!(a_push_query_streams_new_rows_to_its_limit, a_table_is_pushed_with_tombstones_and_pulled_by_key);

fn with_orders(log: Log, topic: &str) -> Server {
    let server = Server::start(log);
    server.ksql(&format!(
        "CREATE STREAM orders (id STRING KEY, amount INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=2);"
    ));
    server
}

fn open_queries(server: &Server) -> usize {
    server.ksql("SHOW QUERIES;")[0]["queries"].as_array().unwrap().len()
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
    assert_eq!(open_queries(&server), 1);
    drop(rows);
    wait_until("the query is gone", || open_queries(&server) == 0);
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
