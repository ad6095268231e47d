//! The topics of a stream or table: their size, and what a statement asks to have created.

use std::collections::BTreeMap;

use freshet_sql::{Error, Result};

use super::properties::Properties;
use crate::{Kind, Planner, Source, TopicRequest, TopicSize};

pub(crate) fn topic_size(planner: &Planner, source: &Source) -> Result<TopicSize> {
    let missing = || Error::new(format!("the topic {} of {} no longer exists", source.topic, source.name));
    (planner.topics)(&source.topic)?.ok_or_else(missing)
}

/// `used` are the topics that the statement reads or writes.
pub(super) fn dead_letter_topic<'t>(
    planner: &Planner,
    properties: &Properties,
    used: impl IntoIterator<Item = &'t String>,
) -> Result<Option<String>> {
    const NAME: &str = "DEAD_LETTER_TOPIC";
    let Some(topic) = properties.text(NAME)? else { return Ok(None) };
    (planner.topics)(&topic).map_err(|error| error.or_at(properties.span(NAME)))?;
    match used.into_iter().any(|used| *used == topic) {
        true => Err(properties.error(NAME, format!("dead letters need a topic of their own, and {topic} is in use"))),
        false => Ok(Some(topic)),
    }
}

/// The size that the topic of `source` has or will have, and the request to create it if it is missing.
pub(super) fn topic_of(
    planner: &Planner,
    source: &Source,
    properties: &Properties,
    inherited: Option<TopicSize>,
) -> Result<(u32, Option<TopicRequest>)> {
    let name = &source.topic;
    let (partitions, replicas) = (properties.count("PARTITIONS")?, properties.count("REPLICAS")?);
    let retention = properties.parse("RETENTION_MS", |text| text.parse::<i64>().map_err(|e| e.to_string()))?;
    let at_topic = |error: Error| error.or_at(properties.span("KAFKA_TOPIC"));
    if let Some(existing) = (planner.topics)(name).map_err(at_topic)? {
        let asked = [
            ("PARTITIONS", partitions, existing.partitions),
            ("REPLICAS", replicas.map(u32::from), existing.replicas.into()),
        ];
        return match asked.into_iter().find(|&(_, asked, actual)| asked.is_some_and(|asked| asked != actual)) {
            Some((property, _, actual)) => Err(properties
                .error(property, format!("the topic {name} exists already, with {property}={actual}"))
                .hint(format!("leave {property} out to use it as it is"))),
            None => Ok((existing.partitions, None)),
        };
    }
    let Some(partitions) = partitions.or(inherited.map(|size| size.partitions)) else {
        let error = properties.error("KAFKA_TOPIC", format!("the topic {name} does not exist"));
        return Err(error.hint("add PARTITIONS=1 to create it"));
    };
    let policy = match (source.kind, source.window) {
        (Kind::Stream, _) => "delete",
        (Kind::Table, None) => "compact",
        (Kind::Table, Some(_)) => "compact,delete",
    };
    let mut settings = BTreeMap::from([("cleanup.policy".to_owned(), policy.to_owned())]);
    settings.extend(retention.map(|millis| ("retention.ms".to_owned(), millis.to_string())));
    let replicas = replicas.or(inherited.map(|size| size.replicas));
    Ok((partitions, Some(TopicRequest { name: name.clone(), partitions, replicas, settings })))
}
