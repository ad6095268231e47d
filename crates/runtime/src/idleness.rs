//! Confirms with the broker that a producer's partition has nothing to read, before rows or watermarks go past it.
//!
//! A reader knows only the end that its last fetch brought, so a partition whose fetches are slow would pass for idle.
//! Whatever was known of the other partitions before the broker was asked was written before the ends that it gives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Edge, Log, TopicPartition, Waker};
use freshet_types::{Offset, Timestamp};

use crate::Tuning;
use crate::errand::Errand;
use crate::input::Input;
use crate::pool::{Jobs, Kind};
use crate::task::StageTask;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);
/// A commit after a rest waits this long for an answer, which spares the watermark a wait for the next commit.
const COMMIT_PATIENCE: Duration = Duration::from_millis(10);

/// For the tasks of one share, or of one push query.
pub(crate) struct Idleness {
    log: Arc<dyn Log>,
    jobs: Jobs,
    waker: Waker,
    question_interval: Duration,
    /// With the latest time that the tasks had met when it asked.
    question: Option<(Errand<BTreeMap<TopicPartition, Offset>>, Timestamp)>,
    next_question: Instant,
    has_asked_since_commit: bool,
    pub holds_commit_until: Option<Instant>,
}

/// For one input.
#[derive(Clone, Copy)]
pub(crate) struct Confirmation {
    /// How far it was known to reach when the question that is out was asked.
    asked_at: Option<Offset>,
    /// The same, for the last question that was answered.
    covered_until: Offset,
    /// By that answer: once it is read to `end`, it has no row that was written before the tasks met `latest`.
    end: Offset,
    latest: Timestamp,
}

impl Confirmation {
    pub const NONE: Confirmation =
        Confirmation { asked_at: None, covered_until: Offset(-1), end: Offset(0), latest: Timestamp::MIN };
}

impl Idleness {
    pub fn new(log: Arc<dyn Log>, jobs: Jobs, tuning: &Tuning, waker: Waker) -> Idleness {
        Idleness {
            next_question: jobs.clock.now(),
            question_interval: tuning.question_interval(),
            log,
            jobs,
            waker,
            question: None,
            has_asked_since_commit: false,
            holds_commit_until: None,
        }
    }

    /// Tells each input how far it may count as idle. Call it after they have been refilled.
    pub fn update<T: AsMut<StageTask>>(&mut self, tasks: &mut [T]) {
        self.take_answer(tasks);
        tasks.iter_mut().for_each(|task| mark_inputs(task.as_mut()));
    }

    /// Asks the broker, if a task waits for that. Returns when to call again, if it is too soon.
    pub fn ask<T: AsMut<StageTask>>(&mut self, tasks: &mut [T], latest: Timestamp) -> Option<Instant> {
        // A task may have begun to forward a source in its turn.
        tasks.iter_mut().for_each(|task| mark_inputs(task.as_mut()));
        if self.question.is_some() || !tasks.iter_mut().any(|task| needs_answer(task.as_mut(), latest)) {
            return None;
        }
        let now = self.jobs.clock.now();
        if now < self.next_question {
            return Some(self.next_question);
        }
        let mut partitions = Vec::new();
        for input in tasks.iter_mut().flat_map(|task| &mut task.as_mut().inputs) {
            partitions.extend(input.is_written_by_producers().then(|| input.partition.clone()));
            input.confirmation.asked_at = Some(input.known_reach());
        }
        partitions.sort();
        partitions.dedup();
        let log = self.log.clone();
        let errand = self.jobs.errand(Kind::Errand, &self.waker, move || {
            let ends = log.edges_of(&partitions, Edge::StableEnd)?;
            Ok(partitions.into_iter().zip(ends).collect())
        });
        (self.question, self.next_question) = (Some((errand, latest)), now + self.question_interval);
        if !std::mem::replace(&mut self.has_asked_since_commit, true) {
            self.holds_commit_until = Some(now + COMMIT_PATIENCE);
        }
        None
    }

    pub fn note_commit(&mut self) {
        (self.has_asked_since_commit, self.holds_commit_until) = (false, None);
    }

    fn take_answer<T: AsMut<StageTask>>(&mut self, tasks: &mut [T]) {
        let Some((answer, latest)) = self.question.as_ref().and_then(|(errand, time)| Some((errand.poll()?, *time)))
        else {
            return;
        };
        (self.question, self.holds_commit_until) = (None, None);
        let ends = match answer {
            Ok(ends) => ends,
            Err(error) => {
                tracing::info!("cannot tell whether a partition has more to read: {error}");
                self.next_question = self.jobs.clock.now() + PAUSE_AFTER_ERROR;
                return;
            }
        };
        for input in tasks.iter_mut().flat_map(|task| &mut task.as_mut().inputs) {
            let Some(covered_until) = input.confirmation.asked_at.take() else { continue };
            input.confirmation = match ends.get(&input.partition) {
                Some(&end) => Confirmation { asked_at: None, covered_until, end, latest },
                // A query wrote it when the question was asked.
                None if input.is_written_by_producers() => Confirmation::NONE,
                None => Confirmation { covered_until, ..Confirmation::NONE },
            };
        }
    }
}

fn mark_inputs(task: &mut StageTask) {
    let (is_merged, sends_watermarks) = (task.interleaves(), task.sends_watermarks);
    // It has fetched records that may have been written after the last question was asked.
    let is_uncovered = task.inputs.iter().any(|input| input.fetched_until() > input.confirmation.covered_until);
    for input in &mut task.inputs {
        let is_open = input.is_written_by_producers() && !input.has_ended();
        let is_behind = input.fetched_until() < input.confirmation.end;
        input.is_doubted = is_open && is_merged && !input.stands_aside && (is_behind || is_uncovered);
        input.idle_until = match is_open && (sends_watermarks || input.is_forwarded()) {
            false => Timestamp::MAX,
            true if is_behind => Timestamp::MIN,
            true => input.confirmation.latest,
        };
    }
}

fn needs_answer(task: &StageTask, latest: Timestamp) -> bool {
    let is_blocked = || task.first_waiting_row().is_some() || task.inputs.iter().any(Input::offers_record);
    let mut idle = task.inputs.iter().filter(|it| it.is_drained() && it.fetched_until() >= it.confirmation.end);
    idle.any(|input| input.idle_until < latest || (input.is_doubted && is_blocked()))
}
