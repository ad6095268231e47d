//! Fills the records of an internal topic with many messages each: Kafka's cost is mostly for each record.

use freshet_log::{Headers, OutputId, Record, Result};
use freshet_types::{PartitionId, Timestamp};

use crate::repartition;
use crate::worker::Outbox;

/// Far below the largest record that a broker takes by default.
const PACK_BYTES: usize = 32 << 10;

pub(super) struct Packer {
    output: OutputId,
    /// For each partition, the value of the record being filled. All are from one task, until [`Packer::flush`].
    packs: Vec<Vec<u8>>,
    reports: Vec<u8>,
    sender: PartitionId,
}

impl Packer {
    pub fn new(output: OutputId, partitions: u32) -> Packer {
        Packer { output, packs: vec![Vec::new(); partitions as usize], reports: Vec::new(), sender: PartitionId(0) }
    }

    pub fn partitions(&self) -> u32 {
        self.packs.len() as u32
    }

    /// For a task that sends as several partitions. A record has the messages of one.
    #[inline]
    pub fn begin_sender(&mut self, sender: PartitionId, outbox: &mut Outbox) -> Result<()> {
        if std::mem::replace(&mut self.sender, sender) == sender { Ok(()) } else { self.flush(outbox) }
    }

    /// Headers belong to a record, so a message that has some travels alone.
    #[inline]
    pub fn send(
        &mut self,
        (task, watermark): (PartitionId, Timestamp),
        to: PartitionId,
        (message, headers): (&[u8], Headers),
        outbox: &mut Outbox,
    ) -> Result<()> {
        if !headers.is_empty() || self.packs[to.0 as usize].len() + message.len() > PACK_BYTES {
            self.send_pack(to, Headers::default(), outbox)?;
        }
        repartition::append(task, watermark, message, &mut self.packs[to.0 as usize]);
        if headers.is_empty() { Ok(()) } else { self.send_pack(to, headers, outbox) }
    }

    /// Notes how far `task` has read.
    pub fn report(&mut self, task: PartitionId, watermark: Timestamp) {
        repartition::append_report(task, watermark, &mut self.reports);
    }

    /// Every receiving task gets them in one record. The rows before them must have been flushed.
    pub fn send_reports(&mut self, outbox: &mut Outbox) -> Result<()> {
        if !self.reports.is_empty() {
            let record = Record { value: Some(&self.reports), ..Record::default() };
            (0..self.partitions()).try_for_each(|number| outbox.send(self.output, PartitionId(number), &record))?;
            self.reports.clear();
        }
        Ok(())
    }

    pub fn free_room(&mut self) {
        self.packs.iter_mut().for_each(Vec::shrink_to_fit);
    }

    pub fn flush(&mut self, outbox: &mut Outbox) -> Result<()> {
        (0..self.partitions()).try_for_each(|number| self.send_pack(PartitionId(number), Headers::default(), outbox))
    }

    #[inline]
    fn send_pack(&mut self, partition: PartitionId, headers: Headers, outbox: &mut Outbox) -> Result<()> {
        let pack = &mut self.packs[partition.0 as usize];
        if !pack.is_empty() {
            outbox.send(self.output, partition, &Record { value: Some(pack), headers, ..Record::default() })?;
            pack.clear();
        }
        Ok(())
    }
}
