//! Turns the assignments into orders for this server's workers and standbys.
//!
//! Whoever holds a partition's [`Lease`] may touch its local state, and there is one lease at a time. Kafka fences a
//! worker's commits, but not its disk.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use freshet_log::Waker;
use freshet_types::{Offset, PartitionId};
use parking_lot::{Condvar, Mutex};

use super::homes::{Home, Homes};
use super::{QueryKey, Shared};
use crate::Node;
use crate::assignment::{Assignment, Owner, Phase, Progress};
use crate::wakers::Bell;

const LEAST_SPARE_WORKERS: usize = 4;

pub(crate) struct Dispatcher {
    this: Weak<Dispatcher>,
    member: String,
    /// The workers', then the spare workers', and last that of the standbys.
    inboxes: Vec<Arc<Inbox>>,
    workers: usize,
    state: Mutex<State>,
    lease_returned: Condvar,
    /// Rung when [`Dispatcher::progress`] has changed.
    pub progress_bell: Bell,
}

struct State {
    node: String,
    /// By name.
    queries: BTreeMap<String, Local>,
    homes: Homes,
    is_closed: bool,
}

#[derive(Default)]
struct Local {
    /// While it is to run on this server.
    query: Option<Arc<Shared>>,
    assignment: Option<Arc<Assignment>>,
    slots: BTreeMap<PartitionId, Slot>,
    progress: Progress,
}

#[derive(Default)]
struct Slot {
    /// With how it has been told to end.
    lease: Option<(QueryKey, Duty, Option<Ending>)>,
    /// While this member owns the partition.
    home: Option<Home>,
    spare_worker: Option<usize>,
    is_warm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Duty {
    Run {
        worker: usize,
        epoch: Offset,
    },
    Standby,
    /// It restores the state, and then takes the partition over.
    Heir,
    /// Its state is to be deleted after a while.
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ending {
    /// Commit first.
    Release,
    /// The partition is another's already.
    Abandon,
}

/// Dropping it gives it back.
pub(crate) struct Lease {
    pub query: Arc<Shared>,
    pub partition: PartitionId,
    pub duty: Duty,
    dispatcher: Weak<Dispatcher>,
}

pub(crate) enum Order {
    Take(Lease),
    End { query: QueryKey, partition: PartitionId, ending: Ending },
}

#[derive(Default)]
pub(crate) struct Inbox {
    mail: Mutex<Mail>,
    pub bell: Bell,
}

#[derive(Default)]
pub(crate) struct Mail {
    pub orders: Vec<Order>,
    /// The queries that may have something to do.
    pub stirred: BTreeSet<QueryKey>,
}

impl Inbox {
    pub fn take(&self) -> Mail {
        std::mem::take(&mut *self.mail.lock())
    }

    pub fn waker_of(self: &Arc<Self>, query: QueryKey) -> Waker {
        let inbox = Arc::downgrade(self);
        Arc::new(move || inbox.upgrade().iter().for_each(|inbox| inbox.stir(query)))
    }

    fn stir(&self, query: QueryKey) {
        let is_news = self.mail.lock().stirred.insert(query);
        is_news.then(|| self.bell.ring());
    }

    fn send(&self, order: Order) {
        self.mail.lock().orders.push(order);
        self.bell.ring();
    }
}

impl Dispatcher {
    pub fn new(node: &Node, workers: usize) -> Arc<Dispatcher> {
        let state = State { node: node.id(), queries: BTreeMap::new(), homes: Homes::new(workers), is_closed: false };
        Arc::new_cyclic(|this| Dispatcher {
            this: this.clone(),
            member: node.member.clone(),
            inboxes: (0..=workers + workers.max(LEAST_SPARE_WORKERS)).map(|_| Arc::default()).collect(),
            workers,
            state: Mutex::new(state),
            lease_returned: Condvar::new(),
            progress_bell: Bell::default(),
        })
    }

    /// Their numbers, and whether each is a spare one.
    pub fn workers(&self) -> impl Iterator<Item = (usize, bool)> {
        (0..self.inboxes.len() - 1).map(|number| (number, number >= self.workers))
    }

    pub fn inbox_of_worker(&self, number: usize) -> Arc<Inbox> {
        self.inboxes[number].clone()
    }

    pub fn inbox_of_standbys(&self) -> Arc<Inbox> {
        self.inboxes[self.inboxes.len() - 1].clone()
    }

    pub fn start(&self, query: Arc<Shared>) {
        self.change(&query.spec.name.clone(), |local| local.query = Some(query));
    }

    pub fn stop(&self, query: &Shared) {
        self.change(&query.spec.name, |local| drop(local.query.take_if(|running| running.key == query.key)));
    }

    pub fn has_stopped(&self, query: &Shared) -> bool {
        !self.state.lock().has_lease(query)
    }

    pub fn wait_until_stopped(&self, query: &Shared) {
        self.lease_returned.wait_while(&mut self.state.lock(), |state| state.has_lease(query));
    }

    /// Stops every query, and returns them once they have committed.
    pub fn close(&self) -> Vec<Arc<Shared>> {
        let queries = self.queries();
        self.state.lock().is_closed = true;
        queries.iter().for_each(|query| self.stop(query));
        queries.iter().for_each(|query| self.wait_until_stopped(query));
        queries
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub fn queries(&self) -> Vec<Arc<Shared>> {
        self.state.lock().queries.values().filter_map(|local| local.query.clone()).collect()
    }

    pub fn assign(&self, assignments: Vec<(Option<Arc<Assignment>>, String)>) {
        assignments
            .into_iter()
            .for_each(|(assignment, name)| self.change(&name, |local| local.assignment = assignment));
    }

    pub fn rename(&self, node: String) {
        let state = &mut *self.state.lock();
        state.node = node;
        Vec::from_iter(state.queries.keys().cloned()).iter().for_each(|name| self.reconcile(state, name));
    }

    /// Gives the query's shares a turn.
    pub fn stir(&self, query: &Shared) {
        self.workers().for_each(|(number, _)| self.inboxes[number].stir(query.key));
    }

    pub fn stir_workers(&self) {
        self.workers().for_each(|(number, _)| self.inboxes[number].bell.ring());
    }

    pub fn query(&self, name: &str) -> Option<Arc<Shared>> {
        self.state.lock().queries.get(name)?.query.clone()
    }

    pub fn progress(&self) -> BTreeMap<String, Progress> {
        let state = self.state.lock();
        let moving = state.queries.iter().filter(|(_, local)| local.progress != Progress::default());
        moving.map(|(name, local)| (name.clone(), local.progress.clone())).collect()
    }

    pub fn fail_unassigned(&self, message: &str) {
        for query in self.queries().iter().filter(|query| query.board.fail_unless_assigned()) {
            query.stats.failed_at(message.to_owned(), None);
        }
    }

    /// For a standby that has caught up.
    pub fn note_warm(&self, lease: &Lease) {
        self.change_slots([lease], |slot| slot.is_warm = true);
    }

    /// The leases are of one query. They go to the spare worker that has the fewest.
    pub fn move_to_spare_worker<'l>(&self, leases: impl IntoIterator<Item = &'l Lease>) {
        let mut counts = BTreeMap::from_iter((self.workers..self.inboxes.len() - 1).map(|number| (number, 0)));
        for slot in self.state.lock().queries.values().flat_map(|local| local.slots.values()) {
            slot.spare_worker.and_then(|number| counts.get_mut(&number)).into_iter().for_each(|count| *count += 1);
        }
        let emptiest = counts.into_iter().min_by_key(|&(_, count)| count).map(|(number, _)| number);
        self.change_slots(leases, |slot| slot.spare_worker = slot.spare_worker.or(emptiest));
    }

    pub fn move_home<'l>(&self, leases: impl IntoIterator<Item = &'l Lease>) {
        self.change_slots(leases, |slot| slot.spare_worker = None);
    }

    /// Frees what nobody will take any more.
    pub fn clear(&self) {
        let queries = {
            let mut state = self.state.lock();
            state.is_closed = true;
            std::mem::take(&mut state.queries)
        };
        self.inboxes.iter().for_each(|inbox| drop(inbox.take()));
        drop(queries);
    }

    fn change_slots<'l>(&self, leases: impl IntoIterator<Item = &'l Lease>, change: impl Fn(&mut Slot)) {
        for lease in leases {
            self.change(&lease.query.spec.name, |local| {
                local.slots.get_mut(&lease.partition).into_iter().for_each(&change)
            });
        }
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut Local)) {
        let state = &mut *self.state.lock();
        change(state.queries.entry(name.to_owned()).or_default());
        self.reconcile(state, name);
    }

    /// Ends each lease of the query that is not the one wanted, and grants that once the other is back.
    fn reconcile(&self, State { node, queries, homes, is_closed }: &mut State, name: &str) {
        let Some(Local { query, assignment, slots, progress }) = queries.get_mut(name) else { return };
        let (owners, running) =
            (assignment.as_deref().map_or(&[][..], Vec::as_slice), query.as_ref().filter(|_| !*is_closed));
        (0..owners.len() as u32).for_each(|number| _ = slots.entry(PartitionId(number)).or_default());
        // Before any order, since a worker may report on its partition at once.
        running.inspect(|query| self.post(owners, node, query));
        let mut new_progress = Progress::default();
        let mut shares = homes.shares_of(slots.values().filter_map(|slot| slot.home.as_ref()));
        for (&partition, slot) in slots.iter_mut() {
            let owner = owners.get(partition.0 as usize).and_then(Option::as_ref);
            let own_epoch =
                owner.filter(|it| it.member == self.member && it.phase != Phase::Revoked).map(|it| it.epoch);
            let is_to_run = own_epoch.is_some() && owner.is_some_and(|owner| owner.phase == Phase::Running);
            if !is_to_run {
                slot.home.take().into_iter().for_each(|home| homes.leave(home));
                slot.spare_worker = None;
            }
            let wanted = running.zip(owner).and_then(|(query, owner)| match is_to_run {
                true => {
                    let home =
                        slot.home.get_or_insert_with(|| homes.choose(&query.source_topics, partition, &mut shares));
                    Some((query, Duty::Run { worker: slot.spare_worker.unwrap_or(home.worker), epoch: owner.epoch }))
                }
                false => duty_beside(owner, node).filter(|_| query.wiring.has_state()).map(|duty| (query, duty)),
            });
            self.follow(slot, partition, wanted, own_epoch);
            let is_running = matches!(slot.lease, Some((_, Duty::Run { .. }, _)));
            new_progress
                .released
                .extend(own_epoch.filter(|_| !is_to_run && !is_running).map(|epoch| (partition, epoch)));
            if slot.is_warm && owner.is_some_and(|owner| owner.heir.as_ref() == Some(node)) {
                new_progress.warm.push(partition);
            }
        }
        slots.retain(|partition, slot| slot.lease.is_some() || (partition.0 as usize) < owners.len());
        if std::mem::replace(progress, new_progress) != *progress {
            self.progress_bell.ring();
        }
        if query.is_none() && assignment.is_none() && slots.is_empty() {
            queries.remove(name);
        }
    }

    fn post(&self, owners: &[Option<Owner>], node: &String, query: &Shared) {
        let assigned = (0..).map(PartitionId).zip(owners).filter_map(|(number, owner)| Some((number, owner.as_ref()?)));
        let own = assigned.clone().filter(|(_, it)| it.member == self.member && it.phase == Phase::Running);
        let is_settled = |it: &Owner| it.phase != Phase::Revoked && (it.node != *node || it.member == self.member);
        let has_each_an_owner = !owners.is_empty() && owners.iter().all(|it| it.as_ref().is_some_and(is_settled));
        let is_heir = assigned.clone().any(|(_, owner)| owner.heir.as_ref() == Some(node));
        query.board.assign(&Vec::from_iter(own.map(|(number, _)| number)), has_each_an_owner, is_heir);
    }

    fn follow(
        &self,
        slot: &mut Slot,
        partition: PartitionId,
        wanted: Option<(&Arc<Shared>, Duty)>,
        own_epoch: Option<Offset>,
    ) {
        let inbox = |duty| match duty {
            Duty::Run { worker, .. } => &self.inboxes[worker],
            Duty::Standby | Duty::Heir | Duty::Unused => &self.inboxes[self.inboxes.len() - 1],
        };
        match (&mut slot.lease, wanted) {
            (Some((key, duty, _)), Some((query, wanted))) if (*key, *duty) == (query.key, wanted) => {}
            (Some((query, duty, told)), _) => {
                let is_lost = matches!(*duty, Duty::Run { epoch, .. } if own_epoch != Some(epoch));
                let ending = if is_lost { Ending::Abandon } else { Ending::Release };
                if *told < Some(ending) {
                    *told = Some(ending);
                    inbox(*duty).send(Order::End { query: *query, partition, ending });
                }
            }
            (None, Some((query, duty))) => {
                (slot.lease, slot.is_warm) = (Some((query.key, duty, None)), false);
                inbox(duty).send(Order::Take(Lease {
                    query: query.clone(),
                    partition,
                    duty,
                    dispatcher: self.this.clone(),
                }));
            }
            (None, None) => slot.is_warm = false,
        }
    }
}

/// What the server `node` does for a partition with state that it does not run.
fn duty_beside(owner: &Owner, node: &String) -> Option<Duty> {
    match owner.phase {
        _ if owner.node == *node => None,
        _ if owner.heir.as_ref() == Some(node) => Some(Duty::Heir),
        _ if owner.standbys.contains(node) => Some(Duty::Standby),
        Phase::Running => Some(Duty::Unused),
        // Its state may be the best that there is.
        _ => None,
    }
}

impl State {
    fn has_lease(&self, query: &Shared) -> bool {
        let mut slots = self.queries.get(&query.spec.name).into_iter().flat_map(|local| local.slots.values());
        slots.any(|slot| slot.lease.is_some_and(|(key, ..)| key == query.key))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.query.board.release(self.partition);
        if let Some(dispatcher) = self.dispatcher.upgrade() {
            dispatcher.change_slots([&*self], |slot| slot.lease = None);
            dispatcher.lease_returned.notify_all();
        }
    }
}
