//! `MATCH_RECOGNIZE` over a stream. Like a subquery, it gives a source that no catalog holds.

use freshet_sql::{Error, Ident, MatchRecognize, Query, Result};
use freshet_types::Millis;

use super::scope::Bounds;
use super::subquery::{Subquery, unstored_source};
use super::{Context, Select, join, running};
use crate::matching::{self, PlannedMatching};
use crate::{Column, Kind, Operation, Role};

impl Context<'_> {
    pub(super) fn matches(&self, name: &Ident, clause: &MatchRecognize) -> Result<Subquery> {
        let query = Query::new(Vec::new(), clause.input.clone(), name.span);
        let mut select = Select::new(Context { is_nested: true, ..self.clone() }, &query)?;
        let mut rows = join::join_all(&mut select)?;
        running::check_is_stream(&select, &rows, &clause.order_by, "MATCH_RECOGNIZE")?;
        let resolve = |expr: &_| select.scope.resolve(expr, Bounds::OfSource);
        if running::event_time(&select, &resolve(&clause.order_by)?).is_none() {
            return Err(Error::at(clause.order_by.span, "a pattern follows a stream's event time")
                .hint("write ORDER BY ROWTIME"));
        }
        let PlannedMatching { lags, matching, key, measures } =
            matching::plan(self.planner, clause, &select.plan.shape(rows.step).columns, Default::default(), &resolve)?;
        let partition_by = matching.partition_by.clone();
        running::bring_together_by(&mut select, &mut rows, &partition_by)?;

        // As a window does by default, a key waits a day for late rows.
        let (plan, ttl) = (&mut select.plan, clause.within.unwrap_or_default() + Millis::DAY);
        let mut step = plan.then(
            rows.step,
            Operation::Order {
                partition_by: partition_by.clone(),
                grace: clause.grace.unwrap_or_default(),
                kept_for: ttl,
            },
            |_| {},
        );
        if !lags.is_empty() {
            let (calls, added): (_, Vec<_>) = lags.into_iter().unzip();
            step = plan.then(
                step,
                Operation::Running { partition_by, calls, limits: matching.limits, frame: None, ttl: None },
                |shape| shape.columns.extend(added),
            );
        }
        plan.then(step, Operation::Match(Box::new(matching)), |shape| {
            (shape.key, shape.columns, shape.window) = (key.clone(), measures.clone(), None)
        });
        let of_role =
            |fields: Vec<_>, role: Role| fields.into_iter().map(move |field| Column { field, role: role.clone() });
        let columns = of_role(key, Role::Key).chain(of_role(measures, Role::Value)).collect();
        Ok(Subquery {
            plan: select.plan,
            source: unstored_source(&name.name, Kind::Stream, columns, None),
            is_together: true,
        })
    }
}
