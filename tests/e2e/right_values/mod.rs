//! SQL's answers at the edges: NULLs, the ends of each range, and rows that are taken back.

mod against_flink;
mod against_postgres;
mod generator;
mod query_generator;
mod random_pulls;
mod sequence_generator;

use serde_json::{Value as Json, json};

use crate::harness::{Log, Random, Server, assert_contains, wait_for_rows};

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|number| number.parse().unwrap())
}

fn seeded_random() -> Random {
    let seed =
        number_from("FRESHET_TEST_SEED").unwrap_or_else(|| std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
    println!("FRESHET_TEST_SEED={seed}");
    Random::new(seed)
}

fn as_psql_prints(row: &Json) -> String {
    let cell = |value: &Json| match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        number => number.to_string(),
    };
    Vec::from_iter(row.as_array().unwrap().iter().map(cell)).join("|")
}

on_both_logs!(a_sum_is_null_and_counted_while_it_does_not_fit);

fn a_sum_is_null_and_counted_while_it_does_not_fit(log: Log) {
    let server = Server::start(log);
    server.ksql(
        "CREATE TABLE loans (id INT PRIMARY KEY, bank STRING, cents INT, rate DECIMAL(2, 1))
           WITH (KAFKA_TOPIC='overflowing-loans', VALUE_FORMAT='JSON', PARTITIONS=3);
         CREATE TABLE all_loans WITH (KAFKA_TOPIC='overflowing-copy') AS SELECT * FROM loans;
         CREATE TABLE banks WITH (KAFKA_TOPIC='overflowing-banks') AS
           SELECT bank, SUM(cents) AS cents, SUM(rate) AS rates, COUNT(*) AS n FROM loans GROUP BY bank;
         INSERT INTO loans VALUES (1, 'north', 2000000000, 9.5);
         INSERT INTO loans VALUES (2, 'north', 2000000000, 9.5);
         INSERT INTO loans VALUES (3, 'south', 5, 1.5);",
    );
    wait_for_rows(
        &server,
        "SELECT * FROM banks ORDER BY bank;",
        json!([["north", null, null, 2], ["south", 5, 1.5, 1]]),
    );
    assert_eq!(server.counter("failed-expressions"), 2);
    assert_contains(&server.ksql("DESCRIBE banks EXTENDED;").to_string(), "for BANK = north");
    wait_for_rows(&server, "SELECT SUM(cents), SUM(rate) FROM all_loans;", json!([[4_000_000_005u64, 20.5]]));

    server.ksql("DELETE FROM loans WHERE id = 1;");
    wait_for_rows(&server, "SELECT * FROM banks WHERE bank = 'north';", json!([["north", 2_000_000_000, 9.5, 1]]));
}
