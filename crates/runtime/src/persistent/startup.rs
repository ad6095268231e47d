//! From an assignment to tasks that are ready to process: claim the local state, restore it, and open the inputs.

use std::collections::BTreeSet;

use freshet_log::{Batch, Member, Reader, TopicPartition};
use freshet_state::{Keyspace, TaskState};
use freshet_types::Offset;

use super::Shared;
use super::claims::{Claimant, TaskId};
use super::restore::Restore;
use crate::input::{Feed, Input};
use crate::task::StageTask;
use crate::{Error, Partitions, Result};

/// The assigned tasks that do not run yet.
#[derive(Default)]
pub(super) struct Startup {
    unclaimed: BTreeSet<TaskId>,
    restoring: Vec<Restoring>,
    changelog_reader: Option<(Box<dyn Reader>, Batch)>,
}

struct Restoring {
    id: TaskId,
    keyspace: Keyspace,
    /// Each input, and where it resumes.
    inputs: Vec<(TopicPartition, Offset)>,
    restore: Option<Restore>,
}

impl Startup {
    pub fn new(assignment: &[TopicPartition], query: &Shared) -> Result<Startup> {
        let (stages, mut unclaimed) = (&query.wiring.stages, BTreeSet::new());
        for (number, stage) in stages.iter().enumerate() {
            let keeps_nothing = stages.len() == 1 && stage.changelog.is_none();
            for assigned in
                assignment.iter().filter(|assigned| stage.inputs.iter().any(|input| input.topic == assigned.topic))
            {
                let is_planned = assigned.partition.0 < stage.partitions;
                match query.services.partitions {
                    Partitions::FirstOnly if !is_planned => {}
                    _ if is_planned || keeps_nothing => unclaimed.extend([(number, assigned.partition)]),
                    _ => {
                        return Err(Error::PartitionsAdded {
                            topic: assigned.topic.clone(),
                            planned: stage.partitions,
                        });
                    }
                }
            }
        }
        Ok(Startup { unclaimed, ..Startup::default() })
    }

    pub fn is_done(&self) -> bool {
        self.unclaimed.is_empty() && self.restoring.is_empty()
    }

    /// Takes each task a little further, and passes on those that are ready. True if any got further.
    pub fn step(
        &mut self,
        query: &Shared,
        claimant: &Claimant,
        member: &mut dyn Member,
        mut ready: impl FnMut(TaskId, StageTask),
    ) -> Result<bool> {
        for id in self.unclaimed.extract_if(.., |&id| claimant.try_claim(id)) {
            self.restoring.push(Restoring::begin(id, query, member)?);
        }
        let mut worked = false;
        for mut task in std::mem::take(&mut self.restoring) {
            if let Some(restore) = &mut task.restore {
                let (reader, batch) = match &mut self.changelog_reader {
                    Some(open) => open,
                    none => none.insert((query.services.log.reader(claimant.waker.clone())?, Batch::default())),
                };
                worked |= restore.step(&task.keyspace, &mut **reader, batch)?;
            }
            if task.restore.as_ref().is_none_or(Restore::is_done) {
                claimant.mark_restored(task.id, task.keyspace.clone());
                ready(task.id, task.open(query, member)?);
            } else {
                self.restoring.push(task);
            }
        }
        if self.restoring.is_empty() {
            self.changelog_reader = None;
        }
        Ok(worked)
    }
}

impl Restoring {
    fn begin(id: TaskId, query: &Shared, member: &mut dyn Member) -> Result<Restoring> {
        let ((number, partition), log) = (id, &*query.services.log);
        let stage = &query.wiring.stages[number];
        let inputs: Vec<_> = stage.inputs.iter().map(|input| TopicPartition::new(&input.topic, partition)).collect();
        // This waits for the last owner's transaction to end, so it comes before looking at the changelog.
        let committed = member.committed(&inputs)?;
        let resume = |(input, committed): (TopicPartition, Option<Offset>)| {
            let first =
                query.spec.start_offsets.get(&input.topic).and_then(|offsets| offsets.get(partition.0 as usize));
            let offset = committed.or(first.copied()).map_or_else(|| log.bounds(&input).map(|bounds| bounds.start), Ok);
            offset.map(|offset| (input, offset))
        };
        let inputs = inputs.into_iter().zip(committed).map(resume).collect::<Result<_, _>>()?;
        let keyspace = query.services.keyspace(&stage.layout, &query.spec.name, &format!("{number}/{partition}"))?;
        let restore = match &stage.changelog {
            Some(topic) => Restore::begin(&keyspace, TopicPartition::new(topic, partition), log)?,
            None => None,
        };
        Ok(Restoring { id, keyspace, inputs, restore })
    }

    fn open(self, query: &Shared, member: &mut dyn Member) -> Result<StageTask> {
        let (stage, plan) = (&query.wiring.stages[self.id.0], &query.spec.plan);
        let mut inputs = Vec::new();
        for (wired, (partition, from)) in stage.inputs.iter().zip(self.inputs) {
            let feed = match wired.repartition_entry {
                None => Feed::of_topic(&wired.topic, plan, &stage.operators, &query.services.formats)?,
                Some(entry) => Feed::of_repartition(entry, plan, &stage.operators, wired.senders.clone()),
            };
            inputs.push(Input::open(member, partition, from, None, feed)?);
        }
        let shared = query.global_tables[self.id.0].iter().map(|table| table.store.clone()).collect();
        Ok(StageTask::new(inputs, TaskState::resume(&stage.layout, self.keyspace, shared)?))
    }
}
