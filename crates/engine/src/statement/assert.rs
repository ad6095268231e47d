//! `ASSERT TOPIC` and `ASSERT SCHEMA`: wait for something to exist, or not to.

use std::time::{Duration, Instant};

use freshet_formats::registry::{Registry, SchemaId};
use freshet_formats::{FormatError, Formats};
use freshet_log::Log;
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{AssertSchema, AssertTopic, Literal, Property};
use freshet_types::Millis;

use crate::shutdown::Shutdown;
use crate::{Error, ErrorKind, Refusal, Reply, Result};

const RETRY: Duration = Duration::from_millis(50);
const MAX_VERSIONS: i32 = 10_000;
/// The request holds a thread for as long, even if its client goes.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Assertions<'a> {
    pub settings: &'a Settings,
    pub session: &'a Session,
    pub shutdown: &'a Shutdown,
}

impl Assertions<'_> {
    pub fn topic(&self, assert: &AssertTopic, log: &dyn Log) -> Result<Reply, Refusal> {
        let AssertTopic { topic, exists, properties, timeout } = assert;
        freshet_log::check_topic_name(topic)?;
        let default = self.session.settings(self.settings)?.assert_topic_timeout;
        self.wait_for(*timeout, default, || {
            Ok(match (log.describe_topic(topic)?, exists) {
                (None, false) => None,
                (None, true) => Some(format!("the topic {topic} does not exist")),
                (Some(_), false) => Some(format!("the topic {topic} exists")),
                (Some(found), true) => properties.iter().find_map(|Property { name, value, .. }| {
                    let actual = match name.name.to_uppercase().as_str() {
                        "PARTITIONS" => found.partitions,
                        "REPLICAS" => found.replicas.into(),
                        _ => return Some(format!("only PARTITIONS and REPLICAS can be asserted, and not {name}")),
                    };
                    let agrees = match value {
                        Literal::String(text) => text.parse() == Ok(actual),
                        other => i32::try_from(actual).is_ok_and(|actual| *other == Literal::Int(actual)),
                    };
                    (!agrees).then(|| format!("the topic {topic} has {name}={actual}, not {value}"))
                }),
            })
        })?;
        Ok(Reply::TopicAsserted { topic: topic.clone(), exists: *exists })
    }

    pub fn schema(&self, assert: &AssertSchema, formats: &Formats) -> Result<Reply, Refusal> {
        let AssertSchema { subject, id, exists, timeout } = assert;
        let named = [subject.as_ref().map(|subject| format!("subject {subject}")), id.map(|id| format!("id {id}"))];
        let named = named.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        if named.is_empty() {
            return Err(Error::invalid("ASSERT SCHEMA needs a SUBJECT, an ID, or both").into());
        }
        let registry = formats.registry().map_err(Error::invalid)?;
        let default = self.session.settings(self.settings)?.assert_schema_timeout;
        self.wait_for(*timeout, default, || {
            let found = has_schema(registry, subject.as_deref(), *id);
            let found = found.map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
            Ok((found != *exists).then(|| format!("there is {} schema with {named}", if found { "a" } else { "no" })))
        })?;
        Ok(Reply::SchemaAsserted { subject: subject.clone(), id: *id, exists: *exists })
    }

    /// Asks `objection` again until it has none.
    fn wait_for(
        &self,
        timeout: Option<Millis>,
        default: Duration,
        objection: impl Fn() -> Result<Option<String>>,
    ) -> Result<()> {
        let timeout = timeout.map_or(default, |millis| Duration::from_millis(millis.0.try_into().unwrap_or(0)));
        if timeout > MAX_TIMEOUT {
            return Err(Error::invalid("an ASSERT can wait for an hour at most"));
        }
        let began = Instant::now();
        while let Some(objection) = objection()? {
            self.shutdown.check()?;
            let left = timeout.checked_sub(began.elapsed());
            std::thread::sleep(left.ok_or_else(|| Error::new(ErrorKind::AssertionFailed, objection))?.min(RETRY));
        }
        Ok(())
    }
}

fn has_schema(registry: &dyn Registry, subject: Option<&str>, id: Option<u64>) -> Result<bool, FormatError> {
    let Ok(wanted) = id.map(|id| id.try_into().map(SchemaId)).transpose() else { return Ok(false) };
    let Some(subject) = subject else { return wanted.map_or(Ok(false), |id| Ok(registry.schema(id)?.is_some())) };
    let Some((latest, _)) = registry.version(subject, None)? else { return Ok(false) };
    if wanted.is_none_or(|id| id == latest) {
        return Ok(true);
    }
    // A deleted version leaves a gap in the numbers.
    for number in 1..=MAX_VERSIONS {
        match registry.version(subject, Some(number))? {
            Some((id, _)) if Some(id) == wanted => return Ok(true),
            Some((id, _)) if id == latest => break,
            _ => {}
        }
    }
    Ok(false)
}
