//! A subquery in an expression. [`Ask`] runs the steps up to [`Answer`] for each row, and passes the row on from there.

use freshet_expr::Compiled;
use freshet_plan::{Operation, PullStep, QueryPlan, StepId};
use freshet_sql::SubqueryResult;
use freshet_types::codec::{read_row, write_row};
use freshet_types::limits::FUNCTION_OUTPUT;
use freshet_types::{ArenaVec, Value};

use crate::operator::{Next, Operator, Side, until_enough};
use crate::row::joined;
use crate::{Result, Row, Stop, Task};

pub(super) struct Ask {
    answer_step: u32,
    taking: SubqueryResult,
}

impl Ask {
    pub fn new(plan: &QueryPlan, id: StepId) -> Ask {
        let mut depth = 0;
        let mut later = std::iter::successors(plan.consumer(id), |&(step, _)| plan.consumer(step));
        let own_answer = later.find_map(|(step, _)| {
            match plan.steps[step].operation {
                Operation::Pull(PullStep::Answer { taking, .. }) if depth == 0 => {
                    return Some(Ask { answer_step: step as u32, taking });
                }
                Operation::Pull(PullStep::Answer { .. }) => depth -= 1,
                Operation::Pull(PullStep::Ask) => depth += 1,
                _ => {}
            }
            None
        });
        own_answer.expect("the planner gives each subquery both its ends")
    }
}

impl Operator for Ask {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena, first) = (row.values, next.arena, task.buffers.answers.len()) else { return Ok(()) };
        until_enough(next.emit(row, task))?;
        next.finish(task)?;
        // A query that has been ended meanwhile has no whole answer.
        task.pause()?;
        let (mut written, mut answers) =
            (&*arena.alloc_slice_copy(&task.buffers.answers[first..]), ArenaVec::new_in(arena));
        task.buffers.answers.truncate(first);
        while !written.is_empty() {
            answers.extend_from_slice_copy(read_row(&mut written, arena)?);
        }
        let answer = match (self.taking, answers.into_bump_slice()) {
            (SubqueryResult::Exists, answers) => Value::Boolean(!answers.is_empty()),
            (SubqueryResult::Array, answers) => Value::Array(answers),
            (SubqueryResult::Value, []) => Value::Null,
            (SubqueryResult::Value, &[only]) => only,
            (SubqueryResult::Value, _) => {
                return Err(Stop::Failed("a subquery that stands for one value gave more than one row".into()));
            }
        };
        next.after(self.answer_step).emit(Row { values: Some(joined(values, &[answer], arena)), ..row }, task)
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        next.after(self.answer_step).finish(task)
    }
}

pub(super) struct Answer {
    pub value: Compiled,
}

impl Operator for Answer {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(values) = row.values else { return Ok(()) };
        let value = task.eval(&self.value, values, next.arena);
        write_row(&[value], &mut task.buffers.answers);
        match task.buffers.answers.len() > FUNCTION_OUTPUT.get() {
            true => Err(Stop::Failed(
                format!(
                    "a subquery's values for one row take more than {} bytes {FUNCTION_OUTPUT}",
                    FUNCTION_OUTPUT.get()
                )
                .into(),
            )),
            false => Ok(()),
        }
    }

    /// Only one run of the subquery has ended.
    fn finish(&self, _: Side, _: Next, _: &mut Task) -> Result<()> {
        Ok(())
    }
}
