//! A compacted topic of one partition that every server reads all the time, and how far this one has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use freshet_log::{Log, NewTopic, TopicPartition, Waker};
use freshet_types::{Offset, PartitionId};

use crate::Result;
use crate::wakers::Waiters;

pub(crate) struct FollowedTopic {
    pub log: Arc<dyn Log>,
    pub partition: TopicPartition,
    position: AtomicI64,
    waiters: Waiters,
}

impl FollowedTopic {
    pub fn new(log: Arc<dyn Log>, name: String) -> FollowedTopic {
        let partition = TopicPartition::new(name, PartitionId(0));
        FollowedTopic { log, partition, position: 0.into(), waiters: Waiters::default() }
    }

    pub fn name(&self) -> &str {
        &self.partition.topic
    }

    pub fn new_topic(&self) -> NewTopic {
        // Only closed segments are compacted, and a server that starts reads all the rest.
        let settings =
            [("cleanup.policy", "compact"), ("segment.bytes", "16777216"), ("min.cleanable.dirty.ratio", "0.1")];
        NewTopic::new(self.name(), 1).with_settings(&settings)
    }

    /// Asks the log how far the topic must be read to learn the outcome of every write so far.
    pub fn end(&self) -> Result<Offset> {
        Ok(self.log.kept_offsets(std::slice::from_ref(&self.partition))?[0].end)
    }

    pub fn position(&self) -> Offset {
        Offset(self.position.load(Ordering::Acquire))
    }

    /// If it has not, `waker` is called when it gets further.
    pub fn has_reached(&self, end: Offset, waker: &Waker) -> bool {
        self.position() >= end || {
            self.wake_on_news(waker);
            self.position() >= end
        }
    }

    pub fn wake_on_news(&self, waker: &Waker) {
        self.waiters.add(waker);
    }

    /// Call it when the records before `position` have had their effect.
    pub fn advance(&self, position: Offset) {
        if self.position.swap(position.0, Ordering::AcqRel) < position.0 {
            self.waiters.wake_all();
        }
    }
}
