//! The RocksDB instance: its options, its share of memory, and when it is flushed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBPinnableSlice, DataBlockIndexType, Env, ErrorKind, FlushOptions,
    Options, ReadOptions, WriteBatch, WriteBufferManager, WriteOptions,
};

use crate::{Error, Result};

/// A restart replays what was not flushed. Fewer entries than this are not worth a file, which every read must probe
/// until a compaction rewrites all that it overlaps.
const FLUSH_AT_ENTRIES: usize = 150_000;
const FLUSH_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Rocks {
    db: DB,
    /// Made once, since that costs as much as a read from memory.
    point_read: ReadOptions,
    cache_limit: usize,
    cached_bytes: AtomicUsize,
    unflushed: AtomicUsize,
    last_flush: Mutex<Instant>,
    pub has_no_room: AtomicBool,
    /// After `db`, which is closed first.
    files: Files,
}

/// They are deleted with it, if they are corrupt.
#[derive(Default)]
struct Files {
    path: Option<PathBuf>,
    are_corrupt: AtomicBool,
}

impl Rocks {
    pub fn open(path: &Path, memory_limit: usize) -> Result<Rocks> {
        let options = options(memory_limit);
        let db = match DB::open(&options, path) {
            Err(error) if is_damage(&error) => {
                tracing::warn!("local state is damaged, and is rebuilt from the changelogs: {error}");
                fs::remove_dir_all(path).map_err(|source| Error::Io { path: path.to_owned(), source })?;
                DB::open(&options, path)?
            }
            opened => opened?,
        };
        Ok(Rocks::new(db, memory_limit, Files { path: Some(path.to_owned()), are_corrupt: false.into() }))
    }

    pub fn in_memory(memory_limit: usize) -> Result<Rocks> {
        let mut options = options(memory_limit);
        options.set_env(&Env::mem_env()?);
        // The crate creates the directory on the real disk whatever the environment, so name one that exists.
        Ok(Rocks::new(DB::open(&options, std::env::temp_dir())?, memory_limit, Files::default()))
    }

    fn new(db: DB, memory_limit: usize, files: Files) -> Rocks {
        let (cached_bytes, unflushed, last_flush) = (0.into(), 0.into(), Mutex::new(Instant::now()));
        Rocks {
            db,
            point_read: ReadOptions::default(),
            cache_limit: memory_limit / 8,
            cached_bytes,
            unflushed,
            last_flush,
            has_no_room: false.into(),
            files,
        }
    }

    /// What it answers goes through [`Rocks::check`].
    pub fn db(&self) -> &DB {
        &self.db
    }

    #[inline]
    pub fn check<T>(&self, outcome: Result<T, rocksdb::Error>) -> Result<T> {
        outcome.map_err(|error| match is_damage(&error) {
            true => {
                self.files.are_corrupt.store(true, Ordering::Relaxed);
                Error::Damaged(error)
            }
            false => error.into(),
        })
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<DBPinnableSlice<'_>>> {
        stop_counting();
        self.check(self.db.get_pinned_opt(key, &self.point_read))
    }

    pub fn is_corrupt(&self) -> bool {
        self.files.are_corrupt.load(Ordering::Relaxed)
    }

    /// The changelog is the write-ahead log. A crash loses whole batches, newest first, with their checkpoints.
    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        if self.has_no_room.load(Ordering::Relaxed) {
            return Err(Error::Io { path: "memory".into(), source: std::io::ErrorKind::StorageFull.into() });
        }
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        stop_counting();
        self.unflushed.fetch_add(batch.len(), Ordering::Relaxed);
        self.check(self.db.write_opt(batch, &options))
    }

    pub fn flush_if_due(&self) -> Result<()> {
        let mut last_flush = self.last_flush.lock();
        if self.unflushed.load(Ordering::Relaxed) < FLUSH_AT_ENTRIES || last_flush.elapsed() < FLUSH_INTERVAL {
            return Ok(());
        }
        *last_flush = Instant::now();
        self.unflushed.store(0, Ordering::Relaxed);
        let mut options = FlushOptions::default();
        options.set_wait(false);
        self.check(self.db.flush_opt(&options))
    }

    /// Records that a task's caches went from `before` to `after` bytes. True when all caches together are too large.
    pub fn account_cache(&self, before: usize, after: usize) -> bool {
        let change = after.wrapping_sub(before);
        self.cached_bytes.fetch_add(change, Ordering::Relaxed).wrapping_add(change) > self.cache_limit
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if let Some(path) = self.path.as_ref().filter(|_| self.are_corrupt.load(Ordering::Relaxed))
            && let Err(error) = fs::remove_dir_all(path)
        {
            tracing::warn!("cannot delete the damaged state in {}: {error}", path.display());
        }
    }
}

/// Unless told otherwise on each thread, RocksDB counts every comparison of keys, which nothing here reads.
#[inline]
fn stop_counting() {
    thread_local!(static STOPPED: () = set_perf_stats(PerfStatsLevel::Disable));
    STOPPED.with(|()| {});
}

/// A file that is garbled or missing, as opposed to a disk that is full or a lock that is held.
#[cold]
fn is_damage(error: &rocksdb::Error) -> bool {
    let text = error.as_ref();
    error.kind() == ErrorKind::Corruption || text.contains("No such file") || text.contains("wal_dir contains")
}

fn options(memory_limit: usize) -> Options {
    let mut table = BlockBasedOptions::default();
    // The write buffers are charged to the cache, so blocks have the room that those do not need.
    let cache = Cache::new_hyper_clock_cache(memory_limit / 2, 0);
    table.set_block_cache(&cache);
    table.set_bloom_filter(10.0, false);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    // A large file's whole index or filter outgrows one shard of the cache, and would be read again for every key.
    table.set_index_type(rocksdb::BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager_with_cache(0, false, cache));
    options.set_write_buffer_size(memory_limit / 8);
    options.set_max_write_buffer_number(2);
    // Most reads that reach RocksDB are for a new key, which this filter answers without a search.
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.05);
    // A flushed file is soon compacted, and until then it is read the most.
    options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
    options.set_keep_log_file_num(2);
    options.set_max_file_opening_threads(1);
    options
}
