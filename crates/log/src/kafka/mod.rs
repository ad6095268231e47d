//! The log on Apache Kafka.
//!
//! `native` wraps librdkafka's C interface and holds all the `unsafe` code. The files beside it keep the contract.

mod admin;
mod admission;
mod dormant;
mod failure;
mod heartbeat;
mod login;
mod lookout;
mod member;
mod native;
mod old_records;
mod output_limit;
mod pace;
mod reader;
mod settings;
mod team;
mod topic_rules;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_types::{Offset, PartitionId};
use parking_lot::Mutex;

use self::admin::Admin;
use self::member::KafkaMember;
use self::pace::Pacing;
use self::reader::KafkaReader;
pub use self::settings::{KafkaSettings, Understood};
use self::team::{SharedConsumer, Teams};
use self::writer::{KafkaWriter, Purpose, Sender};
use crate::topic_name::check_new_topic;
use crate::{
    Bounds, Edge, Log, Member, MemberInfo, Membership, NewTopic, Reader, Receipts, Record, Result, Team, TopicId,
    TopicInfo, TopicPartition, Waker, Writer,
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
    teams: Teams,
    pacing: Arc<Pacing>,
    /// Made on first use, and again after an error.
    appender: Mutex<Option<Sender>>,
}

impl KafkaLog {
    pub fn connect(settings: &KafkaSettings) -> Result<KafkaLog> {
        let settings = &settings.logged_in()?;
        let admin = Arc::new(Admin::new(settings)?);
        let cluster_id = admin.cluster_id()?;
        Ok(KafkaLog {
            settings: settings.clone(),
            cluster_id,
            admin,
            teams: Teams::default(),
            pacing: Arc::new(Pacing::new(settings)),
            appender: Mutex::new(None),
        })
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

    fn topic_id(&self, name: &str) -> Result<TopicId> {
        self.admin.topic_id(name)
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

    fn edges(&self, topic: &str, partitions: u32, edge: Edge) -> Result<Vec<Offset>> {
        self.admin.edges(topic, partitions, edge)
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
        Ok(Box::new(KafkaReader::new(&self.settings, waker)?))
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer>> {
        Ok(Box::new(KafkaWriter::new(&self.settings, &self.admin, transactional_id)?))
    }

    fn join(&self, membership: &Membership, waker: Waker) -> Result<Box<dyn Member>> {
        let alone = Team { id: membership.member_id.clone(), position: 0, size: 1 };
        let consumer =
            SharedConsumer::join(&self.settings, &self.admin, membership, &alone.id, 0)?.waking(waker.clone());
        Ok(Box::new(KafkaMember::join(
            &self.settings,
            &self.admin,
            membership,
            (alone, consumer),
            self.pacing.clone(),
            waker,
        )?))
    }

    fn join_in_team(&self, membership: &Membership, team: &Team, waker: Waker) -> Result<Box<dyn Member>> {
        let consumer = self.teams.consumer(&self.settings, &self.admin, membership, team, waker.clone())?;
        Ok(Box::new(KafkaMember::join(
            &self.settings,
            &self.admin,
            membership,
            (team.clone(), consumer),
            self.pacing.clone(),
            waker,
        )?))
    }

    fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Offset>>> {
        self.admin.committed(group, partitions)
    }

    fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)]) -> Result<()> {
        self.admin.set_committed(group, offsets)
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
