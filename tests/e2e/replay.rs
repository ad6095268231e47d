//! Reading a backlog gives what reading it live would have. `make test-crash` runs this at full size.

use std::collections::BTreeMap;
use std::fmt::Write;

use freshet_log::partition_for;
use serde_json::Value;

use crate::harness::{Log, Process, Server, freshet, full_size, recent_time, wait_until};

on_both_logs!(a_stream_finds_every_older_row_of_its_table, unequal_partitions_make_no_record_late);

fn a_stream_finds_every_older_row_of_its_table(log: Log) {
    let (joins, server, start) = (full_size(1_000_000), Server::start(log), recent_time());
    server.ksql(
        "CREATE TABLE owners (id STRING PRIMARY KEY, number BIGINT, at BIGINT)
           WITH (KAFKA_TOPIC='replay_owners', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');
         CREATE STREAM visits (id STRING KEY, owner STRING, at BIGINT)
           WITH (KAFKA_TOPIC='replay_visits', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');",
    );
    // Each visit is a millisecond younger than its owner, and than the owner that it refers to.
    let (mut owners, mut visits) = (String::new(), String::new());
    for number in 0..joins {
        let at = start + 2 * number;
        writeln!(owners, r#"k{number}|{{"number":{number},"at":{at}}}"#).unwrap();
        writeln!(visits, r#"k{number}|{{"owner":"k{}","at":{}}}"#, number.saturating_sub(1), at + 1).unwrap();
    }
    server.produce("replay_visits", &visits);
    server.produce("replay_owners", &owners);
    server.ksql(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM replay_in_place AS SELECT v.id, o.number FROM visits v LEFT JOIN owners o ON v.id = o.id;
         CREATE STREAM replay_moved AS SELECT v.owner, o.number FROM visits v LEFT JOIN owners o ON v.owner = o.id;",
    );
    for topic in ["REPLAY_IN_PLACE", "REPLAY_MOVED"] {
        let output = Process::start(server.keyed("consume", topic).arg("--follow"));
        for line in (0..joins).map(|_| output.next_line()) {
            let (key, row) = line.split_once('|').unwrap();
            assert_eq!(row, format!(r#"{{"NUMBER":{}}}"#, &key[1..]), "{topic} missed a match");
        }
    }
    println!("{log:?}: all {joins} joins matched, in place and through a repartition");
}

fn unequal_partitions_make_no_record_late(log: Log) {
    const MINUTE: u64 = 60_000;
    const PAGES: u64 = 7;
    /// Events a minute, on each partition.
    const RATES: [u64; 4] = [1, 10, 60, 600];
    let (minutes, server) = (full_size(24 * 60), Server::start(log));
    let start = (recent_time() / MINUTE - minutes) * MINUTE;
    server.ksql(
        "CREATE STREAM events (site STRING KEY, page INT, at BIGINT)
           WITH (KAFKA_TOPIC='replay_events', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');",
    );
    let (mut expected, mut lines) = (BTreeMap::new(), String::new());
    for (partition, rate) in (0..).zip(RATES) {
        let site = (0..)
            .map(|number| format!("site{number}"))
            .find(|site| partition_for(site.as_bytes(), 4).0 == partition)
            .unwrap();
        for number in 0..minutes * rate {
            let (page, at) = (number % PAGES, start + number * MINUTE / rate);
            writeln!(lines, r#"{site}|{{"page":{page},"at":{at}}}"#).unwrap();
            *expected.entry((page, at - at % MINUTE)).or_insert(0) += 1;
        }
        // These close the last minute.
        (0..PAGES)
            .for_each(|page| writeln!(lines, r#"{site}|{{"page":{page},"at":{}}}"#, start + minutes * MINUTE).unwrap());
    }
    server.produce("replay_events", &lines);
    server.create_uncompacted_topic("REPLAY_COUNTS", 4);
    server.ksql(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE TABLE replay_counts AS SELECT page, AS_VALUE(page) AS which, WINDOWSTART AS since, COUNT(*) AS n
           FROM events WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY page EMIT FINAL;",
    );
    let output = Process::start(&mut freshet(&["consume", "REPLAY_COUNTS", "--url", &server.url, "--follow"]));
    let row = |_| {
        let row: Value = serde_json::from_str(&output.next_line()).unwrap();
        let [page, since, count] = ["WHICH", "SINCE", "N"].map(|name| row[name].as_u64().unwrap());
        ((page, since), count)
    };
    assert!(BTreeMap::from_iter((0..expected.len()).map(row)) == expected, "the counts differ");
    let events = lines.lines().count() as u64;
    wait_until("every event is read", || server.counter("records-read") >= events);
    assert_eq!(server.counter("dropped-late"), 0);
    println!("{log:?}: none of {events} events in {minutes} minutes was late");
}
