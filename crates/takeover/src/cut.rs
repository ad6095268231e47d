//! Where a query of ksqlDB's stands in its topics.

use std::collections::BTreeMap;

use freshet_log::{Edge, TopicPartition, offsets_at};
use freshet_plan::{Operation, Start};
use freshet_types::{Offset, PartitionId};

use crate::reading::{Reading, Stretch, stretches};
use crate::{Error, Query, Result};

/// By topic, an offset for each partition.
pub(crate) type Cut = BTreeMap<String, Vec<Offset>>;

impl Query {
    /// Each topic that it reads, with where a new query begins there.
    pub(crate) fn source_topics(&self) -> BTreeMap<&str, Start> {
        let mut topics = BTreeMap::new();
        for step in &self.planned.plan.steps {
            if let Operation::Read { source, start } = &step.operation {
                let known = topics.entry(source.topic.as_str()).or_insert(*start);
                *known = if *start == Start::Earliest { Start::Earliest } else { *known };
            }
        }
        topics
    }

    /// The offsets of its group.
    pub(crate) fn committed(&self, topic: &str, reading: &Reading) -> Result<Vec<Option<Offset>>> {
        let numbers = 0..reading.log.partition_count(topic)?;
        let partitions = Vec::from_iter(numbers.map(|number| TopicPartition::new(topic, PartitionId(number))));
        let committed = patiently(|| reading.log.committed(&self.group, &partitions))?;
        Ok(committed.into_iter().map(|it| Some(it?.offset)).collect())
    }

    pub(crate) fn is_running(&self, reading: &Reading) -> Result<bool> {
        Ok(!patiently(|| reading.log.members_of(&self.group))?.is_empty())
    }

    /// Where it first read `topic`, or else where that begins now. One from `latest` began at its creation.
    pub(crate) fn beginning(&self, topic: &str, reading: &Reading) -> Result<Vec<Offset>> {
        match self.created.filter(|_| self.source_topics().get(topic) == Some(&Start::Latest)) {
            Some(time) => Ok(offsets_at(&*reading.log, topic, reading.log.partition_count(topic)?, time)?),
            None => reading.edges(topic, Edge::Start),
        }
    }

    /// Where it goes on in each source.
    pub(crate) fn cut(&self, reading: &Reading) -> Result<Cut> {
        let mut cut = Cut::new();
        for (topic, start) in self.source_topics() {
            // Asked first, since the beginning only moves on.
            let (kept_from, committed) = (reading.edges(topic, Edge::Start)?, self.committed(topic, reading)?);
            let unread = match start {
                _ if committed.iter().all(Option::is_some) => kept_from.clone(),
                Start::Latest if self.created.is_none() => reading.edges(topic, Edge::StableEnd)?,
                _ => self.beginning(topic, reading)?,
            };
            let offsets = Vec::from_iter(committed.iter().zip(unread).map(|(known, unread)| known.unwrap_or(unread)));
            let kept = stretches(topic, &kept_from, &reading.edges(topic, Edge::End)?);
            for ((partition, kept), offset) in kept.iter().zip(&offsets) {
                if !(kept.start..=kept.end).contains(offset) {
                    let (start, end) = (kept.start, kept.end);
                    return Err(Error::invalid(format!(
                        "it stands at offset {offset} of {partition}, which now reaches from {start} to {end}"
                    )));
                }
            }
            cut.insert(topic.to_owned(), offsets);
        }
        Ok(cut)
    }

    /// What it has not read of one of its own topics.
    pub(crate) fn unread(&self, topic: &str, reading: &Reading) -> Result<Vec<Stretch>> {
        let (starts, committed) = (reading.edges(topic, Edge::Start)?, self.committed(topic, reading)?);
        let from = Vec::from_iter(starts.into_iter().zip(committed).map(|(start, at)| at.unwrap_or(start).max(start)));
        Ok(stretches(topic, &from, &reading.edges(topic, Edge::End)?))
    }
}

/// A group's coordinator may fail to answer while it moves, and that is no reason to begin the takeover again.
fn patiently<T>(ask: impl Fn() -> freshet_log::Result<T>) -> freshet_log::Result<T> {
    const RETRIES: usize = 3;
    (0..RETRIES).fold(ask(), |answer, _| match answer {
        Err(freshet_log::Error::Unreachable { .. }) => ask(),
        answer => answer,
    })
}
