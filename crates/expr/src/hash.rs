//! Hashing of values, and a set of them that lives in the arena.

use std::sync::LazyLock;

use freshet_types::{Arena, ArenaVec, Value};

/// Equal values hash alike. `COUNT_DISTINCT` stores these hashes, so the function must never change.
pub(crate) fn hash(value: &Value, seed: u64) -> u64 {
    match *value {
        Value::Null => mix(seed, 0x6e75_6c6c_6e75_6c6c),
        Value::Boolean(flag) => mix(seed, flag.into()),
        Value::Int(number) | Value::Date(number) | Value::Time(number) => mix(seed, number.cast_unsigned().into()),
        Value::BigInt(number) | Value::Timestamp(number) => mix(seed, number.cast_unsigned()),
        Value::Double(number) => mix(seed, if number.is_nan() { u64::MAX } else { number.to_bits() }),
        Value::Decimal(number) => number.with_be_bytes(|bytes| hash_bytes(bytes, seed)),
        Value::String(text) => hash_bytes(text.as_bytes(), seed),
        Value::Bytes(bytes) => hash_bytes(bytes, seed),
        Value::Array(items) | Value::Struct(items) => {
            items.iter().fold(mix(seed, items.len() as u64), |state, item| hash(item, state))
        }
        // A sum, because the order of entries has no meaning.
        Value::Map(entries) => {
            mix(seed, entries.iter().fold(0, |sum, (key, value)| hash(value, hash(key, seed)).wrapping_add(sum)))
        }
    }
}

fn hash_bytes(bytes: &[u8], seed: u64) -> u64 {
    bytes.chunks(8).fold(mix(seed, bytes.len() as u64), |state, chunk| {
        mix(state, chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    })
}

/// One step of SplitMix64.
fn mix(state: u64, word: u64) -> u64 {
    let mut bits = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Random, so that no record can be made to collide.
static SET_SEED: LazyLock<u64> = LazyLock::new(rand::random);

/// Distinct values in order of first appearance. It holds no more than the capacity that it was made with.
pub(crate) struct ValueSet<'a> {
    values: ArenaVec<'a, Value<'a>>,
    /// Indexes into `values`, by open addressing. At most half are used.
    slots: &'a mut [Option<u32>],
}

impl<'a> ValueSet<'a> {
    pub fn with_capacity(capacity: usize, arena: &'a Arena) -> ValueSet<'a> {
        let slots = arena.alloc_slice_fill_copy((capacity * 2).next_power_of_two(), None);
        ValueSet { values: ArenaVec::with_capacity_in(capacity, arena), slots }
    }

    pub fn of(lists: &[&[Value<'a>]], arena: &'a Arena) -> ValueSet<'a> {
        let mut set = ValueSet::with_capacity(lists.iter().map(|list| list.len()).sum(), arena);
        for &value in lists.iter().copied().flatten() {
            set.insert(value);
        }
        set
    }

    fn slot(&self, value: &Value) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = hash(value, *SET_SEED) as usize & mask;
        while self.slots[slot].is_some_and(|index| self.values[index as usize] != *value) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    pub fn contains(&self, value: &Value) -> bool {
        self.slots[self.slot(value)].is_some()
    }

    /// Adds the value, or gives the position of the equal one that is there already.
    pub fn insert(&mut self, value: Value<'a>) -> Option<usize> {
        let slot = self.slot(&value);
        let earlier = self.slots[slot];
        if earlier.is_none() {
            self.slots[slot] = Some(self.values.len() as u32);
            self.values.push(value);
        }
        earlier.map(|index| index as usize)
    }

    pub fn into_slice(self) -> &'a [Value<'a>] {
        self.values.into_bump_slice()
    }
}
