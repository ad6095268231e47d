//! Looks each row of a stream up in a table that the server holds whole.

use freshet_expr::Compiled;

use super::{JoinShape, can_match};
use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::{Notice, Result, Row, Task};

pub(crate) struct GlobalJoin {
    pub shape: JoinShape,
    pub key: Vec<Compiled>,
    /// Its position in [`Stage::global_tables`](crate::Stage::global_tables).
    pub table: usize,
}

impl Operator for GlobalJoin {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena) = (row.values, next.arena) else { return Ok(()) };
        let key = task.eval_all(&self.key, values, arena);
        let mut partner = None;
        if can_match(Some(key)) {
            let key = task.key_bytes(key, arena);
            partner = task.state.shared(self.table).get(key)?.map(|stored| Timed::read(stored, arena)).transpose()?;
        } else if !self.shape.keeps(Side::Left) {
            return task.drop_row(Notice::NullKey);
        }
        match self.shape.combine(row.key, [row.values, partner.map(|stored| &*stored.values)], next, task) {
            None => Ok(()),
            values => next.emit(Row { values, ..row }, task),
        }
    }
}
