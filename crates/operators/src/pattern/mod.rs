//! `MATCH_RECOGNIZE`. Each row begins an attempt, and takes all the open attempts of its partition one step further.
//!
//! An attempt follows every way through the pattern at once, in SQL's order of preference. It is decided when no way is
//! left that would be preferred to the match that it has found.

mod attempt;
mod automaton;
mod step;

use freshet_expr::Compiled;
use freshet_plan::Matching;
use freshet_sql::AfterMatch;
use freshet_state::KeyedId;
use freshet_types::key_codec::read_key;
use freshet_types::{Arena, ArenaVec, Field, Millis, Timestamp, Value};

use self::attempt::{Attempt, Thread};
use self::step::Stepper;
use crate::backlog::Job;
use crate::operator::{Next, Operator, Side, compile_all, until_enough};
use crate::row::joined;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task, Waiting};

/// The deadline of an attempt that has none.
const NEVER: Timestamp = Timestamp(i64::MAX - 1);

pub(crate) struct Match {
    partition_by: Vec<Compiled>,
    stepper: Stepper,
    measures: Vec<Compiled>,
    within: Option<Millis>,
    shows_timeouts: bool,
    /// No match makes another be skipped, so none waits for an earlier attempt.
    are_independent: bool,
    is_pull: bool,
    /// The open attempts of each partition, oldest first, with the time of its timer.
    attempts: KeyedId,
    stream_time: StreamTime,
    /// One for each partition whose attempts can end without a row. It is never later than the first of their deadlines.
    deadlines: Timers,
}

type Attempts<'a> = ArenaVec<'a, Attempt<'a>>;

impl Match {
    pub fn new(matching: &Matching, columns: &[Field], state: &mut StepState) -> freshet_sql::Result<Match> {
        let terms = Vec::from_iter(matching.terms.iter().map(|term| term.column.clone()));
        Ok(Match {
            partition_by: compile_all(&matching.partition_by, columns)?,
            stepper: Stepper::new(matching, &[columns, &terms].concat(), state)?,
            measures: compile_all(&matching.measures, &terms)?,
            within: matching.within,
            shows_timeouts: matching.shows_timeouts,
            are_independent: matching.skip == AfterMatch::ToNextRow,
            is_pull: state.plan.is_compound_pull(),
            attempts: state.keyed("attempts"),
            stream_time: StreamTime::new("time", state),
            deadlines: Timers::new("deadlines", state),
        })
    }

    /// Runs `change` on the partition's attempts, and stores what is left of them.
    fn change<'a>(
        &'a self,
        key: &[u8],
        fired: Option<Timestamp>,
        arena: &'a Arena,
        task: &mut Task,
        change: impl FnOnce(&mut Attempts<'a>, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let (_, stored) = task.load(self.attempts, key, arena)?;
        let (had_attempts, timer) =
            (stored.is_some(), stored.as_ref().map(|stored| stored.time).filter(|&due| Some(due) != fired));
        let mut attempts = ArenaVec::new_in(arena);
        for attempt in stored.iter().flat_map(|stored| &*stored.values) {
            attempts.push(Attempt::read(attempt, arena)?);
        }
        change(&mut attempts, task)?;

        let due = attempts
            .iter()
            .map(|attempt| attempt.deadline)
            .min()
            .map(|first| timer.map_or(first, |due| due.min(first)));
        if due != timer && (self.within.is_some() || self.is_pull) {
            timer.into_iter().for_each(|old| self.deadlines.cancel(old, key, task));
            due.into_iter().for_each(|new| self.deadlines.set(new, key, b"", task));
        }
        if had_attempts || due.is_some() {
            // Passing rows on may have saved a pull query's state, after which an earlier slot is stale.
            let slot = task.state.keyed(self.attempts).load(key)?;
            let written = &*arena.alloc_slice_fill_iter(attempts.iter().map(|attempt| attempt.write(arena)));
            task.save(self.attempts, slot, due.unwrap_or_default(), due.map(|_| written));
        }
        Ok(())
    }

    /// Emits and removes the attempts that are decided at `time`. One whose deadline has come has no way left.
    fn decide<'a>(
        &'a self,
        attempts: &mut Attempts<'a>,
        partition: &'a [Value<'a>],
        time: Timestamp,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let (mut resume_at, mut waits, mut outcome) = (i64::MIN, false, Ok(()));
        let mut last_time = None;
        attempts.retain(|attempt| {
            if attempt.first_row < resume_at {
                return false;
            }
            let has_expired = attempt.deadline <= time;
            if waits || !(attempt.threads.is_empty() || has_expired) {
                waits = !self.are_independent;
                return attempt.found.is_some() || !attempt.threads.is_empty();
            }
            // One that has only waited for an earlier attempt is decided when that is.
            last_time = Some(attempt.deadline).filter(|_| has_expired && !attempt.threads.is_empty()).or(last_time);
            resume_at = attempt.found.map_or(resume_at, |found| found.resume_at);
            let timed_out = attempt.threads.first().copied().filter(|_| self.shows_timeouts);
            if let Some(thread) = attempt.found.or(timed_out).filter(|_| outcome.is_ok()) {
                outcome = self.emit(thread, partition, last_time.unwrap_or(time), next, task);
            }
            false
        });
        outcome
    }

    fn emit<'a>(
        &'a self,
        thread: Thread<'a>,
        partition: &'a [Value<'a>],
        time: Timestamp,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let terms = self.stepper.calls.results_after([&[], &[]], partition, thread.states, next.arena, task);
        let values = task.eval_all(&self.measures, terms, next.arena);
        let key = Some(partition).filter(|key| !matches!(key, [] | [Value::Null]));
        next.emit(
            Row::new(key, time, Some(if self.is_pull { joined(partition, values, next.arena) } else { values })),
            task,
        )
    }

    /// Ends the attempts whose deadline is `until` or earlier. `at_end`, they are cut short instead, and give only matches.
    fn expire(&self, until: Timestamp, at_end: bool, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        self.deadlines.fire_due(until, next, task, |timer, arena, task| {
            let partition = read_key(&mut &*timer.id, arena)?;
            self.change(timer.id, Some(timer.due), arena, task, |attempts, task| {
                attempts.iter_mut().filter(|_| at_end).for_each(|attempt| attempt.threads.clear());
                self.decide(attempts, partition, timer.due, next.using(arena), task)
            })
        })
    }
}

impl Operator for Match {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena) = (row.values, next.arena) else { return Ok(()) };
        let deadline = self.within.map_or(NEVER, |within| NEVER.min(row.time + within));
        if deadline <= self.stream_time.observe(row.time, task) {
            return task.drop_row(Notice::Late);
        }
        self.advance(next, task)?;
        if task.is_suspended() {
            return next.put_off(Job::Process(row, Side::Left), task);
        }
        let partition = task.eval_all(&self.partition_by, values, arena);
        let key = task.key_bytes(partition, arena);
        self.change(key, None, arena, task, |attempts, task| {
            // Stream time may be held back behind this row.
            self.decide(attempts, partition, row.time, next, task)?;
            self.stepper.step(attempts, values, deadline, arena, task)?;
            self.decide(attempts, partition, row.time, next, task)
        })
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        self.expire(self.stream_time.now(task), false, next, task).map(drop)
    }

    fn close_until(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<()> {
        self.expire(until, false, next, task).map(|last| self.stream_time.skip_to(last, task))
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        until_enough(self.expire(NEVER, true, next, task).map(drop))?;
        next.finish(task)
    }

    fn waiting(&self, task: &mut Task) -> Result<Option<Waiting>> {
        Timers::waiting(Some(&self.deadlines), self.stream_time.now(task), task)
    }
}
