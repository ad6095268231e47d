//! Passes over the rows that a query's first filter drops. Where many filters read one topic, that is most of their work.

use std::cell::Cell;

use freshet_expr::Compiled;
use freshet_operators::{Row, Screen};
use freshet_types::{Arena, Value};

use super::{Context, StageTask};
use crate::input::Feed;
use crate::shared_reads::Fingerprint;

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
        let Some(Screen { condition, equality }) = context.stage.screen(entry).filter(|_| *screen_credit > 0) else {
            return 0;
        };
        let fingerprints = equality.map_or(&[][..], |equality| rows.fingerprints(equality));
        let wanted = equality.map(|equality| Fingerprint::of(equality.constant()));
        let mut time_if_dropped = |index: usize| match fingerprints.get(index) {
            Some(&Some((time, fingerprint))) if Some(fingerprint) != wanted => Some(time),
            _ => rows.get(index).filter(|row| is_dropped(row, condition, arena)).map(|row| row.time),
        };
        let (first, mut latest) = (input.next, input.watermark);
        let mut next = first;
        while let Some(time) = time_if_dropped(next).filter(|&time| time <= limits.trusted_until) {
            (latest, next) = (time.max(latest), next + 1);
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

/// False too if there is a failure to report.
#[inline]
fn is_dropped(row: &Row, condition: &Compiled, arena: &mut Arena) -> bool {
    arena.reset();
    let failed_part = Cell::new(None);
    let outcome = row.values.map(|values| condition.eval_noting(values, arena, &failed_part));
    matches!(outcome, Some(Ok(Value::Boolean(false) | Value::Null))) && failed_part.take().is_none()
}
