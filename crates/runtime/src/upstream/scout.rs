//! Reads a long backlog once ahead of its task, for the times of its records.
//!
//! A query that is created long after its input was written gets its first point at the input's end. Until then no window
//! could close, and every row of a join would wait in state. The scout finds, for each stretch of the backlog, the earliest
//! time from there on, and that is a point.

use freshet_log::{Batch, InputId, Reader};
use freshet_types::{Arena, Offset, Timestamp};

use super::points::Point;
use crate::Result;
use crate::input::Input;

/// Fewer records than this cost less to keep in state than to read twice.
const LONG_BACKLOG: i64 = 100_000;
const FIRST_STRETCH: i64 = 1024;
const STRETCHES_KEPT: usize = 1 << 14;

pub(super) struct Scout {
    input: InputId,
    /// Where each begins, and the earliest time in it.
    stretches: Vec<Point>,
    stretch_length: i64,
    batch: Batch,
}

pub(super) fn is_needed(input: &Input) -> bool {
    input.points.as_ref().is_some_and(|points| {
        let is_far = |next: &Point| next.offset.0 - input.position().max(points.scouted_until).0 > LONG_BACKLOG;
        points.is_scouting() || points.ahead.front().is_some_and(is_far)
    })
}

/// Reads one batch. `latest_seen` rises to its times, so that later points are past them. True if it got further.
pub(super) fn step(
    input: &mut Input,
    reader: &mut dyn Reader,
    (latest_seen, trusted_until): (&mut Timestamp, Timestamp),
) -> Result<bool> {
    let from = input.position();
    let Input { points: Some(points), partition, feed, .. } = input else { return Ok(false) };
    let scout = match &mut points.scout {
        Some(scout) => scout,
        none => none.insert(Scout {
            input: reader.open_input(partition, from)?,
            stretches: Vec::new(),
            stretch_length: FIRST_STRETCH,
            batch: Batch::default(),
        }),
    };
    let (position, mut arena) = (reader.fetch(scout.input, &mut scout.batch)?.position, Arena::new());
    for (offset, record) in scout.batch.iter() {
        arena.reset();
        let Some(time) = feed.time_of(&record, trusted_until, &arena) else { continue };
        *latest_seen = time.max(*latest_seen);
        match scout.stretches.last_mut().filter(|last| offset.0 < last.offset.0 + scout.stretch_length) {
            Some(last) => last.time = last.time.min(time),
            None => scout.stretches.push(Point { offset, time }),
        }
    }
    if scout.stretches.len() > STRETCHES_KEPT {
        let joined = |pair: &[Point]| Point { time: pair[0].time.min(pair[pair.len() - 1].time), ..pair[0] };
        scout.stretches = scout.stretches.chunks(2).map(joined).collect();
        scout.stretch_length *= 2;
    }
    // A point vouches for what comes after it, and the stretches for what lies before.
    let last = points.ahead.back().copied().unwrap_or(Point { offset: Offset(0), time: Timestamp::MIN });
    if position < last.offset {
        return Ok(!scout.batch.is_empty());
    }
    reader.close_input(scout.input)?;
    let stretches = std::mem::take(&mut scout.stretches).into_iter().rev();
    points.refine(stretches.scan(last.time, |earliest, stretch| {
        *earliest = stretch.time.min(*earliest);
        Some(Point { time: *earliest, ..stretch })
    }));
    (points.scout, points.scouted_until) = (None, position);
    Ok(true)
}
