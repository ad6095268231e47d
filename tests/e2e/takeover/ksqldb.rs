//! A ksqlDB service, as it shows on Kafka.

use std::collections::BTreeMap;
use std::process::Command;

use freshet_log::{Batch, Edge, KafkaLog, Log, NewTopic, Record, TopicPartition, partition_for, unparker};
use freshet_types::{Offset, PartitionId, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::plans::Source;
use crate::harness::service::connect;
use crate::harness::{Server, freshet, kafka_tools, wait_until};

pub const PARTITIONS: u32 = 3;

pub type Stored = (Vec<u8>, Option<Vec<u8>>);

pub struct Ksqldb {
    pub id: String,
    pub log: KafkaLog,
    format: &'static str,
    /// Has its `ksql-server.properties`, and Freshet's data.
    pub dir: TempDir,
}

impl Ksqldb {
    pub fn new(id: &str, format: &'static str, settings: &str) -> Ksqldb {
        let (broker, dir) = (kafka_tools::broker(), tempfile::tempdir().unwrap());
        let file = format!("bootstrap.servers={broker}\nksql.service.id={id}\n{settings}");
        std::fs::write(dir.path().join("ksql-server.properties"), file).unwrap();
        let service = Ksqldb { id: id.to_owned(), log: connect(&broker), format, dir };
        service.log.create_topic(&NewTopic::new(service.command_topic(), 1)).unwrap();
        service
    }

    fn command_topic(&self) -> String {
        format!("_confluent-ksql-{}_command_topic", self.id)
    }

    pub fn group(&self, query: &str) -> String {
        format!("_confluent-ksql-{}query_{query}", self.id)
    }

    pub fn create_topic(&self, name: &str) {
        self.log.create_topic(&NewTopic::new(name, PARTITIONS)).unwrap();
    }

    /// Creates its topic.
    pub fn stream(&self, name: &'static str, key: &'static str, values: &'static str) -> Source {
        let topic = format!("{}{name}", self.id);
        self.create_topic(&topic);
        Source { name, is_table: false, key, values, topic, format: self.format, window: Value::Null }
    }

    pub fn table(&self, name: &'static str, key: &'static str, values: &'static str) -> Source {
        Source { is_table: true, ..self.stream(name, key, values) }
    }

    pub fn store(&self, plan: &Value) {
        let settings = json!({"auto.offset.reset": "earliest"});
        self.store_command(
            &json!({"statement": plan["statementText"], "streamsProperties": settings, "plan": plan, "version": 18}),
        );
    }

    pub fn store_command(&self, command: &Value) {
        let value = command.to_string();
        let record = Record { key: Some(b"\"stream/`X`/create\""), value: Some(value.as_bytes()), ..Record::default() };
        self.log.append(&self.command_topic(), &[(PartitionId(0), record)]).unwrap();
    }

    /// Each record has a key, a time and a value, and goes where Java's partitioner puts it.
    pub fn write<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, topic: &str, records: &[(K, i64, Option<V>)]) {
        let records = records.iter().map(|(key, time, value)| {
            let (key, value) = (key.as_ref(), value.as_ref().map(V::as_ref));
            (
                partition_for(key, PARTITIONS),
                Record { key: Some(key), value, timestamp: Some(Timestamp(*time)), ..Record::default() },
            )
        });
        self.log.append(topic, &Vec::from_iter(records)).unwrap();
    }

    pub fn ends(&self, topic: &str) -> Vec<(TopicPartition, Offset)> {
        let partitions = (0..).map(|number| TopicPartition::new(topic, PartitionId(number)));
        partitions.zip(self.log.edges(topic, PARTITIONS, Edge::StableEnd).unwrap()).collect()
    }

    /// The query has read all that the topic has now. A new broker takes a while to find a group's coordinator.
    pub fn commit(&self, query: &str, topic: &str) {
        wait_until("the offsets are set", || self.log.set_committed(&self.group(query), &self.ends(topic), "").is_ok());
    }

    /// Deletes all that the topic has now.
    pub fn empty(&self, topic: &str) {
        self.ends(topic).iter().for_each(|(partition, end)| self.log.trim(partition, *end).unwrap());
    }

    /// The committed records.
    pub fn read(&self, topic: &str) -> Vec<Stored> {
        let (mut reader, mut batch, mut all) = (self.log.reader(unparker()).unwrap(), Batch::default(), Vec::new());
        let open = |(partition, end)| (reader.open_input(&partition, Offset(0)).unwrap(), end);
        for (input, end) in Vec::from_iter(self.ends(topic).into_iter().map(open)) {
            wait_until("the topic is read", || {
                let position = reader.fetch(input, &mut batch).unwrap().position;
                all.extend(batch.iter().map(|(_, it)| (it.key.unwrap().to_vec(), it.value.map(<[u8]>::to_vec))));
                position >= end
            });
        }
        all
    }

    pub fn last_values(&self, topic: &str) -> BTreeMap<Vec<u8>, Vec<u8>> {
        BTreeMap::from_iter(self.read(topic)).into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// `freshet`, with the service's settings.
    pub fn freshet(&self, arguments: &[&str]) -> Command {
        let mut command = freshet(arguments);
        command.arg("--config").arg(self.dir.path().join("ksql-server.properties"));
        command.arg("--data-dir").arg(self.dir.path().join("data"));
        command
    }

    pub fn start_freshet(&self) -> Server {
        Server::from_command(self.freshet(&["server", "--listen", "127.0.0.1:0"]), tempfile::tempdir().unwrap())
    }

    pub fn freshets_topics(&self) -> Vec<String> {
        let names = self.log.list_topics().unwrap().into_iter().map(|topic| topic.name);
        names.filter(|name| name.starts_with(&format!("_freshet-{}", self.id))).collect()
    }
}
