//! A store read by key range: unsaved changes laid over the entries on disk.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::{Result, Scan, StoredEntries, Visitor};

const ENTRY_OVERHEAD: usize = 96;

pub struct OrderedStore {
    stored: StoredEntries,
    changed: BTreeMap<Box<[u8]>, Change>,
    changed_bytes: usize,
    purged_until: Vec<u8>,
}

struct Change {
    value: Option<Box<[u8]>>,
    /// The key is not on disk, so deleting it again needs no tombstone.
    unsaved_key: bool,
}

impl OrderedStore {
    pub(crate) fn new(stored: StoredEntries) -> OrderedStore {
        OrderedStore { stored, changed: BTreeMap::new(), changed_bytes: 0, purged_until: Vec::new() }
    }

    /// Writes a key that the caller knows to be absent.
    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        self.write(key, Some(value), true);
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.write(key, Some(value), false);
    }

    pub fn delete(&mut self, key: &[u8]) {
        if self.changed.get(key).is_some_and(|change| change.unsaved_key) {
            self.changed.remove(key);
        } else {
            self.write(key, None, false);
        }
    }

    fn write(&mut self, key: &[u8], value: Option<&[u8]>, unsaved_key: bool) {
        self.changed_bytes += key.len() + value.map_or(0, <[u8]>::len) + ENTRY_OVERHEAD;
        self.changed.entry(key.into()).or_insert(Change { value: None, unsaved_key }).value = value.map(Box::from);
    }

    /// Deletes up to `limit` saved entries whose keys are below `until`. No such key may be written again.
    pub fn purge(&mut self, until: &[u8], limit: usize) -> Result<()> {
        for key in self.stored.next_to_purge(&mut self.purged_until, until, limit)? {
            self.delete(&key);
        }
        Ok(())
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.changed.iter().map(|(key, change)| (&**key, change.value.as_deref()))
    }

    pub(crate) fn mark_saved(&mut self) {
        self.changed.clear();
        self.changed_bytes = 0;
    }

    pub(crate) fn changed_bytes(&self) -> usize {
        if self.changed.is_empty() { 0 } else { self.changed_bytes }
    }
}

impl Scan for OrderedStore {
    fn scan(&self, from: &[u8], until: &[u8], visit: Visitor) -> Result<()> {
        let end = match until {
            [] => Bound::Unbounded,
            _ if until <= from => return Ok(()),
            _ => Bound::Excluded(until),
        };
        let mut changed = self.changed.range::<[u8], _>((Bound::Included(from), end)).peekable();
        let mut cursor = self.stored.cursor(from, until);
        loop {
            let stored = cursor.entry()?;
            let change = changed.next_if(|(key, _)| stored.is_none_or(|(stored_key, _)| ***key <= *stored_key));
            let (key, value) = match (change, stored) {
                (Some((key, change)), _) => (&**key, change.value.as_deref()),
                (None, Some((key, value))) => (key, Some(value)),
                (None, None) => return Ok(()),
            };
            if value.is_some_and(|value| visit(key, value).is_break()) {
                return Ok(());
            }
            if stored.is_some_and(|(stored_key, _)| stored_key == key) {
                cursor.advance();
            }
        }
    }
}
