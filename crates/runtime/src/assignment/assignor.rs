//! The work of the one server that assigns partitions: read the topic to its end, fence, decide, and write.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_log::{OutputId, Receipts, Waker, Writer};
use freshet_types::{Millis, Offset};

use super::balance::Demand;
use super::records::{Encoded, as_record, of_query, writer_id};
use super::transitions::Situation;
use super::{Phase, View};
use crate::Result;
use crate::dataflow::Dataflow;
use crate::error::isolated;
use crate::pool::{Job, NextTurn};
use crate::upstream::Query;

const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Assignor {
    flow: Arc<Dataflow>,
    waker: Waker,
    /// Only while this server is the assignor.
    writer: Option<(Box<dyn Writer>, OutputId)>,
    /// The end of all that it or an earlier assignor has written.
    read_until: Offset,
    retry_at: Instant,
}

impl Assignor {
    pub fn new(flow: Arc<Dataflow>, waker: Waker) -> Assignor {
        Assignor { retry_at: flow.jobs.clock.now(), flow, waker, writer: None, read_until: Offset(0) }
    }

    fn assign(&mut self) -> Result<NextTurn> {
        let flow = self.flow.clone();
        let (topic, alive) = (&flow.assignments, flow.services.node.alive());
        // A roll call that misses this very server cannot be right.
        if !flow.is_assignor.load(Ordering::Acquire) || !alive.contains(&flow.services.node.id()) {
            self.writer = None;
            return Ok(NextTurn::WhenWoken);
        }
        if self.writer.is_none() {
            let mut writer = topic.log.writer(topic.name())?;
            let output = writer.open_output(topic.name(), Receipts::EndOffsets)?;
            (self.read_until, self.writer) = (topic.end()?, Some((writer, output)));
        }
        if !topic.has_reached(self.read_until, &self.waker) {
            return Ok(NextTurn::WhenWoken);
        }
        let (epoch, view, pipeline) = (topic.position(), flow.view.lock().clone(), flow.pipeline.get());
        let (fenced, are_all_fenced) = self.fence_revoked(&view);
        let demands = Vec::from_iter(pipeline.queries().map(|query| self.demand(query, &view)));
        let changes = Situation::new(&view, &alive, &fenced, epoch).changes(&demands);
        let assignments = changes.iter().map(|(name, assignment)| of_query(name, assignment.as_ref()));
        self.publish(assignments.chain(self.forgotten_members(&view, &alive)).collect())?;
        Ok(if are_all_fenced { NextTurn::WhenWoken } else { NextTurn::At(flow.jobs.clock.now() + RETRY) })
    }

    /// Returns the members that can no longer commit what has been revoked, and whether those are all.
    fn fence_revoked<'v>(&self, view: &'v View) -> (BTreeSet<&'v str>, bool) {
        let owners = view.queries.values().flat_map(|assignment| assignment.iter().flatten());
        let mut members = BTreeSet::from_iter(owners.filter(|it| it.phase == Phase::Revoked).map(|it| &it.member[..]));
        let (topic, revoked) = (&self.flow.assignments, members.len());
        members.retain(|member| {
            let mut numbers = view.members.get(*member).into_iter().flat_map(|announcement| &announcement.writers);
            let fenced = numbers.try_for_each(|&it| topic.log.writer(&writer_id(topic.name(), member, it)).map(drop));
            fenced.inspect_err(|error| tracing::warn!("cannot fence a lost server yet: {error}")).is_ok()
        });
        let are_all_fenced = members.len() == revoked;
        (members, are_all_fenced)
    }

    fn demand<'d>(&self, query: &'d Query, view: &'d View) -> Demand<'d> {
        let current = view.queries.get(&query.name).map_or(&[][..], |assignment| assignment);
        let planned = query.stages.iter().map(|stage| stage.partitions as usize).max().unwrap_or(0);
        let grown = |topic: &String| match self.flow.topics.identity(topic) {
            Some((identity, _)) => self.flow.services.partitions.of(identity.partitions) as usize,
            None => current.len(),
        };
        let kept_standbys = || current.iter().flatten().map(|owner| owner.standbys.len()).max().unwrap_or(0);
        Demand {
            name: &query.name,
            partitions: query.sources.iter().filter(|_| query.grows).map(grown).fold(planned, usize::max),
            sources: &query.sources,
            stages: query.stages.len(),
            has_state: query.has_state,
            standbys: self.flow.dispatcher.query(&query.name).map_or_else(kept_standbys, |it| it.spec.tuning.standbys),
            current,
        }
    }

    /// Tombstones for the announcements that are of no more use.
    fn forgotten_members(&self, view: &View, alive: &BTreeSet<String>) -> Vec<Encoded> {
        let owners = view.queries.values().flat_map(|assignment| assignment.iter().flatten());
        let (owners, now) = (BTreeSet::from_iter(owners.map(|it| &it.member)), self.flow.jobs.clock.wall_time());
        let live = Situation::live_members(view, alive);
        let is_live = |id: &str| live.values().any(|&member| member == id);
        let unused = view.members.iter().filter(|(id, _)| !owners.contains(id) && !is_live(id));
        let forgotten = unused.filter(|(_, it)| it.is_closed || now > it.written + Millis::DAY);
        forgotten.flat_map(|(id, _)| view.tombstones_of(id)).collect()
    }

    fn publish(&mut self, records: Vec<Encoded>) -> Result<()> {
        let (writer, output) = self.writer.as_mut().expect("only the assignor writes");
        for encoded in &records {
            writer.send(*output, self.flow.assignments.partition.partition, &as_record(encoded))?;
        }
        if !records.is_empty() {
            self.read_until = writer.commit()?.iter().map(|&(_, _, end)| end).fold(self.read_until, Offset::max);
        }
        Ok(())
    }
}

impl Job for Assignor {
    fn turn(&mut self) -> NextTurn {
        if self.flow.jobs.clock.now() < self.retry_at {
            return NextTurn::At(self.retry_at);
        }
        isolated(|| self.assign()).unwrap_or_else(|error| {
            if !error.is_routine() {
                self.flow.report("cannot assign partitions", &error);
            }
            (self.writer, self.retry_at) = (None, self.flow.jobs.clock.now() + RETRY);
            NextTurn::At(self.retry_at)
        })
    }
}
