//! Aggregates that keep the values themselves.

use freshet_types::{Arena, ArenaVec, Value};

use super::{Accumulator, Input, corrupt, items};
use crate::error::Eval;
use crate::hash::ValueSet;
use crate::output::{Entries, array};
use crate::registry::{FunctionInfo, aggregate};

const HISTOGRAM_LIMIT: usize = 1_000;

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("COLLECT_LIST")
            .describe(
                "The values in order of arrival, including NULLs. Values past `ksql.functions.collect_list.limit`, if \
                 it is set, are dropped.",
            )
            .example_over("4, NULL, 4", "COLLECT_LIST(x)", "ARRAY[4, NULL, 4]")
            .accumulator("value T -> ARRAY<T>", |setup| {
                Ok(Box::new(List { limit: setup.options.limits.list.unwrap_or(usize::MAX) }))
            })
            .retracts(),
        aggregate("COLLECT_SET")
            .describe(
                "The distinct values in order of arrival, including NULL. Values past \
                 `ksql.functions.collect_set.limit`, if it is set, are dropped.",
            )
            .example_over("4, 9, 4", "COLLECT_SET(x)", "ARRAY[4, 9]")
            .accumulator("value T -> ARRAY<T>", |setup| {
                Ok(Box::new(Set { limit: setup.options.limits.set.unwrap_or(usize::MAX) }))
            }),
        aggregate("HISTOGRAM")
            .describe("How often each value that is not NULL occurs, for the first 1000 distinct values.")
            .example_over("'a', 'b', 'a'", "HISTOGRAM(x)", "MAP('a' := 2, 'b' := 1)")
            .accumulator("value STRING -> MAP<STRING, BIGINT>", |_| Ok(Box::new(Tally::Histogram)))
            .retracts(),
        aggregate("ATTR")
            .describe("The value that all rows of the group share, or NULL if they differ.")
            .example_over("4, 4", "ATTR(x)", "4")
            .example_over("4, 9", "ATTR(x)", "NULL")
            .accumulator("value T -> T", |_| Ok(Box::new(Tally::Shared)))
            .retracts(),
    ]
}

/// The state is the array.
struct List {
    limit: usize,
}

impl Accumulator for List {
    fn initial(&self) -> Value<'static> {
        Value::Array(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        array(items(state)?.iter().chain(input.arguments).copied().take(self.limit), arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        let items = items(state)?;
        let Some(index) = items.iter().rposition(|item| *item == arguments[0]) else { return Ok(state) };
        array(items[..index].iter().chain(&items[index + 1..]).copied(), arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        array(items(a)?.iter().chain(items(b)?).copied().take(self.limit), arena)
    }
}

/// The state is the array.
struct Set {
    limit: usize,
}

impl Accumulator for Set {
    fn initial(&self) -> Value<'static> {
        Value::Array(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        if items(state)?.contains(&input.arguments[0]) {
            Ok(state)
        } else {
            List { limit: self.limit }.add(state, input, arena)
        }
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let distinct = ValueSet::of(&[items(a)?, items(b)?], arena).into_slice();
        Ok(Value::Array(&distinct[..distinct.len().min(self.limit)]))
    }
}

/// The state is a map from each value to its count, which is above zero.
#[derive(PartialEq)]
enum Tally {
    Histogram,
    Shared,
}

impl Tally {
    fn count<'a>(&self, state: Value<'a>, changes: &Entries<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let mut counts = ArenaVec::from_iter_in(entries(state)?.iter().copied(), arena);
        for &(value, change) in changes {
            let is_refused = *self == Tally::Histogram && (value.is_null() || counts.len() >= HISTOGRAM_LIMIT);
            match (counts.iter_mut().find(|(known, _)| *known == value), change) {
                (Some((_, Value::BigInt(count))), Value::BigInt(change)) => *count += change,
                (None, _) if is_refused => {}
                (None, _) => counts.push((value, change)),
                _ => return Err(corrupt()),
            }
        }
        counts.retain(|(_, count)| matches!(count, Value::BigInt(1..)));
        Ok(Value::Map(counts.into_bump_slice()))
    }
}

fn entries(state: Value<'_>) -> Eval<&Entries<'_>> {
    if let Value::Map(entries) = state { Ok(entries) } else { Err(corrupt()) }
}

impl Accumulator for Tally {
    fn initial(&self) -> Value<'static> {
        Value::Map(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.count(state, &[(input.arguments[0], Value::BigInt(1))], arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        self.count(state, &[(arguments[0], Value::BigInt(-1))], arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.count(a, entries(b)?, arena)
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(match (self, entries(state)?) {
            (Tally::Histogram, _) => state,
            (Tally::Shared, [(only, _)]) => *only,
            (Tally::Shared, _) => Value::Null,
        })
    }
}
