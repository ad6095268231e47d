//! Push and pull queries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_plan::{PullPlan, QueryPlan};
use freshet_runtime::{Extent, QueryState, RowSink, RunningQuery, TransientQuery, Tuning};
use freshet_sql::{Query, Statement};
use freshet_types::{Field, QueryId};

use crate::describe::describe_plan;
use crate::error::Refusal;
use crate::script::Parsed;
use crate::{Engine, Error, ErrorKind, QueryDescription, QueryStatus, Result, Session};

/// How long a pull query waits for a table that is starting.
const TABLE_PATIENCE: Duration = Duration::from_secs(15);

/// A planned `SELECT` that has not started.
pub struct PreparedQuery {
    pub id: QueryId,
    pub columns: Vec<Field>,
    /// For each column, whether it is a part of the key, as a pull query's schema shows.
    pub is_key: Vec<bool>,
    pub kind: QueryKind,
    engine: Engine,
    text: String,
    limit: Option<u64>,
    tuning: Tuning,
    work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryKind {
    Push,
    StreamPull,
    TablePull,
}

enum Work {
    Read(QueryPlan, Extent),
    LookUp(PullPlan, Arc<RunningQuery>),
}

/// Dropping it stops the query, which blocks for a moment.
pub struct OpenQuery {
    engine: Engine,
    id: QueryId,
}

pub(crate) struct PushQuery {
    text: String,
    plan: QueryPlan,
    _running: TransientQuery,
}

impl Engine {
    /// Plans one `SELECT`.
    pub fn prepare_query(&self, script: &str, session: &Session) -> Result<PreparedQuery> {
        let [span] = freshet_sql::split(script)[..] else { return Err(Error::invalid("send exactly one query")) };
        let parsed = Parsed::new(script, span, session)?;
        match &parsed.statement {
            Statement::Query(query) => {
                self.prepare(query, &parsed.text, session).map_err(|refusal| parsed.error(refusal))
            }
            Statement::Print(_) => Err(Error::unsupported("PRINT")),
            _ => Err(Error::invalid("this statement is not a query: send it to /ksql")),
        }
    }

    fn prepare(&self, query: &Query, text: &str, session: &Session) -> Result<PreparedQuery, Refusal> {
        let (service, settings) = (self.service(), self.settings().for_request(&session.properties)?);
        let (catalog, no_topics) = (&service.catalog, &BTreeMap::new());
        let (kind, work) = if query.emit.is_some() {
            let plan = self.with_planner(catalog, &settings, no_topics, |planner| planner.push(query))?;
            (QueryKind::Push, Work::Read(plan, Extent::Endless))
        } else {
            let pull = self.with_planner(catalog, &settings, no_topics, |planner| planner.pull(query))?;
            match pull.holder.as_ref().map(|holder| holder.id.clone()) {
                None => (QueryKind::StreamPull, Work::Read(pull.plan, Extent::UpToNow)),
                Some(holder) => (QueryKind::TablePull, Work::LookUp(pull, self.wait_for_table(&holder)?)),
            }
        };
        let (Work::Read(plan, _) | Work::LookUp(PullPlan { plan, .. }, _)) = &work;
        let prefix =
            if kind == QueryKind::Push { format!("transient_{}", query.from.name.name) } else { "query".to_owned() };
        Ok(PreparedQuery {
            id: QueryId(format!("{prefix}_{}", uuid::Uuid::new_v4().as_u64_pair().1 >> 1)),
            columns: plan.result().output.columns.clone(),
            is_key: plan.delivered_key_parts().iter().map(Option::is_some).collect(),
            kind,
            engine: self.clone(),
            text: text.to_owned(),
            limit: query.limit,
            tuning: settings.tuning,
            work,
        })
    }

    fn wait_for_table(&self, holder: &QueryId) -> Result<Arc<RunningQuery>> {
        let deadline = Instant::now() + TABLE_PATIENCE;
        loop {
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

impl PreparedQuery {
    /// A [`QueryKind::TablePull`] sends all its rows before this returns, at the pace that `sink` takes them. The
    /// others run on the workers, and see every record that is written after this returns.
    pub fn start(self, sink: Box<dyn RowSink>) -> Result<OpenQuery> {
        let PreparedQuery { id, engine, text, limit, tuning, work, .. } = self;
        engine.check_is_running()?;
        match work {
            Work::LookUp(pull, holder) => holder.pull(&pull, limit, sink),
            Work::Read(plan, extent) => {
                let running = engine.0.runtime.start_transient(id.clone(), &plan, extent, limit, tuning, sink)?;
                engine.0.push_queries.lock().insert(id.clone(), PushQuery { text, plan, _running: running });
            }
        }
        Ok(OpenQuery { engine, id })
    }
}

impl Drop for OpenQuery {
    fn drop(&mut self) {
        // Stopped after the lock is released.
        let _stopped = { self.engine.0.push_queries.lock().remove(&self.id) };
    }
}

impl PushQuery {
    pub fn describe(&self, id: &QueryId) -> QueryDescription {
        QueryDescription { status: Some(QueryStatus::Running), ..describe_plan(id.clone(), &self.text, &self.plan) }
    }
}
