//! What a query has processed, skipped and failed at, on this server and since it started.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use freshet_types::{QueryId, Timestamp};
use parking_lot::Mutex;

const LOG_LINES_A_SECOND: u32 = 100;
const FAILURES_KEPT: usize = 10;

pub struct QueryStats {
    id: QueryId,
    records_read: AtomicU64,
    records_written: AtomicU64,
    by_cause: [AtomicU64; Cause::ALL.len()],
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    last_bad_record: Option<String>,
    failures: VecDeque<Failure>,
    /// The present second, and how many lines were logged in it.
    logged: (i64, u32),
}

/// Why a record gave no result, or not its whole result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Undecodable,
    BadTimestamp,
    Unencodable,
    ExpressionFailed,
    Late,
    NullKey,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub at: Timestamp,
    pub message: String,
}

impl Cause {
    pub const ALL: [Cause; 6] = [
        Cause::Undecodable,
        Cause::BadTimestamp,
        Cause::Unencodable,
        Cause::ExpressionFailed,
        Cause::Late,
        Cause::NullKey,
    ];

    /// The name of its counter.
    pub fn name(self) -> &'static str {
        match self {
            Cause::Undecodable => "skipped-undecodable",
            Cause::BadTimestamp => "skipped-bad-timestamp",
            Cause::Unencodable => "skipped-unencodable",
            Cause::ExpressionFailed => "failed-expressions",
            Cause::Late => "dropped-late",
            Cause::NullKey => "dropped-null-key",
        }
    }
}

impl QueryStats {
    pub(crate) fn new(id: QueryId) -> QueryStats {
        let (records_read, records_written, by_cause, recent) = Default::default();
        QueryStats { id, records_read, records_written, by_cause, recent }
    }

    /// From its streams and tables, not from its own repartition topics.
    pub fn records_read(&self) -> u64 {
        self.records_read.load(Ordering::Relaxed)
    }

    pub fn records_written(&self) -> u64 {
        self.records_written.load(Ordering::Relaxed)
    }

    pub fn count(&self, cause: Cause) -> u64 {
        self.by_cause[cause as usize].load(Ordering::Relaxed)
    }

    pub fn last_bad_record(&self) -> Option<String> {
        self.recent.lock().last_bad_record.clone()
    }

    /// The latest, oldest first.
    pub fn failures(&self) -> Vec<Failure> {
        self.recent.lock().failures.iter().cloned().collect()
    }

    pub(crate) fn add_read(&self, count: u64) {
        self.records_read.fetch_add(count, Ordering::Relaxed);
    }

    pub(crate) fn add_written(&self, count: u64) {
        self.records_written.fetch_add(count, Ordering::Relaxed);
    }

    pub(crate) fn add(&self, cause: Cause) {
        self.by_cause[cause as usize].fetch_add(1, Ordering::Relaxed);
    }

    #[cold]
    pub(crate) fn bad_record(&self, cause: Cause, place: &dyn fmt::Display, problem: &dyn fmt::Display) {
        self.add(cause);
        let message = format!("{place}: {problem}");
        let (mut recent, second) = (self.recent.lock(), Timestamp::now().0 / 1000);
        recent.logged = (second, if recent.logged.0 == second { recent.logged.1 + 1 } else { 1 });
        if recent.logged.1 <= LOG_LINES_A_SECOND {
            // Escaped, because it may quote the record.
            tracing::warn!(query = ?self.id.0, cause = cause.name(), "{}", message.replace(char::is_control, "\u{fffd}"));
        }
        recent.last_bad_record = Some(message);
    }

    pub(crate) fn failed(&self, error: &crate::Error) {
        tracing::error!(query = ?self.id.0, "{}", error.to_string().replace(char::is_control, "\u{fffd}"));
        let failures = &mut self.recent.lock().failures;
        failures.drain(..failures.len().saturating_sub(FAILURES_KEPT - 1));
        failures.push_back(Failure { at: Timestamp::now(), message: error.to_string() });
    }
}
