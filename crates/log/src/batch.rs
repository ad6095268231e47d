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
    /// How many bytes from `start` are its own.
    room: u32,
}

impl Entry {
    #[inline]
    fn new(offset: Offset, record: &Record, start: usize) -> Entry {
        let (parts, timestamp) = (parts_of(record), record.timestamp.map_or(NO_TIMESTAMP, |timestamp| timestamp.0));
        let room = parts.iter().flatten().map(|part| part.len() as u32).sum();
        Entry { offset, timestamp, start, lengths: parts.map(length_of), room }
    }
}

#[inline]
fn parts_of<'r>(record: &Record<'r>) -> [Option<&'r [u8]>; 3] {
    [record.key, record.value, Some(record.headers.0)]
}

impl Batch {
    pub(crate) const MAX_RECORDS: usize = 1000;
    const MAX_BYTES: usize = 1 << 20;

    pub fn with_room(records: usize, bytes: usize) -> Batch {
        Batch { entries: Vec::with_capacity(records), bytes: Vec::with_capacity(bytes) }
    }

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

    /// As [`Batch::clear`], and frees the room that a backlog took.
    pub fn clear_for_idling(&mut self) {
        const KEPT_BYTES: usize = 16 << 10;
        self.clear();
        self.entries.shrink_to(KEPT_BYTES / size_of::<Entry>());
        self.bytes.shrink_to(KEPT_BYTES);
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

    pub fn offsets(&self) -> impl Iterator<Item = Offset> {
        self.entries.iter().map(|entry| entry.offset)
    }

    #[inline]
    pub fn push(&mut self, offset: Offset, record: &Record) {
        self.entries.push(Entry::new(offset, record, self.bytes.len()));
        parts_of(record).iter().for_each(|part| self.bytes.extend_from_slice(part.unwrap_or_default()));
    }

    /// Puts `record` at `index`, over the old one's bytes if it fits there.
    #[inline]
    pub fn replace(&mut self, index: usize, offset: Offset, record: &Record) {
        let old = &self.entries[index];
        let mut entry = Entry::new(offset, record, old.start);
        if entry.room <= old.room {
            entry.room = old.room;
        } else {
            // One that has grown will grow again.
            (entry.start, entry.room) = (self.bytes.len(), entry.room.saturating_add(entry.room / 4));
            self.bytes.resize(entry.start + entry.room as usize, 0);
        }
        let mut at = entry.start;
        for part in parts_of(record).into_iter().flatten() {
            self.bytes[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        self.entries[index] = entry;
    }

    /// The bytes that its keys, values and headers take.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that it holds, used or not.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    /// The index of the first record at `offset` or later.
    pub fn first_from(&self, offset: Offset) -> usize {
        self.entries.partition_point(|entry| entry.offset < offset)
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.entries.len() >= Batch::MAX_RECORDS || self.bytes.len() >= Batch::MAX_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_record_leaves_its_neighbours_whole_and_reuses_its_room() {
        let record = |value: Option<&'static [u8]>| Record { key: Some(b"k"), value, ..Record::default() };
        let mut batch = Batch::default();
        (0..3).for_each(|offset| batch.push(Offset(offset), &record(Some(b"same"))));
        let mut sizes = vec![batch.size()];
        for value in [Some(&b""[..]), None, Some(b"fits"), Some(b"does not fit"), Some(b"has room left")] {
            batch.replace(1, Offset(7), &record(value));
            let values: Vec<_> = batch.iter().map(|(offset, record)| (offset.0, record.key, record.value)).collect();
            let (key, same) = (Some(&b"k"[..]), Some(&b"same"[..]));
            assert_eq!(values, [(0, key, same), (7, key, value), (2, key, same)]);
            sizes.push(batch.size());
        }
        assert_eq!(sizes, [15, 15, 15, 15, 31, 31]);
    }
}
