//! Sends a task's rows through a repartition topic.

use freshet_log::OutputId;
use freshet_operators::{Row, Stop};
use freshet_types::PartitionId;

use super::packer::Packer;
use super::placer::Placer;
use super::wiring::Repartition;
use crate::error::stop;
use crate::origin::Origin;
use crate::worker::{Outbox, RECORD_OVERHEAD};

pub(super) struct Sender {
    pub packer: Packer,
    placer: Placer,
    pub carries_watermarks: bool,
    bytes: Vec<u8>,
}

impl Sender {
    pub fn new(output: OutputId, topic: &Repartition, placer: Placer) -> Sender {
        let Repartition { carries_watermarks, partitions, .. } = *topic;
        Sender { packer: Packer::new(output, partitions), placer, carries_watermarks, bytes: Vec::new() }
    }

    /// Returns the bytes that it has added to the transaction.
    #[inline]
    pub fn send(&mut self, task: PartitionId, row: &Row, origin: &Origin, outbox: &mut Outbox) -> Result<usize, Stop> {
        let count = self.packer.partitions();
        let partition = match self.placer.place(row, count, &mut self.bytes) {
            // A row with no key stays on the number of its task.
            Ok(partition) => partition.unwrap_or_else(|| PartitionId(task.0 % count)),
            Err(rejected) => return origin.reject(rejected, Some(row)).map(|()| 0),
        };
        self.bytes.clear();
        row.write(&mut self.bytes);
        origin.write_lineage(&mut self.bytes);
        self.packer.send((task, origin.watermark), partition, (&self.bytes, origin.headers), outbox).map_err(stop)?;
        let for_headers = if origin.headers.is_empty() { 0 } else { RECORD_OVERHEAD + origin.headers.as_bytes().len() };
        Ok(self.bytes.len() + for_headers)
    }
}
