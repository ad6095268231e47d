//! When a worker commits, whose work goes into the transaction, and who is blamed if that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::Waker;

use super::budget::Allowance;
use super::committer::{Committer, Failure};
use super::shares::Shares;
use super::{Parcel, Receipt, Size, Tools};
use crate::dataflow::Dataflow;
use crate::errand::Errand;
use crate::persistent::{QueryKey, Share};
use crate::pool::Kind;
use crate::{Error, Result, Tuning};

const REOPEN_AFTER: Duration = Duration::from_secs(1);
/// A writer cannot forget a topic. So it is replaced when it knows this many, and this many more for each share.
const TOPICS_KEPT: (usize, usize) = (256, 8);
/// Each topic that a writer knows costs time even at rest. After this long with no commit, those for the shares go.
const AT_REST_AFTER: Duration = Duration::from_secs(20);

pub(super) struct Transactions {
    flow: Arc<Dataflow>,
    is_spare: bool,
    waker: Waker,
    state: State,
    /// `None` before the first query. It has the smallest limit of those that the worker has had.
    allowance: Option<(Allowance, usize)>,
    /// Halved by each failure that names no query, which so narrows down the one at fault.
    most_parcels: usize,
    last_begun: Instant,
    /// A query that keeps up with its input, and when it last committed.
    pub last_live: Option<(QueryKey, Instant)>,
}

enum State {
    /// It may open a writer from this time on.
    Closed(Instant),
    Opening(Errand<Committer>),
    Free(Box<Committer>),
    Busy(Flight),
}

/// Parcels on their way.
struct Flight {
    errand: Errand<Landing>,
    writer_number: u32,
    /// For each parcel. Empty if they have only immediate records, and no transaction.
    shares: Vec<QueryKey>,
    bytes: usize,
    has_state: bool,
}

type Landing = Result<(Box<Committer>, Vec<Result<Receipt>>), Failure>;

impl Transactions {
    pub fn new(flow: Arc<Dataflow>, is_spare: bool, waker: Waker) -> Transactions {
        let (now, most_parcels) = (flow.jobs.clock.now(), usize::MAX);
        let state = State::Closed(now);
        Transactions { flow, is_spare, waker, state, allowance: None, most_parcels, last_begun: now, last_live: None }
    }

    pub fn admit(&mut self, tuning: &Tuning) {
        let most_bytes = tuning.transaction_bytes;
        if self.allowance.is_none_or(|(_, known)| most_bytes < known) {
            self.allowance = Some((Allowance::up_to(most_bytes), most_bytes));
        }
    }

    /// See [`Allowance::size`].
    pub fn size(&self, beside_live_queries: bool) -> Size {
        self.allowance.map_or(Size::default(), |(allowance, _)| allowance.size(beside_live_queries))
    }

    /// Whether the queries in the open transaction may go on meanwhile. Those with state cannot, and the others then wait
    /// too, so that all keep sharing their reads.
    pub fn may_work_ahead(&self) -> bool {
        matches!(&self.state, State::Busy(flight) if !flight.has_state)
    }

    pub fn can_commit(&self) -> bool {
        match &self.state {
            State::Closed(_) | State::Opening(_) => false,
            State::Free(committer) => self.flow.assignments.has_reached(committer.assignments_end, &self.waker),
            State::Busy(_) => true,
        }
    }

    pub fn tend(&mut self, shares: &mut Shares) {
        let is_at_rest = self.flow.jobs.clock.now() > self.last_begun + AT_REST_AFTER;
        let most_topics = TOPICS_KEPT.0 + if is_at_rest { 0 } else { TOPICS_KEPT.1 * shares.count() };
        let is_unused = self.is_spare && shares.count() == 0;
        if matches!(&self.state, State::Free(committer) if is_unused || committer.topics_written() > most_topics) {
            self.close(shares);
        }
        if shares.count() == 0 {
            self.allowance = None;
        }
    }

    /// Takes in what an errand has brought.
    pub fn poll(&mut self, shares: &mut Shares) {
        let now = self.flow.jobs.clock.now();
        self.state = match std::mem::replace(&mut self.state, State::Closed(now)) {
            State::Opening(errand) => match errand.poll() {
                None => State::Opening(errand),
                Some(Ok(committer)) => State::Free(Box::new(committer)),
                Some(Err(error)) => {
                    for key in shares.keys_if(|share| !share.is_backing_off(now)) {
                        shares.change(key, |share| share.fail(error.copy(), &self.flow));
                    }
                    State::Closed(now + REOPEN_AFTER)
                }
            },
            State::Busy(flight) => match flight.errand.poll() {
                None => State::Busy(flight),
                Some(landing) => self.land(flight, landing, shares),
            },
            unchanged => unchanged,
        };
    }

    /// Returns when to call again. `is_full` makes all work due.
    pub fn begin_if_due(&mut self, is_full: bool, shares: &mut Shares, tools: &mut Tools) -> Option<Instant> {
        let (flow, now) = (self.flow.clone(), self.flow.jobs.clock.now());
        let committer = match &self.state {
            State::Closed(_) if shares.count() == 0 => return None,
            State::Closed(from) if now < *from => return Some(*from),
            State::Closed(_) => {
                let (jobs, is_spare) = (flow.jobs.clone(), self.is_spare);
                self.state =
                    State::Opening(jobs.errand(Kind::Waiting, &self.waker, move || Committer::open(&flow, is_spare)));
                return None;
            }
            State::Free(committer) if tools.can_commit => committer,
            _ => return None,
        };
        let first_due = shares.due().next().map(|(at, _)| at);
        let is_due = first_due.is_some_and(|at| is_full || at <= now);
        let chosen = || shares.due().filter(|(at, share)| is_full || *at <= now + share.may_commit_early());
        let keys = match is_due {
            true => Vec::from_iter(chosen().map(|(_, share)| share.query.key).take(self.most_parcels)),
            false => Vec::from_iter(shares.with_immediate.iter().copied()),
        };
        if keys.is_empty() {
            return first_due;
        }
        if keys.iter().any(|&key| shares.get(key).is_some_and(|share| committer.is_outdated_for(share.routes()))) {
            self.close(shares);
            (self.waker)();
        } else if is_due {
            self.commit(keys, shares, tools);
        } else {
            let parcels = keys.iter().filter_map(|&key| shares.change(key, Share::take_immediate).flatten()).collect();
            self.send(parcels, Vec::new(), 0, false);
        }
        None
    }

    fn commit(&mut self, keys: Vec<QueryKey>, shares: &mut Shares, tools: &mut Tools) {
        let (mut parcels, mut sealed, mut bytes, mut has_state) = (Vec::new(), Vec::new(), 0, false);
        self.last_begun = self.flow.jobs.clock.now();
        for key in keys {
            shares.change(key, |share| {
                let used = share.used();
                let Some(parcel) = share.seal(tools) else { return };
                (bytes, has_state) = (bytes + used.bytes, has_state || share.query.wiring.has_state());
                self.last_live = share.is_live().then_some((key, self.last_begun)).or(self.last_live);
                parcels.push(parcel);
                sealed.push(key);
            });
        }
        if !parcels.is_empty() {
            self.send(parcels, sealed, bytes, has_state);
        }
    }

    fn send(&mut self, parcels: Vec<Parcel>, shares: Vec<QueryKey>, bytes: usize, has_state: bool) {
        let State::Free(mut committer) = std::mem::replace(&mut self.state, State::Closed(self.last_begun)) else {
            unreachable!("parcels are sealed only for a free writer")
        };
        let (writer_number, is_transaction) = (committer.number, !shares.is_empty());
        let errand = self.flow.jobs.errand(Kind::Waiting, &self.waker, move || {
            let outcome = match is_transaction {
                true => committer.commit(&parcels),
                false => committer.send_ahead(&parcels).map(|()| Vec::new()),
            };
            // A writer that has failed is dropped here, before anybody starts again from the checkpoints.
            Ok(outcome.map(|receipts| (committer, receipts)))
        });
        self.state = State::Busy(Flight { errand, writer_number, shares, bytes, has_state });
    }

    fn land(&mut self, flight: Flight, landing: Result<Landing>, shares: &mut Shares) -> State {
        let (now, outcome) = (self.flow.jobs.clock.now(), landing.unwrap_or_else(panicked));
        let (took, allowance) = (now - self.last_begun, self.allowance.as_mut().map(|(allowance, _)| allowance));
        match outcome {
            Ok((committer, _)) if flight.shares.is_empty() => State::Free(committer),
            Ok((committer, receipts)) => {
                let deletions = allowance.map_or(0, |allowance| {
                    allowance.note_commit(flight.bytes, took);
                    allowance.deletions()
                });
                self.most_parcels = self.most_parcels.saturating_mul(2);
                for (key, receipt) in flight.shares.into_iter().zip(receipts) {
                    shares.change(key, |share| share.settle(receipt, took, deletions, &self.flow));
                }
                State::Free(committer)
            }
            Err(failure) => {
                allowance.into_iter().for_each(|allowance| allowance.note_failure(flight.bytes));
                let flow = self.flow.clone();
                self.flow
                    .jobs
                    .do_later(Kind::Waiting, move || flow.announcer.give_back_writer(&flow, flight.writer_number));
                self.blame(&failure, &flight.shares, shares);
                State::Closed(now)
            }
        }
    }

    /// Those at fault fail, and the others only start again from their checkpoints.
    fn blame(&mut self, Failure { error, topic }: &Failure, in_flight: &[QueryKey], shares: &mut Shares) {
        let mut involved = shares.keys_if(Share::has_sent_ahead);
        involved.retain(|key| !in_flight.contains(key));
        involved.extend(in_flight);
        let is_routine = matches!(error, freshet_log::Error::Fenced(_));
        let writes_it = |share: &Share| share.routes().iter().any(|route| Some(&route.topic) == topic.as_ref());
        let mut culprits = shares.keys_if(|share| !is_routine && writes_it(share));
        culprits.retain(|key| involved.contains(key));
        if involved.len() == 1 {
            culprits.clone_from(&involved);
        } else if culprits.is_empty() {
            tracing::info!("{} queries go back to their checkpoints: {error}", involved.len());
            self.most_parcels = involved.len().div_ceil(2);
        }
        let is_in_the_way = !is_routine && !self.is_spare && shares.count() > 1;
        for key in involved {
            shares.change(key, |share| {
                share.lose_transaction();
                if culprits.contains(&key) {
                    share.fail(error.clone().into(), &self.flow);
                    is_in_the_way.then(|| share.go_to_spare_worker(&self.flow));
                }
            });
        }
    }

    fn close(&mut self, shares: &mut Shares) {
        let closed = State::Closed(self.flow.jobs.clock.now());
        if let State::Free(committer) = std::mem::replace(&mut self.state, closed) {
            let flow = self.flow.clone();
            self.flow.jobs.do_later(Kind::Waiting, move || committer.close(&flow));
            // No commit will say whether those records were written.
            shares
                .keys_if(Share::has_sent_ahead)
                .into_iter()
                .for_each(|key| _ = shares.change(key, Share::lose_transaction));
        }
    }
}

fn panicked(error: Error) -> Landing {
    let error = freshet_log::Error::Kafka { action: "commit a transaction".into(), cause: error.to_string() };
    Err(Failure { error, topic: None })
}
