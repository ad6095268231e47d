//! Queries are replaced by backfills while their input flows and their servers are killed. `make test-crash` runs this at
//! full size.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use freshet_log::{Log as _, Record, partition_for};
use serde_json::{Value, json};

use crate::harness::service::{Service, connect};
use crate::harness::{Log, Process, Random, Server, full_size, kafka_tools, wait_for_rows, wait_until};

const EARLIEST: &str = "SET 'auto.offset.reset' = 'earliest';";
const SOURCES: &str = "
    CREATE STREAM sales (id STRING KEY, shop STRING, amount INT) WITH (KAFKA_TOPIC='swap_sales', VALUE_FORMAT='JSON', PARTITIONS=3);
    CREATE TABLE shops (id STRING PRIMARY KEY, owner STRING, tenant STRING) WITH (KAFKA_TOPIC='swap_shops', VALUE_FORMAT='JSON', PARTITIONS=3);
    CREATE TABLE people (id STRING PRIMARY KEY, age INT) WITH (KAFKA_TOPIC='swap_people', VALUE_FORMAT='JSON', PARTITIONS=3);";
/// A table's name, its old query and its new one.
const CHANGES: [(&str, &str, &str); 5] = [
    (
        "swap_aggregate",
        "SELECT shop AS k, COUNT(*) AS n FROM sales GROUP BY shop",
        "SELECT shop AS k, CAST(SUM(amount) AS BIGINT) AS n, MAX(amount) AS most FROM sales GROUP BY shop",
    ),
    (
        "swap_filter",
        "SELECT shop AS k, COUNT(*) AS n FROM sales GROUP BY shop",
        "SELECT shop AS k, COUNT(*) AS n FROM sales WHERE amount > 50 AND shop <> 's1' GROUP BY shop",
    ),
    (
        "swap_window",
        "SELECT shop AS k, COUNT(*) AS n FROM sales WINDOW TUMBLING (SIZE 4 SECONDS) GROUP BY shop",
        "SELECT shop AS k, COUNT(*) AS n FROM sales WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY shop",
    ),
    (
        "swap_join",
        "SELECT id AS k, age AS n FROM people",
        "SELECT p.id AS k, p.age + LEN(s.owner) AS n FROM people p JOIN shops s ON p.id = s.id",
    ),
    (
        "swap_foreign",
        "SELECT s.id AS k, p.age AS n FROM shops s JOIN people p ON s.owner = p.id",
        "SELECT s.id AS k, p.age AS n FROM shops s JOIN people p ON s.tenant = p.id",
    ),
];

/// A table, and two queries after it.
fn chain(name: &str, select: &str) -> String {
    format!(
        "{EARLIEST} CREATE TABLE {name} AS {select};
         CREATE TABLE {name}_1 AS SELECT k, SUM(n * n) AS n FROM {name} GROUP BY k;
         CREATE TABLE {name}_2 AS SELECT k, n FROM {name}_1 WHERE n > 0;"
    )
}

fn backfills(server: &Server) -> Vec<Value> {
    let queries = server.ksql("SHOW QUERIES;")[0]["queries"].take();
    queries.as_array().unwrap().iter().filter_map(|query| query.get("backfill").cloned()).collect()
}

/// The last value of each key of a topic.
fn table(topic: &str) -> BTreeMap<Vec<u8>, Value> {
    let log = connect(&kafka_tools::broker());
    let (mut reader, mut batch, mut rows) =
        (log.reader(freshet_log::unparker()).unwrap(), Default::default(), BTreeMap::new());
    for number in 0..log.partition_count(&topic.to_uppercase()).unwrap() {
        let at = freshet_log::TopicPartition::new(topic.to_uppercase(), freshet_types::PartitionId(number));
        let (input, end) = (reader.open_input(&at, Default::default()).unwrap(), log.bounds(&at).unwrap().stable_end);
        wait_until(&format!("{at} is read"), || {
            loop {
                let position = reader.fetch(input, &mut batch).unwrap().position;
                let value =
                    |record: Record| record.value.map_or(Value::Null, |bytes| serde_json::from_slice(bytes).unwrap());
                rows.extend(batch.iter().map(|(_, record)| (record.key.unwrap().to_vec(), value(record))));
                if batch.is_empty() {
                    return position >= end;
                }
            }
        });
    }
    rows.retain(|_, value| !value.is_null());
    rows
}

/// Calls `write` every 50 ms while `work` runs.
fn with_steady_input(mut write: impl FnMut() + Send, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                write();
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let _stop = Stop(&is_done);
        work();
    });
}

fn append(log: &dyn freshet_log::Log, topic: &str, key: &str, value: Value) {
    let value = value.to_string();
    let record = Record { key: Some(key.as_bytes()), value: Some(value.as_bytes()), ..Record::default() };
    log.append(topic, &[(partition_for(key.as_bytes(), 3), record)]).unwrap();
}

#[test]
#[ignore = "make test-crash runs it: three unoptimized servers are too slow for its 30 queries"]
fn each_kind_of_change_ends_as_a_fresh_run_through_kills_on_kafka() {
    let service = Service::new("swaps", &[]);
    let mut servers = [(); 3].map(|()| service.start_server());
    servers[0].ksql(SOURCES);
    for (name, old, _) in CHANGES {
        servers[0].ksql(&chain(name, old));
    }
    let (log, mut random) = (connect(&kafka_tools::broker()), Random::new(1));
    let write = || {
        let [id, a, b, amount] = [9, 9, 9, 100].map(|bound| random.below(bound));
        append(&log, "swap_sales", &format!("s{id}"), json!({"shop": format!("s{a}"), "amount": amount}));
        append(&log, "swap_shops", &format!("s{id}"), json!({"owner": format!("s{a}"), "tenant": format!("s{b}")}));
        append(&log, "swap_people", &format!("s{b}"), json!({"age": amount}));
    };
    with_steady_input(write, || {
        wait_until("the old versions have written", || !table("swap_window_2").is_empty());
        for (name, _, new) in CHANGES {
            servers[0].ksql(&format!("CREATE OR REPLACE TABLE {name} WITH (BACKFILL='ALL') AS {new};"));
        }
        // Each server is killed in turn, so the assignor is among them.
        for (victim, state) in [(1, "BUILDING"), (0, "SWAPPING"), (2, "SWAPPING"), (1, "SWAPPING")] {
            let mut states = Vec::new();
            wait_until(&format!("a backfill is {state}"), || {
                states = Vec::from_iter(backfills(&servers[victim]).into_iter().map(|mut it| it["state"].take()));
                states.is_empty() || states.contains(&state.into())
            });
            println!("killing server {victim} at {states:?}");
            servers[victim].kill();
            servers[victim].start_again();
        }
        wait_until("every backfill is over", || backfills(&servers[0]).is_empty());
    });
    for (name, _, new) in CHANGES {
        servers[0].ksql(&chain(&format!("{name}_fresh"), new));
    }
    for (name, ..) in CHANGES {
        wait_until(&format!("{name} is as a fresh run, and so is what reads it"), || {
            ["", "_2"].into_iter().all(|later| {
                let fresh = table(&format!("{name}_fresh{later}"));
                !fresh.is_empty() && table(&format!("{name}{later}")) == fresh
            })
        });
    }
}

#[test]
fn each_input_of_a_stream_is_answered_once_by_one_version_on_kafka() {
    let service = Service::new("stream-swap", &[]);
    let servers = [(); 2].map(|()| service.start_server());
    servers[0].ksql(
        "CREATE STREAM ticks (id STRING KEY, n BIGINT) WITH (KAFKA_TOPIC='swap_ticks', VALUE_FORMAT='JSON', PARTITIONS=3);
         CREATE STREAM swap_copies AS SELECT * FROM ticks;
         CREATE STREAM swap_answers AS SELECT id, n FROM swap_copies;",
    );
    let (log, sent) = (connect(&kafka_tools::broker()), AtomicU64::new(0));
    let write = || {
        let n = sent.fetch_add(1, Ordering::Relaxed);
        append(&log, "swap_ticks", &format!("k{}", n % 7), json!({"n": n}));
    };
    let mut answers = Vec::new();
    let output = Process::start(servers[1].keyed("consume", "SWAP_ANSWERS").arg("--follow"));
    let mut next_answer = || {
        answers.push(serde_json::from_str::<Value>(output.next_line().split_once('|').unwrap().1).unwrap());
        answers.last().unwrap().get("BEFORE").is_some()
    };
    with_steady_input(write, || {
        servers[0].wait_for_spread("SWAP_ANSWERS", 3, 2);
        while !next_answer() && sent.load(Ordering::Relaxed) < 40 {}
        servers[0].ksql(
            "CREATE OR REPLACE STREAM swap_answers WITH (BACKFILL='ALL') AS
               SELECT id, n, LAG(n) OVER (PARTITION BY n % 2) AS before FROM swap_copies;",
        );
        let (mut longest, mut last) = (Duration::ZERO, Instant::now());
        while !next_answer() {
            longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
        }
        println!("the stream paused for at most {:?}", longest.max(last.elapsed()));
    });
    let count = sent.into_inner();
    while (answers.len() as u64) < count {
        answers.push(serde_json::from_str(output.next_line().split_once('|').unwrap().1).unwrap());
    }
    answers.sort_by_key(|row| row["N"].as_u64());
    assert_eq!(Vec::from_iter(answers.iter().map(|row| row["N"].as_u64().unwrap())), Vec::from_iter(0..count));
    for row in answers.iter().filter(|row| row.get("BEFORE").is_some()) {
        assert_eq!(row["BEFORE"].as_u64(), row["N"].as_u64().map(|n| n - 2));
    }
    assert_eq!(servers[0].consume("SWAP_ANSWERS").lines().count() as u64, count);
}

#[test]
fn a_large_table_gets_one_record_for_each_row_that_differs_on_kafka() {
    let (server, count, mut lines) = (Server::start(Log::Kafka), full_size(1_000_000), String::new());
    server.ksql(
        "CREATE STREAM big (id STRING KEY, n BIGINT) WITH (KAFKA_TOPIC='swap_big', VALUE_FORMAT='JSON', PARTITIONS=3);",
    );
    (0..count).for_each(|number| writeln!(lines, r#"k{number}|{{"n":{number}}}"#).unwrap());
    server.produce("swap_big", &lines);
    server.ksql(&format!("{EARLIEST} CREATE TABLE swap_sums AS SELECT id, SUM(n) AS n FROM big GROUP BY id;"));
    wait_until("the old version has finished", || server.counter("records-written") == count);
    let log = connect(&kafka_tools::broker());
    // The new version negates this row, which changes all the time.
    with_steady_input(
        || append(&log, "swap_big", "tick", json!({"n": 1})),
        || {
            let mut pushed = server.push("SELECT n FROM swap_sums WHERE id = 'tick' EMIT CHANGES;", "latest");
            let mut ticks = pushed.next_row()["columns"][0].as_i64().unwrap();
            server.ksql(
                "CREATE OR REPLACE TABLE swap_sums WITH (BACKFILL='ALL') AS
                   SELECT id, SUM(CASE WHEN id = 'tick' THEN -n WHEN n % 2000 = 0 THEN n + 1 ELSE n END) AS n
                   FROM big WHERE n % 2000 <> 1000 GROUP BY id;",
            );
            let (mut longest, mut last, mut new_rows) = (Duration::ZERO, Instant::now(), 0);
            while new_rows < 30 {
                let next = pushed.next_row()["columns"][0].as_i64().unwrap();
                assert!(next.abs() >= ticks.abs() && (next < 0 || ticks > 0), "{next} has come after {ticks}");
                (ticks, new_rows) = (next, new_rows + usize::from(next < 0));
                longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                assert_eq!(server.pull("SELECT n FROM swap_sums WHERE id = 'k1';"), json!([[1]]));
            }
            println!("the table paused for at most {longest:?}");
        },
    );
    wait_until("the backfill is over", || backfills(&server).is_empty());
    let written = server.consume("SWAP_SUMS").lines().filter(|line| line.starts_with('k')).count() as u64 - count;
    println!("{written} records were written for {count} rows");
    assert_eq!(written, count.div_ceil(1000));
    wait_for_rows(&server, "SELECT n FROM swap_sums WHERE id IN ('k0', 'k1000');", json!([[1]]));
}
