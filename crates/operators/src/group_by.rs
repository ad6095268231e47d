//! Gives each row the key of its group.

use freshet_expr::{Compiled, Replay};
use freshet_plan::Operation;
use freshet_sql::Expr;
use freshet_types::Value;

use crate::aggregate::Calls;
use crate::ledger::Ledger;
use crate::operator::{Next, Operator, Side, compile_all};
use crate::step_state::StepState;
use crate::{Notice, Result, Row, Task};

pub(crate) struct GroupBy {
    key: Vec<Compiled>,
    keeps_window: bool,
    /// The group of each row of a table.
    ledger: Option<Ledger>,
    replay: Replay,
}

impl GroupBy {
    pub fn new(key: &[Expr], state: &mut StepState) -> freshet_sql::Result<GroupBy> {
        let (plan, id) = (state.plan, state.step);
        let mut consumers = std::iter::successors(plan.consumer(id), |&(step, _)| plan.consumer(step));
        let next = consumers.find(|&(step, _)| !matches!(plan.steps[step].operation, Operation::Repartition { .. }));
        // An aggregate's ledger needs each row's window, to know when to forget the row.
        let replays = next.map_or(Ok(Vec::new()), |(step, _)| Calls::replays(plan, step))?;
        let keeps_window = plan.shape(id).window.is_some() || !replays.iter().all(Replay::is_exact);
        let columns = &plan.shape(id).columns;
        let replay = Replay::of(key, columns, plan.rules)?;
        let ledger = Ledger::unless(replay.is_exact(), state);
        Ok(GroupBy { key: compile_all(key, columns)?, keeps_window, ledger, replay })
    }
}

impl Operator for GroupBy {
    /// A table's row that moves to another group leaves the old group first, and then enters the new one.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let new_key = row.values.map(|values| task.eval_all(&self.key, values, next.arena));
        let noted = self.ledger.as_ref().map_or(Ok(None), |ledger| ledger.replace(&row, new_key, next.arena, task))?;
        let old_key = row.previous.map(|previous| noted.unwrap_or_else(|| self.replay.eval(previous, next.arena)));
        let [old_group, new_group] = [old_key, new_key].map(|key| key.filter(|key| !key.iter().any(Value::is_null)));
        let row = Row { window: row.window.filter(|_| self.keeps_window), ..row };
        let stays = old_group == new_group;
        if old_group.is_some() && !stays {
            next.emit(Row { key: old_group, values: None, ..row }, task)?;
        }
        match (new_group, row.values) {
            (Some(_), _) => next.emit(Row { key: new_group, previous: row.previous.filter(|_| stays), ..row }, task),
            (None, Some(_)) => task.drop_row(Notice::NullKey),
            (None, None) => Ok(()),
        }
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.ledger.as_ref().map_or(Ok(()), |ledger| ledger.purge(limit, task))
    }
}
