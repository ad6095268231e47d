//! The steps of a pull query that store no row.

use freshet_expr::Compiled;
use freshet_state::RegisterId;
use freshet_types::{Timestamp, Value};

use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Stop, Task};

/// Gives each row its event time. One that has none is in no window and no pattern.
pub(super) struct Timed {
    pub time: Compiled,
}

impl Operator for Timed {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        match row.values.map(|values| task.eval(&self.time, values, next.arena)) {
            Some(Value::BigInt(time) | Value::Timestamp(time)) => next.emit(Row { time: Timestamp(time), ..row }, task),
            _ => Ok(()),
        }
    }
}

/// `OFFSET` and `LIMIT` of a subquery.
pub(super) struct Page {
    pub offset: u64,
    pub limit: Option<u64>,
    pub count: RegisterId,
}

impl Operator for Page {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (number, last) = (
            task.next_number(self.count) as u64,
            self.limit.map_or(u64::MAX, |limit| limit.saturating_add(self.offset)),
        );
        if number > self.offset && number <= last {
            next.emit(row, task)?;
        }
        if number < last { Ok(()) } else { Err(Stop::Enough) }
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        *task.state.register(self.count) = 0;
        next.finish(task)
    }
}

/// `UNION ALL`, which ends with the last of its inputs.
pub(super) struct Union {
    pub inputs: usize,
    pub ended: RegisterId,
}

impl Operator for Union {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        next.emit(row, task)
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        if task.next_number(self.ended) as usize == self.inputs { next.finish(task) } else { Ok(()) }
    }
}
