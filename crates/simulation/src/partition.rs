//! One partition: its records, those of open and aborted transactions among them, and who waits for more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use freshet_log::{Batch, Bounds, HeaderBuf, Record, Waker};
use freshet_types::{Offset, Timestamp};

use crate::transactions::TransactionId;

#[derive(Default)]
pub(crate) struct Partition {
    /// A marker takes an offset, and is not here.
    records: BTreeMap<Offset, (Option<TransactionId>, Stored)>,
    start: i64,
    end: i64,
    /// Each with its first offset.
    open: BTreeMap<TransactionId, Offset>,
    pub readers: BTreeMap<usize, Waker>,
    pub leaderless_until: Option<Instant>,
    /// While any is going on, readers do not hear of new records.
    pub fetch_stalls: usize,
}

#[derive(Clone)]
pub(crate) struct Stored {
    key: Option<Arc<[u8]>>,
    value: Option<Arc<[u8]>>,
    timestamp: Option<Timestamp>,
    headers: HeaderBuf,
}

impl Stored {
    pub fn new(record: &Record) -> Stored {
        let timestamp = Some(record.timestamp.unwrap_or_else(Timestamp::now));
        let (key, value) = (record.key.map(Arc::from), record.value.map(Arc::from));
        Stored { key, value, timestamp, headers: record.headers.into() }
    }

    pub fn as_record(&self) -> Record<'_> {
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        Record { key, value, timestamp: self.timestamp, headers: self.headers.as_headers() }
    }
}

impl Partition {
    pub fn bounds(&self) -> Bounds {
        let (start, end) = (Offset(self.start), Offset(self.end));
        Bounds { start, stable_end: self.open.values().copied().min().unwrap_or(end), end }
    }

    /// Returns the offset after the record.
    pub fn append(&mut self, transaction: Option<TransactionId>, record: Stored) -> Offset {
        self.records.insert(Offset(self.end), (transaction, record));
        match transaction {
            Some(id) => _ = self.open.entry(id).or_insert(Offset(self.end)),
            None => self.wake_readers(),
        }
        self.end += 1;
        Offset(self.end)
    }

    pub fn has_open(&self, transaction: TransactionId) -> bool {
        self.open.contains_key(&transaction)
    }

    pub fn write_marker(&mut self, transaction: TransactionId, is_commit: bool) {
        let Some(first) = self.open.remove(&transaction) else { return };
        if !is_commit {
            self.records.extract_if(first.., |_, (of, _)| *of == Some(transaction)).for_each(drop);
        }
        self.end += 1;
        self.wake_readers();
    }

    /// Returns where reading resumes.
    pub fn read(&self, from: Offset, until: Offset, most: usize, batch: &mut Batch) -> Offset {
        for (&offset, (_, record)) in self.records.range(from..until.max(from)) {
            if batch.len() >= most || batch.size() >= 1 << 20 {
                return offset;
            }
            batch.push(offset, &record.as_record());
        }
        until.max(from)
    }

    pub fn trim(&mut self, offset: Offset) {
        (self.start, self.records) = (self.start.max(offset.0), self.records.split_off(&offset));
    }

    pub fn compact(&mut self) {
        let (mut seen, stable) = (BTreeSet::new(), self.records.range(..self.bounds().stable_end));
        let replaced = stable.rev().filter(|(_, (_, record))| !seen.insert(record.key.clone()));
        Vec::from_iter(replaced.map(|(&offset, _)| offset)).iter().for_each(|offset| drop(self.records.remove(offset)));
    }

    pub fn wake_readers(&self) {
        self.readers.values().for_each(|wake| wake());
    }
}
