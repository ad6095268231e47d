//! Sums and averages. A state holds any total, and only a result must fit its type.

use freshet_sql::{ArithmeticOp, Result};
use freshet_types::{Arena, Decimal, SqlType, Value};

use super::exact_sum::ExactSum;
use super::{Accumulator, Input, RunsOn, Setup, corrupt};
use crate::decimal::{self, Shape};
use crate::error::{Eval, EvalError};
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("SUM")
            .describe(
                "The sum of the values that are not NULL, or 0 if there are none. While a sum does not fit its type, \
                 it is NULL and is counted as a failed expression. In a pull query's own aggregation the type is \
                 wider: BIGINT for INT, and a DECIMAL with 19 more digits for BIGINT and DECIMAL.",
            )
            .example_over("4, NULL, 9", "SUM(x)", "13")
            .accumulators(&["INT", "BIGINT", "DECIMAL", "DOUBLE"], "value # -> #", Sum::make)
            .retracts(),
        aggregate("SUM_LIST")
            .describe("The `SUM` of the elements of all the arrays.")
            .example_over("ARRAY[4, NULL], ARRAY[9, 1]", "SUM_LIST(x)", "14")
            .accumulators(&["INT", "BIGINT", "DOUBLE"], "values ARRAY<#> -> #", Sum::make)
            .retracts(),
        aggregate("AVG")
            .describe("The mean of the values that are not NULL, or NULL if there are none.")
            .example_over("4, NULL, 9", "AVG(x)", "6.5")
            .accumulators(&["INT", "BIGINT"], "value # -> DOUBLE", |setup| {
                Ok(Box::new(Average(&[Value::BigInt(0), Value::BigInt(0)], Adder::of(setup))))
            })
            .accumulator("value DOUBLE -> DOUBLE", |setup| {
                Ok(Box::new(Average(&[Value::Double(0.0), Value::BigInt(0)], Adder::of(setup))))
            })
            .retracts(),
    ]
}

/// A type that holds the sum of any number of values of type `ty`.
pub(super) fn wider(ty: &SqlType) -> SqlType {
    const DIGITS_OF_A_COUNT: u32 = 19;
    match (ty, Shape::of(ty)) {
        (SqlType::Int, _) => SqlType::BigInt,
        (_, Some(shape)) => Shape { precision: shape.precision + DIGITS_OF_A_COUNT, ..shape }.ty(),
        (_, None) => ty.clone(),
    }
}

/// The total of exact numbers is a whole number while it fits 64 bits, and otherwise a decimal.
fn exact(total: Value<'_>) -> Option<Decimal<'_>> {
    match total {
        Value::Int(number) => Some(Decimal::new(number.into(), 0)),
        Value::BigInt(number) => Some(Decimal::new(number, 0)),
        Value::Decimal(number) => Some(number),
        _ => None,
    }
}

/// Adds to a total.
#[derive(Clone, Copy)]
struct Adder {
    rounds_doubles: bool,
}

impl Adder {
    fn of(setup: &Setup) -> Adder {
        Adder { rounds_doubles: matches!(setup.options.runs_on, RunsOn::Stream | RunsOn::Pull) }
    }

    /// A `weight` of 1 adds `value`, and -1 takes it back.
    #[inline]
    fn add<'a>(self, total: Value<'a>, value: Value<'a>, weight: i64, arena: &'a Arena) -> Eval<Value<'a>> {
        let small = |total: i64, value: i64| total.checked_add(value.checked_mul(weight)?).map(Value::BigInt);
        let sum = match (total, value) {
            (_, Value::Null) => Some(total),
            (Value::BigInt(total), Value::Int(value)) => small(total, value.into()),
            (Value::BigInt(total), Value::BigInt(value)) => small(total, value),
            (Value::Double(total), Value::Double(value)) if self.rounds_doubles => {
                Some(total + value * weight as f64).filter(|sum| sum.is_finite()).map(Value::Double)
            }
            _ => None,
        };
        sum.map_or_else(|| self.add_wide(total, value, weight, arena), Ok)
    }

    fn add_wide<'a>(self, total: Value<'a>, value: Value<'a>, weight: i64, arena: &'a Arena) -> Eval<Value<'a>> {
        match value {
            Value::Array(values) => {
                values.iter().try_fold(total, |total, &value| self.add(total, value, weight, arena))
            }
            Value::Double(value) => {
                let mut sum = ExactSum::read(total, arena)?;
                sum.add(value, weight);
                Ok(sum.write())
            }
            _ => {
                let (total, value) = exact(total).zip(exact(value)).ok_or_else(corrupt)?;
                let op = if weight < 0 { ArithmeticOp::Subtract } else { ArithmeticOp::Add };
                let sum = decimal::apply(op, total, value, 0, arena)?;
                Ok(sum.small().filter(|_| sum.scale() == 0).map_or(Value::Decimal(sum), Value::BigInt))
            }
        }
    }

    fn merge<'a>(self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        if !matches!(b, Value::Array(_) | Value::Struct(_)) {
            return self.add(a, b, 1, arena);
        }
        let mut sum = ExactSum::read(a, arena)?;
        sum.merge(&ExactSum::read(b, arena)?);
        Ok(sum.write())
    }
}

fn divided(total: Value, divisor: i64, arena: &Arena) -> Eval<Value<'static>> {
    let quotient = match total {
        Value::BigInt(total) => Some(total as f64 / divisor as f64),
        Value::Decimal(total) => Some(decimal::to_double(total) / divisor as f64),
        Value::Double(total) => Some(total / divisor as f64),
        _ => ExactSum::read(total, arena)?.divided_by(divisor as f64),
    };
    quotient.map(Value::Double).ok_or_else(|| EvalError::out_of_range("the sum", SqlType::Double))
}

/// The state is the total. This is the type of the result.
struct Sum(SqlType, Adder);

impl Sum {
    fn make(setup: &Setup) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sum(setup.result.clone(), Adder::of(setup))))
    }
}

impl Accumulator for Sum {
    fn initial(&self) -> Value<'static> {
        if self.0 == SqlType::Double { Value::Double(0.0) } else { Value::BigInt(0) }
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.1.add(state, input.arguments[0], 1, arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        self.1.add(state, arguments[0], -1, arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.1.merge(a, b, arena)
    }

    fn result<'a>(&self, state: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let Some(total) = exact(state) else { return divided(state, 1, arena) };
        let result = match self.0 {
            SqlType::Decimal { precision, scale } => {
                return Shape { precision, scale }.fit(total, arena).map(Value::Decimal);
            }
            SqlType::Int => total.small().and_then(|total| total.try_into().ok()).map(Value::Int),
            _ => total.small().map(Value::BigInt),
        };
        result.ok_or_else(|| EvalError::out_of_range(total, &self.0))
    }
}

/// The state is a struct of the total and the count, which start as these.
struct Average(&'static [Value<'static>], Adder);

impl Average {
    fn read(state: Value<'_>) -> Eval<(Value<'_>, i64)> {
        if let Value::Struct(&[total, Value::BigInt(count)]) = state { Ok((total, count)) } else { Err(corrupt()) }
    }

    fn write<'a>(total: Value<'a>, count: i64, arena: &'a Arena) -> Value<'a> {
        Value::Struct(arena.alloc([total, Value::BigInt(count)]))
    }

    fn change<'a>(&self, state: Value<'a>, value: Value<'a>, weight: i64, arena: &'a Arena) -> Eval<Value<'a>> {
        if value.is_null() {
            return Ok(state);
        }
        let (total, count) = Average::read(state)?;
        Ok(Average::write(self.1.add(total, value, weight, arena)?, count + weight, arena))
    }
}

impl Accumulator for Average {
    fn initial(&self) -> Value<'static> {
        Value::Struct(self.0)
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.change(state, input.arguments[0], 1, arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        self.change(state, arguments[0], -1, arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let ((a, a_count), (b, b_count)) = (Average::read(a)?, Average::read(b)?);
        Ok(Average::write(self.1.merge(a, b, arena)?, a_count + b_count, arena))
    }

    fn result<'a>(&self, state: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        match Average::read(state)? {
            (_, 0) => Ok(Value::Null),
            (total, count) => divided(total, count, arena),
        }
    }
}
