//! Table functions.

use freshet_expr::TableFunction;
use freshet_types::Arena;

use crate::operator::{Next, Operator, Side, numeric_cursor};
use crate::{Result, Row, Task};

pub(crate) struct Explode {
    pub functions: Vec<TableFunction>,
    /// The number of columns that it takes.
    pub width: usize,
}

impl Explode {
    /// Emits as many rows as the longest result has, from row `first` on. Shorter results are padded with nulls.
    fn emit_from<'a>(&'a self, row: Row<'a>, first: usize, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(values) = row.values else { return Ok(()) };
        let arena: &Arena = next.arena;
        let results = self
            .functions
            .iter()
            .map(|function| task.reporting(|failed_part| function.eval(values, arena, failed_part), &[][..]));
        let results = &*arena.alloc_slice_fill_iter(results);
        let indexes = first..results.iter().map(|result| result.len()).max().unwrap_or(0);
        next.fan_out(
            row,
            indexes,
            |&index| index as i64,
            task,
            |index, task| {
                let value_at = |column: usize| match column.checked_sub(values.len()) {
                    None => values[column],
                    Some(function) => results[function].get(index).copied().unwrap_or_default(),
                };
                next.emit(
                    Row { values: Some(arena.alloc_slice_fill_with(values.len() + results.len(), value_at)), ..row },
                    task,
                )
            },
        )
    }
}

impl Operator for Explode {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        self.emit_from(row, 0, next, task)
    }

    fn resume<'a>(&'a self, row: Row<'a>, _: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.emit_from(row.widened(self.width, next.arena), numeric_cursor(cursor)? as usize, next, task)
    }
}
