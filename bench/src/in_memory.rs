//! Freshet's queries on records that are already in memory: decoding, operators, state and encoding, and nothing else.
//!
//! One thread takes a batch of each topic through every query that reads it. There is no log, repartition, changelog or
//! transaction, so what Freshet costs beyond this goes to those.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_formats::Formats;
use freshet_log::{Batch, Record};
use freshet_operators::{Buffers, Notice, Row, Stage, Stop, Task, TimeLimits, Topology};
use freshet_plan::{Catalog, Cut, Defaults, Operation, Planner, QueryPlan, Source, TopicSize};
use freshet_runtime::{RecordDecoder, RecordEncoder};
use freshet_state::{Database, TaskState};
use freshet_types::{Arena, Offset, PartitionId, Timestamp};
use rustix::time::{ClockId, clock_gettime};

use crate::answers::Extent;
use crate::engine::{Engine, freshet_statements};
use crate::job::Job;
use crate::output::Output;
use crate::results::Sample;
use crate::trial::events_for;
use crate::{Options, Result};

/// The default of `freshet.memory.limit`.
const MEMORY_LIMIT: usize = 256 << 20;
const RECORDS_IN_A_BATCH: u64 = 1000;
/// About what a busy worker takes between two commits.
const BATCHES_IN_A_COMMIT: usize = 50;
const PURGE_LIMIT: usize = 150_000;

/// The job's sources and then its outputs, each with the records that wait to be read.
struct Flow {
    topics: Vec<Topic>,
    queries: Vec<Query>,
    arena: Arena,
}

struct Topic {
    name: String,
    batch: Batch,
    /// `None` if no query reads it.
    decoder: Option<RecordDecoder>,
    /// Each is a query's position, and that of an entry of its stage.
    readers: Vec<(usize, usize)>,
}

struct Query {
    stage: Stage,
    state: TaskState,
    buffers: Buffers,
    results: Results,
}

struct Results {
    topic: usize,
    encoder: RecordEncoder,
    batch: Batch,
}

/// Times `events`, after the warm-up. Making the input and checking the output are left out.
pub fn measure(options: &Options, job: &Job, events: u64) -> Result<Sample> {
    let (workload, mut flow) = (job.workload, Flow::start(job)?);
    let (warm_up, step) = (events_for(&workload, options.warm_up), events_for(&workload, RECORDS_IN_A_BATCH));
    let (mut output, extent) =
        (Output::new(workload, Engine::InMemory), Extent { events: warm_up + events, keys: options.keys });
    let mut sample = Sample { records: 0, cpu_seconds: 0.0, seconds: 0.0, peak_memory_bytes: 0 };
    let mut background_before = None;
    for (number, first) in (0..extent.events).step_by(step as usize).enumerate() {
        let mut records = 0;
        for (&source, topic) in workload.sources.iter().zip(&mut flow.topics) {
            let events = match source.is_table() {
                true => 0..if first == 0 { extent.events } else { 0 },
                false => first..extent.events.min(first + step),
            };
            job.for_each_record(source, events, |key, value, time| {
                let record = Record {
                    key: Some(key),
                    value: Some(value),
                    timestamp: Some(Timestamp(time)),
                    ..Record::default()
                };
                topic.batch.push(Offset(0), &record);
                records += 1;
                Ok(())
            })?;
        }
        if first >= warm_up {
            background_before.get_or_insert_with(background_seconds);
        }
        let (began, cpu_before) = (Instant::now(), cpu_seconds(ClockId::ThreadCPUTime));
        flow.run()?;
        if (number + 1).is_multiple_of(BATCHES_IN_A_COMMIT) {
            flow.queries.iter_mut().try_for_each(Query::commit)?;
        }
        if first >= warm_up {
            sample.cpu_seconds += cpu_seconds(ClockId::ThreadCPUTime) - cpu_before;
            (sample.records, sample.seconds) =
                (sample.records + records, sample.seconds + began.elapsed().as_secs_f64());
        }
        for (number, topic) in flow.topics[workload.sources.len()..].iter().enumerate() {
            let mut records = topic.batch.iter();
            records.try_for_each(|(_, record)| {
                output.accept(number, record.key.unwrap_or_default(), record.value).map(drop)
            })?;
        }
        flow.topics.iter_mut().for_each(|topic| topic.batch.clear());
    }
    sample.cpu_seconds += background_before.map_or(0.0, |before| background_seconds() - before);
    let right = output.right_digest(extent);
    if output.digest(extent) == right { Ok(sample) } else { Err(output.complaint(extent, right).into()) }
}

fn cpu_seconds(clock: ClockId) -> f64 {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_secs_f64()
}

/// Of all other threads, among which only RocksDB's have work.
fn background_seconds() -> f64 {
    cpu_seconds(ClockId::ProcessCPUTime) - cpu_seconds(ClockId::ThreadCPUTime)
}

fn plans(job: &Job) -> Result<Vec<QueryPlan>> {
    let (mut catalog, topics) = (Catalog::default(), |_: &str| Ok(Some(TopicSize { partitions: 1, replicas: 1 })));
    for text in freshet_statements(job)?.trim_end().split_inclusive(';') {
        let planner = Planner { catalog: &catalog, topics: &topics, defaults: &Defaults::default() };
        let outcome = planner.change(&freshet_sql::parse_statement(text)?, text)?;
        outcome.changes.into_iter().for_each(|change| catalog.apply(change));
    }
    let mut plans = Vec::from_iter(catalog.queries().map(|query| query.plan.clone()));
    for plan in &mut plans {
        plan.steps.iter_mut().for_each(|step| step.state = Default::default());
        plan.assign_state_ids(Cut::Never);
    }
    Ok(plans)
}

impl Flow {
    fn start(job: &Job) -> Result<Flow> {
        let (database, formats) = (Database::open(&job.scratch().join("state"), MEMORY_LIMIT)?, Formats::default());
        let names = job.workload.sources.iter().map(|&source| job.topic(source)).chain(job.outputs());
        let mut topics = Vec::from_iter(names.map(|name| Topic {
            name,
            batch: Batch::default(),
            decoder: None,
            readers: Vec::new(),
        }));
        let position = |topics: &[Topic], source: &Source| {
            topics
                .iter()
                .position(|topic| topic.name == source.topic)
                .ok_or("a query uses a topic that is not the job's")
        };
        // For each topic, its source and the columns that any query uses.
        let (mut uses, mut queries) = (vec![None::<(Arc<Source>, Vec<bool>)>; topics.len()], Vec::new());
        for plan in plans(job)? {
            let stage = Topology::compile(&plan, Cut::Never)?.stages.remove(0);
            for (number, entry) in stage.entries.iter().enumerate() {
                let Operation::Read { source, .. } = &plan.steps[entry.step].operation else { continue };
                let (topic, used) = (position(&topics, source)?, plan.used_columns(entry.step));
                let (_, wanted) = uses[topic].get_or_insert_with(|| (source.clone(), used.clone()));
                wanted.iter_mut().zip(used).for_each(|(wanted, used)| *wanted |= used);
                topics[topic].readers.push((queries.len(), number));
            }
            let target = plan.targets().next().ok_or("a query writes nothing")?;
            let results = Results {
                topic: position(&topics, target)?,
                encoder: RecordEncoder::new(target, &formats)?,
                batch: Batch::default(),
            };
            let state = TaskState::resume(&stage.layout, database.keyspace(&target.name, "0")?, Vec::new())?;
            queries.push(Query { stage, state, buffers: Buffers::default(), results });
        }
        for (topic, used) in topics.iter_mut().zip(uses) {
            topic.decoder = used.map(|(source, wanted)| RecordDecoder::new(&source, &wanted, &formats)).transpose()?;
        }
        Ok(Flow { topics, queries, arena: Arena::new() })
    }

    /// A query reads only topics that come before its own, so one pass takes the sources' batches to the end.
    fn run(&mut self) -> Result<()> {
        for (position, Topic { batch, decoder, readers, .. }) in self.topics.iter_mut().enumerate() {
            if let Some(writer) = self.queries.iter_mut().find(|query| query.results.topic == position) {
                std::mem::swap(batch, &mut writer.results.batch);
            }
            let Some(decoder) = decoder else { continue };
            self.arena.reset();
            let rows =
                batch.iter().map(|(offset, record)| decoder.decode(&record, PartitionId(0), offset, &self.arena));
            let rows = rows.collect::<std::result::Result<Vec<_>, _>>().map_err(|rejected| rejected.problem)?;
            for &(query, entry) in &*readers {
                let Query { stage, state, buffers, results } = &mut self.queries[query];
                let task = &mut Task { state, output: results, buffers, limits: TimeLimits::NONE };
                rows.iter().try_for_each(|&row| stage.process(entry, row, &self.arena, task))?;
            }
        }
        Ok(())
    }
}

impl Query {
    fn commit(&mut self) -> Result<()> {
        let Query { stage, state, buffers, results } = self;
        state.save(Offset(0))?;
        stage.purge(PURGE_LIMIT, &mut Task { state, output: results, buffers, limits: TimeLimits::NONE })?;
        state.trim_caches();
        Ok(())
    }
}

impl freshet_operators::Output for Results {
    fn write(&mut self, _: usize, row: &Row) -> std::result::Result<(), Stop> {
        let encoded = self.encoder.encode(row).map_err(|rejected| Stop::Failed(rejected.problem.into()))?;
        self.batch.push(Offset(0), &encoded.record);
        Ok(())
    }

    /// A dropped row makes the output wrong.
    fn notice(&mut self, _: Notice) {}
}
