//! `EXPLAIN` of a query that runs, or of a statement. Its graphs are in `graph`.

use freshet_plan::QueryPlan;
use freshet_sql::{Ident, Statement};
use freshet_types::{Field, QueryId};

use crate::change::put_query;
use crate::describe::{describe_persistent, describe_plan};
use crate::error::Refusal;
use crate::{Engine, Reply, Result, Session};

impl Engine {
    pub(crate) fn explain_query(&self, id: &Ident) -> Result<Reply, Refusal> {
        let service = self.service();
        if let Some((id, query)) =
            self.0.push_queries.lock().iter().find(|(known, _)| known.0.eq_ignore_ascii_case(&id.name))
            && let Some(description) = query.describe(id)
        {
            return Ok(Reply::Explanation(description));
        }
        Ok(Reply::Explanation(describe_persistent(self, &service, service.catalog.query(id)?)))
    }

    pub(crate) fn explain(&self, statement: &Statement, session: &Session) -> Result<Reply, Refusal> {
        let (plan, pulled_columns) = self.plan_to_explain(statement, session)?;
        let mut description = describe_plan(QueryId(String::new()), &statement.to_string(), &plan);
        description.columns = pulled_columns.unwrap_or(description.columns);
        Ok(Reply::Explanation(description))
    }

    /// Also gives a pull query's columns, which are not its plan's.
    pub(crate) fn plan_to_explain(
        &self,
        statement: &Statement,
        session: &Session,
    ) -> Result<(QueryPlan, Option<Vec<Field>>), Refusal> {
        let (service, settings, text) =
            (self.service(), self.settings().for_request(&session.properties)?, statement.to_string());
        let mut pulled_columns = None;
        let no_query = || freshet_sql::Error::new("this statement runs no query, so there is nothing to explain");
        let plan = self.with_planner(&service.catalog, &settings, |planner| match statement {
            Statement::Query(query) if query.emit.is_some() => planner.push(query),
            Statement::Query(query) => planner.pull(query, settings.pull_rules).map(|pull| {
                pulled_columns = Some(pull.columns.to_vec());
                pull.plan
            }),
            Statement::CreateFunction(_) | Statement::CreateConnector(_) | Statement::DropConnector { .. } => {
                Err(no_query())
            }
            _ => put_query(&planner.change(statement, &text)?.changes)
                .map(|query| query.plan.clone())
                .ok_or_else(no_query),
        })?;
        Ok((plan, pulled_columns))
    }
}
