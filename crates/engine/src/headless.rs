//! Headless mode: a file holds every statement of the service.
//!
//! A file that differs from the stored one is planned against an empty catalog, and replaces it on every server in one
//! transaction. A query's id follows its place in the file, so its state and offsets go by what it writes instead.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_plan::{
    Catalog, Change, PersistentQuery, QueryKind, TopicRequest, asks_for_backfill, check_backfill, successor,
};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{FunctionBody, ModuleSource, Statement, parse_statement};
use freshet_types::QueryId;
use md5::{Digest, Md5};

use crate::commands::{Command, Effect, Launch, Proposal, Replica, Service, command_id, put_query};
use crate::{Draft, DraftRegistry, Error, Parsed, Result};

/// A file as it is planned.
struct Definition {
    commands: Vec<Command>,
    topics: Vec<TopicRequest>,
    queries: BTreeMap<QueryId, (Arc<PersistentQuery>, Descent)>,
}

/// What a query of the file has to do with an earlier one.
enum Descent {
    New,
    CarriesOn(Launch),
    Backfills(Arc<PersistentQuery>, Launch),
}

struct QueriesFile<'a> {
    script: &'a str,
    replica: &'a Replica,
    settings: &'a Settings,
}

pub(crate) fn check_is_interactive(settings: &Settings) -> Result<()> {
    match settings.queries_file {
        Some(_) => Err(Error::invalid("this server is headless: change its queries file, and restart it")),
        None => Ok(()),
    }
}

pub(crate) fn run_queries_file(path: &Path, replica: &Replica, settings: &Settings) -> Result<()> {
    let script = std::fs::read_to_string(path)
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    let file = QueriesFile { script: script.trim_start_matches('\u{feff}'), replica, settings };
    let run = file.adopt().and_then(|()| file.send_connectors());
    run.map_err(|error| Error::new(error.kind, format!("{}: {error}", path.display())))
}

impl QueriesFile<'_> {
    /// Kafka Connect keeps its own connectors, so at each start it is given those of the file.
    fn send_connectors(&self) -> Result<()> {
        let (mut session, service) = (Session::default(), self.replica.snapshot());
        for span in freshet_sql::split(self.script) {
            let parsed = Parsed::new(self.script, span, &session)?;
            session.follow(&parsed.statement, self.settings)?;
            if let Statement::CreateConnector(create) = &parsed.statement
                && service.catalog.find_connector(&create.name.name).is_none()
            {
                self.replica.reconciler.connectors.put_in_connect(create).map_err(|refusal| parsed.error(refusal))?;
            }
        }
        Ok(())
    }

    fn adopt(&self) -> Result<()> {
        let (digest, reconciler) = (self.digest()?, &self.replica.reconciler);
        let formats = &reconciler.runtime.services().formats;
        self.replica.write(|turn| {
            let before = turn.before.clone();
            // The stored plans go on running, so that an upgrade changes none.
            if before.file_digest.as_ref() == Some(&digest) {
                return Ok(Some(()));
            }
            self.define(DraftRegistry::over(formats), &before)?;
            let Definition { commands: mut file, topics, queries } = self.define(formats.clone(), &before)?;
            if !reconciler.topics.create_planned(&topics, file.iter().flat_map(|command| &command.changes))? {
                return Ok(None);
            }
            let mut internal_topics = Vec::new();
            for change in file.iter_mut().flat_map(|command| &mut command.changes) {
                match carried_on(change, &before.catalog)? {
                    Some(earlier) => *change = earlier,
                    None => internal_topics.extend(reconciler.journal(change)),
                }
            }
            for (id, (query, descent)) in queries {
                let launch = match &descent {
                    Descent::New => reconciler.launch(&query)?,
                    Descent::CarriesOn(launch) => launch.clone(),
                    Descent::Backfills(old, launch) => crate::backfill::launch(&query, (old, launch), reconciler)?,
                };
                if !matches!(descent, Descent::CarriesOn(_)) {
                    internal_topics.extend(reconciler.topics_of(&launch.name, &query, launch.replaces.is_some())?);
                }
                for Command { changes, launch: stored, .. } in &mut file {
                    if put_query(changes).is_some_and(|put| put.id == id) {
                        *stored = Some(launch.clone());
                    }
                    for change in
                        changes.iter_mut().filter(|change| matches!(change, Change::PutQuery(put) if put.id == id))
                    {
                        *change = Change::PutQuery(query.clone());
                    }
                }
            }
            file.push(Command::marker(Effect::EndsFile { digest: digest.clone() }));
            if turn.append(&Proposal::of(&file)?, &internal_topics)?.is_none() {
                return Ok(None);
            }
            let after = self.replica.snapshot();
            let is_new = |name: &str| before.retired.iter().all(|(_, launch)| launch.name != name);
            for (query, Launch { name, .. }) in after.retired.iter().filter(|(_, one)| is_new(&one.name)) {
                tracing::warn!(
                    "the query that wrote {} is no longer in the file; its group {name} and the topics that begin with \
                     that name are kept, in case it comes back",
                    query.target
                );
            }
            reconciler.delete_unused(&before, &after, None).map(Some)
        })
    }

    /// Changes with the file's statements and the modules that they name. Fails at a statement that a file cannot have.
    fn digest(&self) -> Result<String> {
        let (mut session, mut digest) = (Session::default(), Md5::new());
        for span in freshet_sql::split(self.script) {
            let parsed = Parsed::new(self.script, span, &session)?
                .with_module(&self.replica.snapshot().catalog, self.settings)?;
            check_fits_file(&parsed.statement)
                .map_err(|error| Error::invalid(error.or_at(span).render_masked(self.script)))?;
            session.follow(&parsed.statement, self.settings)?;
            digest.update(parsed.text.as_bytes());
            if let Statement::CreateFunction(create) = &parsed.statement
                && let FunctionBody::Wasm { module: ModuleSource::File { content: Some(module), .. }, .. } =
                    &create.body
            {
                digest.update(module);
            }
        }
        Ok(format!("{:x}", digest.finalize()))
    }

    /// Changes nothing, but for the schemas that it registers with `formats`, and a new sink's empty file.
    fn define(&self, formats: Formats, before: &Service) -> Result<Definition> {
        let reconciler = &self.replica.reconciler;
        let mut draft = Draft::new(self.settings, formats, &*reconciler.topics.log);
        let mut definition = Definition { commands: Vec::new(), topics: Vec::new(), queries: BTreeMap::new() };
        for span in freshet_sql::split(self.script) {
            let Some((text, outcome)) = draft.take_at(self.script, span)? else { continue };
            for change in &outcome.changes {
                if carried_on(change, &before.catalog)?.is_none() {
                    reconciler.connectors.check_file(change)?;
                }
            }
            let command = Command::new(&text, &draft.session.properties, outcome.changes, None, outcome.message);
            definition.commands.push(command.with(Effect::WithFile));
            definition.topics.extend(outcome.create_topic);
        }
        let mut running: Vec<_> = before.deployed().map(|(query, deployment)| (query, &deployment.launch)).collect();
        let mut retired: Vec<_> = before.retired.iter().rev().map(|(query, launch)| (query, launch)).collect();
        for query in draft.catalog.queries() {
            let successor = match running.iter().position(|(earlier, _)| is_same_query(earlier, query)) {
                Some(position) => {
                    let (earlier, launch) = running.remove(position);
                    let is_building = launch.replaces.as_ref().is_some_and(|name| before.outgoing.contains_key(name));
                    match succeed(earlier, query) {
                        Ok(same)
                            if syntax(earlier) == syntax(query)
                                || (!is_building && asks_for_backfill(&query.statement).is_none()) =>
                        {
                            (same, Descent::CarriesOn(launch.clone()))
                        }
                        _ if is_building => {
                            let problem = "its backfill is not over. Start with the earlier file until it is";
                            return Err(Error::invalid(format!(
                                "the query that writes {} cannot be changed: {problem}",
                                query.target
                            )));
                        }
                        Err(error) if asks_for_backfill(&query.statement).is_none() => return Err(error),
                        _ => {
                            let mut targets = earlier.plan.targets().zip(query.plan.targets());
                            targets
                                .try_for_each(|(old, new)| check_backfill(old, new))
                                .map_err(|error| Error::invalid(error.message))?;
                            (query.clone(), Descent::Backfills(earlier.clone(), launch.clone()))
                        }
                    }
                }
                None => self.revive(&mut retired, query)?,
            };
            definition.queries.insert(query.id.clone(), successor);
        }
        Ok(definition)
    }

    /// A query that comes back goes on where it stopped, if it still can. Otherwise it is a new one.
    fn revive(
        &self,
        retired: &mut Vec<(&Arc<PersistentQuery>, &Launch)>,
        query: &Arc<PersistentQuery>,
    ) -> Result<(Arc<PersistentQuery>, Descent)> {
        let position = retired.iter().position(|(earlier, _)| is_same_query(earlier, query));
        if let Some((earlier, launch)) = position.map(|position| retired.remove(position))
            && let Ok(successor) = succeed(earlier, query)
        {
            let reconciler = &self.replica.reconciler;
            let topics = reconciler.runtime.internal_topics(&launch.name, &successor.plan)?;
            let found = topics.iter().map(|topic| reconciler.topics.log.describe_topic(&topic.name));
            if found.collect::<Result<Vec<_>, _>>()?.iter().all(Option::is_some) {
                return Ok((successor, Descent::CarriesOn(launch.clone())));
            }
        }
        Ok((query.clone(), Descent::New))
    }
}

/// Fails for a statement that a queries file cannot have.
pub fn check_fits_file(statement: &Statement) -> freshet_sql::Result<()> {
    let fits = match statement {
        Statement::Set { .. } | Statement::Unset { .. } | Statement::Define { .. } | Statement::Undefine { .. } => true,
        _ => command_id(statement).is_some_and(|id| id.ends_with("/create")),
    };
    let problem = "a queries file takes only CREATE, INSERT ... SELECT, SET and DEFINE";
    if fits { Ok(()) } else { Err(freshet_sql::Error::new(problem)) }
}

/// The earlier built-in connector that `change` names again. It is kept, and with it how far it has got.
fn carried_on(change: &Change, before: &Catalog) -> Result<Option<Change>> {
    let Change::PutConnector(new) = change else { return Ok(None) };
    match before.find_connector(&new.name) {
        Some(earlier) if (earlier.kind, &earlier.config) != (new.kind, &new.config) => Err(Error::invalid(format!(
            "the connector {} cannot go on with other settings. To begin anew, give it another name",
            new.name
        ))),
        earlier => Ok(earlier.cloned().map(Change::PutConnector)),
    }
}

/// Many queries may insert into one stream. Each is known by its text, or by the `QUERY_ID` that it was given.
fn is_same_query(earlier: &PersistentQuery, query: &PersistentQuery) -> bool {
    let has_given_id = earlier.id == query.id && !query.id.0.starts_with("INSERTQUERY_");
    (earlier.kind, &earlier.target) == (query.kind, &query.target)
        && (query.kind != QueryKind::InsertInto || has_given_id || syntax(earlier) == syntax(query))
}

fn syntax(query: &PersistentQuery) -> Option<Statement> {
    parse_statement(&query.statement).ok()
}

/// `query`, with a plan that can go on with the state of `earlier`.
fn succeed(earlier: &PersistentQuery, query: &Arc<PersistentQuery>) -> Result<Arc<PersistentQuery>> {
    let cause = match successor(&earlier.plan, &query.plan) {
        Ok(plan) => return Ok(Arc::new(PersistentQuery { plan, ..PersistentQuery::clone(query) })),
        Err(cause) => cause,
    };
    if syntax(earlier) == syntax(query) && earlier.plan.sources().eq(query.plan.sources()) {
        tracing::warn!("the query that writes {} keeps its stored plan: {}", query.target, cause.message);
        return Ok(Arc::new(PersistentQuery { plan: earlier.plan.clone(), ..PersistentQuery::clone(query) }));
    }
    Err(Error::invalid(format!(
        "the query that writes {} cannot go on with its state: {}. To build its state anew, give it WITH (BACKFILL='ALL'). \
         To begin anew, give {0} another name, or start once without it",
        query.target, cause.message
    )))
}
