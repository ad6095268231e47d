//! Asks the log where tasks go on. It waits, and so runs on another thread.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use freshet_log::{Committed, OutputRules, TopicId, TopicIdentity, TopicPartition, Waker};
use freshet_types::{Offset, PartitionId};

use super::board::TaskId;
use super::checkpoints::{self, Checkpoint};
use super::mirror::Meaning;
use super::{InputKind, Shared};
use crate::dataflow::Dataflow;
use crate::global::Gate;
use crate::{Error, OnBadRecord, Result};

/// What a query's topics are.
pub(super) struct Topics {
    pub identities: BTreeMap<String, TopicIdentity>,
    pub answered: Instant,
    /// For the users' topics that it writes.
    pub rules: BTreeMap<String, OutputRules>,
    pub gate: Gate,
    /// See [`QuerySpec::is_silent`](crate::QuerySpec::is_silent).
    pub is_silent: bool,
}

pub(super) struct StartingPoint {
    pub id: TaskId,
    /// Empty if the task has none.
    pub checkpoint: Checkpoint,
    /// `None` at a position that has no partition.
    pub inputs: Vec<Option<InputStart>>,
    /// The sources that have more partitions than its stage.
    pub grown: Vec<String>,
    pub changelog: Option<(TopicId, Range<Offset>)>,
    /// Nothing says that it has ever read.
    pub is_new: bool,
    /// The query's group shows these offsets.
    pub is_mirrored: bool,
}

pub(super) struct InputStart {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub from: Offset,
    /// The first offset that is kept.
    pub beginning: Offset,
}

pub(super) struct Question<'a> {
    pub query: &'a Shared,
    pub flow: &'a Dataflow,
    pub partitions: &'a [PartitionId],
    /// The checkpoints have been read up to here, which is past all that the tasks' last owners wrote.
    pub checkpoints_end: Offset,
    pub checks_outputs: bool,
}

impl Question<'_> {
    /// `waker` is for the gate.
    pub fn ask(&self, waker: Waker) -> Result<(Topics, Vec<StartingPoint>)> {
        let (topics, wiring) = (self.topics(waker)?, &self.query.wiring);
        let tasks = Vec::from_iter(self.partitions.iter().flat_map(|&partition| wiring.tasks_of(partition)));
        let key = |&task| checkpoints::key(&self.query.spec.name, task);
        let checkpoints = tasks.iter().map(|task| self.flow.checkpoints.get(&key(task))).collect::<Result<Vec<_>>>()?;
        let count = |topic: &str| self.flow.services.partitions.of(topics.identities[topic].partitions);
        let inputs = Vec::from_iter(tasks.iter().flat_map(|&task| wiring.inputs_of(task, count)).flatten());
        let group = self.group_offsets(&inputs, checkpoints.iter().any(|checkpoint| checkpoint.inputs.is_empty()))?;
        let changelogs = tasks.iter().filter_map(|&task| wiring.changelog_of(task));
        let checked = BTreeSet::from_iter(inputs.into_iter().chain(changelogs).chain(self.outputs_to_check(&topics)));
        let checked = Vec::from_iter(checked);
        let kept = BTreeMap::from_iter(checked.iter().zip(self.flow.services.log.kept_offsets(&checked)?));
        let point = |(id, checkpoint): (TaskId, Checkpoint)| {
            let start = |(number, partition): (usize, TopicPartition)| {
                let topic_id = topics.identities[&partition.topic].id;
                let wanted = self.next_offset((&partition, topic_id), (&checkpoint, number), group.get(&partition))?;
                let (from, beginning) = (self.within(&kept[&partition], wanted, &partition), kept[&partition].start);
                Ok(InputStart { partition, topic_id, from, beginning })
            };
            let inputs = wiring.inputs_of(id, count).into_iter().enumerate();
            let inputs =
                inputs.map(|(number, at)| at.map(|at| start((number, at))).transpose()).collect::<Result<Vec<_>>>()?;
            let stage = &wiring.stages[id.0];
            let grown =
                stage.inputs.iter().map(|input| input.topic.clone()).filter(|topic| count(topic) > stage.partitions);
            Ok(StartingPoint {
                is_new: checkpoint.inputs.is_empty()
                    && inputs.iter().flatten().all(|input| !group.contains_key(&input.partition)),
                grown: grown.collect(),
                is_mirrored: inputs
                    .iter()
                    .flatten()
                    .all(|input| group.get(&input.partition) == Some(&(input.from, Meaning::Mirror))),
                changelog: wiring.changelog_of(id).map(|at| (topics.identities[&at.topic].id, kept[&at].clone())),
                id,
                checkpoint,
                inputs,
            })
        };
        let points = tasks.into_iter().zip(checkpoints).map(point).collect::<Result<_>>()?;
        Ok((topics, points))
    }

    fn topics(&self, waker: Waker) -> Result<Topics> {
        let (Shared { wiring, services, .. }, written) = (self.query, self.query.written_topics());
        let inputs = wiring
            .stages
            .iter()
            .flat_map(|stage| stage.inputs.iter().map(|input| &input.topic).chain(&stage.changelog));
        let spec = &self.query.spec;
        let directive = self.flow.checkpoints.directive(&spec.name).map(|(directive, _)| directive);
        let is_silent = directive.as_ref().map_or(spec.is_silent, |it| it.is_silent);
        // A version that a swap holds reads nothing, and must be able to say so.
        let is_held = directive.is_some_and(|it| it.is_held());
        let staging = super::staging_of(&spec.name, &spec.plan).filter(|_| is_silent).map(|topic| topic.name);
        let names = inputs.chain(&staging).map(String::as_str).chain(written.iter().copied());
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let known = |(&name, identity): (&&str, Option<_>)| {
            identity.map(|it| (name.to_owned(), it)).ok_or_else(|| freshet_log::Error::UnknownTopic(name.to_owned()))
        };
        let identities = names
            .iter()
            .zip(services.log.identify_topics(&names)?)
            .map(known)
            .collect::<Result<BTreeMap<_, _>, _>>()?;
        let answered = self.flow.jobs.clock.now();
        self.query
            .source_topics
            .iter()
            .filter_map(|topic| identities.get_key_value(topic).filter(|_| !is_held))
            .try_for_each(|(topic, it)| self.query.check_partitions(topic, it))?;
        let rules = written.into_iter().map(|topic| Ok((topic.to_owned(), services.log.output_rules(topic)?)));
        let gate = Gate::new(self.query.global_tables.iter().flatten(), services, waker)?;
        Ok(Topics { identities, answered, rules: rules.collect::<Result<_>>()?, gate, is_silent })
    }

    /// A transaction with a record for a partition that has no leader would hold up every query in it.
    fn outputs_to_check(&self, topics: &Topics) -> Vec<TopicPartition> {
        let inputs = self.query.wiring.stages.iter().flat_map(|stage| &stage.inputs);
        let internal = inputs.filter(|input| !matches!(input.kind, InputKind::Source(_))).map(|input| &input.topic);
        let partitions = |topic: &'_ String| {
            (0..topics.identities[topic].partitions)
                .map(PartitionId)
                .map(|number| TopicPartition::new(topic, number))
                .collect::<Vec<_>>()
        };
        internal.chain(topics.rules.keys()).filter(|_| self.checks_outputs).flat_map(partitions).collect()
    }

    /// Those that somebody has set are marked first, so that they win over the checkpoints so far and over no later one.
    fn group_offsets(
        &self,
        inputs: &[TopicPartition],
        lacks_checkpoint: bool,
    ) -> Result<BTreeMap<TopicPartition, (Offset, Meaning)>> {
        let (log, group) = (&self.flow.services.log, &self.query.spec.name);
        if lacks_checkpoint && !log.members_of(group)?.is_empty() {
            return Err(Error::GroupInUse(group.clone()));
        }
        let inputs = Vec::from_iter(BTreeSet::from_iter(inputs.iter().cloned()));
        let found = inputs.iter().zip(log.committed(group, &inputs)?);
        let read = |(at, committed): (&TopicPartition, Option<Committed>)| {
            committed.map(|Committed { offset, metadata }| (at.clone(), (offset, Meaning::of(&metadata))))
        };
        let mut offsets = BTreeMap::from_iter(found.filter_map(read));
        let (mark, mut set) = (Meaning::SetBefore(self.checkpoints_end), Vec::new());
        for (at, (offset, meaning)) in offsets.iter_mut().filter(|(_, (_, meaning))| *meaning == Meaning::Set) {
            *meaning = mark;
            set.push((at.clone(), *offset));
        }
        match (!set.is_empty()).then(|| log.set_committed(group, &set, &mark.metadata())) {
            Some(Err(freshet_log::Error::GroupNotEmpty(_))) => Err(Error::GroupInUse(group.clone())),
            marked => Ok(marked.transpose().map(|_| offsets)?),
        }
    }

    /// `None` is the beginning.
    fn next_offset(
        &self,
        (at, topic_id): (&TopicPartition, TopicId),
        (checkpoint, number): (&Checkpoint, usize),
        in_group: Option<&(Offset, Meaning)>,
    ) -> Result<Option<Offset>> {
        let (spec, known) = (&self.query.spec, checkpoint.inputs.get(number).map(|&(position, _)| position));
        let sought = spec.seeks.iter().skip(checkpoint.seeks).flatten().rfind(|(partition, _)| partition == at);
        Ok(match (in_group, known) {
            _ if sought.is_some() => sought.map(|&(_, offset)| offset),
            (Some(&(offset, Meaning::SetBefore(end))), _) if known.is_none() || checkpoint.written_at < end => {
                Some(offset)
            }
            (_, Some(known)) if known.topic == topic_id => Some(known.offset),
            (_, Some(_)) => {
                tracing::warn!(query = ?spec.id.0, "{at} has been created again, and is read from its start");
                None
            }
            (Some(_), None) if spec.tuning.on_lost_records == OnBadRecord::Fail => {
                return Err(Error::CheckpointLost(at.clone()));
            }
            (Some(&(offset, _)), None) => Some(offset),
            (None, None) => spec.start_offsets.get(&at.topic).and_then(|all| all.get(at.partition.0 as usize)).copied(),
        })
    }

    /// An offset that is out of range fails the first fetch, unless the settings say to go on.
    fn within(&self, kept: &Range<Offset>, wanted: Option<Offset>, at: &TopicPartition) -> Offset {
        let spec = &self.query.spec;
        match wanted {
            Some(lost)
                if spec.tuning.on_lost_records == OnBadRecord::Skip && !(kept.start..=kept.end).contains(&lost) =>
            {
                tracing::warn!(query = ?spec.id.0, "offset {lost} is out of range in {at}: going on from {}", kept.start);
                kept.start
            }
            _ => wanted.unwrap_or(kept.start),
        }
    }
}
