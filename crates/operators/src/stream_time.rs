//! An operator's own notion of now.

use freshet_state::RegisterId;
use freshet_types::Timestamp;

use crate::Task;
use crate::step_state::StepState;

/// The latest trusted timestamp that has reached an operator, held back to the task's horizon. It never goes back.
pub(crate) struct StreamTime {
    latest: RegisterId,
    /// How far the idle timeout has moved it.
    floor: RegisterId,
    /// The latest timestamp that was not trusted.
    ahead: RegisterId,
}

impl StreamTime {
    pub fn new(name: &str, state: &mut StepState) -> StreamTime {
        StreamTime {
            latest: state.register(&format!("{name}.latest")),
            floor: state.register(&format!("{name}.floor")),
            ahead: state.register(&format!("{name}.ahead")),
        }
    }

    #[inline]
    pub fn observe(&self, time: Timestamp, task: &mut Task) -> Timestamp {
        let latest = task.state.register(if time <= task.limits.trusted_until { self.latest } else { self.ahead });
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
        let held_back = Timestamp(*task.state.register(self.latest)).min(task.limits.horizon);
        held_back.max(Timestamp(*task.state.register(self.floor)))
    }

    /// Not held back: no stored row is later than this.
    #[inline]
    pub fn latest_seen(&self, task: &mut Task) -> Timestamp {
        Timestamp(*task.state.register(self.latest)).max(Timestamp(*task.state.register(self.ahead)))
    }
}
