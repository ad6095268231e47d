//! Sliding windows, as Kafka Streams defines them: one ends at each row, and one starts just after it if a later row
//! falls into that. Both bounds are inclusive, and no window starts before 1970.

use freshet_plan::{Emit, Lookup, Windowing};

use freshet_types::key_codec::{read_i64, time_key};
use freshet_types::{Millis, Timestamp, Value, Window};

use super::{Calls, Group, Input};
use crate::operator::{Next, Operator, Side};
use crate::row::{Timed, joined};
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timelines::{Timelines, numbered};
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task, Waiting};

const TICK: Millis = Millis(1);

pub(super) struct Sliding {
    calls: Calls,
    size: Millis,
    grace: Millis,
    /// What each row brings to the functions, by its time and arrival. A new window is computed from these.
    rows: Timelines,
    /// By their start.
    windows: Timelines,
    stream_time: StreamTime,
    /// For `EMIT FINAL`: one for each open window, with the key and the start as its id.
    closing: Option<Timers>,
}

/// A key, and its stored form.
type Key<'a> = (&'a [Value<'a>], &'a [u8]);

impl Sliding {
    pub fn new(calls: Calls, size: Millis, window: Windowing, state: &mut StepState) -> Sliding {
        let Windowing { grace, retention, emit, .. } = window;
        let (rows, windows) =
            (Timelines::new(size + grace + TICK, "rows", state), Timelines::new(retention, "windows", state));
        let (stream_time, closing) =
            (StreamTime::new("time", state), (emit == Emit::Final).then(|| Timers::new("closing", state)));
        Sliding { calls, size, grace, rows, windows, stream_time, closing }
    }

    fn group<'a>(&self, key: &'a [Value<'a>], start: Timestamp) -> Group<'a> {
        Group { key, window: Some(Window { start, end: start + self.size }) }
    }

    /// Computes the window from `start`, unless it exists or has no row.
    fn create<'a>(&'a self, key: Key<'a>, start: Timestamp, next: Next<'a>, task: &mut Task) -> Result<()> {
        if task.state.ordered(self.windows.store).group(key.1).get(&time_key(start), |_| ())?.is_some() {
            return Ok(());
        }
        let rows = self.rows.within(key.1, start..=start + self.size, next.arena, task)?;
        let Some(&(mut latest, _)) = rows.last() else { return Ok(()) };
        rows.sort_unstable_by_key(|(entry, _)| entry.get(size_of::<i64>()..));
        let states = self.calls.initial(next.arena);
        for &(entry, stored) in &*rows {
            self.calls.add(key.1, states, &Input::read(entry, stored, next.arena)?, next.arena, task)?;
        }
        self.windows.watch(key.1, start, task)?;
        if let Some(closing) = &self.closing {
            closing.set(start + self.size + self.grace + TICK, joined(key.1, &time_key(start), next.arena), b"", task);
        }
        self.save(key, start, Timed { time: Timestamp(read_i64(&mut latest)?), values: states }, None, next, task)
    }

    fn save<'a>(
        &'a self,
        key: Key<'a>,
        start: Timestamp,
        states: Timed<'a>,
        previous: Option<&'a [Value<'a>]>,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let stored = Timed::write(states.time, states.values, &mut task.buffers.value);
        task.state.ordered(self.windows.store).group(key.1).put(&time_key(start), stored);
        if self.closing.is_some() {
            return Ok(());
        }
        let result = self.calls.row(self.group(key.0, start), states.time, states.values, next.arena, task);
        next.emit(Row { previous, ..result }, task)
    }

    fn emit_entry<'a>(
        &'a self,
        key: &'a [Value<'a>],
        mut start: &[u8],
        stored: &[u8],
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let (group, stored) = (self.group(key, Timestamp(read_i64(&mut start)?)), Timed::read(stored, next.arena)?);
        next.emit(self.calls.row(group, stored.time, stored.values, next.arena, task), task)
    }

    fn close(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        let Some(closing) = &self.closing else { return Ok(None) };
        self.windows.for_each_closed(closing, until, next, task, |key, start, stored, next, task| {
            self.emit_entry(key, start, stored, next, task)
        })
    }
}

impl Operator for Sliding {
    /// Updates the open windows that hold the row, latest first. Then makes those that it brings about: the one after
    /// the row before it, its own, and the one after it.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(values), arena) = (row.key, row.values, next.arena) else { return Ok(()) };
        let first_open = self.stream_time.observe(row.time, task) - self.grace - self.size;
        if row.time + TICK < first_open {
            return task.drop_row(Notice::Late);
        }
        let (key, input) = ((key, task.key_bytes(key, arena)), self.calls.input(values, arena, task));
        self.rows.watch(key.1, row.time, task)?;
        input.write(&mut task.buffers.value);
        task.state
            .ordered(self.rows.store)
            .group(key.1)
            .insert(&numbered(row.time, input.arrival), &task.buffers.value);

        let own_start = (row.time - self.size).max(Timestamp(0));
        let holding = self.windows.within(key.1, own_start.max(first_open)..=row.time, arena, task)?;
        for (start, stored) in holding.iter_mut().rev() {
            let (start, stored) = (Timestamp(read_i64(start)?), Timed::read(stored, arena)?);
            let previous = self.calls.previous(self.group(key.0, start), stored.values, arena);
            self.calls.add(key.1, stored.values, &input, arena, task)?;
            self.save(key, start, Timed { time: stored.time.max(row.time), ..stored }, previous, next, task)?;
        }
        let before = self.rows.within(key.1, row.time - self.size - TICK..=row.time - TICK, arena, task)?;
        let before = before.last_mut().map(|(entry, _)| read_i64(entry).map(Timestamp)).transpose()?;
        for start in before.map(|time| time + TICK).into_iter().chain([own_start, row.time + TICK]) {
            if start >= first_open {
                self.create(key, start, next, task)?;
            }
        }
        self.advance(next, task)
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        self.close(self.stream_time.now(task), next, task).map(drop)
    }

    fn close_until(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<()> {
        self.close(until, next, task).map(|last| self.stream_time.skip_to(last, task))
    }

    fn waiting(&self, task: &mut Task) -> Result<Option<Waiting>> {
        Timers::waiting(self.closing.as_ref(), self.stream_time.now(task), task)
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        let now = self.stream_time.now(task);
        [&self.rows, &self.windows].iter().try_for_each(|timelines| timelines.purge(now, limit, task))
    }

    fn closed_until(&self, task: &mut Task) -> Option<Timestamp> {
        Some(self.stream_time.now(task) - self.grace - TICK)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        let (starts, ends) = (&lookup.window_starts, &lookup.window_ends);
        let first =
            self.windows.oldest_kept(self.stream_time.now(task)).max(*starts.start()).max(*ends.start() - self.size);
        self.windows.for_each_stored(
            &lookup.keys,
            first..=*starts.end(),
            next,
            task,
            |key, start, stored, next, task| self.emit_entry(key, start, stored, next, task),
        )
    }
}
