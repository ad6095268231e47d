//! Which lane of this server may touch each task's local state.
//!
//! The group fences a lane's commits, but not its disk. Without a claim, a lane that has just lost a partition could
//! save its last commit over what the new owner has written since.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_log::Waker;
use freshet_state::Keyspace;
use freshet_types::PartitionId;
use parking_lot::RwLock;

/// A stage, and one of its partitions.
pub(super) type TaskId = (usize, PartitionId);

#[derive(Default)]
pub(super) struct Claims(RwLock<BTreeMap<TaskId, Claim>>);

struct Claim {
    lane: usize,
    /// Set once the state is restored, from when pull queries may read it.
    restored: Option<Keyspace>,
    waiting: BTreeMap<usize, Waker>,
}

impl Claims {
    pub fn restored(&self, task: TaskId) -> Option<Keyspace> {
        self.0.read().get(&task)?.restored.clone()
    }
}

/// One lane's claims. Dropping it gives them up.
pub(super) struct Claimant {
    pub claims: Arc<Claims>,
    pub lane: usize,
    pub waker: Waker,
}

impl Claimant {
    /// False while another lane holds the task. This one is then woken when that lets go.
    pub fn try_claim(&self, task: TaskId) -> bool {
        let mut claims = self.claims.0.write();
        let claim = claims.entry(task).or_insert(Claim { lane: self.lane, restored: None, waiting: BTreeMap::new() });
        if claim.lane != self.lane {
            claim.waiting.insert(self.lane, self.waker.clone());
        }
        claim.lane == self.lane
    }

    pub fn mark_restored(&self, task: TaskId, keyspace: Keyspace) {
        if let Some(claim) = self.claims.0.write().get_mut(&task) {
            claim.restored = Some(keyspace);
        }
    }

    pub fn release_all(&self) {
        let released: Vec<_> = self.claims.0.write().extract_if(.., |_, claim| claim.lane == self.lane).collect();
        released.iter().flat_map(|(_, claim)| claim.waiting.values()).for_each(|wake| wake());
    }
}

impl Drop for Claimant {
    fn drop(&mut self) {
        self.release_all();
    }
}
