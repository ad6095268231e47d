//! Work that may wait, done on another thread for a job that must not.

use std::sync::Arc;

use freshet_log::Waker;
use parking_lot::Mutex;

use crate::Result;
use crate::error::isolated;
use crate::pool::{Job, Jobs, Kind, NextTurn};

/// If it is dropped before its work has begun, that is never done.
pub(crate) struct Errand<T>(Arc<Mutex<Option<Result<T>>>>);

struct Once(Option<Box<dyn FnOnce() + Send>>);

impl<T> Errand<T> {
    /// The outcome, the first time that it is asked for after the work is done.
    pub fn poll(&self) -> Option<Result<T>> {
        self.0.lock().take()
    }
}

impl Jobs {
    /// Calls `waker` when the work is done.
    pub fn errand<T: Send + 'static>(
        &self,
        kind: Kind,
        waker: &Waker,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Errand<T> {
        let (errand, waker) = (Errand(Arc::default()), waker.clone());
        let slot = Arc::downgrade(&errand.0);
        self.do_later(kind, move || {
            if let Some(slot) = slot.upgrade() {
                let outcome = isolated(work);
                *slot.lock() = Some(outcome);
                waker();
            }
        });
        errand
    }

    pub fn do_later(&self, kind: Kind, work: impl FnOnce() + Send + 'static) {
        self.spawn(kind, |_| Once(Some(Box::new(work))));
    }
}

impl Job for Once {
    fn turn(&mut self) -> NextTurn {
        self.0.take().into_iter().for_each(|work| work());
        NextTurn::Never
    }
}
