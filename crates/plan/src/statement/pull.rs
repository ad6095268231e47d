//! Pull queries: a `SELECT` with no `EMIT`, answered from what is there now.

use std::sync::Arc;

use freshet_sql::{Error, Query, Result};

use crate::{Kind, Lookup, Operation, PersistentQuery, Planner, QueryPlan, Start};

pub struct PullPlan {
    /// Reads the source, filters, projects and delivers.
    pub plan: QueryPlan,
    /// The query whose state holds the table. `None` for a stream, whose topic is read to its present end.
    pub holder: Option<Arc<PersistentQuery>>,
    pub lookups: Vec<Lookup>,
}

impl Planner<'_> {
    pub fn pull(&self, query: &Query) -> Result<PullPlan> {
        let clauses = [
            ("JOIN", !query.joins.is_empty()),
            ("WINDOW", query.window.is_some()),
            ("GROUP BY", !query.group_by.is_empty()),
            ("PARTITION BY", !query.partition_by.is_empty()),
            ("HAVING", query.having.is_some()),
        ];
        if let Some((clause, _)) = clauses.into_iter().find(|&(_, present)| present) {
            let error = Error::at(query.span, format!("a pull query cannot have a {clause} clause"));
            return Err(error.hint("add EMIT CHANGES to make it a push query"));
        }
        let source = self.catalog.source(&query.from.name)?;
        let holder = self.catalog.creator_of(&source.name).filter(|_| source.kind == Kind::Table).cloned();
        if source.kind == Kind::Table && holder.is_none() {
            let name = &source.name;
            let error = Error::at(query.from.name.span, format!("no query keeps the rows of the table {name}"));
            return Err(
                error.hint(format!("pull from this one: CREATE TABLE QUERYABLE_{name} AS SELECT * FROM {name};"))
            );
        }
        let plan = self.pull_select(query, Start::Earliest)?;
        let condition = plan.steps.iter().find_map(|step| match &step.operation {
            Operation::Filter { condition } => Some(condition),
            _ => None,
        });
        let lookups = self.lookups(condition, &source.key_fields())?;
        Ok(PullPlan { plan, holder, lookups })
    }
}
