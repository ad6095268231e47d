//! `GROUP BY` with no window, over a stream or a table.

use freshet_plan::Lookup;
use freshet_state::KeyedId;

use super::{Calls, Group};
use crate::materialize::for_each_stored;
use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

pub(super) struct Unwindowed {
    pub calls: Calls,
    pub groups: KeyedId,
}

impl Operator for Unwindowed {
    /// Takes back the row that a table's row replaces, adds the new one, and emits the group once.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), arena) = (row.key, next.arena) else { return Ok(()) };
        let group = Group { key, window: None };
        let key_bytes = task.key_bytes(key, arena);
        let (slot, stored) = task.load(self.groups, key_bytes, arena)?;
        let (time, states, previous) = match stored {
            Some(stored) => {
                let previous = self.calls.previous(group, stored.values, arena, task);
                if let Some(replaced) = row.previous {
                    self.calls.retract(stored.values, &self.calls.input(replaced, arena, task), arena)?;
                }
                (stored.time.max(row.time), stored.values, previous)
            }
            None if row.values.is_none() => return Ok(()),
            None => (row.time, self.calls.initial(arena), None),
        };
        if let Some(values) = row.values {
            self.calls.add(states, &self.calls.input(values, arena, task), arena)?;
        }
        task.save(self.groups, slot, time, Some(states));
        next.emit(Row { previous, ..self.calls.row(group, time, states, arena, task) }, task)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        for_each_stored(self.groups, &lookup.keys, next, task, |key, stored, next, task| {
            next.emit(self.calls.row(Group { key, window: None }, stored.time, stored.values, next.arena, task), task)
        })
    }
}
