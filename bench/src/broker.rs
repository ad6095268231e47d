//! Loads the input, and watches and reads outputs, with a client that shares no code with Freshet's.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::runtime::Runtime;

use crate::Result;
use crate::input::PARTITIONS;

pub const PATIENCE: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const NAP: Duration = Duration::from_millis(1);
const RECORDS_AT_ONCE: usize = 500;

pub struct Broker {
    config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
    watcher: BaseConsumer,
    runtime: Runtime,
}

impl Broker {
    pub fn connect(address: &str) -> Result<Broker> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", address).set("allow.auto.create.topics", "false");
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        Ok(Broker { admin: config.create()?, watcher: config.create()?, config, runtime })
    }

    fn topics(&self) -> Result<Vec<String>> {
        let metadata = self.watcher.fetch_metadata(None, PATIENCE)?;
        Ok(metadata
            .topics()
            .iter()
            .map(|topic| topic.name().to_owned())
            .filter(|name| !name.starts_with("__"))
            .collect())
    }

    pub fn create_topic(&self, name: &str) -> Result<()> {
        let topic = NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(1));
        for outcome in self.runtime.block_on(self.admin.create_topics([&topic], &AdminOptions::new()))? {
            outcome.map_err(|(_, code)| format!("cannot create {name}: {code}"))?;
        }
        let started = Instant::now();
        while !self.has_leaders(name)? {
            if started.elapsed() > PATIENCE {
                return Err(format!("{name} was created, and never became ready").into());
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
        Ok(())
    }

    /// Asking also renews the client's own metadata, which may remember the topic as missing.
    fn has_leaders(&self, topic: &str) -> Result<bool> {
        let metadata = self.watcher.fetch_metadata(Some(topic), PATIENCE)?;
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let led = partitions.filter(|partition| partition.leader() >= 0).count();
        Ok(led == PARTITIONS as usize && self.stable_ends(&[topic.to_owned()]).is_ok())
    }

    pub fn delete_topics_containing(&self, text: &str) -> Result<()> {
        let topics = self.topics()?;
        let topics: Vec<&str> = topics.iter().map(String::as_str).filter(|name| name.contains(text)).collect();
        self.runtime.block_on(self.admin.delete_topics(&topics, &AdminOptions::new()))?;
        Ok(())
    }

    /// Puts each key where a Java client would.
    fn producer_config(&self) -> ClientConfig {
        let mut config = self.config.clone();
        config.set("enable.idempotence", "true").set("partitioner", "murmur2_random");
        config
    }

    pub fn live_producer(&self) -> Result<BaseProducer> {
        Ok(self.producer_config().set("linger.ms", "2").create()?)
    }

    pub fn open_transaction(&self, job: &str) -> Result<BaseProducer> {
        let mut config = self.producer_config();
        config.set("transactional.id", format!("loader-{job}")).set("transaction.timeout.ms", "900000");
        let producer: BaseProducer = config.set("linger.ms", "50").create()?;
        producer.init_transactions(PATIENCE)?;
        producer.begin_transaction()?;
        Ok(producer)
    }

    /// For each partition of each topic, the offset up to which every transaction has ended.
    pub fn stable_ends(&self, topics: &[String]) -> Result<Vec<i64>> {
        let mut list = TopicPartitionList::new();
        partitions(topics)
            .try_for_each(|(topic, partition)| list.add_partition_offset(topic, partition, Offset::End))?;
        let found = self.watcher.offsets_for_times(list, PATIENCE)?;
        let end =
            |(topic, partition)| match found.find_partition(topic, partition).map(|one| (one.error(), one.offset())) {
                Some((Ok(()), Offset::Offset(end))) => Ok(end),
                other => Err(format!("cannot find the end of {topic}: {other:?}").into()),
            };
        partitions(topics).map(end).collect()
    }

    pub fn reader(&self, topic: &str, positions: &[i64]) -> Result<Reader> {
        let mut config = self.config.clone();
        config.set("group.id", "check").set("enable.auto.commit", "false").set("isolation.level", "read_committed");
        config.set("enable.partition.eof", "true").set("fetch.queue.backoff.ms", "5").set("fetch.wait.max.ms", "100");
        let consumer: BaseConsumer = config.create()?;
        let mut list = TopicPartitionList::new();
        (0..)
            .zip(positions)
            .try_for_each(|(partition, &at)| list.add_partition_offset(topic, partition, Offset::Offset(at)))?;
        consumer.assign(&list)?;
        Ok(Reader(consumer))
    }
}

fn partitions(topics: &[String]) -> impl Iterator<Item = (&str, i32)> {
    topics.iter().flat_map(|topic| (0..PARTITIONS).map(move |partition| (&**topic, partition)))
}

/// Waits while the queue is full. It sleeps, since `rdkafka`'s `poll` spins through the last millisecond of a timeout.
pub fn send(producer: &BaseProducer, mut record: BaseRecord<[u8], [u8]>) -> Result<()> {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => record = refused,
            Err((error, _)) => return Err(error.into()),
        }
        let before = producer.in_flight_count();
        producer.poll(Duration::ZERO);
        if producer.in_flight_count() >= before {
            std::thread::sleep(NAP);
        }
    }
}

/// Visits the key and value of committed records, and moves `positions` past them.
pub struct Reader(BaseConsumer);

impl Reader {
    pub fn read_until(
        &self,
        ends: &[i64],
        positions: &mut [i64],
        mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let mut unfinished: Vec<i32> = (0..PARTITIONS).collect();
        while !unfinished.is_empty() {
            match self.0.poll(PATIENCE).ok_or("reading the output timed out")? {
                // Written after the figures were taken, so it must not help them pass.
                Ok(message) if message.offset() >= ends[message.partition() as usize] => {
                    unfinished.retain(|&partition| partition != message.partition());
                }
                Ok(message) => {
                    visit(message.key().unwrap_or_default(), message.payload())?;
                    positions[message.partition() as usize] = message.offset() + 1;
                }
                Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|&partition| partition != ended),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Never waits. Returns how many it visited.
    pub fn read_some(
        &self,
        positions: &mut [i64],
        mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<usize> {
        let mut visited = 0;
        for polled in std::iter::from_fn(|| self.0.poll(Duration::ZERO)).take(RECORDS_AT_ONCE) {
            match polled {
                Ok(message) => {
                    visit(message.key().unwrap_or_default(), message.payload())?;
                    positions[message.partition() as usize] = message.offset() + 1;
                    visited += 1;
                }
                Err(KafkaError::PartitionEOF(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(visited)
    }
}
