//! Passes over the rows that a query's first filter drops. Where many filters read one topic, that is most of their work.

use std::cell::Cell;

use freshet_types::Value;

use super::{Context, StageTask};
use crate::input::Feed;

/// It is tried on the first rows of each batch, and then for as long as it has dropped more than have passed.
const CREDIT: i32 = 16;

impl StageTask {
    /// For the rows of the input `chosen` that have been decoded for several tasks. Stops at the first that needs the
    /// operators, and returns how many came before it.
    pub(super) fn screen(&mut self, chosen: usize, context: &Context) -> u64 {
        let StageTask { inputs, arena, latest_seen, limits, buffers, screen_credit, .. } = self;
        let is_alone = inputs.len() == 1;
        let input = &mut inputs[chosen];
        let (Feed::Source { entries, .. }, Some(rows), None, None) =
            (&input.feed, &input.rows, &input.points, input.stop_at)
        else {
            return 0;
        };
        let (&[(entry, _)], true) = (&entries[..], is_alone) else { return 0 };
        if input.next <= 1 {
            *screen_credit = CREDIT;
        }
        let Some(condition) = context.stage.screen(entry).filter(|_| *screen_credit > 0) else { return 0 };
        let (first, mut latest, failed_part) = (input.next, input.watermark, Cell::new(None));
        let mut next = first;
        while let Some(row) = rows.get(next).filter(|row| row.time <= limits.trusted_until)
            && let Some(values) = row.values
        {
            arena.reset();
            let outcome = condition.eval_noting(values, arena, &failed_part);
            if !matches!(outcome, Ok(Value::Boolean(false) | Value::Null)) || failed_part.take().is_some() {
                break;
            }
            (latest, next) = (row.time.max(latest), next + 1);
        }
        let dropped = next - first;
        *screen_credit += dropped as i32 - 1;
        if dropped > 0 {
            (input.next, input.watermark, *latest_seen) = (next - 1, latest, latest.max(*latest_seen));
            input.step_forward();
            buffers
                .rows
                .get_mut(context.stage.entries[entry].step)
                .into_iter()
                .for_each(|count| *count += dropped as u64);
            self.quiet_since = None;
        }
        dropped as u64
    }
}
