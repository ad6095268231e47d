//! The records of one fetch.

use freshet_types::{Offset, Timestamp};

use crate::record::{NO_TIMESTAMP, length_of, take};
use crate::{Headers, Record};

/// Records in one flat buffer, which is reused from fetch to fetch.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Entry {
    offset: Offset,
    timestamp: i64,
    start: usize,
    /// Of the key, the value and the headers, which follow one another from `start`.
    lengths: [u32; 3],
}

impl Batch {
    pub(crate) const MAX_RECORDS: usize = 1000;
    const MAX_BYTES: usize = 1 << 20;

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
    }

    /// Panics unless `index` is below [`Batch::len`].
    #[inline]
    pub fn get(&self, index: usize) -> (Offset, Record<'_>) {
        let entry = &self.entries[index];
        let mut bytes = &self.bytes[entry.start..];
        let mut next = |part: usize| take(&mut bytes, entry.lengths[part]).expect("the batch holds what was pushed");
        let (key, value, headers) = (next(0), next(1), Headers(next(2).unwrap_or_default()));
        let timestamp = (entry.timestamp != NO_TIMESTAMP).then_some(Timestamp(entry.timestamp));
        (entry.offset, Record { key, value, timestamp, headers })
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Offset, Record<'_>)> + ExactSizeIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn push(&mut self, offset: Offset, record: &Record) {
        let parts = [record.key, record.value, Some(record.headers.0)];
        let timestamp = record.timestamp.map_or(NO_TIMESTAMP, |timestamp| timestamp.0);
        self.entries.push(Entry { offset, timestamp, start: self.bytes.len(), lengths: parts.map(length_of) });
        for part in parts {
            self.bytes.extend_from_slice(part.unwrap_or_default());
        }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.entries.len() >= Batch::MAX_RECORDS || self.bytes.len() >= Batch::MAX_BYTES
    }
}
