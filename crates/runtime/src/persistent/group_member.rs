//! One member of a query's group, started again after each failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::Waker;

use super::attempt::Attempt;
use super::budget::Allowance;
use super::{QueryState, Shared, Stopping};
use crate::error::isolated;
use crate::pool::{Job, NextTurn};
use crate::{Error, Result};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

pub(super) struct GroupMember {
    query: Arc<Shared>,
    number: usize,
    waker: Waker,
    attempt: Option<Attempt>,
    state: QueryState,
    /// What its next attempt begins with.
    allowance: Allowance,
    /// Its last attempt ended with a routine error.
    was_routine: bool,
    /// When it may start again, and how long it had to wait for that.
    back_off: (Instant, Duration),
    /// Only its work has failed, so it waits in the group and with its state.
    waits_halted: bool,
}

impl GroupMember {
    pub fn new(query: Arc<Shared>, number: usize, waker: Waker) -> GroupMember {
        GroupMember {
            allowance: Allowance::up_to(query.spec.tuning.transaction_bytes),
            query,
            number,
            waker,
            attempt: None,
            state: QueryState::Starting,
            was_routine: false,
            waits_halted: false,
            back_off: (Instant::now(), Duration::ZERO),
        }
    }

    pub fn commit_last(&mut self) {
        if let Some(Err(error)) = self.attempt.as_mut().map(|attempt| isolated(|| attempt.commit())) {
            self.query.stats.failed(&error);
        }
    }

    pub fn close(self, stopping: Stopping) {
        if let Some(attempt) = self.attempt.filter(|_| stopping == Stopping::LeavingGroup)
            && let Err(error) = attempt.leave()
        {
            tracing::warn!(query = ?self.query.spec.id.0, "{error}");
        }
    }

    fn work(&mut self) -> Result<NextTurn> {
        let attempt = match &mut self.attempt {
            Some(attempt) => attempt,
            None if Instant::now() < self.back_off.0 && !self.waits_halted => return Ok(NextTurn::At(self.back_off.0)),
            none => {
                let (query, halted_until) = (self.query.clone(), self.waits_halted.then_some(self.back_off.0));
                none.insert(Attempt::join(query, self.number, self.allowance, halted_until, self.waker.clone())?)
            }
        };
        let next = attempt.turn()?;
        match attempt.is_running() {
            true if self.state == QueryState::Failed && !attempt.has_proved_itself() => {}
            true => self.set_state(QueryState::Running),
            false if self.state == QueryState::Running => self.set_state(QueryState::Starting),
            false => {}
        }
        Ok(next)
    }

    fn fail(&mut self, error: &Error) -> NextTurn {
        self.allowance = self.attempt.as_ref().map_or(self.allowance, Attempt::allowance_after_failure);
        self.waits_halted = matches!(error, Error::Task(_)) && self.attempt.as_ref().is_some_and(|it| !it.is_halted());
        // Losing partitions in a rebalance is routine. It is a failure if it happens again with no commit between.
        let may_rejoin = self.attempt.take().is_some_and(|attempt| attempt.has_committed()) || !self.was_routine;
        self.was_routine = error.is_routine();
        if self.was_routine && may_rejoin {
            tracing::info!(query = ?self.query.spec.id.0, "joining the group again: {error}");
            self.set_state(QueryState::Starting);
            return NextTurn::Now;
        }
        let Shared { stats, spec, services, .. } = &*self.query;
        match error.stopped() {
            Some(stopped) => stats.failed_at(stopped.message(&spec.id, &*services.log), Some(stopped.record())),
            None => stats.failed(error),
        }
        self.set_state(QueryState::Failed);
        let (now, (last_start, last_wait)) = (Instant::now(), self.back_off);
        let had_recovered = now > last_start + LONGEST_BACK_OFF;
        let wait = if had_recovered { FIRST_BACK_OFF } else { (last_wait * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF) };
        self.back_off = (now + wait, wait);
        if self.waits_halted { NextTurn::Now } else { NextTurn::At(now + wait) }
    }

    fn set_state(&mut self, state: QueryState) {
        if std::mem::replace(&mut self.state, state) != state {
            self.query.member_states.lock()[self.number] = state;
        }
    }
}

impl Job for GroupMember {
    fn turn(&mut self) -> NextTurn {
        match isolated(|| self.work()) {
            Ok(next) => next,
            Err(Error::Log(lost @ freshet_log::Error::OffsetOutOfRange { .. })) => self.fail(&Error::RecordsLost(lost)),
            Err(error) => self.fail(&error),
        }
    }
}
