//! Five queries, and the seeded input that keeps them busy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use freshet_log::{Log, NewTopic, Receipts, Record, Writer, partition_for};
use freshet_types::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Random, Server, recent_time};

pub const PARTITIONS: u32 = 4;
pub const SESSION_GAP: i64 = 1000;
pub const OUTPUTS: [&str; 5] = ["TOTALS", "SESSIONS", "NAMED", "LIMITED", "OWNED"];
const INPUTS: [&str; 5] = ["events", "users", "accounts", "limits", "owners"];
const KEYS: u64 = 40;
const OWNERS: u64 = 8;

pub struct Feeder<'a> {
    log: &'a dyn Log,
    writer: Option<Box<dyn Writer>>,
    random: Random,
    /// Of the next record. It also is that record's version.
    time: i64,
}

/// Its topics are not compacted, so that every result can be checked.
pub fn create(server: &Server, log: &dyn Log) {
    for topic in INPUTS.iter().chain(&OUTPUTS) {
        log.create_topic(&NewTopic::new(*topic, PARTITIONS)).unwrap();
    }
    server.ksql(&format!(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM events (id STRING KEY, who STRING, amount INT) WITH (KAFKA_TOPIC='events', VALUE_FORMAT='JSON');
         CREATE TABLE users (id STRING PRIMARY KEY, name STRING) WITH (KAFKA_TOPIC='users', VALUE_FORMAT='JSON');
         CREATE TABLE accounts (id STRING PRIMARY KEY, owner STRING, v BIGINT) WITH (KAFKA_TOPIC='accounts', VALUE_FORMAT='JSON');
         CREATE TABLE limits (id STRING PRIMARY KEY, v BIGINT) WITH (KAFKA_TOPIC='limits', VALUE_FORMAT='JSON');
         CREATE TABLE owners (id STRING PRIMARY KEY, v BIGINT) WITH (KAFKA_TOPIC='owners', VALUE_FORMAT='JSON');

         CREATE TABLE totals AS SELECT who, COUNT(*) AS n, SUM(amount) AS total FROM events GROUP BY who;
         CREATE TABLE sessions AS SELECT who, COUNT(*) AS n FROM events
           WINDOW SESSION ({SESSION_GAP} MILLISECONDS, RETENTION 30 DAYS, GRACE PERIOD 20 DAYS) GROUP BY who;
         CREATE STREAM named AS SELECT e.who, e.id AS event, u.name FROM events e JOIN users u ON e.who = u.id;
         CREATE TABLE limited AS SELECT ROWKEY, a.v AS a, l.v AS b FROM accounts a FULL OUTER JOIN limits l ON a.id = l.id;
         CREATE TABLE owned AS SELECT a.id, a.v AS a, o.v AS b FROM accounts a JOIN owners o ON a.owner = o.id;"
    ));
}

impl<'a> Feeder<'a> {
    /// Writes the users, which never change, and each owner's first version.
    pub fn new(log: &'a dyn Log, seed: u64) -> Feeder<'a> {
        let mut feeder = Feeder { log, writer: None, random: Random::new(seed), time: recent_time() as i64 };
        let users = (0..KEYS).map(|key| ("users", key.to_string(), json!({"name": format!("user {key}")})));
        let owners = (0..OWNERS).map(|key| ("owners", key.to_string(), json!({"v": 0})));
        feeder.write(users.chain(owners).collect()).unwrap();
        feeder
    }

    pub fn feed_until(mut self, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            let records = (0..25).map(|_| self.next_record()).collect();
            // Whether they were written does not matter: the check reads the input back.
            if let Err(error) = self.write(records) {
                println!("the feeder starts again: {error}");
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        // It ends a transaction that a failure has left open.
        self.log.writer("feeder").unwrap();
    }

    fn next_record(&mut self) -> (&'static str, String, Value) {
        self.time += 1;
        let (key, owner, v) = (self.random.below(KEYS).to_string(), self.random.below(OWNERS).to_string(), self.time);
        match self.random.below(20) {
            0 => ("owners", owner, json!({"v": v})),
            1..=3 => ("accounts", key, json!({"owner": owner, "v": v})),
            4..=6 => ("limits", key, json!({"v": v})),
            _ => ("events", format!("e{v}"), json!({"who": key, "amount": self.random.below(1000)})),
        }
    }

    fn write(&mut self, records: Vec<(&str, String, Value)>) -> freshet_log::Result<()> {
        let mut writer = self.writer.take().map_or_else(|| self.log.writer("feeder"), Ok)?;
        let outputs =
            INPUTS.iter().map(|topic| writer.open_output(topic, Receipts::None)).collect::<Result<Vec<_>, _>>()?;
        for (topic, key, value) in records {
            self.time += 10;
            let (key, value) = (key.as_bytes(), value.to_string());
            let record = Record {
                key: Some(key),
                value: Some(value.as_bytes()),
                timestamp: Some(Timestamp(self.time)),
                ..Record::default()
            };
            let output = outputs[INPUTS.iter().position(|input| *input == topic).unwrap()];
            writer.send(output, partition_for(key, PARTITIONS), &record)?;
        }
        writer.commit()?;
        self.writer = Some(writer);
        Ok(())
    }
}
