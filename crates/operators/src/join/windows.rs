//! Joins two windowed tables on their keys and windows, and forgets old windows.

use freshet_types::Millis;

use super::{JoinShape, can_match};
use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timelines::{Timelines, numbered};
use crate::{Notice, Result, Row, Task};

pub(crate) struct WindowJoin {
    shape: JoinShape,
    /// The left and the right, by the window's end and then its start.
    tables: [Timelines; 2],
    stream_time: StreamTime,
}

impl WindowJoin {
    pub fn new(shape: JoinShape, kept_for: Millis, state: &mut StepState) -> WindowJoin {
        WindowJoin {
            shape,
            tables: ["left", "right"].map(|name| Timelines::new(kept_for, name, state)),
            stream_time: StreamTime::new("time", state),
        }
    }
}

impl Operator for WindowJoin {
    /// Emits the window's new result, or a tombstone, with the later of the two rows' times.
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(window)) = (row.present_key(), row.window) else { return task.drop_row(Notice::NullKey) };
        let [own, other] = [side, side.other()].map(|side| &self.tables[side as usize]);
        if window.end < own.oldest_kept(self.stream_time.observe(row.time, task)) {
            return task.drop_row(Notice::Late);
        }
        let (key, entry) = (task.key_bytes(key, next.arena), numbered(window.end, window.start.0));
        if row.values.is_some() {
            own.watch(key, window.end, task)?;
        }
        let mut group = task.state.ordered(own.store).group(key);
        match row.values {
            Some(values) => group.put(&entry, Timed::write(row.time, values, &mut task.buffers.value)),
            None if group.get(&entry, |_| ())?.is_some() => group.delete(&entry),
            None => return Ok(()),
        }
        let partner =
            task.state.ordered(other.store).group(key).get(&entry, |stored| Timed::read(stored, next.arena))?;
        let (time, partner) = match partner.transpose()? {
            Some(partner) => (row.time.max(partner.time), Some(&*partner.values)),
            None if self.shape.keeps(side) => (row.time, None),
            None => return Ok(()),
        };
        let values =
            self.shape.combine(row.key, side.arrange(row.values, partner.filter(|_| can_match(row.key))), next, task);
        next.emit(Row { time, values, previous: None, ..row }, task)
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.tables.iter().try_for_each(|table| table.purge(self.stream_time.now(task), limit, task))
    }
}
