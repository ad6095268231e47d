//! A job's queries as bare operators, with a batch in place of each topic.

use std::sync::Arc;

use freshet_formats::Formats;
use freshet_log::Batch;
use freshet_operators::{Buffers, Notice, Row, Stage, Stop, Task, TimeLimits, Topology};
use freshet_plan::{Catalog, Cut, Defaults, Operation, Planner, QueryPlan, Source, TopicSize};
use freshet_runtime::{RecordDecoder, RecordEncoder};
use freshet_state::{Database, TaskState};
use freshet_types::{Arena, Offset, PartitionId};

use crate::Result;
use crate::engine::freshet_statements;
use crate::job::Job;

const PURGE_LIMIT: usize = 150_000;

/// The job's sources and then its outputs, each with the records that wait to be read.
pub struct Flow {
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
    /// Each `partition` has state of its own in the database.
    pub fn start(job: &Job, database: &Database, partition: u32) -> Result<Flow> {
        let formats = Formats::default();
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
            let keyspace = database.keyspace(&target.name, &partition.to_string())?;
            let state = TaskState::resume(&stage.layout, keyspace, Vec::new())?;
            queries.push(Query { stage, state, buffers: Buffers::default(), results });
        }
        for (topic, used) in topics.iter_mut().zip(uses) {
            topic.decoder = used.map(|(source, wanted)| RecordDecoder::new(&source, &wanted, &formats)).transpose()?;
        }
        Ok(Flow { topics, queries, arena: Arena::new() })
    }

    /// A query reads only topics that come before its own, so one pass takes the sources' batches to the end.
    pub fn run(&mut self) -> Result<()> {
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

    pub fn commit(&mut self) -> Result<()> {
        self.queries.iter_mut().try_for_each(Query::commit)
    }

    /// Of the job's sources, and then of its outputs.
    pub fn batches(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.topics.iter_mut().map(|topic| &mut topic.batch)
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
