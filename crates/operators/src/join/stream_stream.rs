//! Joins the rows of two streams that have one key and lie close in time.

mod import;

use std::ops::RangeInclusive;

use freshet_expr::Compiled;
use freshet_state::{OrderedId, RegisterId};
use freshet_types::codec::{read_byte, read_row, write_row};
use freshet_types::key_codec::{read_i64, time_key};
use freshet_types::{Arena, Millis, Timestamp, Value};

use super::{JoinShape, can_match, identity};
use crate::backlog::Job;
use crate::operator::{Next, Operator, Side};
use crate::paging::Entries;
use crate::row::joined;
use crate::segments::Segments;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timelines::{after_time, numbered};
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task, Waiting};

/// The first byte of a buffered row.
const SETTLED: u8 = 0;
const AWAITING_PARTNER: u8 = 1;

pub(crate) struct StreamStreamJoin {
    shape: JoinShape,
    /// For each side, what must be equal beside the key.
    equal: [Vec<Compiled>; 2],
    /// For each side, how much later than one of its rows a partner may be.
    reach: [Millis; 2],
    grace: Millis,
    buffers: [Buffer; 2],
    segments: Segments,
    arrivals: RegisterId,
    /// With a `GRACE PERIOD`, a row with no partner is emitted when none can come any more. Without one, ksqlDB
    /// emits it at once, and its matches later. A timer's id is the row's entry in its buffer.
    unmatched: Option<Timers>,
}

/// The rows of one side: a group for each segment and key, by their time and their arrival.
struct Buffer {
    rows: OrderedId,
    stream_time: StreamTime,
}

/// A row, its side, and the key that it is buffered under.
type Arrival<'a> = (Row<'a>, Side, &'a [u8]);

impl StreamStreamJoin {
    pub fn new(
        shape: JoinShape,
        equal: [Vec<Compiled>; 2],
        before: Millis,
        after: Millis,
        grace: Option<Millis>,
        state: &mut StepState,
    ) -> Self {
        let buffers = ["left", "right"]
            .map(|side| Buffer { rows: state.ordered(side), stream_time: StreamTime::new(side, state) });
        let is_outer = shape.keeps(Side::Left) || shape.keeps(Side::Right);
        let unmatched = (is_outer && grace.is_some()).then(|| Timers::new("unmatched", state));
        // ksqlDB's default keeps a row for a day.
        let grace = grace.unwrap_or(Millis((Millis::DAY.0 - (before + after).0).max(0)));
        let segments = Segments::new(before + after + grace);
        StreamStreamJoin {
            shape,
            equal,
            reach: [after, before],
            grace,
            buffers,
            segments,
            arrivals: state.register("arrivals"),
            unmatched,
        }
    }

    fn now(&self, task: &mut Task) -> Timestamp {
        self.buffers[0].stream_time.now(task).max(self.buffers[1].stream_time.now(task))
    }

    /// As in ksqlDB, each side's rows expire by that side's own stream time.
    fn oldest_kept(&self, side: Side, task: &mut Task) -> Timestamp {
        self.buffers[side as usize].stream_time.now(task) - self.reach[0] - self.reach[1] - self.grace
    }

    fn gives_up_at(&self, side: Side, time: Timestamp) -> Timestamp {
        time + self.reach[side as usize] + self.grace + Millis(1)
    }

    fn partner_times(&self, side: Side, time: Timestamp, task: &mut Task) -> RangeInclusive<Timestamp> {
        let other = side.other();
        let earliest = (time - self.reach[other as usize]).max(self.oldest_kept(other, task));
        earliest..=(time + self.reach[side as usize]).min(self.buffers[other as usize].stream_time.latest_seen(task))
    }

    /// The key that `row` is buffered under: what its partners have in common with it. `None` if nothing can.
    fn buffer_key<'a>(&'a self, row: Row<'a>, side: Side, arena: &'a Arena, task: &mut Task) -> Option<&'a [u8]> {
        let key = identity(&row, self.shape.window, arena, task).filter(|_| can_match(row.key))?;
        match task.eval_all(&self.equal[side as usize], row.values?, arena) {
            [] => Some(key),
            further => can_match(Some(further)).then(|| joined(key, task.key_bytes(further, arena), arena)),
        }
    }

    /// Emits a result for each partner of `row` from the buffer's entry `from` on, and sets `matched` if there is one.
    /// Returns the entry to go on from, if the task has no room for all.
    fn emit_matches<'a>(
        &'a self,
        (row, side, key): Arrival<'a>,
        from: Option<&[u8]>,
        matched: &mut bool,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<Option<Vec<u8>>> {
        let (other, own) = (side.other(), row.values.unwrap_or_default());
        let (store, times) = (self.buffers[other as usize].rows, self.partner_times(side, row.time, task));
        let (first, until) = (time_key(*times.start()), after_time(*times.end()));
        // Only a row with a timer says whether it has matched before. Marking the others would cost a write for each
        // match, so they are counted again for each partner.
        let is_marked = self.unmatched.is_some() && self.shape.keeps(other);
        for segment in self.segments.covering(times) {
            let prefix = joined(&segment, key, next.arena);
            let partners = Entries { store, prefix, from: from.unwrap_or(&first), until: &until };
            let rest = partners.for_each(next.arena, task, |entry, mut stored, arena, task| {
                let (status, partner) = (read_byte(&mut stored)?, &*read_row(&mut stored, arena)?);
                let values @ Some(_) = self.shape.matched(row.key, side.arrange(own, partner), arena, task) else {
                    return Ok(());
                };
                let time = Timestamp(read_i64(&mut &*entry)?);
                if let Some(timers) = self.unmatched.as_ref().filter(|_| status == AWAITING_PARTNER) {
                    timers.cancel(self.gives_up_at(other, time), entry, task);
                    task.state
                        .ordered(store)
                        .group(prefix)
                        .put(entry, buffered(SETTLED, partner, &mut task.buffers.value));
                }
                if !is_marked || status == AWAITING_PARTNER {
                    task.count_matched(next.step, other);
                }
                *matched = true;
                next.using(arena).emit(Row { values, time: row.time.max(time), ..row }, task)
            })?;
            if rest.is_some() {
                return Ok(rest);
            }
        }
        Ok(None)
    }

    /// Joins a row and buffers it. A cursor is whether it has matched so far, and the entry of its next partner.
    fn join<'a>(
        &'a self,
        arrival: Arrival<'a>,
        cursor: Option<(&u8, &[u8])>,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let ((row, side, key), arena) = (arrival, next.arena);
        let (own, values) = (&self.buffers[side as usize], row.values.unwrap_or_default());
        let mut matched = cursor.is_some_and(|(&matched, _)| matched != 0);
        if let Some(rest) = self.emit_matches(arrival, cursor.map(|(_, from)| from), &mut matched, next, task)? {
            return next.put_off(Job::Resume(row, side, joined(&[matched.into()], &rest, arena)), task);
        }

        let entry = numbered(row.time, task.next_number(self.arrivals));
        let mut status = SETTLED;
        if matched {
            task.count_matched(next.step, side);
        } else if self.shape.keeps(side) {
            let (alone, due) = (self.without_partner(row, side, arena), self.gives_up_at(side, row.time));
            match self.unmatched.as_ref().filter(|_| due > self.now(task)) {
                None => next.emit(alone, task)?,
                Some(timers) => {
                    task.buffers.value.clear();
                    alone.write(&mut task.buffers.value);
                    timers.set(due, &entry, arena.alloc_slice_copy(&task.buffers.value), task);
                    status = AWAITING_PARTNER;
                }
            }
        }
        if row.time < self.oldest_kept(side, task) {
            return task.drop_row(Notice::Late);
        }
        let prefix = joined(&self.segments.of(row.time), key, arena);
        task.state.ordered(own.rows).group(prefix).insert(&entry, buffered(status, values, &mut task.buffers.value));
        Ok(())
    }

    fn without_partner<'a>(&self, row: Row<'a>, side: Side, arena: &'a Arena) -> Row<'a> {
        Row { values: self.shape.alone(row.key, side, row.values, arena), ..row }
    }

    #[inline]
    fn give_up(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        let Some(unmatched) = &self.unmatched else { return Ok(None) };
        unmatched.fire_due(until, next, task, |timer, arena, task| {
            next.using(arena).emit(Row::read(timer.payload, arena)?, task)
        })
    }
}

impl Operator for StreamStreamJoin {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(_), arena) = (row.values, next.arena) else { return Ok(()) };
        let Some(key) = self.buffer_key(row, side, arena, task) else {
            return match self.shape.keeps(side) {
                true => next.emit(self.without_partner(row, side, arena), task),
                false => task.drop_row(Notice::NullKey),
            };
        };
        self.buffers[side as usize].stream_time.observe(row.time, task);
        self.advance(next, task)?;
        match task.is_suspended() {
            true => next.put_off(Job::Process(row, side), task),
            false => self.join((row, side, key), None, next, task),
        }
    }

    fn resume<'a>(&'a self, row: Row<'a>, side: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        // A volatile key may match nothing any more.
        let key = self.buffer_key(row, side, next.arena, task);
        key.map_or(Ok(()), |key| self.join((row, side, key), cursor.split_first(), next, task))
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        self.give_up(self.now(task), next, task).map(drop)
    }

    fn close_until(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<()> {
        let last = self.give_up(until, next, task)?;
        self.buffers.iter().for_each(|buffer| buffer.stream_time.skip_to(last, task));
        Ok(())
    }

    fn waiting(&self, task: &mut Task) -> Result<Option<Waiting>> {
        Timers::waiting(self.unmatched.as_ref(), self.now(task), task)
    }

    fn import<'a>(&'a self, imported: crate::Imported<'a>, next: Next<'a>, task: &mut Task) -> Result<()> {
        self.take_over(imported, next.arena, task)
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        for side in [Side::Left, Side::Right] {
            let until = self.segments.older_than(self.oldest_kept(side, task), &mut task.buffers.key);
            task.state.ordered(self.buffers[side as usize].rows).purge(until, limit)?;
        }
        Ok(())
    }
}

fn buffered<'o>(status: u8, values: &[Value], out: &'o mut Vec<u8>) -> &'o [u8] {
    out.clear();
    out.push(status);
    write_row(values, out);
    out
}
