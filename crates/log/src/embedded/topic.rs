//! What is known of a topic without asking RocksDB.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use freshet_types::{Offset, PartitionId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::keys::Place;
use super::policy::Policy;
use crate::{Error, Result, TopicInfo, TopicPartition, Waker};

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub id: u64,
    pub name: String,
    pub partitions: u32,
    pub settings: BTreeMap<String, String>,
}

pub(super) struct Topic {
    /// As it was when the topic was opened. Its settings may have changed since.
    pub description: Description,
    /// Its own, over the log's defaults.
    settings: Mutex<BTreeMap<String, String>>,
    max_record_size: AtomicUsize,
    partitions: Vec<Partition>,
    deleted: AtomicBool,
}

impl Topic {
    /// `kept` has the offsets of each partition.
    pub fn new(
        description: Description,
        defaults: &BTreeMap<String, String>,
        kept: impl IntoIterator<Item = Range<Offset>>,
    ) -> Topic {
        let settings = defaults.clone().into_iter().chain(description.settings.clone()).collect();
        let partitions = (0..description.partitions).zip(kept).map(|(index, kept)| Partition {
            place: Place(description.id, PartitionId(index)),
            kept: Mutex::new(kept),
            watchers: Mutex::default(),
        });
        Topic {
            max_record_size: Policy::of(&settings).max_record_size.into(),
            settings: Mutex::new(settings),
            partitions: partitions.collect(),
            deleted: AtomicBool::new(false),
            description,
        }
    }

    pub fn settings(&self) -> BTreeMap<String, String> {
        self.settings.lock().clone()
    }

    pub fn change_settings(&self, changed: &BTreeMap<String, String>) {
        let mut settings = self.settings.lock();
        settings.extend(changed.clone());
        self.max_record_size.store(Policy::of(&settings).max_record_size, Ordering::Relaxed);
    }

    pub fn policy(&self) -> Policy {
        Policy::of(&self.settings.lock())
    }

    #[inline]
    pub fn max_record_size(&self) -> usize {
        self.max_record_size.load(Ordering::Relaxed)
    }

    pub fn info(&self) -> TopicInfo {
        TopicInfo { name: self.description.name.clone(), partitions: self.description.partitions, replicas: 1 }
    }

    /// Fails once the topic is deleted.
    pub fn partition(&self, id: PartitionId) -> Result<&Partition> {
        if self.deleted.load(Ordering::Acquire) {
            return Err(Error::UnknownTopic(self.description.name.clone()));
        }
        self.partitions.get(id.0 as usize).ok_or_else(|| self.unknown_partition(id))
    }

    pub fn unknown_partition(&self, id: PartitionId) -> Error {
        Error::UnknownPartition(TopicPartition::new(&self.description.name, id))
    }

    pub fn mark_deleted(&self) {
        self.deleted.store(true, Ordering::Release);
        self.partitions.iter().for_each(Partition::wake);
    }

    pub fn unwatch(&self, id: PartitionId, waker: &Waker) {
        let mut watchers = self.partitions[id.0 as usize].watchers.lock();
        if let Some(index) = watchers.iter().position(|watcher| Arc::ptr_eq(watcher, waker)) {
            watchers.swap_remove(index);
        }
    }
}

pub(super) struct Partition {
    pub place: Place,
    /// Changed only under the store's write lock, after the change is durable.
    kept: Mutex<Range<Offset>>,
    watchers: Mutex<Vec<Waker>>,
}

impl Partition {
    pub fn kept(&self) -> Range<Offset> {
        self.kept.lock().clone()
    }

    pub fn set_kept(&self, kept: Range<Offset>) {
        *self.kept.lock() = kept;
    }

    pub fn watch(&self, waker: Waker) {
        self.watchers.lock().push(waker);
    }

    pub fn wake(&self) {
        self.watchers.lock().iter().for_each(|wake| wake());
    }
}
