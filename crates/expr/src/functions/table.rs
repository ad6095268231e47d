//! Functions that give several rows for one.

use freshet_types::{Arena, Value};

use crate::error::Eval;
use crate::output::{array, check_size};
use crate::registry::{FunctionInfo, table, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        table("EXPLODE")
            .describe("One row for each element. A NULL or empty array gives no row.")
            .example("EXPLODE(ARRAY[4, 9])", "ARRAY[4, 9]")
            .overload("array ARRAY<T> -> T", typed!(|items: &[Value]| items)),
        table("CUBE_EXPLODE")
            .describe("One row for each distinct way to replace some of the elements with NULL.")
            .example(
                "CUBE_EXPLODE(ARRAY[4, 9])",
                "ARRAY[ARRAY[NULL, NULL], ARRAY[NULL, 9], ARRAY[4, NULL], ARRAY[4, 9]]",
            )
            .overload("array ARRAY<T> -> ARRAY<T>", typed!(arena, |items: &[Value]| cube(items, arena))),
    ]
}

fn cube<'a>(items: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
    let present = items.iter().filter(|item| !item.is_null()).count() as u32;
    let rows = 2usize.saturating_pow(present);
    check_size::<Value>(rows.saturating_mul(items.len()))?;
    // Each bit of a row's number keeps one element, the first element having the highest bit.
    let row = |number: usize| {
        let mut bit = rows;
        let kept = items.iter().map(|&item| {
            bit >>= u32::from(!item.is_null());
            if number & bit == 0 { Value::Null } else { item }
        });
        Value::Array(arena.alloc_slice_fill_iter(kept))
    };
    array((0..rows).map(row), arena)
}
