//! `IN` and `EXISTS` with a subquery, in the `WHERE` of a stream. The subquery becomes a table that counts its rows for
//! each value that is asked about, and each row of the stream looks its own value up there.

use freshet_sql::{
    CompareOp, Error, Expr, ExprKind, Ident, Literal, Query, Result, SelectItem, SubqueryResult, UnaryOp,
};

use super::scope::{Bounds, Scope};
use super::{Rows, Select, all_of, check_size, join, type_of};
use crate::query_plan::conjuncts;
use crate::{Kind, Operation, Shape, Step};

/// Rewrites `condition`, which is resolved, to read what the look-ups have found.
pub(super) fn join_subqueries(select: &mut Select, rows: &mut Rows, condition: &mut Expr) -> Result<()> {
    condition.children_mut().try_for_each(|child| join_subqueries(select, rows, child))?;
    let found = match &condition.kind {
        ExprKind::Subquery { taking: SubqueryResult::Exists, query } => has_rows(select, rows, query, None)?,
        ExprKind::InSubquery { operand, query, negated } => match has_rows(select, rows, query, Some(operand))? {
            found if *negated => Expr::new(ExprKind::Unary { op: UnaryOp::Not, operand: Box::new(found) }),
            found => found,
        },
        _ => return Ok(()),
    };
    condition.kind = found.kind;
    Ok(())
}

fn has_rows(select: &mut Select, rows: &mut Rows, query: &Query, operand: Option<&Expr>) -> Result<Expr> {
    let refuse = |message: &str| Err(Error::at(query.span, message));
    let shape = select.plan.shape(rows.step).clone();
    if shape.kind == Kind::Table || shape.window.is_some() {
        return Err(Error::at(query.span, "IN and EXISTS with a subquery can filter only a stream with no windows")
            .hint("use a JOIN"));
    }
    let mut context = select.context.clone();
    context.name_queries(&query.with)?;
    let inner = Scope::new(&context, query)?;
    if inner.relations.iter().any(|relation| relation.source.kind == Kind::Stream || relation.source.window.is_some()) {
        return refuse("the subquery of IN or EXISTS must read a table with no windows");
    }
    let aggregates =
        query.selected().flat_map(Expr::descendants).any(|part| super::scope::is_aggregate(context.planner, part));
    if aggregates || !query.group_by.is_empty() || query.having.is_some() || query.qualify.is_some() {
        return Err(Error::at(query.span, "the subquery of IN or EXISTS cannot aggregate or rank")
            .hint("do that in a subquery of its FROM"));
    }
    let (mut asked, mut group_by, mut own_terms) = (Vec::new(), Vec::new(), Vec::new());
    match (operand, &query.select[..]) {
        (None, _) => {}
        (Some(operand), [SelectItem::Expr { expr, .. }]) => {
            (asked, group_by) = (vec![operand.clone()], vec![expr.clone()])
        }
        _ => return refuse("the subquery of IN must select one expression"),
    }
    for term in query.filter.iter().flat_map(conjuncts) {
        let Err(unknown) = inner.resolve(term, Bounds::OfSource) else {
            own_terms.push(term.clone());
            continue;
        };
        let ExprKind::Compare { op: CompareOp::Eq, left, right } = &term.kind else {
            let is_outer = |part: &Expr| {
                matches!(part.kind, ExprKind::Column { .. })
                    && inner.resolve(part, Bounds::OfSource).is_err()
                    && select.scope.resolve(part, Bounds::OfSource).is_ok()
            };
            let Some(outer) = term.descendants().find(|part| is_outer(part)) else { return Err(unknown) };
            return Err(
                Error::at(outer.span, "the subquery can use the outer row only in an equality").hint("use a JOIN")
            );
        };
        let is_inner = |expr: &Expr| inner.resolve(expr, Bounds::OfSource).is_ok();
        let Some([own, outer]) = [[left, right], [right, left]].into_iter().find(|[own, _]| is_inner(own)) else {
            return Err(unknown);
        };
        asked.push(select.scope.resolve(outer, Bounds::OfSource)?);
        group_by.push((**own).clone());
    }
    if asked.is_empty() {
        return refuse("the subquery of EXISTS needs an equality with the outer row");
    }

    // Both sides must have one type, or equal values would have different bytes.
    let inner_columns = Vec::from_iter(inner.relations.iter().flat_map(|relation| relation.planned.clone()));
    for (outer, own) in asked.iter_mut().zip(&mut group_by) {
        let types = [type_of(outer, &shape.columns)?, type_of(&inner.resolve(own, Bounds::OfSource)?, &inner_columns)?];
        let mismatch =
            || Error::at(own.span, format!("{} cannot be compared with {}", types[0], types[1])).hint("use CAST");
        let common = freshet_expr::common_type(&types[0], &types[1]).ok_or_else(mismatch)?;
        [outer, own]
            .into_iter()
            .zip(&types)
            .filter(|(_, ty)| **ty != common)
            .for_each(|(side, _)| *side = side.clone().cast(&common));
    }
    let prefix = format!("SUBQUERY {}", select.plan.steps.len());
    let items = group_by.iter().cloned().chain([Expr::call("COUNT", Vec::new())]).enumerate();
    let items =
        items.map(|(number, expr)| SelectItem::Expr { expr, alias: Some(Ident::new(format!("{prefix}.{number}"))) });
    let counts =
        Query { select: items.collect(), distinct: false, filter: all_of(own_terms), group_by, ..query.clone() };
    let counts = select.context.subquery(&Ident::new(&prefix), &[counts])?;
    // Regrouped changes come in no fixed order, so a replay could not tell what the table had at a row's time.
    let regroups = |step: &Step| matches!(step.operation, Operation::Repartition { .. });
    if counts
        .plan
        .steps
        .iter()
        .rev()
        .take_while(|step| !matches!(step.operation, Operation::GroupBy { .. }))
        .any(regroups)
    {
        let error =
            Error::at(query.span, "the subquery of IN or EXISTS must be asked for its table's whole primary key");
        return Err(error.hint("CAST the value to the key's type, or make a table that is grouped by it"));
    }
    let mut columns = counts.source.row_fields();
    columns[..counts.source.system_column_count()]
        .iter_mut()
        .for_each(|field| field.name = format!("{prefix}.{}", field.name));
    let count = Expr::column(&columns[columns.len() - 1].name);
    let (result, partitions) = (select.plan.splice(&counts.plan), counts.plan.result().output.partitions);
    check_size(select.plan.steps.len(), query.span)?;
    let table = select.plan.push(&[result], Operation::Subquery, Shape::of_source(&counts.source, columns, partitions));
    join::look_up(select, rows, asked, table)?;
    Ok(Expr::compare(CompareOp::Gt, count, Expr::literal(Literal::Int(0))))
}
