//! What the command topic says so far, and the queries that run here because of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_plan::{Catalog, Change, PersistentQuery};
use freshet_runtime::{QuerySpec, RunningQuery, Runtime, Stopping};
use freshet_types::{Offset, QueryId};

use crate::Settings;
use crate::change::put_query;
use crate::command::{Command, Effect, Launch};
use crate::command_state::command_id;

/// A snapshot: readers hold one while the next is being built.
#[derive(Clone, Default)]
pub(crate) struct Service {
    pub catalog: Catalog,
    pub queries: BTreeMap<QueryId, Instance>,
    /// By command id.
    pub outcomes: BTreeMap<String, Arc<CommandOutcome>>,
    /// The offset of the last command applied.
    pub sequence: Option<Offset>,
    /// Why no further command is applied or accepted.
    pub degraded: Option<String>,
    /// It has been terminated.
    pub has_ended: bool,
    /// No query starts while this is set.
    pub is_on_hold: bool,
    /// Of the queries file that made the catalog.
    pub file_digest: Option<String>,
    /// The queries that only earlier files had, oldest first. They keep their internal topics and offsets.
    pub retired: Vec<(Arc<PersistentQuery>, Launch)>,
    /// The statements of a file whose end has not been read yet.
    next_file: Vec<Command>,
}

pub(crate) struct CommandOutcome {
    pub message: String,
    /// The one that it started.
    pub query: Option<QueryId>,
}

#[derive(Clone)]
pub(crate) struct Instance {
    pub launch: Launch,
    pub properties: BTreeMap<String, String>,
    /// `None` until it is started. An error when its stored plan cannot run.
    pub running: Option<Result<Arc<RunningQuery>, String>>,
}

impl Instance {
    pub fn running(&self) -> Option<&Arc<RunningQuery>> {
        self.running.as_ref()?.as_ref().ok()
    }

    fn end(&self, runtime: &Runtime) {
        if let Some(running) = self.running() {
            running.stop(Stopping::LeavingGroup);
            remove_state(runtime, |name| name == self.launch.name);
        }
    }
}

impl Service {
    /// Applies commands, and stops the queries that they end or replace.
    pub fn apply(&mut self, entries: Vec<(Offset, Result<Command, String>)>, runtime: &Runtime) {
        for (offset, command) in entries {
            match command {
                _ if self.degraded.is_some() => return,
                Ok(command) => {
                    match command.effect.clone() {
                        Effect::AtOnce => self.apply_command(command, runtime),
                        Effect::WithFile => self.next_file.push(command),
                        Effect::EndsFile { digest } => {
                            self.file_digest = Some(digest);
                            self.apply_file(runtime);
                        }
                        Effect::EndsService => {
                            let why = "the service was terminated: POST /ksql/terminate deletes what is left of it";
                            (self.has_ended, self.degraded) = (true, Some(why.to_owned()));
                        }
                    }
                    self.sequence = Some(offset);
                }
                Err(cause) => {
                    let why = format!("the command at offset {offset} of the command topic cannot be read: {cause}");
                    tracing::error!(
                        "{why}; this server goes on with the statements before it, and accepts no new ones"
                    );
                    self.degraded = Some(why);
                }
            }
        }
    }

    fn note_outcome(&mut self, Command { statement, changes, message, .. }: &Command) {
        if let Some(id) = freshet_sql::parse_statement(statement).ok().as_ref().and_then(command_id) {
            let outcome =
                CommandOutcome { message: message.clone(), query: put_query(changes).map(|query| query.id.clone()) };
            self.outcomes.insert(id, Arc::new(outcome));
        }
    }

    /// A query is known by its launch, since its id follows its place in the file.
    fn apply_file(&mut self, runtime: &Runtime) {
        let (catalog, queries) = (std::mem::take(&mut self.catalog), std::mem::take(&mut self.queries));
        self.outcomes.clear();
        std::mem::take(&mut self.next_file).into_iter().for_each(|command| self.apply_command(command, runtime));
        self.retired.retain(|(_, launch)| self.queries.values().all(|instance| instance.launch.name != launch.name));
        for (query, old) in catalog.queries().filter_map(|query| Some((query, queries.get(&query.id)?))) {
            let is_same = self.catalog.find_query(&query.id).is_some_and(|new| new.plan == query.plan);
            match self.queries.iter_mut().find(|(_, new)| new.launch.name == old.launch.name) {
                Some((id, new)) if is_same && *id == query.id && new.properties == old.properties => {
                    new.running.clone_from(&old.running)
                }
                Some(_) => old.running().iter().for_each(|running| running.stop(Stopping::ForReplacement)),
                None => {
                    old.end(runtime);
                    self.retired.push((query.clone(), old.launch.clone()));
                }
            }
        }
    }

    fn apply_command(&mut self, command: Command, runtime: &Runtime) {
        self.note_outcome(&command);
        let Command { changes, properties, mut launch, .. } = command;
        for change in changes {
            match &change {
                Change::PutQuery(query) => {
                    let replaced = self.queries.remove(&query.id);
                    replaced.iter().filter_map(Instance::running).for_each(|old| old.stop(Stopping::ForReplacement));
                    if let Some(launch) = replaced.map(|replaced| replaced.launch).or(launch.take()) {
                        self.queries.insert(
                            query.id.clone(),
                            Instance { launch, properties: properties.clone(), running: None },
                        );
                    }
                }
                Change::RemoveQuery(id) => self.queries.remove(id).iter().for_each(|removed| removed.end(runtime)),
                _ => {}
            }
            self.catalog.apply(change);
        }
    }

    /// As clients know it: -1 before the first command.
    pub fn sequence_number(&self) -> i64 {
        self.sequence.map_or(-1, |offset| offset.0)
    }

    pub fn may_run(&self) -> bool {
        !self.is_on_hold && !self.has_ended
    }

    /// Starts the queries that are not running yet, and pauses or resumes the others as the catalog says.
    pub fn start_queries(&mut self, runtime: &Runtime, settings: &Settings) {
        let may_run = self.may_run();
        for query in self.catalog.queries().filter(|_| may_run) {
            let Some(instance) = self.queries.get_mut(&query.id) else { continue };
            match &instance.running {
                None => instance.running = Some(start(query, instance, runtime, settings)),
                Some(running) => running.iter().for_each(|running| running.set_paused(query.paused)),
            }
        }
    }

    /// Deletes state left by push queries, and by queries that ended while this server was down.
    pub fn remove_orphaned_state(&self, runtime: &Runtime) {
        if self.degraded.is_none() {
            let is_used = |name: &str| self.queries.values().any(|instance| instance.launch.name == name);
            remove_state(runtime, |name| !is_used(name) && !runtime.holds_global_table(name));
        }
    }
}

fn start(
    query: &PersistentQuery,
    instance: &Instance,
    runtime: &Runtime,
    settings: &Settings,
) -> Result<Arc<RunningQuery>, String> {
    let Launch { name, start_offsets } = instance.launch.clone();
    let started = settings.for_request(&instance.properties).map_err(|error| error.message).and_then(|settings| {
        let spec =
            QuerySpec { id: query.id.clone(), name, plan: query.plan.clone(), start_offsets, tuning: settings.tuning };
        runtime.start(spec, query.paused).map_err(|error| error.to_string())
    });
    started.map(Arc::new).inspect_err(|error| tracing::error!(query = ?query.id.0, "cannot start: {error}"))
}

fn remove_state(runtime: &Runtime, remove: impl Fn(&str) -> bool) {
    if let Err(error) = runtime.services().remove_state(remove) {
        tracing::warn!("cannot delete the state of an ended query: {error}");
    }
}
