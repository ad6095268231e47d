//! The `SELECT` list.

use freshet_expr::Compiled;

use crate::operator::{Next, Operator, Previous, Side};
use crate::{Result, Row, Task};

pub(crate) struct Project {
    pub expressions: Vec<Compiled>,
    pub previous: Previous,
}

impl Operator for Project {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let mut project = |values| task.eval_all(&self.expressions, values, next.arena);
        let values = row.values.map(&mut project);
        let previous = row.previous.filter(|_| self.previous == Previous::Needed).map(project);
        next.emit(Row { values, previous, ..row }, task)
    }
}
