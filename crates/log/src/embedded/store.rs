//! Every read and write of RocksDB.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use freshet_types::{Offset, PartitionId};
use parking_lot::{Mutex, RwLock};
use rocksdb::{DB, DBCompressionType, DBRawIterator, Env, LogLevel, Options, ReadOptions, WriteBatch, WriteOptions};

use super::chunk::StoredChunk;
use super::directory;
use super::keys::{self, ChunkForm, Place};
use super::topic::{Description, Partition, Topic};
use super::writer::Output;
use crate::{Batch, Committed, Error, NewTopic, OutputId, Receipts, Result, TopicInfo, TopicPartition};

pub(super) struct Store {
    db: DB,
    cluster_id: String,
    topic_defaults: BTreeMap<String, String>,
    topics: RwLock<BTreeMap<String, Arc<Topic>>>,
    /// The write lock, held from choosing offsets until they are durable and announced. Readers never take it.
    writing: Mutex<Writing>,
    last_write: Mutex<Result<()>>,
    /// Last, so that it is released after the database has closed.
    _directory_lock: Option<File>,
}

struct Writing {
    next_topic_id: u64,
    /// For each transactional id, the flag that tells its holder that it has been fenced.
    fences: HashMap<String, Weak<AtomicBool>>,
}

fn failed(error: rocksdb::Error) -> Error {
    Error::Storage(error.into_string())
}

pub(super) fn corrupt(what: &str) -> Error {
    Error::Storage(format!("{what} is corrupt"))
}

fn options() -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    // Chunks come packed.
    options.set_compression_type(DBCompressionType::None);
    // Each new file spans every partition, so a compaction rewrites the whole next level however few files it takes.
    options.set_level_zero_file_num_compaction_trigger(8);
    options.set_write_buffer_size(16 << 20);
    options.set_max_open_files(256);
    options.set_max_file_opening_threads(1);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options
}

impl Store {
    pub fn open(dir: &Path, topic_defaults: BTreeMap<String, String>) -> Result<Store> {
        let lock = directory::claim(dir)?;
        Store::load(DB::open(&options(), dir.join("db")).map_err(failed)?, Some(lock), topic_defaults)
    }

    pub fn in_memory() -> Result<Store> {
        let mut options = options();
        options.set_env(&Env::mem_env().map_err(failed)?);
        // The crate creates the directory on the real disk whatever the environment, so name one that exists.
        Store::load(DB::open(&options, std::env::temp_dir()).map_err(failed)?, None, super::policy::default_settings())
    }

    fn load(db: DB, directory_lock: Option<File>, topic_defaults: BTreeMap<String, String>) -> Result<Store> {
        let next_topic_id = match db.get(keys::NEXT_TOPIC_ID).map_err(failed)? {
            Some(bytes) => u64::from_be_bytes(bytes.try_into().map_err(|_| corrupt("the next topic id"))?),
            None => 0,
        };
        let mut store = Store {
            cluster_id: String::from_utf8_lossy(&db.get(keys::CLUSTER_ID).map_err(failed)?.unwrap_or_default()).into(),
            db,
            topic_defaults,
            topics: RwLock::default(),
            writing: Mutex::new(Writing { next_topic_id, fences: HashMap::new() }),
            last_write: Mutex::new(Ok(())),
            _directory_lock: directory_lock,
        };
        if store.cluster_id.is_empty() {
            store.cluster_id = format!("embedded-{}", uuid::Uuid::new_v4().simple());
            let mut changes = WriteBatch::default();
            changes.put(keys::CLUSTER_ID, &store.cluster_id);
            store.write(changes)?;
        }
        store.scan(keys::all(keys::TOPICS), |_, json| {
            let description: Description =
                serde_json::from_slice(json).map_err(|_| corrupt("a topic's description"))?;
            let kept =
                (0..description.partitions).map(|index| store.load_bounds(Place(description.id, PartitionId(index))));
            let kept = kept.collect::<Result<Vec<_>>>()?;
            store
                .topics
                .write()
                .insert(description.name.clone(), Arc::new(Topic::new(description, &store.topic_defaults, kept)));
            Ok(())
        })?;
        Ok(store)
    }

    fn load_bounds(&self, place: Place) -> Result<Range<Offset>> {
        let Some(bytes) = self.db.get(place.bounds()).map_err(failed)? else {
            return Ok(Offset(0)..Offset(0));
        };
        let mut bytes = bytes.as_slice();
        let mut offset = || keys::take_offset(&mut bytes).ok_or_else(|| corrupt("the record of a partition's bounds"));
        Ok(offset()?..offset()?)
    }

    fn seek(&self, from: &[u8], until: Vec<u8>) -> DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(until);
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek(from);
        cursor
    }

    pub fn scan(&self, keys: Range<Vec<u8>>, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut cursor = self.seek(&keys.start, keys.end);
        while let Some((key, value)) = cursor.item() {
            visit(key, value)?;
            cursor.next();
        }
        cursor.status().map_err(failed)
    }

    fn write(&self, changes: WriteBatch) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut options = WriteOptions::default();
        options.set_sync(true);
        let outcome = self.db.write_opt(changes, &options).map_err(failed);
        self.last_write.lock().clone_from(&outcome);
        outcome
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    pub fn check_health(&self) -> Result<()> {
        self.last_write.lock().clone()
    }

    pub fn topic(&self, name: &str) -> Result<Arc<Topic>> {
        self.topics.read().get(name).cloned().ok_or_else(|| Error::UnknownTopic(name.into()))
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.read().values().cloned().collect()
    }

    pub fn list_topics(&self) -> Vec<TopicInfo> {
        self.topics.read().values().map(|topic| topic.info()).collect()
    }

    /// Any number of replicas is accepted, and one is kept: a script written for a cluster should run here.
    pub fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        let mut writing = self.writing.lock();
        let NewTopic { name, partitions, settings, .. } = topic.clone();
        if self.topic(&name).is_ok() {
            return Err(Error::TopicExists(name));
        }
        let description = Description { id: writing.next_topic_id, name, partitions, settings };
        writing.next_topic_id += 1;
        let mut changes = WriteBatch::default();
        changes.put(keys::NEXT_TOPIC_ID, writing.next_topic_id.to_be_bytes());
        changes.put(keys::topic(&topic.name), serde_json::to_vec(&description).expect("a description is JSON"));
        self.write(changes)?;
        let created = Topic::new(description, &self.topic_defaults, std::iter::repeat(Offset(0)..Offset(0)));
        self.topics.write().insert(topic.name.clone(), Arc::new(created));
        Ok(())
    }

    pub fn change_topic_settings(&self, name: &str, changed: &BTreeMap<String, String>) -> Result<()> {
        let _writing = self.writing.lock();
        let topic = self.topic(name)?;
        let stored = self.db.get(keys::topic(name)).map_err(failed)?.unwrap_or_default();
        let mut description: Description =
            serde_json::from_slice(&stored).map_err(|_| corrupt("a topic's description"))?;
        description.settings.extend(changed.clone());
        let mut changes = WriteBatch::default();
        changes.put(keys::topic(name), serde_json::to_vec(&description).expect("a description is JSON"));
        self.write(changes).map(|()| topic.change_settings(changed))
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let _writing = self.writing.lock();
        let Ok(topic) = self.topic(name) else { return Ok(()) };
        let mut changes = WriteBatch::default();
        changes.delete(keys::topic(name));
        for range in keys::of_topic(topic.description.id) {
            changes.delete_range(range.start, range.end);
        }
        self.write(changes)?;
        self.topics.write().remove(name);
        topic.mark_deleted();
        Ok(())
    }

    /// Returns how many bytes it deleted.
    pub fn trim(&self, topic: &Topic, id: PartitionId, offset: Offset) -> Result<u64> {
        let _writing = self.writing.lock();
        let partition = topic.partition(id)?;
        let (place, kept) = (partition.place, partition.kept());
        if offset > kept.end {
            return Err(Error::OffsetOutOfRange {
                partition: TopicPartition::new(&topic.description.name, id),
                offset,
            });
        }
        if offset <= kept.start {
            return Ok(0);
        }
        let mut changes = WriteBatch::default();
        changes.put(place.bounds(), keys::offset_pair(offset, kept.end));
        // One by one: trims are frequent, and every range deletion slows all reads until the next flush.
        let mut cursor = self.seek(&place.chunk_holding(kept.start), place.chunk_holding(offset));
        let mut deleted = 0;
        while let Some((key, chunk)) = cursor.item() {
            changes.delete(key);
            deleted += chunk.len() as u64;
            cursor.next();
        }
        cursor.status().map_err(failed)?;
        self.write(changes)?;
        partition.set_kept(offset..kept.end);
        Ok(deleted)
    }

    /// Fills `batch` from the start of `offsets`, and returns where reading resumes. That is still the start if it has
    /// just been trimmed or deleted.
    pub fn read(&self, place: Place, offsets: Range<Offset>, batch: &mut Batch) -> Result<Offset> {
        let mut next = offsets.start;
        self.visit_chunks(place, offsets.clone(), |chunk| {
            if chunk.offsets.start > next {
                return Ok(ControlFlow::Break(()));
            }
            for found in chunk.records() {
                let (offset, record) = found?;
                if (next..offsets.end).contains(&offset) {
                    batch.push(offset, &record);
                    if batch.is_full() {
                        next = offset.next();
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            next = chunk.offsets.end.min(offsets.end);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(next)
    }

    /// Visits the chunks that overlap `offsets`, in order, as they were at one moment.
    pub fn visit_chunks(
        &self,
        place: Place,
        offsets: Range<Offset>,
        mut visit: impl FnMut(StoredChunk) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let chunks = place.chunks();
        let mut cursor = self.seek(&place.chunk_holding(offsets.start), place.chunk_holding(Offset(i64::MAX)));
        while let Some((key, bytes)) = cursor.item() {
            let (held, form) = keys::offsets_of_chunk(key, &chunks).ok_or_else(|| corrupt("the key of a chunk"))?;
            let (is_beyond, is_last) = (held.start >= offsets.end, held.end >= offsets.end);
            if is_beyond || visit(StoredChunk::new(key, held, form, bytes)?)?.is_break() || is_last {
                break;
            }
            cursor.next();
        }
        cursor.status().map_err(failed)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.db.get(key).map_err(failed)
    }

    /// Writes the cleaner's changes to a partition, unless its topic has been deleted.
    pub fn write_to(&self, topic: &Topic, id: PartitionId, changes: WriteBatch) -> Result<()> {
        let _writing = self.writing.lock();
        topic.partition(id)?;
        self.write(changes)
    }

    /// Gives back the disk space of chunks that have been deleted or replaced before `end`.
    pub fn reclaim(&self, place: Place, end: Offset) {
        self.db.compact_range(Some(place.chunks()), Some(place.chunk_holding(end)));
    }

    /// Fences the holder of a transactional id. Returns the flag that will be raised on the new holder.
    pub fn fence(&self, id: &str) -> Arc<AtomicBool> {
        let (mut writing, fenced) = (self.writing.lock(), Arc::default());
        writing.fences.retain(|_, flag| flag.strong_count() > 0);
        if let Some(earlier) = writing.fences.insert(id.into(), Arc::downgrade(&fenced)).and_then(|flag| flag.upgrade())
        {
            earlier.store(true, Ordering::Release);
        }
        fenced
    }

    /// Writes and empties `outputs`, if `may_commit` agrees under the write lock.
    pub fn commit(
        &self,
        outputs: &mut [Output],
        may_commit: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        outputs.iter_mut().for_each(Output::pack);
        let writing = self.writing.lock();
        may_commit()?;
        let (mut changes, mut receipts) = (WriteBatch::default(), Vec::new());
        // Two outputs may write to one partition.
        let mut grown: BTreeMap<(u64, PartitionId), (&Partition, Range<Offset>)> = BTreeMap::new();
        for (index, output) in outputs.iter().enumerate() {
            for (id, chunks) in output.pending() {
                let partition = output.topic.partition(id)?;
                let (_, kept) = grown.entry((partition.place.0, id)).or_insert_with(|| (partition, partition.kept()));
                for chunk in chunks {
                    let (offsets, form) = (
                        kept.end..Offset(kept.end.0 + chunk.count),
                        if chunk.is_packed { ChunkForm::Packed } else { ChunkForm::Plain },
                    );
                    kept.end = offsets.end;
                    changes.put(partition.place.chunk(offsets, form), &chunk.bytes);
                }
                changes.put(partition.place.bounds(), keys::offset_pair(kept.start, kept.end));
                if output.receipts == Receipts::EndOffsets {
                    receipts.push((OutputId(index), id, kept.end));
                }
            }
        }
        self.write(changes)?;
        grown.values().for_each(|(partition, kept)| partition.set_kept(kept.clone()));
        drop(writing);
        grown.values().for_each(|(partition, _)| partition.wake());
        outputs.iter_mut().for_each(Output::clear);
        Ok(receipts)
    }

    pub fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Committed>>> {
        let read = |bytes: Vec<u8>| {
            let mut rest = &bytes[..];
            let offset = keys::take_offset(&mut rest).ok_or_else(|| corrupt("a group's offset"))?;
            Ok(Committed { offset, metadata: String::from_utf8_lossy(rest).into_owned() })
        };
        let offset_in = |at: &TopicPartition| {
            let Ok(topic) = self.topic(&at.topic) else { return Ok(None) };
            self.get(&Place(topic.description.id, at.partition).group(group))?.map(read).transpose()
        };
        partitions.iter().map(offset_in).collect()
    }

    pub fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Result<()> {
        let _writing = self.writing.lock();
        let mut changes = WriteBatch::default();
        for (at, offset) in offsets {
            let key = self.topic(&at.topic)?.partition(at.partition)?.place.group(group);
            changes.put(key, [&offset.0.to_be_bytes(), metadata.as_bytes()].concat());
        }
        self.write(changes)
    }

    pub fn delete_group(&self, group: &str) -> Result<()> {
        let _writing = self.writing.lock();
        let mut changes = WriteBatch::default();
        self.scan(keys::all(keys::GROUPS), |key, _| {
            if keys::is_of_group(key, group) {
                changes.delete(key);
            }
            Ok(())
        })?;
        self.write(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EmbeddedLog, Log, Record};

    /// A SIGKILL cannot show this, since the system keeps what a killed process wrote.
    #[test]
    fn each_write_is_synced_before_it_returns() {
        let dir = tempfile::tempdir().unwrap();
        let log = EmbeddedLog::open(dir.path()).unwrap();
        log.create_topic(&NewTopic::new("t", 1)).unwrap();
        let mut writer = log.writer("w").unwrap();
        let output = writer.open_output("t", Receipts::None).unwrap();
        for _ in 0..5 {
            log.append("t", &[(PartitionId(0), Record::default())]).unwrap();
            writer.send(output, PartitionId(0), &Record::default()).unwrap();
            writer.commit().unwrap();
        }
        // With the cluster's id and the topic.
        let statistics = log.store.db.property_value("rocksdb.dbstats").unwrap().unwrap();
        assert!(statistics.contains("Cumulative WAL: 12 writes, 12 syncs"), "{statistics}");
    }
}
