//! What the service holds and what its queries do, for `SHOW`, `DESCRIBE`, `EXPLAIN` and monitoring.

mod describe;
mod diagnosis;
mod explain;
mod graph;
mod joins;
mod null_columns;
mod sample;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_cluster::{Cluster, QueryHost, ServerStatus};
use freshet_log::Log;
use freshet_plan::{PersistentQuery, QueryPlan};
use freshet_runtime::Runtime;
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::Statement;
use freshet_types::{Field, QueryId};

pub(crate) use self::describe::describe_plan;
pub use self::graph::QueryView;
use crate::connectors::Connectors;
use crate::query::PushQueries;
use crate::reconciler::Snapshot;
use crate::statement::Planning;
use crate::{Refusal, Result};

/// Sees the service as it was at one command, and changes nothing.
pub struct Inspector<'e> {
    pub(crate) service: Arc<Snapshot>,
    pub(crate) settings: &'e Settings,
    pub(crate) runtime: &'e Runtime,
    pub(crate) cluster: &'e Cluster,
    pub(crate) connectors: &'e Connectors,
    pub(crate) push_queries: &'e PushQueries,
}

pub struct CommandState {
    pub message: String,
    /// The query that it started has ended since.
    pub is_terminated: bool,
}

impl Inspector<'_> {
    /// The last command under each id, such as ``stream/`CLICKS`/create``.
    pub fn command_states(&self) -> BTreeMap<String, CommandState> {
        let states = self.service.outcomes.iter().map(|(id, outcome)| {
            let is_terminated = outcome.query.as_ref().is_some_and(|query| !self.service.queries.contains_key(query));
            (id.clone(), CommandState { message: outcome.message.clone(), is_terminated })
        });
        states.collect()
    }

    /// See [`Cluster::servers`].
    pub fn servers(&self) -> Vec<ServerStatus> {
        self.cluster.servers(&Vec::from_iter(self.service.catalog.queries().filter_map(|it| self.service.local(it))))
    }

    /// The queries that are waiting for their partitions, restoring state or loading a global table here.
    pub fn starting_queries(&self) -> Vec<QueryId> {
        let starting = self.service.all_running().filter(|query| query.is_starting());
        starting.map(|query| query.id().clone()).collect()
    }

    fn hosts(&self, query: &PersistentQuery) -> Vec<QueryHost> {
        self.service.local(query).map(|local| self.cluster.hosts_of(local)).unwrap_or_default()
    }

    fn plan_to_explain(
        &self,
        statement: &Statement,
        session: &Session,
    ) -> Result<(QueryPlan, Option<Vec<Field>>), Refusal> {
        let settings = session.settings(self.settings)?;
        explain::plan(&Planning::new(self.log(), &self.service.catalog, &settings), statement)
    }

    fn log(&self) -> &dyn Log {
        &*self.runtime.services().log
    }
}
