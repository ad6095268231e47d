//! An operator's own notion of now.

use freshet_state::{Layout, RegisterId};
use freshet_types::Timestamp;

use crate::Task;

/// The latest timestamp that has reached an operator, held back to the task's horizon. It never goes back.
pub(crate) struct StreamTime(RegisterId);

impl StreamTime {
    pub fn new(layout: &mut Layout) -> StreamTime {
        StreamTime(layout.add_register())
    }

    #[inline]
    pub fn observe(&self, time: Timestamp, task: &mut Task) -> Timestamp {
        let latest = task.state.register(self.0);
        *latest = time.0.max(*latest);
        self.now(task)
    }

    #[inline]
    pub fn now(&self, task: &mut Task) -> Timestamp {
        self.latest_seen(task).min(task.horizon)
    }

    /// Not held back: no stored row is later than this.
    #[inline]
    pub fn latest_seen(&self, task: &mut Task) -> Timestamp {
        Timestamp(*task.state.register(self.0))
    }
}
