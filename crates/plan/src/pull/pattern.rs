//! `MATCH_RECOGNIZE` in a compound pull, whose rows are sorted first.

use freshet_expr::{AggregateOptions, RunsOn};
use freshet_sql::{Expr, MatchRecognize, Query, Result};

use super::select::{Column, Selected};
use super::{Builder, With};
use crate::Operation;
use crate::matching::{self, PlannedMatching};

impl Builder<'_> {
    pub(super) fn matches(&mut self, clause: &MatchRecognize, with: With) -> Result<Selected> {
        let rows = self.joined_rows(&Query::new(Vec::new(), clause.input.clone(), clause.span), with, None)?;
        let (resolve, options) = (
            |expr: &Expr| rows.names.resolve(self.planner, expr),
            AggregateOptions { runs_on: RunsOn::Pull, ..Default::default() },
        );
        let time = resolve(&clause.order_by)?;
        let PlannedMatching { lags, matching, key, measures } =
            matching::plan(self.planner, clause, self.columns(rows.step), options, &resolve)?;
        let timed = self.timed(rows.step, &time, time.span)?;
        let mut step = self.sort(timed, vec![(time, false)], None)?;
        if !lags.is_empty() {
            let ((calls, added), partition_by): ((_, Vec<_>), _) =
                (lags.into_iter().unzip(), matching.partition_by.clone());
            step = self.plan.then(
                step,
                Operation::Running { partition_by, calls, limits: matching.limits, frame: None, ttl: None },
                |shape| shape.columns.extend(added),
            );
        }
        let columns = Vec::from_iter(key.into_iter().chain(measures).map(|field| Column {
            field: self.new_column(&field.name, field.ty),
            name: field.name,
            is_untyped: false,
        }));
        // A pull query's rows have no key, so the step gives the partition among the values.
        let fields = columns.iter().map(|column| column.field.clone()).collect();
        Ok(Selected { step: self.push(&[step], Operation::Match(Box::new(matching)), fields), columns })
    }
}
