//! The log on Apache Kafka.
//!
//! `native` wraps librdkafka's C interface and holds all the `unsafe` code. The files beside it keep the contract.

mod admin;
mod failure;
mod login;
mod member;
mod native;
mod old_records;
mod output_limit;
mod reader;
mod recent_topics;
mod settings;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use freshet_types::{Offset, PartitionId};
use parking_lot::Mutex;

use self::admin::Admin;
use self::member::KafkaMember;
use self::output_limit::max_record_size;
use self::reader::KafkaReader;
use self::settings::Role;
pub use self::settings::{KafkaSettings, Understood};
use self::writer::{KafkaWriter, Purpose, Sender};
use crate::topic_name::check_new_topic;
use crate::{
    Bounds, Committed, Edge, InputId, Log, Member, MemberInfo, Membership, NewTopic, OutputRules, Reader, Receipts,
    Record, Result, TopicIdentity, TopicInfo, TopicPartition, Waker, Writer,
};

/// For one question to a broker.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// For what may wait on an election, or on the broker aborting a crashed writer's transaction.
const PATIENCE: Duration = Duration::from_secs(30);

/// The most that librdkafka works with.
const MAX_PARTITIONS: u32 = 100_000;

pub struct KafkaLog {
    settings: KafkaSettings,
    cluster_id: String,
    admin: Arc<Admin>,
    /// Made on first use, and again after an error.
    appender: Mutex<Option<Sender>>,
}

impl KafkaLog {
    pub fn connect(settings: &KafkaSettings) -> Result<KafkaLog> {
        let settings = &settings.logged_in()?;
        let admin = Arc::new(Admin::new(settings)?);
        let cluster_id = admin.cluster_id()?;
        Ok(KafkaLog { settings: settings.clone(), cluster_id, admin, appender: Mutex::new(None) })
    }
}

impl Log for KafkaLog {
    fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    fn check_health(&self) -> Result<()> {
        self.admin.ping(Duration::from_secs(3))
    }

    fn broker_count(&self) -> Result<usize> {
        self.admin.broker_count()
    }

    fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        check_new_topic(topic, MAX_PARTITIONS)?;
        self.admin.create_topic(topic)
    }

    fn describe_topic(&self, name: &str) -> Result<Option<TopicInfo>> {
        self.admin.describe_topic(name)
    }

    fn identify_topics(&self, names: &[&str]) -> Result<Vec<Option<TopicIdentity>>> {
        self.admin.identify_topics(names)
    }

    fn output_rules(&self, topic: &str) -> Result<OutputRules> {
        let settings = self.admin.settings_for_writer(topic);
        Ok(OutputRules::of_kafka(max_record_size(&settings, &self.settings.config(Role::Producer)?), &settings))
    }

    fn topic_settings(&self, name: &str) -> Result<BTreeMap<String, String>> {
        self.admin.topic_settings(name)
    }

    fn change_topic_settings(&self, name: &str, settings: &BTreeMap<String, String>) -> Result<()> {
        self.admin.change_topic_settings(name, settings)
    }

    fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        self.admin.list_topics()
    }

    fn delete_topic(&self, name: &str) -> Result<()> {
        // The producer's sequence numbers would not fit a new topic of this name.
        *self.appender.lock() = None;
        self.admin.delete_topic(name)
    }

    fn bounds(&self, partition: &TopicPartition) -> Result<Bounds> {
        self.admin.bounds(partition)
    }

    fn kept_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<Range<Offset>>> {
        self.admin.kept_offsets(partitions)
    }

    fn edges_of(&self, partitions: &[TopicPartition], edge: Edge) -> Result<Vec<Offset>> {
        self.admin.edges_of(partitions, edge)
    }

    fn older_until(&self, partition: &TopicPartition, time: freshet_types::Timestamp) -> Result<Option<Offset>> {
        Ok(self.admin.offsets_since(std::slice::from_ref(partition), time)?.pop().flatten())
    }

    fn trim(&self, partition: &TopicPartition, offset: Offset) -> Result<()> {
        self.admin.trim(partition, offset)
    }

    fn append(&self, topic: &str, records: &[(PartitionId, Record)]) -> Result<()> {
        let mut appender = self.appender.lock();
        let mut sender =
            appender.take().map_or_else(|| Sender::new(&self.settings, &self.admin, Purpose::Appends), Ok)?;
        let output = sender.open_output(topic, Receipts::None)?;
        for (partition, record) in records {
            sender.send(output, *partition, record)?;
        }
        sender.flush()?;
        *appender = Some(sender);
        Ok(())
    }

    fn reader(&self, waker: Waker) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KafkaReader::new(&self.settings, &self.admin, waker)?))
    }

    fn follow(&self, at: &TopicPartition, from: Offset, waker: Waker) -> Result<(Box<dyn Reader>, InputId)> {
        let mut reader = KafkaReader::for_one_input(&self.settings, &self.admin, waker)?;
        let input = reader.open_input(at, from)?;
        Ok((Box::new(reader), input))
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer>> {
        Ok(Box::new(KafkaWriter::new(&self.settings, &self.admin, transactional_id)?))
    }

    fn join(&self, membership: &Membership, waker: Waker) -> Result<Box<dyn Member>> {
        Ok(Box::new(KafkaMember::join(&self.settings, &self.admin, membership, waker)?))
    }

    fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Committed>>> {
        self.admin.committed(group, partitions)
    }

    fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Result<()> {
        self.admin.set_committed(group, offsets, metadata)
    }

    fn delete_group(&self, group: &str) -> Result<()> {
        self.admin.delete_group(group)
    }

    fn list_members(&self) -> Result<Vec<MemberInfo>> {
        self.admin.list_members()
    }

    fn members_of(&self, group: &str) -> Result<Vec<MemberInfo>> {
        self.admin.members_of(group)
    }
}
