//! Counts and extremes.

use std::cmp::Ordering;

use freshet_types::{Arena, Value};

use super::{Accumulator, Input, corrupt};
use crate::error::Eval;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("COUNT")
            .describe("The number of rows, or of those where `value` is not NULL.")
            .example_over("4, NULL, 9", "COUNT(*)", "3")
            .example_over("4, NULL, 9", "COUNT(x)", "2")
            .accumulator("-> BIGINT", |_| Ok(Box::new(Count)))
            .accumulator("value ANY -> BIGINT", |_| Ok(Box::new(Count)))
            .retracts(),
        aggregate("MIN")
            .describe("The smallest value that is not NULL.")
            .example_over("4, NULL, 9", "MIN(x)", "4")
            .tallied()
            .accumulator("value P -> P", |_| Ok(Box::new(Extreme(Ordering::Less)))),
        aggregate("MAX")
            .describe("The largest value that is not NULL.")
            .example_over("4, NULL, 9", "MAX(x)", "9")
            .tallied()
            .accumulator("value P -> P", |_| Ok(Box::new(Extreme(Ordering::Greater)))),
    ]
}

/// The state is the count.
struct Count;

fn count_by(step: i64, state: Value, arguments: &[Value]) -> Eval<Value<'static>> {
    let Value::BigInt(count) = state else { return Err(corrupt()) };
    Ok(Value::BigInt(if arguments.iter().any(Value::is_null) { count } else { count + step }))
}

impl Accumulator for Count {
    fn state_is_result(&self) -> bool {
        true
    }

    fn initial(&self) -> Value<'static> {
        Value::BigInt(0)
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, _: &'a Arena) -> Eval<Value<'a>> {
        count_by(1, state, input.arguments)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], _: &'a Arena) -> Eval<Value<'a>> {
        count_by(-1, state, arguments)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        if let Value::BigInt(count) = b { count_by(count, a, &[]) } else { Err(corrupt()) }
    }
}

/// The state is the best value so far. A new one replaces it when it compares this way.
struct Extreme(Ordering);

impl Accumulator for Extreme {
    fn state_is_result(&self) -> bool {
        true
    }

    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.merge(state, input.arguments[0], arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(if a.is_null() || (!b.is_null() && b.compare(&a) == self.0) { b } else { a })
    }
}
