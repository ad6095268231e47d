//! One client's requests, each of which meets its fate on the network.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_log::{
    Bounds, Committed, Edge, Error, Log, Member, MemberInfo, Membership, NewTopic, OutputRules, Reader, Record, Result,
    TopicIdentity, TopicInfo, TopicPartition, Waker, Writer,
};
use freshet_types::{Offset, PartitionId};

use crate::brokers::Brokers;
use crate::groups::SimulatedMember;
use crate::partition::Stored;
use crate::reader::SimulatedReader;
use crate::writer::SimulatedWriter;
use crate::{Fate, Kafka, Network, Request};

#[derive(Clone)]
pub(crate) struct Client {
    pub kafka: Kafka,
    pub network: Arc<dyn Network>,
}

impl Client {
    pub fn ask<T>(&self, question: impl FnOnce(&mut Brokers) -> Result<T>) -> Result<T> {
        match self.network.carry(Request::Other) {
            Fate::Answered => question(&mut self.kafka.brokers()),
            _ => Err(timed_out()),
        }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Brokers) -> Result<T> + Send + 'static) -> Result<T> {
        self.deliver(self.network.carry(Request::Other), change)
    }

    pub fn deliver<T>(&self, fate: Fate, change: impl FnOnce(&mut Brokers) -> Result<T> + Send + 'static) -> Result<T> {
        let brokers = &mut self.kafka.brokers();
        match fate {
            Fate::Answered => return change(brokers),
            Fate::RequestLost => {}
            Fate::PartlyLost(_) | Fate::ReplyLost => drop(change(brokers)),
            Fate::Late(delay) => brokers.after(delay, move |brokers| drop(change(brokers))),
        }
        Err(timed_out())
    }
}

fn timed_out() -> Error {
    Error::Unreachable { address: "the simulation".into(), cause: "a request timed out".into() }
}

impl Log for Client {
    fn cluster_id(&self) -> &str {
        "simulated"
    }

    fn check_health(&self) -> Result<()> {
        self.ask(|_| Ok(()))
    }

    fn broker_count(&self) -> Result<usize> {
        self.ask(|_| Ok(1))
    }

    fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        self.ask(|brokers| brokers.create_topic(topic))
    }

    fn describe_topic(&self, name: &str) -> Result<Option<TopicInfo>> {
        self.ask(|brokers| Ok(brokers.topics.get(name).map(|topic| topic.info(name))))
    }

    fn identify_topics(&self, names: &[&str]) -> Result<Vec<Option<TopicIdentity>>> {
        self.ask(|brokers| {
            let found = names.iter().map(|&name| brokers.topics.get(name));
            Ok(found
                .map(|it| it.map(|it| TopicIdentity { id: it.id, partitions: it.partitions.len() as u32 }))
                .collect())
        })
    }

    fn output_rules(&self, topic: &str) -> Result<OutputRules> {
        self.ask(|brokers| Ok(OutputRules::up_to(brokers.topic(topic)?.max_record_size())))
    }

    fn topic_settings(&self, name: &str) -> Result<BTreeMap<String, String>> {
        self.ask(|brokers| Ok(brokers.topic(name)?.settings.clone()))
    }

    fn change_topic_settings(&self, name: &str, settings: &BTreeMap<String, String>) -> Result<()> {
        self.ask(|brokers| brokers.topic(name).map(|topic| topic.settings.extend(settings.clone())))
    }

    fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        self.ask(|brokers| Ok(brokers.topics.iter().map(|(name, topic)| topic.info(name)).collect()))
    }

    fn delete_topic(&self, name: &str) -> Result<()> {
        let deleted = self.ask(|brokers| Ok(brokers.topics.remove(name)))?;
        deleted.iter().flat_map(|topic| &topic.partitions).for_each(|partition| partition.wake_readers());
        Ok(())
    }

    fn bounds(&self, partition: &TopicPartition) -> Result<Bounds> {
        self.ask(|brokers| Ok(brokers.leader(partition)?.bounds()))
    }

    fn kept_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<Range<Offset>>> {
        self.ask(|brokers| {
            partitions.iter().map(|at| brokers.leader(at).map(|it| it.bounds().start..it.bounds().end)).collect()
        })
    }

    fn edges_of(&self, partitions: &[TopicPartition], edge: Edge) -> Result<Vec<Offset>> {
        self.ask(|brokers| partitions.iter().map(|at| Ok(brokers.leader(at)?.bounds().edge(edge))).collect())
    }

    fn trim(&self, at: &TopicPartition, offset: Offset) -> Result<()> {
        let at = at.clone();
        self.change(move |brokers| match brokers.leader(&at)? {
            partition if offset > partition.bounds().end => Err(Error::OffsetOutOfRange { partition: at, offset }),
            partition => {
                partition.trim(offset);
                Ok(())
            }
        })
    }

    fn append(&self, topic: &str, records: &[(PartitionId, Record)]) -> Result<()> {
        let records = Vec::from_iter(records.iter().map(|(to, it)| (TopicPartition::new(topic, *to), Stored::new(it))));
        self.change(move |brokers| {
            for (at, record) in records {
                brokers.leader_for(&at, &record.as_record())?.append(None, record);
            }
            Ok(())
        })
    }

    fn reader(&self, waker: Waker) -> Result<Box<dyn Reader>> {
        Ok(Box::new(SimulatedReader::new(self.clone(), waker)))
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer>> {
        let id = transactional_id.to_owned();
        let credentials = self.change(move |brokers| brokers.init_producer(&id))?;
        Ok(Box::new(SimulatedWriter::new(self.clone(), credentials)))
    }

    fn join(&self, membership: &Membership, waker: Waker) -> Result<Box<dyn Member>> {
        self.ask(|brokers| membership.topics.iter().try_for_each(|topic| brokers.topic(topic).map(drop)))?;
        Ok(Box::new(SimulatedMember::new(self.clone(), membership.clone(), waker)))
    }

    fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Committed>>> {
        self.ask(|brokers| {
            Ok(partitions.iter().map(|at| brokers.groups.get(group)?.offsets.get(at).cloned()).collect())
        })
    }

    fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Result<()> {
        let committed = |offset| Committed { offset, metadata: metadata.to_owned() };
        let (name, offsets) =
            (group.to_owned(), Vec::from_iter(offsets.iter().map(|(at, to)| (at.clone(), committed(*to)))));
        self.change(move |brokers| {
            let group = brokers.groups.entry(name.clone()).or_default();
            group.members.is_empty().then(|| group.offsets.extend(offsets)).ok_or(Error::GroupNotEmpty(name))
        })
    }

    fn delete_group(&self, group: &str) -> Result<()> {
        self.ask(|brokers| Ok(brokers.groups.remove(group))).map(drop)
    }

    fn list_members(&self) -> Result<Vec<MemberInfo>> {
        self.ask(|brokers| Ok(brokers.groups.keys().flat_map(|name| brokers.members_of(name)).collect()))
    }
}
