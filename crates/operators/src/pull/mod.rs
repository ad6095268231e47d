//! The operators that only a pull query has. Its input ends, which [`Operator::finish`] passes down the plan.
//!
//! A step that has all the rows it wants says [`Stop::Enough`](crate::Stop::Enough), which ends only the loop that feeds it.

mod join;
mod latest;
mod small;
mod sort;
mod subquery;

use freshet_expr::compile;
use freshet_plan::PullStep;
use freshet_state::RegisterId;
use freshet_types::Field;

use crate::Task;
use crate::aggregate::{Calls, Groups, Usage};
use crate::operator::{Operator, Previous, compile_all};
use crate::step_state::StepState;

/// `columns` are those of the step's first input.
pub(crate) fn build(
    step: &PullStep,
    columns: &[Field],
    state: &mut StepState,
) -> freshet_sql::Result<Box<dyn Operator>> {
    Ok(match step {
        PullStep::Scan(_) => unreachable!("a scan has no input"),
        PullStep::Latest { keys } => Box::new(latest::Latest { keys: keys.clone(), rows: state.ordered("rows") }),
        PullStep::Timed { time } => Box::new(small::Timed { time: compile(time, columns)? }),
        PullStep::Join { kind, keys, condition, look_up } => Box::new(join::Join::new(
            *kind,
            keys,
            condition.as_ref(),
            look_up.as_ref().map(|scan| scan.number),
            columns.len(),
            state,
        )?),
        PullStep::Group { key, calls, limits } => {
            let calls = Calls::new(calls, *limits, Usage::Adds, Previous::Unused, state)?;
            Box::new(Groups::new(compile_all(key, columns)?, calls, state))
        }
        PullStep::Sort { order, wanted } => Box::new(sort::Sort::new(order, *wanted, columns, state)?),
        PullStep::Page { offset, limit } => {
            Box::new(small::Page { offset: *offset, limit: *limit, count: state.register("count") })
        }
        PullStep::Union => {
            Box::new(small::Union { inputs: state.plan.steps[state.step].inputs.len(), ended: state.register("count") })
        }
        PullStep::Ask => Box::new(subquery::Ask::new(state.plan, state.step)),
        PullStep::Answer { value, .. } => Box::new(subquery::Answer { value: compile(value, columns)? }),
    })
}

/// The steps of a subquery are run again for each outer row. Their keys begin with the round, so each run starts empty.
pub(crate) struct Round(RegisterId);

impl Round {
    pub fn new(state: &mut StepState) -> Round {
        Round(state.register("round"))
    }

    #[inline]
    pub fn current(&self, task: &mut Task) -> [u8; 8] {
        task.state.register(self.0).to_be_bytes()
    }

    /// Begins the next, and returns the one that has ended.
    pub fn end(&self, task: &mut Task) -> [u8; 8] {
        let ended = self.current(task);
        *task.state.register(self.0) += 1;
        ended
    }
}
