//! Session windows: runs of a key's rows with no silence longer than the gap.

use std::ops::ControlFlow;

use freshet_plan::{Emit, Lookup, Windowing};
use freshet_types::codec::Corrupt;
use freshet_types::key_codec::{read_i64, time_key};
use freshet_types::{Arena, ArenaVec, Millis, Timestamp, Value, Window};

use super::{Calls, Group};
use crate::operator::{Next, Operator, Side};
use crate::row::{Timed, joined};
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timelines::Timelines;
use crate::timers::Timers;
use crate::{Imported, Notice, Result, Row, Task, Waiting};

pub(super) struct SessionWindows {
    calls: Calls,
    gap: Millis,
    grace: Millis,
    /// By the session's end. The value's time is its start.
    sessions: Timelines,
    stream_time: StreamTime,
    /// For `EMIT FINAL`: one for each open session, with the key and the end as its id.
    closing: Option<Timers>,
}

impl SessionWindows {
    pub fn new(calls: Calls, gap: Millis, window: Windowing, state: &mut StepState) -> SessionWindows {
        let Windowing { grace, retention, emit, .. } = window;
        let (sessions, stream_time) = (Timelines::new(retention, "sessions", state), StreamTime::new("time", state));
        let closing = (emit == Emit::Final).then(|| Timers::new("closing", state));
        SessionWindows { calls, gap, grace, sessions, stream_time, closing }
    }

    fn closes_at(&self, end: Timestamp) -> Timestamp {
        end + self.gap + self.grace + Millis(1)
    }

    /// The sessions of `key` that a row at `time` would join.
    fn touching<'a>(
        &self,
        key: &[u8],
        time: Timestamp,
        now: Timestamp,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<ArenaVec<'a, (Window, &'a [Value<'a>])>> {
        // A session that has been emitted as final must not be reopened.
        let oldest = if self.closing.is_some() { now - self.gap - self.grace } else { self.sessions.oldest_kept(now) };
        let (mut found, mut outcome) = (ArenaVec::new_in(arena), Ok::<(), Corrupt>(()));
        let from = time_key((time - self.gap).max(oldest));
        task.state.ordered(self.sessions.store).group(key).scan(&from, b"", &mut |mut end, stored| {
            match read_i64(&mut end).and_then(|end| Ok((Timestamp(end), Timed::read(stored, arena)?))) {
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

    fn emit_entry<'a>(
        &'a self,
        key: &'a [Value<'a>],
        mut end: &[u8],
        stored: &[u8],
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let (end, stored) = (Timestamp(read_i64(&mut end)?), Timed::read(stored, next.arena)?);
        let group = Group { key, window: Some(Window { start: stored.time, end }) };
        next.emit(self.calls.row(group, end, stored.values, next.arena, task), task)
    }

    fn close(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        let Some(closing) = &self.closing else { return Ok(None) };
        self.sessions.for_each_closed(closing, until, next, task, |key, end, stored, next, task| {
            self.emit_entry(key, end, stored, next, task)
        })
    }
}

impl Operator for SessionWindows {
    /// Merges the row and the sessions that it touches into one. Each of those is deleted with a tombstone.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(values), arena) = (row.key, row.values, next.arena) else { return Ok(()) };
        let now = self.stream_time.observe(row.time, task);
        let key_bytes = task.key_bytes(key, arena);
        let touching = self.touching(key_bytes, row.time, now, arena, task)?;
        let alone = Window { start: row.time, end: row.time };
        let merged = touching
            .iter()
            .fold(alone, |all, (one, _)| Window { start: all.start.min(one.start), end: all.end.max(one.end) });
        if self.closes_at(merged.end) <= now {
            return task.drop_row(Notice::Late);
        }
        if touching.is_empty() {
            self.sessions.watch(key_bytes, merged.end, task)?;
        }

        let (states, mut replaced) = (self.calls.initial(arena), None);
        let timer_id = |end| joined(key_bytes, &time_key(end), arena);
        for &(window, old_states) in &touching {
            self.calls.merge(states, old_states, arena, task)?;
            task.state.ordered(self.sessions.store).group(key_bytes).delete(&time_key(window.end));
            let previous = self.calls.previous(Group { key, window: Some(window) }, old_states, arena);
            match &self.closing {
                Some(timers) => timers.cancel(self.closes_at(window.end), timer_id(window.end), task),
                // As in ksqlDB, only a session of one instant is updated in place, even when the bounds stay.
                None if merged == alone => replaced = previous,
                None => {
                    next.emit(Row { window: Some(window), time: window.end, values: None, previous, ..row }, task)?
                }
            }
        }
        self.calls.add(key_bytes, states, &self.calls.input(values, arena, task), arena, task)?;
        let stored = Timed::write(merged.start, states, &mut task.buffers.value);
        task.state.ordered(self.sessions.store).group(key_bytes).insert(&time_key(merged.end), stored);

        let Some(timers) = &self.closing else {
            let result = self.calls.row(Group { key, window: Some(merged) }, merged.end, states, arena, task);
            return next.emit(Row { previous: replaced, ..result }, task);
        };
        timers.set(self.closes_at(merged.end), timer_id(merged.end), b"", task);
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
        self.sessions.purge(self.stream_time.now(task), limit, task)
    }

    fn import<'a>(&'a self, imported: Imported<'a>, next: Next<'a>, task: &mut Task) -> Result<()> {
        let ((row, key, window), arena) = match imported {
            Imported::StreamTime(time) => {
                self.stream_time.skip_to(Some(time), task);
                return Ok(());
            }
            other => (other.of_window()?, next.arena),
        };
        let (key, end) = (task.key_bytes(key, arena), time_key(window.end));
        let (closes_at, timer_id) = (self.closes_at(window.end), joined(key, &end, arena));
        let stored = task.state.ordered(self.sessions.store).group(key).get(&end, |it| Timed::read(it, arena))?;
        let stored = stored.transpose()?.map(|it| (Window { start: it.time, end: window.end }, &*it.values));
        let own = stored.filter(|(stored, _)| *stored == window).map(|(_, states)| states);
        if let Imported::Emitted(_) = imported {
            self.closing.iter().filter(|_| own.is_some()).for_each(|timers| timers.cancel(closes_at, timer_id, task));
            return next.emit(self.calls.imported_row(Row { values: own, ..row }, None, arena, task), task);
        }
        // A session that has grown backwards may come before the delete of the one that it replaces.
        let replaced = match row.values {
            None if own.is_none() => return Ok(()),
            None => {
                task.state.ordered(self.sessions.store).group(key).delete(&end);
                self.closing.iter().for_each(|timers| timers.cancel(closes_at, timer_id, task));
                None
            }
            Some(states) => {
                self.stream_time.observe(window.end, task);
                self.sessions.watch(key, window.end, task)?;
                let bytes = Timed::write(window.start, states, &mut task.buffers.value);
                task.state.ordered(self.sessions.store).group(key).put(&end, bytes);
                self.closing.iter().for_each(|timers| timers.ensure(closes_at, timer_id, task));
                stored.filter(|_| own.is_none())
            }
        };
        let deleted =
            replaced.map(|(window, states)| (Row { window: Some(window), values: None, ..row }, Some(states)));
        let mut changes = deleted.into_iter().chain([(row, own)]).filter(|_| self.closing.is_none());
        changes.try_for_each(|(row, before)| next.emit(self.calls.imported_row(row, before, arena, task), task))
    }

    fn closed_until(&self, task: &mut Task) -> Option<Timestamp> {
        Some(self.stream_time.now(task) - self.gap - self.grace - Millis(1))
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        let ends = lookup.ends_from(self.sessions.oldest_kept(self.stream_time.now(task)));
        self.sessions.for_each_stored(&lookup.keys, ends, next, task, |key, end, stored, next, task| {
            self.emit_entry(key, end, stored, next, task)
        })
    }
}
