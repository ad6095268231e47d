//! The rows in which a new version of a table differs from what the table's topic holds.
//!
//! It follows that topic and the staging topic while the new version is built, so the swap has only the differences to write.
//! Its state is local, and an assignor that lacks it reads both topics again.

use std::ops::ControlFlow;

use freshet_log::{Batch, Edge, InputId, OutputId, Reader, Record, TopicPartition, Waker, Writer};
use freshet_state::{KeyedId, Layout, Scan, TaskState};
use freshet_types::codec::{Corrupt, read_array, read_bytes, write_bytes};
use freshet_types::{Offset, PartitionId};

use super::staging_topic;
use crate::dataflow::Dataflow;
use crate::{Result, stored_record};

const READ_IN_A_TURN: usize = 4 << 20;
const WRITTEN_AT_ONCE: usize = 1 << 20;

/// A position in a row's entry, and among the topics.
const PUBLISHED: usize = 0;
const STAGED: usize = 1;
const NEITHER: [&[u8]; 2] = [&[]; 2];

pub(super) struct Differences {
    topics: [String; 2],
    reader: Box<dyn Reader>,
    /// For each topic and partition, with its position.
    inputs: [Vec<(InputId, Offset)>; 2],
    batch: Batch,
    rows: Rows,
}

/// Both stores are keyed by a row's partition and key.
struct Rows {
    state: TaskState,
    /// The published record and the staged one, each empty where there is none.
    records: KeyedId,
    differing: KeyedId,
    scratch: [Vec<u8>; 3],
}

/// Where both topics ended at one time.
pub(super) struct Ends([Vec<Offset>; 2]);

impl Differences {
    pub fn open(name: &str, target: &str, flow: &Dataflow, waker: Waker) -> Result<Differences> {
        let (log, topics) = (&flow.services.log, [target.to_owned(), staging_topic(name)]);
        let (mut reader, mut inputs) = (log.reader(waker)?, [Vec::new(), Vec::new()]);
        for (topic, inputs) in topics.iter().zip(&mut inputs) {
            let partitions = flow.services.partitions.of(log.partition_count(topic)?);
            for (number, start) in (0..).zip(log.edges(topic, partitions, Edge::Start)?) {
                inputs.push((reader.open_input(&TopicPartition::new(topic, PartitionId(number)), start)?, start));
            }
        }
        let mut layout = Layout::default();
        let (records, differing) = (layout.add_keyed(1), layout.add_keyed(3));
        let keyspace = flow.services.keyspace(&layout, &format!("{name}-differences"), "")?;
        keyspace.clear()?;
        let state = TaskState::resume(&layout, keyspace, Vec::new())?;
        let rows = Rows { state, records, differing, scratch: Default::default() };
        Ok(Differences { topics, reader, inputs, batch: Batch::default(), rows })
    }

    /// What is left after a crash belongs to no query, and goes when the server starts.
    pub fn delete(self) {
        self.rows
            .state
            .keyspace()
            .clear()
            .unwrap_or_else(|error| tracing::warn!("cannot delete a comparison: {error}"));
    }

    /// True if there may be more at once.
    pub fn read(&mut self) -> Result<bool> {
        let (mut bytes, mut has_more) = (0, true);
        while std::mem::take(&mut has_more) {
            for (side, inputs) in self.inputs.iter_mut().enumerate() {
                for (number, (input, position)) in (0..).zip(inputs) {
                    *position = self.reader.fetch(*input, &mut self.batch)?.position;
                    self.batch.iter().try_for_each(|(_, record)| self.rows.note(side, PartitionId(number), &record))?;
                    (bytes, has_more) = (bytes + self.batch.size(), has_more || !self.batch.is_empty());
                }
            }
            if bytes > READ_IN_A_TURN {
                break;
            }
        }
        self.rows.save().map(|()| has_more)
    }

    pub fn ends(&self, flow: &Dataflow) -> Result<Ends> {
        let of = |side: usize| flow.services.log.edges(&self.topics[side], self.inputs[side].len() as u32, Edge::End);
        Ok(Ends([of(PUBLISHED)?, of(STAGED)?]))
    }

    pub fn has_reached(&self, Ends(ends): &Ends) -> bool {
        self.inputs.iter().flatten().zip(ends.iter().flatten()).all(|((_, position), end)| position >= end)
    }

    /// Sends some of them, and takes them for published. So it must be dropped if they are not committed. True if
    /// those were the last.
    pub fn send(&mut self, writer: &mut dyn Writer, target: OutputId) -> Result<bool> {
        let (mut keys, mut bytes) = (Vec::new(), 0);
        self.rows.state.keyspace().keyed(self.rows.differing).scan(b"", b"", &mut |key, size| {
            keys.push(key.to_vec());
            bytes += size.try_into().map_or(0, usize::from_le_bytes);
            if bytes > WRITTEN_AT_ONCE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        for key in keys {
            let records = self.rows.state.keyed(self.rows.records);
            let slot = records.load(&key)?;
            let entry = records.value(slot).ok_or(Corrupt)?.to_vec();
            let record = match split(&entry)?.map(read_record) {
                [_, Some(staged)] => staged?,
                [Some(published), None] => Record { value: None, headers: Default::default(), ..published? },
                [None, None] => return Err(Corrupt.into()),
            };
            let partition = PartitionId(u32::from_be_bytes(read_array(&mut &key[..])?));
            writer.send(target, partition, &record)?;
            self.rows.note(PUBLISHED, partition, &record)?;
        }
        self.rows.save().map(|()| bytes <= WRITTEN_AT_ONCE)
    }
}

impl Rows {
    fn note(&mut self, side: usize, partition: PartitionId, record: &Record) -> Result<()> {
        let (Some(row_key), [key, stored, entry]) = (record.key, &mut self.scratch) else { return Ok(()) };
        [&mut *key, &mut *stored, &mut *entry].into_iter().for_each(Vec::clear);
        key.extend(partition.0.to_be_bytes());
        key.extend_from_slice(row_key);
        if record.value.is_some() {
            stored_record::write(Offset(0), record, stored);
        }
        let records = self.state.keyed(self.records);
        let slot = records.load(key)?;
        let mut sides = records.value(slot).map_or(Ok(NEITHER), split)?;
        let differed = differ(sides)?;
        sides[side] = stored;
        let (differs, is_gone) = (differ(sides)?, sides == NEITHER);
        sides.into_iter().for_each(|side| write_bytes(side, entry));
        records.set(slot, Some(&entry[..]).filter(|_| !is_gone));
        if differs || differed {
            self.state.keyed(self.differing).put(key, differs.then_some(&entry.len().to_le_bytes()[..]));
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        if self.state.has_changes() {
            self.state.save(Offset(0))?;
        }
        Ok(())
    }
}

fn split(mut entry: &[u8]) -> Result<[&[u8]; 2], Corrupt> {
    Ok([read_bytes(&mut entry)?, read_bytes(&mut entry)?])
}

fn read_record(side: &[u8]) -> Option<Result<Record<'_>, Corrupt>> {
    (!side.is_empty()).then(|| stored_record::read(side).map(|(_, record)| record))
}

fn differ(sides: [&[u8]; 2]) -> Result<bool, Corrupt> {
    let [published, staged] = sides.map(|side| read_record(side).transpose());
    Ok(published?.map(|record| record.value) != staged?.map(|record| record.value))
}
