//! Topics and group offsets. Kafka applies a change a moment after it accepts it, so most calls here wait to see it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use freshet_types::{Offset, PartitionId, Timestamp};
use parking_lot::Mutex;

use super::failure::{explain, find_partition, find_topic, is_passing, is_unknown_topic, retry};
use super::native::{Client, Code, Failure, Outcome};
use super::recent_topics::RecentTopics;
use super::settings::{Config, Role};
use super::{KafkaSettings, PATIENCE, REQUEST_TIMEOUT};
use crate::{
    ANY_TIMESTAMP, Bounds, Committed, Edge, Error, MemberInfo, NewTopic, Result, TopicIdentity, TopicInfo,
    TopicPartition,
};

/// A client cannot forget a topic that it has described, and each of its requests costs more for every partition that it
/// knows. So it is replaced once it knows this many topics.
const TOPICS_KEPT: usize = 128;
const PING_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Admin {
    /// With the topics that it has described.
    client: Mutex<(Client, BTreeSet<String>)>,
    /// For requests to a group's coordinator, made when first needed. See [`Admin::ask_coordinator`].
    group_client: Mutex<Option<Client>>,
    /// Finds stable ends, since librdkafka has one isolation level for each client.
    committed_client: Client,
    pub recent_topics: Mutex<RecentTopics>,
    config: Config,
    /// How long a crashed member can stay in its group.
    session_timeout: Duration,
}

impl Admin {
    pub fn new(settings: &KafkaSettings) -> Result<Admin> {
        let mut config = settings.config(Role::Admin)?;
        config.native.set("isolation.level", "read_committed");
        let committed_client = Client::producer(&config)?;
        config.native.set("isolation.level", "read_uncommitted");
        Ok(Admin {
            client: Mutex::new((Client::producer(&config)?, BTreeSet::new())),
            group_client: Mutex::default(),
            committed_client,
            recent_topics: Mutex::default(),
            config,
            session_timeout: settings.session_timeout()?,
        })
    }

    /// Nothing else serves this client's reports, which would pile up.
    fn client(&self) -> Client {
        let client = self.client.lock().0.clone();
        client.serve(Duration::ZERO);
        client
    }

    fn client_that_sees(&self, edge: Edge) -> Client {
        if edge != Edge::StableEnd {
            return self.client();
        }
        self.committed_client.serve(Duration::ZERO);
        self.committed_client.clone()
    }

    /// For a request that describes `topic`.
    fn client_for(&self, topic: &str) -> Client {
        let mut current = self.client.lock();
        let is_full = current.1.len() >= TOPICS_KEPT && !current.1.contains(topic);
        let next = is_full.then(|| Client::producer(&self.config).ok()).flatten();
        let replaced = next.map(|next| std::mem::replace(&mut *current, (next, BTreeSet::new())));
        current.1.insert(topic.to_owned());
        // Closing a client waits for its threads.
        drop(current);
        drop(replaced);
        self.client()
    }

    /// librdkafka aborts the process if it reaches a coordinator after the request for it has timed out. So it is given
    /// no timeout that could pass, and a client whose request we give up on is dropped along with that. So is one whose
    /// coordinator has moved, since it would go on asking the old one for as long as that broker is up.
    fn ask_coordinator<T>(&self, group: &str, ask: impl Fn(&Client) -> Outcome<T>) -> Outcome<T> {
        let attempt = || {
            let client = match &mut *self.group_client.lock() {
                Some(client) => client.clone(),
                none => none.insert(self.consumer_that_never_joins(group).map_err(refused)?).clone(),
            };
            client.serve(Duration::ZERO);
            let outcome = ask(&client);
            if outcome.as_ref().is_err_and(|it| matches!(it.code, Code::OperationTimedOut | Code::NotCoordinator)) {
                *self.group_client.lock() = None;
            }
            outcome
        };
        match attempt() {
            // librdkafka looks for a coordinator again only when a broker's state changes, so a request can wait for ever
            // in a sound cluster. A new client looks at once.
            Err(failure) if failure.code == Code::OperationTimedOut && self.ping(PING_PATIENCE).is_ok() => attempt(),
            outcome => outcome,
        }
    }

    /// When a read of any group's offsets meets an old coordinator, librdkafka tells the client's own group, and crashes if
    /// there is none (librdkafka issue 5040). Any group will do that the ACLs let us look up.
    fn consumer_that_never_joins(&self, group: &str) -> Result<Client> {
        let mut config = self.config.clone();
        config.native.set("group.id", group).set("enable.auto.commit", "false");
        Client::consumer(&config)
    }

    pub fn ping(&self, timeout: Duration) -> Result<()> {
        let client = &self.client();
        client.ping(timeout).map_err(|failure| explain(client, "list its brokers", failure))
    }

    pub fn cluster_id(&self) -> Result<String> {
        let client = &self.client();
        self.ping(Duration::from_secs(8))?;
        client.cluster_id(REQUEST_TIMEOUT).map_err(|failure| explain(client, "give its cluster id", failure))
    }

    pub fn broker_count(&self) -> Result<usize> {
        let client = &self.client();
        let count = retry(REQUEST_TIMEOUT, is_passing, || client.broker_count(REQUEST_TIMEOUT));
        count.map_err(|failure| explain(client, "list its brokers", failure))
    }

    pub fn describe_topic(&self, name: &str) -> Result<Option<TopicInfo>> {
        let client = &self.client_for(name);
        match find_topic(client, name) {
            Err(Error::UnknownTopic(_)) => Ok(None),
            found => found.map(|(_, info)| Some(info)),
        }
    }

    pub fn identify_topics(&self, names: &[&str]) -> Result<Vec<Option<TopicIdentity>>> {
        let client = &self.client();
        let ask = |names: &[&str]| {
            let known = retry(REQUEST_TIMEOUT, is_passing, || client.identify_topics(names));
            known.map_err(|failure| match names {
                [name] => explain(client, format_args!("describe topic '{name}'"), failure),
                _ => explain(client, "describe topics", failure),
            })
        };
        let known = match names {
            [] => BTreeMap::new(),
            [_] => ask(names)?,
            _ => match ask(names) {
                // Asked alone, the topic that is refused is named.
                Err(Error::Kafka { .. }) => BTreeMap::new(),
                known => known?,
            },
        };
        let identify = |name: &&str| match known.get(*name) {
            Some(&identity) => Ok(Some(identity)),
            // The broker that answered may not have heard of a new topic yet.
            None if self.describe_topic(name)?.is_some() => Ok(ask(&[name])?.remove(*name)),
            None => Ok(None),
        };
        let identities = names.iter().map(identify).collect::<Result<Vec<_>>>()?;
        let recent = &mut self.recent_topics.lock();
        names.iter().zip(&identities).for_each(|(name, &identity)| recent.note(name, identity));
        Ok(identities)
    }

    pub fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        let client = &self.client();
        let topics = client.list_topics(REQUEST_TIMEOUT);
        let mut topics = topics.map_err(|failure| explain(client, "list topics", failure))?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    pub fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        let client = &self.client_for(&topic.name);
        let mut topic = topic.clone();
        // A broker whose default is `LogAppendTime` would overwrite event time.
        topic.settings.insert("message.timestamp.type".into(), "CreateTime".into());
        let name = &topic.name;
        let wait_until_served = |patience| {
            retry(
                patience,
                |code| is_passing(code) || is_unknown_topic(code),
                || {
                    let count = client.topic(name)?.describe(REQUEST_TIMEOUT)?.partitions;
                    let partitions = (0..count).map(|index| TopicPartition::new(name, PartitionId(index)));
                    client.list_offsets(&Vec::from_iter(partitions), Edge::End).map(drop)
                },
            )
        };
        let mut any_time = topic.clone();
        for (name, value) in ANY_TIMESTAMP {
            any_time.settings.entry(name.into()).or_insert_with(|| value.into());
        }
        let created = match client.create_topic(&any_time) {
            // A broker before 3.6 does not know these settings, and needs none. A hosted one may forbid them.
            Err(failure) if matches!(failure.code, Code::InvalidConfig | Code::PolicyViolation) => {
                client.create_topic(&topic)
            }
            outcome => outcome,
        };
        if created.as_ref().is_err_and(|failure| failure.code == Code::TopicAlreadyExists) {
            // Another server may have created it a moment ago, and the caller is about to use it.
            drop(wait_until_served(REQUEST_TIMEOUT));
        }
        created.and_then(|()| wait_until_served(PATIENCE)).map_err(|failure| match failure.code {
            Code::TopicAlreadyExists => Error::TopicExists(name.clone()),
            Code::InvalidTopic
            | Code::InvalidPartitions
            | Code::InvalidReplicationFactor
            | Code::InvalidConfig
            | Code::PolicyViolation => Error::InvalidTopic { topic: name.clone(), reason: failure.text },
            _ => explain(client, format_args!("create topic '{name}'"), failure),
        })
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let client = &self.client_for(name);
        if self.describe_topic(name)?.is_none() {
            return Ok(());
        }
        let deleted = client.delete_topic(name).and_then(|()| {
            retry(
                PATIENCE,
                |code| code == Code::TopicAlreadyExists || is_passing(code),
                || client.topic(name)?.describe(REQUEST_TIMEOUT).and(Err(Code::TopicAlreadyExists.into())),
            )
        });
        deleted.or_else(|failure| match failure.code {
            code if is_unknown_topic(code) => Ok(()),
            _ => Err(explain(client, format_args!("delete topic '{name}'"), failure)),
        })
    }

    pub fn topic_settings(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let client = &self.client_for(name);
        find_topic(client, name)?;
        retry(REQUEST_TIMEOUT, is_unknown_topic, || client.topic_settings(name))
            .map_err(|failure| explain(client, format_args!("read the settings of topic '{name}'"), failure))
    }

    pub fn change_topic_settings(&self, name: &str, settings: &BTreeMap<String, String>) -> Result<()> {
        let client = &self.client();
        let before = self.topic_settings(name)?;
        client
            .change_topic_settings(name, settings)
            .map_err(|failure| explain(client, format_args!("change the settings of topic '{name}'"), failure))?;
        // A broker may spell a value in its own way, so any change counts, and so does waiting in vain.
        let is_applied =
            |now: &BTreeMap<_, _>| *now != before || settings.iter().all(|(name, value)| now.get(name) == Some(value));
        let look = || client.topic_settings(name).ok().filter(is_applied).ok_or(Code::InProgress.into());
        drop(retry(Duration::from_secs(2), |_| true, look));
        Ok(())
    }

    /// What a writer must know of a topic. Empty if we may not see it.
    pub fn settings_for_writer(&self, topic: &str) -> BTreeMap<String, String> {
        retry(Duration::from_secs(2), is_unknown_topic, || self.client().topic_settings(topic)).unwrap_or_default()
    }

    /// The first record or marker of each partition that is not older than `time`.
    pub fn offsets_since(&self, partitions: &[TopicPartition], time: Timestamp) -> Result<Vec<Option<Offset>>> {
        let client = &self.client();
        let offsets = retry(REQUEST_TIMEOUT, is_passing, || client.offsets_since(partitions, time));
        offsets.map_err(|failure| explain(client, "find offsets by time", failure))
    }

    /// Those of `partitions` in which every record and marker is older than `time`.
    pub fn with_nothing_since(&self, partitions: Vec<TopicPartition>, time: Timestamp) -> Result<Vec<TopicPartition>> {
        let offsets = self.offsets_since(&partitions, time)?;
        Ok(partitions.into_iter().zip(offsets).filter_map(|(at, offset)| offset.is_none().then_some(at)).collect())
    }

    pub fn bounds(&self, at: &TopicPartition) -> Result<Bounds> {
        find_partition(&self.client_for(&at.topic), at)?;
        let offset = |edge| {
            let client = &self.client_that_sees(edge);
            let offsets = retry(REQUEST_TIMEOUT, is_passing, || client.list_offsets(std::slice::from_ref(at), edge));
            let offset = offsets.and_then(|offsets| offsets[0].ok_or(Code::OffsetNotAvailable.into()));
            offset.map_err(|failure| explain(client, format_args!("list the offsets of {at}"), failure))
        };
        // Offsets only grow, so asking in this order keeps them in order.
        let (start, stable_end, end) = (offset(Edge::Start)?, offset(Edge::StableEnd)?, offset(Edge::End)?);
        Ok(Bounds { start, stable_end, end })
    }

    pub fn kept_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<Range<Offset>>> {
        let ask = |edge| self.client().list_offsets(partitions, edge).ok()?.into_iter().collect::<Option<Vec<_>>>();
        let all_at_once = || Some((ask(Edge::Start)?, ask(Edge::End)?));
        match (!partitions.is_empty()).then(all_at_once).flatten() {
            Some((starts, ends)) => Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect()),
            // One by one, each is waited for, and an error names its partition.
            None => partitions.iter().map(|at| self.bounds(at).map(|bounds| bounds.start..bounds.end)).collect(),
        }
    }

    pub fn edges_of(&self, partitions: &[TopicPartition], edge: Edge) -> Result<Vec<Offset>> {
        let client = &self.client_that_sees(edge);
        let offsets = client
            .list_offsets(partitions, edge)
            .and_then(|offsets| offsets.into_iter().collect::<Option<_>>().ok_or(Code::OffsetNotAvailable.into()));
        offsets.or_else(|failure| {
            let topics = Vec::from_iter(BTreeSet::from_iter(partitions.iter().map(|at| &at.topic[..])));
            for &topic in &topics {
                self.describe_topic(topic)?.ok_or_else(|| Error::UnknownTopic(topic.to_owned()))?;
            }
            Err(explain(client, format_args!("list the offsets of topic '{}'", topics.join("', '")), failure))
        })
    }

    pub fn trim(&self, at: &TopicPartition, offset: Offset) -> Result<()> {
        let client = &self.client_for(&at.topic);
        find_partition(client, at)?;
        // Kafka reads -1 as "everything".
        let before = offset.max(Offset(0));
        retry(REQUEST_TIMEOUT, is_passing, || client.delete_records(at, before)).map_err(|failure| match failure.code {
            Code::OffsetOutOfRange => Error::OffsetOutOfRange { partition: at.clone(), offset },
            _ => explain(client, format_args!("trim {at}"), failure),
        })
    }

    pub fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Committed>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        retry(PATIENCE, is_passing, || self.ask_coordinator(group, |client| client.group_offsets(group, partitions)))
            .map_err(|failure| explain(&self.client(), format_args!("read the offsets of group '{group}'"), failure))
    }

    pub fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let set = |client: &Client| client.set_group_offsets(group, offsets, metadata);
        let outcome = retry(REQUEST_TIMEOUT, is_passing, || self.ask_coordinator(group, set));
        outcome.map_err(|failure| self.group_error(group, "set the offsets of", failure))
    }

    /// Waits until the sessions of members that crashed must have ended.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        let delete = || self.ask_coordinator(group, |client| client.delete_group(group));
        match retry(self.session_timeout + Duration::from_secs(2), |code| has_members(code) || is_passing(code), delete)
        {
            Err(failure) if failure.code != Code::GroupIdNotFound => Err(self.group_error(group, "delete", failure)),
            _ => Ok(()),
        }
    }

    pub fn list_members(&self) -> Result<Vec<MemberInfo>> {
        // A client of its own, for the reasons of `ask_coordinator`.
        retry(REQUEST_TIMEOUT, is_passing, || Client::producer(&self.config).map_err(refused)?.list_members())
            .map_err(|failure| explain(&self.client(), "list the members of groups", failure))
    }

    pub fn members_of(&self, group: &str) -> Result<Vec<MemberInfo>> {
        retry(REQUEST_TIMEOUT, is_passing, || self.ask_coordinator(group, |client| client.members_of(group)))
            .map_err(|failure| explain(&self.client(), format_args!("describe group '{group}'"), failure))
    }

    fn group_error(&self, group: &str, verb: &str, failure: Failure) -> Error {
        match has_members(failure.code) {
            true => Error::GroupNotEmpty(group.into()),
            false => explain(&self.client(), format_args!("{verb} group '{group}'"), failure),
        }
    }
}

fn refused(error: Error) -> Failure {
    Failure { code: Code::InvalidConfig, text: error.to_string() }
}

fn has_members(code: Code) -> bool {
    matches!(code, Code::NonEmptyGroup | Code::UnknownMemberId | Code::RebalanceInProgress)
}
