//! Brings a task's local state up to the end of its changelog.

use freshet_log::{Batch, InputId, Reader, TopicPartition, Waker};
use freshet_state::Keyspace;
use freshet_types::{Millis, Offset, Timestamp};

use super::Shared;
use super::claims::{Claimant, ReadPosition, Role, TaskId, TaskStatus};
use crate::{Result, Services};

/// How long a changelog keeps a deletion. Local state that is older than this may have missed one.
pub(super) const TOMBSTONES_KEPT: Millis = Millis(86_400_000);

/// A claimed task's keyspace, and the part of its changelog that it lacks.
pub(super) struct Restore {
    pub id: TaskId,
    pub keyspace: Keyspace,
    /// `None` for a task with no state.
    changelog: Option<TopicPartition>,
    role: Role,
    position: Offset,
    /// The end of the changelog when this began.
    goal: Offset,
    is_warm: bool,
    input: Option<InputId>,
}

/// Connects when it is first needed.
#[derive(Default)]
pub(super) struct ChangelogReader(Option<(Box<dyn Reader>, Batch)>);

impl Restore {
    /// State that does not fit the changelog is deleted, and so rebuilt.
    pub fn begin(id: TaskId, role: Role, query: &Shared, claimant: &Claimant) -> Result<Restore> {
        let (keyspace, start) = (query.keyspace(id)?, Offset(0));
        let changelog = query.wiring.stages[id.0].changelog.as_ref().map(|topic| TopicPartition::new(topic, id.1));
        let mut restore =
            Restore { id, keyspace, changelog, role, position: start, goal: start, is_warm: false, input: None };
        let Some(changelog) = &restore.changelog else { return Ok(restore) };
        // Not the stable end: a fenced writer's open transaction may hide its successor's committed records.
        let bounds = query.services.log.bounds(changelog)?;
        (restore.position, restore.goal) = (bounds.start, bounds.end);
        if let Some(checkpoint) = restore.keyspace.checkpoint()? {
            // A commit's own marker follows the checkpoint.
            let is_current = bounds.end <= checkpoint.resume_at.next();
            let is_recent = Timestamp::now() < checkpoint.written + TOMBSTONES_KEPT;
            if (bounds.start..=bounds.end).contains(&checkpoint.resume_at) && (is_current || is_recent) {
                (restore.position, restore.is_warm) = (checkpoint.resume_at, claimant.is_warm(id));
            } else {
                tracing::warn!("local state does not fit {changelog}, and is rebuilt from it");
                claimant.withdraw(id);
                restore.keyspace.clear()?;
            }
        }
        restore.publish(restore.goal, claimant);
        Ok(restore)
    }

    /// Applies one batch. True if it got further.
    pub fn step(&mut self, reader: &mut ChangelogReader, services: &Services, claimant: &Claimant) -> Result<bool> {
        let Some(changelog) = &self.changelog else { return Ok(false) };
        let (reader, batch) = reader.connected(services, &claimant.waker)?;
        let input = match self.input {
            Some(input) => input,
            None => *self.input.insert(reader.open_input(changelog, self.position)?),
        };
        let position = reader.fetch(input, batch)?.position;
        if position <= self.position {
            return Ok(false);
        }
        let records = batch.iter().map(|(_, record)| (record.key.unwrap_or_default(), record.value));
        self.keyspace.restore(records, position)?;
        self.position = position;
        self.publish(reader.known_end(input).unwrap_or_default().max(self.goal), claimant);
        Ok(true)
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.goal
    }

    /// Returns the keyspace, and how much of the changelog it reflects.
    pub fn end(self, reader: &mut ChangelogReader) -> Result<(Keyspace, Option<Offset>)> {
        if let Some(((reader, _), input)) = reader.0.as_mut().zip(self.input) {
            reader.close_input(input)?;
        }
        Ok((self.keyspace, self.changelog.map(|_| self.position)))
    }

    fn publish(&self, end: Offset, claimant: &Claimant) {
        let changelog = Some(ReadPosition { position: self.position, end: end.max(self.position) });
        let status =
            TaskStatus { is_warm: self.is_warm || self.is_done(), changelog, ..TaskStatus::new(self.id, self.role) };
        claimant.publish([(self.keyspace.clone(), status)]);
    }
}

impl ChangelogReader {
    fn connected(&mut self, services: &Services, waker: &Waker) -> Result<&mut (Box<dyn Reader>, Batch)> {
        Ok(match &mut self.0 {
            Some(open) => open,
            none => none.insert((services.log.reader(waker.clone())?, Batch::default())),
        })
    }
}
