//! Creates and deletes the topics that commands need.

use std::sync::Arc;

use freshet_log::{Log, NewTopic};
use freshet_plan::{Change, TopicRequest};

pub(crate) struct Topics {
    pub log: Arc<dyn Log>,
    pub internal_replicas: Option<u16>,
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
        dead_letter_topics(changes).try_for_each(|topic| self.create_internal(&[NewTopic::new(topic, 1)]))?;
        Ok(true)
    }

    /// Leaves one that exists as it is.
    pub fn create_internal(&self, topics: &[NewTopic]) -> freshet_log::Result<()> {
        let replicas = self.internal_replicas;
        topics.iter().try_for_each(|topic| create_if_missing(&*self.log, &NewTopic { replicas, ..topic.clone() }))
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
    changes.into_iter().filter_map(|change| match change {
        Change::PutSource(source) => source.dead_letter_topic.as_ref(),
        _ => None,
    })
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
