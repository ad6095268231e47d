//! What holds a watermark back, and what does not.

use freshet_engine::Cause;
use freshet_types::{PartitionId, Timestamp};
use serde_json::{Value as Json, json};

use crate::harness::{Input, Server, declare, wait_until};

fn server(script: &str) -> Server {
    let server = Server::new();
    server.run(&[&declare("STREAM", "s"), &declare("STREAM", "u"), script].concat().replace("{P}", "4"));
    server
}

fn row(topic: &'static str, key: impl Into<Json>, v: i64, time: i64) -> Input {
    Input { topic, key: key.into(), value: json!({"G": 1, "V": v}), time }
}

fn query_of(server: &Server, name: &str) -> String {
    let mut ids = server.queries().into_iter().map(|query| query.id.to_string());
    ids.find(|id| id.contains(&format!("_{name}_"))).unwrap()
}

fn count(server: &Server, cause: Cause) -> u64 {
    let counts = server.queries().into_iter().flat_map(|query| query.activity.skipped);
    counts.filter(|(own, _)| *own == cause).map(|(_, count)| count).sum()
}

#[test]
fn a_paused_query_holds_a_join_back_only_while_it_has_records_to_read() {
    let server = server(
        "CREATE TABLE latest AS SELECT k, LATEST_BY_OFFSET(v) AS v FROM u GROUP BY k;
         CREATE STREAM joined AS SELECT s.k AS k, l.v AS v FROM s LEFT JOIN latest l ON s.k = l.k;",
    );
    let (upstream, downstream) = (query_of(&server, "LATEST"), query_of(&server, "JOINED"));
    server.write_to(0, &[row("u", 1, 10, 1000)]);
    server.engine().wait_until_idle();
    server.run(&format!("PAUSE {upstream};"));
    server.write_to(0, &[row("s", 1, 0, 2000)]);
    assert_eq!(server.stream("JOINED"), [r#"1 {"V":10}"#]);

    server.write_to(0, &[row("u", 1, 20, 3000), row("s", 1, 0, 4000)]);
    wait_until("the paused query is named", || {
        let joined = server.queries().into_iter().find(|query| query.id.0 == downstream).unwrap();
        joined.hosts.iter().flat_map(|host| &host.tasks).any(|(task, _)| task.held_back_by.as_ref() == Some(&upstream))
    });
    assert_eq!(server.stream("JOINED").len(), 1);
    server.run(&format!("RESUME {upstream};"));
    assert_eq!(server.stream("JOINED"), [r#"1 {"V":10}"#, r#"1 {"V":20}"#]);
}

#[test]
fn a_window_waits_for_every_query_that_inserts_into_its_stream() {
    let server = server(&format!(
        "{} INSERT INTO merged SELECT * FROM s; INSERT INTO merged SELECT * FROM u;
         CREATE TABLE counts AS SELECT k, COUNT(*) AS n FROM merged WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k EMIT FINAL;",
        declare("STREAM", "merged")
    ));
    let inserts = server.queries().into_iter().map(|query| query.id.0).filter(|id| id.starts_with("INSERT"));
    let of_u = inserts.max().unwrap();
    server.run(&format!("PAUSE {of_u};"));
    server.engine().wait_until_idle();
    server.write_to(0, &[row("u", 1, 0, 1100), row("s", 1, 0, 1200), row("s", 1, 0, 5000)]);
    assert_eq!(server.table("COUNTS").len(), 0);
    server.run(&format!("RESUME {of_u};"));
    assert_eq!(Vec::from_iter(server.table("COUNTS").into_values()), [json!({"N": 2})]);
}

#[test]
fn a_closed_window_stays_closed_when_a_query_begins_to_write_its_stream() {
    let mut server = server(
        "CREATE TABLE counts AS SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k EMIT FINAL;",
    );
    server.write_to(0, &[row("s", 1, 0, 1200), row("s", 1, 0, 5000), row("u", 1, 0, 1100)]);
    assert_eq!(server.outputs("COUNTS").len(), 1);
    server.run("INSERT INTO s SELECT * FROM u;");
    server.restart_without_local_state();
    server.write_to(0, &[row("s", 1, 0, 1300), row("s", 1, 0, 9000)]);
    let windows = Vec::from_iter(server.outputs("COUNTS").into_iter().map(|output| (output.window, output.value)));
    assert_eq!(windows, [(vec![1000], json!({"N": 1})), (vec![5000], json!({"N": 1}))]);
}

#[test]
fn queries_that_feed_one_another_do_not_wait_for_one_another() {
    let server = server(
        "INSERT INTO u SELECT k, g, v + 1 AS v FROM s WHERE v < 5 DEDUPLICATE BY v WITHIN 1 SECOND;
         INSERT INTO s SELECT k, g, v + 1 AS v FROM u DEDUPLICATE BY v WITHIN 1 SECOND;
         CREATE TABLE seen AS SELECT g, COLLECT_LIST(v) AS v FROM s GROUP BY g;",
    );
    server.write_to(0, &[row("s", 1, 0, 1000)]);
    assert_eq!(Vec::from_iter(server.table("SEEN").into_values()), [json!({"V": [0, 2, 4, 6]})]);
}

#[test]
fn rows_of_one_partition_keep_their_order_whatever_their_times() {
    let server = server("CREATE STREAM copied AS SELECT * FROM s;");
    server.write_to(0, &[row("s", 1, 1, 5000), row("s", 1, 2, 1000), row("s", 1, 3, 3000)]);
    for (name, source, key) in [("A", "s", "k"), ("B", "s", "g"), ("C", "copied", "k"), ("D", "copied", "g")] {
        server.run(&format!("CREATE TABLE {name} AS SELECT {key}, COLLECT_LIST(v) AS v FROM {source} GROUP BY {key};"));
        assert_eq!(Vec::from_iter(server.table(name).into_values()), [json!({"V": [1, 2, 3]})], "{name}");
    }
}

#[test]
fn rows_with_no_key_are_one_partition_of_over() {
    let server = server("CREATE STREAM totals AS SELECT k, SUM(v) OVER (PARTITION BY k) AS total FROM s;");
    for partition in 0..4 {
        server.write_placed(&[row("s", Json::Null, 1, 1000 + i64::from(partition))], |_, _| PartitionId(partition));
    }
    assert_eq!(
        server.stream("TOTALS"),
        (1..=4).map(|total| format!(r#"null {{"TOTAL":{total}}}"#)).collect::<Vec<_>>()
    );
}

#[test]
fn a_forwarded_record_keeps_its_partition_and_offset() {
    let server = server(
        "CREATE TABLE places AS SELECT k, COLLECT_LIST(ROWPARTITION * 10 + ROWOFFSET) AS places FROM s GROUP BY k;",
    );
    for (time, partition) in (1000..).zip([3, 1, 3, 0]) {
        server.write_placed(&[row("s", 7, 0, time)], |_, _| PartitionId(partition));
        server.engine().wait_until_idle();
    }
    assert_eq!(Vec::from_iter(server.table("PLACES").into_values()), [json!({"PLACES": [30, 10, 31, 0]})]);
}

#[test]
fn a_key_that_is_spelled_in_several_ways_is_one_key() {
    let server = server("CREATE TABLE counts AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;");
    let spellings = (0..8).flat_map(|key| [json!(key), json!(key.to_string()), json!(f64::from(key))]);
    server.write_to(0, &Vec::from_iter(spellings.map(|key| row("s", key, 0, 1000))));
    assert_eq!(Vec::from_iter(server.table("COUNTS").into_values()), vec![json!({"N": 3}); 8]);
}

#[test]
fn one_wrong_clock_closes_no_window_unless_the_limit_is_lifted() {
    const YEAR_9999: i64 = 253_402_214_400_000;
    let now = Timestamp::now().0 / 1000 * 1000;
    for (setting, final_counts, late) in
        [("", vec![3], 0), ("SET 'freshet.watermark.max.ahead.ms' = '-1';", vec![1], 3)]
    {
        for key in ["k", "g"] {
            let server = server(&format!(
                "{setting} CREATE TABLE counts AS
                   SELECT {key}, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY {key} EMIT FINAL;"
            ));
            for time in [now, YEAR_9999, now + 1, now + 2, now + 1000] {
                server.write_to(0, &[row("s", 1, 0, time)]);
                server.engine().wait_until_idle();
            }
            let counts = server.table("COUNTS").into_values().map(|value| value["N"].as_i64().unwrap());
            assert_eq!(Vec::from_iter(counts), final_counts, "{setting} {key}");
            assert_eq!(
                (count(&server, Cause::Late), count(&server, Cause::AheadOfClock)),
                (late, u64::from(late == 0))
            );
        }
    }
}

#[test]
fn rows_that_are_both_ahead_of_the_clock_still_join() {
    let server = server("CREATE STREAM pairs AS SELECT s.k AS k, u.v AS v FROM s JOIN u WITHIN 1 SECOND ON s.k = u.k;");
    let next_week = Timestamp::now().0 + 7 * 86_400_000;
    server.write_to(0, &[row("u", 1, 5, next_week), row("s", 1, 0, next_week + 1)]);
    assert_eq!(server.stream("PAIRS"), [r#"1 {"V":5}"#]);
}
