//! A query goes on from its checkpoint when its group's offsets are gone, or belong to a topic that is gone.

use freshet_log::{Log as _, NewTopic, TopicPartition};
use freshet_types::{Offset, PartitionId};
use serde_json::json;

use crate::harness::service::{Service, connect};
use crate::harness::{Server, kafka_tools, wait_for_rows, wait_until};

const PARTITIONS: u32 = 3;

/// A copy and a count of `topic`, which have both taken its first 200 records.
fn running(topic: &str, settings: &[&str]) -> Server {
    let server = Service::new(topic, settings).start_server();
    server.ksql(&format!(
        "CREATE STREAM s (k STRING KEY, n INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS={PARTITIONS});
         CREATE STREAM copy WITH (KAFKA_TOPIC='{topic}-copy') AS SELECT * FROM s;
         CREATE TABLE counts WITH (KAFKA_TOPIC='{topic}-counts') AS
           SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 DAY) GROUP BY k;"
    ));
    server.produce(topic, &records(0..200));
    wait_for_each_once(&server, 200);
    server
}

fn wait_for_each_once(server: &Server, records: u32) {
    wait_for_rows(server, "SELECT COUNT(*), COUNT(DISTINCT n) FROM copy;", json!([[records, records]]));
    let total = || server.post("/query", "SELECT SUM(n) FROM counts;").1[1]["row"]["columns"].clone();
    wait_until("each record is counted once", || total() == json!([records]));
}

fn group_of(server: &Server, sink: &str) -> String {
    server.query(sink)["consumerGroupId"].as_str().unwrap().to_owned()
}

fn create_again(topic: &str) {
    let log = connect(&kafka_tools::broker());
    log.delete_topic(topic).unwrap();
    log.create_topic(&NewTopic::new(topic, PARTITIONS)).unwrap();
}

fn records(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|n| format!("{}|{{\"n\":{n}}}\n", n % 20)).collect()
}

#[test]
fn kafka_expired_offsets_repeat_and_skip_nothing_and_come_back_for_lag_tools() {
    let mut server = running("forgotten", &["freshet.idle.timeout.ms=100"]);
    let (log, groups) = (connect(&kafka_tools::broker()), ["COPY", "COUNTS"].map(|sink| group_of(&server, sink)));
    server.shut_down();
    groups.iter().for_each(|group| log.delete_group(group).unwrap());
    server.start_again();

    let partitions =
        Vec::from_iter((0..PARTITIONS).map(|number| TopicPartition::new("forgotten", PartitionId(number))));
    let committed =
        |group: &String| log.committed(group, &partitions).unwrap().iter().flatten().map(|it| it.offset.0).sum::<i64>();
    wait_until("the groups have their offsets again", || groups.iter().all(|group| committed(group) == 200));
    server.produce("forgotten", &records(200..300));
    wait_for_each_once(&server, 300);
}

#[test]
fn kafka_a_topic_that_is_created_again_is_read_from_its_start() {
    let mut server = running("reborn", &[]);
    create_again("reborn");
    kafka_tools::produce("reborn", &records(200..500), Some("|"));
    wait_for_each_once(&server, 500);

    // With just as many records as before, none lies past the old offsets.
    create_again("reborn");
    kafka_tools::produce("reborn", &records(500..800), Some("|"));
    wait_for_each_once(&server, 800);

    server.shut_down();
    create_again("reborn");
    kafka_tools::produce("reborn", &records(800..1200), Some("|"));
    server.start_again();
    wait_for_each_once(&server, 1200);
}

#[test]
fn kafka_offsets_that_a_user_sets_win_over_the_checkpoint() {
    let mut server = running("rewound", &[]);
    let group = group_of(&server, "COPY");
    server.shut_down();
    let beginnings = (0..PARTITIONS).map(|number| (TopicPartition::new("rewound", PartitionId(number)), Offset(0)));
    connect(&kafka_tools::broker()).set_committed(&group, &Vec::from_iter(beginnings), "").unwrap();
    server.start_again();
    wait_for_rows(&server, "SELECT COUNT(*), COUNT(DISTINCT n) FROM copy;", json!([[400, 200]]));
}
