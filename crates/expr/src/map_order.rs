//! The order in which ksqlDB's functions meet a map's entries: that of the buckets of a Java `HashMap`.

use freshet_types::{Arena, Value};

use crate::output::Entries;

/// Entries with keys that are not strings stay as they are.
pub(crate) fn in_java_order<'a>(entries: &Entries<'a>, arena: &'a Arena) -> &'a Entries<'a> {
    // A decoded map has the fewest buckets that its entries fill to at most three quarters.
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two();
    let bucket = |key: Value| {
        let Value::String(text) = key else { return 0 };
        let hash = text.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    };
    let order = arena.alloc_slice_fill_with(entries.len(), |position| (bucket(entries[position].0), position));
    order.sort_unstable();
    arena.alloc_slice_fill_iter(order.iter().map(|&(_, position)| entries[position]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_as_a_java_hash_map_lists_them() {
        let arena = Arena::new();
        let entries = ["one", "two", "three", "four"].map(|key| (Value::String(key), Value::Null));
        let keys: Vec<Value> = in_java_order(&entries, &arena).iter().map(|entry| entry.0).collect();
        assert_eq!(keys, ["two", "three", "four", "one"].map(Value::String));
    }
}
