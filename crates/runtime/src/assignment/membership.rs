//! Keeps this server in the service's group, and learns who else is there.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_log::{Member, Waker};
use freshet_types::Offset;

use crate::dataflow::Dataflow;
use crate::pool::{Job, NextTurn};
use crate::{Error, Result};

const POLL: Duration = Duration::from_secs(1);
/// A server that is fenced twice within this has a twin.
const RIVALRY: Duration = Duration::from_secs(15);

pub(crate) struct Membership {
    flow: Arc<Dataflow>,
    waker: Waker,
    member: Option<Box<dyn Member>>,
    /// The group has changed since the last roll call. With whether it has made this server the assignor.
    news: Option<bool>,
    standing: Standing,
    last_fenced: Option<Instant>,
    retry_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Outside,
    /// It learns what it has lost meanwhile by reading the assignments up to here.
    Entering(Offset),
    Inside,
}

impl Membership {
    pub fn new(flow: Arc<Dataflow>, waker: Waker) -> Membership {
        let retry_at = flow.jobs.clock.now();
        Membership { flow, waker, member: None, news: None, standing: Standing::Outside, last_fenced: None, retry_at }
    }

    /// The other servers take over at once.
    pub fn leave(self) -> Result<()> {
        self.flow.is_assignor.store(false, Ordering::Release);
        Ok(self.member.map_or(Ok(()), Member::leave)?)
    }

    fn poll(&mut self) -> Result<()> {
        let (flow, group) = (self.flow.clone(), self.flow.assignments.name());
        let (log, node) = (&flow.services.log, &flow.services.node);
        let mut member = match self.member.take() {
            Some(member) => member,
            None => {
                let (member_id, topics) = (format!("{group}-{}", node.id()), vec![group.to_owned()]);
                log.join(&freshet_log::Membership { group: group.to_owned(), member_id, topics }, self.waker.clone())?
            }
        };
        let polled = member.poll_assignment();
        if !matches!(polled, Ok(None)) {
            flow.is_assignor.store(false, Ordering::Release);
        }
        let is_in_group = polled.is_ok() && member.is_in_group();
        if !is_in_group && std::mem::replace(&mut self.standing, Standing::Outside) != Standing::Outside {
            node.set_cut_off(true);
        }
        self.news = polled?.map(|partitions| !partitions.is_empty()).or(self.news);
        self.member = Some(member);
        if let Some(is_assignor) = self.news.filter(|_| is_in_group) {
            self.call_roll()?;
            self.news = None;
            flow.is_assignor.store(is_assignor, Ordering::Release);
            flow.assignor.ring();
        }
        if matches!(self.standing, Standing::Entering(end) if flow.assignments.has_reached(end, &self.waker)) {
            self.standing = Standing::Inside;
            node.set_cut_off(false);
        }
        Ok(())
    }

    fn call_roll(&mut self) -> Result<()> {
        let (flow, group) = (&self.flow, self.flow.assignments.name());
        let (id, prefix) = (flow.services.node.id(), format!("{group}-"));
        if self.standing == Standing::Outside {
            let end = flow.assignments.end()?;
            flow.announcer.announce(flow, |it| (it.node, it.joined_at) = (id, end))?;
            self.standing = Standing::Entering(end);
        }
        let members = flow.services.log.members_of(group)?;
        let ids = members.iter().filter_map(|member| member.member_id.strip_prefix(&prefix));
        flow.services.node.set_alive(ids.map(str::to_owned).collect());
        Ok(())
    }

    /// Once can come of a join that was repeated when a broker restarted.
    fn note_fence(&mut self, now: Instant) {
        if self.last_fenced.replace(now).is_some_and(|earlier| now < earlier + RIVALRY) {
            tracing::warn!("another server has this one's id, as when a state directory is copied: taking a new one");
            self.flow.services.node.rename();
            self.flow.dispatcher.rename(self.flow.services.node.id());
        }
    }
}

impl Job for Membership {
    fn turn(&mut self) -> NextTurn {
        let now = self.flow.jobs.clock.now();
        if now < self.retry_at && self.member.is_none() {
            return NextTurn::At(self.retry_at);
        }
        match self.poll() {
            Ok(()) => {}
            Err(Error::Log(freshet_log::Error::Fenced(_))) => self.note_fence(now),
            Err(error) => self.flow.report("out of touch with the other servers", &error),
        }
        self.retry_at = self.flow.jobs.clock.now() + POLL;
        NextTurn::At(self.retry_at)
    }
}
