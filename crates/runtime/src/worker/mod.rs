//! A worker runs its share of many queries, on shared reads and in shared transactions. It never waits: what may take
//! long is an errand, and wakes it when it is done.
//!
//! ```text
//! orders ─▶ a turn for each share that has news ─▶ outboxes ─▶ one transaction, on another thread ─▶ save state
//! ```
//!
//! A query that stalls, or makes transactions fail, is moved to a *spare* worker for a while.

mod budget;
mod committer;
mod outbox;
mod patience;
mod records;
mod shares;
mod transactions;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_formats::Formats;
use freshet_log::Waker;

pub(crate) use self::budget::{Budget, RECORD_OVERHEAD, Size};
pub(crate) use self::committer::Receipt;
pub(crate) use self::outbox::{Outbox, Parcel, Purpose, Route};
pub(crate) use self::patience::{Patience, RecentAnswers};
use self::shares::Shares;
use self::transactions::Transactions;
use crate::dataflow::Dataflow;
use crate::persistent::{Inbox, Order, QueryKey, Scope, Share};
use crate::pool::{Job, NextTurn};
use crate::shared_reads::SharedReads;

const TEND_INTERVAL: Duration = Duration::from_secs(1);
/// After this it looks at its transaction again, though some shares have not had their turn.
const LONGEST_ROUND: Duration = Duration::from_millis(10);
/// A query counts as live for this long after it has committed with nothing left to read.
const LIVE_FOR: Duration = Duration::from_secs(2);

/// What a worker lends its shares.
pub(crate) struct Tools {
    pub flow: Arc<Dataflow>,
    pub reads: SharedReads,
    pub patience: Arc<Patience>,
    /// Its registry is asked through `patience`.
    pub formats: Formats,
    /// Whether a transaction would be tried now or soon.
    pub can_commit: bool,
}

pub(crate) struct Worker {
    is_spare: bool,
    inbox: Arc<Inbox>,
    tools: Tools,
    shares: Shares,
    transactions: Transactions,
    /// Those that have work, and wait for the open transaction to make room. The longest waiting comes first.
    starved: VecDeque<QueryKey>,
    /// Those of them with rows between two stages. These rows go first, or those of all queries would pile up in memory.
    draining: BTreeSet<QueryKey>,
    pipeline_version: u64,
    tend_at: Instant,
}

impl Worker {
    pub fn new(flow: Arc<Dataflow>, number: usize, is_spare: bool, waker: Waker) -> Worker {
        let (inbox, patience) = (flow.dispatcher.inbox_of_worker(number), Patience::new(&flow.jobs, is_spare));
        inbox.bell.attach(waker.clone());
        let formats = patience.formats(&flow.services.formats, &flow.registry_answers);
        let reads = SharedReads::new(flow.services.log.clone(), formats.clone(), flow.jobs.clone());
        Worker {
            is_spare,
            inbox,
            shares: Shares::default(),
            transactions: Transactions::new(flow.clone(), is_spare, waker),
            starved: VecDeque::new(),
            draining: BTreeSet::new(),
            pipeline_version: 0,
            tend_at: flow.jobs.clock.now(),
            tools: Tools { flow, reads, patience, formats, can_commit: false },
        }
    }

    fn take_mail(&mut self) {
        let mail = self.inbox.take();
        for order in mail.orders {
            match order {
                Order::Take(lease) => {
                    let (key, inbox, flow) = (lease.query.key, &self.inbox, &self.tools.flow);
                    self.transactions.admit(&lease.query.spec.tuning);
                    self.shares.get_or_add(key, || Share::new(&lease, inbox.waker_of(key), flow)).take(lease);
                    self.shares.stir(key);
                }
                Order::End { query, partition, ending } => {
                    self.shares.change(query, |share| share.end(partition, ending));
                }
            }
        }
        mail.stirred.into_iter().for_each(|key| self.shares.stir(key));
        let pipeline = self.tools.flow.pipeline.get();
        if std::mem::replace(&mut self.pipeline_version, pipeline.version) != pipeline.version {
            self.shares.stir_if(|share| share.follow_pipeline(&pipeline));
        }
    }

    fn give_turns(&mut self, began: Instant) {
        for _ in 0..self.shares.ready() {
            let Some(key) = self.shares.next_ready() else { break };
            self.give_turn(key, Scope::All, began);
            if self.tools.flow.jobs.clock.now() > began + LONGEST_ROUND {
                break;
            }
        }
    }

    fn give_turn(&mut self, key: QueryKey, scope: Scope, now: Instant) {
        let is_in_the_way = self.transactions.last_live.is_some_and(|(live, at)| live != key && now < at + LIVE_FOR);
        let (has_neighbours, others) = (self.shares.count() > 1, self.shares.used_by_others(key));
        let Some(share) = self.shares.get(key) else { return };
        let room = self.transactions.size(is_in_the_way && share.is_far_behind()).minus(others);
        let turn = share.turn(&mut self.tools, room, scope, self.transactions.may_work_ahead());
        if !self.is_spare && (turn.has_stalled || (has_neighbours && share.is_slow())) {
            share.go_to_spare_worker(&self.tools.flow);
        }
        if self.shares.note_turn(key, &turn) {
            self.starved.push_back(key);
        }
        if turn.has_rows_in_flight {
            self.draining.insert(key);
        }
    }

    fn tend(&mut self, now: Instant) {
        self.tend_at = now + TEND_INTERVAL;
        let (flow, is_spare) = (&self.tools.flow, self.is_spare);
        self.shares.stir_if(|share| share.tend(flow, is_spare, now));
        self.tools.reads.tend();
        self.transactions.tend(&mut self.shares);
        if let Err(error) = flow.services.state.flush_if_due() {
            tracing::warn!("{error}");
        }
    }
}

impl Job for Worker {
    fn turn(&mut self) -> NextTurn {
        let now = self.tools.flow.jobs.clock.now();
        let had_shares = self.shares.count() > 0;
        self.transactions.poll(&mut self.shares);
        // Before the mail, which then has every order that follows from the assignments that were read.
        let can_commit = self.transactions.can_commit();
        if std::mem::replace(&mut self.tools.can_commit, can_commit) && !can_commit {
            self.shares.stir_if(|share| share.is_ending());
        }
        self.take_mail();
        if now >= self.tend_at {
            self.tend(now);
        }
        self.shares.sound_alarms(now);
        self.give_turns(now);
        let is_full = !self.starved.is_empty();
        let commit_at = self.transactions.begin_if_due(is_full, &mut self.shares, &mut self.tools);
        if is_full && self.shares.take_freed_room() {
            for key in std::mem::take(&mut self.draining) {
                self.give_turn(key, Scope::RowsInFlight, now);
            }
            self.shares.feed(self.starved.drain(..));
        }
        // Once more after the last share has gone, to close what it had open.
        let tend_at = (had_shares || self.shares.count() > 0).then_some(self.tend_at);
        match [commit_at, tend_at, self.shares.next_alarm()].into_iter().flatten().min() {
            _ if self.shares.ready() > 0 => NextTurn::Now,
            Some(alarm) => NextTurn::At(alarm),
            None => NextTurn::WhenWoken,
        }
    }
}
