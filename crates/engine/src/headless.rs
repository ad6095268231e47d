//! Headless mode: a file holds every statement of the service.
//!
//! A file that differs from the stored one is planned against an empty catalog, and replaces it on every server in one
//! transaction. A query's id follows its place in the file, so its state and offsets go by what it writes instead.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_plan::{Catalog, Change, PersistentQuery, QueryKind, TopicRequest, check_succession};
use freshet_sql::{FunctionBody, ModuleSource, Statement, parse_statement};
use freshet_types::QueryId;
use md5::{Digest, Md5};

use crate::command::{Command, Effect, Launch};
use crate::command_state::command_id;
use crate::proposal::{ATTEMPTS, Proposal, outrun};
use crate::rehearsal::Rehearsal;
use crate::schemas::DraftRegistry;
use crate::service::Service;
use crate::{Engine, Error, Result, Session};

/// A file as it is planned.
struct Definition {
    commands: Vec<Command>,
    topics: Vec<TopicRequest>,
    /// Each query, and the launch of the earlier one that it carries on from.
    queries: BTreeMap<QueryId, (Arc<PersistentQuery>, Option<Launch>)>,
}

impl Engine {
    pub(crate) fn check_is_interactive(&self) -> Result<()> {
        match self.settings().queries_file {
            Some(_) => Err(Error::invalid("this server is headless: change its queries file, and restart it")),
            None => Ok(()),
        }
    }

    pub(crate) fn run_queries_file(&self, path: &Path) -> Result<()> {
        let script = std::fs::read_to_string(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        self.adopt(script.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::new(error.kind, format!("{}: {error}", path.display())))
    }

    fn adopt(&self, script: &str) -> Result<()> {
        let (digest, commands) = (self.digest_of(script)?, &mut *self.0.commands.lock());
        for _ in 0..ATTEMPTS {
            let before = self.latest_service(commands)?;
            // The stored plans go on running, so that an upgrade changes none.
            if before.file_digest.as_ref() == Some(&digest) {
                return Ok(());
            }
            self.define(script, DraftRegistry::over(self.formats()), &before)?;
            let Definition { commands: mut file, topics, queries } =
                self.define(script, self.formats().clone(), &before)?;
            match topics.iter().try_for_each(|topic| self.create_topic(topic)) {
                Err(freshet_log::Error::TopicExists(_)) => continue,
                created => created?,
            }
            file.iter().try_for_each(|command| self.create_dead_letter_topics(&command.changes))?;
            let mut internal_topics = Vec::new();
            for (id, (query, earlier)) in queries {
                let launch = earlier.clone().map_or_else(|| self.launch(&query), Ok)?;
                if earlier.is_none() {
                    internal_topics.extend(self.0.runtime.internal_topics(&launch.name, &query.plan)?);
                }
                for Command { changes, launch: stored, .. } in &mut file {
                    for change in
                        changes.iter_mut().filter(|change| matches!(change, Change::PutQuery(put) if put.id == id))
                    {
                        (*change, *stored) = (Change::PutQuery(query.clone()), Some(launch.clone()));
                    }
                }
            }
            file.push(Command::marker(Effect::EndsFile { digest: digest.clone() }));
            if self.propose(commands, &Proposal::of(&file)?, &internal_topics, &before)?.is_some() {
                let is_new = |name: &str| before.retired.iter().all(|(_, launch)| launch.name != name);
                for (query, Launch { name, .. }) in self.service().retired.iter().filter(|(_, one)| is_new(&one.name)) {
                    tracing::warn!(
                        "the query that wrote {} is no longer in the file; its group {name} and the topics that begin \
                         with that name are kept, in case it comes back",
                        query.target
                    );
                }
                return Ok(());
            }
        }
        Err(outrun())
    }

    /// Changes with the file's statements and the modules that they name. Fails at a statement that a file cannot have.
    fn digest_of(&self, script: &str) -> Result<String> {
        let (mut session, mut digest) = (Session::default(), Md5::new());
        for span in freshet_sql::split(script) {
            let parsed = self.parse(script, span, &session)?;
            check_fits_file(&parsed.statement)
                .map_err(|error| Error::invalid(error.or_at(span).render_masked(script)))?;
            session.change(&parsed.statement, self.settings())?;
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

    /// Changes nothing, but for the schemas that it registers with `formats`.
    fn define(&self, script: &str, formats: Formats, before: &Service) -> Result<Definition> {
        let mut rehearsal = Rehearsal::new(self, Catalog::default(), formats, Session::default());
        let mut definition = Definition { commands: Vec::new(), topics: Vec::new(), queries: BTreeMap::new() };
        for span in freshet_sql::split(script) {
            let Some((text, outcome)) = rehearsal.check(script, span)? else { continue };
            let command = Command::new(&text, &rehearsal.session.properties, outcome.changes, None, outcome.message);
            definition.commands.push(command.with(Effect::WithFile));
            definition.topics.extend(outcome.create_topic);
        }
        let running =
            before.catalog.queries().filter_map(|query| Some((query, &before.queries.get(&query.id)?.launch)));
        let mut running: Vec<_> = running.collect();
        let mut retired: Vec<_> = before.retired.iter().rev().map(|(query, launch)| (query, launch)).collect();
        for query in rehearsal.catalog.queries() {
            let successor = match running.iter().position(|(earlier, _)| is_same_query(earlier, query)) {
                Some(position) => {
                    let (earlier, launch) = running.remove(position);
                    (succeed(earlier, query)?, Some(launch.clone()))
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
    ) -> Result<(Arc<PersistentQuery>, Option<Launch>)> {
        let position = retired.iter().position(|(earlier, _)| is_same_query(earlier, query));
        if let Some((earlier, launch)) = position.map(|position| retired.remove(position))
            && let Ok(successor) = succeed(earlier, query)
        {
            let topics = self.0.runtime.internal_topics(&launch.name, &successor.plan)?;
            let found = topics.iter().map(|topic| self.log().describe_topic(&topic.name));
            if found.collect::<Result<Vec<_>, _>>()?.iter().all(Option::is_some) {
                return Ok((successor, Some(launch.clone())));
            }
        }
        Ok((query.clone(), None))
    }
}

pub(crate) fn check_fits_file(statement: &Statement) -> freshet_sql::Result<()> {
    let fits = match statement {
        Statement::Set { .. } | Statement::Unset { .. } | Statement::Define { .. } | Statement::Undefine { .. } => true,
        Statement::CreateConnector(_) => false,
        _ => command_id(statement).is_some_and(|id| id.ends_with("/create")),
    };
    let problem = "a queries file takes only CREATE (but not of a connector), INSERT ... SELECT, SET and DEFINE";
    if fits { Ok(()) } else { Err(freshet_sql::Error::new(problem)) }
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
    let Err(cause) = check_succession(&earlier.plan, &query.plan) else { return Ok(query.clone()) };
    if syntax(earlier) == syntax(query) && earlier.plan.sources().eq(query.plan.sources()) {
        tracing::warn!("the query that writes {} keeps its stored plan: {}", query.target, cause.message);
        return Ok(Arc::new(PersistentQuery { plan: earlier.plan.clone(), ..PersistentQuery::clone(query) }));
    }
    Err(Error::invalid(format!(
        "the query that writes {} cannot go on with its state: {}. To begin anew, give {0} another name, or start once \
         without it",
        query.target, cause.message
    )))
}
