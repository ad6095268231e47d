//! Table functions.

use freshet_expr::TableFunction;
use freshet_types::Arena;

use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

pub(crate) struct Explode {
    pub functions: Vec<TableFunction>,
}

impl Operator for Explode {
    /// Emits as many rows as the longest result has. Shorter results are padded with nulls.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(values) = row.values else { return Ok(()) };
        let arena: &Arena = next.arena;
        let results = self.functions.iter().map(|function| task.or_report(function.eval(values, arena), &[]));
        let results = &*arena.alloc_slice_fill_iter(results);
        for index in 0..results.iter().map(|result| result.len()).max().unwrap_or(0) {
            let value_at = |column: usize| match column.checked_sub(values.len()) {
                None => values[column],
                Some(function) => results[function].get(index).copied().unwrap_or_default(),
            };
            next.emit(
                Row { values: Some(arena.alloc_slice_fill_with(values.len() + results.len(), value_at)), ..row },
                task,
            )?;
        }
        Ok(())
    }
}
