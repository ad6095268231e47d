//! Removes the entries of a keyed store that have not been updated for some time.

use freshet_state::{KeyedId, Layout};
use freshet_types::{Arena, Millis, Timestamp};

use crate::row::Timed;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Result, Task};

/// A key has one timer, which is moved on only when it fires, so an update costs nothing.
pub(crate) struct Expiry {
    store: KeyedId,
    pub after: Millis,
    pub stream_time: StreamTime,
    timers: Timers,
}

impl Expiry {
    pub fn new(store: KeyedId, after: Millis, layout: &mut Layout) -> Expiry {
        Expiry { store, after, stream_time: StreamTime::new(layout), timers: Timers::new(layout) }
    }

    /// For a key that the store did not have, or whose time has gone back.
    pub fn watch(&self, key: &[u8], time: Timestamp, task: &mut Task) {
        self.timers.ensure(time + self.after, key, task);
    }

    /// Removes about `limit` expired entries, oldest first. `removed` gets each, with the time at which it expired.
    #[inline]
    pub fn remove(
        &self,
        limit: usize,
        task: &mut Task,
        mut removed: impl for<'a> FnMut(&'a [u8], Timed<'a>, &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let fired = self.timers.fire_some(self.stream_time.now(task), limit, task, |timer, arena, task| {
            let (slot, Some(stored)) = task.load(self.store, timer.id, arena)? else { return Ok(()) };
            if stored.time + self.after > timer.due {
                self.watch(timer.id, stored.time, task);
                return Ok(());
            }
            task.state.keyed(self.store).set(slot, None);
            removed(timer.id, Timed { time: timer.due, ..stored }, arena, task)
        });
        fired.map(drop)
    }
}
