//! One worker's reads. A partition is fetched once and decoded once for all the tasks that stand near one another in it.
//!
//! A task that is further behind gets a fetch of its own, until that meets the other. A client reads a partition at one
//! place only, so there are a few clients. When each has the partition open, the last laggards share a fetch.

mod fetch;
mod fingerprints;
mod partition;
mod readers;
mod rows;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use freshet_formats::Formats;
use freshet_log::{Batch, Fetched, Log, TopicId, TopicPartition, Waker};
use freshet_types::Offset;
use parking_lot::Mutex;

pub(crate) use self::fingerprints::Fingerprint;
use self::partition::Partition;
use self::readers::Readers;
pub(crate) use self::rows::{DecodedRows, Reading};
use crate::Result;
use crate::pool::Jobs;

pub(crate) struct SharedReads {
    readers: Arc<Mutex<Readers>>,
    formats: Formats,
    partitions: BTreeMap<TopicPartition, Weak<Mutex<Partition>>>,
    /// Of every topic that the present clients have read.
    topic_ids: BTreeMap<String, TopicId>,
}

/// One task's place in one partition.
pub(crate) struct Cursor {
    partition: Arc<Mutex<Partition>>,
    id: u64,
}

/// The next records for a cursor.
pub(crate) struct Portion {
    /// With the position in it of the first record that is new to the cursor.
    pub records: Option<(Arc<Batch>, usize)>,
    pub rows: Option<Arc<DecodedRows>>,
    pub fetched: Fetched,
}

impl SharedReads {
    pub fn new(log: Arc<dyn Log>, formats: Formats, jobs: Jobs) -> SharedReads {
        let readers = Arc::new(Mutex::new(Readers::new(log, jobs)));
        SharedReads { readers, formats, partitions: BTreeMap::new(), topic_ids: BTreeMap::new() }
    }

    /// After [`Cursor::take`] has brought no records, `waker` is called when there may be some.
    pub fn open(
        &mut self,
        (at, topic_id): (&TopicPartition, TopicId),
        from: Offset,
        reading: Option<Reading>,
        waker: Waker,
    ) -> Cursor {
        if self.topic_ids.insert(at.topic.clone(), topic_id).is_some_and(|earlier| earlier != topic_id) {
            self.forget_topic(&at.topic);
        }
        let partition = self.partitions.get(at).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Mutex::new(Partition::new(at.clone(), self.readers.clone(), self.formats.clone())))
        });
        self.partitions.insert(at.clone(), Arc::downgrade(&partition));
        let id = partition.lock().add_cursor(from, reading, waker);
        Cursor { partition, id }
    }

    /// Frees what is no longer needed. Call it every second or so.
    pub fn tend(&mut self) {
        self.partitions.retain(|_, partition| partition.upgrade().inspect(|it| it.lock().tend()).is_some());
        self.readers.lock().tend();
        if self.partitions.is_empty() {
            self.topic_ids.clear();
        }
    }

    /// For a topic that has been created again. A client would go on with the leaders and epochs of the old one.
    fn forget_topic(&mut self, topic: &str) {
        self.partitions.retain(|at, partition| {
            partition.upgrade().inspect(|partition| partition.lock().close_fetches(at.topic == topic));
            at.topic != topic
        });
        self.readers.lock().tend();
    }
}

impl Cursor {
    /// Never waits for records.
    pub fn take(&self) -> Result<Portion> {
        self.partition.lock().take(self.id)
    }

    /// For a task that will not read for a while: nothing is fetched or kept for it meanwhile.
    pub fn rest(&self) {
        self.partition.lock().detach(self.id);
    }

    /// The end of the partition, as last heard of.
    pub fn known_end(&self) -> Option<Offset> {
        self.partition.lock().known_end()
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.partition.lock().remove_cursor(self.id);
    }
}
