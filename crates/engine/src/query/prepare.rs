//! Plans a client's query, and finds the table that it reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_cluster::{PeerRead, PeerRequest, Question, Spread, TABLE_PATIENCE};
use freshet_plan::{CompoundPull, Lookup, PlannedPull, SuppliedTables};
use freshet_runtime::{Compound, Extent, Page, Pull, QueryState, RunningQuery, TransientPlan};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{Print, PrintFrom, Query, Statement};
use freshet_types::{Field, QueryId, SqlType};

use super::prepared::Work;
use super::reach::Reach;
use crate::reconciler::Snapshot;
use crate::statement::Planning;
use crate::{Engine, Error, ErrorKind, Parsed, PreparedQuery, QueryKind, Refusal, Result};

/// How long another server's question waits for the commands that the asker has applied.
const COMMAND_PATIENCE: Duration = Duration::from_secs(1);
/// A query that has failed at a record opens its state again at once.
const FAILED_PATIENCE: Duration = Duration::from_secs(5);

impl Engine {
    /// Plans one `SELECT` or `PRINT`.
    pub fn prepare_query(&self, script: &str, session: &Session) -> Result<PreparedQuery> {
        self.prepare_query_over(script, session, &|_| None)
    }

    /// As [`Engine::prepare_query`], where a pull query can also read the tables that `supplied` finds by name.
    pub fn prepare_query_over(
        &self,
        script: &str,
        session: &Session,
        supplied: SuppliedTables,
    ) -> Result<PreparedQuery> {
        let settings = session.settings(self.settings())?;
        if let Some((pull, holder, lookup)) = self.known_key_pull(script, session) {
            let reach = self.wait_for_table(holder, script, &settings, session)?;
            return Ok(PreparedQuery::table_pull(self, pull, vec![lookup], reach));
        }
        let parsed = Parsed::only(script, session)?;
        let prepared = match &parsed.statement {
            Statement::Query(query) if query.emit.is_some() => self.prepare_push(query, &parsed.text, &settings),
            Statement::Query(query) => self.prepare_pull(query, (script, &parsed.text), &settings, session, supplied),
            Statement::Print(print) => self.prepare_print(print),
            _ => return Err(Error::invalid("this statement is not a query: send it to /ksql")),
        };
        let mut prepared = prepared.map_err(|refusal| parsed.error(refusal))?;
        prepared.is_listed = prepared.kind == QueryKind::Push || parsed.secrets.is_empty();
        Ok(prepared)
    }

    /// Never blocks. `None` unless `script` asks for one row of a table that is all here, as an earlier query did:
    /// [`Engine::prepare_query`] then plans it, or says what is wrong.
    pub fn prepare_key_pull(&self, script: &str, session: &Session) -> Option<PreparedQuery> {
        let (pull, holder, lookup) = self.known_key_pull(script, session)?;
        let table = holder.whole_table()?;
        Some(PreparedQuery::table_pull(self, pull, vec![lookup], Reach::Here(holder, table)))
    }

    /// Plans this server's part of a pull query that another was sent, in the asker's `session`.
    pub fn prepare_peer_read(&self, request: PeerRequest, session: &Session) -> Result<PeerRead> {
        self.wait_for_command(request.question.sequence, COMMAND_PATIENCE)?;
        let (pull, holder) = self.plan_table_pull(&request.question.sql, session)?;
        let replaced = || Error::new(ErrorKind::Unavailable, "the table was replaced while the query ran");
        request.into_read(self.cluster(), pull, holder).ok_or_else(replaced)
    }

    /// Ends a push query or a `PRINT`. False if this server has none with that id.
    pub fn close_query(&self, id: &str) -> bool {
        self.0.push_queries.close(id)
    }

    fn prepare_push(&self, query: &Query, text: &str, settings: &Settings) -> Result<PreparedQuery, Refusal> {
        let plan = Planning::new(self.log(), &self.snapshot().catalog, settings).run(|planner| planner.push(query))?;
        let columns = plan.result().output.columns.as_slice().into();
        let plan = Box::new(TransientPlan::compile(plan, Extent::Endless)?);
        // These are ksqlDB's names for a query that shares its reader, and for one that does not.
        let id = match plan.shared_topic() {
            Some(_) => random_id("SCALABLE_PUSH_QUERY"),
            None => random_id(&format!("transient_{}", query.from.name.name)),
        };
        let (page, continuation) = (Page::new(0, query.limit), settings.continuation.clone());
        let work = Work::Read { text: text.to_owned(), plan, page, tuning: settings.tuning, continuation };
        let mut prepared = PreparedQuery::new(self, id, QueryKind::Push, columns, work);
        prepared.insists_on_deletes = settings.streams_deletes;
        Ok(prepared)
    }

    fn prepare_pull(
        &self,
        query: &Query,
        (script, text): (&str, &str),
        settings: &Settings,
        session: &Session,
        supplied: SuppliedTables,
    ) -> Result<PreparedQuery, Refusal> {
        let service = self.snapshot();
        let planning = Planning::new(self.log(), &service.catalog, settings);
        let mut pull = match planning.run(|planner| planner.pull_over(query, settings.pull_rules, supplied))? {
            PlannedPull::Scan(pull) => pull,
            PlannedPull::Compound(compound) => return self.prepare_compound(compound, &service, settings, session),
        };
        if let Some(holder) = &pull.holder {
            let holder = running_holder(&service, &holder.id)?;
            self.0.key_pulls.remember(query, text, session, service.sequence, &planning)?;
            let lookups = std::mem::take(&mut pull.lookups);
            let pull = Arc::new(Pull::compile(pull)?);
            return Ok(PreparedQuery::table_pull(
                self,
                pull,
                lookups,
                self.wait_for_table(holder, script, settings, session)?,
            ));
        }
        let (page, plan) =
            (Page::new(pull.offset, pull.limit), Box::new(TransientPlan::compile(pull.plan, Extent::UpToNow)?));
        let work =
            Work::Read { text: text.to_owned(), plan, page, tuning: settings.tuning, continuation: Default::default() };
        Ok(PreparedQuery::new(self, random_id("query"), QueryKind::StreamPull, pull.columns, work))
    }

    fn prepare_compound(
        &self,
        planned: CompoundPull,
        service: &Snapshot,
        settings: &Settings,
        session: &Session,
    ) -> Result<PreparedQuery, Refusal> {
        let compound = Compound::compile(planned)?;
        // A scan's text has the variables' values in it already.
        let session = &Session { variables: Default::default(), ..session.clone() };
        let reach = |(pull, text): (&Pull, &str)| match &pull.plan.holder {
            Some(holder) => self.wait_for_table(running_holder(service, &holder.id)?, text, settings, session),
            None => Ok(Reach::Topic(settings.tuning)),
        };
        let reaches = compound.scans().map(|scan| scan.map(reach).transpose()).collect::<Result<Vec<_>>>()?;
        let reads_topic = reaches.iter().any(|reach| matches!(reach, Some(Reach::Topic(_))));
        let kind = if reads_topic { QueryKind::StreamPull } else { QueryKind::TablePull };
        Ok(PreparedQuery::new(
            self,
            random_id("query"),
            kind,
            compound.columns.clone(),
            Work::Compound(Box::new(compound), reaches),
        ))
    }

    fn prepare_print(&self, print: &Print) -> Result<PreparedQuery, Refusal> {
        let partitions = self.records().partition_count(&print.topic)?;
        if let PrintFrom::Offset { partition: Some(asked), .. } = print.from
            && asked >= partitions.into()
        {
            let (topic, last) = (&print.topic, partitions.saturating_sub(1));
            return Err(Error::invalid(format!("topic '{topic}' has no partition {asked}: its last is {last}")).into());
        }
        let service = self.snapshot();
        let window = service.catalog.sources().find_map(|source| source.window.filter(|_| source.topic == print.topic));
        let (columns, work) =
            ([Field::new("RECORD", SqlType::String)].into(), Work::Print { print: print.clone(), partitions, window });
        Ok(PreparedQuery::new(self, random_id("print"), QueryKind::Print, columns, work))
    }

    fn known_key_pull(&self, script: &str, session: &Session) -> Option<(Arc<Pull>, Arc<RunningQuery>, Lookup)> {
        if self.0.shutdown.has_begun() { None } else { self.0.key_pulls.find(script, session, &self.snapshot()) }
    }

    /// What another server's pull query is on this one. The asker says which keys to read.
    fn plan_table_pull(&self, script: &str, session: &Session) -> Result<(Arc<Pull>, Arc<RunningQuery>)> {
        if let Some((pull, holder, _)) = self.known_key_pull(script, session) {
            return Ok((pull, holder));
        }
        let (parsed, service) = (Parsed::only(script, session)?, self.snapshot());
        let (settings, no_table) = (session.settings(self.settings())?, "this is no pull query on a table");
        let query = match &parsed.statement {
            Statement::Query(query) if query.emit.is_none() => query,
            _ => return Err(Error::invalid(no_table)),
        };
        let planning = Planning::new(self.log(), &service.catalog, &settings);
        let pull = planning.run(|planner| planner.pull(query, settings.pull_rules));
        let PlannedPull::Scan(pull) = pull.map_err(|refusal| parsed.error(refusal))? else {
            return Err(Error::invalid(no_table));
        };
        let holder = running_holder(&service, &pull.holder.as_ref().ok_or_else(|| Error::invalid(no_table))?.id)?;
        let remembered = self.0.key_pulls.remember(query, &parsed.text, session, service.sequence, &planning);
        remembered.map_err(|why| parsed.error(why))?;
        Ok((Arc::new(Pull::compile(pull)?), holder))
    }

    fn wait_for_table(
        &self,
        holder: Arc<RunningQuery>,
        script: &str,
        settings: &Settings,
        session: &Session,
    ) -> Result<Reach> {
        let (started, max_lag) = (Instant::now(), settings.cluster.standby_lag());
        loop {
            self.check_is_running()?;
            if let Some(table) = holder.whole_table() {
                return Ok(Reach::Here(holder, table));
            }
            if self.cluster().has_peers() {
                let question = Question::new(script, session, self.snapshot().sequence_number());
                return Ok(Reach::Spread(holder, Spread { question, max_lag }));
            }
            if holder.state() == QueryState::Failed && started.elapsed() > FAILED_PATIENCE {
                return Err(has_failed(holder.id()));
            }
            if started.elapsed() > TABLE_PATIENCE {
                return Err(Error::new(ErrorKind::Unavailable, "the table is being restored: try again"));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn running_holder(service: &Snapshot, id: &QueryId) -> Result<Arc<RunningQuery>> {
    service.running(id).cloned().ok_or_else(|| has_failed(id))
}

fn has_failed(holder: &QueryId) -> Error {
    let message = format!("the query {holder}, which holds this table, has failed: EXPLAIN {holder} says why");
    Error::new(ErrorKind::Unavailable, message)
}

fn random_id(prefix: &str) -> QueryId {
    QueryId(format!("{prefix}_{}", uuid::Uuid::new_v4().as_u64_pair().1 >> 1))
}
