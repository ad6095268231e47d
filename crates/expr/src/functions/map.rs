//! Maps.

use freshet_types::{Arena, Value};

use crate::error::Eval;
use crate::map_order::in_java_order;
use crate::output::{Entries, array, collect, map};
use crate::registry::{FunctionInfo, scalar, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("AS_MAP")
            .describe(
                "A map of each key to the value at the same position. The longer array's extra elements are dropped.",
            )
            .example("AS_MAP(ARRAY['a', 'b'], ARRAY[4, 9])", "MAP('a' := 4, 'b' := 9)")
            .overload(
                "keys ARRAY<K>, values ARRAY<V> -> MAP<K, V>",
                typed!(arena, |keys: &[Value], values: &[Value]| {
                    map(collect(keys.iter().copied().zip(values.iter().copied()), arena)?, arena)
                }),
            ),
        scalar("ENTRIES")
            .describe("The entries as structs, in order of key if `sorted` is true.")
            .example(
                "ENTRIES(MAP('b' := 9, 'a' := 4), TRUE)",
                "ARRAY[STRUCT(K := 'a', V := 4), STRUCT(K := 'b', V := 9)]",
            )
            .overload(
                "map MAP<K, V>, sorted BOOLEAN -> ARRAY<STRUCT<K K, V V>>",
                typed!(arena, |entries: &Entries, sorted: bool| {
                    let entries = collect(in_java_order(entries, arena).iter().copied(), arena)?;
                    if sorted {
                        entries.sort_unstable_by(|a, b| a.0.compare(&b.0));
                    }
                    as_structs(entries, arena)
                }),
            ),
        scalar("MAP_KEYS")
            .describe("The keys, in no promised order.")
            .example("MAP_KEYS(MAP('a' := 4))", "ARRAY['a']")
            .overload(
                "map MAP<K, V> -> ARRAY<K>",
                typed!(arena, |entries: &Entries| array(
                    in_java_order(entries, arena).iter().map(|entry| entry.0),
                    arena
                )),
            ),
        scalar("MAP_VALUES")
            .describe("The values, in the order of `MAP_KEYS`.")
            .example("MAP_VALUES(MAP('a' := 4))", "ARRAY[4]")
            .overload(
                "map MAP<K, V> -> ARRAY<V>",
                typed!(arena, |entries: &Entries| array(
                    in_java_order(entries, arena).iter().map(|entry| entry.1),
                    arena
                )),
            ),
        scalar("MAP_UNION")
            .describe(
                "The entries of both maps, where those of `right` win. If one map is NULL, the result is the other \
                 map.",
            )
            .example("MAP_UNION(MAP('a' := 4, 'b' := 9), MAP('a' := 2))", "MAP('a' := 2, 'b' := 9)")
            .overload(
                "left MAP<K, V>, right MAP<K, V> -> MAP<K, V>",
                typed!(arena, |left: Option<&Entries>, right: Option<&Entries>| {
                    let both = collect(left.into_iter().chain(right).flatten().copied(), arena)?;
                    left.or(right).map(|_| map(both, arena))
                }),
            ),
    ]
}

fn as_structs<'a>(entries: &Entries<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
    array(entries.iter().map(|&(key, value)| Value::Struct(arena.alloc([key, value]))), arena)
}
