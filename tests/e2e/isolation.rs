//! A query in trouble shares its worker with another, which goes on.

use reqwest::Method;
use serde_json::json;

use crate::harness::brokers::Brokers;
use crate::harness::service::Service;
use crate::harness::{Server, kafka_tools, run, wait_for_rows, wait_until};
use crate::registry::{Registry, record};

const ONE_WORKER: &str = "num.stream.threads=1";
const ROUNDS: u32 = 10;

fn create_counts(server: &Server, topic: &str) {
    server.ksql(&format!(
        "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE TABLE counts WITH (KAFKA_TOPIC='{topic}-counts') AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;"
    ));
}

/// Each round needs a commit of its own.
fn count(server: &Server, topic: &str, rounds: std::ops::RangeInclusive<u32>) {
    for round in rounds {
        server.produce(topic, "a|{\"v\":1}\nd|{\"v\":1}\n");
        wait_for_rows(server, "SELECT n FROM counts;", json!([[round], [round]]));
    }
}

#[test]
fn kafka_a_registry_that_hangs_holds_up_only_the_query_that_asks_it() {
    let registry = Registry::start();
    let server =
        Service::new("hung", &[ONE_WORKER, &format!("ksql.schema.registry.url={}", registry.url)]).start_server();
    create_counts(&server, "hung");
    registry.register("hung-avro-value", &["serial"]);
    server.ksql(
        "CREATE STREAM readings (serial STRING) WITH (KAFKA_TOPIC='hung-avro', VALUE_FORMAT='AVRO', PARTITIONS=2);
         CREATE STREAM copy WITH (KAFKA_TOPIC='hung-copy', VALUE_FORMAT='JSON') AS SELECT * FROM readings;",
    );
    let unmet = registry.register("hung-avro-value", &["unit", "serial"]);
    registry.signal("STOP");
    let produce = server.request(Method::POST, "/freshet/v1/topics/hung-avro/records");
    assert_eq!(produce.body(record(unmet, &["kilowatt", "00000001"])).send().unwrap().status(), 200);

    count(&server, "hung", 1..=ROUNDS);
    assert_eq!(server.query("COPY")["queryErrors"], json!([]), "the counts came only after the question had timed out");
    registry.signal("CONT");
    wait_for_rows(&server, "SELECT * FROM copy;", json!([["00000001"]]));
}

#[test]
fn kafka_a_topic_with_no_leader_holds_up_only_the_query_that_writes_it() {
    let brokers = Brokers::start(&[Vec::new(), Vec::new(), Vec::new()], "", &[]);
    let mut create = kafka_tools::tool_at(&brokers.bootstrap(), "org.apache.kafka.tools.TopicCommand");
    create.arg("--create");
    run(create.args(["--topic=fragile", "--replica-assignment=3,3", "--config=min.insync.replicas=1"]), "").success();
    let server =
        Service::new("leaderless", &[ONE_WORKER, &format!("bootstrap.servers={}", brokers.bootstrap())]).start_server();
    create_counts(&server, "events");
    server.ksql("CREATE STREAM copy WITH (KAFKA_TOPIC='fragile') AS SELECT * FROM s;");
    count(&server, "events", 1..=1);
    wait_for_rows(&server, "SELECT COUNT(*) FROM copy;", json!([[2]]));

    brokers.stop(2);
    count(&server, "events", 2..=ROUNDS);
    brokers.restart(2, "TERM");
    wait_until("the copy has caught up", || server.query("COPY")["counters"]["records-written"] == ROUNDS * 2);
    wait_for_rows(&server, "SELECT COUNT(*) FROM copy;", json!([[ROUNDS * 2]]));
}
