//! Hopping, tumbling and calendar windows.

use freshet_plan::{Emit, Lookup, Windowing};
use freshet_state::KeyedId;
use freshet_types::{Millis, Timestamp};

use super::{Calls, Group};
use crate::operator::{Next, Operator, Side, numeric_cursor};
use crate::row::Timed;
use crate::segments::Segments;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::tiling::Tiling;
use crate::timers::Timers;
use crate::{Imported, Notice, Result, Row, Task, Waiting};

pub(super) struct Hopping {
    calls: Calls,
    tiling: Tiling,
    /// That of the longest window.
    size: Millis,
    grace: Millis,
    retention: Millis,
    /// Keyed by the group and the window's start.
    windows: KeyedId,
    segments: Segments,
    stream_time: StreamTime,
    /// For `EMIT FINAL`: one for each open window, with the window's store key as its id.
    closing: Option<Timers>,
}

impl Hopping {
    pub fn new(calls: Calls, tiling: Tiling, window: Windowing, state: &mut StepState) -> Hopping {
        let Windowing { grace, retention, emit, .. } = window;
        let (windows, segments, stream_time) =
            (state.keyed("windows"), Segments::new(retention), StreamTime::new("time", state));
        let closing = (emit == Emit::Final).then(|| Timers::new("closing", state));
        Hopping {
            calls,
            tiling,
            size: window.shape.length(),
            grace,
            retention,
            windows,
            segments,
            stream_time,
            closing,
        }
    }

    /// Windows that start before this are no longer kept.
    fn oldest_kept(&self, task: &mut Task) -> Timestamp {
        self.stream_time.now(task) - self.retention - self.size + Millis(1)
    }

    fn emit_entry(&self, store_key: &[u8], stored: &[u8], next: Next, task: &mut Task) -> Result<()> {
        let ((key, start), stored) = (Segments::read(store_key, next.arena)?, Timed::read(stored, next.arena)?);
        let group = Group { key, window: Some(self.tiling.window_from(start)) };
        next.emit(self.calls.row(group, stored.time, stored.values, next.arena, task), task)
    }

    #[inline]
    fn close(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        let Some(closing) = &self.closing else { return Ok(None) };
        closing.fire_due(until, next, task, |timer, arena, task| {
            let windows = task.state.keyed(self.windows);
            let slot = windows.load(timer.id)?;
            let stored = windows.value(slot).map(|stored| arena.alloc_slice_copy(stored));
            stored.map_or(Ok(()), |stored| self.emit_entry(timer.id, stored, next.using(arena), task))
        })
    }

    /// Adds the row to each of its windows from `first_start` on that is still open: one whose end and grace stream
    /// time has not reached. A windowed table's row counts in the windows that hold its own window's start, and the
    /// row that it replaces is taken back.
    #[inline]
    fn add<'a>(&'a self, row: Row<'a>, first_start: Timestamp, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), arena) = (row.key, next.arena) else { return Ok(()) };
        let (now, key_bytes) = (self.stream_time.observe(row.time, task), task.key_bytes(key, arena));
        let added = row.values.map(|values| self.calls.input(values, arena, task));
        let windows = self.tiling.windows_of(row.window.map_or(row.time, |window| window.start));
        let open = windows.filter(|window| window.start >= first_start && window.end + self.grace > now);
        let mut is_late = true;
        next.fan_out(
            row,
            open,
            |window| window.start.0,
            task,
            |window, task| {
                is_late = false;
                let group = Group { key, window: Some(window) };
                let store_key =
                    &*arena.alloc_slice_copy(self.segments.key(key_bytes, window.start, &mut task.buffers.key));
                let (slot, stored) = task.load(self.windows, store_key, arena)?;
                let (time, previous, states) = match stored {
                    Some(stored) => {
                        let previous = self.calls.previous(group, stored.values, arena);
                        self.calls.retract(store_key, stored.values, &row, arena, task)?;
                        (stored.time.max(row.time), previous, stored.values)
                    }
                    None if added.is_none() => return Ok(()),
                    None => {
                        self.closing
                            .iter()
                            .for_each(|timers| timers.set(window.end + self.grace, store_key, b"", task));
                        (row.time, None, self.calls.initial(arena))
                    }
                };
                added
                    .iter()
                    .try_for_each(|input| self.calls.accumulate(store_key, states, &row, input, arena, task))?;
                task.save(self.windows, slot, time, Some(states));
                match self.closing {
                    None => next.emit(Row { previous, ..self.calls.row(group, time, states, arena, task) }, task),
                    Some(_) => Ok(()),
                }
            },
        )?;
        if is_late {
            task.drop_row(Notice::Late)?;
        }
        self.close(now, next, task).map(drop)
    }
}

impl Operator for Hopping {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        self.add(row, Timestamp::MIN, next, task)
    }

    fn resume<'a>(&'a self, row: Row<'a>, _: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.add(row, Timestamp(numeric_cursor(cursor)?), next, task)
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
        self.calls.purge(limit, task)?;
        let until = self.segments.older_than(self.oldest_kept(task), &mut task.buffers.key);
        self.calls.tallies.iter().try_for_each(|&tallies| task.state.ordered(tallies).purge(until, limit))?;
        Ok(task.state.keyed(self.windows).purge(until, limit)?)
    }

    fn import<'a>(&'a self, imported: Imported<'a>, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (row, key, window) = match imported {
            Imported::StreamTime(time) => {
                self.stream_time.skip_to(Some(time), task);
                return Ok(());
            }
            other => other.of_window()?,
        };
        let key = task.key_bytes(key, next.arena);
        let store_key = &*next.arena.alloc_slice_copy(self.segments.key(key, window.start, &mut task.buffers.key));
        let (slot, stored) = task.load(self.windows, store_key, next.arena)?;
        let (stored, closes_at) = (stored.map(|stored| &*stored.values), window.end + self.grace);
        if let Imported::Emitted(_) = imported {
            self.closing.iter().for_each(|timers| timers.cancel(closes_at, store_key, task));
            return next.emit(self.calls.imported_row(Row { values: stored, ..row }, None, next.arena, task), task);
        }
        self.stream_time.observe(row.time, task);
        task.save(self.windows, slot, row.time, row.values);
        let Some(timers) = &self.closing else {
            return next.emit(self.calls.imported_row(row, stored, next.arena, task), task);
        };
        timers.ensure(closes_at, store_key, task);
        Ok(())
    }

    fn closed_until(&self, task: &mut Task) -> Option<Timestamp> {
        Some(self.stream_time.now(task) - self.grace)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        let (entries, starts, ends) =
            (task.state.keyspace().keyed(self.windows), &lookup.window_starts, &lookup.window_ends);
        let first = self.oldest_kept(task).max(*starts.start()).max(*ends.start() - self.size);
        let last = self.stream_time.latest_seen(task).min(*starts.end()).min(*ends.end());
        next.for_each_entry(
            |visit| self.segments.scan_any(&entries, &lookup.keys, first..=last, visit),
            |store_key, stored, next| self.emit_entry(store_key, stored, next, task),
        )
    }
}
