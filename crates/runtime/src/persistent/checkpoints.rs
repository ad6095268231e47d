//! Where each task goes on: a record in a compacted topic, written in the transaction of its results.
//!
//! A group's offsets alone would not do. Kafka forgets them a week after the group's last member has gone, and they do
//! not say which topic of a name they belong to.
//!
//! ```text
//! key:    <query's name>/<stage>/<partition>
//! value:  version (1 byte) | cluster's id | mixes keys (1 byte) | unfinished from | input...
//! input:  topic's id (16 bytes) | offset | watermark
//! ```

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, InputId, Log, NewTopic, Reader, Record, TopicId, TopicPartition, Waker};
use freshet_types::codec::{Corrupt, read_array, read_byte, read_bytes, read_signed, write_bytes, write_signed};
use freshet_types::{Offset, PartitionId, Timestamp};
use parking_lot::Mutex;

use super::claims::TaskId;
use crate::{Error, Result};

const VERSION: u8 = 1;
pub(super) const PARTITION: PartitionId = PartitionId(0);
/// The topic is read only while tasks start, or wait for another query.
const READER_KEPT: Duration = Duration::from_secs(5);
const BATCHES_IN_A_TURN: usize = 16;

pub(crate) struct Checkpoint {
    /// Each with its watermark. Empty if the task has no checkpoint.
    pub inputs: Vec<(Position, Timestamp)>,
    /// See [`StageTask::unfinished_from`](crate::task::StageTask::unfinished_from).
    pub unfinished_from: Timestamp,
    /// It has read a key where no common partitioner puts it. So the rows of one key may come from several partitions,
    /// and be written in any order.
    pub mixes_keys: bool,
}

/// Where one input of a task goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Position {
    pub topic: TopicId,
    pub offset: Offset,
}

/// What this server has read of the topic.
pub(crate) struct Checkpoints {
    log: Arc<dyn Log>,
    pub topic: String,
    copy: Mutex<Copy>,
    waiting: Arc<Mutex<Vec<Waker>>>,
    /// Each topic's id, and when it was asked for.
    topic_ids: Mutex<HashMap<String, (TopicId, Instant)>>,
}

#[derive(Default)]
struct Copy {
    values: HashMap<Box<[u8]>, Box<[u8]>>,
    position: Offset,
    /// With the time of its last use.
    reader: Option<(Box<dyn Reader>, InputId, Instant)>,
}

pub(crate) fn key(query: &str, (stage, partition): TaskId) -> String {
    format!("{query}/{stage}/{partition}")
}

impl Checkpoints {
    pub fn new(log: Arc<dyn Log>, topic: String) -> Checkpoints {
        Checkpoints { log, topic, copy: Mutex::default(), waiting: Arc::default(), topic_ids: Mutex::default() }
    }

    pub fn new_topic(&self) -> NewTopic {
        // Only closed segments are compacted, and a server that starts reads all the rest.
        let settings =
            [("cleanup.policy", "compact"), ("segment.bytes", "16777216"), ("min.cleanable.dirty.ratio", "0.1")];
        NewTopic::new(&self.topic, 1).with_settings(&settings)
    }

    /// How far the topic must be read to find every checkpoint that has been committed so far.
    pub(crate) fn end(&self) -> Result<Offset> {
        Ok(self.log.bounds(&TopicPartition::new(&self.topic, PARTITION))?.end)
    }

    /// Reads on, and says whether it has reached `end`. If not, `waker` is called when it may get further.
    pub(crate) fn read_up_to(&self, end: Offset, waker: &Waker) -> Result<bool> {
        let Copy { values, position, reader } = &mut *self.copy.lock();
        if *position >= end {
            return Ok(true);
        }
        let mut waiting = self.waiting.lock();
        if !waiting.iter().any(|other| Arc::ptr_eq(other, waker)) {
            waiting.push(waker.clone());
        }
        drop(waiting);
        // After an error it is not put back.
        let (mut open, input, _) = reader.take().map_or_else(|| self.open(position), Ok)?;
        let (mut batch, before) = (Batch::default(), *position);
        for _ in 0..BATCHES_IN_A_TURN {
            *position = open.fetch(input, &mut batch)?.position;
            for (key, value) in batch.iter().filter_map(|(_, record)| Some((record.key?, record.value))) {
                match value {
                    Some(value) => values.insert(key.into(), value.into()),
                    None => values.remove(key),
                };
            }
            if batch.is_empty() {
                break;
            }
        }
        *reader = Some((open, input, Instant::now()));
        if *position > before {
            wake_all(&self.waiting);
        }
        Ok(*position >= end)
    }

    fn open(&self, position: &mut Offset) -> Result<(Box<dyn Reader>, InputId, Instant)> {
        let (waiting, partition) = (self.waiting.clone(), TopicPartition::new(&self.topic, PARTITION));
        let mut reader = self.log.reader(Arc::new(move || wake_all(&waiting)))?;
        *position = self.log.bounds(&partition)?.start.max(*position);
        let input = reader.open_input(&partition, *position)?;
        Ok((reader, input, Instant::now()))
    }

    pub(super) fn close_idle_reader(&self) {
        let idle =
            self.copy.try_lock().and_then(|mut copy| copy.reader.take_if(|(.., used)| used.elapsed() > READER_KEPT));
        drop(idle);
    }

    /// The last checkpoint that has been read for `key`, or nothing. One that was copied from another cluster is nothing
    /// too, since ids and offsets differ there.
    pub(crate) fn get(&self, key: &str) -> Result<Checkpoint> {
        let (copy, mut found) =
            (self.copy.lock(), Checkpoint { inputs: Vec::new(), unfinished_from: Timestamp::MAX, mixes_keys: false });
        let Some(mut value) = copy.values.get(key.as_bytes()).map(|value| &**value) else { return Ok(found) };
        let unreadable = |cause: String| Error::Checkpoint { key: key.to_owned(), cause };
        let mut read = || match read_byte(&mut value)? {
            VERSION => {
                if read_bytes(&mut value)? != self.log.cluster_id().as_bytes() {
                    return Ok(VERSION);
                }
                found.mixes_keys = read_byte(&mut value)? != 0;
                found.unfinished_from = Timestamp(read_signed(&mut value)?);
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

    pub(super) fn write_value(&self, checkpoint: &Checkpoint, out: &mut Vec<u8>) {
        out.clear();
        out.push(VERSION);
        write_bytes(self.log.cluster_id().as_bytes(), out);
        out.push(checkpoint.mixes_keys.into());
        write_signed(checkpoint.unfinished_from.0, out);
        for (Position { topic, offset }, watermark) in &checkpoint.inputs {
            out.extend(topic.0.to_be_bytes());
            write_signed(offset.0, out);
            write_signed(watermark.0, out);
        }
    }

    pub(super) fn delete(&self, keys: &[String]) -> Result<()> {
        let tombstones = keys.iter().map(|key| (PARTITION, Record { key: Some(key.as_bytes()), ..Record::default() }));
        Ok(self.log.append(&self.topic, &tombstones.collect::<Vec<_>>())?)
    }

    /// The id that `topic` has had at some time after `since`.
    pub(super) fn topic_id(&self, topic: &str, since: Instant) -> Result<TopicId> {
        if let Some(&(id, _)) = self.topic_ids.lock().get(topic).filter(|(_, asked)| *asked > since) {
            return Ok(id);
        }
        let asked = Instant::now();
        let id = self.log.topic_id(topic)?;
        self.topic_ids.lock().insert(topic.to_owned(), (id, asked));
        Ok(id)
    }
}

fn wake_all(waiting: &Mutex<Vec<Waker>>) {
    let wakers = std::mem::take(&mut *waiting.lock());
    wakers.iter().for_each(|wake| wake());
}
