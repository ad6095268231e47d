//! The state of one compound pull. It stays in memory while it is small, and is deleted when the query ends.

use std::sync::atomic::{AtomicU64, Ordering};

use freshet_operators::Stop;
use freshet_state::{Layout, TaskState};
use freshet_types::Offset;
use parking_lot::Mutex;

use crate::{Result, Services};

const MEMORY_BYTES: usize = 8 << 20;
const PAUSES_BETWEEN_CHECKS: u64 = 64;
/// Reading fills caches too, and only saved state can leave them.
const PAUSES_BETWEEN_SAVES: u64 = 1 << 20;

/// The names of keyspaces that nothing was written to. Using them again spares a small query any write to disk.
static UNUSED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(super) struct Scratch<'a> {
    services: &'a Services,
    name: String,
    pauses: u64,
    has_spilled: bool,
}

impl Scratch<'_> {
    pub fn open<'a>(services: &'a Services, layout: &Layout) -> Result<(Scratch<'a>, TaskState)> {
        // What an earlier process left under these names was deleted at the start.
        static MADE: AtomicU64 = AtomicU64::new(0);
        let name = UNUSED.lock().pop().unwrap_or_else(|| format!("pull-{}", MADE.fetch_add(1, Ordering::Relaxed)));
        let scratch = Scratch { services, name, pauses: 0, has_spilled: false };
        let state = TaskState::resume(layout, services.keyspace(layout, &scratch.name, "")?, Vec::new())?;
        Ok((scratch, state))
    }

    #[inline]
    pub fn spill_if_full(&mut self, state: &mut TaskState) -> Result<(), Stop> {
        self.pauses += 1;
        let is_due = |every| self.pauses.is_multiple_of(every);
        if (is_due(PAUSES_BETWEEN_CHECKS) && state.changed_bytes() > MEMORY_BYTES) || is_due(PAUSES_BETWEEN_SAVES) {
            self.has_spilled = true;
            state.save(Offset(0))?;
        }
        Ok(())
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if !self.has_spilled {
            return UNUSED.lock().push(std::mem::take(&mut self.name));
        }
        if let Err(error) = self.services.remove_state(|name| name == self.name) {
            tracing::warn!("a pull query's scratch space stays until the next start: {error}");
        }
    }
}
