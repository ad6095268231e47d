//! The small steps between a query and the one that reads it.

use freshet_types::{ArenaVec, Value};

use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

/// `CHANGES(table)`
pub(crate) struct Changes;

impl Operator for Changes {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        if row.values.is_none() { Ok(()) } else { next.emit(Row { previous: None, ..row }, task) }
    }
}

/// `ALL_CHANGES(table)`
pub(crate) struct AllChanges {
    pub width: usize,
}

impl Operator for AllChanges {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let change = match (row.previous, row.values) {
            (None, None) => return Ok(()),
            (None, Some(_)) => "INSERT",
            (Some(_), Some(_)) => "UPDATE",
            (Some(_), None) => "DELETE",
        };
        let (values, after) =
            (next.arena.alloc_slice_fill_copy(self.width + 2, Value::Null), row.values.unwrap_or_default());
        values[..after.len()].copy_from_slice(after);
        values[self.width..].copy_from_slice(&[Value::String(change), row.previous.map_or(Value::Null, Value::Struct)]);
        next.emit(Row { values: Some(values), previous: None, ..row }, task)
    }
}

/// `UNION ALL`
pub(crate) struct Union;

impl Operator for Union {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        next.emit(row, task)
    }
}

/// Gives a subquery's row the columns that one read from a topic has. It has no partition and no offset.
pub(crate) struct Subquery {
    pub key_width: usize,
    pub is_windowed: bool,
}

impl Operator for Subquery {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let values = row.values.map(|values| {
            let mut all = ArenaVec::with_capacity_in(5 + self.key_width + values.len(), next.arena);
            all.extend([Value::BigInt(row.time.0), Value::Null, Value::Null]);
            if self.is_windowed {
                all.extend(
                    row.window.map_or([Value::Null; 2], |window| [window.start.0, window.end.0].map(Value::BigInt)),
                );
            }
            let key = row.key.unwrap_or_default().iter().copied();
            all.extend(key.chain(std::iter::repeat(Value::Null)).take(self.key_width));
            all.extend_from_slice_copy(values);
            all.into_bump_slice()
        });
        next.emit(Row { values, previous: None, ..row }, task)
    }
}
