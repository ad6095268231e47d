//! The watermarks that one input takes as it is read.

use std::collections::VecDeque;

use freshet_types::{Offset, Timestamp};

use super::scout::Scout;

const POINTS_KEPT: usize = 1 << 15;

/// From `offset` on, no row is earlier than `time`, unless it was late when a producer wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Point {
    pub offset: Offset,
    pub time: Timestamp,
}

#[derive(Default)]
pub(crate) struct Points {
    /// See [`Pipeline::keeps_order`](super::pipeline::Pipeline::keeps_order).
    pub keeps_order: bool,
    /// Those that have not been taken, in the order of both their offsets and their times.
    pub(super) ahead: VecDeque<Point>,
    last: Option<Point>,
    pub(super) scout: Option<Scout>,
    pub(super) scouted_until: Offset,
}

impl Points {
    pub(super) fn keeping_order(self, keeps_order: bool) -> Points {
        Points { keeps_order, ..self }
    }

    /// The input is not read meanwhile: its rows would only have to wait.
    pub fn is_scouting(&self) -> bool {
        self.scout.is_some()
    }

    #[inline]
    pub fn is_due(&self, position: Offset) -> bool {
        self.ahead.front().is_some_and(|point| point.offset <= position)
    }

    /// The latest time among the points that `position` has reached.
    pub fn take_due(&mut self, position: Offset) -> Timestamp {
        let due = self.ahead.partition_point(|point| point.offset <= position);
        self.ahead.drain(..due).next_back().map_or(Timestamp::MIN, |point| point.time)
    }

    /// The watermark that the input will have once it has taken every point.
    pub(super) fn reach(&self) -> Timestamp {
        self.last.map_or(Timestamp::MIN, |point| point.time)
    }

    /// False if it says nothing new.
    pub(super) fn add(&mut self, point: Point) -> bool {
        if point.time <= self.reach() {
            return false;
        }
        self.ahead.pop_back_if(|last| last.offset >= point.offset);
        self.ahead.push_back(point);
        self.last = Some(point);
        thin_out(&mut self.ahead, POINTS_KEPT);
        true
    }

    /// Adds points that lie among those that it has.
    pub(super) fn refine(&mut self, more: impl Iterator<Item = Point>) {
        let mut all = Vec::from_iter(self.ahead.drain(..).chain(more));
        all.sort_unstable();
        self.last = None;
        all.into_iter().for_each(|point| _ = self.add(point));
    }
}

/// Drops every other entry once there are more than `limit`. The last one stays.
pub(super) fn thin_out<T>(entries: &mut VecDeque<T>, limit: usize) {
    if entries.len() > limit {
        let mut left = entries.len();
        entries.retain(|_| {
            left -= 1;
            left.is_multiple_of(2)
        });
    }
}
