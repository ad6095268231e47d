//! Looks each row of a stream up in a table as it was at a given time.

use freshet_expr::Compiled;
use freshet_state::OrderedId;
use freshet_types::key_codec::time_key;
use freshet_types::{Millis, Timestamp, Value};

use super::{JoinShape, can_match, identity};
use crate::operator::{Next, Operator, Side};
use crate::paging::Entries;
use crate::row::Timed;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task};

pub(crate) struct AsOfJoin {
    shape: JoinShape,
    time: Compiled,
    kept_for: Millis,
    /// For each key, the newest first. A delete is an empty entry.
    versions: OrderedId,
    /// One for each version, due when no row can ask for those before it.
    replaced: Timers,
    /// Of the stream alone.
    stream_time: StreamTime,
}

fn newest_first(time: Timestamp) -> [u8; 8] {
    time_key(Timestamp(!time.0))
}

impl AsOfJoin {
    pub fn new(shape: JoinShape, time: Compiled, kept_for: Millis, state: &mut StepState) -> AsOfJoin {
        AsOfJoin {
            shape,
            time,
            kept_for,
            versions: state.ordered("versions"),
            replaced: Timers::new("replaced", state),
            stream_time: StreamTime::new("time", state),
        }
    }

    fn add_version(&self, key: &[u8], row: Row, task: &mut Task) {
        self.replaced.ensure(row.time + self.kept_for, key, task);
        let stored = row.values.map(|values| Timed::write(row.time, values, &mut task.buffers.value));
        task.state.ordered(self.versions).group(key).put(&newest_first(row.time), stored.unwrap_or_default());
    }
}

impl Operator for AsOfJoin {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let arena = next.arena;
        let key = identity(&row, None, arena, task).filter(|_| can_match(row.key));
        let partner = match (side, key, row.values) {
            (Side::Right, Some(key), _) => {
                self.add_version(key, row, task);
                return Ok(());
            }
            (Side::Left, _, None) => return Ok(()),
            (Side::Left, Some(key), Some(values)) => {
                let oldest = self.stream_time.observe(row.time, task) - self.kept_for;
                let time = match task.eval(&self.time, values, arena) {
                    Value::BigInt(millis) | Value::Timestamp(millis) => Some(Timestamp(millis)),
                    _ => None,
                };
                match time {
                    Some(time) if time < oldest => return task.drop_row(Notice::Late),
                    Some(time) => {
                        let found = Entries { from: &newest_first(time), ..Entries::all(self.versions, key) }
                            .first(1, arena, task)?;
                        found.first().map(|&(_, stored)| stored).filter(|stored| !stored.is_empty())
                    }
                    None => None,
                }
            }
            (_, None, _) if self.shape.keeps(side) => None,
            (_, None, _) => return task.drop_row(Notice::NullKey),
        };
        let partner = partner.map(|stored| Timed::read(stored, arena)).transpose()?;
        match self.shape.combine(row.key, [row.values, partner.map(|stored| &*stored.values)], next, task) {
            None => Ok(()),
            values => next.emit(Row { values, ..row }, task),
        }
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.replaced.fire_some(self.stream_time.now(task), limit, task, |timer, limit, arena, task| {
            let from = newest_first(timer.due - self.kept_for - Millis(1));
            let deleted =
                Entries { from: &from, ..Entries::all(self.versions, timer.id) }.delete(limit, arena, task)?;
            if deleted == limit {
                self.replaced.ensure(timer.due, timer.id, task);
            }
            Ok(deleted)
        })
    }
}
