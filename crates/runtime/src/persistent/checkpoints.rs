//! Where each task goes on: a record in a compacted topic, written in the transaction of its results.
//!
//! A group's offsets would not do. Kafka forgets them a week after the group's last member has gone, and they do
//! not say which topic of a name they belong to.
//!
//! ```text
//! key:    <query's name>/<stage>/<partition>
//! value:  version (1 byte) | cluster's id | mixes keys (1 byte) | unfinished from | latest seen | directive | seeks | input...
//! input:  topic's id (16 bytes) | offset | watermark
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use freshet_log::{Batch, Record, TopicId};
use freshet_types::codec::{Corrupt, read_array, read_byte, read_bytes, read_signed, write_bytes, write_signed};
use freshet_types::{Offset, Timestamp};
use parking_lot::RwLock;

use super::board::TaskId;
use crate::followed_topic::FollowedTopic;
use crate::swap::Directive;
use crate::{Error, Result};

const VERSION: u8 = 1;

pub(crate) struct Checkpoint {
    /// Each with its watermark. Empty if the task has no checkpoint.
    pub inputs: Vec<(Position, Timestamp)>,
    /// See [`StageTask::unfinished_from`](crate::task::StageTask::unfinished_from).
    pub unfinished_from: Timestamp,
    /// It has read a key where no common partitioner puts it. So the rows of one key may come from several partitions,
    /// and be written in any order.
    pub mixes_keys: bool,
    pub latest_seen: Timestamp,
    /// The offset of the last [`Directive`] that it has seen.
    pub directive: Offset,
    /// How many of [`QuerySpec::seeks`](crate::QuerySpec::seeks) it has made.
    pub seeks: usize,
    /// The offset of its record.
    pub written_at: Offset,
}

impl Default for Checkpoint {
    fn default() -> Checkpoint {
        Checkpoint {
            inputs: Vec::new(),
            unfinished_from: Timestamp::MAX,
            mixes_keys: false,
            latest_seen: Timestamp::MIN,
            directive: Offset(-1),
            seeks: 0,
            written_at: Offset(0),
        }
    }
}

/// Where one input of a task goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Position {
    pub topic: TopicId,
    pub offset: Offset,
}

/// What this server has read of the topic.
pub(crate) struct Checkpoints {
    pub topic: FollowedTopic,
    /// By key, each with its record's offset.
    values: RwLock<HashMap<Box<[u8]>, Stored>>,
    /// The queries that have a checkpoint with [`Checkpoint::mixes_keys`].
    mixing: RwLock<BTreeSet<String>>,
    /// By query, each with its record's offset.
    directives: RwLock<BTreeMap<String, (Directive, Offset)>>,
    /// Grows when they change.
    directives_version: AtomicU64,
}

type Stored = (Vec<u8>, Offset);

pub(crate) fn key(query: &str, (stage, partition): TaskId) -> String {
    format!("{query}/{stage}/{partition}")
}

fn mixes_keys(mut value: &[u8]) -> bool {
    read_byte(&mut value).and_then(|_| read_bytes(&mut value)).is_ok() && value.first().is_some_and(|&flag| flag != 0)
}

impl Checkpoints {
    pub fn new(topic: FollowedTopic) -> Checkpoints {
        Checkpoints {
            topic,
            values: RwLock::default(),
            mixing: RwLock::default(),
            directives: RwLock::default(),
            directives_version: 1.into(),
        }
    }

    /// Takes the topic's next records. Returns the queries whose directives they have changed.
    pub fn apply(&self, batch: &Batch) -> Result<Vec<String>> {
        let mut directed = Vec::new();
        for (offset, key, value) in
            batch.iter().filter_map(|(offset, record)| Some((offset, record.key?, record.value)))
        {
            if let Some(query) = Directive::query_of(key) {
                let unreadable = |cause| Error::Checkpoint { key: Directive::key(query), cause };
                match value.map(Directive::from_bytes).transpose().map_err(unreadable)? {
                    Some(directive) => self.directives.write().insert(query.to_owned(), (directive, offset)),
                    None => self.directives.write().remove(query),
                };
                self.directives_version.fetch_add(1, Ordering::Release);
                directed.push(query.to_owned());
            } else if let Some(query) = str::from_utf8(key).ok().and_then(|key| key.rsplitn(3, '/').nth(2)) {
                match value.map(mixes_keys) {
                    Some(true) if !self.mixing.read().contains(query) => self.mixing.write().insert(query.to_owned()),
                    Some(_) => false,
                    None => self.mixing.write().remove(query),
                };
            }
            let mut values = self.values.write();
            match (values.get_mut(key), value) {
                (Some(known), Some(value)) => {
                    value.clone_into(&mut known.0);
                    known.1 = offset;
                }
                (None, Some(value)) => drop(values.insert(key.into(), (value.to_vec(), offset))),
                (_, None) => drop(values.remove(key)),
            }
        }
        Ok(directed)
    }

    pub fn mixes_keys(&self, query: &str) -> bool {
        self.mixing.read().contains(query)
            || self.directives.read().get(query).is_some_and(|(it, _)| it.follows_mixed_keys)
    }

    pub fn directive(&self, query: &str) -> Option<(Directive, Offset)> {
        self.directives.read().get(query).cloned()
    }

    pub fn directives_version(&self) -> u64 {
        self.directives_version.load(Ordering::Acquire)
    }

    /// The queries that a swap is holding.
    pub fn held_for_a_while(&self) -> Vec<(String, Directive)> {
        let all = self.directives.read();
        all.iter()
            .filter(|(_, (it, _))| it.is_for_a_while())
            .map(|(name, (it, _))| (name.clone(), it.clone()))
            .collect()
    }

    /// The last checkpoint that has been read for `key`, or nothing. One that was copied from another cluster is nothing
    /// too, since ids and offsets differ there.
    pub(crate) fn get(&self, key: &str) -> Result<Checkpoint> {
        let (values, mut found) = (self.values.read(), Checkpoint::default());
        let Some((value, offset)) = values.get(key.as_bytes()) else { return Ok(found) };
        let mut value = &value[..];
        found.written_at = *offset;
        let unreadable = |cause: String| Error::Checkpoint { key: key.to_owned(), cause };
        let mut read = || match read_byte(&mut value)? {
            VERSION => {
                if read_bytes(&mut value)? != self.topic.log.cluster_id().as_bytes() {
                    return Ok(VERSION);
                }
                found.mixes_keys = read_byte(&mut value)? != 0;
                found.unfinished_from = Timestamp(read_signed(&mut value)?);
                found.latest_seen = Timestamp(read_signed(&mut value)?);
                found.directive = Offset(read_signed(&mut value)?);
                found.seeks = read_signed(&mut value)? as usize;
                while !value.is_empty() {
                    let topic = TopicId(u128::from_be_bytes(read_array(&mut value)?));
                    let position = Position { topic, offset: Offset(read_signed(&mut value)?) };
                    found.inputs.push((position, Timestamp(read_signed(&mut value)?)));
                }
                Ok::<_, Corrupt>(VERSION)
            }
            other => Ok(other),
        };
        match read().map_err(|corrupt| unreadable(corrupt.to_string()))? {
            VERSION => Ok(found),
            other => Err(unreadable(format!("it has format version {other}, and this Freshet reads up to {VERSION}"))),
        }
    }

    /// Adds its record to `records`. `out` is only room for the value.
    pub(super) fn write(
        &self,
        key: &str,
        checkpoint: &Checkpoint,
        time: Timestamp,
        out: &mut Vec<u8>,
        records: &mut Batch,
    ) {
        out.clear();
        out.push(VERSION);
        write_bytes(self.topic.log.cluster_id().as_bytes(), out);
        out.push(checkpoint.mixes_keys.into());
        let Checkpoint { unfinished_from, latest_seen, directive, seeks, .. } = *checkpoint;
        [unfinished_from.0, latest_seen.0, directive.0, seeks as i64].into_iter().for_each(|it| write_signed(it, out));
        for (Position { topic, offset }, watermark) in &checkpoint.inputs {
            out.extend(topic.0.to_be_bytes());
            write_signed(offset.0, out);
            write_signed(watermark.0, out);
        }
        let record = Record { key: Some(key.as_bytes()), value: Some(out), timestamp: Some(time), ..Record::default() };
        records.push(Offset(0), &record);
    }

    /// Those of the query's `planned` tasks, and of any that it has gained.
    pub(super) fn delete(&self, query: &str, planned: impl Iterator<Item = TaskId>) -> Result<()> {
        let (mut keys, prefix) =
            (BTreeSet::from_iter(planned.map(|task| key(query, task).into_bytes())), format!("{query}/"));
        keys.extend(self.values.read().keys().filter(|key| key.starts_with(prefix.as_bytes())).map(|key| key.to_vec()));
        let tombstone = |key| (self.topic.partition.partition, Record { key: Some(key), ..Record::default() });
        Ok(self.topic.log.append(self.topic.name(), &Vec::from_iter(keys.iter().map(Vec::as_slice).map(tombstone)))?)
    }
}
