//! `ORDER BY`. Rows that tie keep their order of arrival.

use std::ops::ControlFlow;

use freshet_expr::{Compiled, compile};
use freshet_sql::Expr;
use freshet_state::{KeyedId, OrderedId, RegisterId};
use freshet_types::Field;
use freshet_types::key_codec::{write_i64, write_sorted};

use super::Round;
use crate::operator::{Next, Operator, Side, until_enough};
use crate::paging::Entries;
use crate::row::Timed;
use crate::step_state::StepState;
use crate::{Result, Row, Task};

pub(super) struct Sort {
    order: Vec<(Compiled, bool)>,
    /// Only this many of the first rows will be read.
    wanted: Option<u64>,
    /// A group for each round, by `order` and then by arrival.
    rows: OrderedId,
    /// For each round, a key that enough rows come before.
    cutoff: KeyedId,
    count: RegisterId,
    round: Round,
}

impl Sort {
    pub fn new(
        order: &[(Expr, bool)],
        wanted: Option<u64>,
        columns: &[Field],
        state: &mut StepState,
    ) -> freshet_sql::Result<Sort> {
        let order = order
            .iter()
            .map(|(expr, descends)| Ok((compile(expr, columns)?, *descends)))
            .collect::<freshet_sql::Result<_>>()?;
        let (rows, cutoff, count) = (state.ordered("rows"), state.keyed("cutoff"), state.register("count"));
        Ok(Sort { order, wanted: wanted.map(|wanted| wanted.max(1)), rows, cutoff, count, round: Round::new(state) })
    }

    fn move_cutoff(&self, round: &[u8], wanted: u64, task: &mut Task) -> Result<()> {
        let (mut seen, last) = (0, &mut task.buffers.key);
        task.state.ordered(self.rows).group(round).scan(b"", b"", &mut |key, _| {
            seen += 1;
            if seen < wanted {
                return ControlFlow::Continue(());
            }
            key.clone_into(last);
            ControlFlow::Break(())
        })?;
        task.state.keyed(self.cutoff).put(round, Some(last));
        Ok(())
    }
}

impl Operator for Sort {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), round) = (row.values, self.round.current(task)) else { return Ok(()) };
        let sorted_by =
            &*next.arena.alloc_slice_fill_iter(self.order.iter().map(|(expr, _)| task.eval(expr, values, next.arena)));
        task.buffers.key.clear();
        sorted_by
            .iter()
            .zip(&self.order)
            .for_each(|(value, (_, descends))| write_sorted(value, *descends, &mut task.buffers.key));
        if self.wanted.is_some() {
            let cutoff = task.state.keyed(self.cutoff);
            let slot = cutoff.load(&round)?;
            if cutoff.value(slot).is_some_and(|cutoff| *task.buffers.key > *cutoff) {
                return Ok(());
            }
        }
        let count = task.next_number(self.count);
        write_i64(count, &mut task.buffers.key);
        task.state
            .ordered(self.rows)
            .group(&round)
            .insert(&task.buffers.key, Timed::write(row.time, values, &mut task.buffers.value));
        if let Some(wanted) = self.wanted.filter(|&wanted| (count as u64).is_multiple_of(wanted)) {
            self.move_cutoff(&round, wanted, task)?;
        }
        task.pause()
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        let round = self.round.end(task);
        *task.state.register(self.count) = 0;
        until_enough(Entries::all(self.rows, &round).visit_all(task, |_, stored, arena, task| {
            let stored = Timed::read(stored, arena)?;
            next.using(arena).emit(Row::new(None, stored.time, Some(stored.values)), task)
        }))?;
        next.finish(task)
    }
}
