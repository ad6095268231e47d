//! Exactly once, through SIGKILLs. `make test-crash` runs this on 5 million records.

use std::collections::HashMap;
use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use crate::harness::{Log, Process, Random, Server, freshet, full_size, run, wait_until};

const SEED: u64 = 0x0dd_ba11;
const USERS: u64 = 10_000;
const FIRST_TIME: u64 = 1_700_000_000_000;
const WINDOW_MILLIS: u64 = 60_000;
const KILLS: u64 = 3;

/// By user and window start.
type Counts = HashMap<(String, u64), u64>;

on_both_logs!(a_windowed_count_is_exact_after_three_kills);

fn a_windowed_count_is_exact_after_three_kills(log: Log) {
    let records = full_size(5_000_000);
    let mut server = Server::start(log);
    server.ksql(
        "CREATE STREAM visits (id STRING KEY, userid STRING, created BIGINT)
           WITH (KAFKA_TOPIC='visits', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='created');",
    );
    let expected = load(&server, records);
    server.create_uncompacted_topic("VISIT_COUNTS", 4);
    // The grace is short: a partition that runs ahead after a restart must not make the others late.
    server.ksql(&format!(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE TABLE visit_counts AS
           SELECT userid, AS_VALUE(userid) AS who, WINDOWSTART AS since, COUNT(*) AS n FROM visits
           WINDOW TUMBLING (SIZE {WINDOW_MILLIS} MILLISECONDS, GRACE PERIOD 1 SECOND) GROUP BY userid;"
    ));

    // Counters begin again at each start. Half of the work is left as a margin, so that every kill is in mid-flight.
    for kill in 1..=KILLS {
        let mut written = 0;
        wait_until("the query has done its share", || {
            written = server.counter("records-written");
            written >= records / (2 * KILLS)
        });
        server.kill();
        println!("{log:?}: kill {kill} came after {written} more of {records} results");
        server.start_again();
    }

    let mut found = Counts::new();
    let output = Process::start(&mut freshet(&["consume", "VISIT_COUNTS", "--url", &server.url, "--follow"]));
    for _ in 0..records {
        let row: Value = serde_json::from_str(&output.next_line()).unwrap();
        let count = found.entry((row["WHO"].as_str().unwrap().to_owned(), row["SINCE"].as_u64().unwrap())).or_default();
        *count += 1;
        assert_eq!(row["N"], *count, "a count was repeated or skipped (seed {SEED}): {row}");
    }
    drop(output);
    assert!(found == expected, "the final counts differ (seed {SEED})");
    assert!(server.counter("records-written") > 0, "the last kill came after the end");

    // Whatever the query still had to say is committed by a clean stop.
    server.shut_down();
    server.start_again();
    let all = run(&mut freshet(&["consume", "VISIT_COUNTS", "--url", &server.url]), "").success();
    assert_eq!(all.lines().count() as u64, records);
    let ((user, since), count) = expected.iter().max_by_key(|((user, since), _)| (since, user)).unwrap();
    let stored = server.pull(&format!("SELECT n FROM visit_counts WHERE userid = '{user}' AND WINDOWSTART = {since};"));
    assert_eq!(stored, json!([[count]]));
    println!("{log:?}: {records} results and {} final counts are exact", expected.len());
}

/// Writes the input, and counts it on the way.
fn load(server: &Server, records: u64) -> Counts {
    let (mut counts, mut random) = (Counts::new(), Random::new(SEED));
    let mut producer = Process::start(&mut server.keyed("produce", "visits"));
    let mut lines = BufWriter::new(producer.stdin());
    for id in 0..records {
        let (user, created) = (format!("user-{}", random.below(USERS)), FIRST_TIME + id);
        writeln!(lines, r#"{id}|{{"userid":"{user}","created":{created}}}"#).unwrap();
        *counts.entry((user, created - created % WINDOW_MILLIS)).or_default() += 1;
    }
    lines.into_inner().unwrap();
    producer.finish().success();
    counts
}
