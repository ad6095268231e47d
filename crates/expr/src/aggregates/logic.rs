//! Whether a condition holds for any row, or for all.

use freshet_types::{Arena, Value};

use super::{Accumulator, Input, corrupt};
use crate::error::Eval;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("BOOL_OR")
            .describe("Whether any value is true, or NULL if all are NULL.")
            .example_over("4, NULL, 9", "BOOL_OR(x = 9)", "TRUE")
            .accumulator("value BOOLEAN -> BOOLEAN", |_| Ok(Box::new(DecidedBy(true))))
            .retracts(),
        aggregate("BOOL_AND")
            .describe("Whether every value that is not NULL is true, or NULL if all are NULL.")
            .example_over("4, 9", "BOOL_AND(x = 9)", "FALSE")
            .accumulator("value BOOLEAN -> BOOLEAN", |_| Ok(Box::new(DecidedBy(false))))
            .retracts(),
    ]
}

/// One value of this kind gives the result. The state is a struct of the counts of false and of true values.
struct DecidedBy(bool);

fn counts(state: Value) -> Eval<[i64; 2]> {
    if let Value::Struct(&[Value::BigInt(no), Value::BigInt(yes)]) = state { Ok([no, yes]) } else { Err(corrupt()) }
}

fn count<'a>(state: Value<'a>, value: Value, step: i64, arena: &'a Arena) -> Eval<Value<'a>> {
    let Value::Boolean(holds) = value else { return Ok(state) };
    let mut counts = counts(state)?;
    counts[usize::from(holds)] += step;
    Ok(Value::Struct(arena.alloc(counts.map(Value::BigInt))))
}

impl Accumulator for DecidedBy {
    fn initial(&self) -> Value<'static> {
        Value::Struct(&[Value::BigInt(0), Value::BigInt(0)])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        count(state, input.arguments[0], 1, arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        count(state, arguments[0], -1, arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let [no, yes] = counts(b)?;
        count(count(a, Value::Boolean(false), no, arena)?, Value::Boolean(true), yes, arena)
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(match counts(state)? {
            [0, 0] => Value::Null,
            counts => Value::Boolean((counts[usize::from(self.0)] > 0) == self.0),
        })
    }
}
