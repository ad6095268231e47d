//! Keeps the present rows of a windowed table, until their windows are old.

use freshet_plan::Lookup;
use freshet_types::key_codec::read_i64;
use freshet_types::{Millis, Timestamp, Window};

use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timelines::{Timelines, numbered};
use crate::{Notice, Result, Row, Task};

pub(crate) struct MaterializeWindows {
    /// By the window's end, and then its start.
    rows: Timelines,
    stream_time: StreamTime,
}

impl MaterializeWindows {
    pub fn new(kept_for: Millis, state: &mut StepState) -> MaterializeWindows {
        MaterializeWindows {
            rows: Timelines::new(kept_for, "rows", state),
            stream_time: StreamTime::new("time", state),
        }
    }
}

impl Operator for MaterializeWindows {
    /// A change to a forgotten window is late: nothing could take back the row that it replaces.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(window)) = (row.present_key(), row.window) else { return task.drop_row(Notice::NullKey) };
        if window.end < self.rows.oldest_kept(self.stream_time.observe(row.time, task)) {
            return task.drop_row(Notice::Late);
        }
        let (key, entry) = (task.key_bytes(key, next.arena), numbered(window.end, window.start.0));
        if row.values.is_some() {
            self.rows.watch(key, window.end, task)?;
        }
        let mut group = task.state.ordered(self.rows.store).group(key);
        let stored = group.get(&entry, |stored| Timed::read(stored, next.arena))?.transpose()?;
        match row.values {
            Some(values) => group.put(&entry, Timed::write(row.time, values, &mut task.buffers.value)),
            None if stored.is_some() => group.delete(&entry),
            None => {}
        }
        next.emit(Row { previous: stored.map(|stored| &*stored.values), ..row }, task)
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.rows.purge(self.stream_time.now(task), limit, task)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        let ends = lookup.ends_from(self.rows.oldest_kept(self.stream_time.now(task)));
        self.rows.for_each_stored(&lookup.keys, ends, next, task, |key, mut entry, stored, next, task| {
            let (end, start) = (Timestamp(read_i64(&mut entry)?), Timestamp(read_i64(&mut entry)?));
            let stored = Timed::read(stored, next.arena)?;
            next.emit(
                Row { window: Some(Window { start, end }), ..Row::new(Some(key), stored.time, Some(stored.values)) },
                task,
            )
        })
    }
}
