//! The expired keys of a store, which its next save deletes. They go past its cache, since nothing reads them again.

use std::ops::ControlFlow;

use crate::{Result, Scan, StoredEntries};

#[derive(Default)]
pub(crate) struct Purge {
    /// One after another.
    keys: Vec<u8>,
    ends: Vec<usize>,
    /// Where the next search begins, which spares it the tombstones of the last.
    position: Vec<u8>,
}

impl Purge {
    /// Adds up to `limit` saved keys that are below `until`.
    pub fn search(&mut self, stored: &StoredEntries, until: &[u8], limit: usize) -> Result<()> {
        if self.position.as_slice() >= until {
            return Ok(());
        }
        let (mut found, mut resume_at) = (0, until.to_vec());
        stored.scan(&self.position, until, &mut |key, _| {
            if found == limit {
                key.clone_into(&mut resume_at);
                return ControlFlow::Break(());
            }
            found += 1;
            self.keys.extend_from_slice(key);
            self.ends.push(self.keys.len());
            ControlFlow::Continue(())
        })?;
        self.position = resume_at;
        Ok(())
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.keys[std::mem::replace(start, end)..end]))
    }

    /// Zero only when there are no keys.
    pub fn bytes(&self) -> usize {
        self.keys.len() + size_of_val(&self.ends[..])
    }

    pub fn mark_saved(&mut self) {
        (self.keys, self.ends) = Default::default();
    }
}
