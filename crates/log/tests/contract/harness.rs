//! A log to test, and ways to wait for it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use freshet_log::*;
use freshet_types::{Offset, PartitionId};

pub const PATIENCE: Duration = Duration::from_secs(30);
pub const P0: PartitionId = PartitionId(0);
pub const P1: PartitionId = PartitionId(1);

pub struct Fixture {
    log: Box<dyn Log>,
    prefix: String,
}

impl Deref for Fixture {
    type Target = dyn Log;

    fn deref(&self) -> &Self::Target {
        &*self.log
    }
}

pub fn kafka_settings() -> KafkaSettings {
    let address = std::env::var("FRESHET_TEST_KAFKA")
        .expect("this test needs Kafka: run `scripts/kafka.sh run -- cargo test`, or set FRESHET_TEST_KAFKA=host:port");
    let mut settings = KafkaSettings::new(&address);
    settings.set("session.timeout.ms", "4000").unwrap();
    settings.set("max.poll.interval.ms", "8000").unwrap();
    settings
}

impl Fixture {
    pub fn on(log: impl Log + 'static) -> Fixture {
        Fixture { log: Box::new(log), prefix: uuid::Uuid::new_v4().simple().to_string() }
    }

    pub fn embedded() -> Fixture {
        Fixture::on(EmbeddedLog::in_memory().unwrap())
    }

    pub fn simulated() -> Fixture {
        Fixture::on(freshet_simulation::Kafka::new(Instant::now).connect(Arc::new(freshet_simulation::PerfectNetwork)))
    }

    pub fn kafka() -> Fixture {
        Fixture::on(KafkaLog::connect(&kafka_settings()).unwrap())
    }

    /// A name that no other test uses.
    pub fn name(&self, name: &str) -> String {
        format!("{}-{name}", self.prefix)
    }

    /// Creates a topic, and returns its first partition.
    pub fn topic(&self, name: &str, partitions: u32) -> TopicPartition {
        self.create_topic(&NewTopic::new(self.name(name), partitions)).unwrap();
        TopicPartition::new(self.name(name), P0)
    }

    pub fn write(&self, at: &TopicPartition, values: &[&str]) {
        self.append(&at.topic, &values.iter().map(|text| (at.partition, value(text))).collect::<Vec<_>>()).unwrap();
    }

    pub fn open(&self, at: &TopicPartition, from: i64) -> (Box<dyn Reader>, InputId) {
        let mut reader = self.reader(Arc::new(|| {})).unwrap();
        let input = reader.open_input(at, Offset(from)).unwrap();
        (reader, input)
    }

    /// The values of a partition, once no transaction is open on it.
    pub fn values(&self, at: &TopicPartition) -> Vec<String> {
        let bounds =
            wait_for("transactions to end", || Some(self.bounds(at).unwrap()).filter(|b| b.stable_end == b.end));
        let (mut reader, input) = self.open(at, bounds.start.0);
        texts(&read_until(&mut *reader, input, bounds.end))
    }

    pub fn member(&self, id: &str, topics: &[&TopicPartition]) -> Box<dyn Member> {
        self.join(&self.membership(id, topics), Arc::new(|| {})).unwrap()
    }

    pub fn membership(&self, id: &str, topics: &[&TopicPartition]) -> Membership {
        let topics = topics.iter().map(|at| at.topic.clone()).collect();
        Membership { group: self.name("group"), member_id: self.name(id), topics }
    }
}

pub fn value(text: &str) -> Record<'_> {
    Record { value: Some(text.as_bytes()), ..Record::default() }
}

pub fn texts(batch: &Batch) -> Vec<String> {
    batch.iter().map(|(_, record)| String::from_utf8_lossy(record.value.unwrap()).into()).collect()
}

pub fn signal() -> (Waker, Receiver<()>) {
    let (sender, receiver) = mpsc::channel();
    (Arc::new(move || _ = sender.send(())), receiver)
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Reads until the input is caught up at `end` or later.
pub fn read_until(reader: &mut dyn Reader, input: InputId, end: Offset) -> Batch {
    let (mut all, mut batch) = (Batch::default(), Batch::default());
    wait_for("the input to catch up", || {
        let fetched = reader.fetch(input, &mut batch).unwrap();
        batch.iter().for_each(|(offset, record)| all.push(offset, &record));
        (fetched.caught_up && fetched.position >= end).then_some(())
    });
    all
}

pub fn fetch_error(reader: &mut dyn Reader, input: InputId) -> Error {
    let mut batch = Batch::default();
    wait_for("the fetch to fail", || {
        let outcome = reader.fetch(input, &mut batch);
        assert!(batch.is_empty());
        outcome.err()
    })
}

/// Polls until every member has been given an assignment of `size` partitions.
pub fn assignments<const N: usize>(mut members: [&mut dyn Member; N], size: usize) -> [Vec<TopicPartition>; N] {
    let mut assignments = [const { Vec::new() }; N];
    wait_for("the group to settle", || {
        for (member, assignment) in members.iter_mut().zip(&mut assignments) {
            if let Some(new) = member.poll_assignment().unwrap() {
                *assignment = new;
            }
        }
        assignments.iter().all(|assignment| assignment.len() == size).then(|| assignments.clone())
    })
}
