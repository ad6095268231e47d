//! How much of a core threads get, which is less than all where other processes want it too.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Work that lies this far back counts for about a third as much.
const MEMORY: Duration = Duration::from_millis(500);
/// A thread that is slower than this is waiting for its disk, and not for a core.
const LEAST_SPEED: f64 = 0.1;

pub(crate) fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The seconds that recent work has taken, and those for which it had a core.
#[derive(Default)]
pub(crate) struct Speed {
    elapsed: f64,
    used: f64,
}

impl Speed {
    pub fn note(&mut self, elapsed: Duration, used: Duration) {
        let kept = (-elapsed.div_duration_f64(MEMORY)).exp();
        self.elapsed = self.elapsed * kept + elapsed.as_secs_f64();
        self.used = self.used * kept + used.as_secs_f64();
    }

    pub fn part_of_a_core(&self) -> f64 {
        if self.elapsed > 0.0 { (self.used / self.elapsed).clamp(LEAST_SPEED, 1.0) } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speed_follows_recent_work() {
        let mut speed = Speed::default();
        assert_eq!(speed.part_of_a_core(), 1.0);
        for (used, expected) in [(2, 0.25), (6, 0.75), (0, LEAST_SPEED)] {
            (0..500).for_each(|_| speed.note(Duration::from_millis(8), Duration::from_millis(used)));
            assert!((speed.part_of_a_core() - expected).abs() < 0.01);
        }
    }
}
