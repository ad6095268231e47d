//! For each key, entries in order of time, which are deleted some time after it.

use std::ops::RangeInclusive;

use freshet_plan::Keys;
use freshet_state::{OrderedId, Scan};
use freshet_types::key_codec::{read_i64, read_key, time_key};
use freshet_types::{Arena, Millis, Timestamp, Value};

use crate::operator::Next;
use crate::paging::Entries;
use crate::step_state::StepState;
use crate::timers::Timers;
use crate::{Result, Task};

/// A group for each key. An entry's key is a [`time_key`], and perhaps more.
pub(crate) struct Timelines {
    pub store: OrderedId,
    kept_for: Millis,
    /// One for each key that has entries.
    expiry: Timers,
}

impl Timelines {
    pub fn new(kept_for: Millis, name: &str, state: &mut StepState) -> Timelines {
        Timelines { store: state.ordered(name), kept_for, expiry: Timers::new(&format!("{name}.expiry"), state) }
    }

    /// Call it before changing the entries of `key`, if that will leave one at `time`.
    #[inline]
    pub fn watch(&self, key: &[u8], time: Timestamp, task: &mut Task) -> Result<()> {
        if task.state.ordered(self.store).group(key).is_empty()? {
            self.expiry.ensure(time + self.kept_for + Millis(1), key, task);
        }
        Ok(())
    }

    /// Entries before this may be gone, and must not be read.
    #[inline]
    pub fn oldest_kept(&self, now: Timestamp) -> Timestamp {
        now - self.kept_for
    }

    /// Copies the entries of `key` within `times`.
    #[inline]
    pub fn within<'a>(
        &self,
        key: &[u8],
        times: RangeInclusive<Timestamp>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<&'a mut [(&'a [u8], &'a [u8])]> {
        let (from, until) = (time_key(*times.start()), after_time(*times.end()));
        Entries { store: self.store, prefix: key, from: &from, until: &until }.first(usize::MAX, arena, task)
    }

    /// Passes `emit` the entry of each of the `closing` timers that is due. A timer's id is a key and then an entry's own.
    pub fn for_each_closed(
        &self,
        closing: &Timers,
        until: Timestamp,
        next: Next,
        task: &mut Task,
        emit: impl for<'a> Fn(&'a [Value<'a>], &[u8], &[u8], Next<'a>, &mut Task) -> Result<()>,
    ) -> Result<Option<Timestamp>> {
        closing.fire_due(until, next, task, |timer, arena, task| {
            let mut entry = timer.id;
            let key = read_key(&mut entry, arena)?;
            let mut group = task.state.ordered(self.store).group(&timer.id[..timer.id.len() - entry.len()]);
            let stored = group.get(entry, |stored| &*arena.alloc_slice_copy(stored))?;
            stored.map_or(Ok(()), |stored| emit(key, entry, stored, next.using(arena), task))
        })
    }

    pub fn purge(&self, now: Timestamp, limit: usize, task: &mut Task) -> Result<()> {
        let until = time_key(self.oldest_kept(now));
        self.expiry.fire_some(now, limit, task, |timer, limit, arena, task| {
            let all = Entries::all(self.store, timer.id);
            let deleted = Entries { until: &until, ..all }.delete(limit, arena, task)?;
            if deleted == limit {
                self.expiry.ensure(timer.due, timer.id, task);
            } else if let [(first, _)] = (Entries { from: &until, ..all }).first(1, arena, task)? {
                // Waiting a little longer deletes a busy key's entries in bulk.
                let due = (Timestamp(read_i64(first)?) + self.kept_for).max(now + Millis(self.kept_for.0 / 2));
                self.expiry.ensure(due + Millis(1), timer.id, task);
            }
            Ok(deleted)
        })
    }

    /// Passes `emit` the committed entries of `keys` within `times`: the key, the entry's own key, and its value.
    pub fn for_each_stored(
        &self,
        keys: &Keys,
        times: RangeInclusive<Timestamp>,
        next: Next,
        task: &mut Task,
        emit: impl for<'a> Fn(&'a [Value<'a>], &[u8], &[u8], Next<'a>, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let (from, until) = match keys {
            _ if times.is_empty() => return Ok(()),
            Keys::One(key) => {
                ([key, &time_key(*times.start())[..]].concat(), [key, &after_time(*times.end())[..]].concat())
            }
            Keys::Range { from, until } => (from.clone(), until.clone()),
        };
        let entries = task.state.keyspace().ordered(self.store);
        next.for_each_entry(
            |visit| entries.scan(&from, &until, visit),
            |mut entry, value, next| {
                let key = read_key(&mut entry, next.arena)?;
                let is_wanted = times.contains(&Timestamp(read_i64(&mut &*entry)?));
                if is_wanted { emit(key, entry, value, next, task) } else { Ok(()) }
            },
        )
    }
}

/// Sorts after every entry at `time`, whatever number follows that in its key.
#[inline]
pub(crate) fn after_time(time: Timestamp) -> [u8; 17] {
    let mut bound = [u8::MAX; 17];
    bound[..8].copy_from_slice(&time_key(time));
    bound
}

/// An entry's key from its time and a number that tells equal times apart.
#[inline]
pub(crate) fn numbered(time: Timestamp, number: i64) -> [u8; 16] {
    let mut key = [0; 16];
    key[..8].copy_from_slice(&time_key(time));
    key[8..].copy_from_slice(&time_key(Timestamp(number)));
    key
}
