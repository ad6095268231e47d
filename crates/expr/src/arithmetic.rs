//! Arithmetic and comparison of two values that have been brought to one type.

use std::cmp::Ordering;

use freshet_sql::{ArithmeticOp, CompareOp};
use freshet_types::{Arena, Value};

use crate::decimal;
use crate::error::{Eval, EvalError};

/// Whole numbers wrap on overflow, as in Java.
macro_rules! whole {
    ($op:expr, $a:expr, $b:expr) => {
        match $op {
            ArithmeticOp::Add => $a.wrapping_add($b),
            ArithmeticOp::Subtract => $a.wrapping_sub($b),
            ArithmeticOp::Multiply => $a.wrapping_mul($b),
            _ if $b == 0 => return Err(EvalError::new("division by zero")),
            ArithmeticOp::Divide => $a.wrapping_div($b),
            ArithmeticOp::Modulo => $a.wrapping_rem($b),
        }
    };
}

#[inline]
pub(crate) fn apply<'a>(
    op: ArithmeticOp,
    a: Value,
    b: Value,
    quotient_scale: u32,
    arena: &'a Arena,
) -> Eval<Value<'a>> {
    Ok(match (a, b) {
        (Value::Int(a), Value::Int(b)) => Value::Int(whole!(op, a, b)),
        (Value::BigInt(a), Value::BigInt(b)) => Value::BigInt(whole!(op, a, b)),
        (Value::Double(a), Value::Double(b)) => Value::Double(match op {
            ArithmeticOp::Add => a + b,
            ArithmeticOp::Subtract => a - b,
            ArithmeticOp::Multiply => a * b,
            ArithmeticOp::Divide => a / b,
            ArithmeticOp::Modulo => a % b,
        }),
        (Value::Decimal(a), Value::Decimal(b)) => Value::Decimal(decimal::apply(op, a, b, quotient_scale, arena)?),
        _ => return Err(EvalError::NULL_OPERAND),
    })
}

pub(crate) fn negate<'a>(value: Value, arena: &'a Arena) -> Eval<Value<'a>> {
    Ok(match value {
        Value::Int(number) => Value::Int(number.wrapping_neg()),
        Value::BigInt(number) => Value::BigInt(number.wrapping_neg()),
        Value::Double(number) => Value::Double(-number),
        Value::Decimal(number) => Value::Decimal(decimal::negate(number, arena)),
        _ => return Err(EvalError::NULL_OPERAND),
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
