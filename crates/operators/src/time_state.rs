//! The state in which a task keeps its own place in time, beside that of its operators.

use freshet_plan::{QueryPlan, StepId};
use freshet_state::{KeyedId, Layout, OrderedId, RegisterId, TaskState};
use freshet_types::Timestamp;

use crate::step_state::StepState;

pub struct TimeState {
    /// The rows that wait for a watermark.
    pub waiting: OrderedId,
    /// For rows that must keep their order, the time at which the last of them waits.
    pub last_waiting: KeyedId,
    pub waiting_count: RegisterId,
    horizon: RegisterId,
    stream_times: Vec<RegisterId>,
}

impl TimeState {
    /// For the stage of these `steps`. `None` if none of them depends on time or on placement.
    pub(crate) fn new(
        plan: &QueryPlan,
        steps: &[StepId],
        layout: &mut Layout,
    ) -> freshet_sql::Result<Option<TimeState>> {
        if !plan.steps[steps[0]].state.stores.contains_key("waiting") {
            return Ok(None);
        }
        let registers = steps.iter().flat_map(|&id| &plan.steps[id].state.registers);
        let stream_times = registers.filter(|(name, _)| name.ends_with(".latest"));
        let stream_times = stream_times.map(|(_, &number)| layout.add_register(number)).collect();
        StepState::with(plan, steps[0], layout, |state| {
            Ok(Some(TimeState {
                waiting: state.ordered("waiting"),
                last_waiting: state.keyed("waiting.last"),
                waiting_count: state.register("waiting.count"),
                horizon: state.register("horizon"),
                stream_times,
            }))
        })
    }

    /// The latest trusted time that has reached any operator.
    pub fn latest(&self, state: &mut TaskState) -> Timestamp {
        self.stream_times.iter().map(|&id| Timestamp(*state.register(id))).max().unwrap_or(Timestamp::MIN)
    }

    /// How far stream time has been let go. A horizon below this would open closed windows again.
    pub fn reached(&self, state: &mut TaskState) -> Timestamp {
        Timestamp(*state.register(self.horizon))
    }

    /// Notes that the operators have worked under `horizon`. After their first row, [`TimeState::reached`] is never
    /// [`Timestamp::MIN`], which tells this state from that of 0.1.0.
    pub fn note(&self, horizon: Timestamp, state: &mut TaskState) {
        let latest = self.latest(state);
        if latest > Timestamp::MIN {
            let reached = state.register(self.horizon);
            *reached = latest.min(horizon).0.max(*reached).max(i64::MIN + 1);
        }
    }
}
