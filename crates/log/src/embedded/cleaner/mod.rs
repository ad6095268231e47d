//! Applies each topic's retention and compaction, on a thread of its own.
//!
//! A record's age counts from when it was written, not from its timestamp, so a replay of old events does not vanish.
//! Commits do not record that time. Instead each pass *marks* a partition's end with the time of the pass.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use freshet_types::{Millis, Offset, PartitionId, Timestamp};
use rocksdb::WriteBatch;

use super::compaction::Compactor;
use super::keys::{self, Place};
use super::store::{Store, corrupt};
use super::topic::Topic;
use crate::{Error, Result};

/// Writers wait while offsets are trimmed, so this many go at a time.
const TRIM_STEP: i64 = 100_000;
/// RocksDB is told to give disk space back once a partition has this much to give.
const WORTH_RECLAIMING: u64 = 4 << 20;
/// `retention.bytes` is applied in this many parts.
const SEGMENTS: u64 = 64;

/// Dropping it ends the thread, and waits for that.
pub(super) struct CleanerThread {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl CleanerThread {
    pub fn start(store: Arc<Store>, interval: Duration) -> Result<CleanerThread> {
        let mut cleaner = Cleaner::new(store);
        let stop = cleaner.stop.clone();
        let thread = thread::Builder::new().name("log-cleaner".to_owned()).spawn(move || {
            while !cleaner.stop.load(Ordering::Relaxed) {
                for error in cleaner.pass(Timestamp::now) {
                    tracing::warn!("cannot apply retention and compaction: {error}");
                }
                thread::park_timeout(interval);
            }
        });
        let thread = thread.map_err(|error| Error::Storage(format!("cannot start a thread: {error}")))?;
        Ok(CleanerThread { stop, thread: Some(thread) })
    }
}

impl Drop for CleanerThread {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            // A panic has been reported already.
            drop(thread.join());
        }
    }
}

pub(super) struct Cleaner {
    store: Arc<Store>,
    stop: Arc<AtomicBool>,
    /// By topic id.
    partitions: HashMap<u64, Vec<Ledger>>,
}

/// What the cleaner remembers of a partition between passes.
#[derive(Default)]
struct Ledger {
    /// Each is a time by which the records before an offset had been written. `None` until they are loaded.
    marks: Option<VecDeque<(Offset, Timestamp)>>,
    /// The end and the bytes of consecutive runs of chunks.
    segments: VecDeque<(Offset, u64)>,
    unreclaimed: u64,
}

impl Cleaner {
    pub fn new(store: Arc<Store>) -> Cleaner {
        Cleaner { store, stop: Arc::default(), partitions: HashMap::new() }
    }

    /// Returns what went wrong, at most once for each topic.
    pub fn pass(&mut self, clock: impl Fn() -> Timestamp) -> Vec<Error> {
        let (mut earlier, mut errors) = (std::mem::take(&mut self.partitions), Vec::new());
        for topic in self.store.topics() {
            let policy = topic.policy();
            if policy.retention.is_none() && policy.retention_bytes.is_none() && policy.compaction.is_none() {
                continue;
            }
            let mut ledgers = earlier.remove(&topic.description.id).unwrap_or_default();
            ledgers.resize_with(topic.description.partitions as usize, Ledger::default);
            let mut each = (0..).map(PartitionId).zip(&mut ledgers);
            match each.try_for_each(|(id, ledger)| self.clean(&topic, id, ledger, &clock)) {
                Ok(()) | Err(Error::UnknownTopic(_)) => {}
                Err(error) => errors.push(error),
            }
            self.partitions.insert(topic.description.id, ledgers);
        }
        errors
    }

    fn clean(&self, topic: &Topic, id: PartitionId, ledger: &mut Ledger, clock: impl Fn() -> Timestamp) -> Result<()> {
        let (policy, partition) = (topic.policy(), topic.partition(id)?);
        let (place, kept, now) = (partition.place, partition.kept(), clock());
        let marks = match &mut ledger.marks {
            Some(marks) => marks,
            unloaded => unloaded.insert(self.load_marks(place)?),
        };
        let ages = [policy.retention, policy.compaction.map(|compaction| compaction.lag)];
        if let Some(longest) = ages.into_iter().flatten().max() {
            self.update_marks(topic, place, marks, (kept.end, now), longest)?;
        }
        let [expired, settled] = ages.map(|age| age.and_then(|age| end_of_older(marks, now, age)));

        let excess = policy.retention_bytes.map(|limit| self.end_of_excess(topic, id, &mut ledger.segments, limit));
        let start = expired.max(excess.transpose()?.flatten()).unwrap_or(kept.start);
        while partition.kept().start < start && !self.stop.load(Ordering::Relaxed) {
            ledger.unreclaimed +=
                self.store.trim(topic, id, start.min(Offset(partition.kept().start.0 + TRIM_STEP)))?;
        }
        let mut cleaned_to = partition.kept().start;

        if let Some((compaction, settled)) = policy.compaction.zip(settled) {
            let compactor = Compactor { store: &self.store, topic, place, stop: &self.stop };
            if let Some(freed) = compactor.run_if_due(settled, compaction.tombstones_kept, clock)? {
                ledger.segments.clear();
                ledger.unreclaimed += freed;
                cleaned_to = settled;
            }
        }
        if ledger.unreclaimed >= WORTH_RECLAIMING && !self.stop.load(Ordering::Relaxed) {
            self.store.reclaim(place, cleaned_to);
            ledger.unreclaimed = 0;
        }
        Ok(())
    }

    fn load_marks(&self, place: Place) -> Result<VecDeque<(Offset, Timestamp)>> {
        let mut marks = VecDeque::new();
        self.store.scan(place.mark(Offset(0))..place.mark(Offset(i64::MAX)), |key, time| {
            let time = time.try_into().ok().map(i64::from_be_bytes).map(Timestamp);
            marks.push_back(keys::offset_of_mark(key).zip(time).ok_or_else(|| corrupt("the time of an offset"))?);
            Ok(())
        })?;
        Ok(marks)
    }

    /// Adds a mark if the partition has grown, and keeps only the last of those that are older than `longest`.
    fn update_marks(
        &self,
        topic: &Topic,
        place: Place,
        marks: &mut VecDeque<(Offset, Timestamp)>,
        (end, now): (Offset, Timestamp),
        longest: Millis,
    ) -> Result<()> {
        let mut changes = WriteBatch::default();
        let spent = marks.iter().take_while(|&&(_, time)| now.0 - time.0 >= longest.0).count().saturating_sub(1);
        marks.iter().take(spent).for_each(|&(offset, _)| changes.delete(place.mark(offset)));
        let has_grown = end > marks.back().map_or(Offset(0), |&(offset, _)| offset);
        if has_grown {
            changes.put(place.mark(end), now.0.to_be_bytes());
        }
        self.store.write_to(topic, place.1, changes)?;
        marks.drain(..spent);
        marks.extend(has_grown.then_some((end, now)));
        Ok(())
    }

    /// Where a partition can start and still hold `limit` bytes. Only chunks that are new since the last call are read.
    fn end_of_excess(
        &self,
        topic: &Topic,
        id: PartitionId,
        segments: &mut VecDeque<(Offset, u64)>,
        limit: u64,
    ) -> Result<Option<Offset>> {
        let partition = topic.partition(id)?;
        let kept = partition.kept();
        segments.retain(|&(end, _)| end > kept.start);
        let unmeasured = segments.back().map_or(kept.start, |&(end, _)| end)..kept.end;
        self.store.visit_chunks(partition.place, unmeasured, |chunk| {
            let size = chunk.bytes.len() as u64;
            match segments.back_mut().filter(|(_, bytes)| *bytes < limit / SEGMENTS) {
                Some(last) => *last = (chunk.offsets.end, last.1 + size),
                None => segments.push_back((chunk.offsets.end, size)),
            }
            Ok(if self.stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let mut held: u64 = segments.iter().map(|&(_, bytes)| bytes).sum();
        let excess = segments.iter().take_while(|&&(_, bytes)| {
            held -= bytes;
            held >= limit
        });
        Ok(excess.last().map(|&(end, _)| end))
    }
}

/// The end of the records that are known to be at least `age` old.
fn end_of_older(marks: &VecDeque<(Offset, Timestamp)>, now: Timestamp, age: Millis) -> Option<Offset> {
    marks.iter().take_while(|&&(_, time)| now.0 - time.0 >= age.0).last().map(|&(offset, _)| offset)
}

#[cfg(test)]
mod tests;
