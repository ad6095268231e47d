//! Keeps large pull queries from taking the cores that persistent queries are using.
//!
//! The pulls of a server share one allowance of processor time, and each sleeps until what it has used is paid for. None
//! holds anything meanwhile, so one that waits for its client or for the log keeps no other waiting.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::pool::Jobs;
use crate::processor_time::thread_time;

/// Of what busy workers get. It is well below half, since the threads that fetch and send a pull's rows are not counted.
const SHARE: f64 = 0.2;
/// A pull that ends within this time never waits.
const FREE: Duration = Duration::from_millis(20);
const SLICE: Duration = Duration::from_millis(2);
const STEPS_BETWEEN_LOOKS: u32 = 64;

thread_local! {
    /// The thread's processor time when it last paid. A query may have two paces, and must pay once.
    static PAID_AT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(crate) struct Allowance {
    jobs: Jobs,
    cores: f64,
    paid_until: Mutex<Instant>,
}

/// Of a query that runs on a thread of its own.
pub(super) struct Pace<'a> {
    allowance: &'a Allowance,
    steps: u32,
    next_look: Option<Instant>,
    is_paying: bool,
}

impl Allowance {
    pub fn new(jobs: Jobs, workers: usize) -> Arc<Allowance> {
        Arc::new(Allowance { paid_until: Mutex::new(jobs.clock.now()), cores: SHARE * workers as f64, jobs })
    }

    /// Runs one turn of a query, and also gives the time before which it must not have the next.
    pub fn pay_for<T>(&self, turn: impl FnOnce() -> T) -> (T, Option<Instant>) {
        let before = thread_time();
        (turn(), self.charge(thread_time() - before))
    }

    /// Time is free while no worker is in a turn, so the limit is as tight as the workers are busy.
    fn charge(&self, used: Duration) -> Option<Instant> {
        let cores = self.cores * self.jobs.busy_workers_speed()?;
        Some(book(&mut self.paid_until.lock(), Instant::now(), used, cores))
    }

    pub(super) fn pace(&self) -> Pace<'_> {
        Pace { allowance: self, steps: 0, next_look: None, is_paying: false }
    }
}

/// Puts `used`, which has ended `now`, after all that has been booked, and gives its end.
fn book(paid_until: &mut Instant, now: Instant, used: Duration, cores: f64) -> Instant {
    *paid_until = now.checked_sub(used).map_or(*paid_until, |began| began.max(*paid_until)) + used.div_f64(cores);
    *paid_until
}

impl Pace<'_> {
    /// Call it for each row. It may sleep.
    #[inline]
    pub fn step(&mut self) {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_BETWEEN_LOOKS) {
            self.look();
        }
    }

    fn look(&mut self) {
        let now = Instant::now();
        if now < *self.next_look.get_or_insert(now + FREE) {
            return;
        }
        let time = thread_time();
        let used = time - PAID_AT.replace(time);
        if std::mem::replace(&mut self.is_paying, true)
            && let Some(until) = self.allowance.charge(used)
        {
            std::thread::sleep(until.saturating_duration_since(now));
        }
        self.next_look = Some(Instant::now() + SLICE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pulls_together_get_their_share_and_save_none_up() {
        let (start, millis) = (Instant::now(), Duration::from_millis);
        let mut paid_until = start;
        let ends = [(); 3].map(|()| book(&mut paid_until, start + millis(10), millis(10), 0.5) - start);
        assert_eq!(ends, [20, 40, 60].map(millis));
        assert_eq!(book(&mut paid_until, start + millis(1000), millis(10), 0.5) - start, millis(1010));
    }
}
