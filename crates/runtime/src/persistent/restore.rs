//! Brings a task's local state up to the end of its changelog.

use freshet_log::{Batch, InputId, Log, Reader, TopicPartition};
use freshet_state::Keyspace;
use freshet_types::{Millis, Offset, Timestamp};

use crate::Result;

/// How long a changelog keeps a deletion. Local state that is older than this may have missed one.
pub(super) const TOMBSTONES_KEPT: Millis = Millis(86_400_000);

/// The part of a changelog that a keyspace lacks.
pub(super) struct Restore {
    changelog: TopicPartition,
    position: Offset,
    end: Offset,
    input: Option<InputId>,
}

impl Restore {
    /// `None` when nothing is missing. State that does not fit the changelog is deleted, and so rebuilt.
    pub fn begin(keyspace: &Keyspace, changelog: TopicPartition, log: &dyn Log) -> Result<Option<Restore>> {
        // Not the stable end: a fenced writer's open transaction may hide its successor's committed records.
        let bounds = log.bounds(&changelog)?;
        let position = match keyspace.checkpoint()? {
            None => bounds.start,
            Some(checkpoint) => {
                // A commit's own marker follows the checkpoint.
                let is_current = bounds.end <= checkpoint.resume_at.next();
                let is_recent = Timestamp::now() < checkpoint.written + TOMBSTONES_KEPT;
                if (bounds.start..=bounds.end).contains(&checkpoint.resume_at) && (is_current || is_recent) {
                    checkpoint.resume_at
                } else {
                    tracing::warn!("local state does not fit {changelog}, and is rebuilt from it");
                    keyspace.clear()?;
                    bounds.start
                }
            }
        };
        Ok((position < bounds.end).then_some(Restore { changelog, position, end: bounds.end, input: None }))
    }

    /// Applies one batch. True if it got further.
    pub fn step(&mut self, keyspace: &Keyspace, reader: &mut dyn Reader, batch: &mut Batch) -> Result<bool> {
        let input = match self.input {
            Some(input) => input,
            None => *self.input.insert(reader.open_input(&self.changelog, self.position)?),
        };
        let position = reader.fetch(input, batch)?.position;
        if position <= self.position {
            return Ok(false);
        }
        keyspace.restore(batch.iter().map(|(_, record)| (record.key.unwrap_or_default(), record.value)), position)?;
        self.position = position;
        if self.is_done() {
            reader.close_input(input)?;
        }
        Ok(true)
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.end
    }
}
