//! One task's committed state on disk, and the changelog records that rebuild it.
//!
//! An entry's key is a store number (2 bytes) and the store's own key. RocksDB holds it after the keyspace number, and
//! the changelog after a version byte.

use std::ops::ControlFlow;
use std::sync::Arc;

use freshet_types::codec::{Corrupt, read_signed, write_signed};
use freshet_types::{Offset, Timestamp};
use rocksdb::{DBRawIterator, ReadOptions, WriteBatch};

use crate::rocks::Rocks;
use crate::{Error, KeyedId, OrderedId, Result, after_prefix};

pub(crate) const CHANGELOG_VERSION: u8 = 1;

/// Local only: never in the changelog.
const CHECKPOINT_STORE: u16 = u16::MAX;

#[derive(Clone)]
pub struct Keyspace {
    rocks: Arc<Rocks>,
    number: u32,
}

/// How much of the changelog the keyspace reflects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub resume_at: Offset,
    pub written: Timestamp,
}

pub type Visitor<'v> = &'v mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

/// Entries in key order.
pub trait Scan {
    /// Visits each entry with `from <= key < until`, until the visitor breaks. An empty `until` is no bound.
    fn scan(&self, from: &[u8], until: &[u8], visit: Visitor) -> Result<()>;
}

impl Keyspace {
    pub(crate) fn new(rocks: Arc<Rocks>, number: u32) -> Keyspace {
        Keyspace { rocks, number }
    }

    pub fn keyed(&self, id: KeyedId) -> StoredEntries {
        self.store(id.number)
    }

    pub fn ordered(&self, id: OrderedId) -> StoredEntries {
        self.store(id.number)
    }

    pub(crate) fn store(&self, store: u16) -> StoredEntries {
        let ([a, b, c, d], [e, f]) = (self.number.to_be_bytes(), store.to_be_bytes());
        StoredEntries { rocks: self.rocks.clone(), prefix: [a, b, c, d, e, f] }
    }

    pub(crate) fn rocks(&self) -> &Rocks {
        &self.rocks
    }

    pub fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let Some(bytes) = self.store(CHECKPOINT_STORE).get(b"")? else { return Ok(None) };
        let input = &mut bytes.as_slice();
        Ok(Some(Checkpoint { resume_at: Offset(read_signed(input)?), written: Timestamp(read_signed(input)?) }))
    }

    /// Applies changelog records, given as key and value, and moves the checkpoint to `resume_at`.
    pub fn restore<'r>(
        &self,
        records: impl IntoIterator<Item = (&'r [u8], Option<&'r [u8]>)>,
        resume_at: Offset,
    ) -> Result<()> {
        let mut writer = self.writer();
        for (key, value) in records {
            match *key {
                [CHANGELOG_VERSION, a, b, ref key @ ..] => writer.set(u16::from_be_bytes([a, b]), key, value),
                [version, ..] if version > CHANGELOG_VERSION => {
                    let (what, found) = ("a changelog record".to_owned(), version.to_string());
                    return Err(Error::NewerVersion { what, found, known: CHANGELOG_VERSION });
                }
                _ => return Err(Corrupt.into()),
            }
        }
        writer.finish(resume_at)
    }

    /// Whether no store has an entry.
    pub fn is_empty(&self) -> Result<bool> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(self.store(CHECKPOINT_STORE).prefix);
        let mut iterator = self.rocks.db().raw_iterator_opt(options);
        iterator.seek(self.number.to_be_bytes());
        Ok(Cursor { rocks: &self.rocks, iterator, prefix_length: 0 }.entry()?.is_none())
    }

    /// About how much of the disk it takes.
    pub fn disk_bytes(&self) -> u64 {
        let (from, until) = (self.number.to_be_bytes(), (self.number + 1).to_be_bytes());
        self.rocks.db().get_approximate_sizes(&[rocksdb::Range::new(&from, &until)]).into_iter().sum()
    }

    pub fn clear(&self) -> Result<()> {
        let mut batch = WriteBatch::default();
        self.delete_into(&mut batch);
        self.rocks.write(batch)
    }

    pub(crate) fn delete_into(&self, batch: &mut WriteBatch) {
        batch.delete_range(self.number.to_be_bytes(), (self.number + 1).to_be_bytes());
    }

    pub(crate) fn writer(&self) -> KeyspaceWriter<'_> {
        KeyspaceWriter { keyspace: self, batch: WriteBatch::default(), key: self.number.to_be_bytes().to_vec() }
    }
}

/// Changes that reach the disk together with their checkpoint, or not at all.
pub(crate) struct KeyspaceWriter<'k> {
    keyspace: &'k Keyspace,
    batch: WriteBatch,
    key: Vec<u8>,
}

impl KeyspaceWriter<'_> {
    pub fn set(&mut self, store: u16, key: &[u8], value: Option<&[u8]>) {
        self.key.truncate(size_of::<u32>());
        self.key.extend_from_slice(&store.to_be_bytes());
        self.key.extend_from_slice(key);
        match value {
            Some(value) => self.batch.put(&self.key, value),
            None => self.batch.delete(&self.key),
        }
    }

    pub fn finish(mut self, resume_at: Offset) -> Result<()> {
        let mut checkpoint = Vec::new();
        write_signed(resume_at.0, &mut checkpoint);
        write_signed(Timestamp::now().0, &mut checkpoint);
        self.set(CHECKPOINT_STORE, b"", Some(&checkpoint));
        self.keyspace.rocks.write(self.batch)
    }
}

/// The committed entries of one store. Any thread may read them.
#[derive(Clone)]
pub struct StoredEntries {
    rocks: Arc<Rocks>,
    prefix: [u8; 6],
}

impl StoredEntries {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.get_with(key, &mut Vec::with_capacity(self.prefix.len() + key.len()), |value| value.map(<[u8]>::to_vec))
    }

    pub(crate) fn get_with<T>(
        &self,
        key: &[u8],
        scratch: &mut Vec<u8>,
        read: impl FnOnce(Option<&[u8]>) -> T,
    ) -> Result<T> {
        scratch.clear();
        scratch.extend_from_slice(&self.prefix);
        scratch.extend_from_slice(key);
        Ok(read(self.rocks.get(scratch)?.as_deref()))
    }

    pub(crate) fn last_key(&self) -> Result<Option<Vec<u8>>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(self.prefix.to_vec()..after_prefix(&self.prefix));
        let mut iterator = self.rocks.db().raw_iterator_opt(options);
        iterator.seek_to_last();
        Ok(Cursor { rocks: &self.rocks, iterator, prefix_length: self.prefix.len() }
            .entry()?
            .map(|(key, _)| key.to_vec()))
    }

    pub(crate) fn cursor(&self, from: &[u8], until: &[u8]) -> Cursor<'_> {
        let mut options = ReadOptions::default();
        let bound = if until.is_empty() { after_prefix(&self.prefix) } else { [&self.prefix, until].concat() };
        options.set_iterate_upper_bound(bound);
        let mut iterator = self.rocks.db().raw_iterator_opt(options);
        iterator.seek([&self.prefix, from].concat());
        Cursor { rocks: &self.rocks, iterator, prefix_length: self.prefix.len() }
    }
}

impl Scan for StoredEntries {
    fn scan(&self, from: &[u8], until: &[u8], visit: Visitor) -> Result<()> {
        let mut cursor = self.cursor(from, until);
        while let Some((key, value)) = cursor.entry()?
            && visit(key, value).is_continue()
        {
            cursor.advance();
        }
        Ok(())
    }
}

pub(crate) struct Cursor<'d> {
    rocks: &'d Rocks,
    iterator: DBRawIterator<'d>,
    prefix_length: usize,
}

impl Cursor<'_> {
    pub fn entry(&self) -> Result<Option<(&[u8], &[u8])>> {
        match self.iterator.item() {
            Some((key, value)) => Ok(Some((&key[self.prefix_length..], value))),
            None => self.rocks.check(self.iterator.status()).map(|()| None),
        }
    }

    pub fn advance(&mut self) {
        self.iterator.next();
    }
}
