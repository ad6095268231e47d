//! Keeps the present rows of a table.

use freshet_plan::{Keys, Lookup, WindowType};
use freshet_state::{KeyedId, Scan};
use freshet_types::{Value, key_codec};

use crate::join::identity;
use crate::operator::{Next, Operator, Side};
use crate::row::{Timed, widened};
use crate::{Notice, Result, Row, Task};

pub(crate) struct Materialize {
    pub rows: KeyedId,
    pub window: Option<WindowType>,
    pub width: usize,
}

impl Operator for Materialize {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(key) = identity(&row, self.window, next.arena, task) else { return task.drop_row(Notice::NullKey) };
        let (slot, stored) = task.load(self.rows, key, next.arena)?;
        if stored.is_some() || row.values.is_some() {
            task.save(self.rows, slot, row.time, row.values);
        }
        let previous = stored.map(|stored| widened(stored.values, self.width, next.arena));
        next.emit(Row { previous, ..row }, task)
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
