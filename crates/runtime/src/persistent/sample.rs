//! Looks at the next and the last records of every partition of a source, before a share's tasks take theirs.
//!
//! A task sees the misplaced records of its own partition. Without the sample, one whose partition has none would run ahead
//! of the records that other tasks are about to send it. So a sample is taken before a backlog, and again for as long as a
//! source has too few records to tell how its producers place them.

use std::collections::BTreeMap;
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

/// A source with this many records, all well placed, is trusted.
const PROOF: i64 = 16;

/// So many offsets at a partition's end show a producer that has begun later than the backlog.
const TAIL: i64 = 1000;

/// A stage, and a position among its inputs.
type SourceId = (usize, usize);

#[derive(Default)]
pub(super) struct Sample {
    /// `None` before the first.
    findings: Option<Findings>,
    taking: Option<Errand<Option<Findings>>>,
    /// When the next may be taken, while the tasks wait for that.
    pub due: Option<Instant>,
    last_begun: Option<Instant>,
}

#[derive(Clone, Default)]
struct Findings {
    misplaced: Vec<SourceId>,
    /// Each with the ends of its partitions.
    unproven: BTreeMap<SourceId, Vec<Offset>>,
}

struct Reading {
    reader: Box<dyn Reader>,
    left: Vec<Unread>,
}

/// What is still to be looked at in one partition.
struct Unread {
    source: SourceId,
    placement: KeyPlacement,
    at: TopicPartition,
    input: InputId,
    end: Offset,
    /// How many have been looked at, until it has gone on to the tail.
    records: Option<usize>,
}

impl Sample {
    /// The tasks fetch nothing meanwhile, since it would not cover that.
    pub fn is_being_taken(&self) -> bool {
        self.taking.is_some()
    }

    /// Marks the sources that it has found misplaced records in. False while the tasks must wait for it.
    pub fn is_done(
        &mut self,
        query: &Arc<Shared>,
        tasks: &mut [ActiveTask],
        jobs: &Jobs,
        waker: &Waker,
    ) -> Result<bool> {
        if let Some(outcome) = self.taking.as_ref().and_then(Errand::poll) {
            self.taking = None;
            match outcome? {
                Some(findings) => self.findings = Some(findings),
                None => self.begin(query, tasks, jobs, waker),
            }
            // For the fetches that were put off.
            waker();
        } else if self.taking.is_none() && self.is_needed(tasks) {
            let next = self.last_begun.map(|last| last + query.spec.tuning.question_interval());
            self.due = next.filter(|&next| jobs.clock.now() < next);
            if self.due.is_none() {
                self.begin(query, tasks, jobs, waker);
            }
        } else {
            self.due = None;
        }
        for &(stage, source) in self.findings.iter().flat_map(|findings| &findings.misplaced) {
            let inputs = tasks.iter_mut().filter(|active| active.stage == stage).map(|it| &mut it.task.inputs[source]);
            inputs.filter_map(|input| input.check.as_mut()).for_each(|check| check.has_failed = true);
        }
        Ok(self.taking.is_none() && self.due.is_none())
    }

    fn is_needed(&self, tasks: &[ActiveTask]) -> bool {
        let mut inputs = tasks.iter().flat_map(|active| &active.task.inputs);
        match &self.findings {
            None => inputs.clone().any(Input::has_record) && inputs.any(|input| input.check.is_some()),
            Some(findings) => {
                !findings.unproven.is_empty()
                    && inputs.any(|it| it.has_record() && it.fetched_until() > it.sampled_until)
            }
        }
    }

    fn begin(&mut self, query: &Arc<Shared>, tasks: &mut [ActiveTask], jobs: &Jobs, waker: &Waker) {
        for input in tasks.iter_mut().flat_map(|active| &mut active.task.inputs) {
            input.sampled_until = input.known_reach();
        }
        let (query, earlier) = (query.clone(), self.findings.clone());
        self.taking = Some(jobs.errand(Kind::Start, waker, move || take(&query, earlier)));
        self.last_begun = Some(jobs.clock.now());
    }
}

/// `None` if it has run out of patience.
fn take(query: &Shared, earlier: Option<Findings>) -> Result<Option<Findings>> {
    let (mut findings, deadline) = (earlier.clone().unwrap_or_default(), Instant::now() + PATIENCE);
    let mut reading = Reading::begin(query, earlier.as_ref(), &mut findings)?;
    while let Some(open) = &mut reading {
        let has_got_on = open.step(&mut findings.misplaced)?;
        reading.take_if(|open| open.left.is_empty());
        if reading.is_some() && !has_got_on {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
            std::thread::park_timeout(left);
        }
    }
    findings.unproven.retain(|source, _| !findings.misplaced.contains(source));
    Ok(Some(findings))
}

impl Reading {
    /// `None` if there is nothing to look at.
    fn begin(query: &Shared, earlier: Option<&Findings>, findings: &mut Findings) -> Result<Option<Reading>> {
        let (log, mut unread) = (&query.services.log, Vec::new());
        for (number, stage) in query.wiring.stages.iter().enumerate() {
            for (position, input) in stage.inputs.iter().enumerate() {
                let (InputKind::Source(Some(read)), source) = (input.kind, (number, position)) else { continue };
                if earlier.is_some_and(|earlier| !earlier.unproven.contains_key(&source)) {
                    continue;
                }
                let ends = log.edges(&input.topic, stage.partitions, Edge::StableEnd)?;
                if findings.unproven.get(&source) == Some(&ends) {
                    continue;
                }
                let (mut records, firsts) = (0, query.spec.start_offsets.get(&input.topic));
                let starts = log.edges(&input.topic, stage.partitions, Edge::Start)?;
                for (at, (start, &end)) in starts.into_iter().zip(&ends).enumerate() {
                    let partition = PartitionId(at as u32);
                    let checkpoint = query.checkpoints.get(&checkpoints::key(&query.spec.name, (number, partition)))?;
                    let first = firsts.and_then(|all| all.get(at).copied());
                    let next = checkpoint.inputs.get(position).map(|(position, _)| position.offset).or(first);
                    let from = next.map_or(start, |next| next.max(start));
                    records += end.0 - first.unwrap_or(start).0;
                    if from < end {
                        unread.push((source, read, TopicPartition::new(&input.topic, partition), from..end));
                    }
                }
                findings.unproven.remove(&source);
                findings.unproven.extend((records < PROOF).then_some((source, ends)));
                // Another task may have found one before its checkpoint, and this share not have heard of it yet.
                let is_for_it =
                    |it: &&StageInput| matches!(it.kind, InputKind::Misplaced { source } if source == position);
                let forwarded = stage.inputs.iter().find(is_for_it).expect("a source that is checked has such a topic");
                if log.edges(&forwarded.topic, stage.partitions, Edge::End)?.iter().any(|&end| end > Offset(0)) {
                    findings.misplaced.push(source);
                    unread.retain(|(of, ..)| *of != source);
                }
            }
        }
        if unread.is_empty() {
            return Ok(None);
        }
        let (mut reader, mut left) = (log.reader(unparker())?, Vec::new());
        for (source, read, at, offsets) in unread {
            let placement = KeyPlacement::new(&query.spec.plan, read, &query.services.formats)?;
            let input = reader.open_input(&at, offsets.start)?;
            left.push(Unread { source, placement, at, input, end: offsets.end, records: Some(0) });
        }
        Ok(Some(Reading { reader, left }))
    }

    /// True if it has had records.
    fn step(&mut self, misplaced: &mut Vec<SourceId>) -> Result<bool> {
        let (mut batch, mut has_got_on) = (Batch::default(), false);
        for mut unread in std::mem::take(&mut self.left) {
            let position = self.reader.fetch(unread.input, &mut batch)?.position;
            (unread.records, has_got_on) =
                (unread.records.map(|seen| seen + batch.len()), has_got_on || !batch.is_empty());
            if unread.placement.finds_misplaced(&batch, unread.at.partition) && !misplaced.contains(&unread.source) {
                misplaced.push(unread.source);
            }
            let tail = Offset(unread.end.0 - TAIL);
            if unread.records.take_if(|seen| *seen >= PROOF as usize).is_some() && position < tail {
                self.reader.close_input(unread.input)?;
                unread.input = self.reader.open_input(&unread.at, tail)?;
            }
            match position < unread.end {
                true => self.left.push(unread),
                false => self.reader.close_input(unread.input)?,
            }
        }
        self.left.retain(|unread| !misplaced.contains(&unread.source));
        Ok(has_got_on)
    }
}
