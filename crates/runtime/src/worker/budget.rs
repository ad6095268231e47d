//! How much one transaction may take, and how long one turn may last.

use std::time::Duration;

use freshet_state::TaskState;

const FIRST_BYTES: usize = 64 << 10;
/// Of a limit that has been raised, the first transaction may take this part.
const FIRST_FRACTION: usize = 256;
const LEAST_BYTES: usize = 32 << 10;
/// Uncommitted state is held in memory.
const MOST_STATE_BYTES: usize = 8 << 20;
/// A tenth of the time after which Kafka aborts a transaction by default.
const SLOW: Duration = Duration::from_secs(1);
/// Records and steps of a fan-out, after which other queries get their turn.
const STEPS_IN_A_TURN: u32 = 50_000;
/// What a record costs beside its key, value and headers.
pub(crate) const RECORD_OVERHEAD: usize = 32;
/// A transaction that holds this much takes a few milliseconds longer than an empty one.
const BESIDE_LIVE_QUERIES: usize = 1 << 20;

/// Of a transaction, or of one query's part in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    /// Of results, repartitioned rows and changed state.
    pub bytes: usize,
    pub state_bytes: usize,
}

impl Size {
    pub fn plus(self, other: Size) -> Size {
        Size { bytes: self.bytes + other.bytes, state_bytes: self.state_bytes + other.state_bytes }
    }

    pub fn minus(self, other: Size) -> Size {
        let (bytes, state_bytes) =
            (self.bytes.saturating_sub(other.bytes), self.state_bytes.saturating_sub(other.state_bytes));
        Size { bytes, state_bytes }
    }
}

/// The bytes that a worker may put in a transaction: about what the log has lately accepted in a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Allowance {
    bytes: usize,
    most_bytes: usize,
}

impl Allowance {
    pub fn up_to(most_bytes: usize) -> Allowance {
        let most_bytes = most_bytes.max(1);
        Allowance { bytes: FIRST_BYTES.max(most_bytes / FIRST_FRACTION).min(most_bytes), most_bytes }
    }

    /// For a query that catches up `beside_live_queries`, whose results wait for its transactions.
    pub fn size(&self, beside_live_queries: bool) -> Size {
        let bytes = if beside_live_queries { self.bytes.min(BESIDE_LIVE_QUERIES) } else { self.bytes };
        Size { bytes, state_bytes: MOST_STATE_BYTES }
    }

    /// How many expired entries of each store one transaction may delete. They take about half of it at most.
    pub fn deletions(&self) -> usize {
        self.bytes.div_ceil(128)
    }

    /// The log has accepted a transaction of `bytes`. The worker has waited for it for `waited`.
    pub fn note_commit(&mut self, bytes: usize, waited: Duration) {
        if waited > SLOW {
            let in_a_second = (bytes.min(self.bytes) as f64 / waited.div_duration_f64(SLOW)) as usize;
            self.shrink_to(in_a_second);
        } else if bytes >= self.bytes && waited < SLOW / 2 {
            // Gently, since a broker's quota lets a burst through and then holds the client back for all of it.
            self.bytes = self.most_bytes.min(self.bytes + self.bytes / 4);
        }
    }

    /// A transaction of `bytes` has failed, perhaps because it took too long.
    pub fn note_failure(&mut self, bytes: usize) {
        if bytes > LEAST_BYTES {
            self.shrink_to(LEAST_BYTES);
        }
    }

    fn shrink_to(&mut self, bytes: usize) {
        self.bytes = bytes.max(LEAST_BYTES).min(self.most_bytes);
    }
}

/// What one query has used of its worker's next transaction.
#[derive(Default)]
pub(crate) struct Budget {
    /// All that it may use.
    room: Size,
    /// Of results and repartitioned rows.
    pub sent_bytes: usize,
    /// The changes of all tasks but the one that is running.
    other_state_bytes: usize,
    own_state_bytes: usize,
    steps: u32,
}

impl Budget {
    /// `state_bytes` are the changes of all its tasks.
    pub fn begin_turn(&mut self, room: Size, state_bytes: usize) {
        (self.room, self.steps, self.other_state_bytes, self.own_state_bytes) = (room, 0, state_bytes, 0);
    }

    pub fn used(&self) -> Size {
        Size { bytes: self.bytes(), state_bytes: self.state_bytes() }
    }

    /// Counts `state` as that of the running task.
    pub fn begin_task(&mut self, state: &TaskState) {
        let all = self.state_bytes();
        self.own_state_bytes = state.changed_bytes();
        self.other_state_bytes = all - self.own_state_bytes;
    }

    pub fn end_task(&mut self, state: &TaskState) {
        self.own_state_bytes = state.changed_bytes();
    }

    /// Takes one step, if there is room for it.
    #[inline]
    pub fn has_room(&mut self, state: &TaskState) -> bool {
        self.steps += 1;
        // Adding up a task's stores costs more than the rest of this.
        if self.steps.is_multiple_of(16) {
            self.own_state_bytes = state.changed_bytes();
        }
        !self.is_spent()
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.steps > STEPS_IN_A_TURN || self.is_full()
    }

    /// Whether the transaction must be committed before any more work.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes() >= self.room.bytes || self.state_bytes() >= self.room.state_bytes
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.sent_bytes + self.state_bytes()
    }

    #[inline]
    fn state_bytes(&self) -> usize {
        self.other_state_bytes + self.own_state_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOST_BYTES: usize = 16 << 20;

    /// The allowances of a worker that fills each transaction, on a log that takes `rate` bytes a second.
    fn allowances(mut allowance: Allowance, rate: f64) -> impl Iterator<Item = usize> {
        std::iter::repeat_with(move || {
            allowance.note_commit(allowance.bytes, Duration::from_secs_f64(allowance.bytes as f64 / rate));
            allowance.bytes
        })
    }

    #[test]
    fn an_allowance_settles_within_what_the_log_takes_in_a_second() {
        let mut failed = Allowance::up_to(MOST_BYTES);
        failed.note_failure(FIRST_BYTES);
        for (start, rate) in
            [(Allowance::up_to(MOST_BYTES), 64e3), (Allowance::up_to(MOST_BYTES), 5e6), (failed, 64e3), (failed, 5e6)]
        {
            let settled =
                allowances(start, rate).skip(50).take(50).all(|bytes| (rate / 2.0..=rate).contains(&(bytes as f64)));
            assert!(settled, "{start:?} at {rate}");
        }
        assert_eq!(allowances(Allowance::up_to(MOST_BYTES), 1e9).nth(25), Some(MOST_BYTES));
    }
}
