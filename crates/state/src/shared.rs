//! A store that one writer fills and the tasks of many queries read.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{KeyedId, KeyedStore, Keyspace, Result, Scan, StoredEntries};

/// What each reader may cache before it starts anew.
const MAX_CACHED_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct SharedStore {
    stored: StoredEntries,
    version: Arc<AtomicU64>,
}

impl SharedStore {
    pub fn new(keyspace: &Keyspace, store: KeyedId) -> SharedStore {
        SharedStore { stored: keyspace.keyed(store), version: Arc::default() }
    }

    /// The writer calls this when it has saved, so that readers drop what they have cached.
    pub fn announce_change(&self) {
        self.version.fetch_add(1, Ordering::Release);
    }
}

/// One task's way to a [`SharedStore`].
pub struct SharedView {
    store: SharedStore,
    cache: KeyedStore,
    cached_version: u64,
    /// With the version that they are of.
    all: Option<(u64, SharedEntries)>,
}

/// Keys and values, in order of key.
type SharedEntries = Arc<[(Vec<u8>, Vec<u8>)]>;

impl SharedView {
    pub(crate) fn new(store: SharedStore) -> SharedView {
        SharedView { cache: KeyedStore::new(store.stored.clone()), store, cached_version: 0, all: None }
    }

    /// The first `limit` entries, which are kept in memory until the store changes.
    pub fn entries(&mut self, limit: usize) -> Result<SharedEntries> {
        let (version, mut entries) = (self.store.version.load(Ordering::Acquire), Vec::new());
        if let Some((_, all)) = self.all.as_ref().filter(|(cached, _)| *cached == version) {
            return Ok(all.clone());
        }
        self.store.stored.scan(b"", b"", &mut |key, value| {
            entries.push((key.to_vec(), value.to_vec()));
            if entries.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(self.all.insert((version, entries.into())).1.clone())
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        let version = self.store.version.load(Ordering::Acquire);
        if version != self.cached_version || self.cache.cached_bytes() > MAX_CACHED_BYTES {
            (self.cache, self.cached_version) = (KeyedStore::new(self.store.stored.clone()), version);
        }
        let slot = self.cache.load(key)?;
        Ok(self.cache.value(slot))
    }
}
