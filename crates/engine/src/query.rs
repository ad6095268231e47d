//! Push queries, pull queries and `PRINT`.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use freshet_plan::{Lookup, QueryPlan, WindowType};
use freshet_runtime::{
    Extent, Page, Pull, PullFrom, QueryState, RowSink, RunningQuery, TransientPlan, TransientQuery, Tuning, WholeTable,
};
use freshet_sql::{Print, Query, Statement};
use freshet_types::{Field, QueryId, SqlType};

use crate::cluster::{Gathering, PeerLink, Question, TABLE_PATIENCE};
use crate::describe::describe_plan;
use crate::error::Refusal;
use crate::script::Parsed;
use crate::service::Service;
use crate::{Engine, Error, ErrorKind, QueryDescription, QueryStatus, Result, Session, Settings};

/// A planned `SELECT` or `PRINT` that has not started.
pub struct PreparedQuery {
    pub id: QueryId,
    pub columns: Arc<[Field]>,
    /// For each column of a pull query on a table, whether it is a part of the key. Empty for the others.
    pub is_key: Arc<[bool]>,
    pub kind: QueryKind,
    /// The request asks for a table's deleted rows even in a form of reply that ksqlDB gives none in.
    pub insists_on_deletes: bool,
    engine: Engine,
    work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryKind {
    Push,
    StreamPull,
    TablePull,
    /// Its one column is a record's line.
    Print,
}

enum Work {
    Read {
        text: String,
        plan: Box<TransientPlan>,
        page: Page,
        tuning: Tuning,
    },
    LookUp {
        pull: Arc<Pull>,
        holder: Arc<RunningQuery>,
        lookups: Vec<Lookup>,
        reach: Reach,
    },
    /// Sorts or aggregates a stream.
    Digest(Arc<Pull>, Tuning),
    Print {
        print: Print,
        partitions: u32,
        window: Option<WindowType>,
    },
}

/// Where a table's partitions are.
pub(crate) enum Reach {
    Here(WholeTable),
    Spread { question: Question, max_lag: Option<u64>, link: Option<Box<dyn PeerLink>> },
}

/// Dropping it stops the query, which blocks for a moment.
pub struct OpenQuery {
    engine: Engine,
    id: QueryId,
}

pub(crate) struct PushQuery {
    /// `None` for `PRINT`, which is not listed.
    statement: Option<(String, QueryPlan)>,
    _running: TransientQuery,
}

impl Engine {
    /// Plans one `SELECT` or `PRINT`.
    pub fn prepare_query(&self, script: &str, session: &Session) -> Result<PreparedQuery> {
        let settings = self.settings().for_request(&session.properties)?;
        if let Some((pull, holder, lookup)) = self.known_key_pull(script, session) {
            let reach = self.wait_for_table(&holder, script, &settings, session)?;
            return Ok(self.table_pull(pull, holder, vec![lookup], reach));
        }
        let parsed = Parsed::only(script, session)?;
        let prepared = match &parsed.statement {
            Statement::Query(query) if query.emit.is_some() => self.prepare_push(query, &parsed.text, &settings),
            Statement::Query(query) => self.prepare_pull(query, (script, &parsed.text), &settings, session),
            Statement::Print(print) => self.prepare_print(print),
            _ => return Err(Error::invalid("this statement is not a query: send it to /ksql")),
        };
        prepared.map_err(|refusal| parsed.error(refusal))
    }

    /// Ends a push query or a `PRINT`. False if this server has none with that id.
    pub fn close_query(&self, id: &str) -> bool {
        let is_wanted = |known: &QueryId, _: &mut PushQuery| known.0.eq_ignore_ascii_case(id);
        // Stopped after the lock is released.
        let closed = { self.0.push_queries.lock().extract_if(.., is_wanted).next() };
        closed.is_some()
    }

    fn prepare_push(&self, query: &Query, text: &str, settings: &Settings) -> Result<PreparedQuery, Refusal> {
        let plan = self.with_planner(&self.service().catalog, settings, |planner| planner.push(query))?;
        let columns = plan.result().output.columns.as_slice().into();
        let plan = Box::new(TransientPlan::compile(plan, Extent::Endless)?);
        // These are ksqlDB's names for a query that shares its reader, and for one that does not.
        let id = match plan.shared_topic() {
            Some(_) => random_id("SCALABLE_PUSH_QUERY"),
            None => random_id(&format!("transient_{}", query.from.name.name)),
        };
        let work = Work::Read { text: text.to_owned(), plan, page: Page::new(0, query.limit), tuning: settings.tuning };
        let insists_on_deletes = settings.streams_deletes;
        Ok(PreparedQuery { insists_on_deletes, ..self.prepared(id, QueryKind::Push, columns, work) })
    }

    fn prepare_pull(
        &self,
        query: &Query,
        (script, text): (&str, &str),
        settings: &Settings,
        session: &Session,
    ) -> Result<PreparedQuery, Refusal> {
        let service = self.service();
        let mut pull =
            self.with_planner(&service.catalog, settings, |planner| planner.pull(query, settings.pull_rules))?;
        if let Some(holder) = &pull.holder {
            let holder = running_holder(&service, &holder.id)?;
            self.remember_key_pull(query, text, &service, settings, session)?;
            let lookups = std::mem::take(&mut pull.lookups);
            let pull = Arc::new(Pull::compile(pull)?);
            let reach = self.wait_for_table(&holder, script, settings, session)?;
            return Ok(self.table_pull(pull, holder, lookups, reach));
        }
        let (columns, tuning) = (pull.columns.clone(), settings.tuning);
        let work = if pull.summary.is_some() || !pull.order.is_empty() {
            Work::Digest(Arc::new(Pull::compile(pull)?), tuning)
        } else {
            let (page, plan) =
                (Page::new(pull.offset, pull.limit), TransientPlan::compile(pull.plan, Extent::UpToNow)?);
            Work::Read { text: text.to_owned(), plan: Box::new(plan), page, tuning }
        };
        Ok(self.prepared(random_id("query"), QueryKind::StreamPull, columns, work))
    }

    fn prepare_print(&self, print: &Print) -> Result<PreparedQuery, Refusal> {
        let partitions = self.partition_count(&print.topic)?;
        let service = self.service();
        let window = service.catalog.sources().find_map(|source| source.window.filter(|_| source.topic == print.topic));
        let (columns, work) =
            ([Field::new("RECORD", SqlType::String)].into(), Work::Print { print: print.clone(), partitions, window });
        Ok(self.prepared(random_id("print"), QueryKind::Print, columns, work))
    }

    pub(crate) fn table_pull(
        &self,
        pull: Arc<Pull>,
        holder: Arc<RunningQuery>,
        lookups: Vec<Lookup>,
        reach: Reach,
    ) -> PreparedQuery {
        // Nothing is kept under this id, and a random one would cost a system call.
        static PULLS: AtomicU64 = AtomicU64::new(1);
        let id = QueryId(format!("query_{}", PULLS.fetch_add(1, Ordering::Relaxed)));
        let (columns, is_key) = (pull.plan.columns.clone(), pull.plan.is_key.clone());
        PreparedQuery {
            is_key,
            ..self.prepared(id, QueryKind::TablePull, columns, Work::LookUp { pull, holder, lookups, reach })
        }
    }

    fn look_up(&self, pull: &Pull, holder: &RunningQuery, lookups: &[Lookup], reach: &Reach, sink: &mut dyn RowSink) {
        match reach {
            Reach::Here(table) => self.0.runtime.pull(pull, PullFrom::Table(holder, table, lookups), sink),
            Reach::Spread { question, max_lag, link } => {
                let gathering =
                    Gathering { engine: self, pull, holder, question, max_lag: *max_lag, link: link.as_deref() };
                self.0.runtime.pull(pull, PullFrom::Parts(&mut |output| gathering.run(lookups, output)), sink)
            }
        }
    }

    fn prepared(&self, id: QueryId, kind: QueryKind, columns: Arc<[Field]>, work: Work) -> PreparedQuery {
        PreparedQuery {
            id,
            columns,
            is_key: Arc::default(),
            kind,
            insists_on_deletes: false,
            engine: self.clone(),
            work,
        }
    }

    /// What another server's pull query is on this one. The asker says which keys to read.
    pub(crate) fn plan_table_pull(&self, script: &str, session: &Session) -> Result<(Arc<Pull>, Arc<RunningQuery>)> {
        if let Some((pull, holder, _)) = self.known_key_pull(script, session) {
            return Ok((pull, holder));
        }
        let (parsed, service) = (Parsed::only(script, session)?, self.service());
        let (settings, no_table) =
            (self.settings().for_request(&session.properties)?, "this is no pull query on a table");
        let query = match &parsed.statement {
            Statement::Query(query) if query.emit.is_none() => query,
            _ => return Err(Error::invalid(no_table)),
        };
        let plan = |planner: &freshet_plan::Planner| planner.pull(query, settings.pull_rules);
        let pull = self.with_planner(&service.catalog, &settings, plan);
        let pull = pull.map_err(|refusal| parsed.error(refusal))?;
        let holder = running_holder(&service, &pull.holder.as_ref().ok_or_else(|| Error::invalid(no_table))?.id)?;
        self.remember_key_pull(query, &parsed.text, &service, &settings, session).map_err(|why| parsed.error(why))?;
        Ok((Arc::new(Pull::compile(pull)?), holder))
    }

    fn wait_for_table(
        &self,
        holder: &RunningQuery,
        script: &str,
        settings: &Settings,
        session: &Session,
    ) -> Result<Reach> {
        let (deadline, max_lag) = (Instant::now() + TABLE_PATIENCE, settings.cluster.standby_lag());
        loop {
            self.check_is_running()?;
            if holder.state() == QueryState::Failed && !self.has_peers() {
                return Err(has_failed(holder.id()));
            }
            if let Some(table) = holder.whole_table() {
                return Ok(Reach::Here(table));
            }
            if self.has_peers() {
                let question = Question::new(script, session, self.service().sequence_number());
                return Ok(Reach::Spread { question, max_lag, link: None });
            }
            if Instant::now() > deadline {
                return Err(Error::new(ErrorKind::Unavailable, "the table is being restored: try again"));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn running_holder(service: &Service, id: &QueryId) -> Result<Arc<RunningQuery>> {
    service.queries.get(id).and_then(|instance| instance.running().cloned()).ok_or_else(|| has_failed(id))
}

fn has_failed(holder: &QueryId) -> Error {
    let message = format!("the query {holder}, which holds this table, has failed: EXPLAIN {holder} says why");
    Error::new(ErrorKind::Unavailable, message)
}

fn random_id(prefix: &str) -> QueryId {
    QueryId(format!("{prefix}_{}", uuid::Uuid::new_v4().as_u64_pair().1 >> 1))
}

impl PreparedQuery {
    /// Its columns and their types, as ksqlDB lists them. That marks key columns only for a pull query on a table.
    pub fn schema(&self) -> Cow<'_, str> {
        let write = || {
            let mark = |position| if self.is_key.get(position) == Some(&true) { " KEY" } else { "" };
            let columns =
                self.columns.iter().enumerate().map(|(position, column)| format!("{column}{}", mark(position)));
            Vec::from_iter(columns).join(", ")
        };
        match &self.work {
            Work::LookUp { pull, .. } => pull.schema.get_or_init(write).into(),
            _ => write().into(),
        }
    }

    /// Whether [`PreparedQuery::start`] sends every row before it returns, at the pace that the sink takes them.
    pub fn runs_on_caller(&self) -> bool {
        matches!(self.work, Work::LookUp { .. } | Work::Digest(..))
    }

    /// Gives a pull query a way to the other servers, if its table is spread over them.
    pub fn link_to_peers(&mut self, make_link: impl FnOnce() -> Box<dyn PeerLink>) {
        if let Work::LookUp { reach: Reach::Spread { link, .. }, .. } = &mut self.work {
            *link = Some(make_link());
        }
    }

    /// A query that runs on the workers sees every record that is written after this returns.
    pub fn start(self, mut sink: Box<dyn RowSink>) -> Result<OpenQuery> {
        let PreparedQuery { id, engine, work, .. } = self;
        engine.check_is_running()?;
        let (runtime, open) = (&engine.0.runtime, OpenQuery { engine: engine.clone(), id: id.clone() });
        let (statement, running) = match work {
            Work::LookUp { pull, holder, lookups, reach } => {
                engine.look_up(&pull, &holder, &lookups, &reach, &mut *sink);
                return Ok(open);
            }
            Work::Digest(pull, tuning) => {
                runtime.pull(&pull, PullFrom::Stream(&id, &tuning), &mut *sink);
                return Ok(open);
            }
            Work::Read { text, plan, page, tuning } => {
                (Some((text, plan.plan.clone())), runtime.start_transient(id.clone(), *plan, page, tuning, sink)?)
            }
            Work::Print { print, partitions, window } => (None, runtime.start_print(&print, partitions, window, sink)?),
        };
        engine.0.push_queries.lock().insert(id, PushQuery { statement, _running: running });
        Ok(open)
    }

    /// Sends the row, if there is one, of a query from [`Engine::prepare_key_pull`].
    pub fn look_up(self, sink: &mut dyn RowSink) {
        let Work::LookUp { pull, holder, lookups, reach } = &self.work else {
            unreachable!("a key pull reads a table")
        };
        self.engine.look_up(pull, holder, lookups, reach, sink);
    }
}

impl Drop for OpenQuery {
    fn drop(&mut self) {
        // Stopped after the lock is released.
        let _stopped = { self.engine.0.push_queries.lock().remove(&self.id) };
    }
}

impl PushQuery {
    pub fn describe(&self, id: &QueryId) -> Option<QueryDescription> {
        let (text, plan) = self.statement.as_ref()?;
        Some(QueryDescription { status: Some(QueryStatus::Running), ..describe_plan(id.clone(), text, plan) })
    }
}
