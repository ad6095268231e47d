//! `OVER (PARTITION BY ...)`: each row with the aggregates of its partition so far, or of a frame of those rows.

use freshet_expr::Compiled;
use freshet_plan::{CollectLimits, Frame};
use freshet_sql::Expr;
use freshet_state::KeyedId;
use freshet_types::{Millis, Value};

use super::rolling::{Rolled, Rolling};
use super::{Calls, Usage};
use crate::backlog::Job;
use crate::expiry::Expiry;
use crate::operator::{Next, Operator, Previous, Side, compile_all};
use crate::row::joined;
use crate::step_state::StepState;
use crate::{Notice, Result, Row, Task};

pub(crate) struct Running {
    partition_by: Vec<Compiled>,
    calls: Calls,
    /// The states of each partition, with the time of its latest row.
    partitions: KeyedId,
    rolling: Option<Rolling>,
    ttl: Option<Expiry>,
}

impl Running {
    pub fn new(
        partition_by: &[Expr],
        calls: &[Expr],
        limits: CollectLimits,
        frame: Option<&Frame>,
        ttl: Option<Millis>,
        state: &mut StepState,
    ) -> freshet_sql::Result<Running> {
        let (partitions, usage) =
            (state.keyed("partitions"), if frame.is_some() { Usage::AddsAndMerges } else { Usage::Adds });
        let whole = Calls::new(calls, limits, usage, Previous::Unused, state)?;
        let rolling = frame.map(|frame| {
            let kept =
                whole.can_roll().then(|| Calls::new(calls, limits, Usage::AddsAndRetracts, Previous::Unused, state));
            Rolling::new(frame, kept.transpose()?, state)
        });
        Ok(Running {
            partition_by: compile_all(partition_by, &state.plan.shape(state.step).columns)?,
            rolling: rolling.transpose()?,
            calls: whole,
            partitions,
            ttl: ttl.map(|ttl| Expiry::new(partitions, ttl, state)),
        })
    }

    /// Deletes what is stored for an expired partition beside its states.
    fn forget(&self, partition: &[u8], next: Next, task: &mut Task) -> Result<()> {
        let is_gone = match &self.rolling {
            Some(rolling) => rolling.forget(partition, next.arena, task)?,
            None => self.calls.forget(partition, next.arena, task)?,
        };
        if is_gone { Ok(()) } else { next.put_off(Job::Resume(Row::NONE, Side::Left, partition), task) }
    }
}

impl Operator for Running {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena) = (row.values, next.arena) else { return next.emit(row, task) };
        let mut may_be_forgotten = false;
        if let Some(ttl) = &self.ttl {
            let now = ttl.stream_time.observe(row.time, task);
            self.advance(next, task)?;
            if task.is_suspended() {
                return next.put_off(Job::Process(row, Side::Left), task);
            }
            may_be_forgotten =
                self.rolling.as_ref().is_some_and(|rolling| rolling.reaches_beyond(ttl.after, row.time, now));
        }
        let partition = task.eval_all(&self.partition_by, values, arena);
        let key = task.key_bytes(partition, arena);
        let (slot, stored) = task.load(self.partitions, key, arena)?;
        let (is_new, time) = (stored.is_none(), stored.as_ref().map_or(row.time, |stored| stored.time.max(row.time)));
        let mut states = stored.map(|stored| stored.values);
        let results = match &self.rolling {
            None => {
                let states = states.get_or_insert_with(|| self.calls.initial(arena));
                self.calls.add(key, states, &self.calls.input(values, arena, task), arena, task)?;
                Rolled::Results(self.calls.results_after([values, &[]], partition, states, arena, task))
            }
            Some(_) if is_new && may_be_forgotten => Rolled::TooLate,
            Some(rolling) => {
                let head = states.get_or_insert_with(|| rolling.initial(arena));
                rolling.add(&self.calls, (partition, key), head, values, arena, task)?
            }
        };
        if let Some(states) = states {
            task.save(self.partitions, slot, time, Some(states));
            self.ttl.iter().filter(|_| is_new).for_each(|ttl| ttl.watch(key, time, task));
        }
        let values = match results {
            Rolled::Results(values) => values,
            Rolled::Unfinished => return next.put_off(Job::Process(row, Side::Left), task),
            Rolled::TooLate => {
                task.output.notice(Notice::ExpressionFailed(&freshet_expr::EvalError::new(
                    "the row is so late that the rows of its frame are no longer kept",
                )));
                joined(values, arena.alloc_slice_fill_copy(self.calls.count(), Value::Null), arena)
            }
        };
        next.emit(Row { values: Some(values), ..row }, task)
    }

    fn resume<'a>(&'a self, _: Row<'a>, _: Side, partition: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.forget(partition, next, task)
    }

    #[inline]
    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        let Some(ttl) = &self.ttl else { return Ok(()) };
        ttl.remove(next, task, |partition, _, arena, task| self.forget(partition, next.using(arena), task))
    }
}
