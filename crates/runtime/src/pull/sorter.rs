//! Sorts any number of entries in bounded memory. What does not fit goes to scratch space in the state database.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use freshet_operators::Stop;
use freshet_state::{Layout, OrderedId, Scan, TaskState};
use freshet_types::Offset;

use crate::Services;
use crate::error::stop;

pub(super) const MEMORY_BYTES: usize = 4 << 20;
/// An entry's number follows its key, which keeps equal keys apart and in their order of arrival.
const NUMBER_BYTES: usize = size_of::<u64>();

pub(super) struct Sorter<'a> {
    services: &'a Services,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    added: u64,
    /// Only this many of the first entries will be read.
    wanted: usize,
    /// No later entry with this key or a greater one is among them.
    cutoff: Option<Vec<u8>>,
    scratch: Option<Scratch<'a>>,
}

/// Positions in [`Sorter::bytes`].
#[derive(Clone, Copy)]
struct Entry {
    key: usize,
    value: usize,
    end: usize,
}

/// Dropping it deletes it.
struct Scratch<'a> {
    services: &'a Services,
    name: String,
    state: TaskState,
    store: OrderedId,
}

impl<'a> Sorter<'a> {
    pub fn new(services: &'a Services, wanted: Option<u64>) -> Sorter<'a> {
        let wanted = wanted.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX).max(1);
        Sorter { services, entries: Vec::new(), bytes: Vec::new(), added: 0, wanted, cutoff: None, scratch: None }
    }

    /// No key may be the beginning of another.
    pub fn add(&mut self, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) -> Result<(), Stop> {
        if self.cutoff.as_deref().is_some_and(|cutoff| key >= cutoff) {
            return Ok(());
        }
        self.added += 1;
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(&self.added.to_be_bytes());
        let value = self.bytes.len();
        write_value(&mut self.bytes);
        self.entries.push(Entry { key: start, value, end: self.bytes.len() });
        if self.entries.len() / 2 > self.wanted {
            self.keep_only_wanted();
        }
        if self.bytes.len() + size_of_val(&self.entries[..]) > MEMORY_BYTES { self.spill() } else { Ok(()) }
    }

    /// Visits keys and values in order of key.
    pub fn drain(mut self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Stop>) -> Result<(), Stop> {
        let mut visit = |key: &[u8], value: &[u8]| visit(&key[..key.len() - NUMBER_BYTES], value);
        if self.scratch.is_some() {
            self.spill()?;
        }
        let Some(Scratch { state, store, .. }) = &self.scratch else {
            self.sort();
            return self.entries.iter().try_for_each(|entry| visit(entry.key(&self.bytes), entry.value(&self.bytes)));
        };
        let mut outcome = Ok(());
        state.keyspace().ordered(*store).scan(b"", b"", &mut |key, value| {
            outcome = visit(key, value);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    fn sort(&mut self) {
        self.entries.sort_unstable_by_key(|entry| entry.key(&self.bytes));
    }

    fn keep_only_wanted(&mut self) {
        self.sort();
        self.entries.truncate(self.wanted);
        let mut kept = Vec::with_capacity(self.bytes.len());
        for entry in &mut self.entries {
            let (Entry { key, value, end }, start) = (*entry, kept.len());
            kept.extend_from_slice(&self.bytes[key..end]);
            *entry = Entry { key: start, value: start + value - key, end: kept.len() };
        }
        self.cutoff = self.entries.last().map(|last| kept[last.key..last.value - NUMBER_BYTES].to_vec());
        self.bytes = kept;
    }

    fn spill(&mut self) -> Result<(), Stop> {
        let scratch = self.scratch.take().map_or_else(|| Scratch::new(self.services), Ok).map_err(stop)?;
        let Scratch { state, store, .. } = self.scratch.insert(scratch);
        for entry in self.entries.drain(..) {
            state.ordered(*store).group(b"").insert(entry.key(&self.bytes), entry.value(&self.bytes));
        }
        self.bytes.clear();
        Ok(state.save(Offset(0))?)
    }
}

impl Entry {
    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.key..self.value]
    }

    fn value(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.value..self.end]
    }
}

impl Scratch<'_> {
    fn new(services: &Services) -> crate::Result<Scratch<'_>> {
        // What an earlier process left under these names was deleted at the start.
        static MADE: AtomicU64 = AtomicU64::new(0);
        let (name, mut layout) = (format!("sort-{}", MADE.fetch_add(1, Ordering::Relaxed)), Layout::default());
        let store = layout.add_ordered(1);
        let keyspace = services.keyspace(&layout, &name, "")?;
        Ok(Scratch { services, state: TaskState::open(&layout, keyspace)?, name, store })
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.services.remove_state(|name| name == self.name) {
            tracing::warn!("a pull query's scratch space stays until the next start: {error}");
        }
    }
}
