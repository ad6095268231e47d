//! A copy of a catalog that takes statements as a server would, but appends nothing and starts nothing. It checks a
//! script before its first statement runs, plans a queries file, and serves `freshet check`.

use std::collections::BTreeMap;

use freshet_formats::Formats;
use freshet_log::Log;
use freshet_plan::{Catalog, Outcome, Planner, TopicSize};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{Span, Statement};

use super::Planning;
use crate::topics::dead_letter_topics;
use crate::{Action, Parsed, Refusal, Result, schemas};

pub struct Draft<'e> {
    settings: &'e Settings,
    log: Option<&'e dyn Log>,
    formats: Formats,
    pub session: Session,
    pub catalog: Catalog,
    /// Taken as created, or deleted, whatever the log says.
    pub topics: BTreeMap<String, Option<TopicSize>>,
}

impl<'e> Draft<'e> {
    /// Of an empty service that has no log to ask. Schemas are registered with `formats`: see
    /// [`DraftRegistry`](crate::DraftRegistry).
    pub fn offline(settings: &'e Settings, formats: Formats) -> Draft<'e> {
        let (session, catalog, topics) = Default::default();
        Draft { settings, log: None, formats, session, catalog, topics }
    }

    /// Of an empty service, on the topics of `log`.
    pub fn new(settings: &'e Settings, formats: Formats, log: &'e dyn Log) -> Draft<'e> {
        Draft { log: Some(log), ..Draft::offline(settings, formats) }
    }

    /// Parses and takes the statement at `span`. For a command, returns its text and its outcome.
    pub fn take_at(&mut self, script: &str, span: Span) -> Result<Option<(String, Outcome)>> {
        let parsed = self.parse(script, span)?;
        let text = parsed.shown();
        let outcome = self.take(&parsed.statement, &text).map_err(|refusal| parsed.error(refusal))?;
        Ok(outcome.map(|outcome| (text, outcome)))
    }

    pub fn parse<'s>(&self, script: &'s str, span: Span) -> Result<Parsed<'s>> {
        Parsed::new(script, span, &self.session)?.with_module(&self.catalog, self.settings)
    }

    /// Plans a statement. If it is a command, the statements after it see what it would have changed.
    pub fn take(&mut self, statement: &Statement, text: &str) -> Result<Option<Outcome>, Refusal> {
        let action = Action::of(statement)?;
        if let Action::Define = action {
            return Ok(self.session.follow(statement, self.settings).map(|()| None)?);
        }
        let settings = self.settings()?;
        let planning = self.planning(&settings);
        let outcome = match action {
            Action::Command => Some(planning.command(statement, text)?),
            Action::Connector(change) if change.is_built_in(&self.catalog)? => Some(planning.command(statement, text)?),
            // It may name a push query, which no catalog has.
            Action::Terminate(_) => planning.command(statement, text).ok(),
            Action::Write(change) => planning.rows(change).map(|_| None)?,
            // Only a server, or Kafka Connect, can answer these.
            Action::Define | Action::Connector(_) | Action::Ask(_) => None,
        };
        outcome.iter().try_for_each(|outcome| self.assume(outcome))?;
        Ok(outcome)
    }

    fn assume(&mut self, outcome: &Outcome) -> Result<()> {
        schemas::register(&self.formats, &outcome.changes)?;
        outcome.changes.iter().for_each(|change| self.catalog.apply(change.clone()));
        self.topics.extend(outcome.delete_topic.clone().map(|topic| (topic, None)));
        for topic in dead_letter_topics(&outcome.changes) {
            if self.log.map(|log| log.describe_topic(topic)).transpose()?.flatten().is_none() {
                self.topics.entry(topic.clone()).or_insert(Some(TopicSize { partitions: 1, replicas: 1 }));
            }
        }
        if let Some(topic) = &outcome.create_topic {
            let size = TopicSize { partitions: topic.partitions, replicas: topic.replicas.unwrap_or(1) };
            self.topics.insert(topic.name.clone(), Some(size));
        }
        Ok(())
    }

    /// The server's, with what the session has `SET`.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.session.settings(self.settings)?.into_owned();
        settings.defaults.formats = self.formats.clone();
        Ok(settings)
    }

    pub fn with_planner<T>(&self, plan: impl FnOnce(&Planner) -> freshet_sql::Result<T>) -> Result<T, Refusal> {
        self.planning(&self.settings()?).run(plan)
    }

    fn planning<'a>(&'a self, settings: &'a Settings) -> Planning<'a> {
        Planning { log: self.log, catalog: &self.catalog, settings, assumed_topics: Some(&self.topics) }
    }
}
