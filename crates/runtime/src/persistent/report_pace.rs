//! How long a stage may keep its watermark to itself.
//!
//! A report goes to every partition of a repartition topic. On a wide topic that costs far more than a trickle of rows.

use std::time::Duration;

use freshet_operators::Closings;
use freshet_types::{Millis, Timestamp};

/// Times the square of the partitions, since each takes a request, and librdkafka looks at all for every request.
const DELAY_UNIT: Duration = Duration::from_micros(250);
const LONGEST_DELAY: Duration = Duration::from_secs(3);

/// The default reports at every commit.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReportPace {
    closings: Option<Closings>,
    /// On the wall clock, and in event time too.
    pub delay: Duration,
}

impl ReportPace {
    /// For receivers whose results depend only on which of `closings` the watermark has passed.
    pub fn between(closings: Closings, partitions: u32) -> ReportPace {
        let delay = (DELAY_UNIT * partitions.saturating_pow(2)).min(LONGEST_DELAY);
        ReportPace { closings: Some(closings), delay }
    }

    /// A sender that has reported `reported` may in truth have come this far.
    pub fn furthest(self, reported: Timestamp) -> Timestamp {
        reported + Millis(self.delay.as_millis() as i64)
    }

    /// The first watermark after `reported` that cannot wait.
    pub fn urgent_from(self, reported: Timestamp) -> Timestamp {
        self.closings.map_or(reported, |closings| closings.next_after(reported).min(self.furthest(reported)))
    }
}
