//! Persistent queries.

mod claims;
mod coalescer;
mod exits;
mod lane;
mod restore;
mod sender;
mod session;
mod startup;
mod wiring;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_log::NewTopic;
use freshet_operators::Stage;
use freshet_plan::QueryPlan;
use freshet_state::{Keyspace, Layout, RegisterId};
use freshet_types::{Offset, PartitionId, QueryId};
use parking_lot::Mutex;

use self::claims::Claims;
use self::lane::Lane;
use self::wiring::Wiring;
use crate::global::GlobalTable;
use crate::pool::JobHandle;
use crate::{Error, QueryStats, Result, Runtime, Services, Tuning};

#[derive(Clone)]
pub struct QuerySpec {
    pub id: QueryId,
    /// Its consumer group, the prefix of its internal topics, and the stamp on its local state. Never reused.
    pub name: String,
    pub plan: QueryPlan,
    /// For each topic that is not read from its beginning, where each partition starts.
    pub start_offsets: BTreeMap<String, Vec<Offset>>,
    pub tuning: Tuning,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueryState {
    Running,
    /// Joining its group, or restoring state.
    Starting,
    /// It starts again after a pause that grows with each failure.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopping {
    /// Keeps its place in the group, for a successor that starts at once.
    ForReplacement,
    LeavingGroup,
}

pub struct RunningQuery {
    shared: Arc<Shared>,
    lanes: Vec<JobHandle<Lane>>,
}

/// What a query's lanes have in common.
struct Shared {
    services: Arc<Services>,
    spec: QuerySpec,
    wiring: Wiring,
    /// For each stage.
    global_tables: Vec<Vec<Arc<GlobalTable>>>,
    stats: QueryStats,
    paused: AtomicBool,
    lane_states: Mutex<Vec<QueryState>>,
    claims: Arc<Claims>,
}

/// The committed state that a query's resulting table is in.
pub(crate) struct HeldTable<'a> {
    pub plan: &'a QueryPlan,
    pub stage: &'a Stage,
    pub layout: &'a Layout,
    pub partitions: Vec<Keyspace>,
    pub senders: Vec<RegisterId>,
}

impl Runtime {
    /// The repartition and changelog topics that must exist before the query starts.
    pub fn internal_topics(&self, name: &str, plan: &QueryPlan) -> Result<Vec<NewTopic>> {
        Ok(Wiring::new(name, plan, &self.services)?.internal_topics())
    }

    pub fn start(&self, spec: QuerySpec, paused: bool) -> Result<RunningQuery> {
        let wiring = Wiring::new(&spec.name, &spec.plan, &self.services)?;
        let most_tasks = wiring.stages.iter().map(|stage| stage.partitions as usize).max().unwrap_or(1);
        let lane_count = self.pool.size().min(most_tasks);
        let shared = Arc::new(Shared {
            services: self.services.clone(),
            stats: QueryStats::new(spec.id.clone()),
            global_tables: wiring
                .stages
                .iter()
                .map(|stage| self.global_tables(&stage.operators))
                .collect::<Result<_>>()?,
            spec,
            wiring,
            paused: AtomicBool::new(paused),
            lane_states: Mutex::new(vec![QueryState::Starting; lane_count]),
            claims: Arc::default(),
        });
        let spawn = |number| self.pool.spawn(|waker| Ok::<_, Infallible>(Lane::new(shared.clone(), number, waker)));
        let Ok(lanes) = (0..lane_count).map(spawn).collect();
        Ok(RunningQuery { shared, lanes })
    }
}

impl RunningQuery {
    pub fn state(&self) -> QueryState {
        self.shared.lane_states.lock().iter().copied().max().unwrap_or(QueryState::Starting)
    }

    pub fn stats(&self) -> &QueryStats {
        &self.shared.stats
    }

    /// A paused query reads nothing. It keeps its partitions, and its table can be pulled.
    pub fn set_paused(&self, paused: bool) {
        self.shared.paused.store(paused, Ordering::Relaxed);
        self.lanes.iter().for_each(|lane| (lane.wake)());
    }

    /// Commits what has been processed, and stops.
    pub fn stop(&self, stopping: Stopping) {
        let mut lanes: Vec<Lane> = self.lanes.iter().filter_map(JobHandle::take).collect();
        // The first lane to leave starts a rebalance, after which the others could not commit.
        lanes.iter_mut().for_each(Lane::commit_last);
        std::thread::scope(|scope| lanes.into_iter().for_each(|lane| drop(scope.spawn(move || lane.close(stopping)))));
    }

    /// Fails while a pull query would.
    pub fn check_table_is_ready(&self) -> Result<()> {
        self.table().map(drop)
    }

    pub(crate) fn table(&self) -> Result<HeldTable<'_>> {
        let Shared { wiring, claims, spec, .. } = &*self.shared;
        let mut stages = wiring.stages.iter().enumerate();
        let (number, stage) = stages.find(|(_, stage)| stage.operators.holds_table()).ok_or(Error::TableNotReady(0))?;
        let keyspace =
            |partition| claims.restored((number, PartitionId(partition))).ok_or(Error::TableNotReady(partition));
        Ok(HeldTable {
            plan: &spec.plan,
            stage: &stage.operators,
            layout: &stage.layout,
            partitions: (0..stage.partitions).map(keyspace).collect::<Result<_>>()?,
            senders: stage.inputs.iter().flat_map(|input| input.senders.iter().copied()).collect(),
        })
    }
}

impl Drop for RunningQuery {
    fn drop(&mut self) {
        self.stop(Stopping::ForReplacement);
    }
}
