//! `INSERT FIRST` and `INSERT ALL`.

use freshet_sql::Taking;
use freshet_types::Value;

use crate::operator::{Next, Operator, Side};
use crate::{Result, Row, Task};

pub(crate) struct Branch {
    pub taking: Taking,
    /// The number of value columns. The conditions follow them.
    pub width: usize,
    /// The number of the `ELSE` branch.
    pub otherwise: Option<usize>,
}

impl Operator for Branch {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (values, conditions) = row.values.map(|all| all.split_at(self.width)).unzip();
        let mut matching =
            (0..).zip(conditions.unwrap_or_default()).filter(|(_, holds)| **holds == Value::Boolean(true));
        let first = matching.next().map(|(number, _)| number).or(self.otherwise);
        let further = matching.filter(|_| self.taking == Taking::All).map(|(number, _)| number);
        first.into_iter().chain(further).try_for_each(|number| next.branch(number).emit(Row { values, ..row }, task))
    }
}
