//! `WHERE`, `HAVING` and `QUALIFY`.

use freshet_expr::{Compiled, Equality, Replay, compile};
use freshet_plan::{FilterHistory, Kind};
use freshet_sql::Expr;
use freshet_types::Value;

use crate::ledger::Ledger;
use crate::operator::{Next, Operator, Side};
use crate::step_state::StepState;
use crate::{Result, Row, Task};

const PASSED: &[Value] = &[Value::Boolean(true)];
const FAILED: &[Value] = &[Value::Boolean(false)];

pub(crate) struct Filter {
    condition: Compiled,
    /// Whether each row of a table has passed.
    ledger: Option<Ledger>,
    /// The condition that the rows with no note have met.
    replay: Replay,
    is_screen: bool,
    equality: Option<Equality>,
}

/// A filter of a stream that may be tried twice on a row.
pub struct Screen<'f> {
    pub condition: &'f Compiled,
    pub equality: Option<&'f Equality>,
}

impl Filter {
    pub fn new(condition: &Expr, history: &FilterHistory, state: &mut StepState) -> freshet_sql::Result<Filter> {
        let (plan, id) = (state.plan, state.step);
        let columns = &plan.shape(id).columns;
        let first = if let FilterHistory::ChangedFrom(first) = history { first } else { condition };
        let replay = Replay::of(std::slice::from_ref(first), columns, plan.rules)?;
        let ledger = Ledger::unless(replay.is_exact() && *history == FilterHistory::Unchanged, state);
        let is_screen = plan.shape(id).kind == Kind::Stream && !freshet_expr::is_volatile(condition, columns);
        let equality = Equality::leading(condition, columns);
        Ok(Filter { condition: compile(condition, columns)?, ledger, replay, is_screen, equality })
    }
}

impl Operator for Filter {
    /// In a table, a row that stops matching is deleted, and one that never matched is not mentioned.
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let arena = next.arena;
        let has_passed = |noted: Option<&[Value]>, values| {
            noted.map_or_else(|| self.replay.eval(values, arena) == PASSED, |noted| noted == PASSED)
        };
        let (values, noted) = match &self.ledger {
            // A pull query shows the table as it was written.
            Some(ledger) if next.is_pull => {
                let noted = ledger.committed(&row, arena, task)?;
                (row.values.filter(|values| has_passed(noted, values)), None)
            }
            ledger => {
                let values = row.values.filter(|values| task.holds(&self.condition, values, arena));
                let note = row.values.map(|_| if values.is_some() { PASSED } else { FAILED });
                (values, ledger.as_ref().map_or(Ok(None), |ledger| ledger.replace(&row, note, arena, task))?)
            }
        };
        let previous = row.previous.filter(|previous| has_passed(noted, previous));
        if values.is_none() && previous.is_none() {
            return Ok(());
        }
        next.emit(Row { values, previous, ..row }, task)
    }

    fn screen(&self) -> Option<Screen<'_>> {
        self.is_screen.then_some(Screen { condition: &self.condition, equality: self.equality.as_ref() })
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.ledger.as_ref().map_or(Ok(()), |ledger| ledger.purge(limit, task))
    }
}
