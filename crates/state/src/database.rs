//! Every task's state, and the directory of who owns what in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_types::codec::{Corrupt, read_array};
use parking_lot::Mutex;
use rocksdb::WriteBatch;

use crate::rocks::Rocks;
use crate::{Error, Keyspace, Result};

const FORMAT_VERSION: u8 = 1;

/// Keyspace 0 is the directory: its entries map `owner NUL task` to a keyspace number.
const DIRECTORY: &[u8] = b"\0\0\0\0d";
const LAST_KEYSPACE: &[u8] = b"\0\0\0\0n";

/// Followed by a number, which grows each time that a corrupt instance is replaced.
const INSTANCE: &str = "rocksdb-";

#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    /// `None` in memory.
    dir: Option<PathBuf>,
    memory_limit: usize,
    /// With its number. Held while the directory is read or changed.
    current: Mutex<(u64, Arc<Rocks>)>,
}

impl Database {
    /// Opens or creates the state in `dir`. Block cache, write buffers and store caches share `memory_limit` bytes.
    pub fn open(dir: &Path, memory_limit: usize) -> Result<Database> {
        check_version(dir)?;
        let io = |source| Error::Io { path: dir.to_owned(), source };
        let number_of = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(INSTANCE)?.parse::<u64>().ok();
        let mut numbers: Vec<u64> = fs::read_dir(dir).map_err(io)?.flatten().filter_map(number_of).collect();
        numbers.sort_unstable();
        let number = numbers.pop().unwrap_or(0);
        let rocks = Rocks::open(&instance(dir, number), memory_limit)?;
        numbers.into_iter().try_for_each(|older| fs::remove_dir_all(instance(dir, older))).map_err(io)?;
        let current = Mutex::new((number, Arc::new(rocks)));
        Ok(Database(Arc::new(Shared { dir: Some(dir.to_owned()), memory_limit, current })))
    }

    pub fn in_memory() -> Result<Database> {
        const MEMORY_LIMIT: usize = 64 << 20;
        let current = Mutex::new((0, Arc::new(Rocks::in_memory(MEMORY_LIMIT)?)));
        Ok(Database(Arc::new(Shared { dir: None, memory_limit: MEMORY_LIMIT, current })))
    }

    /// Makes writes fail as they do on a full disk, or succeed again.
    pub fn simulate_full_disk(&self, is_full: bool) {
        self.0.current.lock().1.has_no_room.store(is_full, std::sync::atomic::Ordering::Relaxed);
    }

    /// The keyspace of one task, empty if it is new. `owner` is the stamp: state made under another is never seen.
    ///
    /// Once a read or a write has met corruption, every keyspace is new. Those in use go on in the old instance.
    pub fn keyspace(&self, owner: &str, task: &str) -> Result<Keyspace> {
        let entry = [DIRECTORY, owner.as_bytes(), b"\0", task.as_bytes()].concat();
        self.with_directory(|rocks| {
            if let Some(number) = rocks.check(rocks.db().get(&entry))? {
                return Ok(Keyspace::new(rocks.clone(), read_number(&number)?));
            }
            let number = rocks.check(rocks.db().get(LAST_KEYSPACE))?.map_or(Ok(0), |last| read_number(&last))? + 1;
            let mut batch = WriteBatch::default();
            batch.put(LAST_KEYSPACE, number.to_be_bytes());
            batch.put(&entry, number.to_be_bytes());
            rocks.write(batch)?;
            Ok(Keyspace::new(rocks.clone(), number))
        })
    }

    /// Deletes the state of every owner for which `remove` is true.
    pub fn remove_owners(&self, remove: impl Fn(&str) -> bool) -> Result<()> {
        self.with_directory(|rocks| {
            let mut batch = WriteBatch::default();
            for entry in rocks.db().prefix_iterator(DIRECTORY) {
                let (key, number) = rocks.check(entry)?;
                let Some(name) = key.strip_prefix(DIRECTORY) else { break };
                let owner = name.split(|&byte| byte == 0).next().unwrap_or_default();
                if remove(&String::from_utf8_lossy(owner)) {
                    Keyspace::new(rocks.clone(), read_number(&number)?).delete_into(&mut batch);
                    batch.delete(&key);
                }
            }
            rocks.write(batch)
        })
    }

    /// Bounds what a restart after a crash has to replay. Call it every second or so.
    pub fn flush_if_due(&self) -> Result<()> {
        let rocks = self.0.current.lock().1.clone();
        rocks.flush_if_due()
    }

    fn with_directory<T>(&self, work: impl FnOnce(&Arc<Rocks>) -> Result<T>) -> Result<T> {
        let (number, rocks) = &mut *self.0.current.lock();
        // Local state is only a copy of the changelogs, so it is rebuilt rather than repaired.
        if let Some(dir) = self.0.dir.as_ref().filter(|_| rocks.is_corrupt()) {
            *rocks = Arc::new(Rocks::open(&instance(dir, *number + 1), self.0.memory_limit)?);
            *number += 1;
        }
        work(rocks)
    }
}

fn instance(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{INSTANCE}{number}"))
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
