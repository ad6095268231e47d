//! Push queries, and pull queries on streams: one task that reads every partition, with no group and no topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Reader, TopicPartition, Waker};
use freshet_operators::{Cut, Row, Stage, Stop, Topology};
use freshet_plan::{Kind, Operation, QueryPlan, Start};
use freshet_state::TaskState;
use freshet_types::{Offset, PartitionId, QueryId};

use crate::client::Delivery;
use crate::error::isolated;
use crate::input::{Feed, Input};
use crate::pool::{Job, JobHandle, NextTurn};
use crate::task::{Context, Destination, Origin, StageTask};
use crate::{Demand, QueryStats, Result, RowSink, Runtime, Services, Tuning};

/// Unsaved state beyond this goes to disk.
const SAVE_AT_BYTES: usize = 4 << 20;
const PURGE_LIMIT: usize = 100_000;
const SLOW_CLIENT_RETRY: Duration = Duration::from_millis(10);
/// How soon a query with no input notices that its client has gone.
const IDLE_CHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Endless,
    /// Up to the records that are there when the query starts.
    UpToNow,
}

/// Dropping it stops the query.
pub struct TransientQuery(JobHandle<Transient>);

impl Drop for TransientQuery {
    fn drop(&mut self) {
        if let Some(mut query) = self.0.take() {
            query.end(Ok(()));
        }
    }
}

struct Transient {
    services: Arc<Services>,
    id: QueryId,
    stage: Stage,
    stats: QueryStats,
    tuning: Tuning,
    client: Client,
    /// `None` once the query has ended.
    work: Option<(Box<dyn Reader>, StageTask)>,
}

struct Client {
    delivery: Delivery,
    kind: Kind,
}

impl Runtime {
    /// Starts a plan that ends in a deliver step. Every record written after this returns is seen.
    pub fn start_transient(
        &self,
        id: QueryId,
        plan: &QueryPlan,
        extent: Extent,
        limit: Option<u64>,
        tuning: Tuning,
        sink: Box<dyn RowSink>,
    ) -> Result<TransientQuery> {
        let services = self.services.clone();
        let stage = Topology::compile(plan, Cut::Never)?.stages.remove(0);
        let client = Client { delivery: Delivery::new(plan, limit, sink), kind: plan.result().output.kind };
        let make = |waker: Waker| {
            let mut reader = services.log.reader(waker)?;
            let inputs = open_inputs(&services, &mut *reader, plan, &stage, extent)?;
            let state = TaskState::open(&stage.layout, services.keyspace(&stage.layout, &id.0, "")?)?;
            let (stats, work) = (QueryStats::new(id.clone()), Some((reader, StageTask::new(inputs, state))));
            Ok(Transient { services, id, stage, stats, tuning, client, work })
        };
        self.pool.spawn(make).map(TransientQuery)
    }
}

fn open_inputs(
    services: &Services,
    reader: &mut dyn Reader,
    plan: &QueryPlan,
    stage: &Stage,
    extent: Extent,
) -> Result<Vec<Input>> {
    let mut inputs: Vec<Input> = Vec::new();
    for step in &plan.steps {
        let Operation::Read { source, start } = &step.operation else { continue };
        if inputs.iter().any(|input| input.partition.topic == source.topic) {
            continue;
        }
        for partition in 0..services.partitions.of(step.output.partitions) {
            let partition = TopicPartition::new(&source.topic, PartitionId(partition));
            let bounds = services.log.bounds(&partition)?;
            let from = if *start == Start::Earliest { bounds.start } else { bounds.stable_end };
            let stop_at = (extent == Extent::UpToNow).then_some(bounds.stable_end);
            let feed = Feed::of_topic(&source.topic, plan, stage, &services.formats)?;
            inputs.push(Input::open(reader, partition, from, stop_at, feed)?);
        }
    }
    Ok(inputs)
}

impl Transient {
    fn work(&mut self) -> Result<NextTurn> {
        let Some((reader, task)) = &mut self.work else { return Ok(NextTurn::Never) };
        self.client.delivery.check_limit()?;
        match self.client.delivery.sink.flush() {
            Demand::More => {}
            Demand::Later => return Ok(NextTurn::At(Instant::now() + SLOW_CLIENT_RETRY)),
            Demand::Never => return Ok(NextTurn::Never),
        }
        task.refill(&mut **reader)?;
        let worked =
            task.drain(&Context { stage: &self.stage, stats: &self.stats, tuning: &self.tuning }, &mut self.client)?;
        if task.state.changed_bytes() > SAVE_AT_BYTES {
            task.state.save(Offset(0))?;
            task.purge(&self.stage, PURGE_LIMIT)?;
        }
        task.state.trim_caches();
        Ok(match task.inputs.iter().all(Input::has_ended) {
            true => NextTurn::Never,
            false if worked => NextTurn::Now,
            false => NextTurn::At(Instant::now() + IDLE_CHECK),
        })
    }

    fn end(&mut self, outcome: Result<()>) {
        if self.work.take().is_none() {
            return;
        }
        self.client.delivery.finish(outcome);
        if !self.stage.layout.is_empty()
            && let Err(error) = self.services.remove_state(|name| name == self.id.0)
        {
            self.stats.failed(&error);
        }
    }
}

impl Job for Transient {
    fn turn(&mut self) -> NextTurn {
        match isolated(|| self.work()) {
            Ok(NextTurn::Never) => self.end(Ok(())),
            Ok(next) => return next,
            Err(error) => self.end(Err(error)),
        }
        NextTurn::Never
    }
}

impl Destination for Client {
    fn write(&mut self, _: usize, row: &Row, _: &Origin) -> Result<(), Stop> {
        // A stream's record with no value is no row, and ksqlDB shows none.
        if self.kind == Kind::Stream && row.values.is_none() { Ok(()) } else { self.delivery.deliver(row) }
    }
}
