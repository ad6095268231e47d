//! The transaction coordinator: epochs, timeouts, and markers that reach each partition in their own time.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_log::{Error, Result, TopicPartition};
use freshet_types::Offset;

use crate::brokers::Brokers;
use crate::partition::Stored;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type TransactionId = usize;

pub(crate) type Coordinator = BTreeMap<String, Producer>;

/// What is known of one transactional id.
#[derive(Default)]
pub(crate) struct Producer {
    epoch: u32,
    open: Option<Transaction>,
    /// The last one that has ended, and whether it was committed. Some of its markers may be missing.
    ended: Option<(Transaction, bool)>,
}

#[derive(Clone)]
struct Transaction {
    id: TransactionId,
    /// Each with the delay of its marker.
    partitions: BTreeMap<TopicPartition, Duration>,
}

#[derive(Clone)]
pub(crate) struct Credentials {
    id: String,
    epoch: u32,
}

impl Brokers {
    /// Fences the earlier writers with this id.
    pub fn init_producer(&mut self, id: &str) -> Result<Credentials> {
        let epoch = self.fence(id);
        self.finish_markers(id).map(|()| Credentials { id: id.to_owned(), epoch })
    }

    /// Returns the offset after the record.
    pub fn produce(
        &mut self,
        by: &Credentials,
        at: &TopicPartition,
        record: Stored,
        marker_delay: Duration,
    ) -> Result<Offset> {
        if self.producer(by)?.open.is_none() {
            self.begin(by)?;
        }
        let transaction = self.producer(by)?.open.as_mut().expect("it has begun");
        transaction.partitions.entry(at.clone()).or_insert(marker_delay);
        let id = transaction.id;
        Ok(self.leader_for(at, &record.as_record())?.append(Some(id), record))
    }

    pub fn end_transaction(&mut self, by: &Credentials, is_commit: bool) -> Result<()> {
        self.producer(by)?;
        self.end(&by.id, is_commit);
        // As from Kafka 4, so that a late record of an aborted transaction cannot begin another.
        self.coordinator.get_mut(&by.id).expect("it has a producer").epoch += 1;
        Ok(())
    }

    fn producer(&mut self, by: &Credentials) -> Result<&mut Producer> {
        self.coordinator.get_mut(&by.id).filter(|it| it.epoch == by.epoch).ok_or_else(|| Error::Fenced(by.id.clone()))
    }

    fn begin(&mut self, by: &Credentials) -> Result<()> {
        self.finish_markers(&by.id)?;
        let (id, writer) = (self.new_number(), by.clone());
        self.producer(by)?.open = Some(Transaction { id, partitions: BTreeMap::new() });
        self.after(TIMEOUT, move |brokers| {
            if brokers.producer(&writer).is_ok() {
                brokers.fence(&writer.id);
            }
        });
        Ok(())
    }

    fn fence(&mut self, id: &str) -> u32 {
        self.end(id, false);
        let producer = self.coordinator.get_mut(id).expect("`end` has made it");
        producer.epoch += 1;
        producer.epoch
    }

    fn end(&mut self, id: &str, is_commit: bool) {
        let producer = self.coordinator.entry(id.to_owned()).or_default();
        let Some(transaction) = producer.open.take() else { return };
        producer.ended = Some((transaction.clone(), is_commit));
        for (at, delay) in transaction.partitions {
            self.after(delay, move |brokers| brokers.write_marker(at, transaction.id, is_commit));
        }
    }

    fn write_marker(&mut self, at: TopicPartition, id: TransactionId, is_commit: bool) {
        let now = self.now;
        let Ok(partition) = self.partition(&at) else { return };
        match partition.leaderless_until {
            None => partition.write_marker(id, is_commit),
            Some(until) => self.after(until - now, move |brokers| brokers.write_marker(at, id, is_commit)),
        }
    }

    /// A producer can do nothing until its last transaction has all its markers.
    fn finish_markers(&mut self, id: &str) -> Result<()> {
        let Some((transaction, is_commit)) = self.coordinator[id].ended.clone() else { return Ok(()) };
        for at in transaction.partitions.keys() {
            if self.partition(at).is_ok_and(|partition| partition.has_open(transaction.id)) {
                self.leader(at)?.write_marker(transaction.id, is_commit);
            }
        }
        Ok(())
    }
}

impl Credentials {
    /// Call it when the brokers have answered that a transaction has ended.
    pub fn renew(&mut self) {
        self.epoch += 1;
    }
}
