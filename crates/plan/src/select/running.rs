//! What looks back at a stream's earlier rows, and keeps each row's key: `DEDUPLICATE BY` and `OVER`.

use freshet_expr::compile_aggregate;
use freshet_sql::{Callee, Error, Expr, ExprKind, Literal, Result};
use freshet_types::{Field, SqlType};

use super::clauses;
use super::projection::Outputs;
use super::ranking::is_rank;
use super::{Rows, Select, Spread, computed_field, extract, type_of};
use crate::{Kind, Operation, Placement};

/// A partition's state holds this many values, and is written with each row.
const MAX_LAG: i32 = 1000;

pub(super) fn deduplicate(select: &mut Select, rows: &mut Rows) -> Result<()> {
    let Some(clause) = &select.query.deduplicate else { return Ok(()) };
    let by = select.resolve_key(&clause.by, "DEDUPLICATE BY")?;
    check_is_stream(select, rows, &by[0], "DEDUPLICATE BY")?;
    bring_together_by(select, rows, &by)?;
    let (within, grace) = (clause.within, clause.grace.unwrap_or(clause.within));
    rows.step = select.plan.then(rows.step, Operation::Deduplicate { by, within, grace }, |_| {});
    Ok(())
}

/// Adds a step for each partitioning that `OVER` names, and rewrites `outputs` to read the results.
pub(super) fn running_values(select: &mut Select, rows: &mut Rows, outputs: &mut Outputs) -> Result<()> {
    let (mut pending, ranks) = (Vec::new(), clauses::ranks(select));
    let is_running = |expr: &Expr| matches!(expr.kind, ExprKind::Over { .. }) && !(ranks && is_rank(expr));
    outputs.expressions_mut().for_each(|expr| extract(expr, &is_running, &mut pending));
    while let Some(first) = pending.first() {
        let partition_by = partitioning(first).to_vec();
        let (mut calls, mut added) = (Vec::new(), Vec::new());
        for over in pending.extract_if(.., |over| partitioning(over) == partition_by) {
            let (call, ty) = running_call(&over, &select.plan.shape(rows.step).columns)?;
            check_is_stream(select, rows, &over, "OVER")?;
            calls.push(call);
            added.push(computed_field(&over, ty));
        }
        bring_together_by(select, rows, &partition_by)?;
        let running =
            Operation::Running { partition_by, calls, limits: select.context.planner.defaults.collect_limits };
        rows.step = select.plan.then(rows.step, running, |shape| shape.columns.extend(added));
    }
    Ok(())
}

fn check_is_stream(select: &Select, rows: &Rows, place: &Expr, clause: &str) -> Result<()> {
    match select.plan.shape(rows.step).kind {
        Kind::Stream => Ok(()),
        Kind::Table => Err(Error::at(place.span, format!("{clause} needs a stream, and these rows are a table's"))
            .hint("CHANGES(table) is a stream")),
    }
}

fn bring_together_by(select: &mut Select, rows: &mut Rows, values: &[Expr]) -> Result<()> {
    values.iter().try_for_each(|expr| type_of(expr, &select.plan.shape(rows.step).columns).map(drop))?;
    if !rows.are_together_by(values) {
        let placement = Placement::By(values.to_vec());
        rows.step = select.plan.then(rows.step, Operation::Repartition { placement }, |_| {});
        rows.spread = Spread::By(values.to_vec());
    }
    Ok(())
}

fn partitioning(over: &Expr) -> &[Expr] {
    if let ExprKind::Over { partition_by, .. } = &over.kind { partition_by } else { &[] }
}

/// The plain call that gives the value of `over`, and its type. `LAG` always gets its second argument.
fn running_call(over: &Expr, columns: &[Field]) -> Result<(Expr, SqlType)> {
    let ExprKind::Over { name, args, order_by, .. } = &over.kind else { unreachable!("only OVER is extracted") };
    let call = |name: &str, args| Expr { kind: ExprKind::Call { name: Callee::new(name), args }, span: over.span };
    let number = |number| Expr::literal(Literal::Int(number));
    if let Some(first) = order_by.first() {
        return Err(match is_rank(over) {
            true => {
                Error::at(over.span, "a later row can change every rank, so ROW_NUMBER() with ORDER BY needs a bound")
                    .hint("add QUALIFY ROW_NUMBER() OVER (...) <= n to this query")
            }
            false => {
                Error::at(first.expr.span, "OVER covers rows in their order of arrival").hint("leave ORDER BY out")
            }
        });
    }
    match (name.name.to_uppercase().as_str(), &args[..]) {
        ("ROW_NUMBER", []) => Ok((call("COUNT", vec![number(1)]), SqlType::BigInt)),
        ("LAG", [value]) => Ok((call("LAG", vec![value.clone(), number(1)]), type_of(value, columns)?)),
        ("LAG", [value, Expr { kind: ExprKind::Literal(Literal::Int(0..=MAX_LAG)), .. }]) => {
            Ok((call("LAG", args.clone()), type_of(value, columns)?))
        }
        ("LAG", _) => Err(Error::at(over.span, format!("LAG takes a value, and a number of rows up to {MAX_LAG}"))),
        (function @ ("RANK" | "DENSE_RANK" | "LEAD"), _) => Err(Error::at(
            name.span,
            format!("OVER takes an aggregate function, LAG or ROW_NUMBER, and not {function}"),
        )),
        _ => {
            let call = Expr { kind: ExprKind::Call { name: name.clone(), args: args.clone() }, span: over.span };
            let ty = compile_aggregate(&call, columns)?.ty().clone();
            Ok((call, ty))
        }
    }
}
