//! Looks each row of a stream up in a table. A change of the table gives no result.

use freshet_state::KeyedId;

use super::{JoinShape, can_match, identity};
use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::{Notice, Result, Row, Task};

pub(crate) struct StreamTableJoin {
    pub shape: JoinShape,
    pub table: KeyedId,
}

impl Operator for StreamTableJoin {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let key = identity(&row, self.shape.window, next.arena, task).filter(|_| can_match(row.key));
        let partner = match (side, key) {
            (Side::Right, Some(key)) => {
                let stored = row.values.map(|values| Timed::write(row.time, values, &mut task.buffers.value));
                task.state.keyed(self.table).put(key, stored);
                return Ok(());
            }
            (Side::Left, _) if row.values.is_none() => return Ok(()),
            (Side::Left, Some(key)) => task.load(self.table, key, next.arena)?.1.map(|stored| &*stored.values),
            (_, None) if self.shape.keeps(side) => None,
            (_, None) => return task.drop_row(Notice::NullKey),
        };
        match self.shape.combine(row.key, [row.values, partner], next, task) {
            None => Ok(()),
            values => next.emit(Row { values, ..row }, task),
        }
    }
}
