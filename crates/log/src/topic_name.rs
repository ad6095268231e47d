//! Kafka's rules for a new topic. The embedded log keeps them too, so that a script moves to Kafka unchanged.

use crate::{Error, NewTopic, Result};

pub fn check_topic_name(name: &str) -> Result<()> {
    let reason = match name.chars().find(|&c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-')) {
        Some(c) => format!("its name has {c:?}, and may have only ASCII letters, digits, '.', '_' and '-'"),
        None if matches!(name, "" | "." | "..") => "its name cannot be empty, '.' or '..'".into(),
        None if name.len() > 249 => "its name is longer than 249 characters".into(),
        None => return Ok(()),
    };
    Err(Error::InvalidTopic { topic: name.into(), reason })
}

pub(crate) fn check_new_topic(topic: &NewTopic, most_partitions: u32) -> Result<()> {
    check_topic_name(&topic.name)?;
    let reason = match topic.partitions {
        count if count == 0 || count > most_partitions => {
            format!("it can have from 1 to {most_partitions} partitions, not {count}")
        }
        _ if topic.replicas == Some(0) => "it needs at least one replica".into(),
        _ => return Ok(()),
    };
    Err(Error::InvalidTopic { topic: topic.name.clone(), reason })
}
