//! `GROUP BY` and `WINDOW` in a compound pull.

use freshet_expr::{AggregateOptions, FunctionKind, RunsOn, compile_aggregate_with};
use freshet_sql::{Error, Expr, ExprKind, Literal, Query, Result, SortKey, WindowClause};
use freshet_types::{Field, Millis, SqlType};

use super::names::{Named, Rows, Visibility};
use super::select::Computed;
use super::{Builder, PullStep, With, rewrite};
use crate::query_plan::column_name;
use crate::select::{aliases, check_functions_exist, is_call_of, type_of, window};
use crate::*;

/// A pull query has all its rows, so none is late, and each window closes when they end.
const NEVER: Millis = Millis(1 << 60);

pub(super) struct Windows {
    windowing: Windowing,
    bounds: [Field; 2],
}

fn is_aggregate(expr: &Expr) -> bool {
    is_call_of(expr, FunctionKind::Aggregate)
}

pub(super) fn is_needed(query: &Query, computed: &mut Computed) -> bool {
    !query.group_by.is_empty()
        || query.having.is_some()
        || computed.all().any(|expr| expr.descendants().any(is_aggregate))
}

impl Builder<'_> {
    /// Times the rows by their first relation, and makes `WINDOWSTART` and `WINDOWEND` the new windows' bounds.
    pub(super) fn window(&mut self, clause: &WindowClause, rows: &mut Rows) -> Result<Windows> {
        if rows.names.depth > 0 {
            return Err(Error::at(clause.span, "a correlated subquery cannot have a WINDOW"));
        }
        let time = [WINDOWSTART, ROWTIME].iter().find_map(|time| rows.names.own().find(|named| named.name == *time));
        let time = time.ok_or_else(|| {
            Error::at(clause.span, "a WINDOW needs rows with a time").hint("select ROWTIME in the subquery")
        })?;
        rows.step = self.timed(rows.step, &time.value, clause.span)?;
        let bounds = [WINDOWSTART, WINDOWEND].map(|name| {
            let field = self.new_column(name, SqlType::BigInt);
            rows.names.all.retain(|named| named.name != name);
            rows.names.all.push(Named {
                relation: String::new(),
                name: name.to_owned(),
                value: Expr::column(&field.name),
                visibility: Visibility::Unlisted,
                depth: 0,
            });
            field
        });
        let windowing = Windowing { grace: NEVER, retention: NEVER, ..window::of_clause(clause, Emit::Final)? };
        Ok(Windows { windowing, bounds })
    }

    pub(super) fn timed(&mut self, input: StepId, time: &Expr, span: freshet_sql::Span) -> Result<StepId> {
        match type_of(time, self.columns(input))? {
            SqlType::BigInt | SqlType::Timestamp => Ok(self.then(input, PullStep::Timed { time: time.clone() })),
            other => Err(Error::at(span, format!("a row's time must be BIGINT or TIMESTAMP, and this is {other}"))),
        }
    }

    /// Adds the aggregation, and rewrites `computed` to read its results.
    pub(super) fn group(
        &mut self,
        query: &Query,
        with: With,
        mut rows: Rows,
        windows: Option<Windows>,
        computed: &mut Computed,
    ) -> Result<Rows> {
        let bounds =
            Vec::from_iter(windows.iter().flat_map(|windows| &windows.bounds).map(|field| Expr::column(&field.name)));
        let mut key = Vec::new();
        for written in &query.group_by {
            let expr = match aliases::item_at(written, &computed.items) {
                Some(item) => item.clone(),
                None => self.resolve_beside(query, &rows.names, written, aliases::First::Columns)?,
            };
            if !key.contains(&expr) && !bounds.contains(&expr) {
                key.push(expr);
            }
        }
        // The first part of a window's key keeps the key from ever being one NULL, which would be no key.
        windows.iter().for_each(|_| key.insert(0, Expr::literal(Literal::String("all".to_owned()))));
        let (written_key, mut fields) = (key.clone(), Vec::new());
        for expr in &mut key {
            self.answer_subqueries(&mut rows, expr, with)?;
            let ty = type_of(expr, self.columns(rows.step))?;
            fields.push(self.new_column(&column_name(expr).map_or_else(|| expr.to_string(), str::to_owned), ty));
        }
        let grouped = |expr: &Expr| match written_key.iter().position(|part| part == expr) {
            Some(position) if !matches!(expr.kind, ExprKind::Literal(_)) => Some(Expr::column(&fields[position].name)),
            _ => bounds.contains(expr).then(|| expr.clone()),
        };

        let (mut written_calls, mut calls, mut results, mut order) =
            (Vec::new(), Vec::new(), Vec::<Field>::new(), None);
        for expr in computed.all() {
            check_functions_exist(expr, self.columns(rows.step))?;
            rewrite(expr, &mut |part| {
                if let Some(column) = grouped(part) {
                    return Ok(Some(column));
                }
                if column_name(part).is_some() {
                    let name = rows
                        .names
                        .all
                        .iter()
                        .find(|named| named.value == *part)
                        .map_or("this column", |named| &named.name);
                    return Err(Error::at(
                        part.span,
                        format!("{name} is neither in GROUP BY nor inside an aggregate function"),
                    ));
                }
                if !is_aggregate(part) {
                    return Ok(None);
                }
                let position = written_calls.iter().position(|call| call == part).unwrap_or(calls.len());
                if position == calls.len() {
                    written_calls.push(part.clone());
                    self.answer_subqueries(&mut rows, part, with)?;
                    take_order(part, &mut order)?;
                    let ty = self.type_of_aggregate(part, rows.step)?;
                    results.push(self.new_column(&part.to_string(), ty));
                    calls.push(part.clone());
                }
                Ok(Some(Expr::column(&results[position].name)))
            })?;
        }
        rows.names.all.retain_mut(|named| grouped(&named.value).map(|column| named.value = column).is_some());

        let step = self.sort(rows.step, order.iter().flatten().flat_map(SortKey::with_nulls_last).collect(), None)?;
        let limits = self.planner.defaults.collect_limits;
        let (step, operation, bounds) = match windows {
            None => (step, Operation::Pull(PullStep::Group { key, calls, limits }), Vec::new()),
            Some(Windows { windowing, bounds }) => {
                let keyed = self
                    .plan
                    .then(step, Operation::Rekey { key, from_key: Vec::new() }, |shape| shape.key = fields.clone());
                (keyed, Operation::Aggregate { calls, window: Some(windowing), limits, ttl: None }, bounds.to_vec())
            }
        };
        let step = self.plan.then(step, operation, |shape| {
            (shape.columns, shape.key) = ([&fields[..], &bounds, &results].concat(), fields.clone())
        });
        Ok(Rows { step, names: rows.names })
    }

    pub(super) fn type_of_aggregate(&self, call: &Expr, input: StepId) -> Result<SqlType> {
        if let Some(inner) = call.descendants().skip(1).find(|inner| is_aggregate(inner)) {
            return Err(Error::at(inner.span, "aggregate functions cannot be nested"));
        }
        let options = AggregateOptions { runs_on: RunsOn::Pull, ..Default::default() };
        Ok(compile_aggregate_with(call, self.columns(input), options)?.ty().clone())
    }
}

/// Moves the call's `ORDER BY` to `order`. The rows are sorted once, for all calls.
fn take_order(call: &mut Expr, order: &mut Option<Vec<SortKey>>) -> Result<()> {
    let ExprKind::Call { args, .. } = &mut call.kind else { return Ok(()) };
    match args.extract_if(.., |arg| matches!(arg.kind, ExprKind::Ordered(_))).next() {
        Some(Expr { kind: ExprKind::Ordered(keys), span }) if *order.get_or_insert_with(|| keys.clone()) != keys => {
            Err(Error::at(span, "the aggregate functions of one query can have only one ORDER BY"))
        }
        _ => Ok(()),
    }
}
