//! Sends a task's rows through a repartition topic.

use freshet_expr::Compiled;
use freshet_log::{OutputId, partition_for};
use freshet_operators::{Row, Stop};
use freshet_types::{Arena, PartitionId, key_codec};

use super::packer::Packer;
use super::wiring::Repartition;
use crate::Rejected;
use crate::error::stop;
use crate::origin::Origin;
use crate::record_encoder::SideEncoder;
use crate::worker::{Outbox, RECORD_OVERHEAD};

/// The bytes whose hash gives a row's partition.
pub(super) enum Placer {
    EncodedKey(SideEncoder),
    InternalKey,
    Values(Vec<Compiled>, Arena),
}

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
        let partition = match self.place(task, row) {
            Ok(partition) => partition,
            Err(rejected) => return origin.reject(rejected, Some(row)).map(|()| 0),
        };
        self.bytes.clear();
        row.write(&mut self.bytes);
        origin.write_lineage(&mut self.bytes);
        self.packer.send((task, origin.watermark), partition, (&self.bytes, origin.headers), outbox).map_err(stop)?;
        let for_headers = if origin.headers.is_empty() { 0 } else { RECORD_OVERHEAD + origin.headers.as_bytes().len() };
        Ok(self.bytes.len() + for_headers)
    }

    /// A row with no key stays on the number of its task.
    #[inline]
    fn place(&mut self, task: PartitionId, row: &Row) -> Result<PartitionId, Rejected> {
        self.bytes.clear();
        let key = match &mut self.placer {
            Placer::EncodedKey(encoder) => encoder.encode(row.key)?,
            Placer::InternalKey => row.key.map(|key| {
                key_codec::write_key(key, &mut self.bytes);
                &self.bytes[..]
            }),
            Placer::Values(expressions, arena) => row.values.map(|values| {
                arena.reset();
                // The operator that gets the row computes them again, and reports a failure.
                let by = expressions.iter().map(|expr| expr.eval(values, arena).unwrap_or_default());
                key_codec::write_key(arena.alloc_slice_fill_iter(by), &mut self.bytes);
                &self.bytes[..]
            }),
        };
        let count = self.packer.partitions();
        Ok(key.map_or(PartitionId(task.0 % count), |key| partition_for(key, count)))
    }
}
