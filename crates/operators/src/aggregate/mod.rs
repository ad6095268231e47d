//! Aggregation: one operator for each kind of window, and one for `OVER`, around the same running states.

mod calls;
mod groups;
mod hopping;
mod rolling;
mod running;
mod session;
mod sliding;
mod tally;
mod unwindowed;

use freshet_plan::{WindowShape, Windowing};
use freshet_types::Millis;

use self::calls::Group;
pub(crate) use self::calls::{Calls, Input, Usage};
pub(crate) use self::groups::Groups;
pub(crate) use self::running::Running;
use crate::operator::Operator;
use crate::step_state::StepState;
use crate::tiling::Tiling;

pub(crate) fn build(
    calls: Calls,
    window: Option<Windowing>,
    ttl: Option<Millis>,
    state: &mut StepState,
) -> freshet_sql::Result<Box<dyn Operator>> {
    let Some(window) = window else { return Ok(Box::new(unwindowed::Unwindowed::new(calls, ttl, state))) };
    Ok(match window.shape {
        WindowShape::Session { gap } => Box::new(session::SessionWindows::new(calls, gap, window, state)),
        WindowShape::Sliding { size } => Box::new(sliding::Sliding::new(calls, size, window, state)),
        shape => Box::new(hopping::Hopping::new(calls, Tiling::of(shape)?, window, state)),
    })
}
