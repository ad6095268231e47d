//! Persistent queries.

mod active;
mod alignment;
mod attempt;
mod budget;
mod checkpoints;
mod claims;
mod coalescer;
mod dead_letters;
mod exits;
mod group_member;
mod packer;
mod restore;
mod sample;
mod sender;
mod standbys;
mod startup;
mod wiring;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_log::{NewTopic, OutputId, Receipts, Writer};
use freshet_plan::{Cut, QueryPlan, Stages, stage_of_each_step};
use freshet_state::Keyspace;
use freshet_types::{Offset, PartitionId, QueryId};
use parking_lot::Mutex;

pub(crate) use self::checkpoints::{Checkpoints, key as checkpoint_key};
use self::claims::{Claims, TaskId};
pub use self::claims::{ReadPosition, Role, TaskStatus};
use self::group_member::GroupMember;
use self::standbys::Standbys;
pub(crate) use self::wiring::{InputKind, StageTopics, topics_of_stages};
use self::wiring::{WiredStage, Wiring};
use super::global;
use super::stats;
use crate::global::GlobalTable;
use crate::pool::JobHandle;
use crate::task::Context;
use crate::upstream::Probes;
use crate::{Error, Guarantee, QueryStats, Result, Runtime, Services, Tuning};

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
    members: Vec<JobHandle<GroupMember>>,
    standbys: JobHandle<Standbys>,
}

/// What a query's members have in common.
struct Shared {
    services: Arc<Services>,
    checkpoints: Arc<Checkpoints>,
    spec: QuerySpec,
    wiring: Wiring,
    source_topics: Vec<String>,
    /// For each stage.
    global_tables: Vec<Vec<Arc<GlobalTable>>>,
    probes: Arc<Mutex<Probes>>,
    stats: QueryStats,
    paused: AtomicBool,
    member_states: Mutex<Vec<QueryState>>,
    claims: Arc<Claims>,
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

    /// It must exist before any query starts.
    pub fn checkpoint_topic(&self) -> NewTopic {
        self.checkpoints.new_topic()
    }

    /// For a query that has ended on every server.
    pub fn delete_checkpoints(&self, name: &str, plan: &QueryPlan) -> Result<()> {
        let stages = Wiring::new(name, plan, &self.services)?.stages.into_iter().enumerate();
        let tasks = stages
            .flat_map(|(number, stage)| (0..stage.partitions).map(move |partition| (number, PartitionId(partition))));
        self.checkpoints.delete(&tasks.map(|task| checkpoints::key(name, task)).collect::<Vec<_>>())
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
        let most_tasks = wiring.stages.iter().map(|stage| stage.partitions as usize).max().unwrap_or(1);
        let member_count = self.pool.size().min(most_tasks);
        let table = wiring.table_stage().map(|number| (number, wiring.stages[number].partitions));
        let claims = Arc::new(Claims::new(table, spec.tuning.standbys > 0));
        let shared = Arc::new(Shared {
            services: self.services.clone(),
            checkpoints: self.checkpoints.clone(),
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
            member_states: Mutex::new(vec![QueryState::Starting; member_count]),
            claims,
        });
        let spawn =
            |number| self.pool.spawn(|waker| Ok::<_, Infallible>(GroupMember::new(shared.clone(), number, waker)));
        let Ok(members) = (0..member_count).map(spawn).collect();
        let Ok(standbys) = self.pool.spawn(|waker| Ok::<_, Infallible>(Standbys::new(shared.clone(), waker)));
        Ok(RunningQuery { shared, members, standbys })
    }
}

impl Shared {
    fn state(&self) -> QueryState {
        self.member_states.lock().iter().copied().max().unwrap_or(QueryState::Starting)
    }

    fn context<'a>(&'a self, stage: usize, stats: &'a QueryStats) -> Context<'a> {
        let WiredStage { operators, needs_watermarks, .. } = &self.wiring.stages[stage];
        Context {
            needs_watermarks: *needs_watermarks,
            source_topics: &self.source_topics,
            skipped: &self.spec.skipped,
            ..Context::alone(operators, stats, &self.spec.tuning)
        }
    }

    /// For one of the user's topics. Also returns its number of partitions.
    fn open_output(&self, topic: &str, writer: &mut dyn Writer) -> Result<(OutputId, u32)> {
        let partitions = self.services.log.partition_count(topic)?;
        let output = match self.spec.tuning.guarantee {
            Guarantee::ExactlyOnce => writer.open_output(topic, Receipts::None)?,
            Guarantee::AtLeastOnce => writer.open_immediate_output(topic)?,
        };
        Ok((output, self.services.partitions.of(partitions)))
    }

    fn keyspace(&self, (stage, partition): TaskId) -> Result<Keyspace> {
        self.services.keyspace(&self.wiring.stages[stage].layout, &self.spec.name, &format!("{stage}/{partition}"))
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
        self.shared.state()
    }

    /// Those that run here, are being restored, or are kept as standbys.
    pub fn tasks(&self) -> Vec<TaskStatus> {
        self.shared.claims.copies().into_iter().map(|(_, status)| status).collect()
    }

    /// About how much of the disk their state takes.
    pub fn state_bytes(&self) -> u64 {
        self.shared.claims.copies().iter().map(|(keyspace, _)| keyspace.disk_bytes()).sum()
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
        self.shared.paused.store(paused, Ordering::Relaxed);
        self.members.iter().for_each(|member| (member.wake)());
    }

    /// Commits what has been processed, and stops.
    pub fn stop(&self, stopping: Stopping) {
        drop(self.standbys.take());
        let mut members: Vec<GroupMember> = self.members.iter().filter_map(JobHandle::take).collect();
        // The first member to leave starts a rebalance, after which the others could not commit.
        members.iter_mut().for_each(GroupMember::commit_last);
        std::thread::scope(|scope| {
            members.into_iter().for_each(|member| drop(scope.spawn(move || member.close(stopping))))
        });
    }

    /// The number of the stage that holds its table, and that table's number of partitions.
    pub fn table_tasks(&self) -> Option<(usize, u32)> {
        let wiring = &self.shared.wiring;
        wiring.table_stage().map(|number| (number, wiring.stages[number].partitions))
    }

    /// `None` unless every partition of its table is active on this server.
    pub fn whole_table(&self) -> Option<WholeTable> {
        self.shared.claims.whole_table().map(WholeTable)
    }

    pub(crate) fn table_stage(&self) -> Result<TableStage<'_>> {
        let (number, _) = self.table_tasks().ok_or(Error::TableNotReady(0))?;
        Ok(TableStage { plan: &self.shared.spec.plan, stage: &self.shared.wiring.stages[number] })
    }

    /// See [`TaskStatus::pull_lag`].
    pub(crate) fn table_partition(&self, partition: PartitionId, max_lag: Option<u64>) -> Result<Keyspace> {
        let found = self.table_tasks().and_then(|(stage, _)| self.shared.claims.readable((stage, partition), max_lag));
        found.ok_or(Error::TableNotReady(partition.0))
    }
}

impl Drop for RunningQuery {
    fn drop(&mut self) {
        self.stop(Stopping::ForReplacement);
    }
}
