//! A task that runs, and how much of its work is committed.

use std::time::Instant;

use freshet_log::{InputId, Reader, TopicId};
use freshet_state::Keyspace;
use freshet_types::{Offset, PartitionId, Timestamp};

use super::Shared;
use super::alignment::Trail;
use super::checkpoints::{self, Checkpoint, Position};
use super::claims::{ReadPosition, Role, TaskId, TaskStatus};
use crate::input::Input;
use crate::task::StageTask;
use crate::{Error, Result};

pub(super) struct ActiveTask {
    pub stage: usize,
    pub partition: PartitionId,
    pub task: StageTask,
    /// For each input.
    pub committed: Vec<Offset>,
    pub trimmed: Vec<Offset>,
    pub trails: Vec<Trail>,
    topic_ids: Vec<TopicId>,
    pub checkpoint_key: String,
    /// False while its checkpoint or its group's offsets do not say where it stands, though it may not have moved.
    pub is_recorded: bool,
    /// The watermark that the tasks after it know of.
    pub reported: Timestamp,
    /// As its checkpoint has them.
    pub unfinished_from: Timestamp,
    pub mixes_keys: bool,
    pub changelog_end: Option<Offset>,
}

impl AsMut<StageTask> for ActiveTask {
    fn as_mut(&mut self) -> &mut StageTask {
        &mut self.task
    }
}

impl ActiveTask {
    pub fn new(
        id: TaskId,
        task: StageTask,
        topic_ids: Vec<TopicId>,
        changelog_end: Option<Offset>,
        query: &Shared,
    ) -> ActiveTask {
        let committed: Vec<Offset> = task.inputs.iter().map(Input::position).collect();
        ActiveTask {
            stage: id.0,
            partition: id.1,
            task,
            trimmed: committed.clone(),
            trails: committed.iter().map(|_| Trail::default()).collect(),
            committed,
            topic_ids,
            checkpoint_key: checkpoints::key(&query.spec.name, id),
            is_recorded: false,
            reported: Timestamp::MIN,
            unfinished_from: Timestamp::MAX,
            mixes_keys: false,
            changelog_end,
        }
    }

    /// The offsets that the next commit must give the group.
    pub fn moved_inputs(&self) -> impl Iterator<Item = (InputId, Offset)> {
        let positions = self.task.inputs.iter().map(|input| (input.id, input.position())).zip(&self.committed);
        positions.filter(|((_, position), committed)| position > committed || !self.is_recorded).map(|(moved, _)| moved)
    }

    pub fn positions(&self) -> impl Iterator<Item = Position> {
        let inputs = self.task.inputs.iter().zip(&self.topic_ids);
        inputs.map(|(input, &topic)| Position { topic, offset: input.position() })
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let inputs = self.positions().zip(self.task.inputs.iter().map(|input| input.watermark));
        Checkpoint { inputs: inputs.collect(), unfinished_from: self.unfinished_from, mixes_keys: self.mixes_keys }
    }

    /// Each source that it forwards and has a new watermark for, with that. `latest` is the latest time of its member.
    pub fn unreported_sources(&self, latest: Timestamp) -> impl Iterator<Item = (usize, Timestamp)> {
        let forwarded = self.task.inputs.iter().enumerate().filter(|(_, input)| input.is_forwarded());
        forwarded.filter_map(move |(source, input)| {
            let watermark = input.watermark_beside(latest);
            (watermark > input.check.as_ref()?.reported).then_some((source, watermark))
        })
    }

    /// Fails if a topic that it reads has been replaced by another of that name: its offsets mean nothing there. An
    /// answer from after `since` will do.
    pub fn check_topics(&self, query: &Shared, since: Instant) -> Result<()> {
        for (input, &id) in self.task.inputs.iter().zip(&self.topic_ids) {
            let topic = &input.partition.topic;
            if input.is_source() && query.checkpoints.topic_id(topic, since)? != id {
                return Err(Error::TopicRecreated(topic.clone()));
            }
        }
        Ok(())
    }

    pub fn status(&mut self, query: &Shared, reader: &mut dyn Reader) -> Result<(Keyspace, TaskStatus)> {
        let read_position = |(input, &position): (&Input, &Offset)| ReadPosition {
            position,
            end: reader.known_end(input.id).unwrap_or_default().max(position),
        };
        let (latest, stage) = (self.task.latest_seen, &query.wiring.stages[self.stage]);
        let watermark = self.task.watermark(latest).min(latest);
        // A topic for misplaced records that is not in use would only puzzle. Those come last.
        let shown = self.task.inputs.iter().rposition(|input| input.is_source() || !input.stands_aside).unwrap_or(0);
        let status = TaskStatus {
            watermark: Some(watermark).filter(|&time| stage.needs_watermarks && time > Timestamp::MIN),
            waiting: self.task.waiting(&stage.operators)?,
            changelog: self.changelog_end.map(|end| ReadPosition { position: end, end }),
            inputs: self.task.inputs[..=shown].iter().zip(&self.committed).map(read_position).collect(),
            ..TaskStatus::new((self.stage, self.partition), Role::Active)
        };
        Ok((self.task.state.keyspace().clone(), status))
    }
}
