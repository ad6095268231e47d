//! Creates, repairs and deletes the topics that commands need.

mod needs;
mod sweep;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_log::{Log, NewTopic, TopicInfo};
use freshet_plan::{Change, TopicRequest};
use freshet_settings::{Replicas, Settings, TopicWishes};

use self::needs::{Needs, SAFE_REPLICAS};
pub(crate) use self::sweep::sweep;
use crate::{Error, ErrorKind, Result};

/// A check is a few round trips, and a service may have thousands of topics.
const CHECKS_AT_ONCE: usize = 8;

pub(crate) struct Topics {
    pub log: Arc<dyn Log>,
    pub settings: Arc<Settings>,
}

impl Topics {
    /// Creates the topics that were planned as new, and the dead letter topics of `changes`. False if another server has
    /// made one meanwhile, perhaps with other partitions than the plan has.
    pub fn create_planned<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a TopicRequest>,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> freshet_log::Result<bool> {
        for topic in topics {
            let (replicas, settings) = (topic.replicas, topic.settings.clone());
            match self.log.create_topic(&NewTopic {
                replicas,
                settings,
                ..NewTopic::new(&topic.name, topic.partitions)
            }) {
                Err(freshet_log::Error::TopicExists(_)) => return Ok(false),
                created => created?,
            }
        }
        for name in dead_letter_topics(changes) {
            create_if_missing(&*self.log, &NewTopic { replicas: self.replicas(name)?, ..NewTopic::new(name, 1) })?;
        }
        Ok(true)
    }

    /// One that exists is repaired, as far as we may.
    pub fn create_internal(&self, topics: &[NewTopic]) -> freshet_log::Result<()> {
        for topic in topics {
            if let Some(existing) = self.create_or_find(topic)? {
                self.repair_or_report(topic, &existing);
            }
        }
        Ok(())
    }

    /// Fails rather than leave the commands in a topic that would lose them.
    pub fn create_command_topic(&self) -> Result<()> {
        let kept_for_ever = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
        let topic = NewTopic::new(self.settings.command_topic(), 1).with_settings(&kept_for_ever);
        let Some(existing) = self.create_or_find(&topic)? else { return Ok(()) };
        self.repair(&topic, &existing).map_err(|problem| Error::new(ErrorKind::Internal, problem))
    }

    /// Creates none: an empty changelog must not stand in for a lost one.
    pub fn repair_internal(&self, topics: &[NewTopic]) -> freshet_log::Result<()> {
        let existing = BTreeMap::from_iter(self.log.list_topics()?.into_iter().map(|info| (info.name.clone(), info)));
        let found = Vec::from_iter(topics.iter().filter_map(|topic| Some((topic, existing.get(&topic.name)?))));
        std::thread::scope(|scope| {
            for share in found.chunks(found.len().div_ceil(CHECKS_AT_ONCE).max(1)) {
                scope.spawn(move || share.iter().for_each(|(topic, existing)| self.repair_or_report(topic, existing)));
            }
        });
        Ok(())
    }

    /// `None` if it has been created with all that it needs. It asks first, since we may be allowed to use a topic and
    /// not to create it.
    fn create_or_find(&self, topic: &NewTopic) -> freshet_log::Result<Option<TopicInfo>> {
        if let Some(existing) = self.log.describe_topic(&topic.name)? {
            return Ok(Some(existing));
        }
        let replicas = self.replicas(&topic.name)?;
        let needs = self.needs(topic, replicas.unwrap_or(1));
        let create = |settings| self.log.create_topic(&NewTopic { replicas, settings, ..topic.clone() });
        let created = match create(needs.all()) {
            Ok(()) if replicas.is_some() => return Ok(None),
            // A hosted Kafka allows only some settings. The repair that follows gets those that it does allow.
            Err(freshet_log::Error::InvalidTopic { .. }) => create(needs.least()),
            outcome => outcome,
        };
        match created {
            Ok(()) | Err(freshet_log::Error::TopicExists(_)) => self.log.describe_topic(&topic.name),
            Err(error) => Err(error),
        }
    }

    fn repair_or_report(&self, topic: &NewTopic, existing: &TopicInfo) {
        if let Err(problem) = self.repair(topic, existing) {
            tracing::error!("{problem}");
        }
    }

    /// Fails if the topic keeps a setting under which it loses records. Any other failure is only logged.
    fn repair(&self, topic: &NewTopic, existing: &TopicInfo) -> Result<(), String> {
        let name = &topic.name;
        if let Some(wanted) = self.replicas(name).ok().flatten().filter(|&wanted| wanted > existing.replicas)
            && self.log.broker_count().is_ok_and(|brokers| brokers >= wanted.into())
        {
            let has = existing.replicas;
            tracing::warn!("topic {name} should have {wanted} replicas, and has {has}: reassign its partitions");
        }
        let changes = match self.log.topic_settings(name) {
            Ok(actual) => self.needs(topic, existing.replicas).unmet(&actual),
            Err(error) => {
                tracing::warn!("an internal topic is used unchecked: {error}");
                return Ok(());
            }
        };
        let change = |changes: &BTreeMap<String, String>| {
            let changed = self.log.change_topic_settings(name, changes);
            changed.inspect(|()| tracing::info!("changed the settings of topic {name}: {changes:?}"))
        };
        if changes.is_empty() || change(&changes).is_ok() {
            return Ok(());
        }
        // One setting that is forbidden must not hold back the others.
        let mut outcome = Ok(());
        for (setting, value) in changes {
            let Err(error) = change(&BTreeMap::from([(setting.clone(), value.clone())])) else { continue };
            match needs::keeps_records(&setting) {
                true => {
                    outcome = Err(format!("topic {name} would lose records, so give it {setting}={value}: {error}"))
                }
                false => tracing::warn!("topic {name} should have {setting}={value}: {error}"),
            }
        }
        outcome
    }

    fn needs(&self, topic: &NewTopic, replicas: u16) -> Needs {
        Needs::of(topic, replicas, self.settings.limits.record_bytes, &self.wishes(&topic.name)[0].settings)
    }

    /// `None` leaves it to the broker.
    fn replicas(&self, topic: &str) -> freshet_log::Result<Option<u16>> {
        Ok(match self.wishes(topic).iter().find_map(|wishes| wishes.replicas) {
            Some(Replicas::Exactly(count)) => Some(count),
            Some(Replicas::BrokersDefault) => None,
            None => (self.log.broker_count()? >= SAFE_REPLICAS.into()).then_some(SAFE_REPLICAS),
        })
    }

    /// Those for the topic's own kind, and then those for the other.
    fn wishes(&self, topic: &str) -> [&TopicWishes; 2] {
        let own = &self.settings.own_topics;
        match topic.starts_with(&format!("{}_", self.settings.internal_prefix())) {
            true => [&own.of_service, &own.of_queries],
            false => [&own.of_queries, &own.of_service],
        }
    }

    pub fn delete_internal(&self, topics: &[NewTopic]) {
        for error in topics.iter().filter_map(|topic| self.log.delete_topic(&topic.name).err()) {
            tracing::warn!("an unused internal topic is left behind: {error}");
        }
    }
}

pub(crate) fn dead_letter_topics<'a>(
    changes: impl IntoIterator<Item = &'a Change>,
) -> impl Iterator<Item = &'a String> {
    changes.into_iter().filter_map(|change| change.defined_source()?.dead_letter_topic.as_ref())
}

/// It asks first, since we may be allowed to use a topic and not to create it. Another server may be creating it too.
pub(crate) fn create_if_missing(log: &dyn Log, topic: &NewTopic) -> freshet_log::Result<()> {
    if log.describe_topic(&topic.name)?.is_some() {
        return Ok(());
    }
    match log.create_topic(topic) {
        Err(freshet_log::Error::TopicExists(_)) => Ok(()),
        outcome => outcome,
    }
}
