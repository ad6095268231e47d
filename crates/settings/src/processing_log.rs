//! The settings of the processing log.

use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{boolean, optional, parse};

#[derive(Clone, Default)]
pub struct ProcessingLogSettings {
    pub creates_topic: bool,
    pub topic: Option<String>,
    pub partitions: Option<std::num::NonZeroU32>,
    pub replicas: Option<std::num::NonZeroU16>,
    pub creates_stream: bool,
    pub stream: String,
    pub includes_rows: bool,
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ksql.logging.processing.topic.auto.create",
        Server,
        Some("false"),
        sets!(processing_log.creates_topic, boolean),
        "Creates the processing log's topic, and writes to it.",
    ),
    setting(
        "ksql.logging.processing.topic.name",
        Server,
        None,
        sets!(processing_log.topic, topic),
        "Writes the processing log to this topic. By default, the service id followed by `ksql_processing_log`.",
    ),
    setting(
        "ksql.logging.processing.topic.partitions",
        Server,
        Some("1"),
        sets!(processing_log.partitions, optional),
        "The number of partitions of the processing log's topic, if Freshet creates it.",
    ),
    setting(
        "ksql.logging.processing.topic.replication.factor",
        Server,
        None,
        sets!(processing_log.replicas, optional),
        "The number of replicas of the processing log's topic, if Freshet creates it. By default, the broker's.",
    ),
    setting(
        "ksql.logging.processing.stream.auto.create",
        Server,
        Some("false"),
        sets!(processing_log.creates_stream, boolean),
        "Declares a stream over the processing log's topic at start, if the stream is missing and the server is not \
         headless.",
    ),
    setting(
        "ksql.logging.processing.stream.name",
        Server,
        Some("KSQL_PROCESSING_LOG"),
        sets!(processing_log.stream, parse),
        "The name of the stream over the processing log's topic.",
    ),
    setting(
        "ksql.logging.processing.rows.include",
        Server,
        Some("false"),
        sets!(processing_log.includes_rows, boolean),
        "Puts the bad record itself in each entry.",
    ),
];

fn topic(text: &str) -> Result<Option<String>, String> {
    let Some(name) = optional::<String>(text)? else { return Ok(None) };
    freshet_log::check_topic_name(&name).map_err(|error| error.to_string())?;
    if name.starts_with(crate::INTERNAL_PREFIX) {
        Err("that topic is Freshet's own".to_owned())
    } else {
        Ok(Some(name))
    }
}
