//! The frame of a running value: the last rows of a partition, by their number or by their time.
//!
//! The states of the latest frame are kept. A new row is added to them and those that leave are taken back, so a row
//! costs the same however large the frame is. Only a row that is out of order, and a function that cannot take a row
//! back, go through all the rows of the frame.

use freshet_expr::{Compiled, compile};
use freshet_plan::Frame;
use freshet_state::OrderedId;
use freshet_types::codec::Corrupt;
use freshet_types::key_codec::time_key;
use freshet_types::{Arena, Millis, Timestamp, Value};

use super::{Calls, Input};
use crate::paging::{Entries, PAGE};
use crate::row::joined;
use crate::step_state::StepState;
use crate::timelines::{after_time, numbered};
use crate::{Result, Task};

/// A row may be out of order by the frame's length, or by this if that is more.
const LEAST_LATENESS: Millis = Millis(60_000);
/// Each time a partition has had this many rows, up to four times as many old ones are deleted.
const ROWS_BETWEEN_DELETES: i64 = 16;
/// A partition's number of rows, its highest position, and the first entry in its states. Those follow.
const HEAD: usize = 3;

pub(super) struct Rolling {
    /// With none, a row's position is its number.
    position: Option<Compiled>,
    length: Millis,
    lateness: Millis,
    /// The calls whose states are kept. `None` if one cannot take a row back.
    kept: Option<Calls>,
    /// A group for each partition: what each row brings to the functions, by its position and its arrival.
    rows: OrderedId,
}

pub(super) enum Rolled<'a> {
    /// The row's values, and each function's result.
    Results(&'a [Value<'a>]),
    /// The task has had no room to take back all the rows that leave, and the row has not been added.
    Unfinished,
    TooLate,
}

impl Rolling {
    pub fn new(frame: &Frame, kept: Option<Calls>, state: &mut StepState) -> freshet_sql::Result<Rolling> {
        let (position, length) = match frame {
            Frame::Rows(count) => (None, Millis((*count).try_into().unwrap_or(i64::MAX))),
            Frame::Range { position, length } => {
                (Some(compile(position, &state.plan.shape(state.step).columns)?), Millis(*length))
            }
        };
        let may_be_late = position.is_some() && !state.plan.is_compound_pull();
        let lateness = if may_be_late { length.max(LEAST_LATENESS) } else { Millis(0) };
        Ok(Rolling { position, length, lateness, kept, rows: state.ordered("frames") })
    }

    pub fn initial<'a>(&'a self, arena: &'a Arena) -> &'a mut [Value<'a>] {
        let head: [Value; HEAD] = [Value::BigInt(0), Value::BigInt(i64::MIN), Value::Bytes(&[])];
        let states = self.kept.as_ref().map_or(&[][..], |calls| calls.initial(arena));
        arena.alloc_slice_fill_with(HEAD + states.len(), |at| if at < HEAD { head[at] } else { states[at - HEAD] })
    }

    /// Whether the frame of a row at `time` may have had rows of a partition that has expired by `now`. A `ttl` that is
    /// no longer than the frame is meant to cut it short.
    pub fn reaches_beyond(&self, ttl: Millis, time: Timestamp, now: Timestamp) -> bool {
        self.position.is_some() && ttl > self.length && time - self.length + ttl <= now
    }

    /// `whole` are the calls whose states hold all that they need, and so can be worked out anew.
    pub fn add<'a>(
        &'a self,
        whole: &'a Calls,
        (partition, key): (&[Value], &[u8]),
        head: &mut [Value<'a>],
        values: &[Value<'a>],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<Rolled<'a>> {
        let [Value::BigInt(count), Value::BigInt(highest), Value::Bytes(first), states @ ..] = head else {
            return Err(Corrupt.into());
        };
        let position = match self.position.as_ref().map(|position| task.eval(position, values, arena)) {
            None => Timestamp(*count),
            Some(Value::BigInt(position)) => Timestamp(position),
            Some(_) => return Ok(Rolled::TooLate),
        };
        let latest = position.max(Timestamp(*highest));
        let start = &*arena.alloc(time_key(latest - self.length));
        *highest = latest.0;
        if let Some(kept) = &self.kept {
            let mut from = *first;
            while from < &start[..] {
                let leaving = Entries { store: self.rows, prefix: key, from, until: start }.first(PAGE, arena, task)?;
                for (done, &(entry, stored)) in leaving.iter().enumerate() {
                    if done > 0 && !task.has_room() {
                        *first = entry;
                        return Ok(Rolled::Unfinished);
                    }
                    kept.retract_input(key, states, &Input::read(entry, stored, arena)?, arena, task)?;
                }
                from = match &*leaving {
                    [.., (last, _)] if leaving.len() == PAGE => joined(last, &[0], arena),
                    _ => start,
                };
            }
        }
        *first = start;
        *count += 1;

        let input = whole.input(values, arena, task);
        input.write(&mut task.buffers.value);
        task.state.ordered(self.rows).group(key).insert(&numbered(position, input.arrival), &task.buffers.value);
        if *count % ROWS_BETWEEN_DELETES == 0 {
            let until = time_key(latest - self.length - self.lateness);
            Entries { until: &until, ..Entries::all(self.rows, key) }.delete(
                4 * ROWS_BETWEEN_DELETES as usize,
                arena,
                task,
            )?;
        }
        if let Some(kept) = self.kept.as_ref().filter(|_| position >= latest - self.length) {
            kept.add(key, states, &input, arena, task)?;
            if position == latest {
                return Ok(Rolled::Results(kept.results_after([values, &[]], partition, states, arena, task)));
            }
        }
        if position < latest - self.lateness {
            return Ok(Rolled::TooLate);
        }
        let (from, until, states) = (time_key(position - self.length), after_time(position), whole.initial(arena));
        for &(entry, stored) in
            &*(Entries { store: self.rows, prefix: key, from: &from, until: &until }).first(usize::MAX, arena, task)?
        {
            whole.add(key, states, &Input::read(entry, stored, arena)?, arena, task)?;
        }
        Ok(Rolled::Results(whole.results_after([values, &[]], partition, states, arena, task)))
    }

    /// False if the task had no room to delete all that is stored for the partition.
    pub fn forget(&self, key: &[u8], arena: &Arena, task: &mut Task) -> Result<bool> {
        Ok(Entries::all(self.rows, key).delete_all(arena, task)?
            && self.kept.as_ref().map_or(Ok(true), |kept| kept.forget(key, arena, task))?)
    }
}
