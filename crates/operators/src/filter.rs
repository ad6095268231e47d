//! `WHERE`, `HAVING` and `QUALIFY`.

use freshet_expr::Compiled;
use freshet_types::Value;

use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

pub(crate) struct Filter {
    pub condition: Compiled,
}

impl Operator for Filter {
    /// In a table, a row that stops matching is deleted, and one that never matched is not mentioned.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let mut matches = |values: &&[Value<'a>]| task.holds(&self.condition, values, next.arena);
        let values = row.values.filter(&mut matches);
        let previous = row.previous.filter(matches);
        if values.is_none() && previous.is_none() {
            return Ok(());
        }
        next.emit(Row { values, previous, ..row }, task)
    }
}
