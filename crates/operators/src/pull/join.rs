//! A pull query's join. The right rows are stored by their key, or looked up in their table as the left ones come.

use freshet_expr::{Compiled, compile};
use freshet_plan::JoinKind;
use freshet_sql::Expr;
use freshet_state::{KeyedId, OrderedId, RegisterId, TaskState};
use freshet_types::codec::{read_row, write_row};
use freshet_types::key_codec::write_key;
use freshet_types::{Arena, Timestamp, Value};

use crate::join::{JoinShape, can_match};
use crate::operator::{Next, Operator, Side, until_enough};
use crate::paging::Entries;
use crate::step_state::StepState;
use crate::{Found, Result, Row, Task};

pub(super) struct Join {
    shape: JoinShape,
    /// Of the left and of the right.
    keys: [Vec<Compiled>; 2],
    /// A group for each key, by arrival. A table's key has one row, under no bytes.
    right: OrderedId,
    /// If right rows are kept, those that have had no partner, by arrival.
    unmatched: OrderedId,
    count: RegisterId,
    table: Option<Table>,
}

/// A right side that is read by key.
struct Table {
    scan: usize,
    /// The keys that have been looked up.
    asked: KeyedId,
    /// Above zero once all rows have been read.
    is_whole: RegisterId,
}

impl Join {
    pub fn new(
        kind: JoinKind,
        keys: &[[Expr; 2]],
        condition: Option<&Expr>,
        scan: Option<usize>,
        left_width: usize,
        state: &mut StepState,
    ) -> freshet_sql::Result<Join> {
        let columns = &state.plan.shape(state.step).columns;
        let (left, right) = columns.split_at(left_width);
        let of_side = |side: usize, columns| {
            keys.iter().map(|pair| compile(&pair[side], columns)).collect::<freshet_sql::Result<_>>()
        };
        let condition = condition.map(|condition| compile(condition, columns)).transpose()?;
        Ok(Join {
            shape: JoinShape { kind, widths: [left.len(), right.len()], appended_key: 0, window: None, condition },
            keys: [of_side(0, left)?, of_side(1, right)?],
            right: state.ordered("right"),
            unmatched: state.ordered("unmatched"),
            count: state.register("count"),
            table: scan.map(|scan| Table { scan, asked: state.keyed("looked.up"), is_whole: state.register("whole") }),
        })
    }

    fn store(&self, key: Option<&[u8]>, values: &[Value], task: &mut Task) -> Result<()> {
        let (arrival, stored) = (task.next_number(self.count).to_be_bytes(), &mut task.buffers.value);
        stored.clear();
        write_row(values, stored);
        key.into_iter().for_each(|key| task.state.ordered(self.right).group(key).insert(&arrival, stored));
        if self.shape.keeps(Side::Right) {
            task.state.ordered(self.unmatched).group(b"").insert(&arrival, stored);
        }
        task.pause()
    }

    fn look_up(&self, table: &Table, key: &[u8], task: &mut Task) -> Result<()> {
        if *task.state.register(table.is_whole) > 0 {
            return Ok(());
        }
        let asked = task.state.keyed(table.asked);
        let slot = asked.load(key)?;
        if asked.value(slot).is_some() {
            return Ok(());
        }
        asked.set(slot, Some(&[1]));
        let (own_key, stored, mut arena) = (&mut task.buffers.key, &mut task.buffers.value, Arena::new());
        let mut store = |values: &[Value], state: &mut TaskState| {
            arena.reset();
            own_key.clear();
            write_key(
                arena.alloc_slice_fill_iter(
                    self.keys[1].iter().map(|column| column.eval(values, &arena).unwrap_or_default()),
                ),
                own_key,
            );
            stored.clear();
            write_row(values, stored);
            state.ordered(self.right).group(own_key).put(b"", stored);
            Ok(())
        };
        let found = task.output.look_up(table.scan, key, task.state, &mut store)?;
        *task.state.register(table.is_whole) = (found == Found::WholeTable).into();
        Ok(())
    }
}

impl Operator for Join {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(values) = row.values else { return Ok(()) };
        let key = task.eval_all(&self.keys[side as usize], values, next.arena);
        let key = can_match(Some(key)).then(|| task.key_bytes(key, next.arena));
        if side == Side::Right {
            return self.store(key, values, task);
        }
        let mut is_matched = false;
        if let Some(key) = key {
            self.table.iter().try_for_each(|table| self.look_up(table, key, task))?;
            Entries::all(self.right, key).visit_all(task, |arrival, mut stored, arena, task| {
                let values @ Some(_) = self.shape.matched(None, [values, read_row(&mut stored, arena)?], arena, task)
                else {
                    return Ok(());
                };
                is_matched = true;
                if self.shape.keeps(Side::Right) {
                    task.state.ordered(self.unmatched).group(b"").delete(arrival);
                }
                next.using(arena).emit(Row { values, ..row }, task)
            })?;
        }
        match self.shape.alone(None, Side::Left, row.values.filter(|_| !is_matched), next.arena) {
            None => Ok(()),
            values => next.emit(Row { values, ..row }, task),
        }
    }

    fn finish(&self, side: Side, next: Next, task: &mut Task) -> Result<()> {
        if side == Side::Right {
            return Ok(());
        }
        if self.shape.keeps(Side::Right) {
            until_enough(Entries::all(self.unmatched, b"").visit_all(task, |_, mut stored, arena, task| {
                let values = self.shape.alone(None, Side::Right, Some(read_row(&mut stored, arena)?), arena);
                next.using(arena).emit(Row::new(None, Timestamp(0), values), task)
            }))?;
        }
        next.finish(task)
    }
}
