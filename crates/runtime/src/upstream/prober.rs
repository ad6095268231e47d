//! Works out how far in time the queries before a reader are complete.
//!
//! A *probe* is a time and the ends of a topic's partitions: whoever has read up to those ends has every row before that
//! time. For a producer's topic, the time is just past the latest that the reader had met before the ends were asked for.
//! For a query's topic, it is the time of the last probe that all the writer's tasks have passed. So probes travel down
//! the pipeline behind the rows, and pass at once through a query that has nothing to read, even a paused one.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use freshet_log::{Edge, Log};
use freshet_types::{Offset, PartitionId, QueryId, Timestamp};

use super::pipeline::{Pipeline, Query};
use super::points::thin_out;
use crate::Result;
use crate::persistent::{Checkpoints, InputKind, checkpoint_key};

const PROBES_KEPT: usize = 256;

/// For one query on one server.
#[derive(Default)]
pub(super) struct Prober {
    /// Each after those that feed it.
    hops: Vec<Hop>,
    /// The reader's topics that queries write.
    written: Vec<Target>,
}

/// One input of one stage of a query before the reader.
struct Hop {
    target: Target,

    /// The query, its stage and that one's input.
    reader: (Arc<Query>, usize, usize),
    /// For each partition: its task's checkpoint key, its position there, and the time that it is known to have read up to.
    tasks: Vec<(String, usize, Timestamp)>,
    /// The time before which the stage has written all that comes of this input.
    complete: Timestamp,
}

/// A topic that probes are put into.
struct Target {
    topic: String,
    partitions: u32,
    may_grow: bool,
    /// The hops whose rows it gets. None for a producer's topic.
    feeders: Vec<usize>,
    /// Oldest first.
    probes: VecDeque<Probe>,
    last_time: Timestamp,
}

struct Probe {
    time: Timestamp,
    ends: Vec<Offset>,
    asked: Instant,
}

impl Prober {
    /// `topics` are those that `reader` needs watermarks for, with their numbers of partitions.
    pub fn new(pipeline: &Pipeline, reader: &str, topics: &[(String, u32)]) -> Prober {
        let mut tracer = Tracer { pipeline, hops: Vec::new(), known: HashMap::new() };
        let targets = topics.iter().map(|(topic, partitions)| {
            Target::new(topic, (*partitions, pipeline.topics_may_grow), tracer.writers(reader, topic))
        });
        Prober { written: targets.filter(|target| !target.feeders.is_empty()).collect(), hops: tracer.hops }
    }

    /// Each topic that queries write, with its latest probe's time and ends.
    pub fn written(&self) -> impl Iterator<Item = (&str, Option<(Timestamp, Vec<Offset>)>)> {
        self.written.iter().map(|it| (&it.topic[..], it.probes.back().map(|probe| (probe.time, probe.ends.clone()))))
    }

    /// The names of the queries that copy a stream on its way to the reader.
    pub fn copiers(&self) -> BTreeSet<String> {
        let queries = self.hops.iter().map(|hop| &hop.reader.0);
        queries.filter(|query| query.keeps_keys && !query.writes_table).map(|query| query.name.clone()).collect()
    }

    /// Each query that has yet to pass a probe, and since when.
    pub fn awaited(&self) -> Vec<(QueryId, Instant)> {
        self.hops.iter().filter_map(|hop| Some((hop.reader.0.id.clone(), hop.target.probes.front()?.asked))).collect()
    }

    /// Tries for probes of the time `wanted`. It waits for the log. A topic's ends are asked for after its writers'
    /// checkpoints were read, so they are past all that those cover.
    pub fn round(&mut self, wanted: Timestamp, checkpoints: &Checkpoints, now: Instant) -> Result<()> {
        let log = &*checkpoints.topic.log;
        self.count_partitions(log)?;
        for position in 0..self.hops.len() {
            let (before, [hop, ..]) = self.hops.split_at_mut(position) else { break };
            hop.target.probe(before, wanted, log, now)?;
            hop.look_at(checkpoints)?;
        }
        for target in &mut self.written {
            target.probe(&self.hops, wanted, log, now)?;
            target.probes.drain(..target.probes.len().saturating_sub(1));
        }
        Ok(())
    }

    /// A probe must cover the partitions that a user's topic has gained.
    fn count_partitions(&mut self, log: &dyn Log) -> Result<()> {
        let targets = self.hops.iter_mut().map(|hop| &mut hop.target).chain(&mut self.written);
        let mut targets = Vec::from_iter(targets.filter(|target| target.may_grow));
        let names = Vec::from_iter(BTreeSet::from_iter(targets.iter().map(|target| target.topic.clone())));
        let found = log.identify_topics(&Vec::from_iter(names.iter().map(String::as_str)))?;
        for target in &mut targets {
            let identity = names.binary_search(&target.topic).ok().and_then(|at| found[at]);
            target.partitions = identity.map_or(target.partitions, |it| it.partitions.max(target.partitions));
        }
        self.hops.iter_mut().for_each(Hop::add_tasks);
        Ok(())
    }
}

impl Target {
    fn new(topic: &str, (partitions, may_grow): (u32, bool), feeders: Vec<usize>) -> Target {
        Target {
            topic: topic.to_owned(),
            partitions,
            may_grow,
            feeders,
            probes: VecDeque::new(),
            last_time: Timestamp::MIN,
        }
    }

    fn probe(&mut self, hops: &[Hop], wanted: Timestamp, log: &dyn Log, now: Instant) -> Result<()> {
        let time = self.feeders.iter().map(|&hop| hops[hop].complete).min().unwrap_or(wanted);
        if time <= self.last_time {
            return Ok(());
        }
        // A commit's markers arrive one by one, so a writer's rows may not be readable yet when its checkpoint is.
        let edge = if self.feeders.is_empty() { Edge::StableEnd } else { Edge::End };
        let ends = match log.edges(&self.topic, self.partitions, edge) {
            Err(freshet_log::Error::UnknownTopic(_)) => vec![Offset(0); self.partitions as usize],
            ends => ends?,
        };
        self.last_time = time;
        match self.probes.back_mut().filter(|last| last.ends == ends) {
            Some(last) => last.time = time,
            None => self.probes.push_back(Probe { time, ends, asked: now }),
        }
        thin_out(&mut self.probes, PROBES_KEPT);
        Ok(())
    }
}

impl Hop {
    fn add_tasks(&mut self) {
        let (query, stage, input) = &self.reader;
        for partition in self.tasks.len() as u32..self.target.partitions {
            let (task, position) = query.stages[*stage].place_of(*input, PartitionId(partition));
            self.tasks.push((checkpoint_key(&query.name, (*stage, task)), position, Timestamp::MIN));
        }
    }

    fn look_at(&mut self, checkpoints: &Checkpoints) -> Result<()> {
        let (Target { probes, feeders, .. }, mut passed_by_all) = (&mut self.target, usize::MAX);
        self.complete = Timestamp::MAX;
        for (partition, (key, input, read_up_to)) in self.tasks.iter_mut().enumerate() {
            let checkpoint = checkpoints.get(key)?;
            let (position, watermark) = checkpoint.inputs.get(*input).copied().unzip();
            let offset = position.map_or(Offset(0), |position| position.offset);
            let passed =
                probes.iter().take_while(|probe| probe.ends.get(partition).is_none_or(|&end| end <= offset)).count();
            let by_probe = passed.checked_sub(1).map(|last| probes[last].time);
            // In a producer's backlog, the rows themselves say how far the task has come.
            let by_rows = watermark.filter(|_| feeders.is_empty());
            *read_up_to = by_probe.into_iter().chain(by_rows).fold(*read_up_to, Timestamp::max);
            self.complete = self.complete.min(*read_up_to).min(checkpoint.unfinished_from);
            passed_by_all = passed_by_all.min(passed);
        }
        probes.drain(..passed_by_all.min(probes.len()));
        Ok(())
    }
}

/// Lists the hops before a topic.
struct Tracer<'p> {
    pipeline: &'p Pipeline,
    hops: Vec<Hop>,
    /// By query, stage and input.
    known: HashMap<(&'p str, usize, usize), usize>,
}

impl<'p> Tracer<'p> {
    /// The hops that feed one of the users' topics.
    fn writers(&mut self, reader: &'p str, topic: &str) -> Vec<usize> {
        self.pipeline.writers_for(reader, topic).flat_map(|query| self.senders(query, topic)).collect()
    }

    /// The hops of `query` that feed `topic`.
    fn senders(&mut self, query: &'p Arc<Query>, topic: &str) -> Vec<usize> {
        let stages = query.stages.iter().enumerate().filter(|(_, stage)| stage.outputs.iter().any(|it| it == topic));
        let inputs = stages.flat_map(|(number, stage)| (0..stage.inputs.len()).map(move |input| (number, input)));
        inputs.map(|(stage, input)| self.hop(query, stage, input)).collect()
    }

    fn hop(&mut self, query: &'p Arc<Query>, stage: usize, input: usize) -> usize {
        if let Some(&known) = self.known.get(&(&query.name[..], stage, input)) {
            return known;
        }
        let (partitions, (topic, kind)) = (query.stages[stage].partitions, &query.stages[stage].inputs[input]);
        let feeders = match *kind {
            InputKind::Source(_) => self.writers(&query.name, topic),
            InputKind::Repartition { .. } => self.senders(query, topic),
            InputKind::Misplaced { source } => vec![self.hop(query, stage, source)],
        };
        let may_grow = self.pipeline.topics_may_grow && matches!(kind, InputKind::Source(_));
        let mut hop = Hop {
            target: Target::new(topic, (partitions, may_grow), feeders),

            reader: (query.clone(), stage, input),
            tasks: Vec::new(),
            complete: Timestamp::MIN,
        };
        hop.add_tasks();
        self.hops.push(hop);
        self.known.insert((&query.name, stage, input), self.hops.len() - 1);
        self.hops.len() - 1
    }
}
