//! Kafka as a data structure, behind a network that a test controls. It passes the tests of the log's contract.
//!
//! `make simulate` runs the real runtime on it: see `tests/simulation`.

mod brokers;
mod client;
mod groups;
mod partition;
mod reader;
mod transactions;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Log, TopicPartition};
use parking_lot::{Mutex, MutexGuard};

use crate::brokers::Brokers;

/// Clones are the same cluster.
#[derive(Clone)]
pub struct Kafka {
    brokers: Arc<Mutex<Brokers>>,
    clock: Arc<dyn Fn() -> Instant + Send + Sync>,
}

/// What lies between one client and the brokers. The default methods are those of a perfect network.
pub trait Network: Send + Sync {
    /// Called before each request, with no lock held. It may let time pass.
    fn carry(&self, _request: Request) -> Fate {
        Fate::Answered
    }

    fn fetch(&self) -> Delivery {
        Delivery::UpTo(1000)
    }

    fn carries_heartbeats(&self) -> bool {
        true
    }

    /// How long after the end of a transaction one of its partitions gets its marker.
    fn marker_delay(&self) -> Duration {
        Duration::ZERO
    }
}

pub struct PerfectNetwork;

impl Network for PerfectNetwork {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Sends the records of a transaction.
    Produce,
    Commit,
    /// Made while a writer is dropped.
    Abort,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Answered,
    RequestLost,
    /// Of several records, only this many in a hundred arrive.
    PartlyLost(usize),
    ReplyLost,
    /// The client gives up, and the request arrives this much later.
    Late(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// So many records.
    UpTo(usize),
    /// Nothing, and the waker is called at once.
    Soon,
    /// The client goes by what it last heard, until [`Kafka::wake_readers`].
    Stale,
}

impl Kafka {
    pub fn new(clock: impl Fn() -> Instant + Send + Sync + 'static) -> Kafka {
        Kafka { brokers: Arc::new(Brokers::new(clock()).into()), clock: Arc::new(clock) }
    }

    pub fn connect(&self, network: Arc<dyn Network>) -> impl Log + use<> {
        client::Client { kafka: self.clone(), network }
    }

    /// Does what has become due, and says when more will.
    pub fn next_alarm(&self) -> Option<Instant> {
        self.brokers().next_alarm()
    }

    /// A partition with no leader takes no record and no marker, and answers nobody.
    pub fn remove_leader(&self, partition: &TopicPartition, duration: Duration) {
        self.brokers().remove_leader(partition, duration);
    }

    /// The partition takes records, and its readers do not hear of them.
    pub fn stall_fetches(&self, partition: TopicPartition, duration: Duration) {
        self.brokers().stall_fetches(partition, duration);
    }

    /// Leaves the last committed record of each key.
    pub fn compact(&self, topic: &str) {
        self.brokers().compact(topic);
    }

    pub fn add_partitions(&self, topic: &str, count: u32) {
        let brokers = &mut *self.brokers();
        let partitions = &mut brokers.topics.get_mut(topic).expect("the topic exists").partitions;
        partitions.resize_with(partitions.len().max(count as usize), Default::default);
    }

    pub fn wake_readers(&self) {
        self.brokers().partitions().for_each(|partition| partition.wake_readers());
    }

    /// The offsets that have been used, in all partitions together.
    pub fn size(&self) -> i64 {
        self.brokers().partitions().map(|partition| partition.bounds().end.0).sum()
    }

    fn brokers(&self) -> MutexGuard<'_, Brokers> {
        let mut brokers = self.brokers.lock();
        brokers.advance((self.clock)());
        brokers
    }
}
