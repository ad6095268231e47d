//! A key of an ordered store with its value, in the one allocation that it has from its write until its eviction.

use std::borrow::Borrow;
use std::cmp::Ordering;

/// Ordered, and equal, by its key alone.
pub(crate) struct Entry {
    bytes: Box<[u8]>,
    key_length: u32,
    pub is_deletion: bool,
    /// Of a change: the key is not on disk, so deleting it again needs no tombstone.
    pub has_unsaved_key: bool,
    lead: Lead,
}

/// A key's first bytes, which spare most comparisons a visit to the rest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lead(u64);

impl Lead {
    /// Padded with zeros, so that it never sorts against the whole key.
    #[inline]
    pub fn of(key: &[u8]) -> Lead {
        let padded = || std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
        Lead(u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded)))
    }
}

impl Entry {
    #[inline]
    pub fn new(key: &[u8], value: Option<&[u8]>) -> Entry {
        Entry {
            bytes: [key, value.unwrap_or_default()].concat().into(),
            key_length: key.len() as u32,
            is_deletion: value.is_none(),
            has_unsaved_key: false,
            lead: Lead::of(key),
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.parts().0
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        (!self.is_deletion).then(|| self.parts().1)
    }

    /// For one that is no deletion.
    #[inline]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(self.key_length as usize)
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of::<Entry>() + 16
    }

    /// `lead` is that of `key`.
    #[inline]
    pub fn compare_to(&self, lead: Lead, key: &[u8]) -> Ordering {
        self.lead.cmp(&lead).then_with(|| self.key().cmp(key))
    }
}

impl Ord for Entry {
    #[inline]
    fn cmp(&self, other: &Entry) -> Ordering {
        self.compare_to(other.lead, other.key())
    }
}

impl PartialOrd for Entry {
    #[inline]
    fn partial_cmp(&self, other: &Entry) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}

impl Borrow<[u8]> for Entry {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self.key()
    }
}
