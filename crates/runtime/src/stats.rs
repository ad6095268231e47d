//! What a query has processed, skipped and failed at, on this server and since it started. A persistent query
//! counts what it has committed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use freshet_formats::Side;
use freshet_log::Record;
use freshet_operators::Buffers;
use freshet_plan::QueryPlan;
use freshet_types::{QueryId, Timestamp};
use parking_lot::Mutex;

use crate::origin::Place;
use crate::processing_log::{Event, ProcessingLog};
use crate::{Rejected, Runtime};

const LOG_LINES_A_SECOND: u32 = 100;
const FAILURES_KEPT: usize = 10;
/// A message may quote a value of any length.
const MAX_MESSAGE_CHARACTERS: usize = 2000;

pub struct QueryStats {
    id: QueryId,
    processing_log: Option<Arc<ProcessingLog>>,
    /// The topic that it writes.
    target: String,
    latest_time: Arc<AtomicI64>,
    counts: Counts,
    /// Laid out as [`Buffers::rows`].
    rows: Vec<AtomicU64>,
    recent: Arc<Mutex<Recent>>,
}

#[derive(Default)]
struct Counts {
    records_read: AtomicU64,
    records_written: AtomicU64,
    by_cause: [AtomicU64; Cause::ALL.len()],
    commits: AtomicU64,
    commit_micros: AtomicU64,
    restarts: AtomicU64,
}

#[derive(Default)]
struct Recent {
    /// For each cause.
    examples: [Option<String>; Cause::ALL.len()],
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
    /// The row was processed, and moved no watermark.
    AheadOfClock,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub at: Timestamp,
    pub message: String,
    /// The record that it could go on without.
    pub record: Option<StoppingRecord>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct StoppingRecord {
    /// For [`QuerySpec::skipped`](crate::QuerySpec::skipped).
    pub id: String,
    /// Its topic, partition and offset.
    pub place: String,
}

impl Cause {
    pub const ALL: [Cause; 7] = [
        Cause::Undecodable,
        Cause::BadTimestamp,
        Cause::Unencodable,
        Cause::ExpressionFailed,
        Cause::Late,
        Cause::NullKey,
        Cause::AheadOfClock,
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
            Cause::AheadOfClock => "ahead-of-clock",
        }
    }
}

pub(crate) fn new_stats(runtime: &Runtime, id: QueryId, plan: &QueryPlan) -> QueryStats {
    QueryStats {
        id,
        processing_log: ProcessingLog::for_plan(runtime.processing_log.as_ref(), plan),
        target: plan.targets().next().map(|target| target.topic.clone()).unwrap_or_default(),
        latest_time: Arc::new(i64::MIN.into()),
        counts: Counts::default(),
        rows: (0..plan.steps.len() * Buffers::COUNTS_PER_STEP).map(|_| AtomicU64::default()).collect(),
        recent: Arc::default(),
    }
}

impl QueryStats {
    /// From its streams and tables, not from its own repartition topics.
    pub fn records_read(&self) -> u64 {
        self.counts.records_read.load(Ordering::Relaxed)
    }

    pub fn records_written(&self) -> u64 {
        self.counts.records_written.load(Ordering::Relaxed)
    }

    pub fn count(&self, cause: Cause) -> u64 {
        self.counts.by_cause[cause as usize].load(Ordering::Relaxed)
    }

    /// How many there were, and how long they took together.
    pub fn commits(&self) -> (u64, Duration) {
        let Counts { commits, commit_micros, .. } = &self.counts;
        (commits.load(Ordering::Relaxed), Duration::from_micros(commit_micros.load(Ordering::Relaxed)))
    }

    /// How often one of its shares has failed.
    pub fn restarts(&self) -> u64 {
        self.counts.restarts.load(Ordering::Relaxed)
    }

    /// The latest event time that it has met.
    pub fn latest_time(&self) -> Option<Timestamp> {
        Some(Timestamp(self.latest_time.load(Ordering::Relaxed))).filter(|&time| time > Timestamp::MIN)
    }

    /// The last record with this cause: where it is, and what is wrong with it.
    pub fn example(&self, cause: Cause) -> Option<String> {
        self.recent.lock().examples[cause as usize].clone()
    }

    /// The latest, oldest first.
    pub fn failures(&self) -> Vec<Failure> {
        self.recent.lock().failures.iter().cloned().collect()
    }

    pub(crate) fn add_read(&self, count: u64, latest: Timestamp) {
        self.counts.records_read.fetch_add(count, Ordering::Relaxed);
        self.latest_time.fetch_max(latest.0, Ordering::Relaxed);
    }

    /// How many rows have left each step: see [`QueryPlan::counted_at`].
    pub fn rows(&self) -> Vec<u64> {
        self.run_of_counts(0).collect()
    }

    /// For each step that is a join, how often a left row and a right row has found a partner.
    pub fn matched(&self) -> Vec<[u64; 2]> {
        self.run_of_counts(1).zip(self.run_of_counts(2)).map(Into::into).collect()
    }

    fn run_of_counts(&self, run: usize) -> impl Iterator<Item = u64> {
        let steps = self.rows.len() / Buffers::COUNTS_PER_STEP;
        self.rows[run * steps..][..steps].iter().map(|count| count.load(Ordering::Relaxed))
    }

    /// Takes a task's counts, and leaves it zeros.
    pub(crate) fn take_rows(&self, counts: &mut Vec<u64>) {
        counts.resize(self.rows.len(), 0);
        for (total, count) in self.rows.iter().zip(counts).filter(|(_, count)| **count > 0) {
            total.fetch_add(std::mem::take(count), Ordering::Relaxed);
        }
    }

    /// For one share's open transaction. Its counts are its own until [`QueryStats::add_commit`] takes them.
    pub(crate) fn uncommitted(&self) -> QueryStats {
        QueryStats {
            id: self.id.clone(),
            processing_log: self.processing_log.clone(),
            target: self.target.clone(),
            latest_time: self.latest_time.clone(),
            counts: Counts::default(),
            rows: self.rows.iter().map(|_| AtomicU64::default()).collect(),
            recent: self.recent.clone(),
        }
    }

    pub(crate) fn add_commit(&self, uncommitted: &QueryStats, written: u64, took: Duration) {
        for (total, count) in self.counts_of_rows().zip(uncommitted.counts_of_rows()) {
            total.fetch_add(count.swap(0, Ordering::Relaxed), Ordering::Relaxed);
        }
        self.counts.records_written.fetch_add(written, Ordering::Relaxed);
        self.counts.commits.fetch_add(1, Ordering::Relaxed);
        self.counts.commit_micros.fetch_add(took.as_micros() as u64, Ordering::Relaxed);
    }

    pub(crate) fn add(&self, cause: Cause) {
        self.counts.by_cause[cause as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn set_example(&self, cause: Cause, example: String) {
        self.recent.lock().examples[cause as usize] = Some(example);
    }

    /// `record` is `None` after a repartition.
    #[cold]
    pub(crate) fn bad_record(&self, cause: Cause, rejected: &Rejected, place: &Place, record: Option<&Record>) {
        self.add(cause);
        let message = format!("{place}: {}", shortened(&rejected.problem));
        self.processing_log.iter().for_each(|log| {
            let is_key = cause == Cause::Undecodable && rejected.side == Some(Side::Key);
            let bytes =
                record.filter(|_| log.includes_rows).and_then(|record| if is_key { record.key } else { record.value });
            log.add(|| Event {
                cause: Some(cause),
                side: rejected.side,
                topic: if cause == Cause::Unencodable { &self.target } else { &place.0.topic }.clone(),
                record: bytes.map(<[u8]>::to_vec),
                ..self.event(message.clone())
            })
        });
        let (mut recent, second) = (self.recent.lock(), Timestamp::now().0 / 1000);
        recent.logged = (second, if recent.logged.0 == second { recent.logged.1 + 1 } else { 1 });
        if recent.logged.1 <= LOG_LINES_A_SECOND {
            // Escaped, because it may quote the record.
            tracing::warn!(query = ?self.id.0, cause = cause.name(), "{}", message.replace(char::is_control, "\u{fffd}"));
        }
        recent.examples[cause as usize] = Some(message);
    }

    pub(crate) fn failed(&self, error: &crate::Error) {
        self.failed_at(error.to_string(), None);
    }

    pub(crate) fn failed_at(&self, message: String, record: Option<StoppingRecord>) {
        tracing::error!(query = ?self.id.0, "{}", message.replace(char::is_control, "\u{fffd}"));
        self.counts.restarts.fetch_add(1, Ordering::Relaxed);
        self.processing_log.iter().for_each(|log| log.add(|| self.event(shortened(&message).to_owned())));
        let failures = &mut self.recent.lock().failures;
        failures.drain(..failures.len().saturating_sub(FAILURES_KEPT - 1));
        failures.push_back(Failure { at: Timestamp::now(), message, record });
    }

    fn counts_of_rows(&self) -> impl Iterator<Item = &AtomicU64> {
        self.rows.iter().chain(&self.counts.by_cause).chain([&self.counts.records_read])
    }

    fn event(&self, message: String) -> Event {
        let (query, at) = (self.id.clone(), Timestamp::now());
        Event { query, at, cause: None, side: None, message, topic: String::new(), record: None }
    }
}

pub(crate) fn shortened(message: &str) -> &str {
    message.char_indices().nth(MAX_MESSAGE_CHARACTERS).map_or(message, |(end, _)| &message[..end])
}
