//! The time that the runtime goes by: the system's, or that of a simulation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use freshet_types::{Millis, Timestamp};

pub(crate) static SYSTEM: Clock = Clock(None);

/// The default is the system's. Clones show the same time.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Simulated>>);

struct Simulated {
    began: (Instant, Timestamp),
    micros_since: AtomicU64,
}

impl Clock {
    /// One that moves only when it is advanced. A runtime on it has no threads: see [`Runtime::step`](crate::Runtime::step).
    pub fn simulated(start: Timestamp) -> Clock {
        Clock(Some(Arc::new(Simulated { began: (Instant::now(), start), micros_since: 0.into() })))
    }

    pub fn advance(&self, by: Duration) {
        self.0.iter().for_each(|time| _ = time.micros_since.fetch_add(by.as_micros() as u64, Ordering::Relaxed));
    }

    pub fn now(&self) -> Instant {
        self.0.as_ref().map_or_else(Instant::now, |time| time.began.0 + time.elapsed())
    }

    pub fn wall_time(&self) -> Timestamp {
        self.0.as_ref().map_or_else(Timestamp::now, |time| time.began.1 + Millis(time.elapsed().as_millis() as i64))
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.0.is_some()
    }
}

impl Simulated {
    fn elapsed(&self) -> Duration {
        Duration::from_micros(self.micros_since.load(Ordering::Relaxed))
    }
}
