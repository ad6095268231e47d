//! What the command topic says so far. It is a fold over the commands, with no I/O, and so the same on every server.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_plan::{BuiltInConnector, Catalog, Change, PersistentQuery, Source};
use freshet_settings::Settings;
use freshet_types::{Offset, QueryId};

use super::{Command, Effect, Launch, command_id, put_query};

#[derive(Clone, Default)]
pub(crate) struct Service {
    pub catalog: Catalog,
    pub queries: BTreeMap<QueryId, Deployment>,
    /// By command id.
    pub outcomes: BTreeMap<String, Arc<CommandOutcome>>,
    /// The offset of the last command applied.
    pub sequence: Option<Offset>,
    /// Why no further command is applied or accepted.
    pub degraded: Option<String>,
    /// It has been terminated.
    pub has_ended: bool,
    /// Release 0.1.0 could read every command so far, and there is one.
    pub admits_older_release: bool,
    /// Of the queries file that made the catalog.
    pub file_digest: Option<String>,
    /// The queries that only earlier files had, oldest first. They keep their internal topics and offsets.
    pub retired: Vec<(Arc<PersistentQuery>, Launch)>,
    pub ended: Ended,
    /// The statements of a file whose end has not been read yet.
    next_file: Vec<Command>,
}

/// What statements have dropped. A crash may have kept their server from deleting it.
#[derive(Clone, Default)]
pub(crate) struct Ended {
    /// Oldest first, each with the name of its launch.
    pub queries: Vec<(Arc<PersistentQuery>, String)>,
    pub connectors: Vec<Arc<BuiltInConnector>>,
    /// By name, each topic to delete, with its id and its source. One that a later statement uses again is spared.
    pub topics: BTreeMap<String, (String, Arc<Source>)>,
}

pub(crate) struct CommandOutcome {
    pub message: String,
    /// The one that it started.
    pub query: Option<QueryId>,
}

/// How a query of the catalog is to be run.
#[derive(Clone, PartialEq)]
pub(crate) struct Deployment {
    pub launch: Launch,
    pub properties: BTreeMap<String, String>,
    /// The ids of the records that it goes on without.
    pub skipped: Vec<String>,
    /// The command that last put the query. A later one restarts it.
    revision: Offset,
}

impl Service {
    /// The service after the record at `offset`, which is an error if it could not be read.
    pub fn apply(mut self, offset: Offset, command: Result<Command, String>) -> Service {
        let command = match command {
            _ if self.degraded.is_some() => return self,
            Ok(command) => command,
            Err(cause) => {
                let why = format!("the command at offset {offset} of the command topic cannot be read: {cause}");
                return Service { degraded: Some(why), ..self };
            }
        };
        self.admits_older_release =
            command.is_readable_by_older_release() && (self.admits_older_release || self.sequence.is_none());
        match command.effect.clone() {
            _ if command.is_only_for_older_release() => {}
            Effect::AtOnce => self.apply_statement(offset, command),
            Effect::WithFile => self.next_file.push(command),
            Effect::EndsFile { digest } => {
                self.file_digest = Some(digest);
                self.apply_file(offset);
            }
            Effect::EndsService => {
                let why = "the service was terminated: POST /ksql/terminate deletes what is left of it";
                (self.has_ended, self.degraded) = (true, Some(why.to_owned()));
            }
        }
        Service { sequence: Some(offset), ..self }
    }

    fn apply_statement(&mut self, revision: Offset, command: Command) {
        let Command { statement, changes, properties, mut launch, message, deleted_topic_id, skip, .. } = command;
        let own_query = put_query(&changes).map(|query| query.id.clone());
        if let Some(id) = freshet_sql::parse_statement(&statement).ok().as_ref().and_then(command_id) {
            self.outcomes.insert(id, Arc::new(CommandOutcome { message, query: own_query.clone() }));
        }
        if let Some((id, records)) = skip {
            self.queries.entry(id).and_modify(|deployment| deployment.skipped.extend(records));
        }
        let last = changes.len().saturating_sub(1);
        for (position, change) in changes.into_iter().enumerate() {
            match &change {
                // It only follows its source, and keeps the settings that it was created with.
                Change::PutQuery(query) if own_query.as_ref() != Some(&query.id) => {
                    self.queries.entry(query.id.clone()).and_modify(|deployment| deployment.revision = revision);
                }
                Change::PutQuery(query) => {
                    let (kept, skipped) = self.queries.remove(&query.id).map(|it| (it.launch, it.skipped)).unzip();
                    if let Some(launch) = kept.or(launch.take()) {
                        let (properties, skipped) = (properties.clone(), skipped.unwrap_or_default());
                        self.queries.insert(query.id.clone(), Deployment { launch, properties, skipped, revision });
                    }
                }
                Change::RemoveQuery(id) => {
                    let ended = self.catalog.find_query(id).cloned().zip(self.queries.remove(id));
                    self.ended.queries.extend(ended.map(|(query, deployment)| (query, deployment.launch.name)));
                }
                // Those before it go by CASCADE, and keep their topics.
                Change::RemoveSource(name) if position == last => {
                    let deleted = deleted_topic_id.clone().zip(self.catalog.find_source(name).cloned());
                    self.ended.topics.extend(deleted.map(|(id, source)| (source.topic.clone(), (id, source))));
                }
                Change::PutSource(source) => {
                    let used = source.dead_letter_topic.iter().chain([&source.topic]);
                    used.for_each(|topic| drop(self.ended.topics.remove(topic)));
                }
                Change::PutConnector(connector) => {
                    let lists = ["topic", "topics"].into_iter().filter_map(|name| connector.config.get(name));
                    lists
                        .flat_map(|list| list.split(','))
                        .for_each(|topic| drop(self.ended.topics.remove(topic.trim())));
                }
                Change::RemoveConnector(name) => {
                    self.ended.connectors.extend(self.catalog.find_connector(name).cloned())
                }
                _ => {}
            }
            self.catalog.apply(change);
        }
    }

    /// A query is known by its launch, since its id follows its place in the file.
    fn apply_file(&mut self, offset: Offset) {
        let (catalog, queries) = (std::mem::take(&mut self.catalog), std::mem::take(&mut self.queries));
        self.outcomes.clear();
        std::mem::take(&mut self.next_file).into_iter().for_each(|command| self.apply_statement(offset, command));
        let gone = catalog.connectors().filter(|old| self.catalog.find_connector(&old.name) != Some(old));
        self.ended.connectors.extend(gone.cloned());
        self.retired.retain(|(_, launch)| self.queries.values().all(|new| new.launch.name != launch.name));
        for (query, old) in catalog.queries().filter_map(|query| Some((query, queries.get(&query.id)?))) {
            let is_same = self.catalog.find_query(&query.id).is_some_and(|new| new.plan == query.plan);
            match self.queries.iter_mut().find(|(_, new)| new.launch.name == old.launch.name) {
                Some((id, new)) if is_same && *id == query.id && new.properties == old.properties => {
                    new.revision = old.revision
                }
                Some(_) => {}
                None => self.retired.push((query.clone(), old.launch.clone())),
            }
        }
    }

    /// Each query of the catalog, with how it is run.
    pub fn deployed(&self) -> impl Iterator<Item = (&Arc<PersistentQuery>, &Deployment)> {
        self.catalog.queries().filter_map(|query| Some((query, self.queries.get(&query.id)?)))
    }

    /// Whether the query runs as it would if a request with these settings had put it.
    pub fn is_tuned_by(&self, id: &QueryId, properties: &BTreeMap<String, String>, server: &Settings) -> bool {
        self.queries.get(id).is_some_and(|deployment| server.tune_alike(&deployment.properties, properties))
    }

    pub fn has_launch(&self, name: &str) -> bool {
        self.queries.values().any(|deployment| deployment.launch.name == name)
    }

    /// As clients know it: -1 before the first command.
    pub fn sequence_number(&self) -> i64 {
        self.sequence.map_or(-1, |offset| offset.0)
    }
}
