//! `GROUP BY`, `WINDOW` and `HAVING`.

use freshet_expr::{FunctionKind, compile_aggregate};
use freshet_sql::{Error, Expr, Result, WindowClause, WindowKind};
use freshet_types::{Field, Millis, SqlType};

use super::projection::Item;
use super::scope::Bounds;
use super::{Rows, Select, computed_field, extract_calls, is_call_of, key_fields, refer_to_computed};
use crate::query_plan::column_name;
use crate::*;

const DAY: Millis = Millis(86_400_000);

/// Far above real use. A record is added to each of its windows, so more would stall the query.
const MAX_WINDOWS_FOR_A_RECORD: i64 = 100_000;

impl Select<'_> {
    /// Adds the aggregation, if there is one, and rewrites `items` to read its results.
    pub(super) fn group_by(&mut self, rows: Rows, items: &mut [Item]) -> Result<Rows> {
        let query = self.query;
        if query.group_by.is_empty() {
            let mut expressions = items.iter().flat_map(|item| item.expr.descendants());
            return match expressions.find(|expr| is_call_of(expr, FunctionKind::Aggregate)) {
                Some(call) => Err(Error::at(call.span, "an aggregate function needs a GROUP BY clause")),
                None => Ok(rows),
            };
        }
        let key = self.resolve_key(&query.group_by, "GROUP BY")?;
        let mut having =
            query.having.as_ref().map(|having| self.scope.resolve(having, Bounds::OfSource)).transpose()?;
        let input = self.plan.shape(rows.step).clone();
        let fields = key_fields(&key, &input.columns)?;

        let mut calls = Vec::new();
        for expr in items.iter_mut().map(|item| &mut item.expr).chain(&mut having) {
            // Compiling reports an unknown function, which is a better cause than the ungrouped columns in it.
            check_functions_exist(expr, &input.columns)?;
            self.rewrite_over_groups(expr, &key, &mut calls)?;
        }
        if calls.is_empty() {
            return Err(Error::at(key[0].span, "GROUP BY needs an aggregate function in SELECT or HAVING"));
        }
        let window = query.window.as_ref().map(|clause| self.windowing(clause, input.kind)).transpose()?;
        let bounds = [WINDOWSTART, WINDOWEND].map(|name| Field::new(name, SqlType::BigInt));
        let mut columns = [&fields[..], if window.is_some() { &bounds } else { &[] }].concat();
        for call in &calls {
            columns.push(self.aggregate_field(call, &input)?);
        }

        let stays_in_place = input.window.is_none() && rows.is_keyed_by(&key) && self.key_is_never_outer();
        let key_names = fields.iter().map(|field| vec![Expr::column(&field.name)]).collect();
        let mut step =
            self.plan.then(rows.step, Operation::GroupBy { key }, |shape| (shape.key, shape.window) = (fields, None));
        if !stays_in_place {
            step = self.plan.then(step, Operation::Repartition { placement: Placement::Internal }, |_| {});
        }
        step = self.plan.then(
            step,
            Operation::Aggregate { calls, window, limits: self.planner.defaults.collect_limits },
            |shape| {
                (shape.kind, shape.columns, shape.window) =
                    (Kind::Table, columns, query.window.as_ref().map(window_type));
            },
        );
        if let Some(condition) = having {
            step = self.filter(step, condition, "HAVING")?;
        }
        Ok(Rows { step, key_names })
    }

    /// After an outer join a join column may be null while the key is not, so it no longer says where a row is.
    fn key_is_never_outer(&self) -> bool {
        self.query.joins.iter().all(|join| join.kind == freshet_sql::JoinKind::Inner)
    }

    /// Makes `expr` read the key, the window and the aggregates' results. Any other column is an error.
    fn rewrite_over_groups(&self, expr: &mut Expr, key: &[Expr], calls: &mut Vec<Expr>) -> Result<()> {
        if key.contains(expr) {
            refer_to_computed(expr);
        } else if is_call_of(expr, FunctionKind::Aggregate) {
            extract_calls(expr, FunctionKind::Aggregate, calls);
        } else if let Some(name) = column_name(expr).filter(|_| !self.is_window_bound(expr)) {
            let error = Error::at(expr.span, format!("{name} is neither in GROUP BY nor inside an aggregate function"));
            return Err(error.hint(format!("group by it, or use LATEST_BY_OFFSET({name})")));
        } else {
            expr.children_mut().try_for_each(|child| self.rewrite_over_groups(child, key, calls))?;
        }
        Ok(())
    }

    fn is_window_bound(&self, expr: &Expr) -> bool {
        self.query.window.is_some() && matches!(column_name(expr), Some(WINDOWSTART | WINDOWEND))
    }

    fn aggregate_field(&self, call: &Expr, input: &Shape) -> Result<Field> {
        for inner in call.descendants().skip(1) {
            if is_call_of(inner, FunctionKind::Aggregate) {
                return Err(Error::at(inner.span, "aggregate functions cannot be nested"));
            }
            if self.is_window_bound(inner) {
                return Err(Error::at(inner.span, "a window's bounds cannot be the argument of an aggregate function"));
            }
        }
        let aggregate = compile_aggregate(call, &input.columns)?;
        if input.kind == Kind::Table && !aggregate.supports_tables() {
            return Err(Error::at(
                call.span,
                format!("{call} needs a stream: it cannot take back a table's changed row"),
            ));
        }
        Ok(computed_field(call, aggregate.ty().clone()))
    }

    fn windowing(&self, clause: &WindowClause, input: Kind) -> Result<Windowing> {
        let refuse = |message: &str| Err(Error::at(clause.span, message));
        let (shape, length) = match clause.kind {
            WindowKind::Tumbling { size } => (WindowShape::Hopping { size, advance: size }, size),
            WindowKind::Hopping { size, advance } => (WindowShape::Hopping { size, advance }, size),
            WindowKind::Session { gap } => (WindowShape::Session { gap }, gap),
            _ => return refuse("this window is not supported yet"),
        };
        match shape {
            _ if input == Kind::Table => return refuse("a WINDOW needs a stream, and this query reads a table"),
            _ if length.0 <= 0 => return refuse("a window's length must be above zero"),
            WindowShape::Hopping { size, advance } if advance.0 <= 0 || advance > size => {
                return refuse("ADVANCE BY must be above zero and at most the window's SIZE");
            }
            WindowShape::Hopping { size, advance } if size.0 / advance.0 > MAX_WINDOWS_FOR_A_RECORD => {
                return refuse(&format!("each record would be in more than {MAX_WINDOWS_FOR_A_RECORD} windows"));
            }
            _ => {}
        }
        let emit = if self.query.emit == Some(freshet_sql::Emit::Final) { Emit::Final } else { Emit::Changes };
        // ksqlDB's defaults: a window stays open for a day from its start, but EMIT FINAL does not wait.
        let default_grace = if emit == Emit::Final { Millis(0) } else { Millis((DAY.0 - length.0).max(0)) };
        let grace = match (clause.grace, clause.retention) {
            (Some(grace), _) => grace,
            (None, Some(retention)) => default_grace.min(Millis((retention.0 - length.0).max(0))),
            (None, None) => default_grace,
        };
        let retention = clause.retention.unwrap_or(length + grace);
        if retention < length + grace {
            return refuse("RETENTION must be at least the window's length and its grace period together");
        }
        Ok(Windowing { shape, grace, retention, emit })
    }
}

fn check_functions_exist(expr: &Expr, columns: &[Field]) -> Result<()> {
    let is_unknown = |expr: &&Expr| matches!(&expr.kind, freshet_sql::ExprKind::Call { name, .. } if freshet_expr::function_kind(&name.name).is_none());
    expr.descendants().filter(is_unknown).try_for_each(|call| freshet_expr::compile(call, columns).map(drop))
}

fn window_type(clause: &WindowClause) -> WindowType {
    match clause.kind {
        WindowKind::Tumbling { size } => WindowType::Tumbling { size },
        WindowKind::Hopping { size, .. } => WindowType::Hopping { size },
        _ => WindowType::Session,
    }
}
