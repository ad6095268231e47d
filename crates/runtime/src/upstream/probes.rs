//! Works out how far in time the queries before a reader are complete.
//!
//! A *probe* is a time and the ends of a topic's partitions: whoever has read up to those ends has every row before that
//! time. For a producer's topic, the time is just past the latest that the reader had met before the ends were asked for.
//! For a query's topic, it is the time of the last probe that all the writer's tasks have passed. So probes travel down
//! the pipeline behind the rows, and pass at once through a query that has nothing to read, even a paused one.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Edge, TopicPartition, Waker};
use freshet_types::{Millis, Offset, PartitionId, QueryId, Timestamp};

use super::pipeline::{CurrentPipeline, Pipeline, Query};
use super::points::{Point, thin_out};
use crate::merge::Ancestry;
use crate::persistent::{Checkpoints, InputKind, checkpoint_key};
use crate::{Result, Runtime, Services, Tuning};

const PROBES_KEPT: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A query that has not passed a probe in this time is named as the cause.
const SLOW: Duration = Duration::from_secs(1);

/// For one query on one server.
pub(crate) struct Probes {
    services: Arc<Services>,
    checkpoints: Arc<Checkpoints>,
    current: Arc<CurrentPipeline>,
    /// Empty for a push query.
    reader: String,
    /// Those that it needs watermarks for, with their numbers of partitions.
    topics: Vec<(String, u32)>,
    pipeline_version: u64,
    /// Grows whenever `written` changes.
    version: u64,
    /// Each after those that feed it.
    hops: Vec<Hop>,
    written: Vec<WrittenTopic>,
    /// A query that copies a stream has been seen to.
    has_mixed_keys: bool,
    wanted: Timestamp,
    interval: Duration,
    next_round: Instant,
}

/// One of the reader's topics that queries write.
pub(super) struct WrittenTopic {
    pub keeps_order: bool,
    is_table: bool,
    target: Target,
}

/// One input of one stage of a query before the reader.
struct Hop {
    target: Target,
    query: QueryId,
    copies_stream: bool,
    mixes_keys: bool,
    input: usize,
    /// For each task, its checkpoint's key and the time that it is known to have read up to.
    tasks: Vec<(String, Timestamp)>,
    /// The time before which the stage has written all that comes of this input.
    complete: Timestamp,
}

/// A topic that probes are put into.
struct Target {
    topic: String,
    partitions: u32,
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

impl Probes {
    pub fn new(runtime: &Runtime, reader: &str, topics: Vec<(String, u32)>, tuning: &Tuning) -> Probes {
        Probes {
            services: runtime.services.clone(),
            checkpoints: runtime.checkpoints.clone(),
            current: runtime.pipeline.clone(),
            reader: reader.to_owned(),
            topics,
            pipeline_version: 0,
            version: 0,
            hops: Vec::new(),
            written: Vec::new(),
            has_mixed_keys: false,
            wanted: Timestamp::MIN,
            interval: (tuning.commit_interval / 2).min(Duration::from_millis(50)),
            next_round: Instant::now(),
        }
    }

    /// Follows a change of the service's queries, and returns the version that it now has.
    pub(super) fn refresh(&mut self) -> u64 {
        let Some(pipeline) = (!self.topics.is_empty()).then(|| self.current.get()) else { return self.version };
        if std::mem::replace(&mut self.pipeline_version, pipeline.version) != pipeline.version {
            self.version += 1;
            let mut tracer = Tracer { pipeline: &pipeline, hops: Vec::new(), known: HashMap::new() };
            let written = self.topics.iter().map(|(topic, partitions)| WrittenTopic {
                keeps_order: pipeline.keeps_order(&self.reader, topic)
                    && (pipeline.is_table(topic) || !self.has_mixed_keys),
                is_table: pipeline.is_table(topic),
                target: Target::new(topic, *partitions, tracer.writers(&self.reader, topic)),
            });
            self.written = written.filter(|written| !written.target.feeders.is_empty()).collect();
            self.hops = tracer.hops;
        }
        self.version
    }

    pub(super) fn written(&self, topic: &str) -> Option<&WrittenTopic> {
        self.written.iter().find(|written| written.target.topic == topic)
    }

    pub(super) fn ancestry(&self) -> Ancestry {
        match self.written.iter().all(|written| written.keeps_order) {
            _ if self.written.is_empty() => Ancestry::Producers,
            true => Ancestry::InOrder,
            false => Ancestry::Mixed,
        }
    }

    pub(super) fn latest_point(&self, at: &TopicPartition) -> Option<Point> {
        let probe = self.written(&at.topic)?.target.probes.back()?;
        Some(Point { offset: *probe.ends.get(at.partition.0 as usize)?, time: probe.time })
    }

    /// Tries for points that are past `latest`. If there are none yet, it returns when to call again, or else `waker` is
    /// called when a checkpoint comes.
    pub(super) fn advance(&mut self, latest: Timestamp, waker: &Waker) -> Option<Instant> {
        self.wanted = self.wanted.max(latest + Millis(1));
        let now = Instant::now();
        if self.is_satisfied() {
            return None;
        } else if now < self.next_round {
            return Some(self.next_round);
        }
        let failure = self.round(waker).err();
        failure
            .iter()
            .for_each(|error| tracing::warn!("cannot tell how far the queries before one have come: {error}"));
        self.next_round = now + if failure.is_some() { PAUSE_AFTER_ERROR } else { self.interval };
        failure.map(|_| self.next_round)
    }

    pub(super) fn held_back_by(&self) -> Option<QueryId> {
        let is_slow = |hop: &&Hop| hop.target.probes.front().is_some_and(|probe| probe.asked.elapsed() > SLOW);
        self.hops.iter().find(is_slow).filter(|_| !self.is_satisfied()).map(|hop| hop.query.clone())
    }

    pub(super) fn checkpoints_end(&self) -> Result<Offset> {
        self.checkpoints.end()
    }

    /// False until the checkpoints have been read up to `end`.
    pub(super) fn learn_order(&mut self, end: Offset, waker: &Waker) -> Result<bool> {
        if !self.checkpoints.read_up_to(end, waker)? {
            return Ok(false);
        }
        self.hops.iter_mut().try_for_each(|hop| hop.look_at(&self.checkpoints))?;
        self.note_mixed_keys();
        Ok(true)
    }

    fn note_mixed_keys(&mut self) {
        if !self.has_mixed_keys && self.hops.iter().any(|hop| hop.mixes_keys) {
            (self.has_mixed_keys, self.version) = (true, self.version + 1);
            self.written.iter_mut().for_each(|written| written.keeps_order &= written.is_table);
        }
    }

    fn is_satisfied(&self) -> bool {
        self.written.iter().all(|written| written.target.last_time >= self.wanted)
    }

    /// A topic's ends are asked for after its writers' checkpoints were read, so they are past all that those cover.
    fn round(&mut self, waker: &Waker) -> Result<()> {
        self.checkpoints.read_up_to(Offset(i64::MAX), waker)?;
        for position in 0..self.hops.len() {
            let (before, [hop, ..]) = self.hops.split_at_mut(position) else { break };
            hop.target.probe(before, self.wanted, &self.services)?;
            hop.look_at(&self.checkpoints)?;
        }
        self.note_mixed_keys();
        for WrittenTopic { target, .. } in &mut self.written {
            target.probe(&self.hops, self.wanted, &self.services)?;
            target.probes.drain(..target.probes.len().saturating_sub(1));
        }
        Ok(())
    }
}

impl Target {
    fn new(topic: &str, partitions: u32, feeders: Vec<usize>) -> Target {
        Target { topic: topic.to_owned(), partitions, feeders, probes: VecDeque::new(), last_time: Timestamp::MIN }
    }

    fn probe(&mut self, hops: &[Hop], wanted: Timestamp, services: &Services) -> Result<()> {
        let time = self.feeders.iter().map(|&hop| hops[hop].complete).min().unwrap_or(wanted);
        if time <= self.last_time {
            return Ok(());
        }
        // A commit's markers arrive one by one, so a writer's rows may not be readable yet when its checkpoint is.
        let edge = if self.feeders.is_empty() { Edge::StableEnd } else { Edge::End };
        let ends = match services.log.edges(&self.topic, self.partitions, edge) {
            Err(freshet_log::Error::UnknownTopic(_)) => vec![Offset(0); self.partitions as usize],
            ends => ends?,
        };
        self.last_time = time;
        match self.probes.back_mut().filter(|last| last.ends == ends) {
            Some(last) => last.time = time,
            None => self.probes.push_back(Probe { time, ends, asked: Instant::now() }),
        }
        thin_out(&mut self.probes, PROBES_KEPT);
        Ok(())
    }
}

impl Hop {
    fn look_at(&mut self, checkpoints: &Checkpoints) -> Result<()> {
        let (Target { probes, feeders, .. }, mut passed_by_all) = (&mut self.target, usize::MAX);
        self.complete = Timestamp::MAX;
        for (partition, (key, read_up_to)) in self.tasks.iter_mut().enumerate() {
            let checkpoint = checkpoints.get(key)?;
            self.mixes_keys |= self.copies_stream && checkpoint.mixes_keys;
            let (position, watermark) = checkpoint.inputs.get(self.input).copied().unzip();
            let offset = position.map_or(Offset(0), |position| position.offset);
            let passed = probes.iter().take_while(|probe| probe.ends[partition] <= offset).count();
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
    fn senders(&mut self, query: &'p Query, topic: &str) -> Vec<usize> {
        let stages = query.stages.iter().enumerate().filter(|(_, stage)| stage.outputs.iter().any(|it| it == topic));
        let inputs = stages.flat_map(|(number, stage)| (0..stage.inputs.len()).map(move |input| (number, input)));
        inputs.map(|(stage, input)| self.hop(query, stage, input)).collect()
    }

    fn hop(&mut self, query: &'p Query, stage: usize, input: usize) -> usize {
        if let Some(&known) = self.known.get(&(&query.name[..], stage, input)) {
            return known;
        }
        let (partitions, (topic, kind)) = (query.stages[stage].partitions, &query.stages[stage].inputs[input]);
        let feeders = match *kind {
            InputKind::Source(_) => self.writers(&query.name, topic),
            InputKind::Repartition { .. } => self.senders(query, topic),
            InputKind::Misplaced { source } => vec![self.hop(query, stage, source)],
        };
        let task = |partition| (checkpoint_key(&query.name, (stage, PartitionId(partition))), Timestamp::MIN);
        self.hops.push(Hop {
            target: Target::new(topic, partitions, feeders),
            query: query.id.clone(),
            copies_stream: query.keeps_keys && !query.writes_table,
            mixes_keys: false,
            input,
            tasks: (0..partitions).map(task).collect(),
            complete: Timestamp::MIN,
        });
        self.known.insert((&query.name, stage, input), self.hops.len() - 1);
        self.hops.len() - 1
    }
}
