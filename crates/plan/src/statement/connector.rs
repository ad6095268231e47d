//! Built-in connectors, which the catalog holds. Kafka Connect keeps its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_sql::{ConnectorKind, CreateConnector, Error, Ident, Literal, Result};
use serde::{Deserialize, Serialize};

use crate::{Change, Outcome, Planner, TopicRequest};

/// The command topic stores this type: add, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuiltInConnector {
    pub name: String,
    pub kind: ConnectorKind,
    pub config: BTreeMap<String, String>,
    /// Random, so that it never resumes from the position of an earlier connector with its name.
    pub tag: String,
}

/// The settings of any connector, as text.
pub fn connector_config(create: &CreateConnector) -> Result<BTreeMap<String, String>> {
    let mut config = BTreeMap::new();
    for property in &create.properties {
        let Ident { name, span } = &property.name;
        let value = match &property.value {
            Literal::Null => return Err(Error::at(*span, format!("'{name}' cannot be NULL")).hint("leave it out")),
            Literal::String(text) => text.clone(),
            Literal::Boolean(holds) => holds.to_string(),
            number => number.to_string(),
        };
        if config.insert(name.clone(), value).is_some() {
            return Err(Error::at(*span, format!("'{name}' is given twice")));
        }
    }
    Ok(config)
}

/// The engine has checked the settings. A source's topic is created, so that a stream can be declared on it at once.
pub(crate) fn create_connector(planner: &Planner, create: &CreateConnector) -> Result<Outcome> {
    let (Ident { name, span }, config) = (&create.name, connector_config(create)?);
    match planner.catalog.find_connector(name) {
        Some(_) if create.if_not_exists => return Ok(Outcome::new(format!("Connector {name} already exists"), [])),
        Some(_) => return Err(Error::at(*span, format!("the connector {name} exists already"))),
        None => {}
    }
    let writes_same_file = |other: &&Arc<BuiltInConnector>| {
        [other.kind, create.kind] == [ConnectorKind::Sink; 2] && other.config.get("file") == config.get("file")
    };
    if let Some(other) = planner.catalog.connectors().find(writes_same_file) {
        return Err(Error::at(*span, format!("the connector {} writes that file already", other.name)));
    }
    for topic in config.get("topics").into_iter().flat_map(|topics| topics.split(',')).map(str::trim) {
        (planner.topics)(topic)?.ok_or_else(|| Error::at(*span, format!("the topic {topic} does not exist")))?;
    }
    let mut create_topic = None;
    if let Some(topic) = config.get("topic") {
        let wanted = config.get("partitions").and_then(|count| count.parse().ok());
        match (planner.topics)(topic)?.map(|size| size.partitions) {
            Some(count) if wanted.is_some_and(|wanted| wanted != count) => {
                return Err(Error::at(*span, format!("the topic {topic} exists already, with 'partitions' = {count}")));
            }
            Some(_) => {}
            None => {
                let (name, partitions) = (topic.clone(), wanted.unwrap_or(1));
                create_topic = Some(TopicRequest { name, partitions, replicas: None, settings: BTreeMap::new() });
            }
        }
    }
    let tag = uuid::Uuid::new_v4().simple().to_string()[..8].to_owned();
    let connector = Arc::new(BuiltInConnector { name: name.clone(), kind: create.kind, config, tag });
    Ok(Outcome { create_topic, ..Outcome::new(format!("Created connector {name}"), [Change::PutConnector(connector)]) })
}

pub(crate) fn drop_connector(planner: &Planner, Ident { name, span }: &Ident, if_exists: bool) -> Result<Outcome> {
    match planner.catalog.find_connector(name) {
        Some(_) => Ok(Outcome::new(format!("Dropped connector {name}"), [Change::RemoveConnector(name.clone())])),
        None if if_exists => Ok(Outcome::new(format!("Connector '{name}' does not exist."), [])),
        None => Err(Error::at(*span, format!("there is no connector named {name}"))),
    }
}
