//! `EMIT CHANGES EVERY`.

use freshet_plan::WindowType;
use freshet_state::{OrderedId, RegisterId};
use freshet_types::{Millis, Timestamp};

use crate::backlog::Job;
use crate::join::identity;
use crate::operator::{Next, Operator, Side};
use crate::paging::Entries;
use crate::step_state::StepState;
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
    pub fn new(every: Millis, window: Option<WindowType>, state: &mut StepState) -> Throttle {
        Throttle { every, window, held: state.ordered("held"), due: state.register("due") }
    }

    /// Emits the held rows whose keys are `from` or later.
    fn release(&self, from: &[u8], next: Next, task: &mut Task) -> Result<()> {
        let rest =
            Entries { from, ..Entries::all(self.held, b"") }.for_each(next.arena, task, |key, row, arena, task| {
                task.state.ordered(self.held).group(b"").delete(key);
                next.using(arena).emit(Row::read(row, arena)?, task)
            })?;
        rest.map_or(Ok(()), |rest| next.put_off(Job::Resume(Row::NONE, Side::Left, &rest), task))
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
        // While the task is suspended, rows that come before these may still be on their way.
        if due > wall_clock || task.buffers.is_suspended() {
            *register = due.0;
            return Ok(Some(due));
        }
        *register = NOTHING_HELD;
        self.release(b"", next, task).map(|()| None)
    }

    fn resume<'a>(&'a self, _: Row<'a>, _: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.release(cursor, next, task)
    }
}
