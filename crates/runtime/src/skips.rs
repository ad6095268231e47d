//! What a push or pull query has left out of its result, for its client to be told.

use std::fmt;
use std::time::{Duration, Instant};

use crate::stats::shortened;
use crate::{Cause, QueryStats, RowSink};

/// A topic that is full of bad records must not fill the reply too.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// How often one cause has come up since the query began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub cause: Cause,
    pub count: u64,
    pub example: String,
}

/// An entry for each cause that has come up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Skips(pub Vec<Skipped>);

impl Skips {
    pub(crate) fn of(stats: &QueryStats) -> Skips {
        let counts = Cause::ALL.into_iter().map(|cause| (cause, stats.count(cause))).filter(|&(_, count)| count > 0);
        let skipped = |(cause, count)| Skipped { cause, count, example: stats.example(cause).unwrap_or_default() };
        Skips(counts.map(skipped).collect())
    }

    /// Only the first example of a cause is written out.
    #[cold]
    pub fn add(&mut self, cause: Cause, count: u64, example: impl fmt::Display) {
        match self.0.iter_mut().find(|known| known.cause == cause) {
            Some(known) => known.count = known.count.saturating_add(count),
            None => self.0.push(Skipped { cause, count, example: shortened(&example.to_string()).to_owned() }),
        }
    }

    pub fn merge(&mut self, other: Skips) {
        other.0.into_iter().for_each(|Skipped { cause, count, example }| self.add(cause, count, example));
    }

    pub(crate) fn tell(&self, sink: &mut dyn RowSink) {
        if !self.0.is_empty() {
            sink.warn(self);
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Skipped { cause, count, example } = self;
        let (verb, noun, why) = match cause {
            Cause::Undecodable => ("skipped", "record", " that could not be read"),
            Cause::BadTimestamp => ("skipped", "record", " with no usable timestamp"),
            Cause::Unencodable => ("skipped", "row", " that could not be written"),
            Cause::ExpressionFailed => ("had", "failed expression", ", giving NULL or dropping the row"),
            Cause::Late => ("dropped", "late row", ""),
            Cause::NullKey => ("dropped", "row", " with a null key"),
            Cause::AheadOfClock => ("had", "row", " too far ahead of the clock to move stream time"),
        };
        let (plural, lead) = if *count == 1 { ("", ":") } else { ("s", "; for example,") };
        write!(f, "the query {verb} {count} {noun}{plural}{why}{lead} {example}")
    }
}

/// Tells a client the totals of a query that may never end, when they have changed.
#[derive(Default)]
pub(crate) struct SkipReports {
    told: u64,
    told_at: Option<Instant>,
}

impl SkipReports {
    /// The first report goes at once.
    pub fn tell_when_due(&mut self, stats: &QueryStats, sink: &mut dyn RowSink) {
        if self.told_at.is_none_or(|time| time.elapsed() >= REPORT_INTERVAL) {
            self.tell(stats, sink);
        }
    }

    pub fn tell(&mut self, stats: &QueryStats, sink: &mut dyn RowSink) {
        let total = Cause::ALL.into_iter().map(|cause| stats.count(cause)).sum();
        if total > self.told {
            (self.told, self.told_at) = (total, Some(Instant::now()));
            Skips::of(stats).tell(sink);
        }
    }
}
