//! Brings a task's local state up to the end of its changelog.

use std::ops::Range;

use freshet_log::{TopicId, Waker};
use freshet_state::Keyspace;
use freshet_types::{Millis, Offset, Timestamp};

use super::Shared;
use super::board::{ReadPosition, Role, TaskId, TaskStatus};
use crate::Result;
use crate::shared_reads::{Cursor, SharedReads};

/// How long a changelog keeps a deletion. Local state that is older than this may have missed one.
pub(super) const TOMBSTONES_KEPT: Millis = Millis(86_400_000);

/// A leased task's keyspace, and the part of its changelog that it lacks.
pub(super) struct Restore {
    id: TaskId,
    keyspace: Keyspace,
    /// `None` for a task with no state.
    cursor: Option<Cursor>,
    role: Role,
    read: ReadPosition,
    /// The end of the changelog when this began.
    goal: Offset,
    is_warm: bool,
}

impl Restore {
    /// State that does not fit the changelog is deleted, and so rebuilt. The offsets of `changelog` go past its stable end:
    /// a fenced writer's open transaction may hide its successor's committed records.
    pub fn begin(
        id: TaskId,
        role: Role,
        changelog: Option<(TopicId, Range<Offset>)>,
        query: &Shared,
        reads: &mut SharedReads,
        waker: &Waker,
    ) -> Result<Restore> {
        let Range { start, end } = changelog.as_ref().map_or(Offset(0)..Offset(0), |(_, kept)| kept.clone());
        let (keyspace, read) = (query.keyspace(id)?, ReadPosition { position: start, end });
        let mut restore = Restore { id, keyspace, cursor: None, role, read, goal: end, is_warm: false };
        let Some(((topic_id, _), at)) = changelog.zip(query.wiring.changelog_of(id)) else { return Ok(restore) };
        if let Some(checkpoint) = restore.keyspace.checkpoint()? {
            // A commit's own marker follows the checkpoint.
            let is_current = end <= checkpoint.resume_at.next();
            let is_recent = Timestamp::now() < checkpoint.written + TOMBSTONES_KEPT;
            if (start..=end).contains(&checkpoint.resume_at) && (is_current || is_recent) {
                (restore.read.position, restore.is_warm) = (checkpoint.resume_at, query.board.is_warm(id));
            } else {
                tracing::warn!("local state does not fit {at}, and is rebuilt from it");
                query.board.withdraw(|task| task == id);
                restore.keyspace.clear()?;
            }
        }
        restore.cursor = Some(reads.open((&at, topic_id), restore.read.position, None, waker.clone()));
        restore.publish(query);
        Ok(restore)
    }

    /// Applies one batch. True if it got further.
    pub fn step(&mut self, query: &Shared) -> Result<bool> {
        let Some(cursor) = &self.cursor else { return Ok(false) };
        let portion = cursor.take()?;
        let position = portion.fetched.position;
        if position <= self.read.position {
            return Ok(false);
        }
        let records = portion.records.iter().flat_map(|(batch, first)| batch.iter().skip(*first));
        self.keyspace.restore(records.map(|(_, record)| (record.key.unwrap_or_default(), record.value)), position)?;
        self.read = ReadPosition { position, end: cursor.known_end().unwrap_or_default().max(self.goal).max(position) };
        self.publish(query);
        Ok(true)
    }

    pub fn is_done(&self) -> bool {
        self.read.position >= self.goal
    }

    pub fn lag(&self) -> u64 {
        self.read.lag()
    }

    /// Returns the keyspace, and how much of the changelog it reflects.
    pub fn end(self) -> (Keyspace, Option<Offset>) {
        (self.keyspace, self.cursor.map(|_| self.read.position))
    }

    fn publish(&self, query: &Shared) {
        let (is_warm, changelog) = (self.is_warm || self.is_done(), Some(self.read));
        query.board.publish([(
            self.keyspace.clone(),
            TaskStatus { is_warm, changelog, ..TaskStatus::new(self.id, self.role) },
        )]);
    }
}
