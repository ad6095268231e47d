//! Lets a thread sleep until a log's waker is called.

use std::sync::Arc;
use std::time::Duration;

use freshet_log::Waker;
use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    pub fn waker(self: &Arc<Signal>) -> Waker {
        let signal = self.clone();
        Arc::new(move || signal.raise())
    }

    pub fn raise(&self) {
        *self.raised.lock() = true;
        self.changed.notify_all();
    }

    /// Returns at once if it was raised since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let mut raised = self.raised.lock();
        self.changed.wait_while_for(&mut raised, |raised| !*raised, timeout);
        *raised = false;
    }
}
