//! Checks that records lie on their key's partition. Clients built on librdkafka place keys by another hash than Java's,
//! others at random, and topics gain partitions.

use freshet_log::{Batch, Record, partition_for};
use freshet_plan::WindowType;
use freshet_types::PartitionId;

#[derive(Clone, Copy)]
pub(crate) struct KeyPlacement {
    pub partitions: u32,
    pub window: Option<WindowType>,
    /// Records with no key belong together too.
    pub gathers_null_keys: bool,
}

impl KeyPlacement {
    /// Where a record that lies on `present` belongs.
    #[inline]
    pub fn home(&self, record: &Record, present: PartitionId) -> PartitionId {
        let Some(key) = record.key else { return if self.gathers_null_keys { PartitionId(0) } else { present } };
        let without_window = self.window.and_then(|window| window.split_key(key)).map_or(key, |(key, _)| key);
        partition_for(without_window, self.partitions)
    }

    pub fn finds_misplaced(&self, batch: &Batch, present: PartitionId) -> bool {
        batch.iter().any(|(_, record)| self.home(&record, present) != present)
    }
}
