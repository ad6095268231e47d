//! `EMIT CHANGES EVERY`.

use freshet_plan::WindowType;
use freshet_state::{Layout, OrderedId, RegisterId};
use freshet_types::{Millis, Timestamp};

use crate::join::identity;
use crate::operator::{Next, Operator, Side};
use crate::paging::Entries;
use crate::{Notice, Result, Row, Task};

/// What the `due` register holds, when that is not a time.
const NOTHING_HELD: i64 = i64::MIN;
const NOT_TIMED_YET: i64 = -1;

pub(crate) struct Throttle {
    every: Millis,
    window: Option<WindowType>,
    /// The latest row of each changed key. They are state, so their inputs can be committed.
    held: OrderedId,
    due: RegisterId,
}

impl Throttle {
    pub fn new(every: Millis, window: Option<WindowType>, layout: &mut Layout) -> Throttle {
        Throttle { every, window, held: layout.add_ordered(), due: layout.add_register() }
    }
}

impl Operator for Throttle {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        if next.is_pull {
            return next.emit(row, task);
        }
        let Some(key) = identity(&row, self.window, next.arena, task) else { return task.drop_row(Notice::NullKey) };
        task.buffers.value.clear();
        row.write(&mut task.buffers.value);
        task.state.ordered(self.held).group(b"").put(key, &task.buffers.value);
        let due = task.state.register(self.due);
        *due = NOT_TIMED_YET.max(*due);
        Ok(())
    }

    fn tick(&self, wall_clock: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        let (register, longest) = (task.state.register(self.due), wall_clock + self.every);
        let due = match *register {
            NOTHING_HELD => return Ok(None),
            NOT_TIMED_YET => longest,
            // The clock may have been set back, or be another server's.
            due => longest.min(Timestamp(due)),
        };
        if due > wall_clock {
            *register = due.0;
            return Ok(Some(due));
        }
        *register = NOTHING_HELD;
        Entries::all(self.held, b"").for_each(next.arena, task, |key, row, arena, task| {
            task.state.ordered(self.held).group(b"").delete(key);
            next.using(arena).emit(Row::read(row, arena)?, task)
        })?;
        Ok(None)
    }
}
