//! Removes the entries of a keyed store that have not been updated for some time.

use freshet_state::KeyedId;
use freshet_types::{Arena, Millis, Timestamp};

use crate::operator::Next;
use crate::row::Timed;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timers::{Timer, Timers};
use crate::{Result, Task};

/// A key has one timer, which is moved on only when it fires, so an update costs nothing.
pub(crate) struct Expiry {
    store: KeyedId,
    pub after: Millis,
    pub stream_time: StreamTime,
    timers: Timers,
}

impl Expiry {
    pub fn new(store: KeyedId, after: Millis, state: &mut StepState) -> Expiry {
        Expiry { store, after, stream_time: StreamTime::new("time", state), timers: Timers::new("expiry", state) }
    }

    /// For a key that the store did not have, or whose time has gone back.
    pub fn watch(&self, key: &[u8], time: Timestamp, task: &mut Task) {
        self.timers.ensure(time + self.after, key, task);
    }

    /// Removes the expired entries, oldest first. `removed` gets each, with the time at which it expired.
    #[inline]
    pub fn remove(
        &self,
        next: Next,
        task: &mut Task,
        mut removed: impl for<'a> FnMut(&'a [u8], Timed<'a>, &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let fired = self.timers.fire_due(self.stream_time.now(task), next, task, |timer, arena, task| {
            self.expire(timer, arena, task)?.map_or(Ok(()), |expired| removed(timer.id, expired, arena, task))
        });
        fired.map(drop)
    }

    /// Removes up to `limit` expired entries, and tells nobody.
    pub fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        let now = self.stream_time.now(task);
        self.timers.fire_some(now, limit, task, |timer, _, arena, task| self.expire(timer, arena, task).map(|_| 1))
    }

    /// Removes the timer's entry, unless that has been updated since the timer was set.
    fn expire<'a>(&self, timer: Timer, arena: &'a Arena, task: &mut Task) -> Result<Option<Timed<'a>>> {
        let (slot, Some(stored)) = task.load(self.store, timer.id, arena)? else { return Ok(None) };
        if stored.time + self.after > timer.due {
            self.watch(timer.id, stored.time, task);
            return Ok(None);
        }
        task.state.keyed(self.store).set(slot, None);
        Ok(Some(Timed { time: timer.due, ..stored }))
    }
}
