//! The entries of an ordered store that share a prefix: unsaved changes laid over the saved ones.

use std::collections::BTreeSet;
use std::ops::{Bound, ControlFlow};

use crate::entry::Entry;
use crate::head::{Disk, Head, Known};
use crate::{Result, StoredEntries, Visitor};

const CHANGE_OVERHEAD: usize = 96;
/// A scan that has to pass this many deletions before its first entry notes a [`Hole`].
const HOLE_AT_DELETIONS: usize = 32;

pub(crate) struct Entries {
    pub prefix: Box<[u8]>,
    changes: BTreeSet<Entry>,
    head: Head,
    hole: Option<Box<Hole>>,
    pub is_listed_as_changed: bool,
    pub used_since_eviction: bool,
}

/// Keys that have no entry. A queue is read from its front again and again, and would pass the same deletions each time.
struct Hole {
    from: Vec<u8>,
    until: Vec<u8>,
}

impl Hole {
    fn contains(&self, key: &[u8]) -> bool {
        *self.from <= *key && *key < *self.until
    }
}

impl Entries {
    pub fn new(prefix: &[u8], may_be_on_disk: bool) -> Entries {
        let (changes, is_listed_as_changed, used_since_eviction) = Default::default();
        let head = Head::new(may_be_on_disk);
        Entries { prefix: prefix.into(), changes, head, hole: None, is_listed_as_changed, used_since_eviction }
    }

    /// What it takes in the cache, without its unsaved changes.
    pub fn size(&self) -> usize {
        size_of::<Entries>() + self.prefix.len() + 32 + self.head.bytes
    }

    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.changes.iter().map(|change| (change.key(), change.value()))
    }

    pub fn mark_saved(&mut self) {
        self.is_listed_as_changed = false;
        self.head.apply(std::mem::take(&mut self.changes).into_iter());
    }
}

/// The first key after all that start with `prefix`. Empty when there is none.
pub fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut bound = prefix.to_vec();
    while bound.pop_if(|last| *last == u8::MAX).is_some() {}
    bound.last_mut().into_iter().for_each(|last| *last += 1);
    bound
}

/// One group of an [`OrderedStore`](crate::OrderedStore). Keys are given and visited without its prefix.
pub struct Group<'s> {
    pub(crate) entries: &'s mut Entries,
    pub(crate) number: u32,
    pub(crate) stored: &'s StoredEntries,
    pub(crate) usage: &'s mut Usage,
}

/// What the groups of a store hold, together.
#[derive(Default)]
pub(crate) struct Usage {
    pub changed: Vec<u32>,
    pub changed_bytes: usize,
    pub cached_bytes: usize,
}

impl Group<'_> {
    /// Writes a key that the caller knows to be absent.
    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        self.write(key, Some(value), true);
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let is_new = matches!(self.entries.head.get(key), Known::Absent);
        self.write(key, Some(value), is_new);
    }

    pub fn delete(&mut self, key: &[u8]) {
        if !self.entries.changes.take(key).is_some_and(|change| change.has_unsaved_key) {
            self.write(key, None, false);
        }
    }

    fn write(&mut self, key: &[u8], value: Option<&[u8]>, has_unsaved_key: bool) {
        if !std::mem::replace(&mut self.entries.is_listed_as_changed, true) {
            self.usage.changed.push(self.number);
        }
        self.entries.hole.take_if(|hole| value.is_some() && hole.contains(key));
        self.usage.changed_bytes += key.len() + value.map_or(0, <[u8]>::len) + CHANGE_OVERHEAD;
        let (changes, mut change) = (&mut self.entries.changes, Entry::new(key, value));
        change.has_unsaved_key = has_unsaved_key;
        // Only a key's first change knows whether it is on disk.
        if changes.replace(change).is_some_and(|earlier| earlier.has_unsaved_key != has_unsaved_key)
            && let Some(mut change) = changes.take(key)
        {
            change.has_unsaved_key = !has_unsaved_key;
            changes.insert(change);
        }
    }

    /// Passes `read` the value of `key`, if it has one.
    pub fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        if let Some(change) = self.entries.changes.get(key) {
            return Ok(change.value().map(read));
        }
        self.prepare(b"")?;
        Ok(match self.entries.head.get(key) {
            Known::Present(value) => Some(read(value)),
            Known::Absent => None,
            Known::OnlyOnDisk => self.stored.get(&[&self.entries.prefix, key].concat())?.as_deref().map(read),
        })
    }

    pub fn is_empty(&mut self) -> Result<bool> {
        let mut is_empty = true;
        self.scan(b"", b"", &mut |_, _| {
            is_empty = false;
            ControlFlow::Break(())
        })?;
        Ok(is_empty)
    }

    /// As [`Scan::scan`](crate::Scan::scan).
    pub fn scan(&mut self, from: &[u8], until: &[u8], visit: Visitor) -> Result<()> {
        let hole = self.entries.hole.take_if(|hole| hole.contains(from));
        let start = hole.as_ref().map_or(from, |hole| &hole.until);
        let first_key = self.scan_saved_and_changed(start, until, visit)?;
        if let Some(until) = first_key {
            self.entries.hole =
                Some(Box::new(Hole { from: hole.map_or_else(|| from.to_vec(), |hole| hole.from), until }));
        } else if hole.is_some() {
            self.entries.hole = hole;
        }
        Ok(())
    }

    /// Returns the first key that it visits, if many deletions lie before that.
    #[inline]
    fn scan_saved_and_changed(&mut self, from: &[u8], until: &[u8], visit: Visitor) -> Result<Option<Vec<u8>>> {
        let end = match until {
            [] => Bound::Unbounded,
            _ if until <= from => return Ok(None),
            _ => Bound::Excluded(until),
        };
        self.prepare(from)?;
        let Entries { prefix, changes, head, .. } = &*self.entries;
        let mut saved = head.cursor(from, until, Disk { stored: self.stored, prefix });
        let mut changes = changes.range::<[u8], _>((Bound::Included(from), end)).peekable();
        let (mut leading_deletions, mut first_key) = (Some(0), None);
        loop {
            let entry = saved.entry()?;
            let change = changes.next_if(|change| entry.is_none_or(|(saved_key, _)| change.key() <= saved_key));
            let (key, value) = match (change, entry) {
                (Some(change), _) => (change.key(), change.value()),
                (None, Some((key, value))) => (key, Some(value)),
                (None, None) => return Ok(first_key),
            };
            match value {
                None => leading_deletions = leading_deletions.map(|count| count + 1),
                Some(value) => {
                    if leading_deletions.take() >= Some(HOLE_AT_DELETIONS) {
                        first_key = Some(key.to_vec());
                    }
                    if visit(key, value).is_break() {
                        return Ok(first_key);
                    }
                }
            }
            if change.is_none() || entry.is_some_and(|(saved_key, _)| saved_key == key) {
                saved.advance();
            }
        }
    }

    #[inline]
    fn prepare(&mut self, from: &[u8]) -> Result<()> {
        let Entries { prefix, head, .. } = &mut *self.entries;
        let before = head.bytes;
        head.prepare(from, prefix, self.stored)?;
        self.usage.cached_bytes += head.bytes - before;
        Ok(())
    }
}
