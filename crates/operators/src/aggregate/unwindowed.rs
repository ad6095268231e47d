//! `GROUP BY` with no window, over a stream or a table.

use freshet_plan::Lookup;
use freshet_state::KeyedId;
use freshet_types::Millis;
use freshet_types::key_codec::read_key;

use super::{Calls, Group};
use crate::backlog::Job;
use crate::expiry::Expiry;
use crate::materialize::for_each_stored;
use crate::operator::{Next, Operator, Side};
use crate::step_state::StepState;
use crate::{Imported, Result, Row, Task};

pub(super) struct Unwindowed {
    calls: Calls,
    groups: KeyedId,
    ttl: Option<Expiry>,
}

impl Unwindowed {
    pub fn new(calls: Calls, ttl: Option<Millis>, state: &mut StepState) -> Unwindowed {
        let groups = state.keyed("groups");
        Unwindowed { calls, groups, ttl: ttl.map(|ttl| Expiry::new(groups, ttl, state)) }
    }

    /// Deletes what is stored for an expired group beside its states.
    fn forget(&self, group: &[u8], next: Next, task: &mut Task) -> Result<()> {
        match self.calls.forget(group, next.arena, task)? {
            true => Ok(()),
            false => next.put_off(Job::Resume(Row::NONE, Side::Left, group), task),
        }
    }
}

impl Operator for Unwindowed {
    /// Takes back the row that a table's row replaces, adds the new one, and emits the group once.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), arena) = (row.key, next.arena) else { return Ok(()) };
        if let Some(ttl) = &self.ttl {
            ttl.stream_time.observe(row.time, task);
            self.advance(next, task)?;
            if task.is_suspended() {
                return next.put_off(Job::Process(row, Side::Left), task);
            }
        }
        let group = Group { key, window: None };
        let key_bytes = task.key_bytes(key, arena);
        let (slot, stored) = task.load(self.groups, key_bytes, arena)?;
        let (time, states, previous) = match stored {
            Some(stored) => {
                let previous = self.calls.previous(group, stored.values, arena);
                self.calls.retract(key_bytes, stored.values, &row, arena, task)?;
                (stored.time.max(row.time), stored.values, previous)
            }
            None if row.values.is_none() => return Ok(()),
            None => {
                self.ttl.iter().for_each(|ttl| ttl.watch(key_bytes, row.time, task));
                (row.time, self.calls.initial(arena), None)
            }
        };
        if let Some(values) = row.values {
            self.calls.accumulate(key_bytes, states, &row, &self.calls.input(values, arena, task), arena, task)?;
        }
        task.save(self.groups, slot, time, Some(states));
        next.emit(Row { previous, ..self.calls.row(group, time, states, arena, task) }, task)?;
        self.advance(next, task)
    }

    fn resume<'a>(&'a self, _: Row<'a>, _: Side, group: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.forget(group, next, task)
    }

    #[inline]
    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        let Some(ttl) = &self.ttl else { return Ok(()) };
        ttl.remove(next, task, |key_bytes, expired, arena, task| {
            self.forget(key_bytes, next.using(arena), task)?;
            let key = read_key(&mut &*key_bytes, arena)?;
            let previous = self.calls.previous(Group { key, window: None }, expired.values, arena);
            next.using(arena).emit(Row { previous, ..Row::new(Some(key), expired.time, None) }, task)
        })
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.calls.purge(limit, task)
    }

    fn import<'a>(&'a self, imported: Imported<'a>, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Imported::Group(row @ Row { key: Some(key), .. }) = imported else { return Err(imported.does_not_fit()) };
        let key_bytes = task.key_bytes(key, next.arena);
        let (slot, stored) = task.load(self.groups, key_bytes, next.arena)?;
        task.save(self.groups, slot, row.time, row.values);
        next.emit(self.calls.imported_row(row, stored.map(|stored| &*stored.values), next.arena, task), task)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        for_each_stored(self.groups, &lookup.keys, next, task, |key, stored, next, task| {
            next.emit(self.calls.row(Group { key, window: None }, stored.time, stored.values, next.arena, task), task)
        })
    }
}
