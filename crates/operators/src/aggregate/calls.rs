//! The aggregate functions of a query. A group's state is one value for each.

use freshet_expr::{Aggregate, Compiled, compile, compile_aggregate_with};
use freshet_plan::CollectLimits;
use freshet_sql::{Expr, ExprKind, Literal};
use freshet_state::{Layout, OrderedId, RegisterId};
use freshet_types::codec::Corrupt;
use freshet_types::{Arena, Field, Timestamp, Value, Window};

use super::tally::{Tally, TallyOf};
use crate::operator::Previous;
use crate::row::joined;
use crate::{Result, Row, Task};

pub(crate) struct Calls {
    functions: Vec<Function>,
    arrivals: RegisterId,
    pub(super) tallies: Option<OrderedId>,
    previous: Previous,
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
pub(super) struct Input<'a> {
    pub arguments: &'a [&'a [Value<'a>]],
    pub arrival: i64,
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
        columns: &[Field],
        limits: CollectLimits,
        usage: Usage,
        previous: Previous,
        layout: &mut Layout,
    ) -> freshet_sql::Result<Calls> {
        let (mut functions, mut tallies) = (Vec::new(), None);
        for (number, call) in calls.iter().enumerate() {
            if let ExprKind::Call { name, args } = &call.kind
                && let ("LAG", [value, Expr { kind: ExprKind::Literal(Literal::Int(count)), .. }]) =
                    (&*name.name, &args[..])
            {
                functions.push(Function::Lag { value: compile(value, columns)?, rows_back: *count as usize });
                continue;
            }
            let aggregate = compile_aggregate_with(call, columns, limits)?;
            functions.push(match TallyOf::needed_by(call, usage) {
                None => Function::Plain(aggregate),
                Some(of) => {
                    let store = *tallies.get_or_insert_with(|| layout.add_ordered());
                    Function::Tallied(aggregate, Tally { of, usage, store, number: number as u32 })
                }
            });
        }
        Ok(Calls { functions, arrivals: layout.add_register(), tallies, previous })
    }

    #[inline]
    pub(super) fn input<'a>(&'a self, values: &[Value<'a>], arena: &'a Arena, task: &mut Task) -> Input<'a> {
        let arguments = self.functions.iter().map(|function| match function {
            Function::Plain(aggregate) | Function::Tallied(aggregate, _) => aggregate.arguments(),
            Function::Lag { value, .. } => std::slice::from_ref(value),
        });
        let arguments = arena.alloc_slice_fill_iter(arguments.map(|arguments| task.eval_all(arguments, values, arena)));
        Input { arguments, arrival: task.next_number(self.arrivals) }
    }

    pub(super) fn initial<'a>(&'a self, arena: &'a Arena) -> &'a mut [Value<'a>] {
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
        for ((function, state), arguments) in self.functions.iter().zip(states).zip(input.arguments) {
            *state = match (function, *state) {
                (Function::Plain(aggregate), state) => {
                    task.or_pass_over(aggregate.add(state, arguments, input.arrival, arena), state)?
                }
                (Function::Tallied(_, tally), state) => tally.add(group, state, arguments[0], arena, task)?,
                (Function::Lag { rows_back, .. }, Value::Array(last)) => {
                    Value::Array(joined(&last[last.len().saturating_sub(*rows_back)..], arguments, arena))
                }
                (Function::Lag { .. }, _) => return Err(Corrupt.into()),
            };
        }
        Ok(())
    }

    pub(super) fn retract<'a>(
        &'a self,
        group: &[u8],
        states: &mut [Value<'a>],
        input: &Input<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        for ((function, state), arguments) in self.functions.iter().zip(states).zip(input.arguments) {
            *state = match function {
                Function::Plain(aggregate) => task.or_pass_over(aggregate.retract(*state, arguments, arena), *state)?,
                Function::Tallied(_, tally) => tally.retract(group, *state, arguments[0], arena, task)?,
                Function::Lag { .. } => unreachable!("only OVER has LAG, and only over a stream"),
            };
        }
        Ok(())
    }

    pub(super) fn merge<'a>(&'a self, states: &mut [Value<'a>], others: &[Value<'a>], arena: &'a Arena) -> Result<()> {
        for ((function, state), other) in self.functions.iter().zip(states).zip(others) {
            let Function::Plain(aggregate) = function else { unreachable!("merged states are whole in themselves") };
            *state = aggregate.merge(*state, *other, arena)?;
        }
        Ok(())
    }

    /// Deletes what is stored for `group` beside its states.
    pub(super) fn forget(&self, group: &[u8], arena: &Arena, task: &mut Task) -> Result<()> {
        self.functions.iter().try_for_each(|function| match function {
            Function::Tallied(_, tally) => tally.forget(group, arena, task),
            _ => Ok(()),
        })
    }

    /// The `leading` values, and each function's result.
    #[inline]
    pub(super) fn results_after<'a>(
        &'a self,
        leading: [&[Value<'a>]; 2],
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> &'a [Value<'a>] {
        let (second_at, results_at) = (leading[0].len(), leading[0].len() + leading[1].len());
        let values = arena.alloc_slice_fill_copy(results_at + states.len(), Value::Null);
        values[..second_at].copy_from_slice(leading[0]);
        values[second_at..results_at].copy_from_slice(leading[1]);
        for ((result, function), &state) in values[results_at..].iter_mut().zip(&self.functions).zip(states) {
            *result = match (function, state) {
                (Function::Plain(aggregate), _) => task.or_report(aggregate.result(state, arena), Value::Null),
                (Function::Tallied(..), _) => state,
                (Function::Lag { rows_back, .. }, Value::Array(last)) if last.len() > *rows_back => last[0],
                (Function::Lag { .. }, _) => Value::Null,
            };
        }
        values
    }

    /// The key, the window's bounds, and each function's result.
    #[inline]
    fn results<'a>(
        &'a self,
        group: Group<'a>,
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> &'a [Value<'a>] {
        let bounds = group.window.map(|Window { start, end }| [Value::BigInt(start.0), Value::BigInt(end.0)]);
        self.results_after([group.key, bounds.as_ref().map_or(&[], |bounds| bounds)], states, arena, task)
    }

    /// The results before a change, if they are needed.
    #[inline]
    pub(super) fn previous<'a>(
        &'a self,
        group: Group<'a>,
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Option<&'a [Value<'a>]> {
        (self.previous == Previous::Needed).then(|| self.results(group, states, arena, task))
    }

    #[inline]
    pub(super) fn row<'a>(
        &'a self,
        group: Group<'a>,
        time: Timestamp,
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Row<'a> {
        let values = Some(self.results(group, states, arena, task));
        Row { key: Some(group.key), window: group.window, time, values, previous: None }
    }
}
