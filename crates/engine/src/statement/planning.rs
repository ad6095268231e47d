//! Plans against a catalog, and changes nothing. The planner does no I/O, so this looks up topics for it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use freshet_log::Log;
use freshet_plan::{Catalog, Outcome, Planner, RowLiteral, TopicSize};
use freshet_settings::{INTERNAL_PREFIX, Settings};
use freshet_sql::Statement;

use super::RowChange;
use crate::{Refusal, Result};

pub(crate) struct Planning<'a> {
    /// With none, the assumed topics are all that there are.
    pub log: Option<&'a dyn Log>,
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    /// Taken as created, or deleted, whatever the log says.
    pub assumed_topics: Option<&'a BTreeMap<String, Option<TopicSize>>>,
}

impl<'a> Planning<'a> {
    pub fn new(log: &'a dyn Log, catalog: &'a Catalog, settings: &'a Settings) -> Planning<'a> {
        Planning { log: Some(log), catalog, settings, assumed_topics: None }
    }

    /// What a statement would change in the catalog, and which topic it would create or delete.
    pub fn command(&self, statement: &Statement, text: &str) -> Result<Outcome, Refusal> {
        let outcome = self.run(|planner| planner.change(statement, text))?;
        self.settings.topics.check_outcome(&outcome)?;
        Ok(outcome)
    }

    /// The rows that an `INSERT` would write, or the key that a `DELETE` would.
    pub fn rows(&self, change: RowChange) -> Result<Vec<RowLiteral>, Refusal> {
        let rules = &self.settings.topics;
        self.run(|planner| match change {
            RowChange::Insert(rows) => {
                rules.check_insert(&planner.writable_source(&rows[0].target)?.topic)?;
                rows.iter().map(|row| planner.row_literal(row)).collect()
            }
            RowChange::Delete { table, condition } => {
                let row = planner.row_literal(&planner.deleted_key(table, condition)?)?;
                rules.check_insert(&row.source.topic).map(|()| vec![row])
            }
        })
    }

    pub fn run<T>(&self, plan: impl FnOnce(&Planner) -> freshet_sql::Result<T>) -> Result<T, Refusal> {
        let log_failure = RefCell::new(None);
        let topics = |name: &str| {
            freshet_log::check_topic_name(name).map_err(|error| freshet_sql::Error::new(error.to_string()))?;
            // A statement could otherwise write into, or delete, a command topic or a changelog.
            if name.starts_with(INTERNAL_PREFIX) {
                let message = format!("the topic {name} is Freshet's own, so no stream or table can use it");
                return Err(freshet_sql::Error::new(message));
            }
            if let Some(&size) = self.assumed_topics.and_then(|topics| topics.get(name)) {
                return Ok(size);
            }
            let Some(log) = self.log else { return Ok(None) };
            let topic = log.describe_topic(name).map_err(|error| {
                log_failure.replace(Some(error));
                freshet_sql::Error::new("the log failed")
            })?;
            Ok(topic.map(|topic| TopicSize { partitions: topic.partitions, replicas: topic.replicas }))
        };
        let planned = plan(&Planner { catalog: self.catalog, topics: &topics, defaults: &self.settings.defaults });
        planned.map_err(|error| log_failure.take().map_or(error.into(), Refusal::from))
    }
}
