//! The topics that Freshet creates: their settings, their repair, and their deletion after a crash.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_log::{KafkaLog, Log as _, Membership, NewTopic, Record, TopicPartition};
use freshet_types::{PartitionId, Timestamp};
use reqwest::Method;
use serde_json::json;

use crate::harness::brokers::Brokers;
use crate::harness::service::{Service, connect};
use crate::harness::{Log, Server, assert_contains, freshet, kafka_tools, run, wait_for_rows, wait_until};

on_both_logs!(a_plan_of_more_than_a_megabyte_is_stored, a_keys_state_of_several_megabytes_is_restored);

fn counting(topic: &str) -> String {
    format!(
        "CREATE STREAM s (k STRING KEY, page STRING, t BIGINT)
           WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='DELIMITED', PARTITIONS=3, TIMESTAMP='t');
         CREATE TABLE counts WITH (KAFKA_TOPIC='{topic}-counts') AS SELECT page, COUNT(*) AS n FROM s GROUP BY page;"
    )
}

fn topics_of(log: &KafkaLog, prefix: &str) -> Vec<String> {
    log.list_topics().unwrap().into_iter().map(|topic| topic.name).filter(|name| name.starts_with(prefix)).collect()
}

fn settings(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    NewTopic::new("", 1).with_settings(pairs).settings
}

fn has(log: &KafkaLog, topic: &str, pairs: &[(&str, &str)]) -> bool {
    let actual = log.topic_settings(topic).unwrap();
    pairs.iter().all(|(name, value)| actual[*name] == *value)
}

#[test]
fn kafka_internal_topics_are_repaired_at_start_and_take_any_event_time() {
    let (log, commands) = (connect(&kafka_tools::broker()), "_freshet-mended_command_topic");
    let expiring = [("cleanup.policy", "delete"), ("retention.ms", "86400000"), ("retention.bytes", "99999999")];
    log.create_topic(&NewTopic::new(commands, 1).with_settings(&expiring)).unwrap();
    let given = ["ksql.internal.topic.flush.ms=7000", "ksql.streams.topic.flush.ms=8000", "topic.retention.ms=5"];
    let mut server = Service::new("mended", &given).start_server();
    assert!(has(&log, commands, &[("retention.ms", "-1"), ("retention.bytes", "-1"), ("flush.ms", "7000")]));
    assert_contains(&server.process.stderr(), "topic.retention.ms has no effect");
    server.ksql(&counting("mended"));
    wait_until("there are six internal topics", || topics_of(&log, "_freshet-mended").len() == 6);
    server.shut_down();

    let topics = topics_of(&log, "_freshet-mended");
    let before = Vec::from_iter(topics.iter().map(|topic| log.topic_settings(topic).unwrap()));
    let mut damage = settings(&[
        ("cleanup.policy", "compact,delete"),
        ("max.message.bytes", "1048588"),
        ("unclean.leader.election.enable", "true"),
        ("flush.ms", "1"),
    ]);
    // Kafka has it from 3.6.
    let ahead = "message.timestamp.after.max.ms";
    damage.extend(before[0].contains_key(ahead).then(|| (ahead.to_owned(), "3600000".to_owned())));
    topics.iter().for_each(|topic| log.change_topic_settings(topic, &damage).unwrap());
    server.start_again();
    for (topic, before) in topics.iter().zip(before) {
        wait_until(&format!("{topic} is as it was"), || log.topic_settings(topic).unwrap() == before);
        assert_eq!(before["flush.ms"], if topic.contains("CTAS") { "8000" } else { "7000" });
    }

    let [hours, years] = [7_200_000, 300_000_000_000].map(|ahead| Timestamp::now().0 + ahead);
    server.produce("mended", &format!("a|home,{hours}\nb|home,{years}\nc|cart,{hours}\n"));
    let counts = "SELECT page, n, ROWTIME FROM counts ORDER BY page;";
    wait_for_rows(&server, counts, json!([["cart", 1, hours], ["home", 2, years]]));
}

#[test]
fn kafka_a_command_topic_that_has_lost_commands_stops_the_start() {
    let (log, service) = (connect(&kafka_tools::broker()), Service::new("expired", &[]));
    let mut server = service.start_server();
    server.ksql("CREATE TYPE a AS INT; CREATE TYPE b AS INT;");
    server.shut_down();
    let commands = TopicPartition::new("_freshet-expired_command_topic", PartitionId(0));
    log.trim(&commands, log.bounds(&commands).unwrap().start.next()).unwrap();
    let mut start = freshet(&["server", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir().to_str().unwrap()]);
    assert_contains(&run(start.args(service.flags()), "").stderr, "have expired or were deleted");
}

#[test]
fn kafka_with_three_brokers_keeps_three_replicas_of_which_two_must_be_in_sync() {
    let lax = "default.replication.factor=1\nmin.insync.replicas=1\nunclean.leader.election.enable=true";
    let brokers = Brokers::start(&[Vec::new(), Vec::new(), Vec::new()], lax, &[]);
    let (log, bootstrap) = (connect(&brokers.bootstrap()), format!("bootstrap.servers={}", brokers.bootstrap()));
    wait_until("every broker is up", || log.broker_count().unwrap() == 3);
    let servers = [("safe", vec![&*bootstrap]), ("cheap", vec![&bootstrap, "ksql.streams.replication.factor=2"])];
    for ((id, given), (replicas, in_sync)) in servers.iter().zip([(3, "2"), (2, "1")]) {
        let (server, prefix) = (Service::new(id, given).start_server(), format!("_freshet-{id}"));
        server.ksql(&counting(id));
        wait_until("there are six internal topics", || topics_of(&log, &prefix).len() == 6);
        server.produce(id, "a|home,1\nb|home,2\n");
        wait_for_rows(&server, "SELECT * FROM counts;", json!([["home", 2]]));
        for topic in topics_of(&log, &prefix) {
            assert_eq!(log.describe_topic(&topic).unwrap().unwrap().replicas, replicas, "{topic}");
            assert!(has(
                &log,
                &topic,
                &[("min.insync.replicas", in_sync), ("unclean.leader.election.enable", "false")]
            ));
        }
    }
}

#[test]
fn kafka_a_drop_and_a_create_that_a_crash_cut_short_are_finished_after_the_restart() {
    let (log, mut server) = (connect(&kafka_tools::broker()), Service::new("cut", &[]).start_server());
    server.ksql(&counting("cut"));
    server.ksql("CREATE TABLE kept WITH (KAFKA_TOPIC='cut-kept') AS SELECT page, COUNT(*) AS n FROM s GROUP BY page;");
    server.produce("cut", "a|home,1\n");
    wait_for_rows(&server, "SELECT n FROM counts;", json!([[1]]));
    let group = server.query("COUNTS")["consumerGroupId"].as_str().unwrap().to_owned();

    // A `DROP` waits for the query's group to be empty before it deletes anything.
    let membership = Membership { group: group.clone(), member_id: "cut-guest".into(), topics: vec!["cut".into()] };
    let mut guest = log.join(&membership, Arc::new(|| {})).unwrap();
    wait_until("the guest has joined", || guest.poll_assignment().unwrap().is_some());
    let request = server.request(Method::POST, "/ksql").json(&json!({"ksql": "DROP TABLE counts DELETE TOPIC;"}));
    let dropping = std::thread::spawn(|| request.send().is_ok());
    wait_until("the command is stored", || server.query("COUNTS").is_null());
    server.kill();
    assert!(!dropping.join().unwrap());
    guest.leave().unwrap();
    log.create_topic(&NewTopic::new("_freshet-cut-CTAS_NEVER_9-0badcafe-1-changelog", 3)).unwrap();
    let left = || [&group, "cut-counts", "_freshet-cut-CTAS_NEVER"].map(|prefix| topics_of(&log, prefix).len());
    assert_eq!(left(), [2, 1, 1]);

    server.start_again();
    wait_until("nothing is left", || left() == [0, 0, 0]);
    server.produce("cut", "b|home,2\n");
    wait_for_rows(&server, "SELECT n FROM kept;", json!([[2]]));
}

fn a_plan_of_more_than_a_megabyte_is_stored(log: Log) {
    let mut server = Server::start(log);
    for side in ["a", "b"] {
        let columns = String::from_iter((0..2000).map(|number| format!(", {side}_column_{number} INT")));
        server.ksql(&format!(
            "CREATE TABLE {side} (id INT PRIMARY KEY{columns})
               WITH (KAFKA_TOPIC='wide-{side}', VALUE_FORMAT='JSON', PARTITIONS=2);
             INSERT INTO {side} (id, {side}_column_1999) VALUES (1, 7);"
        ));
    }
    server.ksql("CREATE TABLE wide_join AS SELECT * FROM a JOIN b ON a.id = b.id;");
    server.shut_down();
    server.start_again();
    wait_for_rows(&server, "SELECT a_a_column_1999 + b_b_column_1999 FROM wide_join;", json!([[14]]));
}

fn a_keys_state_of_several_megabytes_is_restored(log: Log) {
    let mut server = Server::start(log);
    server.ksql(
        "CREATE STREAM s (k STRING KEY, page STRING) WITH (KAFKA_TOPIC='hoard', VALUE_FORMAT='DELIMITED', PARTITIONS=3);
         CREATE TABLE hoarded AS SELECT page, ARRAY_LENGTH(COLLECT_LIST(RPAD(k, 2000000, k))) AS n FROM s GROUP BY page;",
    );
    server.produce("hoard", "a|home\nb|home\nc|home\nd|home\ne|cart\n");
    wait_for_rows(&server, "SELECT * FROM hoarded ORDER BY n;", json!([["cart", 1], ["home", 4]]));
    server.shut_down();
    std::fs::remove_dir_all(server.data_dir().join("state")).unwrap();
    server.start_again();
    server.produce("hoard", "f|home\n");
    wait_for_rows(&server, "SELECT * FROM hoarded ORDER BY n;", json!([["cart", 1], ["home", 5]]));
}

#[test]
fn kafka_results_fit_a_topic_with_a_small_limit() {
    let (log, server) = (connect(&kafka_tools::broker()), Server::start(Log::Kafka));
    log.create_topic(&NewTopic::new("narrow", 2).with_settings(&[("max.message.bytes", "100000")])).unwrap();
    server.ksql(
        "CREATE STREAM s (k STRING KEY, n INT) WITH (KAFKA_TOPIC='to-narrow', VALUE_FORMAT='DELIMITED', PARTITIONS=2);
         CREATE STREAM narrow WITH (KAFKA_TOPIC='narrow') AS SELECT k, n, RPAD('x', 1000, 'y') AS text FROM s;",
    );
    server.produce("to-narrow", &String::from_iter((0..3000).map(|n| format!("{n}|{n}\n"))));
    wait_for_rows(&server, "SELECT COUNT(*), COUNT(DISTINCT n) FROM narrow;", json!([[3000, 3000]]));
}

#[test]
fn kafka_keeps_results_with_old_event_times_for_the_next_query() {
    let eager = "log.retention.ms=604800000\nlog.retention.check.interval.ms=200\nlog.initial.task.delay.ms=0";
    let broker = Brokers::start(&[Vec::new()], eager, &[]);
    let (log, bootstrap) = (connect(&broker.bootstrap()), format!("bootstrap.servers={}", broker.bootstrap()));
    let server = Service::new("history", &[&bootstrap, "auto.offset.reset=earliest"]).start_server();
    server.ksql(
        "CREATE STREAM s (k STRING KEY, t BIGINT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='DELIMITED', PARTITIONS=3, TIMESTAMP='t');
         CREATE STREAM once AS SELECT * FROM s;
         SET 'processing.guarantee' = 'at_least_once';
         CREATE STREAM at_least AS SELECT * FROM s;",
    );
    server.produce("s", &String::from_iter((0..30).map(|n| format!("{n}|{}\n", 1_000_000_000_000_i64 + n))));
    wait_for_rows(&server, "SELECT COUNT(*) FROM once;", json!([[30]]));
    wait_for_rows(&server, "SELECT COUNT(*) FROM at_least;", json!([[30]]));

    // When a second record as old has been deleted, the broker has looked at every topic since.
    log.create_topic(&NewTopic::new("canary", 1)).unwrap();
    let (canary, old) = (TopicPartition::new("canary", PartitionId(0)), Some(Timestamp(1_000_000_000_000)));
    for end in [1, 2] {
        log.append("canary", &[(canary.partition, Record { timestamp: old, ..Record::default() })]).unwrap();
        wait_until("the broker deletes an old record", || log.bounds(&canary).unwrap().start.0 == end);
    }
    for source in ["once", "at_least"] {
        assert_eq!(
            server.pull(&format!("SELECT COUNT(*), MIN(ROWTIME) FROM {source};")),
            json!([[30, old.unwrap().0]])
        );
    }
    let mut console = kafka_tools::tool_at(&broker.bootstrap(), "org.apache.kafka.tools.consumer.ConsoleConsumer");
    let uncommitted = run(console.args(["--topic", "ONCE", "--from-beginning", "--max-messages", "30"]), "").success();
    assert_eq!(uncommitted.lines().filter(|line| line.starts_with("10000000000")).count(), 30, "{uncommitted}");
}
