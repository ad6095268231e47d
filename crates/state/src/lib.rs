//! The state of tasks: stores that hold changes in memory until the log has committed them.
//!
//! RocksDB only ever holds committed state, with the changelog offset that it reflects. So a crash loses nothing that
//! the changelog's tail cannot replay, and a reader of the [`Keyspace`] never sees an uncommitted value.
//!
//! ```
//! use freshet_state::{Database, Layout, TaskState};
//! use freshet_types::Offset;
//!
//! let mut layout = Layout::default();
//! let counts = layout.add_keyed(1);
//! let keyspace = Database::in_memory()?.keyspace("query", "task 0")?;
//! let mut state = TaskState::open(&layout, keyspace.clone())?;
//!
//! let slot = state.keyed(counts).load(b"oslo")?;
//! state.keyed(counts).set(slot, Some(b"1"));
//! assert_eq!(keyspace.keyed(counts).get(b"oslo")?, None);
//!
//! state.save(Offset(1))?; // once the log has committed `state.changes(..)`
//! assert_eq!(keyspace.keyed(counts).get(b"oslo")?, Some(b"1".to_vec()));
//! # Ok::<(), freshet_state::Error>(())
//! ```

mod database;
mod entry;
mod frontier;
mod group;
mod head;
mod index;
mod keyed;
mod keyspace;
mod ordered;
mod purge;
mod rocks;
mod shared;
mod task_state;

pub use database::Database;
pub use group::{Group, after_prefix};
pub use keyed::{KeyedStore, Slot};
pub use keyspace::{Checkpoint, Keyspace, Scan, StoredEntries, Visitor};
pub use ordered::OrderedStore;
pub use shared::{SharedStore, SharedView};
pub use task_state::{KeyedId, Layout, OrderedId, RegisterId, TaskState};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("local state: {0}")]
    RocksDb(#[from] rocksdb::Error),
    #[error("local state is damaged, and is rebuilt from the changelogs: {0}")]
    Damaged(rocksdb::Error),
    #[error("local state in {path}: {source}")]
    Io { path: std::path::PathBuf, source: std::io::Error },
    #[error("{what} has format version {found}, and this Freshet reads up to {known}: run a newer Freshet")]
    NewerVersion { what: String, found: String, known: u8 },
    #[error("local state: {0}")]
    Corrupt(#[from] freshet_types::codec::Corrupt),
}
