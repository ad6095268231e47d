//! A record from a later release is refused, and kept for it. The versions of files are tested in their own crates.

use freshet_log::{Log as _, Record, TopicPartition};
use freshet_types::PartitionId;
use serde_json::json;

use super::{COMMAND_TOPIC, StoredLog};
use crate::harness::{CLICKS, Log, Server, assert_contains, wait_for_rows};

#[test]
fn a_newer_command_stops_later_ones() {
    let commands = |_: &StoredLog| TopicPartition::new(COMMAND_TOPIC, PartitionId(0));
    with_newer_record(commands, None, br#"{"version": 3}"#, |server| {
        let (status, reply) = server.post("/ksql", "DROP TABLE counts;");
        assert_eq!(status, 503, "{reply}");
        assert_contains(reply["message"].as_str().unwrap(), "format version 3");
    });
}

#[test]
fn a_newer_changelog_record_stops_its_query() {
    with_newer_record(|log| log.changelogs().remove(0), Some(&[2, 0, 0]), b"state", fails_with_more_input);
}

#[test]
fn a_newer_repartition_record_stops_its_query_and_stays_unread() {
    let server = with_newer_record(
        |log| log.repartitions().remove(0),
        None,
        &[3, 0],
        |server| {
            server.wait_for_failure("COUNTS", "format version 3");
        },
    );
    let log = StoredLog::open(server.data_dir());
    assert_eq!(log.unread(&log.repartitions()[0]), 1);
}

#[test]
fn a_newer_checkpoint_stops_its_query() {
    let mut server = Server::start(Log::Embedded);
    server.ksql(&format!("{CLICKS} CREATE STREAM copy AS SELECT * FROM clicks;"));
    let key = format!("{}/0/0", server.query("COPY")["consumerGroupId"].as_str().unwrap());
    server.shut_down();
    let record = Record { key: Some(key.as_bytes()), value: Some(&[2]), ..Record::default() };
    StoredLog::open(server.data_dir()).0.append("_freshet-default__checkpoints", &[(PartitionId(0), record)]).unwrap();
    server.start_again();
    server.wait_for_failure("COPY", "format version 2");
}

fn fails_with_more_input(server: &Server) {
    server.ksql("INSERT INTO words VALUES ('ash');");
    server.wait_for_failure("COUNTS", "format version 2");
}

/// Adds the record while the server is stopped, and sees that a run of the server leaves its partition as it was.
fn with_newer_record(
    partition: fn(&StoredLog) -> TopicPartition,
    key: Option<&[u8]>,
    value: &[u8],
    check_refusal: fn(&Server),
) -> Server {
    let mut server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM words (word STRING) WITH (KAFKA_TOPIC='words', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE TABLE counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word;
         INSERT INTO words VALUES ('ash');",
    );
    wait_for_rows(&server, "SELECT * FROM counts;", json!([["ash", 1]]));
    server.shut_down();
    let log = StoredLog::open(server.data_dir());
    let (partition, record) = (partition(&log), Record { key, value: Some(value), ..Record::default() });
    log.0.append(&partition.topic, &[(partition.partition, record)]).unwrap();
    let before = log.values(&partition);
    drop(log);

    server.start_again();
    check_refusal(&server);
    server.shut_down();
    assert_eq!(StoredLog::open(server.data_dir()).values(&partition), before);
    server
}
