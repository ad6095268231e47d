//! What the command topic says so far. It is a fold over the commands, with no I/O, and so the same on every server.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_log::TopicPartition;
use freshet_plan::{BuiltInConnector, Catalog, Change, PersistentQuery, Source};
use freshet_runtime::{Replacement, Seek};
use freshet_settings::Settings;
use freshet_types::{Offset, QueryId};

use super::{Command, Effect, Launch, command_id, put_query};

#[derive(Clone, Default)]
pub(crate) struct Service {
    pub catalog: Catalog,
    pub queries: BTreeMap<QueryId, Deployment>,
    /// For each of the catalog's next versions.
    pub next_versions: BTreeMap<QueryId, Deployment>,
    /// The versions that the catalog no longer has, and that run until their swap, by the names of their launches.
    pub outgoing: BTreeMap<String, (Arc<PersistentQuery>, Deployment)>,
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

/// One version of a query, which runs under the name of its launch.
pub(crate) struct Version<'s> {
    pub query: &'s Arc<PersistentQuery>,
    pub deployment: &'s Deployment,
    pub is_paused: bool,
    /// Its swap is still to come, as far as the commands say.
    pub is_silent: bool,
}

/// How a query of the catalog is to be run.
#[derive(Clone, PartialEq)]
pub(crate) struct Deployment {
    pub launch: Launch,
    pub properties: BTreeMap<String, String>,
    /// The ids of the records that it goes on without.
    pub skipped: Vec<String>,
    pub seeks: Vec<Seek>,
    /// The command that last put the query. A later one restarts it.
    revision: Offset,
}

impl Deployment {
    fn new(launch: Launch) -> Deployment {
        let (properties, skipped, seeks, revision) = Default::default();
        Deployment { launch, properties, skipped, seeks, revision }
    }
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
        self.end_orphaned_versions();
        Service { sequence: Some(offset), ..self }
    }

    fn apply_statement(&mut self, revision: Offset, command: Command) {
        let Command {
            statement, changes, properties, mut launch, message, deleted_topic_id, skip, seek, replaced, ..
        } = command;
        let own_query = put_query(&changes).map(|query| query.id.clone());
        if let Some(id) = freshet_sql::parse_statement(&statement).ok().as_ref().and_then(command_id) {
            self.outcomes.insert(id, Arc::new(CommandOutcome { message, query: own_query.clone() }));
        }
        if let Some((id, records)) = skip {
            let outgoing =
                self.outgoing.values_mut().filter(|(query, _)| query.id == id).map(|(_, deployment)| deployment);
            let all = self.queries.get_mut(&id).into_iter().chain(self.next_versions.get_mut(&id)).chain(outgoing);
            all.for_each(|deployment| deployment.skipped.extend(records.clone()));
        }
        if let Some((id, offsets)) = seek {
            let seek = offsets.into_iter().map(|(topic, number, offset)| (TopicPartition::new(topic, number), offset));
            self.queries.entry(id).and_modify(|deployment| deployment.seeks.push(seek.collect()));
        }
        self.ended.queries.extend(replaced.and_then(|name| Some((self.outgoing.remove(&name)?.0, name))));
        let last = changes.len().saturating_sub(1);
        for (position, change) in changes.into_iter().enumerate() {
            match &change {
                // It only follows its source, and keeps the settings that it was created with.
                Change::PutQuery(query) if own_query.as_ref() != Some(&query.id) => {
                    self.queries.entry(query.id.clone()).and_modify(|deployment| deployment.revision = revision);
                }
                Change::PutQuery(query) => {
                    let deployment = self.queries.remove(&query.id).or_else(|| launch.take().map(Deployment::new));
                    let put = deployment.map(|it| Deployment { properties: properties.clone(), revision, ..it });
                    self.queries.extend(put.map(|deployment| (query.id.clone(), deployment)));
                }
                Change::PutNextVersion(query) if position > 0 => {
                    self.next_versions.entry(query.id.clone()).and_modify(|deployment| deployment.revision = revision);
                }
                Change::PutNextVersion(query) => {
                    self.end_next_version(&query.id);
                    // It would stop at the same records.
                    let skipped = self.queries.get(&query.id).map(|it| it.skipped.clone()).unwrap_or_default();
                    let properties = properties.clone();
                    let put =
                        launch.take().map(|it| Deployment { properties, skipped, revision, ..Deployment::new(it) });
                    self.next_versions.extend(put.map(|deployment| (query.id.clone(), deployment)));
                }
                Change::RemoveNextVersion(id) => self.end_next_version(id),
                Change::SwapVersions(id) => {
                    let old = self.next_versions.remove(id).and_then(|next| self.queries.insert(id.clone(), next));
                    let outgoing = self.catalog.find_query(id).cloned().zip(old);
                    self.outgoing.extend(outgoing.map(|old| (old.1.launch.name.clone(), old)));
                }
                Change::RemoveQuery(id) => {
                    self.end_next_version(id);
                    let ended = self.catalog.find_query(id).cloned().zip(self.queries.remove(id));
                    self.ended.queries.extend(ended.map(|(query, deployment)| (query, deployment.launch.name)));
                }
                // Those before it go by CASCADE, and keep their topics.
                Change::RemoveSource(name) if position == last => {
                    let deleted = deleted_topic_id.clone().zip(self.catalog.find_source(name).cloned());
                    self.ended.topics.extend(deleted.map(|(id, source)| (source.topic.clone(), (id, source))));
                }
                _ if let Some(source) = change.defined_source() => {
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

    fn end_next_version(&mut self, id: &QueryId) {
        let ended = self.catalog.next_version(id).cloned().zip(self.next_versions.remove(id));
        self.ended.queries.extend(ended.map(|(query, deployment)| (query, deployment.launch.name)));
    }

    /// An old version ends with the query that was to replace it.
    fn end_orphaned_versions(&mut self) {
        let is_awaited = |name: &String| self.queries.values().any(|it| it.launch.replaces.as_ref() == Some(name));
        let orphaned = self.outgoing.extract_if(.., |name, _| !is_awaited(name));
        self.ended.queries.extend(orphaned.map(|(name, (query, _))| (query, name)));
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
            let is_replaced = self.queries.values().any(|new| new.launch.replaces.as_ref() == Some(&old.launch.name));
            match self.queries.iter_mut().find(|(_, new)| new.launch.name == old.launch.name) {
                Some((id, new)) if is_same && *id == query.id && new.properties == old.properties => {
                    new.revision = old.revision
                }
                Some(_) => {}
                None if is_replaced => {
                    drop(self.outgoing.insert(old.launch.name.clone(), (query.clone(), old.clone())))
                }
                None => self.retired.push((query.clone(), old.launch.clone())),
            }
        }
    }

    /// Each query of the catalog, with how it is run.
    pub fn deployed(&self) -> impl Iterator<Item = (&Arc<PersistentQuery>, &Deployment)> {
        self.catalog.queries().filter_map(|query| Some((query, self.queries.get(&query.id)?)))
    }

    /// The version that a backfill is building for a query.
    pub fn next_version(&self, id: &QueryId) -> Option<(&Arc<PersistentQuery>, &Deployment)> {
        self.catalog.next_version(id).zip(self.next_versions.get(id))
    }

    /// All that is to run: the queries, their next versions, and those on their way out.
    pub fn versions(&self) -> impl Iterator<Item = Version<'_>> {
        fn version<'s>((query, deployment): (&'s Arc<PersistentQuery>, &'s Deployment)) -> Version<'s> {
            Version { query, deployment, is_paused: query.paused, is_silent: false }
        }
        let current = self
            .deployed()
            .map(version)
            .map(|it| Version { is_silent: self.predecessor(it.deployment).is_some(), ..it });
        let next = self.catalog.next_versions().filter_map(|query| self.next_version(&query.id));
        let outgoing = self.deployed().filter_map(move |(query, deployment)| {
            let (old, deployment) = self.predecessor(deployment)?;
            Some(Version { is_paused: query.paused, ..version((old, deployment)) })
        });
        current.chain(next.map(version).map(|it| Version { is_silent: true, ..it })).chain(outgoing)
    }

    pub fn replacements(&self) -> Vec<Replacement> {
        let replacement = |Version { query, deployment: Deployment { launch, .. }, is_paused, .. }: Version| {
            let is_final = !is_paused && !self.next_versions.contains_key(&query.id);
            Some(Replacement { old: launch.replaces.clone()?, new: launch.name.clone(), is_final })
        };
        self.versions().filter(|version| version.is_silent).filter_map(replacement).collect()
    }

    /// The version that still runs in the place of a query of the catalog.
    pub fn predecessor(&self, deployment: &Deployment) -> Option<&(Arc<PersistentQuery>, Deployment)> {
        self.outgoing.get(deployment.launch.replaces.as_ref()?)
    }

    /// Whether the query runs as it would if a request with these settings had put it.
    pub fn is_tuned_by(&self, id: &QueryId, properties: &BTreeMap<String, String>, server: &Settings) -> bool {
        self.next_versions
            .get(id)
            .or(self.queries.get(id))
            .is_some_and(|deployment| server.tune_alike(&deployment.properties, properties))
    }

    pub fn has_launch(&self, name: &str) -> bool {
        self.outgoing.contains_key(name)
            || self.queries.values().chain(self.next_versions.values()).any(|it| it.launch.name == name)
    }

    /// As clients know it: -1 before the first command.
    pub fn sequence_number(&self) -> i64 {
        self.sequence.map_or(-1, |offset| offset.0)
    }
}
