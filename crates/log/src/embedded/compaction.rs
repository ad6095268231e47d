//! Keeps the last record of each key of a partition, under the offset that it had.
//!
//! Chunks are rewritten from the oldest on, a few at a time. So at each moment, and after a crash, a reader still ends
//! with each key's latest value.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_types::{Millis, Offset, Timestamp};
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use super::keys::{self, ChunkForm, Place};
use super::store::{Store, corrupt};
use super::topic::Topic;
use crate::Result;

/// The memory for the keys of one run. Those that do not fit wait for the next.
const KEY_MEMORY: usize = 64 << 20;
const KEY_OVERHEAD: usize = 64;
/// How much is rewritten in one write.
const STEP_BYTES: usize = 1 << 20;

type LatestOffsets = HashMap<Box<[u8]>, Offset>;

pub(super) struct Compactor<'a> {
    pub store: &'a Store,
    pub topic: &'a Topic,
    pub place: Place,
    pub stop: &'a AtomicBool,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// No key comes twice before this offset.
    clean: i64,
    /// The records before it.
    survivors: i64,
    /// Whether the last run ran out of memory for keys.
    is_behind: bool,
    /// The tombstones before an offset, and the time since which they have been the only records of their keys. As in
    /// Kafka their time counts from then, so a reader who met an older value has that long to reach them.
    tombstones: Option<(i64, i64)>,
}

/// Which records survive a run, and what it has met so far.
struct Sieve {
    latest: LatestOffsets,
    drops_tombstones_before: Offset,
    survivors: i64,
    kept_a_tombstone: bool,
    freed: u64,
}

impl Compactor<'_> {
    /// Compacts the records before `settled` if at least half of them are new, or tombstones are due to go. Returns the
    /// bytes that it freed, if it ran.
    pub fn run_if_due(
        &self,
        settled: Offset,
        tombstones_kept: Millis,
        clock: impl Fn() -> Timestamp,
    ) -> Result<Option<u64>> {
        let stored = self.store.get(&self.place.progress())?.map(|json| serde_json::from_slice(&json));
        let progress: Progress =
            stored.transpose().map_err(|_| corrupt("the progress of compaction"))?.unwrap_or_default();
        let (start, limit) = (self.topic.partition(self.place.1)?.kept().start, self.slowest_group(settled)?);
        let clean = Offset(progress.clean).max(start);
        let expired =
            progress.tombstones.filter(|&(end, since)| clock().0 - since >= tombstones_kept.0 && end <= limit.0);
        let worthwhile = if progress.is_behind { 1 } else { progress.survivors.min(clean.0 - start.0).max(1) };
        if limit.0 - clean.0 < worthwhile && expired.is_none() {
            return Ok(None);
        }

        let (latest, end) = self.latest_offsets(clean..limit)?;
        let drops_tombstones_before = Offset(expired.map_or(0, |(end, _)| end));
        let mut sieve = Sieve { latest, drops_tombstones_before, survivors: 0, kept_a_tombstone: false, freed: 0 };
        let mut next = start;
        while next < end {
            if self.stop.load(Ordering::Relaxed) {
                return Ok(Some(sieve.freed));
            }
            next = self.rewrite_some(next..end, &mut sieve)?;
        }
        let waiting = progress.tombstones.filter(|_| expired.is_none()).unwrap_or((end.0, clock().0));
        let tombstones = sieve.kept_a_tombstone.then_some(waiting);
        let progress = Progress { clean: end.0, survivors: sieve.survivors, is_behind: end < limit, tombstones };
        let mut changes = WriteBatch::default();
        changes.put(self.place.progress(), serde_json::to_vec(&progress).expect("progress is JSON"));
        self.store.write_to(self.topic, self.place.1, changes)?;
        Ok(Some(sieve.freed))
    }

    /// Compaction stays behind every group, so that a slow or paused query still meets each change.
    fn slowest_group(&self, mut least: Offset) -> Result<Offset> {
        self.store.scan(self.place.groups(), |_, mut bytes| {
            least = least.min(keys::take_offset(&mut bytes).ok_or_else(|| corrupt("a group's offset"))?);
            Ok(())
        })?;
        Ok(least)
    }

    /// The last offset of each key in a start of `offsets`, and where that start ends.
    fn latest_offsets(&self, offsets: Range<Offset>) -> Result<(LatestOffsets, Offset)> {
        let (mut latest, mut memory, mut end) = (LatestOffsets::new(), 0, offsets.start);
        self.store.visit_chunks(self.place, offsets.clone(), |chunk| {
            for found in chunk.records() {
                let (offset, record) = found?;
                let Some(key) = record.key.filter(|_| offsets.contains(&offset)) else { continue };
                match latest.get_mut(key) {
                    Some(known) => *known = offset,
                    None => {
                        memory += key.len() + KEY_OVERHEAD;
                        latest.insert(key.into(), offset);
                    }
                }
            }
            end = end.max(chunk.offsets.end.min(offsets.end));
            let is_done = memory >= KEY_MEMORY || self.stop.load(Ordering::Relaxed);
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok((latest, end))
    }

    /// Replaces the first chunks of `offsets` with sparse ones that stand for the same offsets. Returns their end.
    fn rewrite_some(&self, offsets: Range<Offset>, sieve: &mut Sieve) -> Result<Offset> {
        let (mut changes, mut rewritten) = (WriteBatch::default(), Vec::<(Range<Offset>, Chunk)>::new());
        let (mut chunks_read, mut bytes_read, mut has_dropped) = (0, 0, false);
        self.store.visit_chunks(self.place, offsets.clone(), |old| {
            changes.delete(old.key);
            (chunks_read, bytes_read) = (chunks_read + 1, bytes_read + old.bytes.len());
            if rewritten.last().is_none_or(|(_, chunk)| chunk.is_full()) {
                rewritten.push((old.offsets.clone(), Chunk::default()));
            }
            let (held, new) = rewritten.last_mut().expect("there is an open chunk");
            held.end = old.offsets.end;
            for found in old.records() {
                let (offset, record) = found?;
                let is_replaced = record.key.and_then(|key| sieve.latest.get(key)).is_some_and(|&last| last > offset);
                let is_tombstone = record.key.is_some() && record.value.is_none();
                if is_replaced || (is_tombstone && offset < sieve.drops_tombstones_before) {
                    has_dropped = true;
                    continue;
                }
                new.push_sparse(offset, &record);
                sieve.survivors += i64::from(offset < offsets.end);
                sieve.kept_a_tombstone |= is_tombstone && offset < offsets.end;
            }
            Ok(if bytes_read >= STEP_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if has_dropped || rewritten.len() < chunks_read {
            rewritten
                .iter()
                .for_each(|(held, new)| changes.put(self.place.chunk(held.clone(), ChunkForm::Sparse), &new.bytes));
            self.store.write_to(self.topic, self.place.1, changes)?;
            sieve.freed += bytes_read.saturating_sub(rewritten.iter().map(|(_, new)| new.bytes.len()).sum()) as u64;
        }
        Ok(rewritten.last().map_or(offsets.end, |(held, _)| held.end))
    }
}
