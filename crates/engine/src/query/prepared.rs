//! A query for a client, from when it is planned until it ends.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use freshet_cluster::PeerLink;
use freshet_log::Log;
use freshet_plan::{Lookup, QueryPlan, WindowType};
use freshet_runtime::{Compound, Continuation, Page, Pull, RowSink, TransientPlan, Tuning};
use freshet_settings::ContinuationSettings;
use freshet_sql::Print;
use freshet_types::{Field, QueryId};

use super::reach::{Reach, Reader};
use crate::{Engine, Error, Result};

/// A planned `SELECT` or `PRINT` that has not started.
pub struct PreparedQuery {
    pub id: QueryId,
    pub columns: Arc<[Field]>,
    pub kind: QueryKind,
    /// The request asks for a table's deleted rows even in a form of reply that ksqlDB gives none in.
    pub insists_on_deletes: bool,
    /// A pull on a stream shows in `SHOW QUERIES` while it runs, unless it may have a secret as a literal.
    pub(super) is_listed: bool,
    engine: Engine,
    work: Work,
    link: Option<Box<dyn PeerLink>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryKind {
    Push,
    StreamPull,
    TablePull,
    /// Its one column is a record's line.
    Print,
}

pub(super) enum Work {
    Read {
        text: String,
        plan: Box<TransientPlan>,
        page: Page,
        tuning: Tuning,
        continuation: ContinuationSettings,
    },
    LookUp {
        pull: Arc<Pull>,
        lookups: Vec<Lookup>,
        reach: Reach,
    },
    /// With where each of its scans reads.
    Compound(Box<Compound>, Vec<Option<Reach>>),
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

impl PreparedQuery {
    pub(super) fn new(
        engine: &Engine,
        id: QueryId,
        kind: QueryKind,
        columns: Arc<[Field]>,
        work: Work,
    ) -> PreparedQuery {
        PreparedQuery {
            id,
            columns,
            kind,
            insists_on_deletes: false,
            is_listed: true,
            engine: engine.clone(),
            work,
            link: None,
        }
    }

    pub(super) fn table_pull(engine: &Engine, pull: Arc<Pull>, lookups: Vec<Lookup>, reach: Reach) -> PreparedQuery {
        // Nothing is kept under this id, and a random one would cost a system call.
        static PULLS: AtomicU64 = AtomicU64::new(1);
        let id = QueryId(format!("query_{}", PULLS.fetch_add(1, Ordering::Relaxed)));
        PreparedQuery::new(
            engine,
            id,
            QueryKind::TablePull,
            pull.plan.columns.clone(),
            Work::LookUp { pull, lookups, reach },
        )
    }

    /// Its columns and their types, as ksqlDB lists them. That marks key columns only for a pull query on a table.
    pub fn schema(&self) -> Cow<'_, str> {
        let write = |is_key: &[bool]| {
            let mark = |position| if is_key.get(position) == Some(&true) { " KEY" } else { "" };
            let columns =
                self.columns.iter().enumerate().map(|(position, column)| format!("{column}{}", mark(position)));
            Vec::from_iter(columns).join(", ")
        };
        match &self.work {
            Work::LookUp { pull, .. } => pull.schema.get_or_init(|| write(&pull.plan.is_key)).into(),
            _ => write(&[]).into(),
        }
    }

    /// The topics whose records it shows.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        let (plan, printed) = match &self.work {
            Work::Read { plan, .. } => (Some(&plan.plan), None),
            Work::LookUp { pull, .. } => (Some(&pull.plan.plan), None),
            Work::Compound(compound, _) => (Some(&compound.plan), None),
            Work::Print { print, .. } => (None, Some(print.topic.as_str())),
        };
        plan.into_iter().flat_map(QueryPlan::sources).map(|source| source.topic.as_str()).chain(printed)
    }

    /// Whether it is a push query whose result is a table, from which rows may be deleted.
    pub fn follows_table(&self) -> bool {
        let is_table = |plan: &TransientPlan| plan.plan.result().output.kind == freshet_plan::Kind::Table;
        self.kind == QueryKind::Push && matches!(&self.work, Work::Read { plan, .. } if is_table(plan))
    }

    /// Whether [`PreparedQuery::start`] sends every row before it returns, at the pace that the sink takes them.
    pub fn runs_on_caller(&self) -> bool {
        matches!(self.work, Work::LookUp { .. } | Work::Compound(..))
    }

    /// Gives a pull query a way to the other servers, if a table of its is spread over them.
    pub fn link_to_peers(&mut self, make_link: impl FnOnce() -> Box<dyn PeerLink>) {
        let is_spread = match &self.work {
            Work::LookUp { reach, .. } => matches!(reach, Reach::Spread(..)),
            Work::Compound(_, reaches) => reaches.iter().any(|reach| matches!(reach, Some(Reach::Spread(..)))),
            Work::Read { .. } | Work::Print { .. } => false,
        };
        self.link = is_spread.then(make_link);
    }

    /// A query that runs on the workers sees every record that is written after this returns.
    pub fn start(self, mut sink: Box<dyn RowSink>) -> Result<OpenQuery> {
        self.engine.check_is_running()?;
        let open = OpenQuery { engine: self.engine.clone(), id: self.id.clone() };
        if self.runs_on_caller() {
            self.look_up(&mut *sink);
            return Ok(open);
        }
        let PreparedQuery { id, engine, work, is_listed, .. } = self;
        let runtime = engine.runtime();
        let (statement, running) = match work {
            Work::LookUp { .. } | Work::Compound(..) => unreachable!("these run on the caller"),
            Work::Read { text, mut plan, page, tuning, continuation } => {
                plan.continuation = continuation_of(&continuation, &plan, &*sink, engine.log())?;
                (Some((text, plan.plan.clone())), runtime.start_transient(id.clone(), *plan, page, tuning, sink)?)
            }
            Work::Print { print, partitions, window } => (None, runtime.start_print(&print, partitions, window, sink)?),
        };
        engine.0.push_queries.add(id, statement.filter(|_| is_listed), running);
        Ok(open)
    }

    /// Sends the rows of a query that [runs on its caller](Self::runs_on_caller), such as one from [`Engine::prepare_key_pull`].
    pub fn look_up(self, sink: &mut dyn RowSink) {
        let (runtime, reader) = (
            self.engine.runtime(),
            Reader { engine: &self.engine, id: &self.id, reaches: &[], link: self.link.as_deref() },
        );
        match &self.work {
            Work::LookUp { pull, lookups, reach } => {
                runtime.pull(pull, sink, |output, skips| reader.read(reach, pull, lookups, output, skips))
            }
            Work::Compound(compound, reaches) => runtime.pull_compound(compound, &Reader { reaches, ..reader }, sink),
            Work::Read { .. } | Work::Print { .. } => unreachable!("these run on the workers"),
        }
    }
}

impl Drop for OpenQuery {
    fn drop(&mut self) {
        self.engine.0.push_queries.remove(&self.id);
    }
}

/// Where `plan` starts, if it sends tokens.
fn continuation_of(
    settings: &ContinuationSettings,
    plan: &TransientPlan,
    sink: &dyn RowSink,
    log: &dyn Log,
) -> Result<Option<Continuation>> {
    let topic = plan.resumable_topic(sink);
    let Some(token) = &settings.resumes_from else {
        return Ok(topic.filter(|_| settings.sends_tokens).map(Continuation::unstarted));
    };
    let objection = match topic {
        Some(topic) => token.objection(topic, log)?,
        None => Some("it keeps state, for an aggregation, a join, or the deletes of a table that it filters".into()),
    };
    match objection {
        Some(why) => Err(Error::invalid(format!("the query cannot be resumed from this token: {why}"))),
        None => Ok(Some(token.clone())),
    }
}
