//! Consecutive records of a partition, stored as one value: a RocksDB key for each would cost more than the record.
//!
//! A record is its timestamp (`i64`), the lengths of its key, value and headers (`u32`), all little-endian, and then
//! those three. Compaction leaves *sparse* chunks, which stand for a range of offsets and hold only some of them: there
//! each record has its offset (`i64`) in front. A *packed* chunk is its length (`u32`) and one LZ4 block.

use std::borrow::Cow;
use std::ops::Range;

use freshet_types::{Offset, Timestamp};

use super::keys::ChunkForm;
use crate::record::{length_of, take, take_array};
use crate::{Error, Headers, Record, Result};

const WORTH_PACKING: usize = 1024;

#[derive(Default)]
pub(super) struct Chunk {
    pub count: i64,
    pub bytes: Vec<u8>,
    pub is_packed: bool,
}

impl Chunk {
    /// Small enough that starting to read in its middle is cheap.
    pub fn is_full(&self) -> bool {
        self.count >= 500 || self.bytes.len() >= 64 << 10 || self.is_packed
    }

    /// Compresses it, if that makes it smaller. Left to RocksDB, that would be undone and done again at each compaction,
    /// on one thread for all writers.
    pub fn pack(&mut self) {
        if !self.is_packed && self.bytes.len() >= WORTH_PACKING {
            let mut packed = lz4_flex::compress_prepend_size(&self.bytes);
            if packed.len() < self.bytes.len() {
                packed.shrink_to_fit();
                (self.bytes, self.is_packed) = (packed, true);
            }
        }
    }

    /// A chunk is filled either with this or with [`Chunk::push`].
    pub fn push_sparse(&mut self, offset: Offset, record: &Record) {
        self.bytes.extend_from_slice(&offset.0.to_le_bytes());
        self.push(record);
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

/// A chunk in the database.
pub(super) struct StoredChunk<'a> {
    pub key: &'a [u8],
    pub offsets: Range<Offset>,
    is_sparse: bool,
    /// Unpacked.
    pub bytes: Cow<'a, [u8]>,
}

fn corrupt() -> Error {
    Error::Storage("a chunk of records is corrupt".into())
}

impl<'a> StoredChunk<'a> {
    pub fn new(key: &'a [u8], offsets: Range<Offset>, form: ChunkForm, stored: &'a [u8]) -> Result<StoredChunk<'a>> {
        let bytes = match form {
            ChunkForm::Packed => lz4_flex::decompress_size_prepended(stored).map_err(|_| corrupt())?.into(),
            ChunkForm::Plain | ChunkForm::Sparse => stored.into(),
        };
        Ok(StoredChunk { key, offsets, is_sparse: form == ChunkForm::Sparse, bytes })
    }

    pub fn records(&self) -> impl Iterator<Item = Result<(Offset, Record<'_>)>> {
        let (mut bytes, mut next, is_sparse) = (&self.bytes[..], self.offsets.start, self.is_sparse);
        std::iter::from_fn(move || {
            if bytes.is_empty() {
                return None;
            }
            let offset =
                if is_sparse { take_array(&mut bytes).map(i64::from_le_bytes).map(Offset) } else { Some(next) };
            next = next.next();
            Some(offset.zip(take_record(&mut bytes)).ok_or_else(corrupt))
        })
    }
}

fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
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

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const COUNT: usize = 40;
    const RECORD: Record = Record {
        key: None,
        value: Some(b"twenty bytes of text"),
        timestamp: Some(Timestamp(7)),
        headers: Headers(&[]),
    };

    fn stored(form: ChunkForm) -> Vec<u8> {
        let mut chunk = Chunk::default();
        for offset in 0..COUNT as i64 {
            match form {
                ChunkForm::Sparse => chunk.push_sparse(Offset(offset), &RECORD),
                ChunkForm::Plain | ChunkForm::Packed => chunk.push(&RECORD),
            }
        }
        if form == ChunkForm::Packed {
            chunk.pack();
        }
        chunk.bytes
    }

    /// How many of its records are intact.
    fn read(form: ChunkForm, bytes: &[u8]) -> Result<usize> {
        let chunk = StoredChunk::new(&[], Offset(0)..Offset(COUNT as i64), form, bytes)?;
        chunk.records().map(|found| Ok(usize::from(found?.1 == RECORD))).sum()
    }

    #[test]
    fn damage_never_panics_and_a_cut_record_is_an_error() {
        for form in [ChunkForm::Plain, ChunkForm::Packed, ChunkForm::Sparse] {
            let whole = stored(form);
            assert_eq!(read(form, &whole).unwrap(), COUNT);
            assert!(read(form, &whole[..whole.len() - 1]).is_err());
            for seed in 0..2000 {
                let (rng, mut damaged) = (&mut StdRng::seed_from_u64(seed), whole.clone());
                *damaged.choose_mut(rng).unwrap() = rng.random();
                damaged.truncate(rng.random_range(0..2 * whole.len()));
                let outcome = std::panic::catch_unwind(|| read(form, &damaged).ok());
                assert!(outcome.is_ok(), "seed {seed}");
            }
        }
    }
}
