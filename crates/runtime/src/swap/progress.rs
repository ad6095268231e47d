//! How much of its sources a new version has read, and how long the rest will take.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use freshet_log::Edge;

use super::Cut;
use super::lap::{Standing, edges_of_inputs, is_source};
use crate::Result;
use crate::dataflow::Dataflow;
use crate::upstream::Query;

const INTERVAL: Duration = Duration::from_secs(1);
/// The rate is taken over this many measurements.
const REMEMBERED: usize = 30;

/// In offsets of its sources.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BackfillProgress {
    pub read: u64,
    pub left: u64,
    /// `None` until it is seen to gain on its sources.
    pub time_left: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Meter {
    beginnings: Option<Cut>,
    /// How much was left, and when.
    history: VecDeque<(u64, Instant)>,
}

impl Meter {
    /// `None` if it has measured a moment ago.
    pub fn measure(&mut self, query: &Query, flow: &Dataflow) -> Result<Option<BackfillProgress>> {
        let now = flow.jobs.clock.now();
        let is_due = self.history.back().is_none_or(|&(_, last)| now >= last + INTERVAL);
        let Some(running) = flow.dispatcher.query(&query.name).filter(|_| is_due) else { return Ok(None) };
        let beginnings = match &mut self.beginnings {
            Some(known) => known,
            none => {
                let mut kept = edges_of_inputs([query], is_source, Edge::Start, flow)?;
                kept.extend(running.spec.start_offsets.clone());
                none.insert(kept)
            }
        };
        let (ends, mut progress) =
            (edges_of_inputs([query], is_source, Edge::StableEnd, flow)?, BackfillProgress::default());
        for ((topic, partition), position, end) in Standing::of(query, flow)?.positions_in(&ends) {
            let first = beginnings[topic].get(partition).copied().unwrap_or_default();
            let position = position.unwrap_or(first);
            progress.read += (position.0 - first.0).max(0) as u64;
            progress.left += (end.0 - position.0).max(0) as u64;
        }
        progress.time_left = match self.history.front() {
            _ if progress.left == 0 => Some(Duration::ZERO),
            Some(&(left, then)) if left > progress.left => Duration::try_from_secs_f64(
                (now - then).as_secs_f64() * progress.left as f64 / (left - progress.left) as f64,
            )
            .ok(),
            _ => None,
        };
        self.history.push_back((progress.left, now));
        self.history.drain(..self.history.len().saturating_sub(REMEMBERED));
        Ok(Some(progress))
    }
}
