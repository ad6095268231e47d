//! Replacing and dropping what other queries use.

use serde_json::{Value, json};

use crate::harness::{Log, Server, assert_contains, assert_refused, wait_for_rows, wait_until};

on_both_logs!(a_replaced_sources_properties_reach_its_readers, cascade_drops_what_is_made_from_a_source);

fn message(reply: &Value) -> &str {
    reply.as_array().unwrap().last().unwrap()["commandStatus"]["message"].as_str().unwrap()
}

fn names(server: &Server, listing: &str, field: &str) -> Vec<String> {
    let reply = server.ksql(&format!("SHOW {listing};"));
    reply[0][listing].as_array().unwrap().iter().map(|one| one[field].as_str().unwrap().to_owned()).collect()
}

fn a_replaced_sources_properties_reach_its_readers(log: Log) {
    let mut server = Server::start(log);
    let declare = |more: &str| {
        format!(
            "CREATE OR REPLACE STREAM crates (id STRING KEY, n INT)
               WITH (KAFKA_TOPIC='crates', VALUE_FORMAT='JSON', PARTITIONS=3{more});"
        )
    };
    server.ksql(&declare(""));
    let sums = "SET 'commit.interval.ms'='30';
                CREATE OR REPLACE TABLE crate_sums AS SELECT id, SUM(n) AS n FROM crates GROUP BY id;";
    server.ksql(sums);
    server.produce("crates", "a|{\"N\":1}\n");
    wait_for_rows(&server, "SELECT n FROM crate_sums;", json!([[1]]));

    let reply = server.ksql(&declare(", DEAD_LETTER_TOPIC='crates-dead'"));
    assert_eq!(reply[0]["commandStatus"]["queryId"], Value::Null);
    server.produce("crates", "a|broken\na|{\"N\":2}\n");
    wait_for_rows(&server, "SELECT n FROM crate_sums;", json!([[3]]));
    wait_until("the dead letter is there", || server.consume("crates-dead") == "a|broken\n");

    // The reader has kept its own settings, also after a replay of the commands.
    server.shut_down();
    server.start_again();
    assert_contains(message(&server.ksql(sums)), "Nothing to do");
}

#[test]
fn a_statement_that_changes_nothing_writes_no_command_and_restarts_no_query() {
    let server = Server::start(Log::Embedded);
    let created = server.ksql(
        "CREATE STREAM s (id INT KEY, n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE FUNCTION twice(x INT) RETURNS INT RETURN x * 2;
         CREATE TABLE t AS SELECT id, COUNT(*) AS n FROM s WHERE twice(n) > 0 GROUP BY id;
         INSERT INTO s VALUES (1, 1);",
    );
    wait_for_rows(&server, "SELECT n FROM t;", json!([[1]]));
    let replace = "create or replace table t as select id, count(*) n from s where twice(n) > 0 group by id;";
    for sql in [
        "create or replace stream s (id int key, n int) with (value_format='json', kafka_topic='s');",
        "CREATE OR REPLACE FUNCTION twice(x INT) RETURNS INT RETURN x*2;",
        replace,
        &format!("SET 'auto.offset.reset'='earliest'; {replace}"),
        "RESUME ALL;",
    ] {
        let reply = server.ksql(sql);
        assert_contains(message(&reply), "Nothing to do");
        assert_eq!(reply[0]["commandSequenceNumber"], created[2]["commandSequenceNumber"], "{sql}");
    }
    assert!(server.counter("records-read") > 0, "a restart would have cleared the counters");
    assert_contains(message(&server.ksql(&format!("SET 'commit.interval.ms'='7'; {replace}"))), "Created query");
}

#[test]
fn a_table_on_a_topic_that_still_has_rows_says_so() {
    let server = Server::start(Log::Embedded);
    server.ksql("CREATE STREAM s (id INT KEY, n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=2);");
    let create = "CREATE TABLE t AS SELECT id, COUNT(*) AS n FROM s GROUP BY id;";
    assert_eq!(server.ksql(create)[0]["warnings"], json!([]));
    assert_eq!(server.ksql(&format!("DROP TABLE t; {create}"))[1]["warnings"], json!([]));
    server.ksql("INSERT INTO s VALUES (1, 1);");
    wait_until("the row is written", || !server.consume("T").is_empty());
    assert_contains(&server.cli(&["-e", &format!("DROP TABLE t; {create}")]).stderr, "the topic T still has rows");
}

fn cascade_drops_what_is_made_from_a_source(log: Log) {
    let mut server = Server::start(log);
    server.ksql(
        "CREATE STREAM root (id INT KEY, n INT) WITH (KAFKA_TOPIC='cascade-root', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE STREAM kept (id INT KEY, n INT) WITH (KAFKA_TOPIC='cascade-kept', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE STREAM branch WITH (KAFKA_TOPIC='cascade-branch') AS SELECT * FROM root;
         CREATE TABLE leaf WITH (KAFKA_TOPIC='cascade-leaf') AS SELECT id, COUNT(*) AS n FROM branch GROUP BY id;
         INSERT INTO kept WITH (QUERY_ID='feed') SELECT * FROM branch;",
    );
    assert_refused(&server, "DROP STREAM root;", "add CASCADE");
    assert_eq!(
        message(&server.ksql("DROP STREAM root DELETE TOPIC CASCADE;")),
        "Source `ROOT` (topic: cascade-root) was dropped. Also dropped: `BRANCH`, `LEAF`. \
         Terminated: CSAS_BRANCH_0, CTAS_LEAF_1, FEED."
    );
    server.shut_down();
    server.start_again();
    assert_eq!(names(&server, "streams", "name"), ["KEPT"]);
    assert_eq!((names(&server, "tables", "name").len(), server.open_queries()), (0, 0));
    let mut topics = names(&server, "topics", "name");
    topics.retain(|topic| topic.starts_with("cascade-"));
    assert_eq!(topics, ["cascade-branch", "cascade-kept", "cascade-leaf"]);
}
