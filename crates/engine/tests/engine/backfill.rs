//! `CREATE OR REPLACE ... WITH (BACKFILL = ...)`, and changes of columns.

use freshet_engine::ApplyOptions;
use freshet_log::{Log, TopicPartition};
use freshet_session::Session;
use freshet_types::{Offset, PartitionId, Timestamp};
use serde_json::json;

use crate::harness::{Input, Server, declare, wait_until};

fn server_with(queries: &str) -> Server {
    let server = Server::new();
    server.run(&[declare("STREAM", "s"), declare("TABLE", "t"), queries.to_owned()].concat().replace("{P}", "3"));
    server
}

/// Each is K, G and V, a second apart from `first`.
fn write(server: &Server, first: i64, rows: impl IntoIterator<Item = [i64; 3]>) {
    let input = |(at, [k, g, v]): (i64, [i64; 3])| Input {
        topic: "s",
        key: k.into(),
        value: json!({"G": g, "V": v}),
        time: first + at * 1000,
    };
    server.write_to(0, &Vec::from_iter((0..).zip(rows).map(input)));
    server.engine().wait_until_idle();
}

fn wait_for_swaps(server: &Server) {
    wait_until("every backfill is over", || server.queries().iter().all(|query| query.backfill.is_none()));
}

fn internal_topics(server: &Server, query: &str) -> Vec<String> {
    let names = server.log.list_topics().unwrap().into_iter().map(|topic| topic.name);
    names.filter(|name| name.contains(query)).collect()
}

#[test]
fn a_table_gets_only_the_rows_that_differ_and_the_old_version_is_deleted() {
    let mut server = server_with("CREATE TABLE c AS SELECT g, SUM(v) AS v FROM s GROUP BY g;");
    write(&server, 0, [[1, 1, 5], [2, 2, 5], [3, 2, -1], [4, 3, -2], [5, 4, 7]]);
    let (before, old_topics) = (server.outputs("C").len(), internal_topics(&server, "CTAS_C"));
    server
        .run("CREATE OR REPLACE TABLE c WITH (BACKFILL='ALL') AS SELECT g, SUM(v) AS v FROM s WHERE v > 0 GROUP BY g;");
    wait_for_swaps(&server);
    assert_eq!(server.outputs("C").len(), before + 2, "one row has changed, and one is gone");
    assert_eq!(server.pull("SELECT * FROM c;"), ["1,5", "2,5", "4,7"]);
    wait_until("only the new version's topics are left", || {
        let left = internal_topics(&server, "CTAS_C");
        left.len() == old_topics.len() && left.iter().all(|topic| !old_topics.contains(topic))
    });

    server.restart_without_local_state();
    write(&server, 9000, [[6, 2, 1], [7, 3, -9]]);
    assert_eq!(Vec::from_iter(server.table("C").into_values()), [5, 6, 7].map(|v| json!({"V": v})));
}

#[test]
fn a_length_limits_the_history_of_streams_and_not_of_tables() {
    let server = server_with("CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;");
    server.write_to(0, &[Input { topic: "t", key: 1.into(), value: json!({"V": 10}), time: 0 }]);
    write(&server, 1000, [[1, 0, 0], [2, 0, 0]]);
    write(&server, Timestamp::now().0 - 60_000, [[1, 0, 0], [1, 0, 0]]);
    let replace = |history: &str| {
        server.run(&format!(
            "CREATE OR REPLACE TABLE c WITH (BACKFILL='{history}') AS
               SELECT s.k AS k, SUM(t.v) AS {} FROM s JOIN t ON s.k = t.k GROUP BY s.k;",
            if history == "none" { "later" } else { "recent" }
        ));
        wait_for_swaps(&server);
    };
    replace("1 hour");
    assert_eq!(server.pull("SELECT k, recent FROM c;"), ["1,20"]);
    replace("none");
    assert_eq!(server.table("C").len(), 0);
    write(&server, Timestamp::now().0, [[1, 0, 0]]);
    assert_eq!(server.pull("SELECT k, later FROM c;"), ["1,10"]);
}

#[test]
fn a_stream_goes_on_from_the_next_row_with_state_from_its_history() {
    let server = server_with("CREATE STREAM b AS SELECT * FROM s; CREATE STREAM c AS SELECT k, v FROM b;");
    write(&server, 0, [[1, 0, 5], [2, 0, 6]]);
    server.run(
        "CREATE OR REPLACE STREAM c WITH (BACKFILL='ALL') AS SELECT k, LAG(v) OVER (PARTITION BY g) AS w, v FROM b;",
    );
    wait_for_swaps(&server);
    write(&server, 5000, [[3, 0, 7]]);
    let written =
        Vec::from_iter(server.outputs("C").into_iter().map(|row| (row.value["V"].as_i64(), row.value["W"].as_i64())));
    assert_eq!(
        std::collections::BTreeSet::from_iter(written.clone()),
        [(Some(5), None), (Some(6), None), (Some(7), Some(6))].into()
    );
    assert_eq!(written.len(), 3);
}

#[test]
fn rows_that_wait_for_the_wall_clock_are_there_at_the_swap() {
    let server = server_with("CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;");
    write(&server, 0, [[1, 0, 5], [1, 0, 6]]);
    server.run(
        "CREATE OR REPLACE TABLE c WITH (BACKFILL='ALL') AS SELECT k, COUNT(*) * 2 AS n FROM s GROUP BY k EMIT CHANGES EVERY 1 HOUR;",
    );
    wait_for_swaps(&server);
    assert_eq!(Vec::from_iter(server.table("C").into_values()), [json!({"N": 4})]);
}

#[test]
fn readers_follow_a_change_of_windows() {
    let windows =
        |size: u32| format!("SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE {size} SECONDS) GROUP BY k");
    let server = server_with(&format!(
        "CREATE TABLE c AS {}; CREATE TABLE d AS SELECT WINDOWEND AS ends, SUM(n) AS n FROM c GROUP BY WINDOWEND; CREATE TABLE e AS SELECT * FROM d WHERE n > 0;",
        windows(2)
    ));
    write(&server, 0, [[1, 0, 0]; 5]);
    server.run(&format!("CREATE OR REPLACE TABLE c WITH (BACKFILL='ALL') AS {};", windows(3)));
    wait_until("the last reader has the new windows", || server.pull("SELECT * FROM e;") == ["3000,3", "6000,2"]);
    wait_for_swaps(&server);
    assert_eq!(server.table("E").len(), 2);
    let sessions = "CREATE OR REPLACE TABLE c WITH (BACKFILL='ALL') AS SELECT k, COUNT(*) AS n FROM s WINDOW SESSION (1 SECOND) GROUP BY k;";
    assert!(server.refusal(sessions).message.contains("could not read its new windows"));
}

#[test]
fn a_backfill_outlasts_a_restart_and_its_cancellation_leaves_the_old_version_alone() {
    let mut server = server_with("CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;");
    write(&server, 0, [[1, 0, 5], [1, 0, 6]]);
    let (before, topics) = (server.outputs("C"), internal_topics(&server, "CTAS_C"));
    let replace = "CREATE OR REPLACE TABLE c WITH (BACKFILL='ALL') AS SELECT k, CAST(SUM(v) AS BIGINT) AS total FROM s GROUP BY k;";
    server.run(&format!("PAUSE ALL; {replace}"));
    server.restart();
    wait_until("its progress shows", || {
        server.queries()[0].backfill.as_ref().unwrap().progress.is_some_and(|it| it.left == 2)
    });
    for (statement, refusal) in [
        ("CREATE OR REPLACE TABLE c AS SELECT k, COUNT(*) AS n FROM s WHERE v > 0 GROUP BY k;", "CANCEL BACKFILL"),
        ("CREATE TABLE d AS SELECT k, n FROM c;", "a backfill is replacing C"),
    ] {
        assert!(server.refusal(statement).message.contains(refusal), "{statement}");
    }
    server.run("ALTER QUERY CTAS_C_0 CANCEL BACKFILL; RESUME ALL;");
    assert_eq!((server.outputs("C"), internal_topics(&server, "CTAS_C")), (before, topics));

    server.run(&format!("PAUSE ALL; {replace}"));
    server.restart_without_local_state();
    server.run("RESUME ALL;");
    wait_for_swaps(&server);
    assert_eq!(server.pull("SELECT k, total FROM c;"), ["1,11"]);
    let freshet_engine::Reply::Command(again) = server.run(replace) else { panic!("it is a command") };
    assert!(!again.changed, "{}", again.message);
}

#[test]
fn a_refusal_shows_the_statement_that_works_or_what_is_missing() {
    let server = server_with("CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;");
    write(&server, 0, [[1, 0, 5]; 3]);
    let message =
        server.refusal("CREATE OR REPLACE TABLE c AS SELECT k, COUNT(*) AS n, MAX(v) AS v FROM s GROUP BY k;").message;
    server.run(&format!("{};", message[message.rfind("CREATE OR").unwrap()..].trim_end().trim_end_matches(';')));
    wait_for_swaps(&server);
    assert_eq!(server.pull("SELECT * FROM c;"), ["1,3,5"]);

    let replace =
        |select: &str| server.refusal(&format!("CREATE OR REPLACE TABLE c WITH (BACKFILL='ALL') AS {select};")).message;
    assert!(replace("SELECT g, COUNT(*) AS n FROM s GROUP BY g").contains("key columns"));
    let partition = TopicPartition::new("s", freshet_log::partition_for(b"1", 3));
    server.log.trim(&partition, Offset(2)).unwrap();
    let message = replace("SELECT k, MIN(v) AS v FROM s GROUP BY k");
    let PartitionId(number) = partition.partition;
    assert!(message.contains(&format!("offsets 0 to 1 of partition {number} of topic 's'")), "{message}");
}

#[test]
fn columns_and_fields_are_added_anywhere_and_dropped_if_nothing_uses_them() {
    let server = Server::new();
    let declare = |columns: &str| {
        format!("CREATE OR REPLACE STREAM p ({columns}) WITH (KAFKA_TOPIC='p', VALUE_FORMAT='JSON', PARTITIONS=2);")
    };
    server.run("CREATE TYPE place AS STRUCT<street STRING, town STRING>;");
    server.run(&declare("a INT, at place, z INT"));
    server.run("CREATE STREAM towns AS SELECT at->town AS town, z FROM p; CREATE VIEW firsts AS SELECT a FROM p;");
    server.run("CREATE OR REPLACE TYPE place AS STRUCT<zip INT, town STRING>;");
    server.run(&declare("first INT, a INT, at place, middle INT, z INT"));
    server.run("INSERT INTO p (at, z) VALUES (STRUCT(zip := 7, town := 'Bodø'), 1);");
    server.engine().wait_until_idle();
    server.run("CREATE OR REPLACE STREAM towns AS SELECT at->zip AS zip, at->town AS town, z FROM p;");
    server.run("INSERT INTO p (at, z) VALUES (STRUCT(zip := 8, town := 'Moss'), 2);");
    assert_eq!(server.pull("SELECT * FROM towns;"), [r#"8,"Moss",2"#, r#"null,"Bodø",1"#]);
    for (columns, refusal) in [
        ("a INT, at STRUCT<zip INT>, z INT", "the query CSAS_TOWNS_0 uses AT->TOWN"),
        ("a INT, at place", "the query CSAS_TOWNS_0 uses Z"),
        ("at place, z INT", "the view FIRSTS uses A"),
        ("a INT, z INT, at place", "moved: Z"),
    ] {
        let message = server.refusal(&declare(columns)).message;
        assert!(message.contains(refusal), "{message}");
    }
    let delimited = |columns: &str| declare(columns).replace(" p ", " d ").replace("JSON", "DELIMITED");
    server.run(&delimited("a INT, z INT"));
    assert!(server.refusal(&delimited("a INT, b INT, z INT")).message.contains("only be added at the end"));
}

#[test]
fn apply_waits_for_a_backfill_that_a_later_step_needs() {
    let file = |more: &str, with: &str, read: &str| {
        format!(
            "{}CREATE TABLE c {with} AS SELECT k, COUNT(*) AS n{more} FROM s GROUP BY k; CREATE TABLE d {with} AS SELECT k, {read} FROM c;",
            declare("STREAM", "s").replace("{P}", "3")
        )
    };
    let server = Server::new();
    let apply = |file: &str| {
        let steps = server.engine().apply(file, &Session::default(), ApplyOptions::default()).unwrap();
        Vec::from_iter(steps.iter().map(ToString::to_string))
    };
    apply(&file("", "", "n"));
    write(&server, 0, [[1, 0, 5], [1, 0, 6]]);
    let changed = file(", SUM(v) AS v", "WITH (BACKFILL='ALL')", "v");
    assert_eq!(apply(&changed), ["backfill table C", "backfill table D"]);
    assert_eq!(apply(&changed), [""; 0]);
    wait_for_swaps(&server);
    assert_eq!((server.pull("SELECT * FROM d;"), apply(&changed).len()), (vec!["1,11".to_owned()], 0));
}
