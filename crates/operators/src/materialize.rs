//! Keeps the present rows of a table.

use freshet_plan::{Keys, Lookup};
use freshet_state::{KeyedId, Scan};
use freshet_types::{Millis, Value, key_codec};

use crate::backlog::Job;
use crate::expiry::Expiry;
use crate::operator::{Next, Operator, Side};
use crate::row::{Timed, widened};
use crate::step_state::StepState;
use crate::{Notice, Result, Row, Task};

pub(crate) struct Materialize {
    rows: KeyedId,
    width: usize,
    ttl: Option<Expiry>,
}

impl Materialize {
    pub fn new(width: usize, ttl: Option<Millis>, state: &mut StepState) -> Materialize {
        let rows = state.keyed("rows");
        Materialize { rows, width, ttl: ttl.map(|ttl| Expiry::new(rows, ttl, state)) }
    }
}

impl Operator for Materialize {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(key) = row.present_key() else { return task.drop_row(Notice::NullKey) };
        if let Some(ttl) = &self.ttl {
            ttl.stream_time.observe(row.time, task);
            self.advance(next, task)?;
            if task.is_suspended() {
                return next.put_off(Job::Resume(row, Side::Left, b""), task);
            }
        }
        let key = task.key_bytes(key, next.arena);
        let (slot, stored) = task.load(self.rows, key, next.arena)?;
        if stored.is_some() || row.values.is_some() {
            task.save(self.rows, slot, row.time, row.values);
        }
        let expires_sooner = || row.values.is_some() && stored.as_ref().is_none_or(|stored| row.time < stored.time);
        self.ttl.iter().filter(|_| expires_sooner()).for_each(|ttl| ttl.watch(key, row.time, task));
        let previous = stored.map(|stored| widened(stored.values, self.width, next.arena));
        next.emit(Row { previous, ..row }, task)?;
        self.advance(next, task)
    }

    fn resume<'a>(&'a self, row: Row<'a>, side: Side, _: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.process(row.widened(self.width, next.arena), side, next, task)
    }

    #[inline]
    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        let Some(ttl) = &self.ttl else { return Ok(()) };
        ttl.remove(next, task, |mut key, stored, arena, task| {
            let tombstone = Row::new(Some(key_codec::read_key(&mut key, arena)?), stored.time, None);
            next.using(arena).emit(Row { previous: Some(widened(stored.values, self.width, arena)), ..tombstone }, task)
        })
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        for_each_stored(self.rows, &lookup.keys, next, task, |key, stored, next, task| {
            next.emit(Row::new(Some(key), stored.time, Some(widened(stored.values, self.width, next.arena))), task)
        })
    }
}

/// Visits the committed entries of `keys` in a store that is keyed by the row's key alone.
pub(crate) fn for_each_stored(
    store: KeyedId,
    keys: &Keys,
    next: Next,
    task: &mut Task,
    emit: impl for<'a> Fn(&'a [Value<'a>], Timed<'a>, Next<'a>, &mut Task) -> Result<()>,
) -> Result<()> {
    let entries = task.state.keyspace().keyed(store);
    let mut emit_entry = |mut key: &[u8], value: &[u8], next: Next| {
        emit(key_codec::read_key(&mut key, next.arena)?, Timed::read(value, next.arena)?, next, task)
    };
    match keys {
        Keys::One(key) => entries.get(key)?.map_or(Ok(()), |value| emit_entry(key, &value, next)),
        Keys::Range { from, until } => next.for_each_entry(|visit| entries.scan(from, until, visit), emit_entry),
    }
}
