//! The first saved entries of a group, in memory. For most groups that is all of them; a large one, such as a queue of
//! timers or a ranking, is mostly read from its front.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::ControlFlow;

use crate::entry::{Entry, Lead};
use crate::keyspace::Cursor;
use crate::{Result, Scan, StoredEntries, after_prefix};

/// A change to the head costs more as it grows.
const MAX_ENTRIES: usize = 8192;
const MAX_BYTES: usize = 2 << 20;
/// Between two saves it may grow to this, while entries at its front are being deleted.
const MAX_BYTES_UNTIL_SAVED: usize = 16 << 20;
/// More is loaded when a scan starts this close to its end.
const LOOK_AHEAD: usize = 512;

pub(crate) struct Head {
    /// In key order.
    entries: VecDeque<Entry>,
    /// Saved entries from this key on are only on disk.
    rest: Option<Box<[u8]>>,
    pub bytes: usize,
}

/// What a head knows of a key.
pub(crate) enum Known<'h> {
    Present(&'h [u8]),
    Absent,
    OnlyOnDisk,
}

impl Head {
    pub fn new(may_be_on_disk: bool) -> Head {
        Head { entries: VecDeque::new(), rest: may_be_on_disk.then(Box::default), bytes: 0 }
    }

    pub fn get(&self, key: &[u8]) -> Known<'_> {
        match self.position(key) {
            Ok(index) => Known::Present(self.entries[index].parts().1),
            Err(_) if self.covers(key) => Known::Absent,
            Err(_) => Known::OnlyOnDisk,
        }
    }

    /// Takes in changes that have just been saved, given in key order.
    pub fn apply(&mut self, changes: impl ExactSizeIterator<Item = Entry>) {
        if self.entries.capacity() == 0 && self.rest.is_none() {
            self.entries.reserve_exact(changes.len().min(MAX_ENTRIES));
        }
        for change in changes {
            if !self.covers(change.key()) {
                break;
            }
            let (found, entry) = (self.position(change.key()), Some(change).filter(|change| !change.is_deletion));
            self.bytes -= found.map_or(0, |index| self.entries[index].size());
            self.bytes += entry.as_ref().map_or(0, Entry::size);
            match (found, entry) {
                (Ok(index), Some(entry)) => self.entries[index] = entry,
                (Ok(index), None) => drop(self.entries.remove(index)),
                (Err(index), Some(entry)) => {
                    self.entries.insert(index, entry);
                    self.trim();
                }
                (Err(_), None) => {}
            }
        }
        self.trim();
    }

    /// Loads more, if a read from `from` on would soon leave the head. A read far behind it is left to the disk.
    #[inline]
    pub fn prepare(&mut self, from: &[u8], prefix: &[u8], stored: &StoredEntries) -> Result<()> {
        let Some(rest) = &self.rest else { return Ok(()) };
        let is_short = self.entries.len() < LOOK_AHEAD && self.bytes < MAX_BYTES / 2;
        let is_near_end = || {
            let index = self.position(from).unwrap_or_else(|index| index);
            from <= &**rest && index > 0 && self.entries.len() - index < LOOK_AHEAD.min(index)
        };
        if is_short || (self.bytes < MAX_BYTES_UNTIL_SAVED && is_near_end()) {
            self.load(prefix, stored)
        } else {
            Ok(())
        }
    }

    /// The saved entries with `from <= key < until`.
    pub fn cursor<'s>(&'s self, from: &'s [u8], until: &'s [u8], disk: Disk<'s>) -> SavedCursor<'s> {
        let rest = self.rest.as_deref().map(|rest| rest.max(from)).filter(|&rest| until.is_empty() || rest < until);
        let index = self.position(from).unwrap_or_else(|index| index);
        SavedCursor { entries: &self.entries, index, until, rest, disk, on_disk: None }
    }

    #[cold]
    fn load(&mut self, prefix: &[u8], stored: &StoredEntries) -> Result<()> {
        let from = [prefix, self.rest.as_deref().unwrap_or_default()].concat();
        let (mut loaded, mut bytes, mut rest) = (Vec::new(), 0, None);
        stored.scan(&from, &after_prefix(prefix), &mut |key, value| {
            let key = &key[prefix.len()..];
            if loaded.len() == MAX_ENTRIES / 2 || bytes > MAX_BYTES / 2 {
                rest = Some(key.into());
                return ControlFlow::Break(());
            }
            let entry = Entry::new(key, Some(value));
            bytes += entry.size();
            loaded.push(entry);
            ControlFlow::Continue(())
        })?;
        self.entries.reserve_exact(loaded.len());
        self.entries.extend(loaded);
        (self.rest, self.bytes) = (rest, self.bytes + bytes);
        Ok(())
    }

    fn trim(&mut self) {
        while (self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES)
            && let Some(last) = self.entries.pop_back()
        {
            self.bytes -= last.size();
            self.rest = Some(last.key().into());
        }
    }

    fn covers(&self, key: &[u8]) -> bool {
        self.rest.as_deref().is_none_or(|rest| key < rest)
    }

    fn position(&self, key: &[u8]) -> Result<usize, usize> {
        let lead = Lead::of(key);
        let compare = |entry: &Entry| entry.compare_to(lead, key);
        // Entries in order of time are mostly wanted at their end.
        for (index, entry) in self.entries.iter().enumerate().rev().take(2) {
            match compare(entry) {
                Ordering::Less => return Err(index + 1),
                Ordering::Equal => return Ok(index),
                Ordering::Greater => {}
            }
        }
        self.entries.binary_search_by(compare)
    }
}

/// Where a group's entries are on disk.
#[derive(Clone, Copy)]
pub(crate) struct Disk<'s> {
    pub stored: &'s StoredEntries,
    pub prefix: &'s [u8],
}

/// Goes through a head, and then through the disk.
pub(crate) struct SavedCursor<'s> {
    entries: &'s VecDeque<Entry>,
    index: usize,
    until: &'s [u8],
    rest: Option<&'s [u8]>,
    disk: Disk<'s>,
    on_disk: Option<Cursor<'s>>,
}

impl SavedCursor<'_> {
    #[inline]
    pub fn entry(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if let Some(entry) = self.entries.get(self.index) {
            return Ok(Some(entry.parts()).filter(|&(key, _)| self.until.is_empty() || key < self.until));
        }
        let (Some(rest), Disk { stored, prefix }) = (self.rest, self.disk) else { return Ok(None) };
        let cursor = self.on_disk.get_or_insert_with(|| {
            let until = if self.until.is_empty() { after_prefix(prefix) } else { [prefix, self.until].concat() };
            stored.cursor(&[prefix, rest].concat(), &until)
        });
        Ok(cursor.entry()?.map(|(key, value)| (&key[prefix.len()..], value)))
    }

    #[inline]
    pub fn advance(&mut self) {
        match &mut self.on_disk {
            Some(cursor) => cursor.advance(),
            None => self.index += 1,
        }
    }
}
