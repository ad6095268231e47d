//! A row that its topic will not take becomes a dead letter, or stops its query until somebody skips it.

use std::collections::BTreeMap;

use freshet_log::{Log as _, NewTopic};
use serde_json::{Value, json};

use crate::harness::service::{Service, connect};
use crate::harness::{
    Log, Server, assert_contains, assert_refused, kafka_tools, recent_time, wait_for_rows, wait_until,
};

on_both_logs!(a_result_that_is_too_large_names_its_source_and_can_be_skipped, dropped_rows_can_be_dead_letters);

fn declare(name: &str, more: &str) -> String {
    format!(
        "CREATE STREAM {name} (k STRING KEY, g STRING, n INT)
           WITH (KAFKA_TOPIC='refused_{name}', VALUE_FORMAT='JSON', PARTITIONS=3{more});
         SET 'auto.offset.reset' = 'earliest';"
    )
}

/// The `__freshet.error` headers of the first `count` letters, with the size of each one's value as `bytes`.
fn letters(server: &Server, topic: &str, count: usize) -> Vec<BTreeMap<String, Value>> {
    let names = ["cause", "message", "topic", "offset", "omitted"];
    let columns = names.map(|name| format!("`{name}` BYTES HEADER('__freshet.error.{name}')")).join(", ");
    server.ksql(&format!(
        "CREATE STREAM IF NOT EXISTS {topic} (body BYTES, {columns}) WITH (KAFKA_TOPIC='{topic}', FORMAT='KAFKA');"
    ));
    let texts = names.map(|name| format!("FROM_BYTES(`{name}`, 'utf8')")).join(", ");
    let query = format!("SELECT {texts}, LEN(body) FROM {topic};");
    wait_until("the letters are written", || server.pull(&query).as_array().unwrap().len() >= count);
    let named = |row: &Value| {
        names.into_iter().chain(["bytes"]).map(str::to_owned).zip(row.as_array().unwrap().clone()).collect()
    };
    let mut all: Vec<BTreeMap<_, _>> = server.pull(&query).as_array().unwrap().iter().map(named).collect();
    all.sort_by_key(|letter| letter["offset"].to_string());
    all
}

fn a_result_that_is_too_large_names_its_source_and_can_be_skipped(log: Log) {
    let server = Server::start(log);
    server.ksql(&format!(
        "{} CREATE TABLE refused_padded AS SELECT g, LPAD('', LATEST_BY_OFFSET(n), 'x') AS text FROM sizes GROUP BY g;",
        declare("sizes", "")
    ));
    let id = server.query("REFUSED_PADDED")["id"].as_str().unwrap().to_owned();
    let skip = format!("ALTER QUERY {id} SKIP;");
    assert_refused(&server, &skip, "has not stopped at a record");
    server.produce("refused_sizes", "who|{\"g\":\"a\",\"n\":1}\n");
    wait_for_rows(&server, "SELECT text FROM refused_padded WHERE g = 'a';", json!([["x"]]));

    let rows = [("b", 1_500_000), ("b", 2), ("b", 1_600_000), ("b", 3)]
        .map(|(g, n)| format!("who|{}\n", json!({"g": g, "n": n})));
    server.produce("refused_sizes", &rows.concat());
    for offset in [1, 3] {
        server.wait_for_failure("REFUSED_PADDED", &format!("offset {offset}: a record of"));
        let error = server.query("REFUSED_PADDED")["queryErrors"].to_string();
        for part in [
            "topic refused_sizes, partition",
            "too large for topic 'REFUSED_PADDED'",
            r#"key is \"who\""#,
            &skip[..skip.len() - 1],
        ] {
            assert_contains(&error, part);
        }
        assert_eq!(server.pull("SELECT text FROM refused_padded WHERE g = 'a';"), json!([["x"]]));
        let mut reply = Value::Null;
        wait_until("the record is skipped", || {
            let (status, body) = server.post("/ksql", &skip);
            reply = body;
            status == 200
        });
        assert_contains(&reply.to_string(), &format!("offset {offset}"));
    }
    wait_for_rows(&server, "SELECT text FROM refused_padded WHERE g = 'b';", json!([["xxx"]]));
    wait_until("it runs", || server.query("REFUSED_PADDED")["state"] == "RUNNING");
    assert!(server.consume("REFUSED_PADDED").lines().all(|line| line.len() < 100));
}

#[test]
fn what_a_broker_would_refuse_becomes_a_dead_letter_on_kafka() {
    let (server, log) = (Server::start(Log::Kafka), connect(&kafka_tools::broker()));
    let strict = [("cleanup.policy", "compact"), ("max.message.bytes", "5000")];
    for topic in ["refused_strict", "refused_letters"] {
        log.create_topic(&NewTopic::new(topic, 3).with_settings(&strict)).unwrap();
    }
    let an_hour = [("message.timestamp.after.max.ms".to_owned(), "3600000".to_owned())];
    log.change_topic_settings("refused_strict", &an_hour.into()).unwrap();
    server.ksql(&format!(
        "{} CREATE STREAM strict WITH (KAFKA_TOPIC='refused_strict') AS SELECT * FROM mixed PARTITION BY g;",
        declare("mixed", ", DEAD_LETTER_TOPIC='refused_letters'")
    ));
    let (now, large) = (recent_time(), "x".repeat(6000));
    server.ksql(&format!(
        "INSERT INTO mixed (ROWTIME, k, g, n) VALUES ({now}, 'k', NULL, 0);
         INSERT INTO mixed (ROWTIME, k, g, n) VALUES ({}, 'k', 'ahead', 1);
         INSERT INTO mixed (ROWTIME, k, g, n) VALUES ({now}, 'k', '{large}', 2);
         INSERT INTO mixed (ROWTIME, k, g, n) VALUES ({now}, 'k', 'good', 3);",
        now + 3 * 3_600_000
    ));
    wait_for_rows(&server, "SELECT g, n FROM strict;", json!([["good", 3]]));
    let letters = letters(&server, "refused_letters", 3);
    for (letter, part) in letters.iter().zip(["null key", "message.timestamp.after.max.ms", "too large"]) {
        assert_contains(letter["message"].as_str().unwrap(), part);
    }
    let is_whole = |letter: &BTreeMap<String, Value>| letter["omitted"].is_null() && letter["bytes"].as_u64() > Some(0);
    assert_eq!(Vec::from_iter(letters.iter().map(is_whole)), [true, true, false]);
    assert_eq!(server.counter("skipped-unencodable"), 3);
}

fn dropped_rows_can_be_dead_letters(log: Log) {
    let (server, now) = (Server::start(log), recent_time());
    server.ksql(&format!(
        "{} SET 'freshet.dead.letters.include.dropped' = 'true';
         CREATE TABLE refused_counts AS
           SELECT g, COUNT(*) AS n FROM timed WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY g;
         INSERT INTO timed (ROWTIME, k, g) VALUES ({now}, 'k', 'a');
         INSERT INTO timed (ROWTIME, k, g) VALUES ({now}, 'k', NULL);",
        declare("timed", ", DEAD_LETTER_TOPIC='refused_dropped'")
    ));
    // Once every partition has reported, stream time has got there.
    let mut late = 0;
    wait_until("a row is late", || {
        server.ksql(&format!("INSERT INTO timed (ROWTIME, k, g) VALUES ({}, 'k', 'a');", now - 60_000));
        late = server.counter("dropped-late") as usize;
        late > 0
    });
    let letters = letters(&server, "refused_dropped", late + 1);
    assert!(letters.iter().all(|letter| letter["topic"] == "refused_timed"), "{letters:?}");
    let causes = |cause: &str| letters.iter().filter(|letter| letter["cause"] == cause).count();
    assert_eq!((causes("dropped-null-key"), causes("dropped-late")), (1, letters.len() - 1));
}

#[test]
fn any_server_skips_the_record_that_another_has_stopped_at_on_kafka() {
    let service = Service::new("refused", &["ksql.fail.on.deserialization.error=true"]);
    let servers = [(); 2].map(|()| service.start_server());
    servers[0].ksql(&format!("{} CREATE STREAM refused_copy AS SELECT * FROM shared;", declare("shared", "")));
    let owners = servers[0].wait_for_spread("REFUSED_COPY", 3, 2);
    let partition = u64::from(freshet_log::partition_for(b"k", 3).0);
    let other = servers.iter().find(|server| server.host() != owners[&(0, partition)][0]).unwrap();
    other.produce("refused_shared", "k|not JSON\nk|{\"n\":1}\n");
    let skip = format!("ALTER QUERY {} SKIP;", other.query("REFUSED_COPY")["id"].as_str().unwrap());
    wait_until("the record is skipped", || other.post("/ksql", &skip).0 == 200);
    wait_for_rows(other, "SELECT n FROM refused_copy;", json!([[1]]));
}
