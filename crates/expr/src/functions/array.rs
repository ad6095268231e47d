//! Arrays.

use freshet_types::{Arena, SqlType, Value};

use crate::cast::write_text;
use crate::error::{Eval, EvalError};
use crate::hash::ValueSet;
use crate::output::{Text, array, check_size, collect};
use crate::registry::{FunctionInfo, WithType, scalar, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("ARRAY_CONCAT")
            .describe(
                "The elements of `left` and then those of `right`. If one array is NULL, the result is the other \
                 array.",
            )
            .example("ARRAY_CONCAT(ARRAY[1, 2], ARRAY[2])", "ARRAY[1, 2, 2]")
            .overload(
                "left ARRAY<T>, right ARRAY<T> -> ARRAY<T>",
                typed!(arena, |left: Option<&[Value]>, right: Option<&[Value]>| {
                    left.or(right).map(|_| array(left.into_iter().chain(right).flatten().copied(), arena))
                }),
            ),
        scalar("ARRAY_CONTAINS")
            .describe("Whether `array` has an element equal to `value`, which may be NULL. False for a NULL array.")
            .example("ARRAY_CONTAINS(ARRAY['ash', 'elm'], 'elm')", "TRUE")
            .overload(
                "array ARRAY<T>, value T -> BOOLEAN",
                typed!(|items: Option<&[Value]>, value: Value| items.is_some_and(|items| items.contains(&value))),
            ),
        scalar("ARRAY_DISTINCT")
            .describe("Each element once, in order of first appearance.")
            .example("ARRAY_DISTINCT(ARRAY[7, 4, 7])", "ARRAY[7, 4]")
            .overload(
                "array ARRAY<T> -> ARRAY<T>",
                typed!(arena, |items: &[Value]| ValueSet::of(&[items], arena).into_slice()),
            ),
        scalar("ARRAY_EXCEPT")
            .describe("The distinct elements of `left` that are not in `right`.")
            .example("ARRAY_EXCEPT(ARRAY[7, 4, 7, 9], ARRAY[4])", "ARRAY[7, 9]")
            .overload(
                "left ARRAY<T>, right ARRAY<T> -> ARRAY<T>",
                typed!(arena, |left: &[Value], right: &[Value]| {
                    let right = ValueSet::of(&[right], arena);
                    distinct_where(left, |item| !right.contains(item), arena)
                }),
            ),
        scalar("ARRAY_INTERSECT")
            .describe("The distinct elements of `left` that are also in `right`.")
            .example("ARRAY_INTERSECT(ARRAY[7, 4, 7, 9], ARRAY[9, 7])", "ARRAY[7, 9]")
            .overload(
                "left ARRAY<T>, right ARRAY<T> -> ARRAY<T>",
                typed!(arena, |left: &[Value], right: &[Value]| {
                    let right = ValueSet::of(&[right], arena);
                    distinct_where(left, |item| right.contains(item), arena)
                }),
            ),
        scalar("ARRAY_JOIN")
            .describe(
                "The elements as text, with `delimiter` between them. A NULL element is `null`, and a NULL \
                 delimiter is empty.",
            )
            .example("ARRAY_JOIN(ARRAY[1, NULL, 3], '-')", "'1-null-3'")
            .overload(
                "array ARRAY<P>, delimiter STRING = ',' -> STRING",
                typed!(arena, |items: WithType, delimiter: Option<&str>| {
                    join(items, delimiter.unwrap_or(""), arena)
                }),
            ),
        scalar("ARRAY_LENGTH")
            .describe("The number of elements.")
            .example("ARRAY_LENGTH(ARRAY['ash', NULL])", "2")
            .overload("array ARRAY<T> -> INT", typed!(|items: &[Value]| items.len() as i32)),
        scalar("ARRAY_MAX")
            .describe("The largest element that is not NULL.")
            .example("ARRAY_MAX(ARRAY[4, NULL, 9])", "9")
            .overload("array ARRAY<P> -> P", typed!(|items: &[Value]| present(items).max_by(Value::compare))),
        scalar("ARRAY_MIN")
            .describe("The smallest element that is not NULL.")
            .example("ARRAY_MIN(ARRAY[4, NULL, 9])", "4")
            .overload("array ARRAY<P> -> P", typed!(|items: &[Value]| present(items).min_by(Value::compare))),
        scalar("ARRAY_REMOVE")
            .describe("The array without the elements equal to `value`, which may be NULL.")
            .example("ARRAY_REMOVE(ARRAY[7, 4, 7], 7)", "ARRAY[4]")
            .overload(
                "array ARRAY<T>, value T -> ARRAY<T>",
                typed!(arena, |items: &[Value], value: Value| {
                    array(items.iter().copied().filter(|item| *item != value), arena)
                }),
            ),
        scalar("ARRAY_SORT")
            .describe("The elements in `'ASC'` or `'DESC'` order, with NULLs last.")
            .example("ARRAY_SORT(ARRAY[4, NULL, 9], 'DESC')", "ARRAY[9, 4, NULL]")
            .overload(
                "array ARRAY<P>, order STRING = 'ASC' -> ARRAY<P>",
                typed!(arena, |items: &[Value], order: &str| sort(items, order, arena)),
            ),
        scalar("ARRAY_UNION")
            .describe("The distinct elements of both arrays, in order of first appearance.")
            .example("ARRAY_UNION(ARRAY[7, 4, 7], ARRAY[9, 4])", "ARRAY[7, 4, 9]")
            .overload(
                "left ARRAY<T>, right ARRAY<T> -> ARRAY<T>",
                typed!(arena, |left: &[Value], right: &[Value]| {
                    check_size::<Value>(left.len() + right.len())
                        .map(|_| ValueSet::of(&[left, right], arena).into_slice())
                }),
            ),
        scalar("GENERATE_SERIES")
            .describe("The numbers from `start` to `end`, inclusive. Without a `step`, it counts by one towards `end`.")
            .example("GENERATE_SERIES(2, 9, 3)", "ARRAY[2, 5, 8]")
            .overloads(
                &["INT", "BIGINT"],
                "start #, end # -> ARRAY<#>",
                typed!(arena, |start: Value, end: Value| {
                    series(start, end, if end.compare(&start).is_lt() { -1 } else { 1 }, arena)
                }),
            )
            .overloads(
                &["INT", "BIGINT"],
                "start #, end #, step INT -> ARRAY<#>",
                typed!(arena, |start: Value, end: Value, step: i32| series(start, end, step, arena)),
            ),
        scalar("SLICE")
            .describe(
                "The elements at positions `from` to `to`, inclusive. A NULL `from` means the first element, and a \
                 NULL `to` the last. A position outside the array gives NULL.",
            )
            .example("SLICE(ARRAY[5, 6, 7, 8], 2, 3)", "ARRAY[6, 7]")
            .overload(
                "array ARRAY<T>, from INT, to INT -> ARRAY<T>",
                typed!(|items: &[Value], from: Option<i32>, to: Option<i32>| slice(items, from, to)),
            ),
    ]
}

pub(super) fn present<'a>(items: &[Value<'a>]) -> impl Iterator<Item = Value<'a>> {
    items.iter().copied().filter(|item| !item.is_null())
}

fn distinct_where<'a>(items: &[Value<'a>], keep: impl Fn(&Value) -> bool, arena: &'a Arena) -> Eval<Value<'a>> {
    array(ValueSet::of(&[items], arena).into_slice().iter().copied().filter(keep), arena)
}

fn join<'a>(items: WithType, delimiter: &str, arena: &'a Arena) -> Eval<Option<&'a str>> {
    let WithType(Value::Array(items), SqlType::Array(ty)) = items else { return Ok(None) };
    let mut out = Text::new(arena);
    out.list(["", delimiter, ""], items, |out, &item| write_text(out, item, ty))?;
    out.finish().map(Some)
}

fn sort<'a>(items: &[Value<'a>], order: &str, arena: &'a Arena) -> Eval<Value<'a>> {
    let is_any = |words: [&str; 2]| words.iter().any(|word| order.eq_ignore_ascii_case(word));
    let descending = is_any(["DESC", "DESCENDING"]);
    if !descending && !is_any(["ASC", "ASCENDING"]) {
        return Err(EvalError::invalid(order, "ASC or DESC"));
    }
    let sorted = collect(items.iter().copied(), arena)?;
    sorted.sort_unstable_by(|a, b| {
        a.is_null().cmp(&b.is_null()).then_with(|| if descending { b.compare(a) } else { a.compare(b) })
    });
    Ok(Value::Array(sorted))
}

fn series<'a>(start: Value, end: Value, step: i32, arena: &'a Arena) -> Eval<Value<'a>> {
    let (first, last, value): (i128, i128, fn(i128) -> Value<'a>) = match (start, end) {
        (Value::Int(start), Value::Int(end)) => (start.into(), end.into(), |number| Value::Int(number as i32)),
        (Value::BigInt(start), Value::BigInt(end)) => (start.into(), end.into(), |number| Value::BigInt(number as i64)),
        _ => return Ok(Value::Null),
    };
    let step = i128::from(step);
    if step == 0 || (last - first) * step < 0 {
        return Err(EvalError::new(format!("steps of {step} do not lead from {first} to {last}")));
    }
    let count = usize::try_from((last - first) / step + 1).unwrap_or(usize::MAX);
    array((0..count).map(|index| value(first + index as i128 * step)), arena)
}

fn slice<'a>(items: &'a [Value<'a>], from: Option<i32>, to: Option<i32>) -> Option<&'a [Value<'a>]> {
    let start = usize::try_from(from.unwrap_or(1)).ok()?.checked_sub(1)?;
    items.get(start..to.map_or(Ok(items.len()), usize::try_from).ok()?)
}
