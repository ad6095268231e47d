//! A broker that holds producers back. The test has one of its own, since a quota binds every client.

use serde_json::json;

use crate::harness::brokers::Brokers;
use crate::harness::{Log, Random, Server, kafka_tools, run, wait_for_rows, wait_until};

#[test]
fn a_backlog_is_written_once_under_a_producer_quota_on_kafka() {
    let brokers = Brokers::start(&[Vec::new()], "", &[]);
    let server = Server::with_settings(Log::Embedded, &[&format!("bootstrap.servers={}", brokers.bootstrap())]);
    server.ksql(
        "CREATE STREAM pages (n INT, text STRING) WITH (KAFKA_TOPIC='pages', VALUE_FORMAT='JSON', PARTITIONS=2);",
    );
    // Random, so that compression cannot shrink them.
    let (records, mut random) = (3_000, Random::new(1));
    let mut line = |n| {
        let text: String = (0..1_000).map(|_| char::from(b'a' + random.below(26) as u8)).collect();
        format!("{n}|{}\n", json!({"n": n, "text": text}))
    };
    server.produce("pages", &(0..records).map(&mut line).collect::<String>());
    let mut configs = kafka_tools::tool_at(&brokers.bootstrap(), "kafka.admin.ConfigCommand");
    configs.args([
        "--alter",
        "--add-config",
        "producer_byte_rate=65536",
        "--entity-type",
        "clients",
        "--entity-default",
    ]);
    run(&mut configs, "").success();

    server.ksql("SET 'auto.offset.reset'='earliest'; CREATE STREAM copy AS SELECT * FROM pages;");
    for part in 1..=4 {
        wait_until("the query gets further", || server.counter("records-written") >= records * part / 4);
    }
    wait_for_rows(&server, "SELECT COUNT(*), COUNT(DISTINCT n) FROM copy;", json!([[records, records]]));
    // The broker lets a burst through before it holds a client back, so a transaction may time out once.
    let log = server.process.stderr();
    println!("{log}");
    assert!(log.lines().filter(|line| line.contains("CSAS_COPY")).count() <= 4, "{log}");
}
