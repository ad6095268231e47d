//! Gives each row the key of its group.

use freshet_expr::Compiled;
use freshet_types::Value;

use crate::operator::{Next, Operator, Side};
use crate::{Notice, Result, Row, Task};

pub(crate) struct GroupBy {
    pub key: Vec<Compiled>,
    pub keeps_window: bool,
}

impl Operator for GroupBy {
    /// A table's row that moves to another group leaves the old group first, and then enters the new one.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let mut group_of = |values: Option<&[Value<'a>]>| {
            Some(task.eval_all(&self.key, values?, next.arena)).filter(|key| !key.iter().any(Value::is_null))
        };
        let (old_group, new_group) = (group_of(row.previous), group_of(row.values));
        let row = Row { window: row.window.filter(|_| self.keeps_window), ..row };
        let stays = old_group == new_group;
        if old_group.is_some() && !stays {
            next.emit(Row { key: old_group, values: None, ..row }, task)?;
        }
        match (new_group, row.values) {
            (Some(_), _) => next.emit(Row { key: new_group, previous: row.previous.filter(|_| stays), ..row }, task),
            (None, Some(_)) => task.drop_row(Notice::NullKey),
            (None, None) => Ok(()),
        }
    }
}
