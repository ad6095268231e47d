//! Global tables: each server reads the whole topic into a store, once for all the queries that join it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use freshet_log::{Reader, TopicPartition, Waker};
use freshet_operators::{Row, Stage, Stop, Topology};
use freshet_plan::{Cut, QueryPlan, Source};
use freshet_state::{Keyspace, Layout, SharedStore, TaskState};
use freshet_types::{Offset, PartitionId, QueryId};
use parking_lot::Mutex;

use super::stats;
use crate::error::isolated;
use crate::input::{Feed, Input};
use crate::origin::Origin;
use crate::pool::{Job, JobHandle, Kind, NextTurn};
use crate::task::{Context, Destination, StageTask};
use crate::{Error, QueryStats, Result, Runtime, Services, Tuning};

const RETRY: Duration = Duration::from_secs(1);
/// How soon it notices partitions that were added to the topic.
const RECOUNT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct GlobalTables {
    in_use: Mutex<Vec<Weak<GlobalTable>>>,
    ever_loaded: AtomicU64,
}

/// It is loaded for as long as a query holds it.
pub(crate) struct GlobalTable {
    source: Arc<Source>,
    /// Stamps its local state.
    name: String,
    pub store: SharedStore,
    status: Arc<Mutex<Status>>,
    loader: JobHandle<Loader>,
}

#[derive(Default)]
struct Status {
    /// For each partition, how far the store reflects it.
    positions: Vec<Offset>,
    failure: Option<String>,
    waiting: Vec<Waker>,
}

/// Holds a query back until the tables that it joins have the rows that were there when it started.
pub(crate) struct Gate {
    tables: Vec<(Arc<GlobalTable>, Vec<Offset>)>,
    waker: Waker,
}

struct Loader {
    services: Arc<Services>,
    source: Arc<Source>,
    name: String,
    stage: Stage,
    keyspace: Keyspace,
    store: SharedStore,
    status: Arc<Mutex<Status>>,
    stats: QueryStats,
    waker: Waker,
    /// `None` before the first turn and after a failure.
    work: Option<(Box<dyn Reader>, StageTask)>,
    counted: Instant,
}

pub(crate) fn global_tables(runtime: &Runtime, stage: &Stage) -> Result<Vec<Arc<GlobalTable>>> {
    stage.global_tables.iter().map(|source| global_table(runtime, source)).collect()
}

pub(crate) fn is_in_use(runtime: &Runtime, name: &str) -> bool {
    runtime.globals.in_use.lock().iter().filter_map(Weak::upgrade).any(|table| table.name == name)
}

fn global_table(runtime: &Runtime, source: &Arc<Source>) -> Result<Arc<GlobalTable>> {
    let mut in_use = runtime.globals.in_use.lock();
    in_use.retain(|table| table.strong_count() > 0);
    // One that has failed may hold the rows of a topic that has since been deleted.
    let is_usable = |table: &Arc<GlobalTable>| table.source == *source && table.status.lock().failure.is_none();
    if let Some(table) = in_use.iter().filter_map(Weak::upgrade).find(is_usable) {
        return Ok(table);
    }
    let name = format!("global-{}", runtime.globals.ever_loaded.fetch_add(1, Ordering::Relaxed));
    let mut plan = QueryPlan::holding(source.clone(), 1);
    plan.assign_state_ids(Cut::Never);
    let stage = Topology::compile(&plan, Cut::Never)?.stages.remove(0);
    let keyspace = runtime.services.keyspace(&stage.layout, &name, "")?;
    keyspace.clear()?;
    let rows = Layout::default().add_keyed(plan.result().state.stores["rows"]);
    let (store, status) = (SharedStore::new(&keyspace, rows), Arc::<Mutex<Status>>::default());
    let loader = runtime.pool.jobs.try_spawn(Kind::Waiting, |waker| {
        Ok::<_, Error>(Loader {
            services: runtime.services.clone(),
            source: source.clone(),
            name: name.clone(),
            stage,
            keyspace,
            store: store.clone(),
            status: status.clone(),
            stats: stats::new_stats(runtime, QueryId(format!("GLOBAL TABLE {}", source.name)), &plan),
            waker,
            work: None,
            counted: Instant::now(),
        })
    })?;
    let table = Arc::new(GlobalTable { source: source.clone(), name, store, status, loader });
    in_use.push(Arc::downgrade(&table));
    Ok(table)
}

impl Drop for GlobalTable {
    fn drop(&mut self) {
        if let Some(Loader { services, name, stats, .. }) = self.loader.take()
            && let Err(error) = services.remove_state(|other| other == name)
        {
            stats.failed(&error);
        }
    }
}

impl Gate {
    pub fn new<'t>(
        tables: impl IntoIterator<Item = &'t Arc<GlobalTable>>,
        services: &Services,
        waker: Waker,
    ) -> Result<Gate> {
        let with_ends = |table: &Arc<GlobalTable>| {
            let end = |partition: TopicPartition| Ok(services.log.bounds(&partition)?.stable_end);
            Ok((table.clone(), partitions(&table.source, services)?.map(end).collect::<Result<_>>()?))
        };
        Ok(Gate { tables: tables.into_iter().map(with_ends).collect::<Result<_>>()?, waker })
    }

    /// While it is shut, the waker is called whenever a table has got further. Fails while a table cannot be read.
    pub fn is_open(&self) -> Result<bool> {
        for (table, ends) in &self.tables {
            let mut status = table.status.lock();
            if let Some(problem) = status.failure.clone() {
                return Err(Error::Record { place: format!("the global table {}", table.source.name), problem });
            }
            if status.positions.len() < ends.len() || status.positions.iter().zip(ends).any(|(at, end)| at < end) {
                status.waiting.push(self.waker.clone());
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Loader {
    fn open(&self) -> Result<(Box<dyn Reader>, StageTask)> {
        let (log, plan) = (&self.services.log, QueryPlan::holding(self.source.clone(), 1));
        let (mut reader, mut inputs) = (log.reader(self.waker.clone())?, Vec::new());
        for (number, partition) in partitions(&self.source, &self.services)?.enumerate() {
            let reached = self.status.lock().positions.get(number).copied();
            let from = reached.map_or_else(|| log.bounds(&partition).map(|bounds| bounds.start), Ok)?;
            let feed = Feed::of_topic(&self.source.topic, &plan, &self.stage, &self.services.formats)?;
            inputs.push(Input::open(&mut *reader, partition, from, None, feed)?);
        }
        let state = TaskState::open(&self.stage.layout, self.keyspace.clone())?;
        Ok((reader, StageTask::open(inputs, state, &Context::alone(&self.stage, &self.stats, &Tuning::default()))?))
    }

    fn load(&mut self) -> Result<NextTurn> {
        if self.counted.elapsed() >= RECOUNT {
            self.counted = Instant::now();
            let count = partitions(&self.source, &self.services)?.count();
            self.work.take_if(|(_, task)| task.inputs.len() != count);
        }
        let (mut reader, mut task) = self.work.take().map_or_else(|| self.open(), Ok)?;
        task.refill(&mut *reader)?;
        let worked = task.drain(&Context::alone(&self.stage, &self.stats, &Tuning::default()), &mut Nowhere)?;
        if task.state.has_changes() {
            task.state.save(Offset(0))?;
            self.store.announce_change();
        }
        self.status.lock().positions = task.inputs.iter().map(Input::position).collect();
        self.work = Some((reader, task));
        Ok(if worked { NextTurn::Now } else { NextTurn::At(self.counted + RECOUNT) })
    }
}

impl Job for Loader {
    fn turn(&mut self) -> NextTurn {
        let outcome = isolated(|| self.load());
        let waiting = {
            let mut status = self.status.lock();
            status.failure = outcome.as_ref().err().map(Error::to_string);
            std::mem::take(&mut status.waiting)
        };
        waiting.iter().for_each(|wake| wake());
        outcome.unwrap_or(NextTurn::At(Instant::now() + RETRY))
    }
}

fn partitions<'s>(source: &'s Source, services: &Services) -> Result<impl Iterator<Item = TopicPartition> + use<'s>> {
    let count = services.partitions.of(services.log.partition_count(&source.topic)?);
    Ok((0..count).map(|number| TopicPartition::new(&source.topic, PartitionId(number))))
}

/// A table's rows are only stored.
struct Nowhere;

impl Destination for Nowhere {
    fn write(&mut self, _: usize, _: &Row, _: &Origin) -> Result<(), Stop> {
        Ok(())
    }
}
