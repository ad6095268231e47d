//! From an assignment to tasks that are ready to process: claim the local state, restore it, and open the inputs.

use std::collections::BTreeSet;
use std::time::Instant;

use freshet_log::{Member, TopicId, TopicPartition, Waker};
use freshet_state::TaskState;
use freshet_types::{Offset, Timestamp};

use super::Shared;
use super::active::ActiveTask;
use super::checkpoints::{self, Checkpoint, Position};
use super::claims::{Claimant, Role, TaskId};
use super::restore::{ChangelogReader, Restore};
use super::wiring::InputKind;
use crate::input::{Feed, Input, PlacementCheck};
use crate::placement::KeyPlacement;
use crate::task::StageTask;
use crate::{Error, OnBadRecord, Partitions, Result};

/// The assigned tasks that do not run yet.
#[derive(Default)]
pub(super) struct Startup {
    unclaimed: BTreeSet<TaskId>,
    restoring: Vec<Restoring>,
    reader: ChangelogReader,
}

struct Restoring {
    restore: Restore,
    inputs: Vec<Assigned>,
    /// The end of the checkpoints' topic, once the task's last owner had finished.
    checkpoints_end: Offset,
}

struct Assigned {
    partition: TopicPartition,
    topic_id: TopicId,
    /// The group's offset.
    committed: Option<Offset>,
}

impl Startup {
    pub fn new(assignment: &[TopicPartition], query: &Shared) -> Result<Startup> {
        let (stages, mut unclaimed) = (&query.wiring.stages, BTreeSet::new());
        for (number, stage) in stages.iter().enumerate().filter(|_| !assignment.is_empty()) {
            let keeps_nothing = stages.len() == 1 && stage.changelog.is_none();
            // The group may have given the new partitions to another server, and co-partitioned ones to two.
            for input in
                stage.inputs.iter().filter(|input| matches!(input.kind, InputKind::Source(_)) && !keeps_nothing)
            {
                let count = query.services.log.describe_topic(&input.topic)?.map_or(0, |topic| topic.partitions);
                if query.services.partitions.of(count) > stage.partitions {
                    return Err(Error::PartitionsAdded { topic: input.topic.clone(), planned: stage.partitions });
                }
            }
            let is_read = |assigned: &&TopicPartition| {
                let is_used = query.services.partitions == Partitions::All || assigned.partition.0 == 0;
                is_used && stage.inputs.iter().any(|input| input.topic == assigned.topic)
            };
            unclaimed.extend(assignment.iter().filter(is_read).map(|assigned| (number, assigned.partition)));
        }
        Ok(Startup { unclaimed, ..Startup::default() })
    }

    pub fn is_done(&self) -> bool {
        self.unclaimed.is_empty() && self.restoring.is_empty()
    }

    /// Takes each task a little further, and adds those that are ready to `tasks`. True if any got further.
    pub fn step(
        &mut self,
        query: &Shared,
        claimant: &Claimant,
        member: &mut dyn Member,
        tasks: &mut Vec<ActiveTask>,
    ) -> Result<bool> {
        let began = Instant::now();
        for id in self.unclaimed.extract_if(.., |&id| claimant.try_claim(id)) {
            let topics = query.wiring.stages[id.0].inputs.iter();
            let inputs: Vec<_> = topics.map(|input| TopicPartition::new(&input.topic, id.1)).collect();
            // This waits for the last owner's transaction to end, so it comes before looking at the changelog.
            let committed = member.committed(&inputs)?;
            let restore = Restore::begin(id, Role::Restoring, query, claimant)?;
            let assigned = |(partition, committed): (TopicPartition, _)| {
                Ok(Assigned { topic_id: query.checkpoints.topic_id(&partition.topic, began)?, partition, committed })
            };
            let inputs = inputs.into_iter().zip(committed).map(assigned).collect::<Result<_>>()?;
            self.restoring.push(Restoring { restore, inputs, checkpoints_end: query.checkpoints.end()? });
        }
        let mut worked = false;
        for mut task in std::mem::take(&mut self.restoring) {
            worked |= !task.restore.is_done() && task.restore.step(&mut self.reader, &query.services, claimant)?;
            if let Some(checkpoint) = task.checkpoint(query, &claimant.waker)?.filter(|_| task.restore.is_done()) {
                let mut active = task.open(&checkpoint, query, &mut self.reader, member)?;
                claimant.publish([active.status(query, member)?]);
                tasks.push(active);
            } else {
                self.restoring.push(task);
            }
        }
        if self.restoring.is_empty() {
            self.reader = ChangelogReader::default();
        }
        Ok(worked)
    }
}

impl Restoring {
    /// The task's checkpoint, which may be empty. `None` while it is still being looked for.
    fn checkpoint(&self, query: &Shared, waker: &Waker) -> Result<Option<Checkpoint>> {
        let is_latest = query.checkpoints.read_up_to(self.checkpoints_end, waker)?;
        let checkpoint = query.checkpoints.get(&checkpoints::key(&query.spec.name, self.restore.id))?;
        // A server that has crashed may hold the topic up with an open transaction. An older checkpoint will do, if the
        // group has the offsets and the topics are the same.
        let confirms = |(input, (known, _)): (&Assigned, &(Position, _))| {
            input.committed.is_some() && input.topic_id == known.topic
        };
        let will_do = !checkpoint.inputs.is_empty() && self.inputs.iter().zip(&checkpoint.inputs).all(confirms);
        Ok((is_latest || will_do).then_some(checkpoint))
    }

    fn open(
        self,
        checkpoint: &Checkpoint,
        query: &Shared,
        reader: &mut ChangelogReader,
        member: &mut dyn Member,
    ) -> Result<ActiveTask> {
        let (id, tuning) = (self.restore.id, &query.spec.tuning);
        let known = Vec::from_iter(checkpoint.inputs.iter().map(|&(position, _)| position));
        let (stage, plan) = (&query.wiring.stages[id.0], &query.spec.plan);
        let (keyspace, changelog_end) = self.restore.end(reader)?;
        // Only the idle timeout changes state with no record read.
        let may_lack_offsets = changelog_end.is_none() || tuning.idle_timeout.is_some();
        let has_no_offset = known.is_empty() && self.inputs.iter().all(|input| input.committed.is_none());
        let has_lost_offsets = has_no_offset && !may_lack_offsets && !keyspace.is_empty()?;
        let mut inputs: Vec<Input> = Vec::new();
        for (number, (wired, input)) in stage.inputs.iter().zip(&self.inputs).enumerate() {
            let partition = input.partition.clone();
            let first = query.spec.start_offsets.get(&partition.topic).and_then(|all| all.get(id.1.0 as usize));
            let from = match has_lost_offsets {
                true if tuning.on_lost_records == OnBadRecord::Fail => return Err(Error::OffsetsLost(partition)),
                true => resume_at(&partition, None, query)?,
                false => resume_at(&partition, input.next_offset(known.get(number), first, query), query)?,
            };
            let senders = wired.senders.clone();
            let feed = match wired.kind {
                InputKind::Source(_) => Feed::of_topic(&wired.topic, plan, &stage.operators, &query.services.formats)?,
                InputKind::Repartition { entry } => Feed::of_repartition(entry, plan, &stage.operators, senders),
                InputKind::Misplaced { source } => {
                    Feed::Misplaced { source, is_table: inputs[source].is_table(), senders }
                }
            };
            let is_still_true =
                |(known, _): &&(Position, Timestamp)| known.topic == input.topic_id && known.offset <= from;
            let reached = checkpoint.inputs.get(number).filter(is_still_true);
            let mut input = Input::open(member, partition, from, None, feed)?;
            // If it went back, the next rows could overtake those that still wait after a repartition.
            input.watermark = reached.map_or(Timestamp::MIN, |&(_, watermark)| watermark.min(tuning.trusted_until()));
            if let InputKind::Source(Some(read)) = wired.kind {
                let (placement, origin) =
                    (KeyPlacement::new(plan, read, &query.services.formats)?, input.partition.clone());
                input.check = Some(PlacementCheck { placement, has_failed: false, reported: Timestamp::MIN, origin });
            }
            inputs.push(input);
        }
        let shared = query.global_tables[id.0].iter().map(|table| table.store.clone()).collect();
        let task = StageTask::open(
            inputs,
            TaskState::resume(&stage.layout, keyspace, shared)?,
            &query.context(id.0, &query.stats),
        )?;
        let topic_ids = self.inputs.iter().map(|input| input.topic_id).collect();
        let mut active = ActiveTask::new(id, task, topic_ids, changelog_end, query);
        (active.unfinished_from, active.mixes_keys) = (checkpoint.unfinished_from, checkpoint.mixes_keys);
        active.is_recorded = active.positions().eq(known)
            && active.positions().zip(&self.inputs).all(|(position, input)| input.committed == Some(position.offset));
        Ok(active)
    }
}

impl Assigned {
    /// `None` is the beginning. `first` is where the query was to start.
    fn next_offset(&self, checkpoint: Option<&Position>, first: Option<&Offset>, query: &Shared) -> Option<Offset> {
        let Some(known) = checkpoint else { return self.committed.or(first.copied()) };
        match self.committed {
            // The two are committed together. So the checkpoint is an older one, or somebody has set the group's offset.
            Some(committed) if committed != known.offset => Some(committed),
            _ if known.topic == self.topic_id => Some(known.offset),
            _ => {
                tracing::warn!(query = ?query.spec.id.0, "{} has been created again, and is read from its start", self.partition);
                None
            }
        }
    }
}

fn resume_at(input: &TopicPartition, wanted: Option<Offset>, query: &Shared) -> Result<Offset> {
    if let Some(wanted) = wanted.filter(|_| query.spec.tuning.on_lost_records == OnBadRecord::Fail) {
        return Ok(wanted);
    }
    let bounds = query.services.log.bounds(input)?;
    let kept = wanted.filter(|wanted| (bounds.start..=bounds.end).contains(wanted));
    if let Some(lost) = wanted.filter(|_| kept.is_none()) {
        let start = bounds.start;
        tracing::warn!(query = ?query.spec.id.0, "offset {lost} is out of range in {input}: going on from {start}");
    }
    Ok(kept.unwrap_or(bounds.start))
}
