//! Consecutive records of a partition, stored as one value: a RocksDB key for each would cost more than the record.
//!
//! A record is its timestamp (`i64`), the lengths of its key, value and headers (`u32`), all little-endian, and then
//! those three.

use freshet_types::Timestamp;

use crate::record::{length_of, take, take_array};
use crate::{Headers, Record};

#[derive(Default)]
pub(super) struct Chunk {
    pub count: i64,
    pub bytes: Vec<u8>,
}

impl Chunk {
    /// Small enough that starting to read in its middle is cheap.
    pub fn is_full(&self) -> bool {
        self.count >= 500 || self.bytes.len() >= 64 << 10
    }

    pub fn push(&mut self, record: &Record) {
        let parts = [record.key, record.value, Some(record.headers.0)];
        self.bytes.extend_from_slice(&record.timestamp.unwrap_or_else(Timestamp::now).0.to_le_bytes());
        self.bytes.extend_from_slice(parts.map(|part| length_of(part).to_le_bytes()).as_flattened());
        for part in parts {
            self.bytes.extend_from_slice(part.unwrap_or_default());
        }
        self.count += 1;
    }
}

pub(super) fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let timestamp = Some(Timestamp(i64::from_le_bytes(take_array(bytes)?)));
    let mut length = || take_array(bytes).map(u32::from_le_bytes);
    let (key, value, headers) = (length()?, length()?, length()?);
    Some(Record {
        key: take(bytes, key)?,
        value: take(bytes, value)?,
        headers: Headers(take(bytes, headers)??),
        timestamp,
    })
}
