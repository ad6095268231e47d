//! Writes the rows that leave a persistent query's stages to repartition topics and to its target.

use std::collections::HashMap;

use freshet_formats::{Layout, Side};
use freshet_log::{Batch, OutputId, Receipts, Record, Writer, partition_for};
use freshet_operators::{Row, Stop};
use freshet_plan::{Kind, Operation, Placement, StepId};
use freshet_types::{Offset, PartitionId, Timestamp, key_codec};

use super::Shared;
use crate::error::stop;
use crate::record_encoder::SideEncoder;
use crate::task::{Destination, Origin};
use crate::{RecordEncoder, Rejected, Result, repartition};

pub(super) struct Exit {
    output: OutputId,
    partitions: u32,
    kind: ExitKind,
}

enum ExitKind {
    /// With no encoder, keys are placed by their internal bytes.
    Repartition {
        key_encoder: Option<SideEncoder>,
        carries_progress: bool,
        bytes: Vec<u8>,
    },
    Target {
        encoder: RecordEncoder,
        coalescer: Option<Coalescer>,
        written: u64,
    },
}

impl Exit {
    pub fn open(id: StepId, query: &Shared, writer: &mut dyn Writer) -> Result<Exit> {
        let (step, services) = (&query.spec.plan.steps[id], &query.services);
        let (topic, partitions, kind) = match &step.operation {
            Operation::Write { target } => {
                let missing = || freshet_log::Error::UnknownTopic(target.topic.clone());
                let partitions =
                    services.partitions.of(services.log.describe_topic(&target.topic)?.ok_or_else(missing)?.partitions);
                let limit = query.spec.tuning.coalesce_bytes;
                let coalescer =
                    (limit > 0 && target.kind == Kind::Table).then(|| Coalescer { limit, ..Coalescer::default() });
                let encoder = RecordEncoder::new(target, &services.formats)?;
                (&target.topic, partitions, ExitKind::Target { encoder, coalescer, written: 0 })
            }
            operation => {
                let repartition = &query.wiring.repartitions[&id];
                let key_encoder = match operation {
                    Operation::Repartition { placement: Placement::Encoded(encoding) } => {
                        let layout =
                            Layout { topic: &repartition.topic, side: Side::Key, encoding, columns: &step.output.key };
                        Some(SideEncoder::new(services.formats.encoder(layout)?, Side::Key))
                    }
                    _ => None,
                };
                let kind = ExitKind::Repartition {
                    key_encoder,
                    carries_progress: repartition.carries_progress,
                    bytes: Vec::new(),
                };
                (&repartition.topic, repartition.partitions, kind)
            }
        };
        Ok(Exit { output: writer.open_output(topic, Receipts::None)?, partitions, kind })
    }

    pub fn carries_progress(&self) -> bool {
        matches!(self.kind, ExitKind::Repartition { carries_progress: true, .. })
    }

    /// Tells every receiving task how far `sender` has read.
    pub fn report(&mut self, sender: PartitionId, progress: Timestamp, writer: &mut dyn Writer) -> Result<()> {
        if let ExitKind::Repartition { carries_progress: true, bytes, .. } = &mut self.kind {
            let record = Record { value: Some(repartition::write(sender, progress, None, bytes)), ..Record::default() };
            (0..self.partitions).try_for_each(|partition| writer.send(self.output, PartitionId(partition), &record))?;
        }
        Ok(())
    }

    /// Forgets what is held back, when its transaction has been aborted.
    pub fn discard(&mut self) {
        if let ExitKind::Target { coalescer, written, .. } = &mut self.kind {
            *written = 0;
            coalescer.iter_mut().for_each(Coalescer::clear);
        }
    }

    /// Sends what is held back. Returns how many records the target got since the last call.
    pub fn flush(&mut self, writer: &mut dyn Writer) -> Result<u64> {
        let ExitKind::Target { coalescer, written, .. } = &mut self.kind else { return Ok(0) };
        let held = coalescer.as_mut().map_or(Ok(0), |coalescer| coalescer.flush(self.output, writer))?;
        Ok(std::mem::take(written) + held)
    }
}

/// The exits of one stage, as one of its tasks uses them.
pub(super) struct TaskExits<'a> {
    pub exits: &'a mut [Exit],
    pub writer: &'a mut dyn Writer,
    pub partition: PartitionId,
    /// One reading of the clock, for the records that have no time of their own.
    pub now: Timestamp,
}

impl Destination for TaskExits<'_> {
    fn write(&mut self, exit: usize, row: &Row, origin: &Origin) -> Result<(), Stop> {
        let Exit { output, partitions, kind } = &mut self.exits[exit];
        match kind {
            ExitKind::Repartition { key_encoder, bytes, .. } => {
                let partition = match placing_bytes(row, key_encoder.as_mut(), bytes) {
                    Ok(Some(key)) => partition_for(key, *partitions),
                    Ok(None) => PartitionId(self.partition.0 % *partitions),
                    Err(rejected) => return origin.reject(rejected),
                };
                let value = Some(repartition::write(self.partition, origin.progress, Some(row), bytes));
                let record = Record { key: None, value, timestamp: Some(self.now), headers: origin.headers };
                self.writer.send(*output, partition, &record).map_err(stop)
            }
            ExitKind::Target { encoder, coalescer, written } => {
                let encoded = match encoder.encode(row) {
                    Ok(encoded) => encoded,
                    Err(rejected) => return origin.reject(rejected),
                };
                let (partition, record) = (
                    encoded.partition(*partitions, self.partition),
                    Record { headers: origin.headers, ..encoded.record },
                );
                let sent = match coalescer {
                    None => self.writer.send(*output, partition, &record).map(|()| 1),
                    Some(coalescer) => coalescer.hold(partition, &record, *output, self.writer),
                };
                sent.map(|count| *written += count).map_err(stop)
            }
        }
    }
}

#[inline]
fn placing_bytes<'b>(
    row: &Row,
    encoder: Option<&'b mut SideEncoder>,
    bytes: &'b mut Vec<u8>,
) -> Result<Option<&'b [u8]>, Rejected> {
    match (encoder, row.key) {
        (Some(encoder), key) => encoder.encode(key),
        (None, None) => Ok(None),
        (None, Some(key)) => {
            bytes.clear();
            key_codec::write_key(key, bytes);
            Ok(Some(bytes))
        }
    }
}

/// Holds a table's updates back, so that only the last for each key is sent.
#[derive(Default)]
struct Coalescer {
    limit: usize,
    held: Batch,
    held_bytes: usize,
    /// For each record held, its partition, or `None` once a later one has replaced it.
    partitions: Vec<Option<PartitionId>>,
    latest: HashMap<Vec<u8>, usize>,
}

impl Coalescer {
    /// Returns how many records were sent to make room.
    fn hold(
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

    fn flush(&mut self, output: OutputId, writer: &mut dyn Writer) -> freshet_log::Result<u64> {
        for (partition, (_, record)) in self.partitions.drain(..).zip(self.held.iter()) {
            partition.map_or(Ok(()), |partition| writer.send(output, partition, &record))?;
        }
        let sent = self.latest.len();
        self.clear();
        Ok(sent as u64)
    }

    fn clear(&mut self) {
        self.held.clear();
        self.held_bytes = 0;
        self.partitions.clear();
        self.latest.clear();
    }
}
