//! The one RocksDB instance that holds every task's state, and the directory of who owns what in it.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use freshet_types::codec::{Corrupt, read_array};
use parking_lot::Mutex;
use rocksdb::{BlockBasedOptions, Cache, DB, DBCompressionType, Env, ErrorKind, Options, WriteBatch, WriteOptions};

use crate::{Error, Keyspace, Result};

const FORMAT_VERSION: u8 = 1;

/// Keyspace 0 is the directory: its entries map `owner NUL task` to a keyspace number.
const DIRECTORY: &[u8] = b"\0\0\0\0d";
const LAST_KEYSPACE: &[u8] = b"\0\0\0\0n";

#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    db: DB,
    directory_lock: Mutex<()>,
    cache_limit: usize,
    cached_bytes: AtomicUsize,
}

impl Database {
    /// Opens or creates the state in `dir`. Block cache, write buffers and store caches share `memory_limit` bytes.
    pub fn open(dir: &Path, memory_limit: usize) -> Result<Database> {
        check_version(dir)?;
        let (options, path) = (options(memory_limit), dir.join("rocksdb"));
        let db = match DB::open(&options, &path) {
            // Local state is only a copy of the changelogs, so it is rebuilt rather than repaired.
            Err(error) if error.kind() == ErrorKind::Corruption => {
                fs::remove_dir_all(&path).map_err(|source| Error::Io { path: path.clone(), source })?;
                DB::open(&options, &path)?
            }
            opened => opened?,
        };
        Ok(Database::new(db, memory_limit))
    }

    pub fn in_memory() -> Result<Database> {
        const MEMORY_LIMIT: usize = 64 << 20;
        let mut options = options(MEMORY_LIMIT);
        options.set_env(&Env::mem_env()?);
        Ok(Database::new(DB::open(&options, "/state")?, MEMORY_LIMIT))
    }

    fn new(db: DB, memory_limit: usize) -> Database {
        let (directory_lock, cached_bytes) = Default::default();
        Database(Arc::new(Shared { db, directory_lock, cache_limit: memory_limit / 2, cached_bytes }))
    }

    /// The keyspace of one task, empty if it is new. `owner` is the stamp: state made under another is never seen.
    pub fn keyspace(&self, owner: &str, task: &str) -> Result<Keyspace> {
        let entry = [DIRECTORY, owner.as_bytes(), b"\0", task.as_bytes()].concat();
        let _guard = self.0.directory_lock.lock();
        if let Some(number) = self.rocks().get(&entry)? {
            return Ok(Keyspace::new(self.clone(), read_number(&number)?));
        }
        let number = self.rocks().get(LAST_KEYSPACE)?.map_or(Ok(0), |last| read_number(&last))? + 1;
        let mut batch = WriteBatch::default();
        batch.put(LAST_KEYSPACE, number.to_be_bytes());
        batch.put(entry, number.to_be_bytes());
        self.write(batch)?;
        Ok(Keyspace::new(self.clone(), number))
    }

    /// Deletes the state of every owner for which `remove` is true.
    pub fn remove_owners(&self, remove: impl Fn(&str) -> bool) -> Result<()> {
        let _guard = self.0.directory_lock.lock();
        let mut batch = WriteBatch::default();
        for entry in self.rocks().prefix_iterator(DIRECTORY) {
            let (key, number) = entry?;
            let Some(name) = key.strip_prefix(DIRECTORY) else { break };
            let owner = name.split(|&byte| byte == 0).next().unwrap_or_default();
            if remove(&String::from_utf8_lossy(owner)) {
                Keyspace::new(self.clone(), read_number(&number)?).delete_into(&mut batch);
                batch.delete(&key);
            }
        }
        self.write(batch)
    }

    pub(crate) fn rocks(&self) -> &DB {
        &self.0.db
    }

    /// The changelog is the write-ahead log. A crash loses whole batches, newest first, with their checkpoints.
    pub(crate) fn write(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.rocks().write_opt(batch, &options)?)
    }

    /// Records that a task's caches went from `before` to `after` bytes. True when all caches together are too large.
    pub(crate) fn account_cache(&self, before: usize, after: usize) -> bool {
        let change = after.wrapping_sub(before);
        self.0.cached_bytes.fetch_add(change, Ordering::Relaxed).wrapping_add(change) > self.0.cache_limit
    }
}

fn read_number(mut bytes: &[u8]) -> Result<u32, Corrupt> {
    read_array(&mut bytes).map(u32::from_be_bytes)
}

fn check_version(dir: &Path) -> Result<()> {
    let path = dir.join("VERSION");
    let io = |source| Error::Io { path: dir.to_owned(), source };
    fs::create_dir_all(dir).map_err(io)?;
    match fs::read_to_string(&path).unwrap_or_default().trim() {
        "" => fs::write(&path, format!("{FORMAT_VERSION}\n")).map_err(io),
        found if found.parse() == Ok(FORMAT_VERSION) => Ok(()),
        found => {
            let what = format!("the state in {}", dir.display());
            Err(Error::NewerVersion { what, found: found.to_owned(), known: FORMAT_VERSION })
        }
    }
}

fn options(memory_limit: usize) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(memory_limit / 4));
    table.set_bloom_filter(10.0, false);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    // A large file's whole index or filter outgrows one shard of the cache, and would be read again for every key.
    table.set_index_type(rocksdb::BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(memory_limit / 8);
    options.set_max_write_buffer_number(2);
    // Most reads that reach RocksDB are for a new key, which this filter answers without a search.
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.05);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_keep_log_file_num(2);
    options.set_max_file_opening_threads(1);
    options
}
