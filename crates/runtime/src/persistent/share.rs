//! One worker's partitions of one query. After a failure they start again from their checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_log::Waker;
use freshet_types::PartitionId;

use super::attempt::{Attempt, Sealed};
use super::{Ending, Lease, QueryState, Shared};
use crate::dataflow::Dataflow;
use crate::error::isolated;
use crate::pool::Kind;
use crate::upstream::Pipeline;
use crate::worker::{Parcel, Receipt, Route, Size, Tools};
use crate::{Error, Result};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A query whose turns take this long, this many times running, holds the others up.
const SLOW_TURNS: (Duration, u32) = (Duration::from_millis(250), 4);
/// A query stays on a spare worker for this long after its last trouble, and twice as long each time it comes back.
const FIRST_STAY: Duration = Duration::from_secs(2);
const MOST_DOUBLINGS: u32 = 7;
/// In records.
const FAR_BEHIND: u64 = 100_000;

pub(crate) struct Share {
    pub query: Arc<Shared>,
    waker: Waker,
    attempt: Option<Attempt>,
    /// Its part of the transaction that is being committed, and the partitions that end with that.
    in_flight: Option<(Sealed, Vec<PartitionId>)>,
    state: QueryState,
    /// Its last attempt ended with a routine error.
    was_routine: bool,
    /// When it may process again, and how long it had to wait for that.
    back_off: (Instant, Duration),
    /// It waits with its tasks open, for pull queries and their lag.
    waits_halted: bool,
    /// A transaction of its has failed, and none has been committed since.
    is_suspect: bool,
    /// What it has found out of turn, and fails with in its next.
    bad_news: Option<Error>,
    slow_turns: u32,
    last_trouble: Instant,
    /// Other queries write one of its sources.
    is_chained: bool,
    /// Last, so that the tasks are gone when they are given back.
    leases: BTreeMap<PartitionId, (Lease, Option<Ending>)>,
}

/// Which of a share's tasks a turn is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    All,
    /// Those that have fetched rows from an earlier stage.
    RowsInFlight,
}

#[derive(Default)]
pub(crate) struct Turn {
    /// It may get further at once.
    pub worked: bool,
    /// It needs room in the next transaction.
    pub is_starved: bool,
    /// It is starved, and holds rows that an earlier stage has sent.
    pub has_rows_in_flight: bool,
    /// It needs an answer that its worker cannot wait for.
    pub has_stalled: bool,
    pub alarm: Option<Instant>,
}

impl Share {
    pub fn new(lease: &Lease, waker: Waker, flow: &Dataflow) -> Share {
        let (query, now) = (lease.query.clone(), flow.jobs.clock.now());
        Share {
            state: query.board.state_of(lease.partition),
            is_suspect: query.board.state_of(lease.partition) == QueryState::Failed,
            is_chained: flow.pipeline.get().writes_any(&query.source_topics),
            query,
            waker,
            attempt: None,
            in_flight: None,
            was_routine: false,
            back_off: (now, Duration::ZERO),
            waits_halted: false,
            bad_news: None,
            slow_turns: 0,
            last_trouble: now,
            leases: BTreeMap::new(),
        }
    }

    pub fn take(&mut self, lease: Lease) {
        self.attempt.iter_mut().for_each(|attempt| attempt.add(lease.partition));
        self.leases.insert(lease.partition, (lease, None));
        self.set_state(self.state.max(QueryState::Starting));
    }

    pub fn end(&mut self, partition: PartitionId, ending: Ending) {
        let Some((_, told)) = self.leases.get_mut(&partition) else { return };
        *told = Some(ending);
        // Its records lie among those of the other partitions.
        if ending == Ending::Abandon {
            self.roll_back();
        }
    }

    pub fn turn(&mut self, tools: &mut Tools, room: Size, scope: Scope, may_work_ahead: bool) -> Turn {
        let began = tools.flow.jobs.clock.now();
        let outcome = isolated(|| self.work(tools, room, scope, may_work_ahead));
        let now = tools.flow.jobs.clock.now();
        match &outcome {
            _ if now > began + SLOW_TURNS.0 => (self.slow_turns, self.last_trouble) = (self.slow_turns + 1, now),
            Ok(Turn { worked: true, .. }) => self.slow_turns = 0,
            _ => {}
        }
        self.judge(outcome, tools).unwrap_or_else(|has_stalled| Turn { worked: true, has_stalled, ..Turn::default() })
    }

    fn work(&mut self, tools: &mut Tools, room: Size, scope: Scope, may_work_ahead: bool) -> Result<Turn> {
        self.bad_news.take().map_or(Ok(()), Err)?;
        if self.in_flight.is_none() && self.is_ending() && !(tools.can_commit && self.commit_due().is_some()) {
            self.commit_due().inspect(|_| self.roll_back());
            self.give_back(&self.ending_partitions());
        }
        let must_wait = self.in_flight.is_some() && (self.attempt.is_none() || !may_work_ahead);
        if must_wait || self.is_ending() || self.leases.is_empty() {
            return Ok(Turn::default());
        }
        let (now, has_failed) = (tools.flow.jobs.clock.now(), self.state == QueryState::Failed);
        let attempt = match &mut self.attempt {
            Some(attempt) => attempt,
            None if now < self.back_off.0 && !self.waits_halted => {
                return Ok(Turn { alarm: Some(self.back_off.0), ..Turn::default() });
            }
            none => {
                let (partitions, halted_until) =
                    (self.leases.keys().copied(), self.waits_halted.then_some(self.back_off.0));
                let attempt = Attempt::new(self.query.clone(), partitions, self.waker.clone(), &tools.flow);
                none.insert(attempt.halted_until(halted_until, self.is_suspect))
            }
        };
        let turn = attempt.turn(tools, room, scope)?;
        match attempt.is_running() {
            true if has_failed && !attempt.has_proved_itself() => {}
            true => self.set_state(QueryState::Running),
            false if self.state == QueryState::Running => self.set_state(QueryState::Starting),
            false => {}
        }
        Ok(turn)
    }

    /// The error says whether it has stalled, which makes any other outcome void.
    fn judge<T>(&mut self, outcome: Result<T>, tools: &Tools) -> Result<T, bool> {
        if tools.patience.take_stall() {
            self.roll_back();
            return Err(true);
        }
        outcome.map_err(|error| {
            self.fail(error, &tools.flow);
            false
        })
    }

    /// When its uncommitted work should go into a transaction, if it has any.
    pub fn commit_due(&self) -> Option<Instant> {
        let attempt = self.attempt.as_ref().filter(|_| self.in_flight.is_none())?;
        attempt.commit_due(match self.query.spec.tuning.commit_interval {
            _ if self.is_ending() || attempt.is_in_a_swap() => None,
            // Its input comes once in each interval, a little early or late, and should go on at once.
            interval if self.is_chained => Some(interval / 2),
            interval => Some(interval),
        })
    }

    /// How long before it is due its work goes along with another query's, so that their transactions become one.
    pub fn may_commit_early(&self) -> Duration {
        self.query.spec.tuning.commit_interval / 4
    }

    pub fn used(&self) -> Size {
        self.attempt.as_ref().map_or(Size::default(), Attempt::used)
    }

    pub fn routes(&self) -> &[Route] {
        self.attempt.as_ref().map_or(&[], Attempt::routes)
    }

    /// Ends its part of the next transaction. [`Share::settle`] or [`Share::lose_transaction`] must follow.
    pub fn seal(&mut self, tools: &mut Tools) -> Option<Parcel> {
        let attempt = self.attempt.as_mut()?;
        let outcome = isolated(|| attempt.seal(&tools.flow));
        let (parcel, sealed) = self
            .judge(outcome, tools)
            .map_err(|has_stalled| has_stalled.then(|| self.go_to_spare_worker(&tools.flow)))
            .ok()?;
        self.in_flight = Some((sealed, self.ending_partitions()));
        Some(parcel)
    }

    /// `receipt` is an error if its parcel was left out. It may now delete `deletions` expired entries of each store.
    pub fn settle(&mut self, receipt: Result<Receipt>, took: Duration, deletions: usize, flow: &Dataflow) {
        let Some((sealed, ended)) = self.in_flight.take() else { return };
        let saved = receipt.and_then(|receipt| {
            sealed.count(&self.query, took);
            self.is_suspect = false;
            let deletions = if ended.is_empty() { deletions } else { 0 };
            self.attempt.as_mut().map_or(Ok(()), |attempt| isolated(|| attempt.settle(sealed, &receipt, deletions)))
        });
        saved.unwrap_or_else(|error| self.fail(error, flow));
        self.give_back(&ended);
    }

    /// Its writer has failed, and only the checkpoints can tell what was committed.
    pub fn lose_transaction(&mut self) {
        self.in_flight = None;
        self.is_suspect = true;
        self.roll_back();
    }

    pub fn has_immediate(&self) -> bool {
        self.attempt.as_ref().is_some_and(Attempt::has_immediate)
    }

    pub fn take_immediate(&mut self) -> Option<Parcel> {
        self.attempt.as_mut()?.take_immediate()
    }

    /// Whether the writer has records of its that no commit has vouched for.
    pub fn has_sent_ahead(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.has_sent_ahead)
    }

    pub fn fail(&mut self, error: Error, flow: &Dataflow) {
        let (error, now, query) = (error.explained(), flow.jobs.clock.now(), self.query.clone());
        self.waits_halted = self.attempt.as_ref().is_some_and(Attempt::may_wait_halted);
        self.roll_back();
        // Being fenced is routine. It is a failure if it happens again with no commit between.
        if !std::mem::replace(&mut self.was_routine, error.is_routine()) && error.is_routine() {
            tracing::info!(query = ?query.spec.id.0, "going back to the checkpoints: {error}");
            self.waits_halted = false;
            return;
        }
        match error.stopped().cloned() {
            Some(stopped) => flow.jobs.do_later(Kind::Errand, move || {
                query.stats.failed_at(stopped.message(&query.spec.id, &*query.services.log), Some(stopped.record()));
            }),
            None => query.stats.failed(&error),
        }
        self.set_state(QueryState::Failed);
        let (last_start, last_wait) = self.back_off;
        let had_recovered = now > last_start + LONGEST_BACK_OFF;
        let wait = if had_recovered { FIRST_BACK_OFF } else { (last_wait * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF) };
        (self.back_off, self.last_trouble) = ((now + wait, wait), now);
    }

    pub fn go_to_spare_worker(&mut self, flow: &Dataflow) {
        if !self.is_ending() {
            tracing::info!(query = ?self.query.spec.id.0, "it goes to a spare worker, so that it holds no other query up");
            self.query.stays.fetch_add(1, Ordering::Relaxed);
            flow.dispatcher.move_to_spare_worker(self.leases.values().map(|(lease, _)| lease));
            // The orders that follow say the same.
            self.leases.values_mut().for_each(|(_, ending)| *ending = Some(Ending::Release));
        }
    }

    /// Called every second or so. True if it needs a turn.
    pub fn tend(&mut self, flow: &Dataflow, is_on_spare_worker: bool, now: Instant) -> bool {
        let stay = FIRST_STAY * (1 << self.query.stays.load(Ordering::Relaxed).saturating_sub(1).min(MOST_DOUBLINGS));
        if is_on_spare_worker && self.state == QueryState::Running && now > self.last_trouble + stay {
            flow.dispatcher.move_home(self.leases.values().map(|(lease, _)| lease));
        }
        self.bad_news = self.attempt.as_mut().and_then(|attempt| attempt.tend(flow, now).err());
        self.bad_news.is_some()
    }

    /// True if it needs a turn.
    pub fn follow_pipeline(&mut self, pipeline: &Pipeline) -> bool {
        self.is_chained = pipeline.writes_any(&self.query.source_topics);
        self.query.wiring.stages.iter().any(|stage| stage.needs_watermarks())
    }

    pub fn is_backing_off(&self, now: Instant) -> bool {
        now < self.back_off.0
    }

    pub fn is_slow(&self) -> bool {
        self.slow_turns >= SLOW_TURNS.1
    }

    pub fn is_far_behind(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.lag > FAR_BEHIND)
    }

    /// It keeps up with what producers write.
    pub fn is_live(&self) -> bool {
        !self.is_chained && !self.is_far_behind() && self.attempt.as_ref().is_some_and(Attempt::has_read_all)
    }

    pub fn is_ending(&self) -> bool {
        self.leases.values().any(|(_, ending)| ending.is_some())
    }

    pub fn is_over(&self) -> bool {
        self.leases.is_empty() && self.in_flight.is_none()
    }

    fn ending_partitions(&self) -> Vec<PartitionId> {
        self.leases.iter().filter(|(_, (_, ending))| ending.is_some()).map(|(&partition, _)| partition).collect()
    }

    /// They must have no uncommitted work.
    fn give_back(&mut self, partitions: &[PartitionId]) {
        self.attempt.iter_mut().for_each(|attempt| attempt.remove(partitions));
        self.attempt.take_if(|_| partitions.len() == self.leases.len());
        partitions.iter().for_each(|partition| drop(self.leases.remove(partition)));
    }

    /// Drops all that it holds in memory.
    fn roll_back(&mut self) {
        if self.attempt.take().is_some_and(|attempt| attempt.has_committed) {
            self.was_routine = false;
        }
        self.leases.keys().for_each(|&partition| self.query.board.release(partition));
        self.set_state(self.state.max(QueryState::Starting));
    }

    fn set_state(&mut self, state: QueryState) {
        if std::mem::replace(&mut self.state, state) != state || state != QueryState::Running {
            self.query.board.set_state(self.leases.keys().copied(), state);
        }
    }
}
