//! Persistent queries.

mod active;
mod alignment;
mod attempt;
mod board;
mod checkpoints;
mod coalescer;
mod dead_letters;
mod dispatcher;
mod exits;
mod homes;
mod import;
mod mirror;
mod outputs;
mod packer;
mod placer;
mod report_pace;
mod restore;
mod result_headers;
mod sample;
mod sender;
mod share;
mod standbys;
mod starting_point;
mod startup;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use freshet_log::{NewTopic, TopicIdentity, TopicPartition, unparker};
use freshet_plan::{Cut, Kind, QueryPlan, Stages, stage_of_each_step};
use freshet_state::Keyspace;
use freshet_types::{Offset, PartitionId, QueryId};
use parking_lot::Mutex;

use self::board::{Board, TaskId};
pub use self::board::{ReadPosition, Role, TaskStatus};
pub(crate) use self::checkpoints::{Checkpoint, Checkpoints, key as checkpoint_key};
pub(crate) use self::dispatcher::{Dispatcher, Duty, Ending, Inbox, Lease, Order};
pub use self::import::{Import, Results};
pub(crate) use self::mirror::Mirror;
use self::mirror::Unmirrored;
pub(crate) use self::share::{Scope, Share, Turn};
pub(crate) use self::standbys::Standbys;
pub(crate) use self::wiring::{InputKind, StageTopics, Wiring, topics_of_stages};
use self::wiring::{StageInput, WiredStage};
use super::global;
use super::stats;
use crate::global::GlobalTable;
use crate::task::Context;
use crate::upstream::Probes;
use crate::{Clock, Error, QueryStats, Result, Runtime, Services, Tuning};

/// How long a query's topics are kept for a server that has not stopped it yet.
const STOPPING_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct QuerySpec {
    pub id: QueryId,
    /// Its consumer group, the prefix of its internal topics, and the stamp on its local state. Never reused.
    pub name: String,
    pub plan: QueryPlan,
    /// For each topic that is not read from its beginning, where each partition starts.
    pub start_offsets: BTreeMap<String, Vec<Offset>>,
    pub tuning: Tuning,
    /// The ids of the records that it is to go on without, though it would stop at them.
    pub skipped: Vec<String>,
    /// Each is made once, and wins over the checkpoints so far.
    pub seeks: Vec<Seek>,
    /// It is the new version in a [`Replacement`](crate::Replacement), and nobody sees its results before the swap.
    pub is_silent: bool,
}

/// Where a query is to go on in some partitions of its sources.
pub type Seek = Vec<(TopicPartition, Offset)>;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueryState {
    Running,
    /// Waiting for its partitions, or restoring state.
    Starting,
    /// It starts again after a pause that grows with each failure.
    Failed,
}

/// Dropping it stops the query, and does not wait for that.
pub struct RunningQuery {
    shared: Arc<Shared>,
    dispatcher: Arc<Dispatcher>,
}

/// Tells one start of a query on this server from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueryKey(u64);

/// What a query's shares and standbys on this server have in common.
pub(crate) struct Shared {
    pub key: QueryKey,
    services: Arc<Services>,
    checkpoints: Arc<Checkpoints>,
    pub spec: QuerySpec,
    pub wiring: Wiring,
    source_topics: Vec<String>,
    /// For each stage.
    global_tables: Vec<Vec<Arc<GlobalTable>>>,
    probes: Arc<Mutex<Probes>>,
    stats: QueryStats,
    paused: AtomicBool,
    board: Board,
    unmirrored: Unmirrored,
    /// How often it has gone to a spare worker.
    stays: AtomicU32,
}

/// The stage of a query that holds its resulting table.
#[derive(Clone, Copy)]
pub(crate) struct TableStage<'a> {
    pub plan: &'a QueryPlan,
    pub stage: &'a WiredStage,
}

/// The committed state of every partition of a table.
pub struct WholeTable(pub(crate) Arc<[Keyspace]>);

impl Runtime {
    /// The repartition and changelog topics that must exist before the query starts.
    pub fn internal_topics(&self, name: &str, plan: &QueryPlan) -> Result<Vec<NewTopic>> {
        Ok(Wiring::new(name, plan, &self.services)?.internal_topics())
    }

    /// The further topic that a silent version of a table needs.
    pub fn staging_topic(&self, name: &str, plan: &QueryPlan) -> Option<NewTopic> {
        staging_of(name, plan)
            .map(|topic| NewTopic { partitions: self.services.partitions.of(topic.partitions), ..topic })
    }

    /// They must exist before [`Runtime::set_pipeline`] is called.
    pub fn service_topics(&self) -> [NewTopic; 2] {
        [self.flow.checkpoints.topic.new_topic(), self.flow.assignments.new_topic()]
    }

    /// The consumer group that says which servers are alive.
    pub fn group(&self) -> &str {
        self.flow.assignments.name()
    }

    /// For a query that has left the pipeline. It waits a bounded time.
    pub fn wait_until_stopped_everywhere(&self, name: &str) {
        let (deadline, waker) = (Instant::now() + STOPPING_PATIENCE, unparker());
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            self.flow.assignments.wake_on_news(&waker);
            if self.flow.dispatcher.is_closed() || !self.flow.view.lock().queries.contains_key(name) {
                return;
            }
            std::thread::park_timeout(left.min(STOPPING_PATIENCE / 100));
        }
    }

    /// For a query that has ended on every server.
    pub fn delete_checkpoints(&self, name: &str, plan: &QueryPlan) -> Result<()> {
        let stages = Wiring::new(name, plan, &self.services)?.stages.into_iter().enumerate();
        let tasks = stages
            .flat_map(|(number, stage)| (0..stage.partitions).map(move |partition| (number, PartitionId(partition))));
        self.flow.checkpoints.delete(name, tasks)
    }

    pub fn stages(&self, name: &str, plan: &QueryPlan) -> Result<Stages> {
        let Wiring { stages, repartitions } = Wiring::new(name, plan, &self.services)?;
        Ok(Stages {
            of_step: stage_of_each_step(plan, Cut::AtRepartitions),
            repartition_topics: repartitions.into_iter().map(|(step, repartition)| (step, repartition.topic)).collect(),
            changelogs: stages.into_iter().map(|stage| stage.changelog).collect(),
        })
    }

    pub fn start(&self, spec: QuerySpec, paused: bool) -> Result<RunningQuery> {
        let wiring = Wiring::new(&spec.name, &spec.plan, &self.services)?;
        let table = wiring.table_stage().map(|number| (number, wiring.stages[number].partitions));
        let shared = Arc::new(Shared {
            key: QueryKey(self.queries_started.fetch_add(1, Ordering::Relaxed)),
            services: self.services.clone(),
            checkpoints: self.flow.checkpoints.clone(),
            board: Board::new(table, spec.tuning.standbys > 0),
            probes: Arc::new(Probes::new(self, &spec.name, wiring.timed_sources(), &spec.tuning).into()),
            stats: stats::new_stats(self, spec.id.clone(), &spec.plan),
            global_tables: wiring
                .stages
                .iter()
                .map(|stage| global::global_tables(self, &stage.operators))
                .collect::<Result<_>>()?,
            source_topics: spec.plan.sources().map(|source| source.topic.clone()).collect(),
            spec,
            wiring,
            paused: AtomicBool::new(paused),
            unmirrored: Unmirrored::default(),
            stays: 0.into(),
        });
        self.flow.dispatcher.start(shared.clone());
        self.flow.assignor.ring();
        Ok(RunningQuery { shared, dispatcher: self.flow.dispatcher.clone() })
    }
}

fn staging_of(name: &str, plan: &QueryPlan) -> Option<NewTopic> {
    let topic = NewTopic::new(crate::staging_topic(name), plan.result().output.partitions);
    plan.targets()
        .any(|target| target.kind == Kind::Table)
        .then(|| topic.with_settings(&[("cleanup.policy", "compact")]))
}

impl Shared {
    fn context<'a>(&'a self, stage: usize, stats: &'a QueryStats, clock: &'a Clock) -> Context<'a> {
        let wired @ WiredStage { operators, .. } = &self.wiring.stages[stage];
        Context {
            needs_watermarks: wired.needs_watermarks(),
            source_topics: &self.source_topics,
            skipped: &self.spec.skipped,
            clock,
            ..Context::alone(operators, stats, &self.spec.tuning)
        }
    }

    /// The users' topics.
    fn written_topics(&self) -> BTreeSet<&str> {
        let inputs = self.wiring.stages.iter().flat_map(|stage| &stage.inputs);
        let dead_letters = inputs.filter_map(|input| self.spec.plan.dead_letter_topic(&input.topic));
        self.spec.plan.targets().map(|target| &target.topic[..]).chain(dead_letters).collect()
    }

    /// Fails if the source `topic` has gained partitions, and a stage would then not find a key's state.
    fn check_partitions(&self, topic: &str, identity: &TopicIdentity) -> Result<()> {
        let is_table = self.spec.plan.sources().any(|source| source.topic == topic && source.kind == Kind::Table);
        let trusts_placement = |stage: &&WiredStage| {
            let is_unchecked =
                |input: &StageInput| input.topic == topic && matches!(input.kind, InputKind::Source(None));
            stage.partitions > 1
                && (is_table || !stage.operators.layout.is_empty())
                && stage.inputs.iter().any(is_unchecked)
        };
        let count = self.services.partitions.of(identity.partitions);
        match self.wiring.stages.iter().filter(trusts_placement).find(|stage| count > stage.partitions) {
            Some(stage) if !self.wiring.grows() => {
                Err(Error::PartitionsAdded { topic: topic.to_owned(), planned: stage.partitions })
            }
            _ => Ok(()),
        }
    }

    fn keyspace(&self, task: TaskId) -> Result<Keyspace> {
        self.wiring.keyspace(&self.spec.name, task, &self.services)
    }
}

impl RunningQuery {
    pub fn id(&self) -> &QueryId {
        &self.shared.spec.id
    }

    /// See [`QuerySpec::name`].
    pub fn name(&self) -> &str {
        &self.shared.spec.name
    }

    pub fn state(&self) -> QueryState {
        self.shared.board.state()
    }

    /// Whether this server has yet to get its partitions of the query, or their state.
    pub fn is_starting(&self) -> bool {
        match self.state() {
            QueryState::Running => self.shared.board.is_heir() || !self.shared.services.node.has_joined(),
            state => state == QueryState::Starting,
        }
    }

    /// Those that run here, are being restored, or are kept as standbys.
    pub fn tasks(&self) -> Vec<TaskStatus> {
        self.shared.board.copies().into_iter().map(|(_, status)| status).collect()
    }

    /// About how much of the disk their state takes.
    pub fn state_bytes(&self) -> u64 {
        self.shared.board.copies().iter().map(|(keyspace, _)| keyspace.disk_bytes()).sum()
    }

    /// The topics that a task reads, or would read if it ran, in the order of [`TaskStatus::inputs`].
    pub fn input_topics(&self, task: &TaskStatus) -> Vec<String> {
        let inputs = self.shared.wiring.stages.get(task.stage).into_iter().flat_map(|stage| &stage.inputs);
        let in_use = inputs
            .enumerate()
            .filter(|(at, input)| *at < task.inputs.len() || !matches!(input.kind, InputKind::Misplaced { .. }));
        in_use.map(|(_, input)| input.topic.clone()).collect()
    }

    pub fn stats(&self) -> &QueryStats {
        &self.shared.stats
    }

    /// A paused query reads nothing. It keeps its partitions, and its table can be pulled.
    pub fn set_paused(&self, paused: bool) {
        if self.shared.paused.swap(paused, Ordering::Relaxed) != paused {
            self.dispatcher.stir(&self.shared);
        }
    }

    /// Where its checkpoints say that it goes on in a partition of one of its sources.
    pub fn committed(&self, at: &TopicPartition) -> Option<Offset> {
        let Shared { wiring, checkpoints, spec, .. } = &*self.shared;
        let offset_in = |(number, stage): (usize, &WiredStage)| {
            let input = stage.inputs.iter().position(|input| input.topic == at.topic)?;
            let (task, position) = wiring.place_of(number, input, at.partition);
            Some(checkpoints.get(&checkpoint_key(&spec.name, (number, task))).ok()?.inputs.get(position)?.0.offset)
        };
        wiring.stages.iter().enumerate().filter_map(offset_in).min()
    }

    /// Commits what has been processed, and stops. This server keeps the partitions for a successor with the same name.
    pub fn stop(&self) {
        self.begin_to_stop();
        self.dispatcher.wait_until_stopped(&self.shared);
    }

    pub fn begin_to_stop(&self) {
        self.dispatcher.stop(&self.shared);
    }

    pub fn has_stopped(&self) -> bool {
        self.dispatcher.has_stopped(&self.shared)
    }

    /// The number of the stage that holds its table, and that table's number of partitions.
    pub fn table_tasks(&self) -> Option<(usize, u32)> {
        let wiring = &self.shared.wiring;
        wiring.table_stage().map(|number| (number, wiring.stages[number].partitions))
    }

    /// `None` unless every partition of its table is active on this server.
    pub fn whole_table(&self) -> Option<WholeTable> {
        self.shared.board.whole_table().filter(|_| !self.shared.services.node.is_cut_off()).map(WholeTable)
    }

    pub(crate) fn table_stage(&self) -> Result<TableStage<'_>> {
        let (number, _) = self.table_tasks().ok_or(Error::TableNotReady(0))?;
        Ok(TableStage { plan: &self.shared.spec.plan, stage: &self.shared.wiring.stages[number] })
    }

    /// See [`TaskStatus::pull_lag`].
    pub(crate) fn table_partition(&self, partition: PartitionId, max_lag: Option<u64>) -> Result<Keyspace> {
        let found = self.table_tasks().and_then(|(stage, _)| self.shared.board.readable((stage, partition), max_lag));
        // Another server may own the partition by now, so this copy is no better than a standby.
        let found = found.filter(|_| max_lag.is_some() || !self.shared.services.node.is_cut_off());
        found.ok_or(Error::TableNotReady(partition.0))
    }
}

impl Drop for RunningQuery {
    fn drop(&mut self) {
        self.begin_to_stop();
    }
}
