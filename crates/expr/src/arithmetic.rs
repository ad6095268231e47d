//! Arithmetic and comparison of two values that have been brought to one type.

use std::cmp::Ordering;
use std::fmt::Debug;

use freshet_sql::{ArithmeticOp, CompareOp};
use freshet_types::{Arena, Value};

use crate::decimal;
use crate::error::{Eval, EvalError};

/// `None` when the result does not fit, or the divisor is zero.
macro_rules! whole {
    ($op:expr, $a:expr, $b:expr) => {
        match $op {
            ArithmeticOp::Add => $a.checked_add($b),
            ArithmeticOp::Subtract => $a.checked_sub($b),
            ArithmeticOp::Multiply => $a.checked_mul($b),
            ArithmeticOp::Divide => $a.checked_div($b),
            // The remainder of the least number by -1 is 0, though their quotient does not fit.
            ArithmeticOp::Modulo => ($b != 0).then(|| $a.wrapping_rem($b)),
        }
    };
}

/// NULL if an operand is.
#[inline]
pub(crate) fn apply<'a>(
    op: ArithmeticOp,
    a: Value,
    b: Value,
    quotient_scale: u32,
    arena: &'a Arena,
) -> Eval<Value<'a>> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => whole!(op, a, b).map(Value::Int).ok_or_else(|| failure(a, op, b, "INTEGER")),
        (Value::BigInt(a), Value::BigInt(b)) => {
            whole!(op, a, b).map(Value::BigInt).ok_or_else(|| failure(a, op, b, "BIGINT"))
        }
        (Value::Double(a), Value::Double(b)) => real(op, a, b).map(Value::Double),
        (Value::Decimal(a), Value::Decimal(b)) => decimal::apply(op, a, b, quotient_scale, arena).map(Value::Decimal),
        _ => Ok(Value::Null),
    }
}

/// NaN and the infinities pass through, but arithmetic on ordinary numbers never makes one.
#[inline]
fn real(op: ArithmeticOp, a: f64, b: f64) -> Eval<f64> {
    let result = match op {
        ArithmeticOp::Add => a + b,
        ArithmeticOp::Subtract => a - b,
        ArithmeticOp::Multiply => a * b,
        ArithmeticOp::Divide => a / b,
        ArithmeticOp::Modulo => a % b,
    };
    match result.is_finite() || !a.is_finite() || !b.is_finite() {
        true => Ok(result),
        false => Err(failure(a, op, b, "DOUBLE")),
    }
}

#[cold]
fn failure<T: Debug + Default + PartialEq>(a: T, op: ArithmeticOp, b: T, ty: &str) -> EvalError {
    match b == T::default() {
        true => EvalError::new("division by zero"),
        false => EvalError::out_of_range(format_args!("{a:?} {op} {b:?}"), ty),
    }
}

pub(crate) fn negate<'a>(value: Value, arena: &'a Arena) -> Eval<Value<'a>> {
    Ok(match value {
        Value::Int(i32::MIN) => return Err(EvalError::out_of_range(i32::MIN.unsigned_abs(), "INTEGER")),
        Value::BigInt(i64::MIN) => return Err(EvalError::out_of_range(i64::MIN.unsigned_abs(), "BIGINT")),
        Value::Int(number) => Value::Int(-number),
        Value::BigInt(number) => Value::BigInt(-number),
        Value::Double(number) => Value::Double(-number),
        Value::Decimal(number) => Value::Decimal(decimal::negate(number, arena)),
        _ => Value::Null,
    })
}

/// As in ksqlDB, a comparison with NULL is false, never NULL.
#[inline]
pub(crate) fn compare(op: CompareOp, a: &Value, b: &Value) -> bool {
    let is_equality = !matches!(op, CompareOp::Lt | CompareOp::LtEq | CompareOp::Gt | CompareOp::GtEq);
    let equal_or_unordered = |equal: bool| equal.then_some(Ordering::Equal);
    let order = match (*a, *b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(&b)),
        (Value::BigInt(a), Value::BigInt(b)) => Some(a.cmp(&b)),
        (Value::Double(a), Value::Double(b)) => a.partial_cmp(&b),
        (Value::String(a), Value::String(b)) if is_equality => equal_or_unordered(a == b),
        (Value::Null, _) | (_, Value::Null) => {
            return match op {
                CompareOp::IsDistinctFrom => a.is_null() != b.is_null(),
                CompareOp::IsNotDistinctFrom => a.is_null() == b.is_null(),
                _ => false,
            };
        }
        (Value::Array(_) | Value::Map(_) | Value::Struct(_), _) => equal_or_unordered(a == b),
        _ => Some(a.compare(b)),
    };
    match op {
        CompareOp::Eq | CompareOp::IsNotDistinctFrom => order == Some(Ordering::Equal),
        CompareOp::NotEq | CompareOp::IsDistinctFrom => order != Some(Ordering::Equal),
        CompareOp::Lt => order.is_some_and(Ordering::is_lt),
        CompareOp::LtEq => order.is_some_and(Ordering::is_le),
        CompareOp::Gt => order.is_some_and(Ordering::is_gt),
        CompareOp::GtEq => order.is_some_and(Ordering::is_ge),
    }
}
