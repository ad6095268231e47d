//! Reads stretches of partitions to their ends, with one reader for the whole takeover.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, Edge, InputId, Log, Reader, Record, TopicPartition, unparker};
use freshet_types::{Offset, PartitionId};

use crate::{Error, Result};

/// Longer than the transaction of a killed ksqlDB stays open, unless its timeout has been raised.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) type Stretch = (TopicPartition, Range<Offset>);
pub(crate) type Visit<'v> = &'v mut dyn FnMut(&TopicPartition, Offset, Record) -> Result<()>;

pub(crate) struct Reading {
    pub log: Arc<dyn Log>,
    reader: Box<dyn Reader>,
}

struct Cursor {
    partition: TopicPartition,
    until: Offset,
    input: InputId,
    fetched_until: Offset,
    batch: Batch,
    next: usize,
}

impl Reading {
    pub fn new(log: Arc<dyn Log>) -> Result<Reading> {
        Ok(Reading { reader: log.reader(unparker())?, log })
    }

    pub fn edges(&self, topic: &str, edge: Edge) -> Result<Vec<Offset>> {
        Ok(self.log.edges(topic, self.log.partition_count(topic)?, edge)?)
    }

    /// What each partition of `topic` has now.
    pub fn kept(&self, topic: &str) -> Result<Vec<Stretch>> {
        Ok(stretches(topic, &self.edges(topic, Edge::Start)?, &self.edges(topic, Edge::StableEnd)?))
    }

    /// Visits the committed records in order of their timestamps, as far as each partition's own order allows. Of equal
    /// ones, that of the earlier stretch comes first.
    pub fn read(&mut self, stretches: Vec<Stretch>, visit: Visit) -> Result<()> {
        self.with_cursors(stretches, |reader, cursors| {
            let mut heads = BinaryHeap::new();
            for (position, cursor) in cursors.iter_mut().enumerate() {
                heads.extend(cursor.peek(reader)?.map(|record| Reverse((record.timestamp, position))));
            }
            while let Some(Reverse((_, position))) = heads.pop() {
                let cursor = &mut cursors[position];
                let (offset, record) = cursor.batch.get(cursor.next);
                visit(&cursor.partition, offset, record)?;
                cursor.next += 1;
                heads.extend(cursor.peek(reader)?.map(|record| Reverse((record.timestamp, position))));
            }
            Ok(())
        })
    }

    /// Visits only the first committed record of each stretch.
    pub fn read_first(&mut self, stretches: Vec<Stretch>, visit: Visit) -> Result<()> {
        self.with_cursors(stretches, |reader, cursors| {
            for cursor in cursors {
                if cursor.peek(reader)?.is_some() {
                    let (offset, record) = cursor.batch.get(cursor.next);
                    visit(&cursor.partition, offset, record)?;
                }
            }
            Ok(())
        })
    }

    fn with_cursors(
        &mut self,
        stretches: Vec<Stretch>,
        work: impl FnOnce(&mut dyn Reader, &mut [Cursor]) -> Result<()>,
    ) -> Result<()> {
        let mut cursors = Vec::new();
        for (partition, Range { start, end }) in stretches.into_iter().filter(|(_, offsets)| !offsets.is_empty()) {
            let input = self.reader.open_input(&partition, start)?;
            cursors.push(Cursor {
                partition,
                until: end,
                input,
                fetched_until: start,
                batch: Batch::default(),
                next: 0,
            });
        }
        let outcome = work(&mut *self.reader, &mut cursors);
        cursors.iter().try_for_each(|cursor| self.reader.close_input(cursor.input))?;
        outcome
    }
}

impl Cursor {
    /// Waits for the next record. `None` at the end.
    fn peek(&mut self, reader: &mut dyn Reader) -> Result<Option<Record<'_>>> {
        let mut waiting_since = None;
        while self.next == self.batch.len() && self.fetched_until < self.until {
            let position = reader.fetch(self.input, &mut self.batch)?.position;
            self.next = 0;
            if position > std::mem::replace(&mut self.fetched_until, position) {
                waiting_since = None;
            } else if waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                let (partition, seconds) = (&self.partition, PATIENCE.as_secs());
                let cause = "a transaction is still open there, or its broker does not answer";
                return Err(Error::invalid(format!(
                    "{partition} has stood at offset {position} for {seconds} s: {cause}"
                )));
            } else {
                std::thread::park_timeout(Duration::from_millis(20));
            }
        }
        let next = (self.next < self.batch.len()).then(|| self.batch.get(self.next));
        Ok(next.filter(|(offset, _)| *offset < self.until).map(|(_, record)| record))
    }
}

pub(crate) fn stretches(topic: &str, from: &[Offset], until: &[Offset]) -> Vec<Stretch> {
    let partitions = (0..).map(|number| TopicPartition::new(topic, PartitionId(number)));
    partitions.zip(from.iter().zip(until).map(|(&from, &until)| from..until)).collect()
}
