//! Joins two tables on their primary keys.

use freshet_state::KeyedId;

use super::{JoinShape, can_match, identity};
use crate::operator::{Next, Operator, Side};
use crate::{Notice, Result, Row, Task};

pub(crate) struct TableTableJoin {
    pub shape: JoinShape,
    /// The left and the right.
    pub tables: [KeyedId; 2],
}

impl Operator for TableTableJoin {
    /// Emits the key's new result, or a tombstone, with the later of the two rows' times.
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let arena = next.arena;
        let Some(key) = identity(&row, self.shape.window, arena, task) else { return task.drop_row(Notice::NullKey) };
        let own_table = self.tables[side as usize];
        let slot = task.state.keyed(own_table).load(key)?;
        let changes_own_table = row.values.is_some() || task.state.keyed(own_table).value(slot).is_some();
        if changes_own_table {
            task.save(own_table, slot, row.time, row.values);
        }
        let (time, partner) = match task.load(self.tables[side.other() as usize], key, arena)?.1 {
            Some(partner) => (row.time.max(partner.time), Some(&*partner.values)),
            None if self.shape.keeps(side) && changes_own_table => (row.time, None),
            None => return Ok(()),
        };
        let values =
            self.shape.combine(row.key, side.arrange(row.values, partner.filter(|_| can_match(row.key))), next, task);
        next.emit(Row { time, values, previous: None, ..row }, task)
    }
}
