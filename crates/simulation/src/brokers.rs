//! The cluster's topics, and the things that it does when their time has come.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_log::{Error, NewTopic, Record, Result, TopicId, TopicInfo, TopicPartition, check_topic_name};

use crate::groups::Group;
use crate::partition::Partition;
use crate::transactions::Coordinator;

pub(crate) const MAX_BYTES: &str = "max.message.bytes";

pub(crate) struct Brokers {
    pub now: Instant,
    pub topics: BTreeMap<String, Topic>,
    pub groups: BTreeMap<String, Group>,
    pub coordinator: Coordinator,
    agenda: BTreeMap<(Instant, usize), Deed>,
    last_number: usize,
}

type Deed = Box<dyn FnOnce(&mut Brokers) + Send>;

pub(crate) struct Topic {
    pub id: TopicId,
    pub settings: BTreeMap<String, String>,
    pub partitions: Vec<Partition>,
}

impl Topic {
    pub fn info(&self, name: &str) -> TopicInfo {
        TopicInfo { name: name.to_owned(), partitions: self.partitions.len() as u32, replicas: 1 }
    }

    pub fn max_record_size(&self) -> usize {
        self.settings[MAX_BYTES].parse().expect("the test gives a number")
    }
}

impl Brokers {
    pub fn new(now: Instant) -> Brokers {
        let (topics, groups, coordinator, agenda) = Default::default();
        Brokers { now, topics, groups, coordinator, agenda, last_number: 0 }
    }

    pub fn new_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    pub fn after(&mut self, delay: Duration, deed: impl FnOnce(&mut Brokers) + Send + 'static) {
        let number = self.new_number();
        self.agenda.insert((self.now + delay, number), Box::new(deed));
    }

    pub fn advance(&mut self, now: Instant) {
        while let Some(first) = self.agenda.first_entry().filter(|first| first.key().0 <= now) {
            self.now = self.now.max(first.key().0);
            first.remove()(self);
        }
        self.now = now;
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.agenda.keys().next().map(|&(at, _)| at)
    }

    pub fn create_topic(&mut self, topic: &NewTopic) -> Result<()> {
        let invalid = |reason: String| Error::InvalidTopic { topic: topic.name.clone(), reason };
        check_topic_name(&topic.name).map_err(|error| invalid(error.to_string()))?;
        if topic.partitions == 0 {
            return Err(invalid("it has no partition".into()));
        }
        if self.topics.contains_key(&topic.name) {
            return Err(Error::TopicExists(topic.name.clone()));
        }
        let defaults = [(MAX_BYTES, "1048588"), ("message.timestamp.type", "CreateTime")];
        let mut settings = BTreeMap::from(defaults.map(|(name, value)| (name.to_owned(), value.to_owned())));
        settings.extend(topic.settings.clone());
        let (id, partitions) = (self.new_number(), (0..topic.partitions).map(|_| Partition::default()).collect());
        self.topics.insert(topic.name.clone(), Topic { id: TopicId(id as u128), settings, partitions });
        Ok(())
    }

    pub fn topic(&mut self, name: &str) -> Result<&mut Topic> {
        self.topics.get_mut(name).ok_or_else(|| Error::UnknownTopic(name.to_owned()))
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics.values().flat_map(|topic| &topic.partitions)
    }

    pub fn partition(&mut self, at: &TopicPartition) -> Result<&mut Partition> {
        let partitions = &mut self.topic(&at.topic)?.partitions;
        partitions.get_mut(at.partition.0 as usize).ok_or_else(|| Error::UnknownPartition(at.clone()))
    }

    pub fn leader(&mut self, at: &TopicPartition) -> Result<&mut Partition> {
        let partition = self.partition(at)?;
        match partition.leaderless_until {
            None => Ok(partition),
            Some(_) => Err(Error::Kafka { action: format!("reach {at}"), cause: "it has no leader".into() }),
        }
    }

    /// The partition, if it takes the record.
    pub fn leader_for(&mut self, at: &TopicPartition, record: &Record) -> Result<&mut Partition> {
        if record.size() > self.topic(&at.topic)?.max_record_size() {
            return Err(Error::RecordTooLarge { topic: at.topic.clone(), size: record.size() });
        }
        self.leader(at)
    }

    pub fn remove_leader(&mut self, at: &TopicPartition, duration: Duration) {
        let (until, at) = (self.now + duration, at.clone());
        let Ok(partition) = self.leader(&at) else { return };
        partition.leaderless_until = Some(until);
        self.after(duration, move |brokers| {
            if let Ok(partition) = brokers.partition(&at) {
                partition.leaderless_until = None;
                partition.wake_readers();
            }
        });
    }

    pub fn stall_fetches(&mut self, at: TopicPartition, duration: Duration) {
        let Ok(partition) = self.partition(&at) else { return };
        partition.fetch_stalls += 1;
        self.after(duration, move |brokers| {
            if let Ok(partition) = brokers.partition(&at) {
                partition.fetch_stalls = partition.fetch_stalls.saturating_sub(1);
                partition.wake_readers();
            }
        });
    }

    pub fn compact(&mut self, topic: &str) {
        self.topic(topic).into_iter().flat_map(|topic| &mut topic.partitions).for_each(Partition::compact);
    }
}
