//! `PARTITION BY`, and the new key of a join's input.

use freshet_expr::Compiled;
use freshet_types::Value;

use crate::operator::{Next, Operator, Side};
use crate::row::widened;
use crate::{Result, Row, Task};

pub(crate) struct Rekey {
    pub key: Vec<Compiled>,
    /// The same expressions over the old key, where they need nothing else.
    pub from_key: Vec<Option<Compiled>>,
    /// The number of columns in the old key.
    pub old_width: usize,
}

impl Operator for Rekey {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let key = match row.values {
            Some(values) => task.eval_all(&self.key, values, next.arena),
            None => next.arena.alloc_slice_fill_iter(self.from_key.iter().map(|expr| match expr {
                Some(expr) => {
                    task.eval(expr, widened(row.key.unwrap_or_default(), self.old_width, next.arena), next.arena)
                }
                None => Value::Null,
            })),
        };
        let key = Some(key).filter(|key| !matches!(key, [] | [Value::Null]));
        next.emit(Row { key, window: row.window.filter(|_| !self.key.is_empty()), ..row }, task)
    }
}
