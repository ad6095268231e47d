//! The largest values.

use freshet_types::{Arena, Field, SqlType, Value};

use super::{Accumulator, Input, items};
use crate::error::Eval;
use crate::output::array;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("TOPK")
            .describe(
                "The `k` largest values that are not NULL, largest first. With `others`, each element is a struct: \
                 `sort_col` is the value, and `col0`, `col1` and so on are the `others` of its row.",
            )
            .example_over("4, 9, NULL, 9, 2", "TOPK(x, 3)", "ARRAY[9, 9, 4]")
            .example_over("'ash', 'rowan'", "TOPK(LEN(x), x, 1)", "ARRAY[STRUCT(`sort_col` := 5, `col0` := 'rowan')]")
            .accumulator("value P, const k INT -> ARRAY<P>", |setup| {
                Ok(Box::new(Top { k: setup.count(0)?, is_distinct: false }))
            })
            .accumulator("value P, others ANY..., const k INT -> ARRAY<STRUCT<sort_col P, col0 ANY>>", |setup| {
                Ok(Box::new(Top { k: setup.count(0)?, is_distinct: false }))
            })
            .returning(ranked_rows),
        aggregate("TOPKDISTINCT")
            .describe("The `k` largest distinct values that are not NULL, largest first.")
            .example_over("4, 9, NULL, 9, 2", "TOPKDISTINCT(x, 3)", "ARRAY[9, 4, 2]")
            .accumulator("value P, const k INT -> ARRAY<P>", |setup| {
                Ok(Box::new(Top { k: setup.count(0)?, is_distinct: true }))
            }),
    ]
}

fn ranked_rows(arguments: &[SqlType]) -> SqlType {
    let names = ["sort_col".to_owned()].into_iter().chain((0..).map(|index| format!("col{index}")));
    let fields = names.zip(&arguments[..arguments.len() - 1]).map(|(name, ty)| Field::new(name, ty.clone()));
    SqlType::array(SqlType::Struct(fields.collect()))
}

/// The state is the result. Of equal values, the one that came first stays ahead.
struct Top {
    k: usize,
    is_distinct: bool,
}

fn rank(entry: Value) -> Value {
    if let Value::Struct([first, ..]) = entry { *first } else { entry }
}

impl Accumulator for Top {
    fn initial(&self) -> Value<'static> {
        Value::Array(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let (top, value) = (items(state)?, input.arguments[0]);
        let (ahead, behind) = top.split_at(top.partition_point(|&entry| rank(entry).compare(&value).is_ge()));
        if value.is_null() || ahead.len() >= self.k || (self.is_distinct && ahead.last() == Some(&value)) {
            return Ok(state);
        }
        let entry =
            if input.arguments.len() == 1 { value } else { Value::Struct(arena.alloc_slice_copy(input.arguments)) };
        array(ahead.iter().chain([&entry]).chain(behind).copied().take(self.k), arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let mut all = [items(a)?, items(b)?].concat();
        all.sort_by(|&a, &b| rank(b).compare(&rank(a)));
        all.dedup_by(|a, b| self.is_distinct && a == b);
        array(all.into_iter().take(self.k), arena)
    }
}
