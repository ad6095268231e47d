//! The aggregate functions of a query. A group's state is one value for each.

use freshet_expr::{Aggregate, AggregateOptions, Compiled, EvalError, Replay, RunsOn, compile, compile_aggregate_with};
use freshet_plan::{CollectLimits, Kind, Operation, QueryPlan, StepId, TallyOf};
use freshet_sql::{Expr, ExprKind, Literal};
use freshet_state::{OrderedId, RegisterId};
use freshet_types::codec::{Corrupt, read_row, write_row};
use freshet_types::key_codec::read_i64;
use freshet_types::{Arena, ArenaVec, Field, SqlType, Timestamp, Value, Window};

use super::tally::Tally;
use crate::ledger::Ledger;
use crate::operator::Previous;
use crate::row::joined;
use crate::step_state::StepState;
use crate::{Result, Row, Task};

pub(crate) struct Calls {
    functions: Vec<Function>,
    arrivals: RegisterId,
    pub(super) tallies: Option<OrderedId>,
    previous: Previous,
    /// Names a group whose result has failed.
    key_fields: Vec<Field>,
    /// For a table: the arguments of each function.
    replays: Vec<Replay>,
    /// Where those are not exact: for each row, a struct of the arguments of each function that took it.
    ledger: Option<Ledger>,
}

enum Function {
    Plain(Aggregate),
    /// Its state is its result, and the values behind that are in a store.
    Tallied(Aggregate, Tally),
    /// Its state is the last values, oldest first.
    Lag {
        value: Compiled,
        rows_back: usize,
    },
}

/// What an operator does with its states.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Usage {
    Adds,
    AddsAndRetracts,
    /// Its groups' bounds move, so a state must be whole in itself.
    AddsAndMerges,
}

/// What one row brings to each function, computed once however many windows it is in.
pub(crate) struct Input<'a> {
    pub arguments: &'a [&'a [Value<'a>]],
    pub arrival: i64,
}

impl<'a> Input<'a> {
    /// It is stored under a position and its arrival: see [`numbered`](crate::timelines::numbered).
    pub fn write(&self, out: &mut Vec<u8>) {
        out.clear();
        self.arguments.iter().for_each(|arguments| write_row(arguments, out));
    }

    pub fn read(mut entry: &[u8], mut stored: &'a [u8], arena: &'a Arena) -> Result<Input<'a>, Corrupt> {
        let (_position, arrival, mut arguments) =
            (read_i64(&mut entry)?, read_i64(&mut entry)?, ArenaVec::new_in(arena));
        while !stored.is_empty() {
            arguments.push(&*read_row(&mut stored, arena)?);
        }
        Ok(Input { arguments: arguments.into_bump_slice(), arrival })
    }
}

/// One group, in one window if there are windows.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub key: &'a [Value<'a>],
    pub window: Option<Window>,
}

impl Calls {
    pub fn new(
        calls: &[Expr],
        limits: CollectLimits,
        usage: Usage,
        previous: Previous,
        state: &mut StepState,
    ) -> freshet_sql::Result<Calls> {
        let (plan, id) = (state.plan, state.step);
        let columns = &plan.shape(plan.steps[id].inputs[0]).columns;
        let retracts = usage == Usage::AddsAndRetracts;
        let runs_on = match (plan.is_compound_pull(), retracts) {
            (false, false) => RunsOn::Stream,
            (false, true) => RunsOn::Table,
            (true, false) => RunsOn::Pull,
            (true, true) => RunsOn::PullFrame,
        };
        let (mut functions, mut tallies) = (Vec::new(), None);
        for (number, call) in calls.iter().enumerate() {
            if let ExprKind::Call { name, args } = &call.kind
                && let ("LAG", [value, Expr { kind: ExprKind::Literal(Literal::Int(count)), .. }]) =
                    (&*name.name, &args[..])
            {
                functions.push(Function::Lag { value: compile(value, columns)?, rows_back: *count as usize });
                continue;
            }
            let aggregate =
                compile_aggregate_with(call, columns, AggregateOptions { runs_on, limits, rules: plan.rules })?;
            let tally = TallyOf::needed_by(call, retracts).filter(|_| usage != Usage::AddsAndMerges);
            functions.push(match tally {
                None => Function::Plain(aggregate),
                Some(of) => {
                    let store = *tallies.get_or_insert_with(|| state.ordered("tallies"));
                    Function::Tallied(aggregate, Tally { of, usage, store, number: number as u32 })
                }
            });
        }
        let replays = Calls::replays(plan, id)?;
        let ledger = Ledger::unless(replays.iter().all(Replay::is_exact), state);
        let key_fields = match &plan.steps[id].operation {
            Operation::Running { partition_by, .. } => {
                let field = |expr: &Expr| {
                    Ok(Field::new(expr.to_string(), compile(expr, columns)?.ty().cloned().unwrap_or(SqlType::String)))
                };
                partition_by.iter().map(field).collect::<freshet_sql::Result<_>>()?
            }
            _ => plan.shape(id).key.clone(),
        };
        Ok(Calls { functions, arrivals: state.register("arrivals"), tallies, previous, key_fields, replays, ledger })
    }

    /// Empty unless the step aggregates a table.
    pub fn replays(plan: &QueryPlan, id: StepId) -> freshet_sql::Result<Vec<Replay>> {
        let (step, input) = (&plan.steps[id], plan.shape(plan.steps[id].inputs[0]));
        match &step.operation {
            Operation::Aggregate { calls, .. } if input.kind == Kind::Table => {
                calls.iter().map(|call| Replay::of_arguments(call, &input.columns, plan.rules)).collect()
            }
            _ => Ok(Vec::new()),
        }
    }

    #[inline]
    pub(crate) fn input<'a>(&'a self, values: &[Value<'a>], arena: &'a Arena, task: &mut Task) -> Input<'a> {
        let arguments = self.functions.iter().map(|function| match function {
            Function::Plain(aggregate) | Function::Tallied(aggregate, _) => aggregate.arguments(),
            Function::Lag { value, .. } => std::slice::from_ref(value),
        });
        let arguments = arena.alloc_slice_fill_iter(arguments.map(|arguments| task.eval_all(arguments, values, arena)));
        Input { arguments, arrival: task.next_number(self.arrivals) }
    }

    pub(crate) fn initial<'a>(&'a self, arena: &'a Arena) -> &'a mut [Value<'a>] {
        arena.alloc_slice_fill_iter(self.functions.iter().map(|function| match function {
            Function::Plain(aggregate) => aggregate.initial(),
            Function::Tallied(_, tally) => tally.initial(),
            Function::Lag { .. } => Value::Array(&[]),
        }))
    }

    /// `group` is the key that `states` are stored under.
    #[inline]
    pub(super) fn add<'a>(
        &'a self,
        group: &[u8],
        states: &mut [Value<'a>],
        input: &Input<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        self.add_noting(group, states, input, (|_| true, |_| {}), arena, task)
    }

    /// Adds the row only to the functions at the positions that `takes` accepts. None may be tallied.
    #[inline]
    pub(crate) fn add_to_some<'a>(
        &'a self,
        states: &mut [Value<'a>],
        input: &Input<'a>,
        takes: impl Fn(usize) -> bool,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        self.add_noting(b"", states, input, (takes, |_| {}), arena, task)
    }

    /// Tells `passed_over` the position of each function that failed to take the row.
    #[inline]
    fn add_noting<'a>(
        &'a self,
        group: &[u8],
        states: &mut [Value<'a>],
        input: &Input<'a>,
        (takes, mut passed_over): (impl Fn(usize) -> bool, impl FnMut(usize)),
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        for (position, ((function, state), arguments)) in
            self.functions.iter().zip(states).zip(input.arguments).enumerate()
        {
            match (function, *state) {
                _ if !takes(position) => {}
                (Function::Plain(aggregate), before) => {
                    if !task.or_pass_over(state, aggregate.add(before, arguments, input.arrival, arena))? {
                        passed_over(position);
                    }
                }
                (Function::Tallied(aggregate, tally), before) => {
                    *state = tally.add(group, before, tallied(aggregate, arguments), arena, task)?
                }
                (Function::Lag { rows_back, .. }, Value::Array(last)) => {
                    *state = Value::Array(joined(&last[last.len().saturating_sub(*rows_back)..], arguments, arena));
                }
                (Function::Lag { .. }, _) => return Err(Corrupt.into()),
            }
        }
        Ok(())
    }

    /// As [`add`](Self::add), for a `row` that may be taken back. `input` is that of its values.
    #[inline]
    pub(super) fn accumulate<'a>(
        &'a self,
        group: &[u8],
        states: &mut [Value<'a>],
        row: &Row,
        input: &Input<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        let Some((ledger, values)) = self.ledger.as_ref().zip(row.values) else {
            return self.add(group, states, input, arena, task);
        };
        let taken = arena.alloc_slice_fill_iter(input.arguments.iter().map(|arguments| Value::Struct(arguments)));
        self.add_noting(group, states, input, (|_| true, |position| taken[position] = Value::Null), arena, task)?;
        ledger.push(group, row, values, taken, arena, task)
    }

    /// Takes back what the row that `row` replaces has brought, if there was one.
    #[inline]
    pub(super) fn retract<'a>(
        &'a self,
        group: &[u8],
        states: &mut [Value<'a>],
        row: &Row<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        let Some(replaced) = row.previous else { return Ok(()) };
        let noted = self.ledger.as_ref().map_or(Ok(None), |ledger| ledger.pop(group, row, replaced, arena, task))?;
        for (position, (function, state)) in self.functions.iter().zip(states).enumerate() {
            let arguments = match noted.map(|noted| noted.get(position)) {
                None => self.replays[position].eval(replaced, arena),
                Some(Some(Value::Struct(arguments))) => arguments,
                Some(_) => continue,
            };
            function.retract(group, state, arguments, arena, task)?;
        }
        Ok(())
    }

    /// Takes back a row that has left a frame.
    pub(super) fn retract_input<'a>(
        &'a self,
        group: &[u8],
        states: &mut [Value<'a>],
        input: &Input<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        let mut all = self.functions.iter().zip(states).zip(input.arguments);
        all.try_for_each(|((function, state), arguments)| function.retract(group, state, arguments, arena, task))
    }

    pub(super) fn can_roll(&self) -> bool {
        self.functions.iter().all(|function| matches!(function, Function::Plain(aggregate) if aggregate.can_roll()))
    }

    pub(super) fn count(&self) -> usize {
        self.functions.len()
    }

    pub(super) fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.ledger.as_ref().map_or(Ok(()), |ledger| ledger.purge(limit, task))
    }

    pub(super) fn merge<'a>(
        &'a self,
        states: &mut [Value<'a>],
        others: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        for ((function, state), other) in self.functions.iter().zip(states).zip(others) {
            let Function::Plain(aggregate) = function else { unreachable!("merged states are whole in themselves") };
            let merged = aggregate.merge(*state, *other, arena);
            *state = match aggregate.lost_state() {
                Some(lost) => task.or_report(merged, lost),
                None => merged?,
            };
        }
        Ok(())
    }

    /// Deletes what is stored for `group` beside its states. False if the task had no room for all of it.
    pub(super) fn forget(&self, group: &[u8], arena: &Arena, task: &mut Task) -> Result<bool> {
        for function in &self.functions {
            if let Function::Tallied(_, tally) = function
                && !tally.forget(group, arena, task)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The `leading` values, and each function's result. One that fails is NULL, and goes to `failed`.
    #[inline]
    fn results<'a>(
        &'a self,
        leading: [&[Value<'a>]; 2],
        states: &[Value<'a>],
        mut failed: impl FnMut(EvalError),
        arena: &'a Arena,
    ) -> &'a [Value<'a>] {
        let (second_at, results_at) = (leading[0].len(), leading[0].len() + leading[1].len());
        let values = arena.alloc_slice_fill_copy(results_at + states.len(), Value::Null);
        values[..second_at].copy_from_slice(leading[0]);
        values[second_at..results_at].copy_from_slice(leading[1]);
        for ((result, function), &state) in values[results_at..].iter_mut().zip(&self.functions).zip(states) {
            *result = match (function, state) {
                (Function::Plain(aggregate), _) if aggregate.state_is_result => state,
                (Function::Plain(aggregate), _) => {
                    aggregate.result(state, arena).map_err(&mut failed).unwrap_or_default()
                }
                (Function::Tallied(..), _) => state,
                (Function::Lag { rows_back, .. }, Value::Array(last)) if last.len() > *rows_back => last[0],
                (Function::Lag { .. }, _) => Value::Null,
            };
        }
        values
    }

    /// The `leading` values, and each function's result for the group with `key`.
    #[inline]
    pub(crate) fn results_after<'a>(
        &'a self,
        leading: [&[Value<'a>]; 2],
        key: &[Value],
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> &'a [Value<'a>] {
        self.results(leading, states, |error| task.report(error.for_key(key, &self.key_fields)), arena)
    }

    /// The results before a change, if they are needed. A failure among them has been reported.
    #[inline]
    pub(super) fn previous<'a>(
        &'a self,
        group: Group<'a>,
        states: &[Value<'a>],
        arena: &'a Arena,
    ) -> Option<&'a [Value<'a>]> {
        (self.previous == Previous::Needed)
            .then(|| self.results([group.key, group.bounds().as_slice().as_flattened()], states, drop, arena))
    }

    /// Its values are the key, the window's bounds, and each function's result.
    #[inline]
    pub(super) fn row<'a>(
        &'a self,
        group: Group<'a>,
        time: Timestamp,
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Row<'a> {
        let values = Some(self.results_after(
            [group.key, group.bounds().as_slice().as_flattened()],
            group.key,
            states,
            arena,
            task,
        ));
        Row { key: Some(group.key), window: group.window, time, values, previous: None }
    }

    /// The change that an imported `row`, whose values are states, makes to the results of the states `before`.
    pub(super) fn imported_row<'a>(
        &'a self,
        row: Row<'a>,
        before: Option<&[Value<'a>]>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Row<'a> {
        let group = Group { key: row.key.unwrap_or_default(), window: row.window };
        let values = row.values.and_then(|states| self.row(group, row.time, states, arena, task).values);
        Row { values, previous: before.and_then(|states| self.previous(group, states, arena)), ..row }
    }
}

impl Function {
    #[inline]
    fn retract<'a>(
        &'a self,
        group: &[u8],
        state: &mut Value<'a>,
        arguments: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        match self {
            Function::Plain(aggregate) => drop(task.or_pass_over(state, aggregate.retract(*state, arguments, arena))?),
            Function::Tallied(aggregate, tally) => {
                *state = tally.retract(group, *state, tallied(aggregate, arguments), arena, task)?
            }
            Function::Lag { .. } => unreachable!("only OVER has LAG, and with no frame"),
        }
        Ok(())
    }
}

/// A tally passes over NULL.
#[inline]
fn tallied<'a>(aggregate: &Aggregate, arguments: &[Value<'a>]) -> Value<'a> {
    aggregate.unfiltered(arguments).map_or(Value::Null, |own| own[0])
}

impl Group<'_> {
    #[inline]
    fn bounds(&self) -> Option<[Value<'static>; 2]> {
        self.window.map(|Window { start, end }| [Value::BigInt(start.0), Value::BigInt(end.0)])
    }
}
