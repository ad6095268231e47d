//! Who on this server may touch each task's local state, and what that state is good for.
//!
//! The group fences a member's commits, but not its disk. Without a claim, a member that has just lost a partition could
//! save its last commit over what the new owner has written since.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_log::Waker;
use freshet_operators::Waiting;
use freshet_state::Keyspace;
use freshet_types::{Offset, PartitionId, Timestamp};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

/// A stage, and one of its partitions.
pub(super) type TaskId = (usize, PartitionId);

/// What one server does for one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    pub stage: usize,
    pub partition: PartitionId,
    pub role: Role,
    /// The state has caught up at some time, so it is no worse than behind.
    pub is_warm: bool,
    /// How much of its changelog the state reflects.
    pub changelog: Option<ReadPosition>,
    /// For each of the stage's input topics, if the task runs.
    pub inputs: Vec<ReadPosition>,
    /// For `EMIT FINAL` or an outer join with a grace period.
    pub waiting: Option<Waiting>,
    /// The event time that its inputs are complete up to, if it needs to know and has read a row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Timestamp>,
    /// The query before this one whose unread records keep the watermark from moving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_back_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Role {
    Active,
    /// It becomes active once its state has caught up.
    Restoring,
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadPosition {
    pub position: Offset,
    pub end: Offset,
}

pub(super) struct Claims {
    /// The stage that holds the resulting table, and its number of partitions.
    table: Option<(usize, u32)>,
    keeps_standbys: bool,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    slots: BTreeMap<TaskId, Slot>,
    /// While every partition of the table is active here.
    whole_table: Option<Arc<[Keyspace]>>,
}

#[derive(Default)]
struct Slot {
    holder: Option<(Holder, Waker)>,
    waiting: BTreeMap<Holder, Waker>,
    copy: Option<(Keyspace, TaskStatus)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Member(usize),
    /// Gives way to any member.
    Standbys,
}

/// One holder's claims. Dropping it gives them up.
pub(super) struct Claimant {
    pub claims: Arc<Claims>,
    pub holder: Holder,
    pub waker: Waker,
}

impl ReadPosition {
    pub fn lag(self) -> u64 {
        (self.end.0 - self.position.0).max(0) as u64
    }
}

impl TaskStatus {
    pub(super) fn new((stage, partition): TaskId, role: Role) -> TaskStatus {
        TaskStatus {
            stage,
            partition,
            role,
            is_warm: role == Role::Active,
            changelog: None,
            inputs: Vec::new(),
            waiting: None,
            watermark: None,
            held_back_by: None,
        }
    }

    /// How far behind a pull query would find it. `None` if it cannot answer one. `max_lag` is `None` when only the
    /// active task may.
    pub fn pull_lag(&self, max_lag: Option<u64>) -> Option<u64> {
        match self.role {
            Role::Active => Some(0),
            _ => self
                .changelog
                .map(ReadPosition::lag)
                .filter(|&lag| self.is_warm && max_lag.is_some_and(|max| lag <= max)),
        }
    }
}

impl Claims {
    pub fn new(table: Option<(usize, u32)>, keeps_standbys: bool) -> Claims {
        Claims { table, keeps_standbys, state: RwLock::default() }
    }

    pub fn whole_table(&self) -> Option<Arc<[Keyspace]>> {
        self.state.read().whole_table.clone()
    }

    pub fn readable(&self, task: TaskId, max_lag: Option<u64>) -> Option<Keyspace> {
        let state = self.state.read();
        let (keyspace, status) = state.slots.get(&task)?.copy.as_ref()?;
        status.pull_lag(max_lag).map(|_| keyspace.clone())
    }

    pub fn copies(&self) -> Vec<(Keyspace, TaskStatus)> {
        self.state.read().slots.values().filter_map(|slot| slot.copy.clone()).collect()
    }

    fn change<T>(&self, change: impl FnOnce(&mut BTreeMap<TaskId, Slot>) -> T) -> T {
        let state = &mut *self.state.write();
        let outcome = change(&mut state.slots);
        state.whole_table = self.table.and_then(|(stage, partitions)| {
            let active = |partition| {
                let (keyspace, status) = state.slots.get(&(stage, PartitionId(partition)))?.copy.as_ref()?;
                (status.role == Role::Active).then(|| keyspace.clone())
            };
            (0..partitions).map(active).collect()
        });
        outcome
    }
}

impl Claimant {
    /// False while another holds the task. A member is then woken when that lets go.
    pub fn try_claim(&self, task: TaskId) -> bool {
        let mut state = self.claims.state.write();
        let slot = state.slots.entry(task).or_default();
        match (&slot.holder, self.holder) {
            (Some((holder, _)), _) if *holder == self.holder => {}
            (Some(_), Holder::Standbys) => return false,
            (None, Holder::Standbys) if !slot.waiting.is_empty() => return false,
            (Some((_, wake_holder)), Holder::Member(_)) => {
                if slot.waiting.insert(self.holder, self.waker.clone()).is_none() {
                    wake_holder();
                }
                return false;
            }
            (None, _) => {
                slot.waiting.remove(&self.holder);
                slot.holder = Some((self.holder, self.waker.clone()));
            }
        }
        true
    }

    pub fn is_awaited(&self, task: TaskId) -> bool {
        self.claims.state.read().slots.get(&task).is_some_and(|slot| !slot.waiting.is_empty())
    }

    /// Says what has become of claimed tasks.
    pub fn publish(&self, copies: impl IntoIterator<Item = (Keyspace, TaskStatus)>) {
        self.claims.change(|slots| {
            for (keyspace, status) in copies {
                let slot = slots.entry((status.stage, status.partition)).or_default();
                slot.copy = Some((keyspace, status));
            }
        });
    }

    pub fn is_warm(&self, task: TaskId) -> bool {
        self.claims.readable(task, Some(u64::MAX)).is_some()
    }

    /// For a claimed task whose state nobody here will keep up to date.
    pub fn withdraw(&self, task: TaskId) {
        self.claims.state.write().slots.entry(task).or_default().copy = None;
    }

    pub fn release(&self, is_released: impl Fn(TaskId) -> bool) {
        let keeps_copies = self.claims.keeps_standbys;
        self.claims.change(|slots| {
            for (_, slot) in slots.iter_mut().filter(|(task, _)| is_released(**task)) {
                slot.waiting.remove(&self.holder);
                if slot.holder.take_if(|(holder, _)| *holder == self.holder).is_some() {
                    // It answers pull queries through the rebalance.
                    slot.copy.take_if(|(_, status)| !keeps_copies || status.changelog.is_none());
                    slot.copy.iter_mut().for_each(|(_, status)| {
                        (status.role, status.inputs, status.waiting) = (Role::Standby, Vec::new(), None);
                        (status.watermark, status.held_back_by) = (None, None);
                    });
                    slot.waiting.values().for_each(|wake| wake());
                }
            }
        });
    }
}

impl Drop for Claimant {
    fn drop(&mut self) {
        self.release(|_| true);
    }
}
