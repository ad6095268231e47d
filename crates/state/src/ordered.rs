//! A store read by key range, one group at a time. A group is found by hash, so others do not slow it.

use crate::frontier::Frontier;
use crate::group::{Entries, Usage};
use crate::index::Index;
use crate::purge::Purge;
use crate::{Group, Result, StoredEntries};

pub struct OrderedStore {
    stored: StoredEntries,
    index: Index,
    groups: Vec<Entries>,
    usage: Usage,
    frontier: Frontier,
    purge: Purge,
}

impl OrderedStore {
    pub(crate) fn new(stored: StoredEntries) -> OrderedStore {
        let (index, groups, usage, frontier, purge) = Default::default();
        OrderedStore { stored, index, groups, usage, frontier, purge }
    }

    pub(crate) fn find_frontier(&mut self) -> Result<()> {
        Frontier::find(&self.stored).map(|frontier| self.frontier = frontier)
    }

    /// The entries whose keys start with `prefix`. No prefix that a store is given may start with another.
    #[inline]
    pub fn group(&mut self, prefix: &[u8]) -> Group<'_> {
        let hash = self.index.hash(prefix);
        let number = match self.index.find(hash, |number| *self.groups[number].prefix == *prefix) {
            Some(number) => {
                self.groups[number].used_since_eviction = true;
                number
            }
            None => {
                let group = Entries::new(prefix, self.frontier.may_hide(prefix));
                self.usage.cached_bytes += group.size();
                self.index.insert(hash, self.groups.len());
                self.groups.push(group);
                self.groups.len() - 1
            }
        };
        Group { entries: &mut self.groups[number], number: number as u32, stored: &self.stored, usage: &mut self.usage }
    }

    /// Deletes up to `limit` saved entries whose keys are below `until`. Their groups may not be used again.
    pub fn purge(&mut self, until: &[u8], limit: usize) -> Result<()> {
        self.purge.search(&self.stored, until, limit)
    }

    pub(crate) fn each_change<E>(&self, mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        let mut whole_key = Vec::new();
        for group in self.usage.changed.iter().map(|&number| &self.groups[number as usize]) {
            for (key, value) in group.changes() {
                group.prefix.as_ref().clone_into(&mut whole_key);
                whole_key.extend_from_slice(key);
                visit(&whole_key, value)?;
            }
        }
        self.purge.keys().try_for_each(|key| visit(key, None))
    }

    /// Sorted keys go into RocksDB's write buffer faster.
    pub(crate) fn sort_changes(&mut self) {
        self.usage.changed.sort_unstable_by_key(|&number| &self.groups[number as usize].prefix);
    }

    pub(crate) fn mark_saved(&mut self) {
        for number in self.usage.changed.drain(..) {
            let group = &mut self.groups[number as usize];
            self.usage.cached_bytes -= group.size();
            group.mark_saved();
            self.usage.cached_bytes += group.size();
        }
        self.purge.mark_saved();
        self.usage.changed_bytes = 0;
    }

    /// Forgets the groups that were not used again since the last eviction. Call only when all are saved.
    pub(crate) fn evict(&mut self) {
        self.mark_saved();
        let before = self.usage.cached_bytes;
        self.index.retain(&mut self.groups, |group| {
            let is_kept = std::mem::take(&mut group.used_since_eviction);
            if !is_kept {
                self.frontier.note_evicted(&group.prefix);
                self.usage.cached_bytes -= group.size();
            }
            is_kept
        });
        self.frontier.keep_within(before);
    }

    pub(crate) fn cached_bytes(&self) -> usize {
        self.usage.cached_bytes + self.frontier.bytes()
    }

    /// Zero when every change has been undone.
    pub(crate) fn changed_bytes(&self) -> usize {
        let has_changes = |&number: &u32| self.groups[number as usize].changes().next().is_some();
        self.purge.bytes() + if self.usage.changed.iter().rev().any(has_changes) { self.usage.changed_bytes } else { 0 }
    }
}
