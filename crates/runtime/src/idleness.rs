//! Confirms with the broker that a producer's partition has nothing to read, before rows or watermarks go past it.
//!
//! A reader knows only the end that its last fetch brought, so a partition whose fetches are slow would pass for idle.
//! Whatever was known of the other partitions before the broker was asked was written before the ends that it gives.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_log::{Edge, TopicPartition, Waker};
use freshet_types::{Offset, Timestamp};

use super::Shared;
use super::active::ActiveTask;
use crate::errand::Errand;
use crate::input::Input;
use crate::pool::{Jobs, Kind};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);
/// A commit after a rest waits this long for an answer, which spares the watermark a wait for the next commit.
const COMMIT_PATIENCE: Duration = Duration::from_millis(10);

/// For one share.
pub(super) struct Idleness {
    /// With the latest time that the share had met when it asked.
    question: Option<(Errand<BTreeMap<TopicPartition, Offset>>, Timestamp)>,
    next_question: Instant,
    has_asked_since_commit: bool,
    pub holds_commit_until: Option<Instant>,
}

/// For one input.
#[derive(Clone, Copy)]
pub(super) struct Confirmation {
    /// How far it was known to reach when the question that is out was asked.
    asked_at: Option<Offset>,
    /// The same, for the last question that was answered.
    covered_until: Offset,
    /// By that answer: once it is read to `end`, it has no row that was written before the share met `latest`.
    end: Offset,
    latest: Timestamp,
}

impl Confirmation {
    pub const NONE: Confirmation =
        Confirmation { asked_at: None, covered_until: Offset(-1), end: Offset(0), latest: Timestamp::MIN };
}

impl Idleness {
    pub fn new(now: Instant) -> Idleness {
        Idleness { question: None, next_question: now, has_asked_since_commit: false, holds_commit_until: None }
    }

    /// Tells each input how far it may count as idle. Call it after they have been refilled.
    pub fn update(&mut self, tasks: &mut [ActiveTask], query: &Shared, now: Instant) {
        self.take_answer(tasks, now);
        tasks.iter_mut().for_each(|active| mark_inputs(active, query));
    }

    /// Asks the broker, if a task waits for that. Returns when to call again, if it is too soon.
    pub fn ask(
        &mut self,
        tasks: &mut [ActiveTask],
        latest: Timestamp,
        query: &Shared,
        (jobs, waker): (&Jobs, &Waker),
    ) -> Option<Instant> {
        let now = jobs.clock.now();
        // A task may have begun to forward a source in its turn.
        tasks.iter_mut().for_each(|active| mark_inputs(active, query));
        if self.question.is_some() || !tasks.iter().any(|active| needs_answer(active, latest)) {
            return None;
        } else if now < self.next_question {
            return Some(self.next_question);
        }
        let mut partitions = Vec::new();
        for active in tasks {
            for position in 0..active.task.inputs.len() {
                let input = &active.task.inputs[position];
                partitions.extend(input.is_written_by_producers().then(|| input.partition.clone()));
                active.confirmations[position].asked_at = Some(active.known_reach(position));
            }
        }
        partitions.sort();
        partitions.dedup();
        let log = query.services.log.clone();
        let errand = jobs.errand(Kind::Errand, waker, move || {
            let ends = log.edges_of(&partitions, Edge::StableEnd)?;
            Ok(partitions.into_iter().zip(ends).collect())
        });
        self.question = Some((errand, latest));
        self.next_question = now + query.spec.tuning.question_interval();
        if !std::mem::replace(&mut self.has_asked_since_commit, true) {
            self.holds_commit_until = Some(now + COMMIT_PATIENCE);
        }
        None
    }

    pub fn note_commit(&mut self) {
        (self.has_asked_since_commit, self.holds_commit_until) = (false, None);
    }

    fn take_answer(&mut self, tasks: &mut [ActiveTask], now: Instant) {
        let Some((answer, latest)) = self.question.as_ref().and_then(|(errand, time)| Some((errand.poll()?, *time)))
        else {
            return;
        };
        (self.question, self.holds_commit_until) = (None, None);
        let ends = match answer {
            Ok(ends) => ends,
            Err(error) => {
                tracing::info!("cannot tell whether a partition has more to read: {error}");
                self.next_question = now + PAUSE_AFTER_ERROR;
                return;
            }
        };
        for ActiveTask { task, confirmations, .. } in tasks {
            for (input, confirmation) in task.inputs.iter().zip(confirmations) {
                let Some(covered_until) = confirmation.asked_at.take() else { continue };
                *confirmation = match ends.get(&input.partition) {
                    Some(&end) => Confirmation { asked_at: None, covered_until, end, latest },
                    // A query wrote it when the question was asked.
                    None if input.is_written_by_producers() => Confirmation::NONE,
                    None => Confirmation { covered_until, ..Confirmation::NONE },
                };
            }
        }
    }
}

fn mark_inputs(ActiveTask { task, stage, confirmations, .. }: &mut ActiveTask, query: &Shared) {
    let (is_merged, sends_watermarks) = (task.interleaves(), query.wiring.stages[*stage].sends_watermarks);
    // It has fetched records that may have been written after the last question was asked.
    let is_uncovered =
        task.inputs.iter().zip(&*confirmations).any(|(it, known)| it.fetched_until() > known.covered_until);
    for (input, confirmation) in task.inputs.iter_mut().zip(confirmations) {
        let is_open = input.is_written_by_producers() && !input.has_ended();
        let is_behind = input.fetched_until() < confirmation.end;
        input.is_doubted = is_open && is_merged && !input.stands_aside && (is_behind || is_uncovered);
        input.idle_until = match is_open && (sends_watermarks || input.is_forwarded()) {
            false => Timestamp::MAX,
            true if is_behind => Timestamp::MIN,
            true => confirmation.latest,
        };
    }
}

fn needs_answer(active: &ActiveTask, latest: Timestamp) -> bool {
    let task = &active.task;
    let is_blocked = || task.first_waiting_row().is_some() || task.inputs.iter().any(Input::offers_record);
    let mut idle = task
        .inputs
        .iter()
        .zip(&active.confirmations)
        .filter(|(input, confirmation)| input.is_drained() && input.fetched_until() >= confirmation.end);
    idle.any(|(input, _)| input.idle_until < latest || (input.is_doubted && is_blocked()))
}
