//! What stands in for Kafka and Schema Registry.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_engine::{Draft, DraftRegistry, Error, Result};
use freshet_formats::registry::{Registry, RegistryClient, Schema, SchemaId};
use freshet_formats::{FormatError, Formats};
use freshet_plan::TopicSize;
use freshet_settings::Settings;
use freshet_sql::{Literal, Property, Statement};
use parking_lot::Mutex;

/// With several partitions, since more can differ then.
const UNKNOWN_SIZE: TopicSize = TopicSize { partitions: 2, replicas: 1 };

/// Where the columns that a statement does not list come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schemas {
    Unknown,
    /// The one that the settings name. Nothing is registered there.
    FromRegistry,
}

/// A registry that is empty, and remembers what it was last asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct MissingSchemas(Arc<Mutex<Option<String>>>);

/// A topic's size is a guess until a statement gives it.
#[derive(Default)]
pub(crate) struct AssumedTopics {
    with_partitions: BTreeSet<String>,
    with_replicas: BTreeSet<String>,
}

impl Schemas {
    pub(crate) fn open(self, settings: &Settings) -> Result<(Formats, MissingSchemas)> {
        let (missing, has_url) = (MissingSchemas::default(), !settings.registry.urls.is_empty());
        let formats = match self {
            Schemas::FromRegistry if has_url => Formats::new(RegistryClient::new(&settings.registry)?),
            Schemas::FromRegistry => return Err(Error::invalid("reading schemas needs ksql.schema.registry.url")),
            Schemas::Unknown if settings.bootstrap_servers.is_some() && !has_url => Formats::without_registry(),
            Schemas::Unknown => Formats::new(missing.clone()),
        };
        Ok((DraftRegistry::over(&formats), missing))
    }
}

impl MissingSchemas {
    pub fn take(&self) -> Option<String> {
        self.0.lock().take()
    }
}

impl Registry for MissingSchemas {
    fn schema(&self, id: SchemaId) -> Result<Option<Schema>, FormatError> {
        *self.0.lock() = Some(format!("the schema with id {id}"));
        Ok(None)
    }

    fn version(&self, subject: &str, _: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError> {
        *self.0.lock() = Some(format!("the subject {subject}"));
        Ok(None)
    }

    fn register(&self, subject: &str, _: &Schema, _: Option<SchemaId>) -> Result<SchemaId, FormatError> {
        Err(FormatError::Unavailable(format!("a check does not register {subject}")))
    }

    fn delete_subject(&self, subject: &str) -> Result<(), FormatError> {
        Err(FormatError::Unavailable(format!("a check does not delete {subject}")))
    }
}

impl AssumedTopics {
    /// Makes the draft's topics what `statement` expects, as far as no earlier one says otherwise. Returns a topic
    /// that must exist beforehand.
    pub fn assume(&mut self, statement: &Statement, draft: &mut Draft) -> Option<String> {
        let (topic, properties) = match statement {
            Statement::CreateSource(create) => (property(&create.properties, "KAFKA_TOPIC")?, &create.properties[..]),
            Statement::CreateAs(create) => {
                let replaced = || Some(draft.catalog.find_source(&create.name.name)?.topic.clone());
                let topic = property(&create.properties, "KAFKA_TOPIC").or_else(replaced);
                (topic.unwrap_or_else(|| create.name.name.clone()), &create.properties[..])
            }
            Statement::Print(print) => (print.topic.clone(), &[][..]),
            _ => return None,
        };
        let partitions = property(properties, "PARTITIONS").and_then(|count| count.trim().parse().ok());
        let replicas = property(properties, "REPLICAS").and_then(|count| count.trim().parse().ok());
        let creates_it = partitions.is_some() || matches!(statement, Statement::CreateAs(_));
        let must_exist = !creates_it && !draft.topics.contains_key(&topic);
        if must_exist {
            draft.topics.insert(topic.clone(), Some(UNKNOWN_SIZE));
        }
        let partitions = partitions.filter(|_| self.with_partitions.insert(topic.clone()));
        let replicas = replicas.filter(|_| self.with_replicas.insert(topic.clone()));
        if let Some(Some(size)) = draft.topics.get_mut(&topic) {
            size.partitions = partitions.unwrap_or(size.partitions);
            size.replicas = replicas.unwrap_or(size.replicas);
        }
        must_exist.then_some(topic)
    }
}

pub(crate) fn property(properties: &[Property], name: &str) -> Option<String> {
    match &properties.iter().find(|property| property.name.name.eq_ignore_ascii_case(name))?.value {
        Literal::Null => None,
        Literal::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
