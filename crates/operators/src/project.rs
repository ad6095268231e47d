//! The `SELECT` list.

use freshet_expr::Compiled;

use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

pub(crate) struct Project {
    pub expressions: Vec<Compiled>,
}

impl Operator for Project {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let values = row.values.map(|values| task.eval_all(&self.expressions, values, next.arena));
        next.emit(Row { values, previous: None, ..row }, task)
    }
}
