//! Cancelling: a client names its connection, and proves that it is its own, on a second connection.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// What the protocol calls a process id and a secret key.
pub(crate) type Key = (i32, i32);

#[derive(Clone, Default)]
pub(crate) struct Cancellers(Arc<Mutex<HashMap<Key, watch::Sender<()>>>>);

/// One connection's requests to cancel.
pub(crate) struct Cancellation {
    pub key: Key,
    requests: watch::Receiver<()>,
    all: Cancellers,
}

impl Cancellers {
    pub fn register(&self) -> Cancellation {
        let (sender, requests) = watch::channel(());
        loop {
            let key = (rand::random_range(1..=i32::MAX), rand::random());
            if let Entry::Vacant(entry) = self.0.lock().entry(key) {
                entry.insert(sender);
                return Cancellation { key, requests, all: self.clone() };
            }
        }
    }

    pub fn cancel(&self, key: Key) {
        self.0.lock().get(&key).inspect(|sender| sender.send_replace(()));
    }
}

impl Cancellation {
    /// A request that came between two statements is for neither.
    pub fn forget_requests(&mut self) {
        self.requests.mark_unchanged();
    }

    pub async fn requested(&mut self) {
        // The sender lives as long as this does.
        drop(self.requests.changed().await);
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.key);
    }
}
