//! Plans statements against a copy of the catalog, and touches nothing.

use std::collections::BTreeMap;

use freshet_formats::Formats;
use freshet_log::Log;
use freshet_plan::{Catalog, Change, Outcome, Planner, TopicSize};
use freshet_sql::{Span, Statement};

use crate::command_state::command_id;
use crate::error::Refusal;
use crate::planning::plan_on;
use crate::script::{Parsed, check_is_runnable};
use crate::{Engine, Result, Session, Settings, connectors, schemas};

pub(crate) struct Rehearsal<'e> {
    settings: &'e Settings,
    log: Option<&'e dyn Log>,
    formats: Formats,
    pub session: Session,
    pub catalog: Catalog,
    /// Taken as created, or deleted, whatever the log says.
    pub topics: BTreeMap<String, Option<TopicSize>>,
}

impl<'e> Rehearsal<'e> {
    pub fn new(engine: &'e Engine, catalog: Catalog, formats: Formats, session: Session) -> Rehearsal<'e> {
        Rehearsal { log: Some(engine.log()), session, catalog, ..Rehearsal::offline(engine.settings(), formats) }
    }

    /// For an empty service that has no log to ask.
    pub fn offline(settings: &'e Settings, formats: Formats) -> Rehearsal<'e> {
        let (session, catalog, topics) = Default::default();
        Rehearsal { settings, log: None, formats, session, catalog, topics }
    }

    /// The text and the outcome of a statement that is a command.
    pub fn check(&mut self, script: &str, span: Span) -> Result<Option<(String, Outcome)>> {
        let parsed = self.parse(script, span)?;
        let text = parsed.shown();
        let outcome = self.rehearse(&parsed.statement, &text).map_err(|refusal| parsed.error(refusal))?;
        Ok(outcome.map(|outcome| (text, outcome)))
    }

    pub fn parse<'s>(&self, script: &'s str, span: Span) -> Result<Parsed<'s>> {
        Parsed::new(script, span, &self.session)?.with_module(&self.catalog, self.settings)
    }

    /// The server's, with what the session has `SET`.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.settings.for_request(&self.session.properties)?.into_owned();
        settings.defaults.formats = self.formats.clone();
        Ok(settings)
    }

    pub fn with_planner<T>(&self, plan: impl FnOnce(&Planner) -> freshet_sql::Result<T>) -> Result<T, Refusal> {
        plan_on(self.log, &self.catalog, &self.settings()?, &self.topics, plan)
    }

    pub fn rehearse(&mut self, statement: &Statement, text: &str) -> Result<Option<Outcome>, Refusal> {
        check_is_runnable(statement)?;
        if self.session.change(statement, self.settings)? {
            return Ok(None);
        }
        let outcome = self.with_planner(|planner| match statement {
            Statement::InsertValues(row) => {
                planner.writable_source(&row.target).and_then(|_| planner.row_literal(row)).map(|_| None)
            }
            Statement::Delete { table, condition } => {
                planner.deleted_key(table, condition).and_then(|row| planner.row_literal(&row)).map(|_| None)
            }
            // It may name a push query, which no catalog has.
            Statement::Terminate(_) => Ok(planner.change(statement, text).ok()),
            // Kafka Connect checks its own when their turn comes.
            Statement::CreateConnector(_) | Statement::DropConnector { .. }
                if !connectors::is_built_in(statement, planner.catalog)? =>
            {
                Ok(None)
            }
            _ if command_id(statement).is_none() => Ok(None),
            _ => planner.change(statement, text).map(Some),
        })?;
        let Some(outcome) = outcome else { return Ok(None) };
        schemas::register(&self.formats, &outcome.changes)?;
        outcome.changes.iter().for_each(|change| self.catalog.apply(change.clone()));
        self.topics.extend(outcome.delete_topic.clone().map(|topic| (topic, None)));
        for change in &outcome.changes {
            if let Change::PutSource(source) = change
                && let Some(topic) = &source.dead_letter_topic
                && self.log.map(|log| log.describe_topic(topic)).transpose()?.flatten().is_none()
            {
                self.topics.entry(topic.clone()).or_insert(Some(TopicSize { partitions: 1, replicas: 1 }));
            }
        }
        if let Some(topic) = &outcome.create_topic {
            let size = TopicSize { partitions: topic.partitions, replicas: topic.replicas.unwrap_or(1) };
            self.topics.insert(topic.name.clone(), Some(size));
        }
        Ok(Some(outcome))
    }
}
