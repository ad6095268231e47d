//! The value that goes with the largest or the smallest of another.

use std::cmp::Ordering;

use freshet_types::{Arena, Value};

use super::{Accumulator, Input};
use crate::error::Eval;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
aggregate("MAX_BY").describe("The `value` of the row with the largest `by` that is not NULL. Of several such rows, the first counts.")
.example_over("'ash', 'rowan', 'elm'", "MAX_BY(x, LEN(x))", "'rowan'")
.accumulator("value T, by P -> T", |_| Ok(Box::new(ByExtreme(Ordering::Greater)))),
aggregate("MIN_BY").describe("The `value` of the row with the smallest `by` that is not NULL. Of several such rows, the first counts.")
.example_over("'ash', 'rowan', 'elm'", "MIN_BY(x, LEN(x))", "'ash'")
.accumulator("value T, by P -> T", |_| Ok(Box::new(ByExtreme(Ordering::Less)))),
]
}

/// The state is NULL, or a struct of the best row's arguments. A new row replaces it when it compares this way.
struct ByExtreme(Ordering);

impl ByExtreme {
    fn replaces(&self, state: Value, by: &Value) -> bool {
        !by.is_null() && !matches!(state, Value::Struct([_, best]) if by.compare(best) != self.0)
    }
}

impl Accumulator for ByExtreme {
    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(if self.replaces(state, &input.arguments[1]) {
            Value::Struct(arena.alloc_slice_copy(input.arguments))
        } else {
            state
        })
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(if matches!(b, Value::Struct([_, by]) if self.replaces(a, by)) { b } else { a })
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(if let Value::Struct([value, _]) = state { *value } else { Value::Null })
    }
}
