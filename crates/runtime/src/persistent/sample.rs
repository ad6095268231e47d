//! Looks at the next records of every partition of a source, before a member's tasks begin on a backlog.
//!
//! A task sees the misplaced records of its own partition. Without the sample, one whose partition has none would run ahead
//! of the records that other tasks are about to send it.

use std::time::{Duration, Instant};

use freshet_log::{Batch, Edge, InputId, Reader, TopicPartition, Waker};
use freshet_types::{Offset, PartitionId};

use super::active::ActiveTask;
use super::wiring::{InputKind, StageInput};
use super::{Shared, checkpoints};
use crate::Result;
use crate::input::Input;
use crate::placement::KeyPlacement;

/// A partition that has not answered by then is left to its own task.
const PATIENCE: Duration = Duration::from_secs(5);

/// A stage, and a position among its inputs.
type SourceId = (usize, usize);

#[derive(Default)]
pub(super) struct Sample {
    is_taken: bool,
    reading: Option<Reading>,
    misplaced: Vec<SourceId>,
}

struct Reading {
    reader: Box<dyn Reader>,
    left: Vec<(SourceId, KeyPlacement, PartitionId, InputId)>,
    deadline: Instant,
}

impl Sample {
    /// Marks the sources that it has found misplaced records in. False while the tasks must wait for it.
    pub fn is_done(&mut self, query: &Shared, tasks: &mut [ActiveTask], waker: &Waker) -> bool {
        if !self.is_taken && tasks.iter().flat_map(|active| &active.task.inputs).any(Input::has_record) {
            self.is_taken = true;
            self.reading = Reading::begin(query, &mut self.misplaced, waker).inspect_err(warn).ok().flatten();
        }
        self.reading.take_if(|reading| reading.step(&mut self.misplaced).inspect_err(warn).unwrap_or(true));
        for &(stage, source) in &self.misplaced {
            let inputs = tasks.iter_mut().filter(|active| active.stage == stage).map(|it| &mut it.task.inputs[source]);
            inputs.filter_map(|input| input.check.as_mut()).for_each(|check| check.has_failed = true);
        }
        self.reading.is_none()
    }
}

fn warn(error: &crate::Error) {
    tracing::warn!("cannot sample the placement of a source's keys: {error}");
}

impl Reading {
    /// `None` if there is nothing to look at.
    fn begin(query: &Shared, misplaced: &mut Vec<SourceId>, waker: &Waker) -> Result<Option<Reading>> {
        let (log, mut unread) = (&query.services.log, Vec::new());
        for (number, stage) in query.wiring.stages.iter().enumerate() {
            for (source, input) in stage.inputs.iter().enumerate() {
                let InputKind::Source(Some(read)) = input.kind else { continue };
                // Another task may have found one, and this member not have heard of it yet.
                let is_for_it =
                    |it: &&StageInput| matches!(it.kind, InputKind::Misplaced { source: of } if of == source);
                let forwarded = stage.inputs.iter().find(is_for_it).expect("a source that is checked has such a topic");
                if log.edges(&forwarded.topic, stage.partitions, Edge::End)?.iter().any(|&end| end > Offset(0)) {
                    misplaced.push((number, source));
                    continue;
                }
                let ends = log.edges(&input.topic, stage.partitions, Edge::StableEnd)?;
                let starts = log.edges(&input.topic, stage.partitions, Edge::Start)?;
                for (at, (start, end)) in starts.into_iter().zip(ends).enumerate() {
                    let partition = PartitionId(at as u32);
                    let checkpoint = query.checkpoints.get(&checkpoints::key(&query.spec.name, (number, partition)))?;
                    let first = query.spec.start_offsets.get(&input.topic).and_then(|all| all.get(at).copied());
                    let next = checkpoint.inputs.get(source).map(|(position, _)| position.offset).or(first);
                    let from = next.map_or(start, |next| next.max(start));
                    if from < end {
                        unread.push(((number, source), read, TopicPartition::new(&input.topic, partition), from));
                    }
                }
            }
        }
        if unread.is_empty() {
            return Ok(None);
        }
        let (mut reader, mut left) = (log.reader(waker.clone())?, Vec::new());
        for (source, read, at, from) in unread {
            let placement = KeyPlacement::new(&query.spec.plan, read, &query.services.formats)?;
            left.push((source, placement, at.partition, reader.open_input(&at, from)?));
        }
        Ok(Some(Reading { reader, left, deadline: Instant::now() + PATIENCE }))
    }

    /// True once there is nothing more to learn.
    fn step(&mut self, misplaced: &mut Vec<SourceId>) -> Result<bool> {
        let mut batch = Batch::default();
        for (source, mut placement, partition, input) in std::mem::take(&mut self.left) {
            let is_caught_up = self.reader.fetch(input, &mut batch)?.caught_up;
            if batch.is_empty() && !is_caught_up {
                self.left.push((source, placement, partition, input));
                continue;
            }
            self.reader.close_input(input)?;
            if placement.finds_misplaced(&batch, partition) && !misplaced.contains(&source) {
                misplaced.push(source);
            }
        }
        self.left.retain(|(source, ..)| !misplaced.contains(source));
        Ok(self.left.is_empty() || Instant::now() > self.deadline)
    }
}
