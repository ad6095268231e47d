//! The records of the assignments' topic. This is a stored format: JSON whose first field is its version.
//!
//! ```text
//! query/<query's name>            Assignment
//! member/<member's id>/<series>   Announcement
//! ```
//!
//! A write that seemed to fail may arrive after later ones, and compaction would then keep it in their place. So a member
//! begins a new *series*, with a key of its own, after each such write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_log::Record;
use freshet_types::{Offset, PartitionId, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const VERSION: u32 = 1;
const QUERY: &str = "query/";
const MEMBER: &str = "member/";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

/// The owner of each partition of one query. A partition is the tasks with that number, of all the query's stages.
pub(crate) type Assignment = Vec<Option<Owner>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub member: String,
    pub node: String,
    /// Grows each time that the partition is given to a member, even to one that has had it before.
    pub epoch: Offset,
    pub phase: Phase,
    /// The server that the partition is to move to.
    pub heir: Option<String>,
    pub standbys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Running,
    /// The owner is to commit and stop.
    Releasing,
    /// The owner is taken for dead, and is about to be fenced.
    Revoked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Announcement {
    /// Grows with each write, since one that seemed to fail may arrive after the next.
    pub sequence: u64,
    pub written: Timestamp,
    pub node: String,
    /// Where the topic ended when the member last joined the group. Of a server's members, the latest is the live one.
    pub joined_at: Offset,
    /// The numbers of the transactional ids that it may commit under.
    pub writers: BTreeSet<u32>,
    /// It has shut down, and commits nothing more.
    pub is_closed: bool,
    /// By query.
    pub progress: BTreeMap<String, Progress>,
}

/// A member's part in the moves of one query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// As an heir, it has caught up with these.
    pub warm: Vec<PartitionId>,
    /// Each with the epoch in which it owned it.
    pub released: Vec<(PartitionId, Offset)>,
}

/// What the topic says, as far as it has been read.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub queries: BTreeMap<String, Arc<Assignment>>,
    pub members: BTreeMap<String, Arc<Announcement>>,
    /// By member, the keys that hold an announcement.
    member_keys: BTreeMap<String, BTreeSet<String>>,
}

/// A key and a value.
pub(super) type Encoded = (String, Option<Vec<u8>>);

pub(super) fn of_query(name: &str, assignment: Option<&Assignment>) -> Encoded {
    (format!("{QUERY}{name}"), assignment.map(encode))
}

pub(super) fn of_member(id: &str, series: u64, announcement: &Announcement) -> Encoded {
    (format!("{MEMBER}{id}/{series}"), Some(encode(announcement)))
}

pub(super) fn as_record((key, value): &Encoded) -> Record<'_> {
    Record { key: Some(key.as_bytes()), value: value.as_deref(), ..Record::default() }
}

fn encode(content: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: VERSION, content }).expect("it is plain data")
}

fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<Arc<T>> {
    let unreadable = |cause: String| Error::Assignment { key: key.to_owned(), cause };
    let parsed = serde_json::from_slice::<Versioned<Box<serde_json::value::RawValue>>>(bytes);
    match parsed.map_err(|error| unreadable(error.to_string()))? {
        Versioned { version: VERSION, content } => {
            serde_json::from_str(content.get()).map(Arc::new).map_err(|error| unreadable(error.to_string()))
        }
        Versioned { version, .. } => {
            Err(unreadable(format!("it has format version {version}, and this Freshet reads up to {VERSION}")))
        }
    }
}

impl View {
    /// Returns the query whose assignment the record changes.
    pub fn apply(&mut self, record: &Record) -> Result<Option<String>> {
        let key = String::from_utf8_lossy(record.key.unwrap_or_default());
        if let Some(name) = key.strip_prefix(QUERY) {
            match record.value {
                Some(bytes) => self.queries.insert(name.to_owned(), decode(&key, bytes)?),
                None => self.queries.remove(name),
            };
            return Ok(Some(name.to_owned()));
        }
        let Some(id) = key.strip_prefix(MEMBER).and_then(|rest| rest.split('/').next()) else { return Ok(None) };
        let keys = self.member_keys.entry(id.to_owned()).or_default();
        if record.value.is_some() {
            keys.insert(key.to_string());
        } else {
            keys.remove(&*key);
            self.member_keys.retain(|_, keys| !keys.is_empty());
        }
        match record.value.map(|bytes| decode::<Announcement>(&key, bytes)).transpose()? {
            Some(new) if self.members.get(id).is_some_and(|known| known.sequence > new.sequence) => None,
            Some(new) => self.members.insert(id.to_owned(), new),
            None => self.members.remove(id),
        };
        Ok(None)
    }

    /// The records that delete a member's announcements.
    pub(super) fn tombstones_of(&self, member: &str) -> impl Iterator<Item = Encoded> + use<'_> {
        self.member_keys.get(member).into_iter().flatten().map(|key| (key.clone(), None))
    }
}

/// The transactional id of one of a member's writers.
pub(super) fn writer_id(topic: &str, member: &str, number: u32) -> String {
    format!("{topic}-{member}-{number}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn announcement(series: u64, sequence: u64) -> Encoded {
        of_member("a", series, &Announcement { sequence, ..Announcement::default() })
    }

    #[test]
    fn an_announcement_that_arrives_late_replaces_no_later_one() {
        let written = [announcement(0, 1), announcement(1, 3), announcement(0, 2)];
        let compacted = Vec::from_iter(BTreeMap::from_iter(written.clone()));
        for records in [&written[..], &compacted] {
            let mut view = View::default();
            records.iter().for_each(|record| drop(view.apply(&as_record(record)).unwrap()));
            assert_eq!(view.members["a"].sequence, 3);

            let tombstones = Vec::from_iter(view.tombstones_of("a"));
            assert_eq!(tombstones, [("member/a/0".into(), None), ("member/a/1".into(), None)]);
            tombstones.iter().for_each(|record| drop(view.apply(&as_record(record)).unwrap()));
            assert!(view.members.is_empty() && view.member_keys.is_empty());
        }
    }

    #[test]
    fn a_newer_record_is_refused() {
        let newer = ("query/q".to_owned(), Some(br#"{"version":2,"content":7}"#.to_vec()));
        let refusal = View::default().apply(&as_record(&newer)).unwrap_err();
        assert!(refusal.to_string().contains("format version 2"), "{refusal}");
    }
}
