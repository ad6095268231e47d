//! `cache.max.bytes.buffering` for a push query: a table's updates wait, so that only the last for each key is sent.

use std::time::{Duration, Instant};

use freshet_operators::{Row, Stop};
use freshet_types::{Arena, Value, codec};
use hashbrown::HashMap;

use crate::ClientRow;

/// ksqlDB's commit interval. A query that is catching up holds its updates this long.
const WITH_BACKLOG: Duration = Duration::from_secs(2);
const ENTRY_OVERHEAD: usize = 64;

pub(crate) struct HeldUpdates {
    limit: usize,
    interval: Duration,
    by_key: HashMap<Vec<u8>, Update>,
    bytes: usize,
    updates: u64,
    /// When the first of them came.
    since: Option<Instant>,
    key: Vec<u8>,
}

#[derive(Default)]
struct Update {
    number: u64,
    values: Vec<u8>,
    deleted: bool,
}

impl HeldUpdates {
    pub fn new(limit: usize, interval: Duration) -> HeldUpdates {
        HeldUpdates { limit, interval, by_key: HashMap::new(), bytes: 0, updates: 0, since: None, key: Vec::new() }
    }

    /// `shown` is what the client gets for `row`. True when there is no room for more.
    pub fn hold(&mut self, row: &Row, shown: ClientRow) -> bool {
        self.key.clear();
        codec::write_row(row.key.unwrap_or_default(), &mut self.key);
        if let Some(window) = row.window {
            codec::write_row(&[window.start.0, window.end.0].map(Value::BigInt), &mut self.key);
        }
        let update = self.by_key.entry_ref(&self.key[..]).or_insert_with(|| {
            self.bytes += self.key.len() + ENTRY_OVERHEAD;
            Update::default()
        });
        self.bytes -= update.values.len();
        update.values.clear();
        codec::write_row(shown.values, &mut update.values);
        (self.bytes, self.updates) = (self.bytes + update.values.len(), self.updates + 1);
        (update.number, update.deleted) = (self.updates, shown.deleted);
        self.since.get_or_insert_with(Instant::now);
        self.bytes > self.limit
    }

    /// `None` when it holds nothing.
    pub fn due(&self, has_backlog: bool) -> Option<Instant> {
        Some(self.since? + if has_backlog { self.interval.max(WITH_BACKLOG) } else { self.interval })
    }

    /// In the order of each key's last update.
    pub fn release(&mut self, mut send: impl FnMut(ClientRow) -> Result<(), Stop>) -> Result<(), Stop> {
        let (mut updates, mut arena) = (Vec::from_iter(self.by_key.drain().map(|(_, update)| update)), Arena::new());
        (self.bytes, self.since) = (0, None);
        updates.sort_unstable_by_key(|update| update.number);
        updates.iter().try_for_each(|Update { values, deleted, .. }| {
            arena.reset();
            send(ClientRow { values: codec::read_row(&mut &values[..], &arena)?, deleted: *deleted })
        })
    }
}
