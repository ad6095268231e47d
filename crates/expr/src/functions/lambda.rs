//! Functions that run a lambda over an array or a map.

use freshet_types::{Arena, Value};

use crate::error::{Eval, EvalError};
use crate::map_order::in_java_order;
use crate::output::{Entries, distinct_entries, try_collect};
use crate::registry::{FunctionInfo, Lambda, scalar, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("FILTER")
            .describe("The elements or entries for which `keep` is true.")
            .example("FILTER(ARRAY[4, 9, 2], x => x > 3)", "ARRAY[4, 9]")
            .example("FILTER(MAP('a' := 4, 'b' := 2), (k, v) => v > 3)", "MAP('a' := 4)")
            .overload(
                "array ARRAY<T>, keep (T) => BOOLEAN -> ARRAY<T>",
                typed!(arena, |items: &[Value], keep: Lambda| filter(items, |item| keep.holds(&[item]), arena)),
            )
            .overload(
                "map MAP<K, V>, keep (K, V) => BOOLEAN -> MAP<K, V>",
                typed!(arena, |entries: &Entries, keep: Lambda| {
                    filter(entries, |(key, value)| keep.holds(&[key, value]), arena)
                }),
            ),
        scalar("REDUCE")
            .describe(
                "Starts from `state`, and replaces it with what `step` gives for each element or entry. A NULL \
                 array or map gives `state`.",
            )
            .example("REDUCE(ARRAY[4, 9, 2], 0, (sum, x) => sum + x)", "15")
            .overload(
                "array ARRAY<T>, state S, step (S, T) => S -> S",
                typed!(|items: Option<&[Value]>, state: Value, step: Lambda| {
                    reduce(items, state, |state, item| step.call(&[state, item]))
                }),
            )
            .overload(
                "map MAP<K, V>, state S, step (S, K, V) => S -> S",
                typed!(arena, |entries: Option<&Entries>, state: Value, step: Lambda| {
                    let entries = entries.map(|entries| in_java_order(entries, arena));
                    reduce(entries, state, |state, (key, value)| step.call(&[state, key, value]))
                }),
            ),
        scalar("TRANSFORM")
            .describe(
                "Each element replaced by what `change` gives, or each entry by a new key and value. New keys must \
                 be distinct.",
            )
            .example("TRANSFORM(ARRAY[4, 9], x => x * 2)", "ARRAY[8, 18]")
            .example("TRANSFORM(MAP('a' := 4), (k, v) => UCASE(k), (k, v) => v + 1)", "MAP('A' := 5)")
            .overload(
                "array ARRAY<T>, change (T) => U -> ARRAY<U>",
                typed!(arena, |items: &[Value], change: Lambda| {
                    Value::Array(try_collect(items.iter().map(|&item| change.call(&[item])), arena)?)
                }),
            )
            .overload(
                "map MAP<K, V>, key (K, V) => T, value (K, V) => U -> MAP<T, U>",
                typed!(arena, |entries: &Entries, key: Lambda, value: Lambda| {
                    let changed = entries.iter().map(|&(k, v)| Ok((key.call(&[k, v])?, value.call(&[k, v])?)));
                    let changed = distinct_entries(try_collect(changed, arena)?, arena);
                    if changed.len() == entries.len() {
                        Ok(changed)
                    } else {
                        Err(EvalError::new("two entries got the same key"))
                    }
                }),
            ),
    ]
}

fn filter<'a, T: Copy>(items: &[T], keep: impl Fn(T) -> Eval<bool>, arena: &'a Arena) -> Eval<&'a [T]> {
    Ok(try_collect(items.iter().filter_map(|&item| keep(item).map(|kept| kept.then_some(item)).transpose()), arena)?)
}

fn reduce<'a, T: Copy>(
    items: Option<&[T]>,
    state: Value<'a>,
    step: impl Fn(Value<'a>, T) -> Eval<Value<'a>>,
) -> Eval<Value<'a>> {
    items.filter(|_| !state.is_null()).into_iter().flatten().copied().try_fold(state, step)
}
