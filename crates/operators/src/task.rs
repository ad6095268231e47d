//! What an operator is lent while it works for one task.

use std::cell::Cell;

use freshet_expr::{Compiled, EvalError};
use freshet_state::{KeyedId, RegisterId, Slot, TaskState};
use freshet_types::{Arena, Timestamp, Value, key_codec};

use crate::operator::Side;
use crate::row::Timed;
use crate::{Result, Row};

pub struct Task<'t> {
    pub state: &'t mut TaskState,
    pub output: &'t mut dyn Output,
    pub buffers: &'t mut Buffers,
    pub limits: TimeLimits,
}

/// What holds stream time back.
#[derive(Clone, Copy)]
pub struct TimeLimits {
    /// Stream time does not pass this: a task or a query before this one has not yet read further.
    pub horizon: Timestamp,
    /// A later row is taken to have a wrong clock, and does not move stream time.
    pub trusted_until: Timestamp,
}

impl TimeLimits {
    pub const NONE: TimeLimits = TimeLimits { horizon: Timestamp::MAX, trusted_until: Timestamp::MAX };
}

/// Scratch space that is reused from row to row. Its content does not survive passing a row on.
#[derive(Default)]
pub struct Buffers {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    /// Whoever needs an arena that it can reset takes this one, and puts it back.
    pub(crate) spare_arena: Arena,
    /// Three runs, each with a count for every step of the plan: the rows that have left it, and for a join the left and
    /// the right rows that have found a partner. Whoever wants them counted makes room, and takes the counts.
    pub rows: Vec<u64>,
    /// The values that the subqueries being run have given so far, the innermost last.
    pub(crate) answers: Vec<u8>,
    /// The jobs that are not in the [`Backlog`](crate::Backlog) yet, each with its step.
    pub(crate) put_off: Vec<(u32, Vec<u8>)>,
}

impl Buffers {
    /// See [`Buffers::rows`].
    pub const COUNTS_PER_STEP: usize = 3;

    /// Whether work has been put off, and [`Stage::suspend`](crate::Stage::suspend) must be called.
    #[inline]
    pub fn is_suspended(&self) -> bool {
        !self.put_off.is_empty()
    }
}

/// Takes what leaves a stage.
pub trait Output {
    /// `exit` is a position in [`Stage::exits`](crate::Stage::exits).
    fn write(&mut self, exit: usize, row: &Row) -> Result<()>;

    fn notice(&mut self, notice: Notice);

    /// Asked between the steps of a fan-out, which is suspended at a no. Only a stage with a backlog may be told no.
    fn has_room(&mut self, _state: &TaskState) -> bool {
        true
    }

    /// A pull query's steps call it for each row. It may save the state, which then takes less memory, or end the query.
    fn pause(&mut self, _state: &mut TaskState) -> Result<()> {
        Ok(())
    }

    /// Passes `visit` the row with `key` of the table that is a pull query's scan `number`, or else all its rows.
    fn look_up(
        &mut self,
        _number: usize,
        _key: &[u8],
        _state: &mut TaskState,
        _visit: &mut RowVisitor,
    ) -> Result<Found> {
        Err(crate::Stop::Failed("only a pull query can look a table's row up".into()))
    }
}

pub type RowVisitor<'v> = dyn FnMut(&[Value], &mut TaskState) -> Result<()> + 'v;

/// What [`Output::look_up`] has read.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    OneKey,
    WholeTable,
}

/// Something that went wrong with one row. The query goes on.
pub enum Notice<'a> {
    /// The expression gave NULL instead, or as a condition dropped the row.
    ExpressionFailed(&'a EvalError),
    /// Dropped, because its window had closed.
    Late,
    /// Dropped by a join, a `GROUP BY` or a table.
    NullKey,
}

impl Task<'_> {
    #[inline]
    pub(crate) fn is_suspended(&self) -> bool {
        self.buffers.is_suspended()
    }

    #[inline]
    pub(crate) fn pause(&mut self) -> Result<()> {
        self.output.pause(self.state)
    }

    #[inline]
    pub(crate) fn has_room(&mut self) -> bool {
        !self.is_suspended() && self.output.has_room(self.state)
    }

    #[inline(always)]
    pub(crate) fn eval<'a>(&mut self, expr: &'a Compiled, values: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
        match expr.as_column() {
            Some(index) => values[index],
            None => self.compute(expr, values, arena),
        }
    }

    #[inline(always)]
    fn compute<'a>(&mut self, expr: &'a Compiled, values: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
        self.reporting(|failed_part| expr.eval_noting(values, arena, failed_part), Value::Null)
    }

    /// Reports a failure of `eval`, and one of a part that it went on without.
    #[inline(always)]
    pub(crate) fn reporting<T>(
        &mut self,
        eval: impl FnOnce(&Cell<Option<EvalError>>) -> Result<T, EvalError>,
        fallback: T,
    ) -> T {
        let failed_part = Cell::new(None);
        let value = self.or_report(eval(&failed_part), fallback);
        failed_part.into_inner().into_iter().for_each(|error| self.report(error));
        value
    }

    #[inline]
    pub(crate) fn eval_all<'a>(
        &mut self,
        exprs: &'a [Compiled],
        values: &[Value<'a>],
        arena: &'a Arena,
    ) -> &'a [Value<'a>] {
        let results = arena.alloc_slice_fill_copy(exprs.len(), Value::Null);
        for (result, expr) in results.iter_mut().zip(exprs) {
            *result = self.eval(expr, values, arena);
        }
        results
    }

    /// Null and a failure count as false.
    #[inline]
    pub(crate) fn holds<'a>(&mut self, condition: &'a Compiled, values: &[Value<'a>], arena: &'a Arena) -> bool {
        matches!(self.eval(condition, values, arena), Value::Boolean(true))
    }

    #[inline(always)]
    pub(crate) fn or_report<T>(&mut self, result: Result<T, EvalError>, fallback: T) -> T {
        match result {
            Ok(value) => value,
            Err(error) => {
                self.report(error);
                fallback
            }
        }
    }

    #[cold]
    pub(crate) fn report(&mut self, error: EvalError) {
        self.output.notice(Notice::ExpressionFailed(&error));
    }

    /// Moves an aggregate on to its `next` state. False if a user's function has failed, and so passes over the row.
    #[inline(always)]
    pub(crate) fn or_pass_over<'a>(
        &mut self,
        state: &mut Value<'a>,
        next: Result<Value<'a>, EvalError>,
    ) -> Result<bool> {
        match next {
            Err(error) if !error.costs_one_row() => Err(error.into()),
            next => Ok(self.or_report(next.map(Some), None).map(|next| *state = next).is_some()),
        }
    }

    /// A row on `side` of the join at `step` has found a partner.
    #[inline]
    pub(crate) fn count_matched(&mut self, step: u32, side: Side) {
        let steps = self.buffers.rows.len() / Buffers::COUNTS_PER_STEP;
        if let Some(count) = self.buffers.rows.get_mut(steps * (1 + side as usize) + step as usize) {
            *count += 1;
        }
    }

    pub(crate) fn drop_row(&mut self, why: Notice) -> Result<()> {
        self.output.notice(why);
        Ok(())
    }

    /// A number that grows with each call, across restarts too.
    #[inline]
    pub(crate) fn next_number(&mut self, counter: RegisterId) -> i64 {
        let counter = self.state.register(counter);
        *counter = (*counter).max(0) + 1;
        *counter
    }

    #[inline]
    pub(crate) fn key_bytes<'a>(&mut self, key: &[Value], arena: &'a Arena) -> &'a [u8] {
        self.buffers.key.clear();
        key_codec::write_key(key, &mut self.buffers.key);
        arena.alloc_slice_copy(&self.buffers.key)
    }

    #[inline]
    pub(crate) fn load<'a>(
        &mut self,
        store: KeyedId,
        key: &[u8],
        arena: &'a Arena,
    ) -> Result<(Slot, Option<Timed<'a>>)> {
        let store = self.state.keyed(store);
        let slot = store.load(key)?;
        Ok((slot, store.value(slot).map(|stored| Timed::read(stored, arena)).transpose()?))
    }

    /// `None` deletes.
    #[inline]
    pub(crate) fn save(&mut self, store: KeyedId, slot: Slot, time: Timestamp, values: Option<&[Value]>) {
        let bytes = values.map(|values| Timed::write(time, values, &mut self.buffers.value));
        self.state.keyed(store).set(slot, bytes);
    }
}
