//! `OVER (PARTITION BY ...)`: each row with the aggregates of its partition so far.

use freshet_expr::Compiled;
use freshet_state::KeyedId;

use super::Calls;
use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

pub(crate) struct Running {
    pub partition_by: Vec<Compiled>,
    pub calls: Calls,
    pub partitions: KeyedId,
}

impl Operator for Running {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena) = (row.values, next.arena) else { return next.emit(row, task) };
        let partition = task.eval_all(&self.partition_by, values, arena);
        let key = task.key_bytes(partition, arena);
        let (slot, stored) = task.load(self.partitions, key, arena)?;
        let states = stored.map_or_else(|| self.calls.initial(arena), |stored| stored.values);
        self.calls.add(key, states, &self.calls.input(values, arena, task), arena, task)?;
        task.save(self.partitions, slot, row.time, Some(states));
        next.emit(
            Row { values: Some(self.calls.results_after([values, &[]], partition, states, arena, task)), ..row },
            task,
        )
    }
}
