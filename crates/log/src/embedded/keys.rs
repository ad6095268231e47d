//! What is stored under which key. Numbers are big-endian, so that keys sort by them.
//!
//! | Key | Value |
//! |---|---|
//! | `i` | The cluster id |
//! | `n` | The next topic id. Ids are never reused, so a new topic inherits nothing from a deleted namesake |
//! | `t` name | The topic's description, as JSON |
//! | `b` topic id, partition | The first offset kept, and the end |
//! | `c` topic id, partition, last offset, first offset | A chunk. Seeking to an offset finds the chunk that holds it |
//! | The same, and `s` or `z` | A sparse or a packed chunk |
//! | `m` topic id, partition, offset | A time by which every record before that offset had been written |
//! | `p` topic id, partition | How far compaction has come, as JSON |
//! | `g` topic id, partition, group | The group's offset |

use std::ops::Range;

use freshet_types::{Offset, PartitionId};

use crate::record::take_array;

pub(super) const CLUSTER_ID: &[u8] = b"i";
pub(super) const NEXT_TOPIC_ID: &[u8] = b"n";
pub(super) const TOPICS: &[u8] = b"t";
pub(super) const GROUPS: &[u8] = b"g";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChunkForm {
    Plain,
    Sparse,
    Packed,
}

impl ChunkForm {
    fn suffix(self) -> &'static [u8] {
        match self {
            ChunkForm::Plain => b"",
            ChunkForm::Sparse => b"s",
            ChunkForm::Packed => b"z",
        }
    }
}

/// Every key of one kind.
pub(super) fn all(kind: &[u8]) -> Range<Vec<u8>> {
    kind.to_vec()..vec![kind[0] + 1]
}

pub(super) fn topic(name: &str) -> Vec<u8> {
    [TOPICS, name.as_bytes()].concat()
}

/// Every range of keys that belongs to a topic.
pub(super) fn of_topic(id: u64) -> [Range<Vec<u8>>; 5] {
    [b'b', b'c', b'g', b'm', b'p']
        .map(|kind| Place(id, PartitionId(0)).key(kind, &[])..Place(id + 1, PartitionId(0)).key(kind, &[]))
}

pub(super) fn is_of_group(key: &[u8], group: &str) -> bool {
    key.get(1 + size_of::<u64>() + size_of::<u32>()..) == Some(group.as_bytes())
}

/// A topic id and a partition.
#[derive(Clone, Copy)]
pub(super) struct Place(pub u64, pub PartitionId);

impl Place {
    fn key(self, kind: u8, rest: &[u8]) -> Vec<u8> {
        [&[kind][..], &self.0.to_be_bytes(), &self.1.0.to_be_bytes(), rest].concat()
    }

    pub fn bounds(self) -> Vec<u8> {
        self.key(b'b', &[])
    }

    pub fn group(self, group: &str) -> Vec<u8> {
        self.key(b'g', group.as_bytes())
    }

    pub fn chunks(self) -> Vec<u8> {
        self.key(b'c', &[])
    }

    pub fn chunk(self, offsets: Range<Offset>, form: ChunkForm) -> Vec<u8> {
        self.key(b'c', &[&offset_pair(Offset(offsets.end.0 - 1), offsets.start), form.suffix()].concat())
    }

    pub fn groups(self) -> Range<Vec<u8>> {
        // No name has this byte, since it is not UTF-8.
        self.key(b'g', &[])..self.key(b'g', &[0xFF])
    }

    pub fn mark(self, offset: Offset) -> Vec<u8> {
        self.key(b'm', &offset.0.to_be_bytes())
    }

    pub fn progress(self) -> Vec<u8> {
        self.key(b'p', &[])
    }

    pub fn chunk_holding(self, offset: Offset) -> Vec<u8> {
        self.key(b'c', &offset.0.to_be_bytes())
    }
}

pub(super) fn offset_pair(a: Offset, b: Offset) -> Vec<u8> {
    [a.0.to_be_bytes(), b.0.to_be_bytes()].concat()
}

pub(super) fn take_offset(bytes: &mut &[u8]) -> Option<Offset> {
    take_array(bytes).map(|bytes| Offset(i64::from_be_bytes(bytes)))
}

/// The offsets in the chunk under `key`, and its form, if it is one of `chunks`.
pub(super) fn offsets_of_chunk(key: &[u8], chunks: &[u8]) -> Option<(Range<Offset>, ChunkForm)> {
    let mut rest = key.strip_prefix(chunks)?;
    let (last, first) = (take_offset(&mut rest)?, take_offset(&mut rest)?);
    let form =
        [ChunkForm::Plain, ChunkForm::Sparse, ChunkForm::Packed].into_iter().find(|form| form.suffix() == rest)?;
    Some((first..last.next(), form))
}

pub(super) fn offset_of_mark(key: &[u8]) -> Option<Offset> {
    key.last_chunk().map(|bytes| Offset(i64::from_be_bytes(*bytes)))
}
