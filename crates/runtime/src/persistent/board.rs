//! What this server has of one query's tasks, for pull queries and status.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_operators::Waiting;
use freshet_state::Keyspace;
use freshet_types::{Offset, PartitionId, Timestamp};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::QueryState;

/// A stage, and one of its partitions.
pub(crate) type TaskId = (usize, PartitionId);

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

pub(crate) struct Board {
    /// The stage that holds the resulting table, and its number of partitions.
    table: Option<(usize, u32)>,
    keeps_standbys: bool,
    state: RwLock<State>,
}

struct State {
    copies: BTreeMap<TaskId, (Keyspace, TaskStatus)>,
    /// While every partition of the table is active here.
    whole_table: Option<Arc<[Keyspace]>>,
    /// Those that this server is to run.
    partitions: BTreeMap<PartitionId, QueryState>,
    /// Running once each partition has an owner.
    assignment: QueryState,
    /// Partitions that run elsewhere are on their way here.
    is_heir: bool,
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

impl Board {
    pub fn new(table: Option<(usize, u32)>, keeps_standbys: bool) -> Board {
        let (copies, whole_table, partitions) = Default::default();
        let state =
            RwLock::new(State { copies, whole_table, partitions, assignment: QueryState::Starting, is_heir: false });
        Board { table, keeps_standbys, state }
    }

    pub fn state(&self) -> QueryState {
        let state = self.state.read();
        state.partitions.values().copied().fold(state.assignment, QueryState::max)
    }

    pub fn is_heir(&self) -> bool {
        self.state.read().is_heir
    }

    pub fn state_of(&self, partition: PartitionId) -> QueryState {
        self.state.read().partitions.get(&partition).copied().unwrap_or(QueryState::Starting)
    }

    pub fn set_state(&self, partitions: impl Iterator<Item = PartitionId>, new: QueryState) {
        let mut state = self.state.write();
        partitions.for_each(|partition| _ = state.partitions.entry(partition).and_modify(|known| *known = new));
    }

    /// `own` is sorted.
    pub fn assign(&self, own: &[PartitionId], has_each_an_owner: bool, is_heir: bool) {
        let mut state = self.state.write();
        state.is_heir = is_heir;
        state.partitions.retain(|partition, _| own.binary_search(partition).is_ok());
        own.iter().for_each(|&partition| _ = state.partitions.entry(partition).or_insert(QueryState::Starting));
        state.assignment =
            if has_each_an_owner { QueryState::Running } else { state.assignment.max(QueryState::Starting) };
    }

    /// True if that has changed its state.
    pub fn fail_unless_assigned(&self) -> bool {
        let assignment = &mut self.state.write().assignment;
        (*assignment == QueryState::Starting).then(|| *assignment = QueryState::Failed).is_some()
    }

    pub fn whole_table(&self) -> Option<Arc<[Keyspace]>> {
        self.state.read().whole_table.clone()
    }

    pub fn readable(&self, task: TaskId, max_lag: Option<u64>) -> Option<Keyspace> {
        let state = self.state.read();
        let (keyspace, status) = state.copies.get(&task)?;
        status.pull_lag(max_lag).map(|_| keyspace.clone())
    }

    pub fn is_warm(&self, task: TaskId) -> bool {
        self.readable(task, Some(u64::MAX)).is_some()
    }

    pub fn copies(&self) -> Vec<(Keyspace, TaskStatus)> {
        self.state.read().copies.values().cloned().collect()
    }

    /// Only the holder of the tasks' leases says what has become of them.
    pub fn publish(&self, copies: impl IntoIterator<Item = (Keyspace, TaskStatus)>) {
        self.change(|known| known.extend(copies.into_iter().map(|copy| ((copy.1.stage, copy.1.partition), copy))));
    }

    /// For tasks whose state nobody here will keep up to date.
    pub fn withdraw(&self, is_withdrawn: impl Fn(TaskId) -> bool) {
        self.change(|copies| copies.retain(|&task, _| !is_withdrawn(task)));
    }

    /// For a partition whose tasks have stopped. Where there are standbys, it answers pull queries as one meanwhile.
    pub fn release(&self, partition: PartitionId) {
        self.change(|copies| {
            copies
                .retain(|task, (_, status)| task.1 != partition || (self.keeps_standbys && status.changelog.is_some()));
            for (&task, (_, status)) in copies.iter_mut().filter(|(task, _)| task.1 == partition) {
                let (is_warm, changelog) = (status.is_warm, status.changelog);
                *status = TaskStatus { is_warm, changelog, ..TaskStatus::new(task, Role::Standby) };
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<TaskId, (Keyspace, TaskStatus)>)) {
        let State { copies, whole_table, .. } = &mut *self.state.write();
        change(copies);
        *whole_table = self.table.and_then(|(stage, partitions)| {
            let active = |partition| {
                let (keyspace, status) = copies.get(&(stage, PartitionId(partition)))?;
                (status.role == Role::Active).then(|| keyspace.clone())
            };
            (0..partitions).map(active).collect()
        });
    }
}
