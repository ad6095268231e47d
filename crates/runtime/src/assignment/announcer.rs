//! Writes this member's announcement, and gives its workers their transactional ids.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use freshet_log::Writer;
use freshet_types::Offset;
use parking_lot::Mutex;

use super::Announcement;
use super::records::{as_record, of_member, writer_id};
use crate::Result;
use crate::dataflow::Dataflow;
use crate::pool::{Job, NextTurn};

const RETRY: Duration = Duration::from_secs(1);

/// Its calls wait for the log.
#[derive(Default)]
pub(crate) struct Announcer(Mutex<State>);

#[derive(Default)]
struct State {
    announcement: Announcement,
    /// Where the topic ended after the announcement was written. `None` if the log may not have it.
    written_before: Option<Offset>,
    /// How many writes have failed. See [`super::records`].
    series: u64,
    /// Numbers that have been used, and have no open transaction.
    free: BTreeSet<u32>,
    ever_used: u32,
}

impl Announcer {
    /// When this succeeds, the log has the changed announcement.
    pub fn announce(&self, flow: &Dataflow, change: impl FnOnce(&mut Announcement)) -> Result<()> {
        let state = &mut *self.0.lock();
        let before = state.announcement.clone();
        change(&mut state.announcement);
        if state.announcement != before { state.write(flow) } else { state.write_if_lost(flow) }
    }

    /// Also returns the writer's number. The worker must read the topic to its end before it commits.
    pub fn take_writer(&self, flow: &Dataflow) -> Result<(u32, Box<dyn Writer>)> {
        let number = {
            let state = &mut *self.0.lock();
            state.free.pop_first().unwrap_or_else(|| {
                state.ever_used += 1;
                state.ever_used
            })
        };
        let announced = self.announce(flow, |announcement| _ = announcement.writers.insert(number));
        let taken = announced.and_then(|()| Ok(flow.services.log.writer(&own_writer_id(flow, number))?));
        if taken.is_err() {
            self.0.lock().free.insert(number);
        }
        Ok((number, taken?))
    }

    /// For a writer that has been dropped. Its id is used again only once its last transaction has ended, which takes as
    /// long as one of that transaction's partitions has no leader.
    pub fn give_back_writer(&self, flow: &Dataflow, number: u32) {
        let withdrawn = self.announce(flow, |announcement| _ = announcement.writers.remove(&number));
        match withdrawn.and_then(|()| Ok(flow.services.log.writer(&own_writer_id(flow, number))?)) {
            Ok(_) => drop(self.0.lock().free.insert(number)),
            Err(error) => tracing::debug!("a transaction is left to time out: {error}"),
        }
    }
}

fn own_writer_id(flow: &Dataflow, number: u32) -> String {
    writer_id(flow.assignments.name(), &flow.services.node.member, number)
}

impl State {
    fn write(&mut self, flow: &Dataflow) -> Result<()> {
        self.written_before = None;
        self.announcement.sequence += 1;
        self.announcement.written = flow.jobs.clock.wall_time();
        let (topic, encoded) =
            (&flow.assignments, of_member(&flow.services.node.member, self.series, &self.announcement));
        topic
            .log
            .append(topic.name(), &[(topic.partition.partition, as_record(&encoded))])
            .inspect_err(|_| self.series += 1)?;
        self.written_before = Some(topic.end()?);
        Ok(())
    }

    /// The assignor deletes the announcement of a member that has been gone for long, and that may come back.
    fn write_if_lost(&mut self, flow: &Dataflow) -> Result<()> {
        let is_deleted = |end| {
            flow.assignments.position() >= end && !flow.view.lock().members.contains_key(&flow.services.node.member)
        };
        let is_lost = self.written_before.is_none_or(|end| is_deleted(end) && !self.announcement.is_closed);
        if is_lost && self.announcement != Announcement::default() { self.write(flow) } else { Ok(()) }
    }
}

/// Announces what this member has warmed and released.
pub(crate) struct KeepAnnounced(pub Arc<Dataflow>);

impl Job for KeepAnnounced {
    fn turn(&mut self) -> NextTurn {
        let KeepAnnounced(flow) = self;
        match flow.announcer.announce(flow, |announcement| announcement.progress = flow.dispatcher.progress()) {
            Ok(()) => NextTurn::WhenWoken,
            Err(error) => {
                flow.report("cannot tell the other servers what this one holds", &error);
                NextTurn::At(flow.jobs.clock.now() + RETRY)
            }
        }
    }
}
