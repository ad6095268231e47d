//! Aggregation: one operator for each kind of window, and one for `OVER`, around the same running states.

mod calls;
mod hopping;
mod running;
mod session;
mod sliding;
mod tally;
mod unwindowed;

use freshet_plan::{WindowShape, Windowing};
use freshet_state::Layout;
use freshet_types::Millis;

pub(crate) use self::calls::{Calls, Usage};
use self::calls::{Group, Input};
pub(crate) use self::running::Running;
use crate::operator::Operator;
use crate::tiling::Tiling;

pub(crate) fn build(
    calls: Calls,
    window: Option<Windowing>,
    ttl: Option<Millis>,
    layout: &mut Layout,
) -> freshet_sql::Result<Box<dyn Operator>> {
    let Some(window) = window else { return Ok(Box::new(unwindowed::Unwindowed::new(calls, ttl, layout))) };
    Ok(match window.shape {
        WindowShape::Session { gap } => Box::new(session::Session::new(calls, gap, window, layout)),
        WindowShape::Sliding { size } => Box::new(sliding::Sliding::new(calls, size, window, layout)),
        shape => Box::new(hopping::Hopping::new(calls, Tiling::of(shape)?, window, layout)),
    })
}
