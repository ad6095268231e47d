//! Looks after the state of the tasks that do not run here: keeps warm what this server would take over, and in the
//! end deletes the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::Waker;
use freshet_types::PartitionId;

use super::board::Role;
use super::restore::Restore;
use super::{Duty, Inbox, Lease, Order, QueryKey};
use crate::Result;
use crate::dataflow::Dataflow;
use crate::error::isolated;
use crate::pool::{Job, NextTurn};
use crate::shared_reads::SharedReads;

const TEND_INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);
/// So many changelog records are restored in a moment, so a partition can move with this lag.
const WARM_LAG: u64 = 10_000;
/// Each waits for the log, and a lease may be wanted back meanwhile.
const BEGUN_IN_A_TURN: usize = 16;

pub(crate) struct Standbys {
    flow: Arc<Dataflow>,
    inbox: Arc<Inbox>,
    waker: Waker,
    reads: SharedReads,
    held: BTreeMap<(QueryKey, PartitionId), (Work, Lease)>,
    tend_at: Instant,
}

enum Work {
    /// It begins to follow at this time, or deletes the state.
    Due(Instant),
    Following {
        tasks: Vec<Restore>,
        is_warm: bool,
    },
    Nothing,
}

impl Standbys {
    pub fn new(flow: &Arc<Dataflow>, waker: Waker) -> Standbys {
        let (inbox, services) = (flow.dispatcher.inbox_of_standbys(), &flow.services);
        inbox.bell.attach(waker.clone());
        let reads = SharedReads::new(services.log.clone(), services.formats.clone(), flow.jobs.clone());
        Standbys { flow: flow.clone(), inbox, waker, reads, held: BTreeMap::new(), tend_at: flow.jobs.clock.now() }
    }

    fn take_orders(&mut self, now: Instant) {
        for order in self.inbox.take().orders {
            match order {
                Order::Take(lease) => {
                    let wait = match lease.duty {
                        Duty::Unused => lease.query.spec.tuning.cleanup_delay,
                        _ => Duration::ZERO,
                    };
                    lease.query.board.withdraw(|task| lease.duty == Duty::Unused && task.1 == lease.partition);
                    let work = now.checked_add(wait).map_or(Work::Nothing, Work::Due);
                    self.held.insert((lease.query.key, lease.partition), (work, lease));
                }
                Order::End { query, partition, .. } => drop(self.held.remove(&(query, partition))),
            }
        }
    }
}

impl Work {
    fn begin(lease: &Lease, reads: &mut SharedReads, waker: &Waker) -> Result<Work> {
        let (query, log) = (&lease.query, &lease.query.services.log);
        let tasks = query.wiring.tasks_of(lease.partition);
        let (tasks, changelogs): (Vec<_>, Vec<_>) =
            tasks.filter_map(|task| Some((task, query.wiring.changelog_of(task)?))).unzip();
        if lease.duty == Duty::Unused {
            return tasks.into_iter().try_for_each(|task| Ok(query.keyspace(task)?.clear()?)).map(|()| Work::Nothing);
        }
        let role = if lease.duty == Duty::Heir { Role::Restoring } else { Role::Standby };
        let begin = |((task, at), kept): ((_, &freshet_log::TopicPartition), _)| {
            Restore::begin(task, role, Some((log.topic_id(&at.topic)?, kept)), query, reads, waker)
        };
        let tasks = tasks.into_iter().zip(&changelogs).zip(log.kept_offsets(&changelogs)?).map(begin);
        Ok(Work::Following { tasks: tasks.collect::<Result<_>>()?, is_warm: false })
    }

    /// True if it got further.
    fn follow(&mut self, lease: &Lease, flow: &Dataflow) -> Result<bool> {
        let Work::Following { tasks, is_warm } = self else { return Ok(false) };
        let worked = tasks.iter_mut().try_fold(false, |worked, task| task.step(&lease.query).map(|it| it || worked))?;
        if !*is_warm && tasks.iter().all(|task| task.is_done() && task.lag() <= WARM_LAG) {
            *is_warm = true;
            flow.dispatcher.note_warm(lease);
        }
        Ok(worked)
    }
}

impl Job for Standbys {
    fn turn(&mut self) -> NextTurn {
        let (now, mut worked, mut begun) = (self.flow.jobs.clock.now(), false, 0);
        self.take_orders(now);
        for (work, lease) in self.held.values_mut() {
            let outcome = isolated(|| {
                if matches!(*work, Work::Due(at) if at <= now && begun < BEGUN_IN_A_TURN) {
                    begun += 1;
                    *work = Work::begin(lease, &mut self.reads, &self.waker)?;
                }
                work.follow(lease, &self.flow)
            });
            worked |= outcome.unwrap_or_else(|error| {
                tracing::warn!(query = ?lease.query.spec.id.0, "a standby starts again: {error}");
                lease.query.board.withdraw(|task| task.1 == lease.partition);
                *work = Work::Due(now + RETRY);
                false
            });
        }
        if now >= self.tend_at || self.held.is_empty() {
            self.tend_at = now + TEND_INTERVAL;
            self.reads.tend();
            self.flow.services.state.flush_if_due().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        match self.held.is_empty() {
            _ if worked || begun > 0 => NextTurn::Now,
            true => NextTurn::WhenWoken,
            false => NextTurn::At(self.tend_at),
        }
    }
}
