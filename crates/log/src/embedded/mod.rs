//! The embedded log: partitions in one RocksDB, with groups and fencing inside this process.
//!
//! A transaction stays in its writer's memory until it commits, as one synced write batch. So the store holds committed
//! records only, only compaction leaves gaps in offsets, and a crash needs no recovery of ours.

mod chunk;
mod cleaner;
mod compaction;
mod directory;
mod group;
mod keys;
mod member;
mod policy;
mod reader;
mod store;
mod topic;
mod writer;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use freshet_types::{Offset, PartitionId};
use parking_lot::Mutex;

use self::cleaner::CleanerThread;
use self::group::Group;
use self::member::EmbeddedMember;
use self::reader::EmbeddedReader;
use self::store::Store;
use self::writer::{EmbeddedWriter, Output};
use crate::topic_name::check_new_topic;
use crate::{
    Bounds, Committed, Error, Log, Member, MemberInfo, Membership, NewTopic, OutputRules, Reader, Receipts, Record,
    Result, TopicId, TopicIdentity, TopicInfo, TopicPartition, Waker, Writer,
};

/// Of one topic. One process runs a task for each, and a repartition costs the square of their number.
const MAX_PARTITIONS: u32 = 1024;

pub struct EmbeddedLog {
    store: Arc<Store>,
    groups: Mutex<HashMap<String, Arc<Mutex<Group>>>>,
    _cleaner: Option<CleanerThread>,
}

impl EmbeddedLog {
    /// Opens or creates the log in `dir`, which stays locked until the log and all its readers and writers are dropped.
    pub fn open(dir: &Path) -> Result<EmbeddedLog> {
        Store::open(dir, policy::default_settings()).map(EmbeddedLog::on)
    }

    /// As [`EmbeddedLog::open`], and applies each topic's retention and compaction at every `interval`.
    /// `topic_defaults`, under Kafka's names, hold for each topic that has no such setting of its own.
    pub fn open_cleaned(
        dir: &Path,
        topic_defaults: BTreeMap<String, String>,
        interval: Duration,
    ) -> Result<EmbeddedLog> {
        let log =
            EmbeddedLog::on(Store::open(dir, policy::default_settings().into_iter().chain(topic_defaults).collect())?);
        Ok(EmbeddedLog { _cleaner: Some(CleanerThread::start(log.store.clone(), interval)?), ..log })
    }

    /// The same log, kept in memory.
    pub fn in_memory() -> Result<EmbeddedLog> {
        Store::in_memory().map(EmbeddedLog::on)
    }

    fn on(store: Store) -> EmbeddedLog {
        EmbeddedLog { store: Arc::new(store), groups: Mutex::default(), _cleaner: None }
    }

    /// Runs `change` while nobody can join `group`, which must be empty.
    fn with_empty_group(&self, group: &str, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut groups = self.groups.lock();
        if groups.get(group).is_some_and(|group| group.lock().has_live_members()) {
            return Err(Error::GroupNotEmpty(group.into()));
        }
        groups.remove(group);
        change()
    }
}

impl Log for EmbeddedLog {
    fn cluster_id(&self) -> &str {
        self.store.cluster_id()
    }

    fn check_health(&self) -> Result<()> {
        self.store.check_health()
    }

    fn broker_count(&self) -> Result<usize> {
        Ok(1)
    }

    fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        check_new_topic(topic, MAX_PARTITIONS)?;
        self.store.create_topic(topic)
    }

    fn describe_topic(&self, name: &str) -> Result<Option<TopicInfo>> {
        Ok(self.store.topic(name).ok().map(|topic| topic.info()))
    }

    fn identify_topics(&self, names: &[&str]) -> Result<Vec<Option<TopicIdentity>>> {
        let identify = |name: &&str| {
            let description = &self.store.topic(name).ok()?.description;
            Some(TopicIdentity { id: TopicId(description.id.into()), partitions: description.partitions })
        };
        Ok(names.iter().map(identify).collect())
    }

    fn output_rules(&self, topic: &str) -> Result<OutputRules> {
        Ok(OutputRules::up_to(self.store.topic(topic)?.max_record_size()))
    }

    fn topic_settings(&self, name: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.store.topic(name)?.settings())
    }

    fn change_topic_settings(&self, name: &str, settings: &BTreeMap<String, String>) -> Result<()> {
        self.store.change_topic_settings(name, settings)
    }

    fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        Ok(self.store.list_topics())
    }

    fn delete_topic(&self, name: &str) -> Result<()> {
        self.store.delete_topic(name)
    }

    fn bounds(&self, partition: &TopicPartition) -> Result<Bounds> {
        let topic = self.store.topic(&partition.topic)?;
        let kept = topic.partition(partition.partition)?.kept();
        Ok(Bounds { start: kept.start, stable_end: kept.end, end: kept.end })
    }

    fn trim(&self, partition: &TopicPartition, offset: Offset) -> Result<()> {
        self.store.trim(&*self.store.topic(&partition.topic)?, partition.partition, offset).map(drop)
    }

    fn append(&self, topic: &str, records: &[(PartitionId, Record)]) -> Result<()> {
        let mut output = Output::new(self.store.topic(topic)?, Receipts::None);
        for (partition, record) in records {
            output.push(*partition, record)?;
        }
        self.store.commit(&mut [output], || Ok(())).map(drop)
    }

    fn reader(&self, waker: Waker) -> Result<Box<dyn Reader>> {
        Ok(Box::new(EmbeddedReader::new(self.store.clone(), waker)))
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer>> {
        Ok(Box::new(EmbeddedWriter::new(self.store.clone(), transactional_id)))
    }

    fn join(&self, membership: &Membership, waker: Waker) -> Result<Box<dyn Member>> {
        let topics = membership.topics.iter().map(|name| Ok((name.clone(), self.store.topic(name)?.info().partitions)));
        let topics = topics.collect::<Result<_>>()?;
        let mut groups = self.groups.lock();
        let group = groups.entry(membership.group.clone()).or_default().clone();
        Ok(Box::new(EmbeddedMember::join(group, &membership.member_id, topics, waker)))
    }

    fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Committed>>> {
        self.store.committed(group, partitions)
    }

    fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Result<()> {
        self.with_empty_group(group, || self.store.set_committed(group, offsets, metadata))
    }

    fn delete_group(&self, group: &str) -> Result<()> {
        self.with_empty_group(group, || self.store.delete_group(group))
    }

    fn list_members(&self) -> Result<Vec<MemberInfo>> {
        Ok(self.groups.lock().iter().flat_map(|(name, group)| group.lock().members(name)).collect())
    }
}
