//! Sends a task's rows through a repartition topic, many to a record: Kafka's cost is mostly for each record.

use freshet_expr::Compiled;
use freshet_log::{Headers, OutputId, Record, Writer, partition_for};
use freshet_operators::{Row, Stop};
use freshet_types::{Arena, PartitionId, Timestamp, key_codec};

use super::budget::RECORD_OVERHEAD;
use super::wiring::Repartition;
use crate::error::stop;
use crate::origin::Origin;
use crate::record_encoder::SideEncoder;
use crate::{Rejected, repartition};

/// Far below the largest record that a broker takes by default.
const PACK_BYTES: usize = 32 << 10;

/// The bytes whose hash gives a row's partition.
pub(super) enum Placer {
    EncodedKey(SideEncoder),
    InternalKey,
    Values(Vec<Compiled>, Arena),
}

pub(super) struct Sender {
    output: OutputId,
    placer: Placer,
    pub carries_watermarks: bool,
    packs_rows: bool,
    /// For each partition, the value of the record being filled. All are from one task, until [`Sender::flush`].
    packs: Vec<Vec<u8>>,
    bytes: Vec<u8>,
}

impl Sender {
    pub fn new(output: OutputId, topic: &Repartition, placer: Placer) -> Sender {
        let Repartition { carries_watermarks, packs_rows, partitions, .. } = *topic;
        let packs = vec![Vec::new(); partitions as usize];
        Sender { output, placer, carries_watermarks, packs_rows, packs, bytes: Vec::new() }
    }

    /// Returns the bytes that it has added to the transaction.
    #[inline]
    pub fn send(
        &mut self,
        task: PartitionId,
        row: &Row,
        origin: &Origin,
        writer: &mut dyn Writer,
    ) -> Result<usize, Stop> {
        let partition = match self.place(task, row) {
            Ok(partition) => partition,
            Err(rejected) => return origin.reject(rejected).map(|()| 0),
        };
        self.bytes.clear();
        row.write(&mut self.bytes);
        // Headers belong to a record, so a row that has some travels alone.
        let is_alone = !self.packs_rows || !origin.headers.is_empty();
        if is_alone || self.packs[partition.0 as usize].len() + self.bytes.len() > PACK_BYTES {
            self.send_pack(partition, Headers::default(), writer).map_err(stop)?;
        }
        repartition::append(task, origin.watermark, &self.bytes, &mut self.packs[partition.0 as usize]);
        if !is_alone {
            return Ok(self.bytes.len());
        }
        self.send_pack(partition, origin.headers, writer).map_err(stop)?;
        Ok(RECORD_OVERHEAD + Record { value: Some(&self.bytes), headers: origin.headers, ..Record::default() }.size())
    }

    /// Tells every receiving task how far `task` has read.
    pub fn report(
        &mut self,
        task: PartitionId,
        watermark: Timestamp,
        writer: &mut dyn Writer,
    ) -> freshet_log::Result<()> {
        self.packs.iter_mut().for_each(|pack| repartition::append(task, watermark, &[], pack));
        self.flush(writer)
    }

    pub fn flush(&mut self, writer: &mut dyn Writer) -> freshet_log::Result<()> {
        (0..self.packs.len() as u32)
            .try_for_each(|number| self.send_pack(PartitionId(number), Headers::default(), writer))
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
        let count = self.packs.len() as u32;
        Ok(key.map_or(PartitionId(task.0 % count), |key| partition_for(key, count)))
    }

    #[inline]
    fn send_pack(
        &mut self,
        partition: PartitionId,
        headers: Headers,
        writer: &mut dyn Writer,
    ) -> freshet_log::Result<()> {
        let pack = &mut self.packs[partition.0 as usize];
        if !pack.is_empty() {
            writer.send(self.output, partition, &Record { value: Some(pack), headers, ..Record::default() })?;
            pack.clear();
        }
        Ok(())
    }
}
