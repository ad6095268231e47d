//! Aggregation: one operator for each kind of window, around the same running states.

mod hopping;
mod session;
mod unwindowed;

use freshet_expr::{Aggregate, AggregateLimits, compile_aggregate_with};
use freshet_plan::{CollectLimits, WindowShape, Windowing};
use freshet_sql::Expr;
use freshet_state::{Layout, RegisterId};
use freshet_types::{Arena, ArenaVec, Field, Timestamp, Value, Window};

use crate::operator::Operator;
use crate::{Result, Row, Task};

/// Whether the operator after an aggregate reads [`Row::previous`], which costs a second result for each row.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Previous {
    Needed,
    Unused,
}

pub(crate) fn build(
    calls: &[Expr],
    columns: &[Field],
    window: Option<Windowing>,
    limits: CollectLimits,
    previous: Previous,
    layout: &mut Layout,
) -> freshet_sql::Result<Box<dyn Operator>> {
    let limits = AggregateLimits { collect_list: limits.list, collect_set: limits.set };
    let functions = calls.iter().map(|call| compile_aggregate_with(call, columns, limits)).collect::<Result<_, _>>()?;
    let calls = Calls { functions, arrivals: layout.add_register(), previous };
    Ok(match window {
        None => Box::new(unwindowed::Unwindowed { calls, groups: layout.add_keyed() }),
        Some(window) => match window.shape {
            WindowShape::Hopping { size, advance } => {
                Box::new(hopping::Hopping::new(calls, size, advance, window, layout))
            }
            WindowShape::Session { gap } => Box::new(session::Session::new(calls, gap, window, layout)),
        },
    })
}

/// The aggregate functions of a query. A group's state is one value for each.
struct Calls {
    functions: Vec<Aggregate>,
    arrivals: RegisterId,
    previous: Previous,
}

/// What one row brings to each function, computed once however many windows it is in.
struct Input<'a> {
    arguments: &'a [&'a [Value<'a>]],
    arrival: i64,
}

/// One group, in one window if there are windows.
#[derive(Clone, Copy)]
struct Group<'a> {
    key: &'a [Value<'a>],
    window: Option<Window>,
}

impl Calls {
    #[inline]
    fn input<'a>(&'a self, values: &[Value<'a>], arena: &'a Arena, task: &mut Task) -> Input<'a> {
        let arguments = self.functions.iter().map(|function| task.eval_all(function.arguments(), values, arena));
        Input { arguments: arena.alloc_slice_fill_iter(arguments), arrival: task.next_number(self.arrivals) }
    }

    fn initial<'a>(&'a self, arena: &'a Arena) -> &'a mut [Value<'a>] {
        arena.alloc_slice_fill_iter(self.functions.iter().map(|function| function.initial(arena)))
    }

    #[inline]
    fn add<'a>(&'a self, states: &mut [Value<'a>], input: &Input<'a>, arena: &'a Arena) -> Result<()> {
        for ((function, state), arguments) in self.functions.iter().zip(states).zip(input.arguments) {
            *state = function.add(*state, arguments, input.arrival, arena)?;
        }
        Ok(())
    }

    fn retract<'a>(&'a self, states: &mut [Value<'a>], input: &Input<'a>, arena: &'a Arena) -> Result<()> {
        for ((function, state), arguments) in self.functions.iter().zip(states).zip(input.arguments) {
            *state = function.retract(*state, arguments, arena)?;
        }
        Ok(())
    }

    fn merge<'a>(&'a self, states: &mut [Value<'a>], others: &[Value<'a>], arena: &'a Arena) -> Result<()> {
        for ((function, state), other) in self.functions.iter().zip(states).zip(others) {
            *state = function.merge(*state, *other, arena)?;
        }
        Ok(())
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
        let mut values = ArenaVec::with_capacity_in(group.key.len() + 2 + states.len(), arena);
        values.extend_from_slice_copy(group.key);
        if let Some(Window { start, end }) = group.window {
            values.extend_from_slice_copy(&[Value::BigInt(start.0), Value::BigInt(end.0)]);
        }
        for (function, state) in self.functions.iter().zip(states) {
            values.push(task.or_report(function.result(*state, arena), Value::Null));
        }
        values.into_bump_slice()
    }

    /// The results before a change, if they are needed.
    #[inline]
    fn previous<'a>(
        &'a self,
        group: Group<'a>,
        states: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Option<&'a [Value<'a>]> {
        (self.previous == Previous::Needed).then(|| self.results(group, states, arena, task))
    }

    #[inline]
    fn row<'a>(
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
