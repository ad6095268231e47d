//! What the operator asks of Freshet's own topics: `ksql.internal.topic.*` and `ksql.streams.topic.*`.

use std::collections::BTreeMap;

use crate::setting::Scope::ServerTuning;
use crate::setting::{Setting, sets, setting};
use crate::values::parse;
use crate::{STREAMS_PREFIX, unprefixed};

const SERVICE_PREFIX: &str = "ksql.internal.topic.";
const QUERY_PREFIX: &str = "topic.";

/// Another value for one of these would lose commands, state or event times.
const FIXED: [&str; 5] =
    ["cleanup.policy", "delete.retention.ms", "message.timestamp.type", "retention.bytes", "retention.ms"];

#[derive(Clone, Default)]
pub struct OwnTopics {
    /// For the command topic, the checkpoints and the servers' reports.
    pub of_service: TopicWishes,
    /// For changelogs, repartition topics and the journals of connectors.
    pub of_queries: TopicWishes,
}

#[derive(Clone, Default)]
pub struct TopicWishes {
    pub replicas: Option<Replicas>,
    /// Under Kafka's names.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    BrokersDefault,
    Exactly(u16),
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ksql.internal.topic.replicas",
        ServerTuning,
        None,
        sets!(own_topics.of_service.replicas, replicas),
        "Replicas of the command topic, the checkpoints and the servers' reports. By default, as \
         `ksql.streams.replication.factor`. Any other `ksql.internal.topic.NAME` gives these topics Kafka's setting \
         `NAME`.",
    ),
    setting(
        "ksql.streams.replication.factor",
        ServerTuning,
        None,
        sets!(own_topics.of_queries.replicas, replicas),
        "Replicas of changelogs and repartition topics; -1 is the broker's default. By default, as \
         `ksql.internal.topic.replicas`, or else 3 if the cluster has three brokers, or else the broker's default. \
         `ksql.streams.topic.NAME` gives these topics Kafka's setting `NAME`.",
    ),
];

fn replicas(text: &str) -> Result<Option<Replicas>, String> {
    Ok(Some(match text {
        "-1" => Replicas::BrokersDefault,
        _ => Replicas::Exactly(parse::<std::num::NonZeroU16>(text)?.get()),
    }))
}

/// The topic's setting that `name` stands for, under Kafka's name.
pub(crate) fn topic_setting(name: &str) -> Option<&str> {
    name.strip_prefix(SERVICE_PREFIX).or_else(|| unprefixed(name).strip_prefix(QUERY_PREFIX))
}

pub(crate) fn is_fixed(topic_setting: &str) -> bool {
    FIXED.contains(&topic_setting)
}

impl OwnTopics {
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        let wishes = if name.starts_with(SERVICE_PREFIX) { &mut self.of_service } else { &mut self.of_queries };
        wishes.settings.extend(topic_setting(name).map(|name| (name.to_owned(), value.trim().to_owned())));
    }

    /// What [`OwnTopics::set`] was given.
    pub(crate) fn given(&self) -> impl Iterator<Item = (String, &String)> {
        let of_service =
            self.of_service.settings.iter().map(|(name, value)| (format!("{SERVICE_PREFIX}{name}"), value));
        let of_queries = self.of_queries.settings.iter();
        of_service.chain(of_queries.map(|(name, value)| (format!("{STREAMS_PREFIX}{QUERY_PREFIX}{name}"), value)))
    }
}
