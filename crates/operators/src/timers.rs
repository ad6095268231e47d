//! Things to do when stream time reaches them, kept in the task's state.

use std::ops::ControlFlow;

use freshet_state::{Layout, OrderedId, RegisterId, Scan};
use freshet_types::key_codec::{read_i64, write_i64};
use freshet_types::{Arena, ArenaVec, Timestamp};

use crate::operator::Next;
use crate::{Result, Task};

/// How many entries are taken from a store before they are handled.
pub(crate) const PAGE: usize = 256;

pub(crate) struct Timers {
    /// Keyed by the time that a timer is due, and its id.
    store: OrderedId,
    /// No timer is due before this, so most rows cost one comparison.
    earliest: RegisterId,
}

impl Timers {
    pub fn new(layout: &mut Layout) -> Timers {
        Timers { store: layout.add_ordered(), earliest: layout.add_register() }
    }

    /// No timer with this time and id may be set already.
    pub fn set(&self, due: Timestamp, id: &[u8], payload: &[u8], task: &mut Task) {
        task.state.ordered(self.store).insert(timer_key(due, id, &mut task.buffers.key), payload);
        let earliest = task.state.register(self.earliest);
        *earliest = due.0.min(*earliest);
    }

    pub fn cancel(&self, due: Timestamp, id: &[u8], task: &mut Task) {
        task.state.ordered(self.store).delete(timer_key(due, id, &mut task.buffers.key));
    }

    /// Removes each timer that is due at `now`, earliest first, and passes `fire` its id and payload.
    #[inline]
    pub fn fire_due(
        &self,
        now: Timestamp,
        next: Next,
        task: &mut Task,
        fire: impl for<'a> Fn(&'a [u8], &'a [u8], Next<'a>, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let earliest = Timestamp(*task.state.register(self.earliest));
        if earliest > now {
            return Ok(());
        }
        let (mut arena, mut from) = (Arena::new(), Vec::new());
        timer_key(earliest, b"", &mut from);
        loop {
            arena.reset();
            let (mut page, mut first_left) = (ArenaVec::new_in(&arena), None);
            task.state.ordered(self.store).scan(&from, b"", &mut |key, payload| {
                let due = read_i64(&mut &*key).unwrap_or(i64::MIN);
                if due > now.0 || page.len() == PAGE {
                    first_left = Some(due);
                    return ControlFlow::Break(());
                }
                page.push((&*arena.alloc_slice_copy(key), &*arena.alloc_slice_copy(payload)));
                ControlFlow::Continue(())
            })?;
            for &(key, payload) in &page {
                task.state.ordered(self.store).delete(key);
                fire(key.get(size_of::<i64>()..).unwrap_or_default(), payload, next.using(&arena), task)?;
            }
            match (first_left, page.last()) {
                (Some(due), Some((last, _))) if due <= now.0 => from = last.to_vec(),
                _ => {
                    *task.state.register(self.earliest) = first_left.unwrap_or(i64::MAX);
                    return Ok(());
                }
            }
        }
    }
}

fn timer_key<'o>(due: Timestamp, id: &[u8], out: &'o mut Vec<u8>) -> &'o [u8] {
    out.clear();
    write_i64(due.0, out);
    out.extend_from_slice(id);
    out
}
