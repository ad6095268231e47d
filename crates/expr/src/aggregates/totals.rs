//! Counts, sums, averages and extremes.

use std::cmp::Ordering;

use freshet_sql::{ArithmeticOp, Result};
use freshet_types::{Arena, Decimal, SqlType, Value};

use super::{Accumulator, Input, Setup, corrupt};
use crate::arithmetic;
use crate::decimal::Shape;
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
        aggregate("SUM")
            .describe(
                "The sum of the values that are not NULL, from 0. Whole numbers wrap on overflow, and a decimal \
                 that outgrows its type is an error.",
            )
            .example_over("4, NULL, 9", "SUM(x)", "13")
            .accumulators(&["INT", "BIGINT", "DECIMAL", "DOUBLE"], "value # -> #", Sum::make)
            .retracts(),
        aggregate("SUM_LIST")
            .describe("The sum of the elements of all the arrays.")
            .example_over("ARRAY[4, NULL], ARRAY[9, 1]", "SUM_LIST(x)", "14")
            .accumulators(&["INT", "BIGINT", "DOUBLE"], "values ARRAY<#> -> #", Sum::make)
            .retracts(),
        aggregate("AVG")
            .describe("The mean of the values that are not NULL, or 0 if there are none.")
            .example_over("4, NULL, 9", "AVG(x)", "6.5")
            .accumulators(&["INT", "BIGINT"], "value # -> DOUBLE", |_| {
                Ok(Box::new(Average(&[Value::BigInt(0), Value::BigInt(0)])))
            })
            .accumulator("value DOUBLE -> DOUBLE", |_| Ok(Box::new(Average(&[Value::Double(0.0), Value::BigInt(0)]))))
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
    fn initial(&self) -> Value<'static> {
        Value::BigInt(0)
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, _: &'a Arena) -> Eval<Value<'a>> {
        count_by(1, state, input.arguments)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], _: &'a Arena) -> Eval<Value<'a>> {
        count_by(-1, state, arguments)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        combine(ArithmeticOp::Add, a, b, arena)
    }
}

fn combine<'a>(op: ArithmeticOp, a: Value, b: Value, arena: &'a Arena) -> Eval<Value<'a>> {
    arithmetic::apply(op, a, b, 0, arena).map_err(|_| corrupt())
}

/// The state is the sum, of this type.
struct Sum(SqlType);

impl Sum {
    fn make(setup: &Setup) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sum(setup.result.clone())))
    }

    fn apply<'a>(&self, op: ArithmeticOp, sum: Value<'a>, value: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        match value {
            Value::Null => Ok(sum),
            Value::Array(values) => values.iter().try_fold(sum, |sum, &value| self.apply(op, sum, value, arena)),
            _ => match (combine(op, sum, value, arena)?, Shape::of(&self.0)) {
                (Value::Decimal(sum), Some(shape)) => shape.fit(sum, arena).map(Value::Decimal),
                (sum, _) => Ok(sum),
            },
        }
    }
}

impl Accumulator for Sum {
    fn initial(&self) -> Value<'static> {
        match self.0 {
            SqlType::Int => Value::Int(0),
            SqlType::BigInt => Value::BigInt(0),
            SqlType::Decimal { scale, .. } => Value::Decimal(Decimal::new(0, scale)),
            _ => Value::Double(0.0),
        }
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.apply(ArithmeticOp::Add, state, input.arguments[0], arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        self.apply(ArithmeticOp::Subtract, state, arguments[0], arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.apply(ArithmeticOp::Add, a, b, arena)
    }
}

/// The state is a struct of the sum and the count, which start as these.
struct Average(&'static [Value<'static>]);

impl Average {
    fn apply<'a>(op: ArithmeticOp, state: Value<'a>, other: [Value; 2], arena: &'a Arena) -> Eval<Value<'a>> {
        let Value::Struct(&[sum, count]) = state else { return Err(corrupt()) };
        let addend = match other[0] {
            Value::Null => return Ok(state),
            Value::Int(number) => Value::BigInt(number.into()),
            number => number,
        };
        Ok(Value::Struct(arena.alloc([combine(op, sum, addend, arena)?, combine(op, count, other[1], arena)?])))
    }
}

impl Accumulator for Average {
    fn initial(&self) -> Value<'static> {
        Value::Struct(self.0)
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Average::apply(ArithmeticOp::Add, state, [input.arguments[0], Value::BigInt(1)], arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        Average::apply(ArithmeticOp::Subtract, state, [arguments[0], Value::BigInt(1)], arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let Value::Struct(&[sum, count]) = b else { return Err(corrupt()) };
        Average::apply(ArithmeticOp::Add, a, [sum, count], arena)
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(Value::Double(match state {
            Value::Struct([_, Value::BigInt(0)]) => 0.0,
            Value::Struct(&[Value::BigInt(sum), Value::BigInt(count)]) => sum as f64 / count as f64,
            Value::Struct(&[Value::Double(sum), Value::BigInt(count)]) => sum / count as f64,
            _ => return Err(corrupt()),
        }))
    }
}

/// The state is the best value so far. A new one replaces it when it compares this way.
struct Extreme(Ordering);

impl Accumulator for Extreme {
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
