//! Looks after the state of the tasks that do not run here: keeps warm what this server would take over, and in the
//! end deletes the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::Waker;
use freshet_types::PartitionId;

use super::claims::{Claimant, Holder, Role, TaskId};
use super::restore::{ChangelogReader, Restore};
use super::{QueryState, Shared};
use crate::Result;
use crate::error::isolated;
use crate::pool::{Job, NextTurn};

const REVIEW_INTERVAL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Standbys {
    query: Arc<Shared>,
    following: Vec<Restore>,
    reader: ChangelogReader,
    /// When each task was first seen to be of no use here. `None` once its state is deleted.
    unused_since: BTreeMap<TaskId, Option<Instant>>,
    next_review: Instant,
    claimant: Claimant,
}

impl Standbys {
    pub fn new(query: Arc<Shared>, waker: Waker) -> Standbys {
        let claimant = Claimant { claims: query.claims.clone(), holder: Holder::Standbys, waker };
        let (following, reader, unused_since) = Default::default();
        Standbys { query, following, reader, unused_since, next_review: Instant::now(), claimant }
    }

    fn work(&mut self) -> Result<NextTurn> {
        for restore in self.following.extract_if(.., |restore| self.claimant.is_awaited(restore.id)) {
            let id = restore.id;
            restore.end(&mut self.reader)?;
            self.claimant.release(|task| task == id);
        }
        if Instant::now() >= self.next_review {
            self.review()?;
        }
        let mut worked = false;
        for restore in &mut self.following {
            worked |= restore.step(&mut self.reader, &self.query.services, &self.claimant)?;
        }
        Ok(if worked { NextTurn::Now } else { NextTurn::At(self.next_review) })
    }

    fn review(&mut self) -> Result<()> {
        let query = self.query.clone();
        let tuning = &query.spec.tuning;
        let interval = if tuning.standbys > 0 { REVIEW_INTERVAL } else { tuning.cleanup_delay / 4 };
        self.next_review = Instant::now() + interval.clamp(REVIEW_INTERVAL, Duration::from_secs(60));
        for (number, stage) in query.wiring.stages.iter().enumerate().filter(|(_, stage)| stage.changelog.is_some()) {
            for partition in (0..stage.partitions).map(PartitionId) {
                // The owner is first in line. It follows too while its own member does not run the task.
                let place = query.services.node.place_in_line(&query.spec.name, partition, stage.partitions);
                let is_wanted = tuning.standbys > 0 && place.is_some_and(|place| place <= tuning.standbys);
                self.review_task((number, partition), is_wanted)?;
            }
        }
        if self.following.is_empty() {
            self.reader = ChangelogReader::default();
        }
        Ok(query.services.state.flush_if_due()?)
    }

    fn review_task(&mut self, id: TaskId, is_wanted: bool) -> Result<()> {
        let followed = self.following.iter().position(|restore| restore.id == id);
        let is_ours = self.claimant.try_claim(id);
        if !is_ours || is_wanted {
            self.unused_since.remove(&id);
            if is_ours && followed.is_none() {
                self.following.push(Restore::begin(id, Role::Standby, &self.query, &self.claimant)?);
            }
            return Ok(());
        }
        if let Some(position) = followed {
            self.following.swap_remove(position).end(&mut self.reader)?;
        }
        self.claimant.withdraw(id);
        // While the query does not run, the task may be nobody else's.
        if self.query.state() != QueryState::Running {
            self.unused_since.remove(&id);
        }
        let since = self.unused_since.entry(id).or_insert(Some(Instant::now()));
        if since.take_if(|since| since.elapsed() > self.query.spec.tuning.cleanup_delay).is_some() {
            self.query.keyspace(id)?.clear()?;
        }
        self.claimant.release(|task| task == id);
        Ok(())
    }
}

impl Job for Standbys {
    fn turn(&mut self) -> NextTurn {
        isolated(|| self.work()).unwrap_or_else(|error| {
            tracing::warn!(query = ?self.query.spec.id.0, "a standby starts again: {error}");
            self.following.drain(..).for_each(|restore| self.claimant.withdraw(restore.id));
            self.reader = ChangelogReader::default();
            self.claimant.release(|_| true);
            self.next_review = Instant::now() + RETRY;
            NextTurn::At(self.next_review)
        })
    }
}
