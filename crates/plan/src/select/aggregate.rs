//! `GROUP BY` and `HAVING`.

use freshet_expr::{FunctionKind, compile_aggregate};
use freshet_sql::{Error, Expr, Literal, Result};
use freshet_types::Field;

use super::projection::{Item, Outputs};
use super::{aliases, clauses};

use super::scope::Bounds;
use super::window;
use super::window::bound_fields;
use super::{Rows, Select, Spread, computed_field, extract_calls, is_call_of, key_fields, refer_to_computed};
use crate::query_plan::column_name;
use crate::*;

/// Adds the aggregation, if there is one, and rewrites `outputs` to read its results.
pub(super) fn group_by(select: &mut Select, rows: Rows, outputs: &mut Outputs) -> Result<Rows> {
    if !clauses::aggregates(select) {
        return Ok(rows);
    }
    let query = select.query;
    let mut key = select
        .resolve_key(&Vec::from_iter(query.group_by.iter().map(|expr| select.without_aliases(expr))), "GROUP BY")?;
    for position in 0..key.len() {
        // To ksqlDB a number is a constant key. It is a position only where that would leave the item ungrouped.
        let is_ungrouped =
            |item: &&Expr| rewrite_over_groups(select, &mut (*item).clone(), &key, &mut Vec::new()).is_err();
        if let Some(item) = aliases::item_at(&key[position], &outputs.items).filter(is_ungrouped) {
            key[position] = item.clone();
        }
    }
    let mut having = query
        .having
        .as_ref()
        .map(|having| select.scope.resolve(&select.without_aliases(having), Bounds::OfSource))
        .transpose()?;
    let input = select.plan.shape(rows.step).clone();
    let mut calls = Vec::new();
    for expr in outputs.expressions_mut().chain(&mut having) {
        // Compiling reports an unknown function, which is a better cause than the ungrouped columns in it.
        check_functions_exist(expr, &input.columns)?;
        rewrite_over_groups(select, expr, &key, &mut calls)?;
    }
    if calls.is_empty() {
        return Err(Error::at(key[0].span, "GROUP BY needs an aggregate function in SELECT or HAVING"));
    }
    if key.is_empty() {
        // A table needs a key, even for its one row.
        key.push(Expr::literal(Literal::Int(1)));
        outputs.implied.push(Item { name: "ROWKEY".to_owned(), expr: Expr::column(key[0].to_string()) });
    }
    let fields = key_fields(&key, &input.columns)?;
    window::check_can_be_windowed(select, &input)?;
    let mut window = window::windowing(select)?;
    let mut columns = fields.clone();
    columns.extend(window.iter().flat_map(|_| bound_fields()));
    for call in &calls {
        columns.push(aggregate_field(select, call, &input)?);
    }
    match &mut window {
        // A ranking needs every change, and does the waiting itself.
        Some(window) if clauses::ranks(select) => window.emit = Emit::Changes,
        Some(window) => window.retention = window.retention + window::kept_when_closed(select),
        None => {}
    }

    let stays_in_place = input.window.is_none() && rows.are_together_by(&key);
    // A windowed table's row belongs to the larger window that its own starts in.
    let carried_window = input.window.filter(|_| input.kind == Kind::Table && window.is_some());
    let key_names = fields.iter().map(|field| vec![Expr::column(&field.name)]).collect();
    let group_by = Operation::GroupBy { key };
    let mut step = select.plan.then(rows.step, group_by, |shape| (shape.key, shape.window) = (fields, carried_window));
    if !stays_in_place {
        step = select.plan.then(step, Operation::Repartition { placement: Placement::Internal }, |_| {});
    }
    let limits = select.context.planner.defaults.collect_limits;
    let mut output = Shape { kind: Kind::Table, columns, ..select.plan.shape(step).clone() };
    window::apply_window(select, window, &mut output);
    step = select.plan.push(&[step], Operation::Aggregate { calls, window, limits, ttl: None }, output);
    if let Some(condition) = having {
        step = select.filter(step, condition, "HAVING")?;
    }
    Ok(Rows { step, key_names, spread: Spread::ByKey })
}

/// Makes `expr` read the key, the window and the aggregates' results. Any other column is an error.
fn rewrite_over_groups(select: &Select, expr: &mut Expr, key: &[Expr], calls: &mut Vec<Expr>) -> Result<()> {
    if key.contains(expr) {
        refer_to_computed(expr);
    } else if is_call_of(expr, FunctionKind::Aggregate) {
        extract_calls(expr, FunctionKind::Aggregate, calls);
    } else if let Some(name) = column_name(expr).filter(|_| !is_window_bound(select, expr)) {
        let error = Error::at(expr.span, format!("{name} is neither in GROUP BY nor inside an aggregate function"));
        return Err(error.hint(format!("group by it, or use LATEST_BY_OFFSET({name})")));
    } else {
        expr.children_mut().try_for_each(|child| rewrite_over_groups(select, child, key, calls))?;
    }
    Ok(())
}

fn is_window_bound(select: &Select, expr: &Expr) -> bool {
    select.query.window.is_some() && matches!(column_name(expr), Some(WINDOWSTART | WINDOWEND))
}

fn aggregate_field(select: &Select, call: &Expr, input: &Shape) -> Result<Field> {
    for inner in call.descendants().skip(1) {
        if is_call_of(inner, FunctionKind::Aggregate) {
            return Err(Error::at(inner.span, "aggregate functions cannot be nested"));
        }
        if is_window_bound(select, inner) {
            return Err(Error::at(inner.span, "a window's bounds cannot be the argument of an aggregate function"));
        }
    }
    let aggregate = compile_aggregate(call, &input.columns)?;
    if input.kind == Kind::Table && !aggregate.supports_tables() && !aggregate.is_tallied() {
        return Err(Error::at(call.span, format!("{call} needs a stream: it cannot take back a table's changed row")));
    }
    Ok(computed_field(call, aggregate.ty().clone()))
}

pub(crate) fn check_functions_exist(expr: &Expr, columns: &[Field]) -> Result<()> {
    let is_unknown = |expr: &&Expr| matches!(&expr.kind, freshet_sql::ExprKind::Call { name, .. } if freshet_expr::function_kind(name).is_none());
    expr.descendants().filter(is_unknown).try_for_each(|call| freshet_expr::compile(call, columns).map(drop))
}
