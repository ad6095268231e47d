//! The log's directory: its format version and its lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::{Error, Result};

/// Covers `keys`, `chunk`, headers and topic descriptions. It has a file of its own, because opening RocksDB to ask
/// would already change the directory.
const VERSION: u32 = 3;
const LABEL: &str = "freshet log format ";

/// Returns the lock, which lasts as long as the file is open. The database goes in `dir/db`.
pub(super) fn claim(dir: &Path) -> Result<File> {
    let failed = |error: io::Error| Error::Storage(format!("cannot use {}: {error}", dir.display()));
    create_durably(dir).map_err(failed)?;
    let lock = File::open(dir).map_err(failed)?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::DirectoryInUse(dir.into()),
        TryLockError::Error(error) => failed(error),
    })?;
    let path = dir.join("FORMAT");
    match fs::read_to_string(&path) {
        Ok(text) => match text.strip_prefix(LABEL).and_then(|version| version.trim().parse().ok()) {
            Some(VERSION) => {}
            Some(found) if found > VERSION => {
                return Err(Error::NewerFormat { dir: dir.into(), found, supported: VERSION });
            }
            _ => return Err(Error::Storage(format!("{} was not written by a release of Freshet", path.display()))),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => write_version(&path, &lock).map_err(failed)?,
        Err(error) => return Err(failed(error)),
    }
    create_durably(&dir.join("db")).map_err(failed)?;
    Ok(lock)
}

/// A synced file is still lost in a power cut if a directory above it is new and was not synced into its parent.
fn create_durably(dir: &Path) -> io::Result<()> {
    let dir = std::path::absolute(dir)?;
    let new = dir.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&dir)?;
    dir.ancestors().skip(1).take(new).try_for_each(|parent| File::open(parent)?.sync_all())
}

fn write_version(path: &Path, dir: &File) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{LABEL}{VERSION}")?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    dir.sync_all()
}
