//! Joins the rows of two streams that have one key and lie close in time.

use std::ops::{ControlFlow, RangeInclusive};

use freshet_state::{Layout, OrderedId, RegisterId};
use freshet_types::codec::{read_byte, read_row, write_row};
use freshet_types::{Arena, ArenaVec, Millis, Timestamp, Value};

use super::{JoinShape, identity};
use crate::operator::{Next, Operator, Side};
use crate::segments::Segments;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Notice, Result, Row, Task};

const DAY: Millis = Millis(86_400_000);

/// The first byte of a buffered row.
const SETTLED: u8 = 0;
const AWAITING_PARTNER: u8 = 1;

pub(crate) struct StreamStreamJoin {
    shape: JoinShape,
    /// For each side, how much later than one of its rows a partner may be.
    reach: [Millis; 2],
    grace: Millis,
    buffers: [Buffer; 2],
    segments: Segments,
    arrivals: RegisterId,
    /// With a `GRACE PERIOD`, a row with no partner is emitted when none can come any more. Without one, ksqlDB
    /// emits it at once, and its matches later.
    unmatched: Option<Timers>,
}

/// The rows of one side, keyed by the join key, their time and their arrival.
struct Buffer {
    rows: OrderedId,
    stream_time: StreamTime,
}

impl StreamStreamJoin {
    pub fn new(shape: JoinShape, before: Millis, after: Millis, grace: Option<Millis>, layout: &mut Layout) -> Self {
        let buffers = [(); 2].map(|()| Buffer { rows: layout.add_ordered(), stream_time: StreamTime::new(layout) });
        let is_outer = shape.keeps(Side::Left) || shape.keeps(Side::Right);
        let unmatched = (is_outer && grace.is_some()).then(|| Timers::new(layout));
        // ksqlDB's default keeps a row for a day.
        let grace = grace.unwrap_or(Millis((DAY.0 - (before + after).0).max(0)));
        let segments = Segments::new(before + after + grace);
        StreamStreamJoin {
            shape,
            reach: [after, before],
            grace,
            buffers,
            segments,
            arrivals: layout.add_register(),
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

    /// Emits a result for each partner of `row`, and says whether there was one.
    fn emit_matches<'a>(&self, row: Row<'a>, side: Side, key: &[u8], next: Next<'a>, task: &mut Task) -> Result<bool> {
        let (arena, other) = (next.arena, side.other());
        let (buffer, times) = (self.buffers[other as usize].rows, self.partner_times(side, row.time, task));
        let mut partners = ArenaVec::new_in(arena);
        self.segments.scan(task.state.ordered(buffer), key, times, &mut |store_key, stored| {
            partners.push((&*arena.alloc_slice_copy(store_key), &*arena.alloc_slice_copy(stored)));
            ControlFlow::Continue(())
        })?;
        for &(store_key, mut stored) in &partners {
            let (time, _) = Segments::read_time(store_key, key)?;
            let (status, partner) = (read_byte(&mut stored)?, &*read_row(&mut stored, arena)?);
            if let Some(timers) = self.unmatched.as_ref().filter(|_| status == AWAITING_PARTNER) {
                timers.cancel(self.gives_up_at(other, time), timer_id(other, store_key, arena), task);
                task.state.ordered(buffer).put(store_key, buffered(SETTLED, partner, &mut task.buffers.value));
            }
            let values = self.shape.combine(row.key, side, row.values, Some(partner), arena);
            next.emit(Row { values, time: row.time.max(time), ..row }, task)?;
        }
        Ok(!partners.is_empty())
    }

    fn without_partner<'a>(&self, row: Row<'a>, side: Side, arena: &'a Arena) -> Row<'a> {
        Row { values: self.shape.combine(row.key, side, row.values, None, arena), ..row }
    }
}

impl Operator for StreamStreamJoin {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena) = (row.values, next.arena) else { return Ok(()) };
        let Some(key) = identity(&row, self.shape.window, arena, task) else {
            return match self.shape.keeps(side) {
                true => next.emit(self.without_partner(row, side, arena), task),
                false => task.drop_row(Notice::NullKey),
            };
        };
        let own = &self.buffers[side as usize];
        own.stream_time.observe(row.time, task);
        self.advance(next, task)?;
        let matched = self.emit_matches(row, side, key, next, task)?;

        let arrival = task.next_number(self.arrivals);
        let store_key = self.segments.key(key, row.time, &mut task.buffers.key);
        store_key.extend_from_slice(&arrival.to_be_bytes());
        let store_key = &*arena.alloc_slice_copy(store_key);
        let mut status = SETTLED;
        if !matched && self.shape.keeps(side) {
            let (alone, due) = (self.without_partner(row, side, arena), self.gives_up_at(side, row.time));
            match self.unmatched.as_ref().filter(|_| due > self.now(task)) {
                None => next.emit(alone, task)?,
                Some(timers) => {
                    task.buffers.value.clear();
                    alone.write(&mut task.buffers.value);
                    timers.set(
                        due,
                        timer_id(side, store_key, arena),
                        arena.alloc_slice_copy(&task.buffers.value),
                        task,
                    );
                    status = AWAITING_PARTNER;
                }
            }
        }
        if row.time < self.oldest_kept(side, task) {
            return task.drop_row(Notice::Late);
        }
        task.state.ordered(own.rows).insert(store_key, buffered(status, values, &mut task.buffers.value));
        Ok(())
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        let Some(unmatched) = &self.unmatched else { return Ok(()) };
        unmatched
            .fire_due(self.now(task), next, task, |_, row, next, task| next.emit(Row::read(row, next.arena)?, task))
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

fn timer_id<'a>(side: Side, store_key: &[u8], arena: &'a Arena) -> &'a [u8] {
    let id = arena.alloc_slice_fill_copy(1 + store_key.len(), side as u8);
    id[1..].copy_from_slice(store_key);
    id
}
