//! Push queries, pull queries and `PRINT`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use freshet_plan::{Lookup, QueryPlan, WindowType};
use freshet_runtime::{
    Extent, Page, Pull, PullFrom, QueryState, RowSink, RunningQuery, TransientPlan, TransientQuery, Tuning,
};
use freshet_sql::{Print, Query, Statement};
use freshet_types::{Field, QueryId, SqlType};

use crate::describe::describe_plan;
use crate::error::Refusal;
use crate::script::Parsed;
use crate::{Engine, Error, ErrorKind, QueryDescription, QueryStatus, Result, Session, Settings};

/// How long a pull query waits for a table that is starting.
const TABLE_PATIENCE: Duration = Duration::from_secs(15);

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
    },
    /// Sorts or aggregates a stream.
    Digest(Arc<Pull>, Tuning),
    Print {
        print: Print,
        partitions: u32,
        window: Option<WindowType>,
    },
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
        let parsed = Parsed::only(script, session)?;
        let settings = self.settings().for_request(&session.properties)?;
        let prepared = match &parsed.statement {
            Statement::Query(query) if query.emit.is_some() => self.prepare_push(query, &parsed.text, &settings),
            Statement::Query(query) => self.prepare_pull(query, &parsed.text, &settings, session),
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
        let plan =
            self.with_planner(&self.service().catalog, settings, &BTreeMap::new(), |planner| planner.push(query))?;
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
        text: &str,
        settings: &Settings,
        session: &Session,
    ) -> Result<PreparedQuery, Refusal> {
        let service = self.service();
        let mut pull = self.with_planner(&service.catalog, settings, &BTreeMap::new(), |planner| {
            planner.pull(query, settings.pull_rules)
        })?;
        if let Some(holder) = &pull.holder {
            let holder = self.wait_for_table(&holder.id)?;
            self.remember_key_pull(query, text, &service, settings, session)?;
            let lookups = std::mem::take(&mut pull.lookups);
            return Ok(self.table_pull(Arc::new(Pull::compile(pull)?), holder, lookups));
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

    pub(crate) fn table_pull(&self, pull: Arc<Pull>, holder: Arc<RunningQuery>, lookups: Vec<Lookup>) -> PreparedQuery {
        // Nothing is kept under this id, and a random one would cost a system call.
        static PULLS: AtomicU64 = AtomicU64::new(1);
        let id = QueryId(format!("query_{}", PULLS.fetch_add(1, Ordering::Relaxed)));
        let (columns, is_key) = (pull.plan.columns.clone(), pull.plan.is_key.clone());
        PreparedQuery {
            is_key,
            ..self.prepared(id, QueryKind::TablePull, columns, Work::LookUp { pull, holder, lookups })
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

    fn wait_for_table(&self, holder: &QueryId) -> Result<Arc<RunningQuery>> {
        let deadline = Instant::now() + TABLE_PATIENCE;
        loop {
            self.check_is_running()?;
            let running = self.service().queries.get(holder).and_then(|instance| instance.running().cloned());
            let running = running.filter(|running| running.state() != QueryState::Failed).ok_or_else(|| {
                Error::new(
                    ErrorKind::Unavailable,
                    format!("the query {holder}, which holds this table, has failed: EXPLAIN {holder} says why"),
                )
            })?;
            match running.check_table_is_ready() {
                Ok(()) => return Ok(running),
                Err(error) if Instant::now() > deadline => return Err(error.into()),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}

fn random_id(prefix: &str) -> QueryId {
    QueryId(format!("{prefix}_{}", uuid::Uuid::new_v4().as_u64_pair().1 >> 1))
}

impl PreparedQuery {
    /// Whether [`PreparedQuery::start`] sends every row before it returns, at the pace that the sink takes them.
    pub fn runs_on_caller(&self) -> bool {
        matches!(self.work, Work::LookUp { .. } | Work::Digest(..))
    }

    /// A query that runs on the workers sees every record that is written after this returns.
    pub fn start(self, mut sink: Box<dyn RowSink>) -> Result<OpenQuery> {
        let PreparedQuery { id, engine, work, .. } = self;
        engine.check_is_running()?;
        let (runtime, open) = (&engine.0.runtime, OpenQuery { engine: engine.clone(), id: id.clone() });
        let (statement, running) = match work {
            Work::LookUp { pull, holder, lookups } => {
                runtime.pull(&pull, PullFrom::Table(&holder, &lookups), &mut *sink);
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
        let Work::LookUp { pull, holder, lookups } = &self.work else { unreachable!("a key pull reads a table") };
        self.engine.0.runtime.pull(pull, PullFrom::Table(holder, lookups), sink);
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
