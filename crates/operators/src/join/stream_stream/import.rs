//! Fills a join's buffers with the rows that another engine has kept.

use freshet_types::Arena;
use freshet_types::codec::{read_byte, read_row};
use freshet_types::key_codec::time_key;

use super::{AWAITING_PARTNER, SETTLED, StreamStreamJoin, buffered};
use crate::join::identity;
use crate::operator::Side;
use crate::paging::Entries;
use crate::row::joined;
use crate::timelines::{after_time, numbered};
use crate::{Imported, Result, Row, Stop, Task};

impl StreamStreamJoin {
    pub(super) fn take_over<'a>(&'a self, imported: Imported<'a>, arena: &'a Arena, task: &mut Task) -> Result<()> {
        let side = |is_left| if is_left { Side::Left } else { Side::Right };
        match imported {
            Imported::Buffered { row, is_left } => {
                self.keep(row, side(is_left), arena, task);
                Ok(())
            }
            Imported::Unmatched { row, is_left } => self.await_partner(row, side(is_left), arena, task),
            other => Err(other.does_not_fit()),
        }
    }

    fn keep<'a>(&'a self, row: Row<'a>, side: Side, arena: &'a Arena, task: &mut Task) {
        let Some((key, values)) = self.buffer_key(row, side, arena, task).zip(row.values) else { return };
        let own = &self.buffers[side as usize];
        own.stream_time.observe(row.time, task);
        let entry = numbered(row.time, task.next_number(self.arrivals));
        let prefix = joined(&self.segments.of(row.time), key, arena);
        task.state.ordered(own.rows).group(prefix).insert(&entry, buffered(SETTLED, values, &mut task.buffers.value));
    }

    fn await_partner<'a>(&'a self, row: Row<'a>, side: Side, arena: &'a Arena, task: &mut Task) -> Result<()> {
        let Some(timers) = self.unmatched.as_ref().filter(|_| self.shape.keeps(side)) else { return Ok(()) };
        let Some(key) = identity(&row, self.shape.window, arena, task) else { return Ok(()) };
        let (store, prefix) = (self.buffers[side as usize].rows, joined(&self.segments.of(row.time), key, arena));
        let (from, until) = (time_key(row.time), after_time(row.time));
        let rows = Entries { store, prefix, from: &from, until: &until }.first(usize::MAX, arena, task)?;
        if rows.is_empty() {
            return Err(Stop::Failed("a row that waits for a partner is missing from the join's buffer".into()));
        }
        for &(entry, mut stored) in &*rows {
            let (_, values) = (read_byte(&mut stored)?, &*read_row(&mut stored, arena)?);
            let marked = buffered(AWAITING_PARTNER, values, &mut task.buffers.value);
            task.state.ordered(store).group(prefix).put(entry, marked);
            let mut alone = Vec::new();
            self.without_partner(Row { values: Some(values), ..row }, side, arena).write(&mut alone);
            timers.set(self.gives_up_at(side, row.time), entry, &alone, task);
        }
        Ok(())
    }
}
