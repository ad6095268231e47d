//! The plan of a statement that is only explained.

use freshet_plan::QueryPlan;
use freshet_sql::Statement;
use freshet_types::Field;

use crate::statement::Planning;
use crate::{Refusal, Result, put_query};

/// Also gives a pull query's columns, which are not its plan's.
pub(super) fn plan(planning: &Planning, statement: &Statement) -> Result<(QueryPlan, Option<Vec<Field>>), Refusal> {
    let mut pulled_columns = None;
    let no_query = || freshet_sql::Error::new("this statement runs no query, so there is nothing to explain");
    let plan = planning.run(|planner| match statement {
        Statement::Query(query) if query.emit.is_some() => planner.push(query),
        Statement::Query(query) => planner.pull(query, planning.settings.pull_rules).map(|pull| {
            pulled_columns = Some(pull.columns().to_vec());
            pull.into_plan()
        }),
        Statement::CreateFunction(_) | Statement::CreateConnector(_) | Statement::DropConnector { .. } => {
            Err(no_query())
        }
        _ => put_query(&planner.change(statement, &statement.to_string())?.changes)
            .map(|query| query.plan.clone())
            .ok_or_else(no_query),
    })?;
    Ok((plan, pulled_columns))
}
