//! Stops reading a partition that has run far ahead of the others in time. Its rows would only wait in the state of the
//! tasks after it, or keep windows open there.

use std::collections::VecDeque;

use freshet_types::{Offset, Timestamp};

use super::active::ActiveTask;
use super::wiring::Wiring;

/// How many records a share's tasks of one stage may together have read beyond the slowest sender. Word of that sender
/// takes a few commits to arrive, and this is several times what a worker reads meanwhile.
const LEAD: i64 = 500_000;
const LEAST_LEAD: i64 = 10_000;

/// The watermarks that an input has had, and where it stood then. Only the first may have been reached by all.
#[derive(Default)]
pub(crate) struct Trail(VecDeque<(Timestamp, Offset)>);

impl Trail {
    /// How many records it has read since its watermark was at most `reached`.
    fn lead(&mut self, now @ (watermark, position): (Timestamp, Offset), reached: Timestamp) -> i64 {
        self.0.pop_back_if(|last| last.0 == watermark && watermark <= reached);
        if self.0.back().is_none_or(|last| last.0 < watermark) {
            self.0.push_back(now);
        }
        let behind = self.0.partition_point(|&(time, _)| time <= reached);
        self.0.drain(..behind.saturating_sub(1));
        if watermark <= reached { 0 } else { position.0 - self.0[0].1.0 }
    }
}

/// Marks each source of `tasks` that is too far ahead.
pub(super) fn align(tasks: &mut [ActiveTask], wiring: &Wiring) {
    for (number, stage) in wiring.stages.iter().enumerate().filter(|(_, stage)| !stage.reports_to.is_empty()) {
        // A receiver does not read on while its first row waits for another input, so that row's time counts too.
        let of_receiver = |&(stage, input): &(usize, usize)| {
            let receivers = tasks.iter().filter(|it| it.stage == stage && !it.task.inputs[input].stands_aside);
            let reached = |it: &ActiveTask| {
                it.task.first_waiting_row().into_iter().fold(it.task.inputs[input].watermark, Ord::max)
            };
            receivers.map(reached).max()
        };
        let reached = stage.reports_to.iter().filter_map(of_receiver).max().unwrap_or(Timestamp::MAX);
        let reached = stage.report_pace.furthest(reached);
        let own = tasks.iter().filter(|active| active.stage == number).count() as i64;
        let allowed = (LEAD / own.max(1)).max(LEAST_LEAD);
        for ActiveTask { task, trails, .. } in tasks.iter_mut().filter(|active| active.stage == number) {
            for (input, trail) in task.inputs.iter_mut().zip(trails).filter(|(input, _)| input.is_source()) {
                input.is_ahead = trail.lead((input.watermark, input.position()), reached) > allowed;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lead_counts_from_the_last_watermark_that_all_have_reached() {
        let mut trail = Trail::default();
        let mut lead = |time, offset, reached| trail.lead((Timestamp(time), Offset(offset)), Timestamp(reached));
        assert_eq!([lead(0, 0, 0), lead(10, 100, 0), lead(20, 300, 0), lead(20, 400, 15)], [0, 100, 300, 300]);
        assert_eq!([lead(20, 500, 20), lead(30, 600, 25), lead(30, 600, 30)], [0, 100, 0]);
    }
}
