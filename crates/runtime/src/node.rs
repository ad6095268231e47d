//! This server's place among those of its service.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

pub struct Node {
    id: RwLock<String>,
    /// Tells this run of the server from the earlier ones, and from a twin's.
    pub(crate) member: String,
    /// Makes and stores another id.
    new_id: Option<Box<dyn Fn() -> Option<String> + Send + Sync>>,
    alive: RwLock<BTreeSet<String>>,
    is_cut_off: AtomicBool,
}

impl Node {
    /// `id` survives a restart, as the server's local state does.
    pub fn new(id: impl Into<String>) -> Node {
        Node::with_run(id, &uuid::Uuid::new_v4().simple().to_string()[..12])
    }

    /// `run` differs at each start.
    pub fn with_run(id: impl Into<String>, run: &str) -> Node {
        let (id, (alive, is_cut_off)) = (id.into(), Default::default());
        Node { member: format!("{id}-{run}"), id: RwLock::new(id), new_id: None, alive, is_cut_off }
    }

    /// `new_id` is called if another server turns out to have this one's id.
    pub fn renamed_by(self, new_id: impl Fn() -> Option<String> + Send + Sync + 'static) -> Node {
        Node { new_id: Some(Box::new(new_id)), ..self }
    }

    pub fn id(&self) -> String {
        self.id.read().clone()
    }

    /// The ids of the servers in the service's group, this one's too.
    pub fn alive(&self) -> BTreeSet<String> {
        self.alive.read().clone()
    }

    pub(crate) fn has_joined(&self) -> bool {
        !self.alive.read().is_empty()
    }

    pub(crate) fn rename(&self) {
        self.new_id.iter().filter_map(|make| make()).for_each(|id| *self.id.write() = id);
    }

    pub(crate) fn set_alive(&self, ids: BTreeSet<String>) {
        *self.alive.write() = ids;
    }

    /// Whether its session has ended, so that other servers may have taken its partitions.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Ordering::Relaxed)
    }

    pub(crate) fn set_cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.store(is_cut_off, Ordering::Relaxed);
    }
}
