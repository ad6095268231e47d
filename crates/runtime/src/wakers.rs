//! Ways to wake jobs that do not exist yet, or that wait together.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use freshet_log::Waker;
use parking_lot::Mutex;

/// Wakes one job, once that has been spawned. A job's first turn comes by itself, so nothing is missed before.
#[derive(Default)]
pub(crate) struct Bell(OnceLock<Waker>);

impl Bell {
    pub fn attach(&self, waker: Waker) {
        self.0.get_or_init(|| waker);
    }

    pub fn ring(&self) {
        self.0.get().inspect(|wake| wake());
    }
}

/// Each is woken once, in the order in which they came.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<(Vec<Waker>, HashSet<usize, foldhash::fast::RandomState>)>);

impl Waiters {
    pub fn add(&self, waker: &Waker) {
        let (wakers, addresses) = &mut *self.0.lock();
        if addresses.insert(Arc::as_ptr(waker).addr()) {
            wakers.push(waker.clone());
        }
    }

    pub fn wake_all(&self) {
        let woken = {
            let (wakers, addresses) = &mut *self.0.lock();
            addresses.clear();
            std::mem::take(wakers)
        };
        woken.iter().for_each(|wake| wake());
    }
}
