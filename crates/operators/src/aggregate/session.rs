//! Session windows: runs of a key's rows with no silence longer than the gap.

use std::ops::ControlFlow;

use freshet_plan::{Emit, Lookup, Windowing};
use freshet_state::{Layout, OrderedId, Scan};
use freshet_types::codec::Corrupt;
use freshet_types::{Arena, ArenaVec, Millis, Timestamp, Value, Window};

use super::{Calls, Group};
use crate::operator::{Next, Operator, Side};
use crate::row::Timed;
use crate::segments::Segments;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task};

pub(super) struct Session {
    calls: Calls,
    gap: Millis,
    grace: Millis,
    retention: Millis,
    /// Keyed by the group and the session's end. The value's time is its start.
    sessions: OrderedId,
    segments: Segments,
    stream_time: StreamTime,
    /// For `EMIT FINAL`: one for each open session, with the session's store key as its id.
    closing: Option<Timers>,
}

impl Session {
    pub fn new(calls: Calls, gap: Millis, window: Windowing, layout: &mut Layout) -> Session {
        let Windowing { grace, retention, emit, .. } = window;
        let (sessions, segments, stream_time) =
            (layout.add_ordered(), Segments::new(retention), StreamTime::new(layout));
        let closing = (emit == Emit::Final).then(|| Timers::new(layout));
        Session { calls, gap, grace, retention, sessions, segments, stream_time, closing }
    }

    fn closes_at(&self, end: Timestamp) -> Timestamp {
        end + self.gap + self.grace + Millis(1)
    }

    /// The sessions of `key` that a row at `time` would join.
    fn touching<'a>(
        &self,
        key: &[u8],
        time: Timestamp,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<ArenaVec<'a, (Window, &'a [Value<'a>])>> {
        // A session that has been emitted as final must not be reopened.
        let reach = if self.closing.is_some() { self.gap + self.grace } else { self.retention };
        let ends = (time - self.gap).max(self.stream_time.now(task) - reach)..=self.stream_time.latest_seen(task);
        let (mut found, mut outcome) = (ArenaVec::new_in(arena), Ok::<(), Corrupt>(()));
        self.segments.scan(task.state.ordered(self.sessions), key, ends, &mut |store_key, stored| {
            match Segments::read_time(store_key, key).and_then(|(end, _)| Ok((end, Timed::read(stored, arena)?))) {
                Ok((end, stored)) if stored.time <= time + self.gap => {
                    found.push((Window { start: stored.time, end }, &*stored.values));
                    return ControlFlow::Continue(());
                }
                Ok(_) => {}
                Err(corrupt) => outcome = Err(corrupt),
            }
            ControlFlow::Break(())
        })?;
        outcome?;
        Ok(found)
    }

    fn store_key<'a>(&self, key: &[u8], end: Timestamp, arena: &'a Arena, task: &mut Task) -> &'a [u8] {
        arena.alloc_slice_copy(self.segments.key(key, end, &mut task.buffers.key))
    }

    fn emit_entry(&self, store_key: &[u8], stored: &[u8], next: Next, task: &mut Task) -> Result<()> {
        let ((key, end), stored) = (Segments::read(store_key, next.arena)?, Timed::read(stored, next.arena)?);
        let group = Group { key, window: Some(Window { start: stored.time, end }) };
        next.emit(self.calls.row(group, end, stored.values, next.arena, task), task)
    }
}

impl Operator for Session {
    /// Merges the row and the sessions that it touches into one. Each of those is deleted with a tombstone.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(values), arena) = (row.key, row.values, next.arena) else { return Ok(()) };
        let now = self.stream_time.observe(row.time, task);
        let key_bytes = task.key_bytes(key, arena);
        let touching = self.touching(key_bytes, row.time, arena, task)?;
        let alone = Window { start: row.time, end: row.time };
        let merged = touching
            .iter()
            .fold(alone, |all, (one, _)| Window { start: all.start.min(one.start), end: all.end.max(one.end) });
        if self.closes_at(merged.end) <= now {
            return task.drop_row(Notice::Late);
        }

        let (states, mut replaced) = (self.calls.initial(arena), None);
        for &(window, old_states) in &touching {
            self.calls.merge(states, old_states, arena)?;
            let store_key = self.store_key(key_bytes, window.end, arena, task);
            task.state.ordered(self.sessions).delete(store_key);
            let previous = self.calls.previous(Group { key, window: Some(window) }, old_states, arena, task);
            match &self.closing {
                Some(timers) => timers.cancel(self.closes_at(window.end), store_key, task),
                // As in ksqlDB, only a session of one instant is updated in place, even when the bounds stay.
                None if merged == alone => replaced = previous,
                None => {
                    next.emit(Row { window: Some(window), time: window.end, values: None, previous, ..row }, task)?
                }
            }
        }
        self.calls.add(states, &self.calls.input(values, arena, task), arena)?;
        let store_key = self.store_key(key_bytes, merged.end, arena, task);
        let stored = Timed::write(merged.start, states, &mut task.buffers.value);
        task.state.ordered(self.sessions).insert(store_key, stored);

        let Some(timers) = &self.closing else {
            let result = self.calls.row(Group { key, window: Some(merged) }, merged.end, states, arena, task);
            return next.emit(Row { previous: replaced, ..result }, task);
        };
        timers.set(self.closes_at(merged.end), store_key, b"", task);
        self.advance(next, task)
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        let Some(closing) = &self.closing else { return Ok(()) };
        closing.fire_due(self.stream_time.now(task), next, task, |store_key, _, next, task| {
            let mut stored = None;
            task.state.ordered(self.sessions).scan(store_key, &[store_key, &[0]].concat(), &mut |_, value| {
                stored = Some(&*next.arena.alloc_slice_copy(value));
                ControlFlow::Break(())
            })?;
            stored.map_or(Ok(()), |stored| self.emit_entry(store_key, stored, next, task))
        })
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        let until = self.segments.older_than(self.stream_time.now(task) - self.retention, &mut task.buffers.key);
        Ok(task.state.ordered(self.sessions).purge(until, limit)?)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        let (entries, starts, ends) =
            (task.state.keyspace().ordered(self.sessions), &lookup.window_starts, &lookup.window_ends);
        let first = (self.stream_time.now(task) - self.retention).max(*starts.start()).max(*ends.start());
        let last = self.stream_time.latest_seen(task).min(*ends.end());
        next.for_each_entry(
            |visit| self.segments.scan_any(&entries, &lookup.keys, first..=last, visit),
            |store_key, stored, next| self.emit_entry(store_key, stored, next, task),
        )
    }
}
