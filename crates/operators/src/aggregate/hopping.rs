//! Hopping windows, and tumbling ones, which hop by their whole size.

use freshet_plan::{Emit, Lookup, Windowing};
use freshet_state::{KeyedId, Layout};
use freshet_types::{Millis, Timestamp, Window};

use super::{Calls, Group};
use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::segments::Segments;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task};

pub(super) struct Hopping {
    calls: Calls,
    size: Millis,
    advance: Millis,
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
    pub fn new(calls: Calls, size: Millis, advance: Millis, window: Windowing, layout: &mut Layout) -> Hopping {
        let Windowing { grace, retention, emit, .. } = window;
        let (windows, segments, stream_time) = (layout.add_keyed(), Segments::new(retention), StreamTime::new(layout));
        let closing = (emit == Emit::Final).then(|| Timers::new(layout));
        Hopping { calls, size, advance, grace, retention, windows, segments, stream_time, closing }
    }

    /// The windows that hold `time`, earliest first. None starts before 1970.
    #[inline]
    fn windows_of(&self, time: Timestamp) -> impl Iterator<Item = Window> {
        let first = (time - self.size + self.advance).0.max(0) / self.advance.0 * self.advance.0;
        let starts = std::iter::successors(Some(first), |start| start.checked_add(self.advance.0));
        starts.take_while(move |&start| start <= time.0).map(|start| self.window_from(Timestamp(start)))
    }

    #[inline]
    fn window_from(&self, start: Timestamp) -> Window {
        Window { start, end: start + self.size }
    }

    /// Windows that start before this are no longer kept.
    fn oldest_kept(&self, task: &mut Task) -> Timestamp {
        self.stream_time.now(task) - self.retention - self.size + Millis(1)
    }

    fn emit_entry(&self, store_key: &[u8], stored: &[u8], next: Next, task: &mut Task) -> Result<()> {
        let ((key, start), stored) = (Segments::read(store_key, next.arena)?, Timed::read(stored, next.arena)?);
        let group = Group { key, window: Some(self.window_from(start)) };
        next.emit(self.calls.row(group, stored.time, stored.values, next.arena, task), task)
    }
}

impl Operator for Hopping {
    /// Adds the row to each of its windows that is still open: one whose end and grace stream time has not reached.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(values), arena) = (row.key, row.values, next.arena) else { return Ok(()) };
        let now = self.stream_time.observe(row.time, task);
        let (key_bytes, input) = (task.key_bytes(key, arena), self.calls.input(values, arena, task));
        let mut is_late = true;
        for window in self.windows_of(row.time).filter(|window| window.end + self.grace > now) {
            is_late = false;
            let group = Group { key, window: Some(window) };
            let store_key = &*arena.alloc_slice_copy(self.segments.key(key_bytes, window.start, &mut task.buffers.key));
            let (slot, stored) = task.load(self.windows, store_key, arena)?;
            let (time, previous, states) = match stored {
                Some(stored) => {
                    (stored.time.max(row.time), self.calls.previous(group, stored.values, arena, task), stored.values)
                }
                None => {
                    self.closing.iter().for_each(|timers| timers.set(window.end + self.grace, store_key, b"", task));
                    (row.time, None, self.calls.initial(arena))
                }
            };
            self.calls.add(states, &input, arena)?;
            task.save(self.windows, slot, time, Some(states));
            if self.closing.is_none() {
                next.emit(Row { previous, ..self.calls.row(group, time, states, arena, task) }, task)?;
            }
        }
        if is_late { task.drop_row(Notice::Late) } else { self.advance(next, task) }
    }

    #[inline]
    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        let Some(closing) = &self.closing else { return Ok(()) };
        closing.fire_due(self.stream_time.now(task), next, task, |store_key, _, next, task| {
            let windows = task.state.keyed(self.windows);
            let slot = windows.load(store_key)?;
            let stored = windows.value(slot).map(|stored| next.arena.alloc_slice_copy(stored));
            stored.map_or(Ok(()), |stored| self.emit_entry(store_key, stored, next, task))
        })
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        let until = self.segments.older_than(self.oldest_kept(task), &mut task.buffers.key);
        Ok(task.state.keyed(self.windows).purge(until, limit)?)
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
