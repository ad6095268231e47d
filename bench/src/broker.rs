//! Loads the input, and watches and reads outputs, with a client that shares no code with Freshet's.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::runtime::Runtime;

use crate::events::{Event, Format, Names, PARTITIONS};
use crate::{Result, copy_loop};

const PATIENCE: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// An output that has not grown for this many commit intervals is taken to be whole. Reading it shows whether it was.
const SETTLED: Duration = Duration::from_millis(500);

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
        let broker = Broker { admin: config.create()?, watcher: config.create()?, config, runtime };
        // Between runs, every topic but the input is deleted.
        match broker.topics()?.first() {
            Some(topic) => {
                Err(format!("the benchmark needs an empty broker, and {address} has the topic {topic}").into())
            }
            None => Ok(broker),
        }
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
        Ok(led == PARTITIONS as usize && self.stable_ends(topic).is_ok())
    }

    pub fn delete_all_but_the_input(&self) -> Result<()> {
        let topics = self.topics()?;
        let ours = |name: &&str| !Format::ALL.map(Format::topic).contains(name);
        let topics: Vec<&str> = topics.iter().map(String::as_str).filter(ours).collect();
        self.runtime.block_on(self.admin.delete_topics(&topics, &AdminOptions::new()))?;
        Ok(())
    }

    pub fn load(&self, format: Format, records: u64) -> Result<()> {
        let topic = format.topic();
        self.create_topic(topic)?;
        let producer: BaseProducer =
            self.config.clone().set("enable.idempotence", "true").set("linger.ms", "50").create()?;
        for id in 0..records {
            let (key, value) = (id.to_string(), Event::number(id).bytes(format, Names::Lower));
            let record = BaseRecord::to(topic).partition((id % PARTITIONS as u64) as i32);
            copy_loop::send(&producer, record.key(key.as_bytes()).payload(value.as_slice()))?;
        }
        producer.flush(PATIENCE)?;
        match self.stable_ends(topic)?.iter().sum::<i64>() as u64 {
            loaded if loaded == records => Ok(()),
            loaded => Err(format!("only {loaded} of {records} records were loaded").into()),
        }
    }

    /// For each partition, the offset up to which every transaction has ended.
    fn stable_ends(&self, topic: &str) -> Result<Vec<i64>> {
        let mut list = TopicPartitionList::new();
        (0..PARTITIONS).try_for_each(|partition| list.add_partition_offset(topic, partition, Offset::End))?;
        let found = self.watcher.offsets_for_times(list, PATIENCE)?;
        let end = |partition| match found.find_partition(topic, partition).map(|one| (one.error(), one.offset())) {
            Some((Ok(()), Offset::Offset(end))) => Ok(end),
            other => Err(format!("cannot find the end of {topic}: {other:?}").into()),
        };
        (0..PARTITIONS).map(end).collect()
    }

    /// Waits until `topic` has at least `records` offsets and has stopped growing. Returns its ends, and since when.
    pub fn wait_until_written(
        &self,
        topic: &str,
        records: u64,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<(Vec<i64>, Instant)> {
        let (mut ends, mut since) = (Vec::new(), Instant::now());
        loop {
            std::thread::sleep(WATCH_INTERVAL);
            check()?;
            let (now, written) = (self.stable_ends(topic)?, ends.iter().sum::<i64>() as u64);
            if now != ends {
                (ends, since) = (now, Instant::now());
            } else if written >= records && since.elapsed() >= SETTLED {
                return Ok((ends, since));
            } else if since.elapsed() > PATIENCE {
                return Err(format!("{topic} stopped growing at {written} of {records} records").into());
            }
        }
    }

    /// Visits the key and value of each committed record before `ends`.
    pub fn read(&self, topic: &str, ends: &[i64], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut config = self.config.clone();
        config.set("group.id", "check").set("enable.auto.commit", "false").set("isolation.level", "read_committed");
        let consumer: BaseConsumer =
            config.set("enable.partition.eof", "true").set("fetch.queue.backoff.ms", "5").create()?;
        let mut list = TopicPartitionList::new();
        (0..PARTITIONS).try_for_each(|partition| list.add_partition_offset(topic, partition, Offset::Beginning))?;
        consumer.assign(&list)?;

        let mut unfinished: Vec<i32> = (0..PARTITIONS).collect();
        while !unfinished.is_empty() {
            match consumer.poll(PATIENCE).ok_or_else(|| format!("reading {topic} timed out"))? {
                Ok(message) if message.offset() >= ends[message.partition() as usize] => {
                    return Err(format!("{topic} grew after it was measured").into());
                }
                Ok(message) => visit(message.key().unwrap_or_default(), message.payload().unwrap_or_default())?,
                Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|&partition| partition != ended),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
