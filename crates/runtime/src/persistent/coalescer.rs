//! `cache.max.bytes.buffering`.

use std::collections::HashMap;

use freshet_log::{Batch, OutputId, Record, Writer};
use freshet_types::{Offset, PartitionId};

/// Holds a table's updates back, so that only the last for each key is sent.
#[derive(Default)]
pub(super) struct Coalescer {
    limit: usize,
    held: Batch,
    held_bytes: usize,
    /// For each record held, its partition, or `None` once a later one has replaced it.
    partitions: Vec<Option<PartitionId>>,
    latest: HashMap<Vec<u8>, usize>,
}

impl Coalescer {
    pub fn new(limit: usize) -> Coalescer {
        Coalescer { limit, ..Coalescer::default() }
    }

    /// Returns how many records were sent to make room.
    pub fn hold(
        &mut self,
        partition: PartitionId,
        record: &Record,
        output: OutputId,
        writer: &mut dyn Writer,
    ) -> freshet_log::Result<u64> {
        let (key, position) = (record.key.unwrap_or_default(), self.partitions.len());
        match self.latest.get_mut(key) {
            Some(latest) => self.partitions[std::mem::replace(latest, position)] = None,
            None => drop(self.latest.insert(key.to_vec(), position)),
        }
        self.partitions.push(Some(partition));
        self.held.push(Offset(0), record);
        self.held_bytes += record.size();
        if self.held_bytes > self.limit { self.flush(output, writer) } else { Ok(0) }
    }

    pub fn flush(&mut self, output: OutputId, writer: &mut dyn Writer) -> freshet_log::Result<u64> {
        for (partition, (_, record)) in self.partitions.drain(..).zip(self.held.iter()) {
            partition.map_or(Ok(()), |partition| writer.send(output, partition, &record))?;
        }
        let sent = self.latest.len();
        self.clear();
        Ok(sent as u64)
    }

    pub fn clear(&mut self) {
        self.held.clear();
        self.held_bytes = 0;
        self.partitions.clear();
        self.latest.clear();
    }
}
