//! Looks at the next records of every partition of a source, before a share's tasks begin on a backlog.
//!
//! A task sees the misplaced records of its own partition. Without the sample, one whose partition has none would run ahead
//! of the records that other tasks are about to send it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, Edge, InputId, Reader, TopicPartition, Waker, unparker};
use freshet_types::{Offset, PartitionId};

use super::active::ActiveTask;
use super::wiring::{InputKind, StageInput};
use super::{Shared, checkpoints};
use crate::Result;
use crate::errand::Errand;
use crate::input::Input;
use crate::key_placement::KeyPlacement;
use crate::pool::{Jobs, Kind};

/// If a partition has not answered by then, the sample is taken again, and its thread is free for others meanwhile.
const PATIENCE: Duration = Duration::from_secs(5);

/// A stage, and a position among its inputs.
type SourceId = (usize, usize);

#[derive(Default)]
pub(super) struct Sample {
    is_taken: bool,
    taking: Option<Errand<Option<Vec<SourceId>>>>,
    misplaced: Vec<SourceId>,
}

struct Reading {
    reader: Box<dyn Reader>,
    left: Vec<(SourceId, KeyPlacement, PartitionId, InputId)>,
}

impl Sample {
    /// Marks the sources that it has found misplaced records in. False while the tasks must wait for it.
    pub fn is_done(
        &mut self,
        query: &Arc<Shared>,
        tasks: &mut [ActiveTask],
        jobs: &Jobs,
        waker: &Waker,
    ) -> Result<bool> {
        let inputs = || tasks.iter().flat_map(|active| &active.task.inputs);
        if !self.is_taken && inputs().any(Input::has_record) && inputs().any(|input| input.check.is_some()) {
            let query = query.clone();
            (self.is_taken, self.taking) = (true, Some(jobs.errand(Kind::Start, waker, move || take(&query))));
        }
        if let Some(outcome) = self.taking.as_ref().and_then(Errand::poll) {
            let Some(misplaced) = outcome? else {
                *self = Sample::default();
                return self.is_done(query, tasks, jobs, waker);
            };
            (self.misplaced, self.taking) = (misplaced, None);
        }
        for &(stage, source) in &self.misplaced {
            let inputs = tasks.iter_mut().filter(|active| active.stage == stage).map(|it| &mut it.task.inputs[source]);
            inputs.filter_map(|input| input.check.as_mut()).for_each(|check| check.has_failed = true);
        }
        Ok(self.taking.is_none())
    }
}

/// The sources that have misplaced records. `None` if it has run out of patience.
fn take(query: &Shared) -> Result<Option<Vec<SourceId>>> {
    let (mut misplaced, deadline) = (Vec::new(), Instant::now() + PATIENCE);
    let Some(mut reading) = Reading::begin(query, &mut misplaced)? else { return Ok(Some(misplaced)) };
    while !reading.step(&mut misplaced)? {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
        std::thread::park_timeout(left);
    }
    Ok(Some(misplaced))
}

impl Reading {
    /// `None` if there is nothing to look at.
    fn begin(query: &Shared, misplaced: &mut Vec<SourceId>) -> Result<Option<Reading>> {
        let (log, mut unread) = (&query.services.log, Vec::new());
        for (number, stage) in query.wiring.stages.iter().enumerate() {
            for (source, input) in stage.inputs.iter().enumerate() {
                let InputKind::Source(Some(read)) = input.kind else { continue };
                // Another task may have found one, and this share not have heard of it yet.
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
        let (mut reader, mut left) = (log.reader(unparker())?, Vec::new());
        for (source, read, at, from) in unread {
            let placement = KeyPlacement::new(&query.spec.plan, read, &query.services.formats)?;
            left.push((source, placement, at.partition, reader.open_input(&at, from)?));
        }
        Ok(Some(Reading { reader, left }))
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
        Ok(self.left.is_empty())
    }
}
