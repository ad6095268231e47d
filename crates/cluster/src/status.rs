//! What one server does for one query.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_plan::PersistentQuery;
use freshet_runtime::{Cause, QueryState, RunningQuery, StoppingRecord, TaskStatus};
use freshet_types::{QueryId, Timestamp};
use serde::{Deserialize, Serialize};

/// A persistent query as this server has it.
#[derive(Clone, Copy)]
pub struct LocalQuery<'a> {
    pub query: &'a PersistentQuery,
    /// Its consumer group, by which servers know it.
    pub group: &'a str,
    /// `None` until it is started. An error when its stored plan cannot run.
    pub started: Option<&'a Result<Arc<RunningQuery>, String>>,
}

/// One server's part in one query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueryReport {
    /// Why it does not run.
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_at: Option<StoppingRecord>,
    pub tasks: Vec<TaskStatus>,
    #[serde(default)]
    pub counts: Counts,
}

/// What one server has counted for a query since it started there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// For each step.
    pub rows: Vec<u64>,
    /// For each step: see [`QueryStats::matched`](freshet_runtime::QueryStats::matched). Empty from an earlier release.
    #[serde(default)]
    pub matched: Vec<[u64; 2]>,
    /// For each of [`Cause::ALL`].
    pub skipped: Vec<u64>,
}

pub struct ServerStatus {
    /// `host:port`
    pub host: String,
    pub is_alive: bool,
    pub heard_at: Timestamp,
    pub queries: BTreeMap<QueryId, QueryHost>,
}

/// What one server does for a query.
pub struct QueryHost {
    pub host: String,
    pub status: QueryStatus,
    /// The query's consumer group.
    pub group: String,
    pub failure: Option<String>,
    pub stopped_at: Option<StoppingRecord>,
    /// Each with the topics that it reads.
    pub tasks: Vec<(TaskStatus, Vec<String>)>,
    pub counts: Counts,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueryStatus {
    /// Or starting, which ksqlDB's clients do not tell apart.
    Running,
    Paused,
    Error,
}

impl QueryStatus {
    pub fn name(self) -> &'static str {
        match self {
            QueryStatus::Running => "RUNNING",
            QueryStatus::Paused => "PAUSED",
            QueryStatus::Error => "ERROR",
        }
    }
}

impl LocalQuery<'_> {
    pub(crate) fn report(&self) -> QueryReport {
        match self.started {
            Some(Ok(running)) => {
                let has_failed = running.state() == QueryState::Failed;
                let failure = has_failed.then(|| running.stats().failures().pop()).flatten();
                let (failure, stopped_at) = failure.map(|last| (last.message, last.record)).unzip();
                let (rows, skipped) =
                    (running.stats().rows(), Cause::ALL.map(|cause| running.stats().count(cause)).into());
                QueryReport {
                    failure,
                    stopped_at: stopped_at.flatten(),
                    tasks: running.tasks(),
                    counts: Counts { rows, matched: running.stats().matched(), skipped },
                }
            }
            Some(Err(cause)) => QueryReport { failure: Some(cause.clone()), ..QueryReport::default() },
            None => QueryReport { failure: Some("it has not been started".to_owned()), ..QueryReport::default() },
        }
    }

    /// What the server at `url` has reported of this query.
    pub(crate) fn on_host(
        &self,
        url: &str,
        QueryReport { failure, stopped_at, tasks, counts }: QueryReport,
    ) -> QueryHost {
        let status = match self.query.paused {
            _ if failure.is_some() => QueryStatus::Error,
            true => QueryStatus::Paused,
            false => QueryStatus::Running,
        };
        let with_topics = |task: TaskStatus| {
            let topics = self.started.into_iter().flatten().flat_map(|running| running.input_topics(&task));
            let topics = topics.collect();
            (task, topics)
        };
        let (group, tasks) = (self.group.to_owned(), tasks.into_iter().map(with_topics).collect());
        QueryHost { host: host_of(url), status, group, failure, stopped_at, tasks, counts }
    }
}

pub(crate) fn host_of(url: &str) -> String {
    url.rsplit("://").next().unwrap_or_default().to_owned()
}
