//! Filters of one topic share its decoded rows and the operands of their equalities, and each gives what it would alone.

use std::fmt::Write;

use serde_json::json;

use crate::harness::{Log, Server, wait_for_rows, wait_until};

on_both_logs!(each_filter_keeps_its_own_rows_and_counts_its_own_failures);

const ROWS: i64 = 6000;

type Filter = (&'static str, fn(i64) -> bool);

/// They have more operands than one batch shares. Row `n` has `n % 5` in `small`, but NULL for every seventh.
const FILTERS: [Filter; 12] = [
    ("n % 50 = 0", |n| n % 50 == 0),
    ("7 = n % 50", |n| n % 50 == 7),
    ("n % 50 = 7 AND n > 3000", |n| n % 50 == 7 && n > 3000),
    ("n % 50 = 7 OR n = 8", |n| n % 50 == 7 || n == 8),
    ("100 / (n % 20) = 100", |n| n % 20 == 1),
    ("100 / (n % 20) = 50", |n| n % 20 == 2),
    ("small = 0", |n| n % 5 == 0 && n % 7 != 0),
    ("small = CAST(1 AS BIGINT)", |n| n % 5 == 1 && n % 7 != 0),
    ("small = 2.0", |n| n % 5 == 2 && n % 7 != 0),
    ("name = 'name3'", |n| n % 30 == 3),
    ("UCASE(name) = 'NAME4'", |n| n % 30 == 4),
    ("n = -1", |_| false),
];

fn each_filter_keeps_its_own_rows_and_counts_its_own_failures(log: Log) {
    let server = Server::start(log);
    server.ksql(
        "CREATE STREAM s (k STRING KEY, n BIGINT, small INT, name STRING)
           WITH (KAFKA_TOPIC='shared_filters', VALUE_FORMAT='JSON', PARTITIONS=3);",
    );
    for (number, (condition, _)) in FILTERS.iter().enumerate() {
        server.ksql(&format!("CREATE STREAM shared_filter{number} AS SELECT * FROM s WHERE {condition};"));
    }
    // The second half finds every query at the same place.
    for half in [0..ROWS / 2, ROWS / 2..ROWS] {
        let mut lines = String::new();
        for n in half.clone() {
            let value = json!({"n": n, "small": (n % 7 != 0).then_some(n % 5), "name": format!("name{}", n % 30)});
            writeln!(lines, "k{n}|{value}").unwrap();
        }
        server.produce("shared_filters", &lines);
        wait_until("all have read it", || server.counter("records-read") == half.end as u64 * FILTERS.len() as u64);
    }
    for (number, (_, keeps)) in FILTERS.iter().enumerate() {
        let kept = Vec::from_iter((0..ROWS).filter(|&n| keeps(n)));
        let query = format!("SELECT COUNT(*), COALESCE(SUM(n), 0) FROM shared_filter{number};");
        wait_for_rows(&server, &query, json!([[kept.len(), kept.iter().sum::<i64>()]]));
    }
    assert_eq!(server.counter("failed-expressions"), 2 * ROWS as u64 / 20);
}
