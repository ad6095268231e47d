//! Things to do when stream time reaches them, kept in the task's state.

use std::cell::Cell;

use freshet_state::{OrderedId, RegisterId};
use freshet_types::key_codec::{read_i64, time_key};
use freshet_types::{Arena, Millis, Timestamp};

use crate::backlog::Job;
use crate::operator::Next;
use crate::paging::Entries;
use crate::step_state::StepState;
use crate::{Result, Task};

/// Results that are held back until a stream time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    pub stream_time: Timestamp,
    pub until: Timestamp,
}

/// How many timers are taken from the store at once.
const BATCH: usize = 64;
/// A timer whose time has saturated is never due.
const LAST_DUE: Timestamp = Timestamp(i64::MAX - 1);

pub(crate) struct Timers {
    /// Keyed by the time that a timer is due, and its id.
    store: OrderedId,
    /// No timer is due before this, so most rows cost one comparison.
    earliest: RegisterId,
}

#[derive(Clone, Copy)]
pub(crate) struct Timer<'a> {
    pub due: Timestamp,
    pub id: &'a [u8],
    pub payload: &'a [u8],
}

impl Timers {
    pub fn new(name: &str, state: &mut StepState) -> Timers {
        Timers { store: state.ordered(name), earliest: state.register(&format!("{name}.earliest")) }
    }

    /// No timer with this time and id may be set already.
    pub fn set(&self, due: Timestamp, id: &[u8], payload: &[u8], task: &mut Task) {
        task.state.ordered(self.store).group(b"").insert(timer_key(due, id, &mut task.buffers.key), payload);
        self.note(due, task);
    }

    /// Sets a timer that may be set already.
    pub fn ensure(&self, due: Timestamp, id: &[u8], task: &mut Task) {
        task.state.ordered(self.store).group(b"").put(timer_key(due, id, &mut task.buffers.key), b"");
        self.note(due, task);
    }

    pub fn cancel(&self, due: Timestamp, id: &[u8], task: &mut Task) {
        task.state.ordered(self.store).group(b"").delete(timer_key(due, id, &mut task.buffers.key));
    }

    /// Removes each timer that is due at `now`, earliest first, and passes it to `fire`, which may set later ones.
    /// Those that the task has no room for are left to the operator's `advance`. Returns when the last was due.
    #[inline]
    pub fn fire_due(
        &self,
        now: Timestamp,
        next: Next,
        task: &mut Task,
        fire: impl for<'a> FnMut(Timer<'a>, &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<Option<Timestamp>> {
        let mut is_first = true;
        let has_room =
            |task: &mut Task| if std::mem::take(&mut is_first) { !task.is_suspended() } else { task.has_room() };
        let last_due = self.fire_while(now, has_room, task, fire)?;
        if self.earliest(task) <= now.min(LAST_DUE) {
            next.put_off(Job::Advance, task)?;
        }
        Ok(last_due)
    }

    /// For cleaning up after a commit. `fire` may delete the number of entries that it is given, and returns how many
    /// it did. This stops once they add up to `limit`.
    pub fn fire_some(
        &self,
        now: Timestamp,
        limit: usize,
        task: &mut Task,
        mut fire: impl for<'a> FnMut(Timer<'a>, usize, &'a Arena, &mut Task) -> Result<usize>,
    ) -> Result<()> {
        let left = Cell::new(limit);
        let fired = self.fire_while(
            now,
            |_| left.get() > 0,
            task,
            |timer, arena, task| {
                fire(timer, left.get(), arena, task).map(|deleted| left.set(left.get().saturating_sub(deleted.max(1))))
            },
        );
        fired.map(drop)
    }

    #[inline]
    fn fire_while(
        &self,
        now: Timestamp,
        mut goes_on: impl FnMut(&mut Task) -> bool,
        task: &mut Task,
        mut fire: impl for<'a> FnMut(Timer<'a>, &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<Option<Timestamp>> {
        let now = now.min(LAST_DUE);
        if self.earliest(task) > now {
            return Ok(None);
        }
        let (mut arena, mut has_stopped, mut last_due) = (std::mem::take(&mut task.buffers.spare_arena), false, None);
        let until = time_key(now + Millis(1));
        while self.earliest(task) <= now && !has_stopped {
            arena.reset();
            let from = time_key(self.earliest(task));
            let entries = Entries { store: self.store, prefix: b"", from: &from, until: &until };
            let batch = entries.first(BATCH, &arena, task)?;
            // From here the register shows the timers that `fire` sets, which may come before the rest of the batch.
            *task.state.register(self.earliest) = i64::MAX;
            let mut resume_at = None;
            for &(key, payload) in &*batch {
                let mut id = key;
                let due = Timestamp(read_i64(&mut id)?);
                resume_at = Some(due);
                if self.earliest(task) < due {
                    break;
                }
                has_stopped = !goes_on(task);
                if has_stopped {
                    break;
                }
                task.state.ordered(self.store).group(b"").delete(key);
                fire(Timer { due, id, payload }, &arena, task)?;
                last_due = Some(due);
            }
            if resume_at.is_none() {
                let later = Entries { from: &until, until: b"", ..entries }.first(1, &arena, task)?;
                resume_at = later.first_mut().map(|(key, _)| read_i64(key).map(Timestamp)).transpose()?;
            }
            resume_at.into_iter().for_each(|due| self.note(due, task));
        }
        task.buffers.spare_arena = arena;
        Ok(last_due)
    }

    /// What the earliest timer waits for, at stream time `now`.
    pub fn waiting(timers: Option<&Timers>, now: Timestamp, task: &mut Task) -> Result<Option<Waiting>> {
        let Some(timers) = timers else { return Ok(None) };
        let (arena, from) = (Arena::new(), time_key(timers.earliest(task)));
        let first = Entries { store: timers.store, prefix: b"", from: &from, until: b"" }.first(1, &arena, task)?;
        let due = first.first_mut().map(|(key, _)| read_i64(key)).transpose()?;
        Ok(due.map(|due| Waiting { stream_time: now, until: Timestamp(due) }))
    }

    #[inline]
    fn earliest(&self, task: &mut Task) -> Timestamp {
        Timestamp(*task.state.register(self.earliest))
    }

    fn note(&self, due: Timestamp, task: &mut Task) {
        let earliest = task.state.register(self.earliest);
        *earliest = due.0.min(*earliest);
    }
}

fn timer_key<'o>(due: Timestamp, id: &[u8], out: &'o mut Vec<u8>) -> &'o [u8] {
    out.clear();
    out.extend_from_slice(&time_key(due));
    out.extend_from_slice(id);
    out
}
