//! Spares a store the disk reads for keys that cannot be there.

use crate::{Result, StoredEntries};

/// Every key above it that is on disk is also in the cache. Windowed keys begin with a time, so new ones lie above.
#[derive(Default)]
pub(crate) struct Frontier(Option<Vec<u8>>);

impl Frontier {
    /// For a store whose cache is empty.
    pub fn find(stored: &StoredEntries) -> Result<Frontier> {
        stored.last_key().map(|last| Frontier(Some(last.unwrap_or_default())))
    }

    #[inline]
    pub fn may_hide(&self, key: &[u8]) -> bool {
        self.0.as_deref().is_none_or(|last| key <= last)
    }

    pub fn note_evicted(&mut self, key: &[u8]) {
        if let Some(last) = self.0.as_mut().filter(|last| key > last.as_slice()) {
            key.clone_into(last);
        }
    }
}
