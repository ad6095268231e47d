//! Push queries, and pull queries on streams: one task that reads every partition, with no group and no topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Reader, TopicPartition, Waker, offsets_at, unparker};
use freshet_operators::{Output, Row, Stage, Stop, Topology};
use freshet_plan::{Cut, Operation, QueryPlan, Start};
use freshet_state::TaskState;
use freshet_types::{Offset, PartitionId, QueryId};

use super::global;
use super::stats;
use crate::client::{Delivery, Page};
use crate::error::isolated;
use crate::global::Gate;
use crate::idleness::Idleness;
use crate::input::{Feed, Input};
use crate::origin::Origin;
use crate::pool::{Job, JobHandle, NextTurn};
use crate::pull::Allowance;
use crate::skips::SkipReports;
use crate::task::{Context, Destination, StageTask};
use crate::upstream::{Follower, Probes};
use crate::{Continuation, Demand, QueryStats, Result, RowSink, Runtime, Services, Tuning};

/// Unsaved state beyond this goes to disk.
const SAVE_AT_BYTES: usize = 4 << 20;
/// Records and steps of a fan-out, after which the client must be ready for more.
const STEPS_IN_A_TURN: u32 = 20_000;
const PURGE_LIMIT: usize = 100_000;
const LOG_PATIENCE: Duration = Duration::from_secs(60);
/// How soon a query with no input notices that its client has gone.
pub(crate) const IDLE_CHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Endless,
    /// Up to the records that are there when the query starts.
    UpToNow,
}

/// A compiled plan that ends in a deliver step.
pub struct TransientPlan {
    pub plan: QueryPlan,
    /// With one, it starts there and sends tokens. It must be of the [`TransientPlan::resumable_topic`].
    pub continuation: Option<Continuation>,
    extent: Extent,
    stage: Stage,
}

impl TransientPlan {
    pub fn compile(mut plan: QueryPlan, extent: Extent) -> Result<TransientPlan> {
        plan.assign_state_ids(Cut::Never);
        Ok(TransientPlan {
            stage: Topology::compile(&plan, Cut::Never)?.stages.remove(0),
            plan,
            continuation: None,
            extent,
        })
    }

    /// The topic whose reader it shares with other queries: it keeps no state, and starts at the latest record.
    pub fn shared_topic(&self) -> Option<&str> {
        let (topic, start) = self.only_read()?;
        (start == Start::Latest && self.plan.start_time.is_none() && self.stage.layout.is_empty()).then_some(topic)
    }

    /// The one topic of a query whose rows for `sink` follow from its positions in that topic alone.
    pub fn resumable_topic(&self, sink: &dyn RowSink) -> Option<&str> {
        use Operation::{Deliver, Filter, Materialize, Project, Read};
        // The filter of a table keeps rows only to know which deletes to send.
        let only_filters = self.plan.steps.iter().all(|step| {
            matches!(step.operation, Read { .. } | Materialize { .. } | Filter { .. } | Project { .. } | Deliver { .. })
        });
        let needs_no_state = self.stage.layout.is_empty() || (only_filters && !sink.takes_deletes());
        self.only_read().filter(|_| needs_no_state).map(|(topic, _)| topic)
    }

    fn only_read(&self) -> Option<(&str, Start)> {
        let [only] = &self.stage.entries[..] else { return None };
        match &self.plan.steps[only.step].operation {
            Operation::Read { source, start } => Some((&source.topic, *start)),
            _ => None,
        }
    }
}

/// Dropping it stops the query.
pub struct TransientQuery(Box<dyn Fn() + Send>);

impl TransientQuery {
    pub(crate) fn new(job: JobHandle<impl Ending + Job>) -> TransientQuery {
        TransientQuery(Box::new(move || job.take().iter_mut().for_each(|job| job.end(Ok(())))))
    }
}

impl Drop for TransientQuery {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// A job that has a client to tell when it ends.
pub(crate) trait Ending {
    /// Only the first call has an effect.
    fn end(&mut self, outcome: Result<()>);

    fn go_on_or_end(&mut self, turn: Result<NextTurn>) -> NextTurn {
        match turn {
            Ok(NextTurn::Never) => self.end(Ok(())),
            Ok(next) => return next,
            Err(error) => self.end(Err(error)),
        }
        NextTurn::Never
    }
}

struct Transient {
    services: Arc<Services>,
    id: QueryId,
    stage: Stage,
    stats: QueryStats,
    tuning: Tuning,
    extent: Extent,
    delivery: Delivery,
    skips: SkipReports,
    continuation: Option<Continuation>,
    gate: Gate,
    /// For an endless query whose results depend on the order of its rows.
    idleness: Option<Idleness>,
    /// A pull query's. It has no turn before `rests_until`.
    allowance: Option<Arc<Allowance>>,
    rests_until: Option<Instant>,
    /// `None` once the query has ended.
    work: Option<(Box<dyn Reader>, StageTask, Follower)>,
}

pub(crate) fn start(
    runtime: &Runtime,
    id: QueryId,
    compiled: TransientPlan,
    page: Page,
    tuning: Tuning,
    mut sink: Box<dyn RowSink>,
) -> Result<TransientQuery> {
    let services = runtime.services.clone();
    let global_tables = global::global_tables(runtime, &compiled.stage)?;
    let make = |waker: Waker| {
        let gate = Gate::new(&global_tables, &services, waker.clone())?;
        sink.on_demand(waker.clone());
        let mut reader = match compiled.shared_topic() {
            Some(topic) => runtime.tails.follow(&services.log, topic, waker.clone())?,
            None => services.log.reader(waker.clone())?,
        };
        let TransientPlan { plan, mut continuation, extent, stage } = compiled;
        let inputs = open_inputs(&services, &mut *reader, &plan, &stage, extent, continuation.as_ref())?;
        continuation.iter_mut().for_each(|start| start.send(&inputs, &mut *sink));
        let keyspace = services.keyspace(&stage.layout, &id.0, "")?;
        let shared = global_tables.iter().map(|table| table.store.clone()).collect();
        let state = TaskState::resume(&stage.layout, keyspace, shared)?;
        let stats = stats::new_stats(runtime, id.clone(), &plan);
        let needs_watermarks = stage.follows_time && extent == Extent::Endless;
        let topics = inputs.chunk_by(|a, b| a.partition.topic == b.partition.topic).filter(|_| needs_watermarks);
        let topics = topics.map(|inputs| (inputs[0].partition.topic.clone(), inputs.len() as u32)).collect();
        let idleness = needs_watermarks
            .then(|| Idleness::new(services.log.clone(), runtime.pool.jobs.clone(), &tuning, waker.clone()));
        let follower =
            Follower::new(services.clone(), Arc::new(Probes::new(runtime, "", topics, &tuning).into()), waker);
        let work = Some((reader, StageTask::open(inputs, state, &Context::alone(&stage, &stats, &tuning))?, follower));
        let (delivery, skips) = (Delivery::new(&plan, page, &tuning, sink), SkipReports::default());
        let allowance = (extent == Extent::UpToNow).then(|| runtime.pull_allowance.clone());
        Ok(Transient {
            services,
            id,
            stage,
            stats,
            tuning,
            extent,
            delivery,
            skips,
            continuation,
            gate,
            idleness,
            allowance,
            rests_until: None,
            work,
        })
    };
    runtime.pool.spawn(make).map(TransientQuery::new)
}

/// Takes the records that are there now through a stage with no state, on the calling thread.
pub(crate) fn read_to_end(
    runtime: &Runtime,
    id: &QueryId,
    plan: &QueryPlan,
    context: &Context,
    output: &mut dyn Output,
) -> Result<()> {
    let (stage, mut reader) = (context.stage, runtime.services.log.reader(unparker())?);
    let inputs = open_inputs(&runtime.services, &mut *reader, plan, stage, Extent::UpToNow, None)?;
    let state = TaskState::open(&stage.layout, runtime.services.keyspace(&stage.layout, &id.0, "")?)?;
    let mut task = StageTask::open(inputs, state, context)?;
    let mut last_progress = Instant::now();
    loop {
        task.refill(&mut *reader)?;
        let worked = task.drain(context, &mut Passed(output))?;
        output.pause(&mut task.state)?;
        if task.inputs.iter().all(Input::has_ended) {
            return Ok(());
        } else if worked {
            last_progress = Instant::now();
        } else if last_progress.elapsed() > LOG_PATIENCE {
            return Err(Stop::Failed(format!("the log gave no record for {LOG_PATIENCE:?}").into()).into());
        } else {
            std::thread::park_timeout(IDLE_CHECK);
        }
    }
}

struct Passed<'o>(&'o mut dyn Output);

impl Destination for Passed<'_> {
    fn write(&mut self, exit: usize, row: &Row, _: &Origin) -> Result<(), Stop> {
        self.0.write(exit, row)
    }
}

fn open_inputs(
    services: &Services,
    reader: &mut dyn Reader,
    plan: &QueryPlan,
    stage: &Stage,
    extent: Extent,
    continuation: Option<&Continuation>,
) -> Result<Vec<Input>> {
    let mut inputs: Vec<Input> = Vec::new();
    for step in &plan.steps {
        let Operation::Read { source, start } = &step.operation else { continue };
        if inputs.iter().any(|input| input.partition.topic == source.topic) {
            continue;
        }
        let partitions = services.partitions.of(step.output.partitions);
        let time = plan.start_time.filter(|_| *start == Start::Latest);
        let timed = time.map(|time| offsets_at(&*services.log, &source.topic, partitions, time)).transpose()?;
        for number in 0..partitions {
            let partition = TopicPartition::new(&source.topic, PartitionId(number));
            let bounds = services.log.bounds(&partition)?;
            let from = if *start == Start::Earliest { bounds.start } else { bounds.stable_end };
            let from = timed.as_ref().map_or(from, |offsets| offsets[number as usize]);
            let from = continuation.and_then(|token| token.start_of(partition.partition, bounds.start)).unwrap_or(from);
            let stop_at = (extent == Extent::UpToNow).then_some(bounds.stable_end);
            let feed = Feed::of_topic(&source.topic, plan, stage, &services.formats)?;
            inputs.push(Input::open(reader, partition, from, stop_at, feed)?);
        }
    }
    Ok(inputs)
}

impl Transient {
    fn work(&mut self) -> Result<NextTurn> {
        let Some((reader, task, follower)) = &mut self.work else { return Ok(NextTurn::Never) };
        self.delivery.page.check_limit()?;
        match self.delivery.sink.flush() {
            Demand::More if self.gate.is_open()? => {}
            Demand::More | Demand::Later => return Ok(NextTurn::At(Instant::now() + IDLE_CHECK)),
            Demand::Never => return Ok(NextTurn::Never),
        }
        task.refill(&mut **reader)?;
        self.delivery.steps_left = STEPS_IN_A_TURN;
        let context = Context::alone(&self.stage, &self.stats, &self.tuning);
        follower.introduce(task, &self.stage);
        if !follower.knows_order(std::slice::from_mut(task))? {
            return Ok(NextTurn::At(Instant::now() + IDLE_CHECK));
        }
        follower.introduce(task, &self.stage);
        self.idleness.iter_mut().for_each(|idleness| idleness.update(std::slice::from_mut(task)));
        let worked = task.drain(&context, &mut self.delivery)?;
        let (alarm, latest) = (task.tick(&context, &mut self.delivery)?, task.latest_seen);
        let followed = follower.follow(std::slice::from_mut(task), latest)?;
        let (worked, next_check) = (worked || followed.worked, Instant::now() + IDLE_CHECK);
        let ask_again = self.idleness.as_mut().and_then(|idleness| idleness.ask(std::slice::from_mut(task), latest));
        let alarm = [alarm, followed.call_again, ask_again].into_iter().flatten().min();
        if task.state.changed_bytes() > SAVE_AT_BYTES {
            task.state.save(Offset(0))?;
            task.purge(&self.stage, PURGE_LIMIT)?;
        }
        task.state.trim_caches();
        let has_backlog = task.is_suspended() || !task.inputs.iter().all(Input::is_drained);
        if self.delivery.due(has_backlog).is_some_and(|due| due <= Instant::now()) {
            self.delivery.release()?;
        }
        let held_until = self.delivery.due(has_backlog);
        if let Some(continuation) = self.continuation.as_mut().filter(|_| held_until.is_none()) {
            continuation.follow(&task.inputs, &mut *self.delivery.sink);
        }
        if self.extent == Extent::Endless {
            self.skips.tell_when_due(&self.stats, &mut *self.delivery.sink);
        }
        // The next turn comes after those of all other queries, and these rows need not wait for it.
        self.delivery.sink.flush();
        Ok(match task.inputs.iter().all(Input::has_ended) && !task.is_suspended() {
            true => NextTurn::Never,
            false if worked => NextTurn::Now,
            false => NextTurn::At(alarm.into_iter().chain(held_until).fold(next_check, Instant::min)),
        })
    }
}

impl Ending for Transient {
    fn end(&mut self, outcome: Result<()>) {
        if self.work.take().is_none() {
            return;
        }
        let outcome = outcome.and_then(|()| Ok(self.delivery.release()?));
        self.skips.tell(&self.stats, &mut *self.delivery.sink);
        self.delivery.sink.finish(self.delivery.page.end(outcome));
        if !self.stage.layout.is_empty()
            && let Err(error) = self.services.remove_state(|name| name == self.id.0)
        {
            self.stats.failed(&error);
        }
    }
}

impl Job for Transient {
    fn turn(&mut self) -> NextTurn {
        if let Some(until) = self.rests_until.filter(|&until| Instant::now() < until) {
            return NextTurn::At(until);
        }
        let outcome;
        (outcome, self.rests_until) = match self.allowance.clone() {
            Some(allowance) => allowance.pay_for(|| isolated(|| self.work())),
            None => (isolated(|| self.work()), None),
        };
        self.go_on_or_end(outcome)
    }
}
