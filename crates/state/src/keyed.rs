//! A store read by whole key, behind a write-back cache.

use crate::frontier::Frontier;
use crate::index::{Index, KeyHash};
use crate::purge::Purge;
use crate::{Result, StoredEntries};

/// What the cache spends on an entry beside its bytes.
const ENTRY_OVERHEAD: usize = size_of::<Entry>() + Index::ENTRY_BYTES + 8;

pub struct KeyedStore {
    stored: StoredEntries,
    index: Index,
    entries: Vec<Entry>,
    changed: Vec<u32>,
    cached_bytes: usize,
    changed_bytes: usize,
    frontier: Frontier,
    scratch: Vec<u8>,
    purge: Purge,
}

/// A loaded key. It stays valid until the state is saved.
#[derive(Clone, Copy)]
pub struct Slot(u32);

struct Entry {
    /// The key and then the value, so that an update reuses the allocation.
    bytes: Vec<u8>,
    key_length: u32,
    present: bool,
    changed: bool,
    used_since_eviction: bool,
}

impl Entry {
    fn new(key: &[u8], value: Option<&[u8]>) -> Entry {
        let mut bytes = Vec::with_capacity(key.len() + value.map_or(16, <[u8]>::len));
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value.unwrap_or_default());
        Entry {
            bytes,
            key_length: key.len() as u32,
            present: value.is_some(),
            changed: false,
            used_since_eviction: false,
        }
    }

    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length as usize]
    }

    fn value(&self) -> Option<&[u8]> {
        self.present.then(|| &self.bytes[self.key_length as usize..])
    }

    fn size(&self) -> usize {
        self.bytes.capacity() + ENTRY_OVERHEAD
    }
}

impl KeyedStore {
    pub(crate) fn new(stored: StoredEntries) -> KeyedStore {
        let (index, entries, changed, frontier, scratch, purge) = Default::default();
        KeyedStore { stored, index, entries, changed, cached_bytes: 0, changed_bytes: 0, frontier, scratch, purge }
    }

    pub(crate) fn find_frontier(&mut self) -> Result<()> {
        Frontier::find(&self.stored).map(|frontier| self.frontier = frontier)
    }

    /// Finds `key`, present or not, so that reading and then writing it costs one look-up.
    #[inline]
    pub fn load(&mut self, key: &[u8]) -> Result<Slot> {
        let hash = self.index.hash(key);
        if let Some(slot) = self.find(hash, key) {
            return Ok(slot);
        }
        let entry = match self.frontier.may_hide(key) {
            true => self.stored.get_with(key, &mut self.scratch, |value| Entry::new(key, value))?,
            false => Entry::new(key, None),
        };
        Ok(self.insert(hash, entry))
    }

    #[inline]
    pub fn value(&self, slot: Slot) -> Option<&[u8]> {
        self.entries[slot.0 as usize].value()
    }

    /// `None` deletes.
    #[inline]
    pub fn set(&mut self, slot: Slot, value: Option<&[u8]>) {
        let entry = &mut self.entries[slot.0 as usize];
        let capacity = entry.bytes.capacity();
        entry.bytes.truncate(entry.key_length as usize);
        entry.bytes.extend_from_slice(value.unwrap_or_default());
        entry.present = value.is_some();
        self.cached_bytes += entry.bytes.capacity() - capacity;
        if !entry.changed {
            entry.changed = true;
            self.changed.push(slot.0);
            self.changed_bytes += entry.size();
        }
    }

    /// Writes without reading the old value.
    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>) {
        let hash = self.index.hash(key);
        let slot = self.find(hash, key).unwrap_or_else(|| self.insert(hash, Entry::new(key, value)));
        self.set(slot, value);
    }

    /// Deletes up to `limit` saved entries whose keys are below `until`. No such key may be used again.
    pub fn purge(&mut self, until: &[u8], limit: usize) -> Result<()> {
        self.purge.search(&self.stored, until, limit)
    }

    #[inline]
    fn find(&mut self, hash: KeyHash, key: &[u8]) -> Option<Slot> {
        let position = self.index.find(hash, |position| self.entries[position].key() == key)?;
        self.entries[position].used_since_eviction = true;
        Some(Slot(position as u32))
    }

    fn insert(&mut self, hash: KeyHash, entry: Entry) -> Slot {
        let position = self.entries.len();
        self.cached_bytes += entry.size();
        self.entries.push(entry);
        self.index.insert(hash, position);
        Slot(position as u32)
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let changed = self.changed.iter().map(|&position| &self.entries[position as usize]);
        changed.map(|entry| (entry.key(), entry.value())).chain(self.purge.keys().map(|key| (key, None)))
    }

    /// Sorted keys go into RocksDB's write buffer faster.
    pub(crate) fn sort_changes(&mut self) {
        self.changed.sort_unstable_by_key(|&position| self.entries[position as usize].key());
    }

    pub(crate) fn mark_saved(&mut self) {
        self.changed.drain(..).for_each(|position| self.entries[position as usize].changed = false);
        self.purge.mark_saved();
        self.changed_bytes = 0;
    }

    /// Forgets the entries that were not used again since the last eviction. Call only when all are saved.
    pub(crate) fn evict(&mut self) {
        self.changed = Vec::new();
        let before = self.cached_bytes;
        self.index.retain(&mut self.entries, |entry| {
            let is_kept = entry.present && std::mem::take(&mut entry.used_since_eviction);
            if entry.present && !is_kept {
                self.frontier.note_evicted(entry.key());
            }
            self.cached_bytes -= if is_kept { 0 } else { entry.size() };
            is_kept
        });
        self.frontier.keep_within(before);
    }

    pub(crate) fn cached_bytes(&self) -> usize {
        self.cached_bytes + self.frontier.bytes()
    }

    pub(crate) fn changed_bytes(&self) -> usize {
        self.changed_bytes + self.purge.bytes()
    }
}
