//! Tells from their checkpoints how far queries have come.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_log::{Edge, TopicIdentity};
use freshet_types::{Offset, PartitionId, Timestamp};

use super::Cut;
use crate::dataflow::Dataflow;
use crate::persistent::{Checkpoint, InputKind, checkpoint_key};
use crate::upstream::Query;
use crate::{Result, Services};

/// The last checkpoints of one query's tasks, by stage and partition.
pub(super) struct Standing<'q> {
    query: &'q Query,
    tasks: Vec<Vec<Checkpoint>>,
}

/// Follows all that is in the sources now through every stage of some queries.
pub(super) struct Lap {
    queries: Vec<Arc<Query>>,
    /// Each takes the rows one topic further.
    rounds_left: usize,
    goal: Goal,
}

enum Goal {
    Unset,
    Offsets(Cut),
    /// For each query, the latest time that each task had met. No row up to then may still wait.
    Times(Vec<Vec<Timestamp>>),
}

/// One edge of every topic that `queries` read, of those whose kind `is_wanted`.
pub(super) fn edges_of_inputs<'q>(
    queries: impl IntoIterator<Item = &'q Query>,
    is_wanted: impl Fn(&InputKind) -> bool,
    edge: Edge,
    flow: &Dataflow,
) -> Result<Cut> {
    let inputs = queries.into_iter().flat_map(|query| &query.stages).flat_map(|stage| &stage.inputs);
    let topics = BTreeSet::from_iter(inputs.filter(|(_, kind)| is_wanted(kind)).map(|(topic, _)| &topic[..]));
    let (topics, Services { log, partitions, .. }) = (Vec::from_iter(topics), &*flow.services);
    let ask = |(&topic, identity): (&&str, Option<TopicIdentity>)| {
        let count = identity.ok_or_else(|| freshet_log::Error::UnknownTopic(topic.to_owned()))?.partitions;
        Ok((topic.to_owned(), log.edges(topic, partitions.of(count), edge)?))
    };
    topics.iter().zip(log.identify_topics(&topics)?).map(ask).collect()
}

pub(super) fn is_source(kind: &InputKind) -> bool {
    matches!(kind, InputKind::Source(_))
}

impl<'q> Standing<'q> {
    pub fn of(query: &'q Query, flow: &Dataflow) -> Result<Standing<'q>> {
        let of_stage = |(number, stage)| {
            let partitions = (0..query.tasks_of(stage, flow)).map(PartitionId);
            partitions
                .map(|partition| flow.checkpoints.get(&checkpoint_key(&query.name, (number, partition))))
                .collect()
        };
        Ok(Standing { query, tasks: query.stages.iter().enumerate().map(of_stage).collect::<Result<_>>()? })
    }

    /// Whether every task has seen the directive at this offset, or a later one.
    pub fn obeys(&self, directive: Offset) -> bool {
        self.checkpoints().all(|checkpoint| checkpoint.directive >= directive)
    }

    pub fn has_reached(&self, cut: &Cut) -> bool {
        self.positions_in(cut).all(|(_, position, goal)| position.is_some_and(|position| position >= goal))
    }

    /// Whether it has written all that comes of its sources up to `cut`, where it stops.
    pub fn has_finished(&self, cut: &Cut, flow: &Dataflow) -> Result<bool> {
        let is_idle = self.checkpoints().all(|checkpoint| checkpoint.unfinished_from == Timestamp::MAX);
        // Asked after the checkpoints were read, these are past all that those cover.
        let own_ends = || edges_of_inputs([self.query], |kind| !is_source(kind), Edge::End, flow);
        Ok(is_idle && self.has_reached(cut) && self.has_reached(&own_ends()?))
    }

    /// For each input that `cut` has: its topic and partition, where its checkpoint has it if it has one, and the cut's offset.
    pub fn positions_in(&self, cut: &Cut) -> impl Iterator<Item = ((&'q str, usize), Option<Offset>, Offset)> {
        self.query.stages.iter().zip(&self.tasks).flat_map(move |(stage, tasks)| {
            stage.inputs.iter().enumerate().flat_map(move |(input, (topic, _))| {
                cut.get(topic).into_iter().flatten().enumerate().map(move |(partition, &goal)| {
                    let (task, position) = stage.place_of(input, PartitionId(partition as u32));
                    let read = tasks.get(task.0 as usize).and_then(|checkpoint| checkpoint.inputs.get(position));
                    ((&topic[..], partition), read.map(|(at, _)| at.offset), goal)
                })
            })
        })
    }

    fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.tasks.iter().flatten()
    }
}

impl Lap {
    pub fn new(queries: Vec<Arc<Query>>) -> Lap {
        let repartitions = |query: &Arc<Query>| {
            let inputs = query.stages.iter().flat_map(|stage| &stage.inputs);
            inputs.filter(|(_, kind)| matches!(kind, InputKind::Repartition { .. })).count()
        };
        Lap { rounds_left: 1 + queries.iter().map(repartitions).max().unwrap_or(0), queries, goal: Goal::Unset }
    }

    pub fn rounds_left(&self) -> usize {
        self.rounds_left
    }

    /// Goes on as far as the checkpoints allow.
    pub fn is_over(&mut self, flow: &Dataflow) -> Result<bool> {
        while self.rounds_left > 0 {
            let standings = self.queries.iter().map(|query| Standing::of(query, flow)).collect::<Result<Vec<_>>>()?;
            let has_passed = |(standing, times): (&Standing, &Vec<Timestamp>)| {
                standing.checkpoints().zip(times).all(|(checkpoint, &time)| checkpoint.unfinished_from > time)
            };
            self.goal = match &self.goal {
                Goal::Unset => {
                    let queries = self.queries.iter().map(|query| &**query);
                    Goal::Offsets(edges_of_inputs(queries, |_| true, Edge::StableEnd, flow)?)
                }
                Goal::Offsets(ends) if standings.iter().all(|standing| standing.has_reached(ends)) => Goal::Times(
                    standings.iter().map(|it| it.checkpoints().map(|it| it.latest_seen).collect()).collect(),
                ),
                Goal::Times(times) if standings.iter().zip(times).all(has_passed) => {
                    self.rounds_left -= 1;
                    Goal::Unset
                }
                _ => return Ok(false),
            };
        }
        Ok(true)
    }
}
