//! Puts the rows of each partition in order of time, for a pattern.

use freshet_expr::Compiled;
use freshet_state::{KeyedId, RegisterId};
use freshet_types::key_codec::time_key;
use freshet_types::{Millis, Timestamp};

use crate::expiry::Expiry;
use crate::operator::{Next, Operator, Side};
use crate::step_state::StepState;
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task, Waiting};

pub(crate) struct Order {
    partition_by: Vec<Compiled>,
    grace: Millis,
    /// For each partition, the time of the last row that has been passed on.
    latest: KeyedId,
    expiry: Expiry,
    /// The rows that wait, each with its arrival as its id.
    held: Timers,
    arrivals: RegisterId,
}

impl Order {
    pub fn new(partition_by: Vec<Compiled>, grace: Millis, kept_for: Millis, state: &mut StepState) -> Order {
        let latest = state.keyed("latest");
        Order {
            partition_by,
            grace,
            latest,
            expiry: Expiry::new(latest, kept_for + grace, state),
            held: Timers::new("held", state),
            arrivals: state.register("arrivals"),
        }
    }

    /// A row is late if it is behind its partition.
    fn pass_on<'a>(&'a self, row: Row<'a>, next: Next<'a>, task: &mut Task) -> Result<()> {
        let partition = task.eval_all(&self.partition_by, row.values.unwrap_or_default(), next.arena);
        let key = task.key_bytes(partition, next.arena);
        let (slot, latest) = task.load(self.latest, key, next.arena)?;
        match latest {
            Some(latest) if row.time < latest.time => return task.drop_row(Notice::Late),
            Some(_) => {}
            None => self.expiry.watch(key, row.time, task),
        }
        task.save(self.latest, slot, row.time, Some(&[]));
        next.emit(row, task)
    }

    fn release(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        self.held.fire_due(until, next, task, |timer, arena, task| {
            self.pass_on(Row::read(timer.payload, arena)?, next.using(arena), task)
        })
    }
}

impl Operator for Order {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        if row.values.is_none() {
            return Ok(());
        }
        let is_expired = row.time + self.expiry.after <= self.expiry.stream_time.observe(row.time, task);
        // The partition of a very old row may have been forgotten. A wrong clock would make all its later rows late.
        if is_expired || row.time > task.limits.trusted_until {
            return task.drop_row(Notice::Late);
        }
        if self.grace == Millis(0) {
            return self.pass_on(row, next, task);
        }
        task.buffers.value.clear();
        row.write(&mut task.buffers.value);
        let (arrival, written) =
            (Timestamp(task.next_number(self.arrivals)), next.arena.alloc_slice_copy(&task.buffers.value));
        self.held.set(row.time + self.grace, &time_key(arrival), written, task);
        self.advance(next, task)
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        self.release(self.expiry.stream_time.now(task), next, task).map(drop)
    }

    fn close_until(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<()> {
        self.release(until, next, task).map(|last| self.expiry.stream_time.skip_to(last, task))
    }

    fn waiting(&self, task: &mut Task) -> Result<Option<Waiting>> {
        Timers::waiting(Some(&self.held), self.expiry.stream_time.now(task), task)
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.expiry.purge(limit, task)
    }
}
