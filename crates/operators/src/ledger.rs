//! Notes what an operator made of each row of a table, so that it can take back exactly that.
//!
//! Most operators need none: they evaluate the old row again. That goes wrong when an expression is volatile, or is no
//! longer the one that the row met.

use freshet_expr::calls_user_function;
use freshet_plan::{Lifetime, Operation};
use freshet_state::KeyedId;
use freshet_types::codec::write_row;
use freshet_types::key_codec::{time_key, write_i64, write_key};
use freshet_types::{Arena, Millis, Timestamp, Value};

use crate::row::{Timed, joined};
use crate::step_state::StepState;
use crate::{Result, Row, Task};

/// Where a ledger of windows keeps the latest time that it has seen: above every note, whose key begins with a time.
const CLOCK: &[u8] = &[u8::MAX; 8];

pub(crate) struct Ledger {
    notes: KeyedId,
    /// How long after its end a window of the table may still change.
    windows_kept_for: Option<Millis>,
}

type Note<'a> = &'a [Value<'a>];

impl Ledger {
    /// For the step `id`. `None` if its replay `is_exact`, or no row is ever taken back there.
    pub fn unless(is_exact: bool, state: &mut StepState) -> Option<Ledger> {
        let (plan, id) = (state.plan, state.step);
        let holder_id = plan.holder_before(id)?;
        let holder = &plan.steps[holder_id].operation;
        // An aggregate works out its old row from the state, and a user's may then give another result.
        let holder_may_vary =
            matches!(holder, Operation::Aggregate { calls, .. } if calls.iter().any(calls_user_function));
        if is_exact && !holder_may_vary {
            return None;
        }
        let windows_kept_for = match *holder {
            Operation::Aggregate { window: Some(window), .. } => Some(window.retention + window.open_for()),
            Operation::MaterializeWindows { kept_for } => Some(kept_for),
            Operation::TopN(ref ranking) => match ranking.lifetime {
                Lifetime::Window { open_for, kept_for, .. } => Some(open_for.max(kept_for)),
                _ => None,
            },
            _ => None,
        };
        let is_filter = matches!(plan.steps[id].operation, Operation::Filter { .. });
        let notes = if is_filter { state.keyed_of(holder_id, "filter.ledger") } else { state.keyed("ledger") };
        Some(Ledger { notes, windows_kept_for })
    }

    /// Notes `note` for the key of `row`, and returns what was noted before.
    pub fn replace<'a>(
        &self,
        row: &Row,
        note: Option<Note>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<Option<Note<'a>>> {
        self.observe(row.time, arena, task)?;
        let key = key_of(row, |out| write_key(row.key.unwrap_or_default(), out), arena, task);
        let (slot, stored) = task.load(self.notes, key, arena)?;
        let before = stored.map(|stored| &*stored.values);
        if before != note {
            task.save(self.notes, slot, Timestamp(0), note);
        }
        Ok(before)
    }

    /// What a pull query finds noted for the key of `row`.
    pub fn committed<'a>(&self, row: &Row, arena: &'a Arena, task: &mut Task) -> Result<Option<Note<'a>>> {
        let key = key_of(row, |out| write_key(row.key.unwrap_or_default(), out), arena, task);
        let stored = task.state.keyspace().keyed(self.notes).get(key)?;
        Ok(stored.map(|stored| Timed::read(&stored, arena)).transpose()?.map(|stored| &*stored.values))
    }

    /// Notes `note` for a row that has been given the key of its `group`, and so is known by its `values`.
    pub fn push<'a>(
        &self,
        group: &[u8],
        row: &Row,
        values: &[Value],
        note: Note<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        self.observe(row.time, arena, task)?;
        let key = key_by_values(group, row, values, arena, task);
        let (slot, stored) = task.load(self.notes, key, arena)?;
        let of_equal_rows = stored.map_or(&[][..], |stored| stored.values);
        task.save(self.notes, slot, Timestamp(0), Some(joined(of_equal_rows, &[Value::Struct(note)], arena)));
        Ok(())
    }

    /// Removes and returns what [`push`](Self::push) noted.
    pub fn pop<'a>(
        &self,
        group: &[u8],
        row: &Row,
        values: &[Value],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<Option<Note<'a>>> {
        let key = key_by_values(group, row, values, arena, task);
        let (slot, stored) = task.load(self.notes, key, arena)?;
        let Some([rest @ .., Value::Struct(note)]) = stored.map(|stored| &*stored.values) else { return Ok(None) };
        task.save(self.notes, slot, Timestamp(0), Some(rest).filter(|rest| !rest.is_empty()));
        Ok(Some(note))
    }

    /// Deletes up to `limit` notes of windows that can no longer change.
    pub fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        let (Some(kept_for), arena) = (self.windows_kept_for, Arena::new()) else { return Ok(()) };
        let Some(clock) = task.load(self.notes, CLOCK, &arena)?.1 else { return Ok(()) };
        Ok(task.state.keyed(self.notes).purge(&time_key(clock.time.min(task.limits.horizon) - kept_for), limit)?)
    }

    fn observe(&self, time: Timestamp, arena: &Arena, task: &mut Task) -> Result<()> {
        if time > task.limits.trusted_until {
            return Ok(());
        }
        if self.windows_kept_for.is_some() {
            let (slot, clock) = task.load(self.notes, CLOCK, arena)?;
            if clock.is_none_or(|clock| clock.time < time) {
                task.save(self.notes, slot, time, Some(&[]));
            }
        }
        Ok(())
    }
}

/// The window's end comes first, so that old windows can be purged as a range.
fn key_of<'a>(row: &Row, write_rest: impl FnOnce(&mut Vec<u8>), arena: &'a Arena, task: &mut Task) -> &'a [u8] {
    let key = &mut task.buffers.key;
    key.clear();
    row.window.iter().flat_map(|window| [window.end, window.start]).for_each(|time| write_i64(time.0, key));
    write_rest(key);
    arena.alloc_slice_copy(key)
}

fn key_by_values<'a>(group: &[u8], row: &Row, values: &[Value], arena: &'a Arena, task: &mut Task) -> &'a [u8] {
    // A row that was stored before `ALTER` added columns comes back with NULLs at its end.
    let width = values.iter().rposition(|value| !value.is_null()).map_or(0, |last| last + 1);
    let write_rest = |out: &mut Vec<u8>| {
        out.extend_from_slice(group);
        write_row(&values[..width], out);
    };
    key_of(row, write_rest, arena, task)
}
