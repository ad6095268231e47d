//! An operator's own notion of now.

use freshet_state::RegisterId;
use freshet_types::Timestamp;

use crate::Task;
use crate::step_state::StepState;

/// The latest timestamp that has reached an operator, held back to the task's horizon. It never goes back.
pub(crate) struct StreamTime {
    latest: RegisterId,
    /// How far the idle timeout has moved it.
    floor: RegisterId,
}

impl StreamTime {
    pub fn new(name: &str, state: &mut StepState) -> StreamTime {
        StreamTime {
            latest: state.register(&format!("{name}.latest")),
            floor: state.register(&format!("{name}.floor")),
        }
    }

    #[inline]
    pub fn observe(&self, time: Timestamp, task: &mut Task) -> Timestamp {
        let latest = task.state.register(self.latest);
        *latest = time.0.max(*latest);
        self.now(task)
    }

    /// After something was closed at `time` with no row to say so, rows that it should have had are late.
    pub fn skip_to(&self, time: Option<Timestamp>, task: &mut Task) {
        let floor = task.state.register(self.floor);
        *floor = time.map_or(*floor, |time| time.0.max(*floor));
    }

    #[inline]
    pub fn now(&self, task: &mut Task) -> Timestamp {
        self.latest_seen(task).min(task.horizon).max(Timestamp(*task.state.register(self.floor)))
    }

    /// Not held back: no stored row is later than this.
    #[inline]
    pub fn latest_seen(&self, task: &mut Task) -> Timestamp {
        Timestamp(*task.state.register(self.latest))
    }
}
