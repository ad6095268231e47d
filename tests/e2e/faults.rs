//! What happens to a query's topics behind its back. Each fault names its cause, and none skips data silently.

use freshet_log::{Log as _, TopicPartition};
use freshet_types::{Offset, PartitionId};
use serde_json::json;

use crate::harness::service::{Service, connect};
use crate::harness::small_disk::SmallDisk;
use crate::harness::{Log, Random, Server, assert_contains, kafka_tools, wait_until};

on_both_logs!(an_oversized_result_stops_its_query);

/// `counts` has counted one record.
fn counting(topic: &str, settings: &[&str]) -> (Service, Server) {
    let service = Service::new(topic, settings);
    let server = service.start_server();
    server.ksql(&format!(
        "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE TABLE counts WITH (KAFKA_TOPIC='{topic}-counts') AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;
         INSERT INTO s VALUES ('a', 1);"
    ));
    wait_for_count(&server, 1);
    (service, server)
}

fn wait_for_count(server: &Server, count: u32) {
    wait_until("the count is right", || server.pull("SELECT n FROM counts;") == json!([[count]]));
}

#[test]
fn kafka_a_deleted_source_topic_stops_its_query() {
    let (_, server) = counting("vanishing", &[]);
    connect(&kafka_tools::broker()).delete_topic("vanishing").unwrap();
    server.wait_for_failure("COUNTS", "topic 'vanishing' does not exist");
    assert_contains(server.post("/query", "SELECT * FROM counts;").1["message"].as_str().unwrap(), "has failed");
}

#[test]
fn kafka_records_deleted_unread_stop_a_query_until_a_setting_says_to_go_on() {
    let (service, mut server) = counting("trimmed", &[]);
    server.shut_down();
    kafka_tools::produce("trimmed", "a|{}\na|{}\na|{}\n", Some("|"));
    connect(&kafka_tools::broker()).trim(&TopicPartition::new("trimmed", PartitionId(0)), Offset(3)).unwrap();
    server.start_again();
    server.wait_for_failure("COUNTS", "offset 1 is out of range in partition 0 of topic 'trimmed'");
    server.kill();

    let server = service.start_server_with(&["--set", "freshet.fail.on.lost.records=false"]);
    wait_until("it runs again", || server.holders("COUNTS", "ACTIVE").len() == 1);
    wait_for_count(&server, 2);
    assert_contains(&server.process.stderr(), "going on from 3");
}

#[test]
fn kafka_with_neither_checkpoint_nor_offsets_no_record_is_counted_twice() {
    let (_, mut server) = counting("erased", &[]);
    let group = server.query("COUNTS")["consumerGroupId"].as_str().unwrap().to_owned();
    server.shut_down();
    let log = connect(&kafka_tools::broker());
    log.delete_group(&group).unwrap();
    log.delete_topic(&format!("{}_checkpoints", &group[..group.find("-CTAS").unwrap()])).unwrap();
    server.start_again();
    server.wait_for_failure("COUNTS", "has state from partition 0 of topic 'erased', but neither a checkpoint nor");
}

#[test]
fn kafka_added_partitions_are_read_with_and_without_state() {
    let (_, server) = counting("growing", &["metadata.max.age.ms=500"]);
    server.ksql("CREATE STREAM copies WITH (KAFKA_TOPIC='growing-copies') AS SELECT * FROM s;");
    kafka_tools::administer("growing", &["--alter", "--partitions", "3"]);
    kafka_tools::produce("growing", &(0..30).map(|key| format!("{key}|{{}}\n")).collect::<String>(), Some("|"));
    wait_until("every record is counted", || server.pull("SELECT SUM(n) FROM counts;") == json!([[31]]));
    wait_until("every record is copied", || server.pull("SELECT COUNT(*) FROM copies;") == json!([[30]]));

    // Its keys now lie on three partitions, and half of them then move to others.
    server.ksql(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE TABLE places WITH (KAFKA_TOPIC='growing-places') AS
           SELECT k, COUNT(*) AS n, LATEST_BY_OFFSET(ROWPARTITION) AS place FROM s GROUP BY k;",
    );
    wait_until("the old records are counted", || server.pull("SELECT SUM(n) FROM places;") == json!([[31]]));
    kafka_tools::administer("growing", &["--alter", "--partitions", "7"]);
    kafka_tools::produce("growing", &(0..30).map(|key| format!("{key}|{{}}\n")).collect::<String>(), Some("|"));
    wait_until("each key has one row, with both its records", || {
        server.pull("SELECT COUNT(*), MAX(place) FROM places WHERE n = 2;") == json!([[30, 6]])
    });
}

#[test]
fn kafka_a_full_disk_stops_a_query_until_there_is_room() {
    const KEYS_AT_ONCE: usize = 1000;
    let Some(mut disk) = SmallDisk::mount() else { return eprintln!("skipped: this system allows no mounts") };
    let state_dir = format!("state.dir={}", disk.path.join("state").display());
    let (_, server) = counting("crowded", &[&state_dir, "freshet.memory.limit=8MB"]);
    disk.fill_but_for(64 << 10);
    let (mut random, mut keys) = (Random::new(1), 1);
    let mut line = |_| (0..100).map(|_| format!("{:08x}", random.below(1 << 31))).collect::<String>() + "|{}\n";
    // RocksDB flushes in the background, and only a later write learns that it failed.
    wait_until("the query fails for want of space", || {
        server.produce("crowded", &(0..KEYS_AT_ONCE).map(&mut line).collect::<String>());
        keys += KEYS_AT_ONCE;
        server.has_failed("COUNTS", "No space left on device")
    });

    disk.make_room();
    wait_until("each key is counted once", || {
        server.post("/query", "SELECT COUNT(*), MAX(n) FROM counts;").1[1]["row"]["columns"] == json!([keys, 1])
    });
}

fn an_oversized_result_stops_its_query(log: Log) {
    let server = Server::start(log);
    server.ksql(
        "CREATE STREAM widths (n INT) WITH (KAFKA_TOPIC='widths', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE STREAM padded AS SELECT RPAD('x', n, 'y') AS text FROM widths;
         INSERT INTO widths VALUES (2000000);
         INSERT INTO widths VALUES (2);",
    );
    server.wait_for_failure("PADDED", "is too large for topic 'PADDED'");
    assert_eq!(server.consume("PADDED"), "");
}
