//! Statements: their errors, their replay, and their order among servers.

use std::time::Duration;

use freshet_cluster::QueryStatus;
use freshet_engine::{Cause, ErrorKind};
use freshet_log::Record;
use freshet_session::Session;
use freshet_state::Database;
use freshet_types::PartitionId;
use serde_json::json;

use crate::harness::*;

fn with_stream() -> Server {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "2"));
    server
}

#[test]
fn an_error_points_into_the_script_and_nothing_before_it_runs() {
    let server = with_stream();
    let error = server.refusal(
        "CREATE STREAM copy AS SELECT k, g AS amount FROM s;\nCREATE STREAM big AS SELECT k, ammount FROM copy;",
    );
    let expected = "COPY has no column AMMOUNT (line 2, column 32)\n  |\n\
                    2 | CREATE STREAM big AS SELECT k, ammount FROM copy;\n  \
                    |                                ^^^^^^^ did you mean AMOUNT?";
    assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Invalid, expected));
    assert!(server.engine().catalog().find_source("COPY").is_none());
    assert_eq!(server.engine().log().describe_topic("COPY").unwrap(), None);
}

#[test]
fn no_statement_can_reach_an_internal_topic() {
    let server = with_stream();
    let with = "WITH (KAFKA_TOPIC='_freshet-default__command_topic', VALUE_FORMAT='JSON')";
    for statement in [format!("CREATE STREAM x {with} AS SELECT * FROM s;"), format!("CREATE STREAM x (a INT) {with};")]
    {
        assert!(server.refusal(&statement).message.contains("is Freshet's own"), "{statement}");
    }
}

#[test]
fn a_query_from_the_latest_record_misses_nothing_after_its_statement() {
    let mut server = with_stream();
    server.run("INSERT INTO s (k) VALUES (1); SET 'auto.offset.reset'='latest'; CREATE STREAM copy AS SELECT * FROM s; PAUSE ALL;");
    server.run("INSERT INTO s (k) VALUES (2);");
    server.restart();
    assert_eq!(server.outputs("COPY"), []);
    assert_eq!(server.queries()[0].status, Some(QueryStatus::Paused));
    server.run("RESUME ALL;");
    assert_eq!(server.outputs("COPY").into_iter().map(|row| row.key).collect::<Vec<_>>(), [json!(2)]);
}

#[test]
fn dropping_a_table_removes_its_query_topics_and_state() {
    let mut server = with_stream();
    let topics = server.engine().log().list_topics().unwrap();
    let create = "CREATE TABLE t AS SELECT g, COUNT(*) AS n FROM s GROUP BY g;";
    server.run(&format!("{create} INSERT INTO s (g) VALUES (1);"));
    assert_eq!(server.pull("SELECT * FROM t;"), ["1,1"]);
    assert!(server.refusal("DROP STREAM s;").message.contains("CTAS_T_0"));
    server.run("DROP TABLE t DELETE TOPIC;");
    assert_eq!(server.engine().log().list_topics().unwrap(), topics);
    server.restart();
    server.run(create);
    assert_eq!(server.pull("SELECT * FROM t;"), ["1,1"]);
    assert_eq!(server.queries()[0].id.0, "CTAS_T_1");
}

#[test]
fn replacing_a_query_keeps_its_state_and_offsets() {
    let mut server = with_stream();
    server.run(
        "CREATE TABLE t AS SELECT g, SUM(v) AS total FROM s WHERE v > 0 GROUP BY g; INSERT INTO s VALUES (1, 1, 5);",
    );
    server.engine().wait_until_idle();
    server.run("ALTER STREAM s ADD COLUMN extra STRING;");
    server.run(
        "CREATE OR REPLACE TABLE t AS SELECT g, SUM(v) AS total, -SUM(v) AS minus FROM s WHERE v > 10 GROUP BY g;",
    );
    server.run("INSERT INTO s VALUES (1, 1, 6); INSERT INTO s VALUES (1, 1, 20);");
    server.restart_without_local_state();
    assert_eq!(server.pull("SELECT * FROM t;"), ["1,25,-25"]);
    let error =
        server.refusal("CREATE OR REPLACE TABLE t AS SELECT g, MAX(v) AS total, -MAX(v) AS minus FROM s GROUP BY g;");
    assert!(error.message.contains("AGGREGATE SUM(V) would become AGGREGATE MAX(V)"), "{error}");
}

#[test]
fn a_bad_record_is_skipped_and_counted_with_its_place() {
    let server = with_stream();
    server.run("CREATE STREAM copy AS SELECT * FROM s;");
    let record = |value: &'static [u8]| (PartitionId(1), Record { value: Some(value), ..Record::default() });
    server
        .engine()
        .log()
        .append("s", &[record(b"{\"v\": 1}"), record(b"{\"v\": \"many\"}"), record(b"{\"v\": 3}")])
        .unwrap();
    assert_eq!(server.outputs("COPY").into_iter().map(|row| row.value["V"].clone()).collect::<Vec<_>>(), [1, 3]);
    let activity = server.queries().remove(0).activity;
    assert!(activity.skipped.contains(&(Cause::Undecodable, 1)));
    let [(Cause::Undecodable, example)] = &activity.examples[..] else { panic!("{:?}", activity.examples) };
    assert!(example.starts_with("topic s, partition 1, offset 1: the value cannot be read"));
}

#[test]
fn a_failing_query_stops_alone() {
    let server = with_stream();
    server.run("CREATE STREAM lenient AS SELECT * FROM s; SET 'ksql.fail.on.deserialization.error'='true'; CREATE STREAM strict AS SELECT * FROM s;");
    server
        .engine()
        .log()
        .append(
            "s",
            &[b"?".as_slice(), b"{}"].map(|value| (PartitionId(0), Record { value: Some(value), ..Record::default() })),
        )
        .unwrap();
    assert_eq!((server.outputs("LENIENT").len(), server.outputs("STRICT").len()), (1, 0));
    assert!(server.queries()[1].activity.failures[0].message.contains("topic s, partition 0, offset 0"));
}

#[test]
fn of_two_servers_that_create_one_name_one_wins() {
    let server = with_stream();
    let other = server.start_engine("second", Database::in_memory().unwrap());
    for round in 0..20 {
        let create = |engine: &freshet_engine::Engine, ty| {
            engine.execute(&format!("CREATE TYPE t{round} AS {ty};"), &mut Session::default()).is_ok()
        };
        let (first, second) = std::thread::scope(|scope| {
            let second = scope.spawn(|| create(&other, "STRING"));
            (create(server.engine(), "INT"), second.join().unwrap())
        });
        assert!(first != second, "round {round}");
    }
    let freshet_engine::Reply::Command(last) = server.run("CREATE TYPE last AS INT;") else {
        panic!("no command status")
    };
    other.wait_for_command(last.sequence, Duration::from_secs(60)).unwrap();
    assert_eq!(other.catalog(), server.engine().catalog());
}

#[test]
fn an_unreadable_command_makes_the_server_read_only() {
    let mut server = with_stream();
    let newer = Record { value: Some(b"{\"version\": 3}"), ..Record::default() };
    server.engine().log().append("_freshet-default__command_topic", &[(PartitionId(0), newer)]).unwrap();
    server.restart();
    assert!(server.engine().catalog().find_source("S").is_some());
    let error = server.refusal("DROP STREAM s;");
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains("format version 3"), "{error}");
}
