//! `DEDUPLICATE BY`.

use freshet_expr::Compiled;
use freshet_state::KeyedId;
use freshet_types::{Millis, Value};

use crate::expiry::Expiry;
use crate::operator::{Next, Operator, Side};
use crate::step_state::StepState;
use crate::{Result, Row, Task};

pub(crate) struct Deduplicate {
    by: Vec<Compiled>,
    within: Millis,
    last_seen: KeyedId,
    expiry: Expiry,
}

impl Deduplicate {
    pub fn new(by: Vec<Compiled>, within: Millis, grace: Millis, state: &mut StepState) -> Deduplicate {
        let last_seen = state.keyed("seen");
        Deduplicate { by, within, last_seen, expiry: Expiry::new(last_seen, within + grace, state) }
    }
}

impl Operator for Deduplicate {
    /// Drops a row whose values were seen within `within` of it. A dropped row extends the silence.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        // The row's own time makes nothing forgotten yet, or with no grace the bound would not be inclusive.
        let now = self.expiry.stream_time.now(task);
        self.expiry.stream_time.observe(row.time, task);
        let values = row.values.map(|values| task.eval_all(&self.by, values, next.arena));
        let Some(values) = values.filter(|values| !values.iter().any(Value::is_null)) else {
            return next.emit(row, task);
        };

        let key = task.key_bytes(values, next.arena);
        let (slot, stored) = task.load(self.last_seen, key, next.arena)?;
        if stored.is_none() {
            self.expiry.watch(key, row.time, task);
        }
        let last_seen = stored.map(|stored| stored.time).filter(|&time| time + self.expiry.after > now);
        if last_seen.is_none_or(|time| time < row.time) {
            task.save(self.last_seen, slot, row.time, Some(&[]));
        }
        match last_seen {
            Some(time) if time.0.abs_diff(row.time.0) <= self.within.0.unsigned_abs() => Ok(()),
            _ => next.emit(row, task),
        }
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.expiry.purge(limit, task)
    }
}
