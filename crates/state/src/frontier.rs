//! Spares a store the disk reads for keys that cannot be there.

use fastbloom::BloomFilter;
use foldhash::fast::RandomState;

use crate::{Result, StoredEntries};

const FIRST_FILTER_KEYS: usize = 4096;
/// Each filter then mistakes about one new key in fifty for an evicted one.
const BITS_FOR_A_KEY: usize = 8;
const HASHES: u32 = 4;

/// Knows which keys may be on disk and not in the cache.
#[derive(Default)]
pub(crate) struct Frontier {
    /// Any key up to this may. Windowed keys begin with a time, so new ones lie above. `None` if any key at all may.
    last_unknown: Option<Vec<u8>>,
    last_evicted: Vec<u8>,
    /// The keys above `last_unknown` that have been evicted. Each filter is twice as large as the one before.
    filters: Vec<BloomFilter<RandomState>>,
    /// For keys, in the last filter.
    room: usize,
}

impl Frontier {
    /// For a store whose cache is empty.
    pub fn find(stored: &StoredEntries) -> Result<Frontier> {
        Ok(Frontier { last_unknown: Some(stored.last_key()?.unwrap_or_default()), ..Frontier::default() })
    }

    #[inline]
    pub fn may_hide(&self, key: &[u8]) -> bool {
        self.is_unknown(key)
            || (*key <= *self.last_evicted && self.filters.iter().rev().any(|filter| filter.contains(key)))
    }

    #[inline]
    fn is_unknown(&self, key: &[u8]) -> bool {
        self.last_unknown.as_deref().is_none_or(|last| key <= last)
    }

    pub fn note_evicted(&mut self, key: &[u8]) {
        if self.is_unknown(key) {
            return;
        }
        if *key > *self.last_evicted {
            key.clone_into(&mut self.last_evicted);
        }
        if self.room == 0 {
            self.room = FIRST_FILTER_KEYS << self.filters.len();
            let sized = BloomFilter::with_num_bits(self.room * BITS_FOR_A_KEY);
            self.filters.push(sized.hasher(RandomState::default()).hashes(HASHES));
        }
        let was_there = self.filters.last_mut().expect("one has room").insert(key);
        self.room -= usize::from(!was_there);
    }

    /// If the filters take more than `bytes`, it drops them, and any key up to the last evicted one may be on disk.
    pub fn keep_within(&mut self, bytes: usize) {
        if self.bytes() > bytes {
            *self = Frontier { last_unknown: Some(std::mem::take(&mut self.last_evicted)), ..Frontier::default() };
        }
    }

    pub fn bytes(&self) -> usize {
        self.filters.iter().map(|filter| filter.num_bits() / 8).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_evicted_key_is_always_looked_for_and_most_others_only_once_the_filters_are_dropped() {
        let mut frontier = Frontier { last_unknown: Some(100u32.to_be_bytes().to_vec()), ..Frontier::default() };
        let (evicted, new) = ((0..100_000u32).step_by(2), (101..99_998u32).step_by(2));
        evicted.clone().for_each(|key| frontier.note_evicted(&key.to_be_bytes()));
        let looked_for = |frontier: &Frontier, keys: &mut dyn Iterator<Item = u32>| {
            keys.filter(|key| frontier.may_hide(&key.to_be_bytes())).count()
        };

        frontier.keep_within(frontier.bytes());
        assert_eq!(looked_for(&frontier, &mut evicted.clone().chain([99])), 50_001);
        assert!(looked_for(&frontier, &mut new.clone()) < 7_500);

        frontier.keep_within(frontier.bytes() - 1);
        assert_eq!((looked_for(&frontier, &mut evicted.clone()), frontier.bytes()), (50_000, 0));
        assert_eq!(looked_for(&frontier, &mut new.clone()), new.count());
        assert_eq!(looked_for(&frontier, &mut (100_000..110_000)), 0);
    }
}
