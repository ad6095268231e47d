//! Looks each row of a stream up in a table that the server holds whole.

use freshet_expr::Compiled;
use freshet_types::Arena;

use super::{JoinShape, can_match};
use crate::backlog::Job;
use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::{Notice, Result, Row, Stop, Task};

/// Each task holds them in memory, and tries them all for each row.
const MAX_TRIED_ROWS: usize = 10_000;

pub(crate) struct GlobalJoin {
    pub shape: JoinShape,
    /// With none, every row of the table is tried.
    pub key: Vec<Compiled>,
    /// Its position in [`Stage::global_tables`](crate::Stage::global_tables).
    pub table: usize,
}

impl GlobalJoin {
    /// `after` is the key of the last partner that `row` has had.
    fn try_every_row<'a>(&'a self, row: Row<'a>, after: Option<&[u8]>, next: Next<'a>, task: &mut Task) -> Result<()> {
        let entries = task.state.shared(self.table).entries(MAX_TRIED_ROWS + 1)?;
        if entries.len() > MAX_TRIED_ROWS {
            let message =
                format!("a global table that is not joined on its whole key can have at most {MAX_TRIED_ROWS} rows");
            return Err(Stop::Failed(message.into()));
        }
        let (mut has_partner, mut arena) = (after.is_some(), Arena::new());
        for (key, stored) in &entries[entries.partition_point(|(key, _)| Some(&key[..]) <= after)..] {
            arena.reset();
            let rows = [row.values.unwrap_or_default(), &*Timed::read(stored, &arena)?.values];
            let Some(values) = self.shape.matched(row.key, rows, &arena, task) else { continue };
            if !std::mem::replace(&mut has_partner, true) {
                task.count_matched(next.step, Side::Left);
            }
            next.using(&arena).emit(Row { values: Some(values), ..row }, task)?;
            if !task.has_room() {
                return next.put_off(Job::Resume(row, Side::Left, key), task);
            }
        }
        match self.shape.alone(row.key, Side::Left, row.values.filter(|_| !has_partner), next.arena) {
            None => Ok(()),
            values => next.emit(Row { values, ..row }, task),
        }
    }
}

impl Operator for GlobalJoin {
    fn resume<'a>(&'a self, row: Row<'a>, _: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.try_every_row(row, Some(cursor), next, task)
    }

    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena) = (row.values, next.arena) else { return Ok(()) };
        if self.key.is_empty() {
            return self.try_every_row(row, None, next, task);
        }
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
