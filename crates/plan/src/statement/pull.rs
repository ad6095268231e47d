//! Pull queries: a `SELECT` with no `EMIT`, answered from what is there now.

use std::sync::Arc;

use freshet_sql::{Error, Expr, ExprKind, Ident, Literal, Query, RelationKind, Result, SelectItem};
use freshet_types::{Field, SqlType};

use super::pull_access;
use super::pull_summary;
use super::pull_summary::Summary;
use crate::query_plan::column_name;
use crate::{Kind, Lookup, Operation, PersistentQuery, Planner, PullRules, QueryPlan, Source, Start};

pub struct PullPlan {
    /// Reads the source, filters and projects.
    pub plan: QueryPlan,
    /// The query whose state holds the table. `None` for a stream, whose topic is read to its present end.
    pub holder: Option<Arc<PersistentQuery>>,
    pub lookups: Vec<Lookup>,
    /// Aggregates the rows that `plan` gives.
    pub summary: Option<Summary>,
    pub order: Vec<SortKey>,
    pub offset: u64,
    pub limit: Option<u64>,
    /// What the client gets. Until they are sorted, rows may have more columns after these.
    pub columns: Arc<[Field]>,
    /// For each of `columns`, whether it is a part of the table's key.
    pub is_key: Arc<[bool]>,
}

#[derive(Clone, Copy, Debug)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
}

pub(crate) fn plan(planner: &Planner, query: &Query, rules: PullRules) -> Result<PullPlan> {
    check_clauses(query)?;
    let source = planner.catalog.source(&query.from.name)?;
    let holder = planner.catalog.creator_of(&source.name).filter(|_| source.kind == Kind::Table).cloned();
    if source.kind == Kind::Table && holder.is_none() {
        return Err(not_queryable(&query.from.name, source));
    }
    let (mut plan, mut summary) = pull_rows(planner, query)?;
    let columns: Arc<[Field]> = result_columns(&plan, &summary).into();
    let is_key = |position| summary.is_none() && plan.delivered_key_parts().get(position).is_some_and(Option::is_some);
    let is_key = (0..columns.len()).map(is_key).collect();

    let (order, unselected) = sort_keys(query, &columns)?;
    if !unselected.is_empty() {
        let select = query.select.iter().cloned().chain(unselected).collect();
        (plan, summary) = pull_rows(planner, &Query { select, ..query.clone() })?;
    }
    for (key, written) in order.iter().zip(&query.order_by) {
        let ty = &result_columns(&plan, &summary)[key.column].ty;
        if ty.contains(&|ty| matches!(ty, SqlType::Map(..))) {
            return Err(Error::at(written.expr.span, format!("values of {ty} have no order")));
        }
    }

    let condition = plan.steps.iter().find_map(|step| match &step.operation {
        Operation::Filter { condition, .. } => Some(condition),
        _ => None,
    });
    rules.check(query, source, condition)?;
    let lookups = pull_access::lookups(planner, condition, &source.key_fields())?;
    let (offset, limit) = (query.offset.unwrap_or(0), query.limit);
    Ok(PullPlan { plan, holder, lookups, summary, order, offset, limit, columns, is_key })
}

fn pull_rows(planner: &Planner, query: &Query) -> Result<(QueryPlan, Option<Summary>)> {
    if pull_summary::is_summary(planner, query) {
        return pull_summary::summarize(planner, query).map(|(plan, summary)| (plan, Some(summary)));
    }
    Ok((planner.pull_select(&Query { order_by: Vec::new(), ..query.clone() }, Start::Earliest)?, None))
}

fn result_columns<'p>(plan: &'p QueryPlan, summary: &'p Option<Summary>) -> &'p [Field] {
    summary.as_ref().map_or(&plan.result().output.columns, |summary| &summary.result_columns)
}

/// Each expression of the query's own clauses.
pub(super) fn expressions(query: &Query) -> impl Iterator<Item = &Expr> {
    let sorted = query.order_by.iter().map(|key| &key.expr);
    query.selected().chain(&query.filter).chain(&query.group_by).chain(&query.having).chain(sorted)
}

fn check_clauses(query: &Query) -> Result<()> {
    let as_push = "add EMIT CHANGES to make it a push query";
    let clauses = [
        ("JOIN", !query.joins.is_empty()),
        ("WINDOW", query.window.is_some()),
        ("PARTITION BY", !query.partition_by.is_empty()),
        ("WITH", !query.with.is_empty()),
        ("DEDUPLICATE BY", query.deduplicate.is_some()),
        ("QUALIFY", query.qualify.is_some()),
    ];
    if let Some((clause, _)) = clauses.into_iter().find(|&(_, present)| present) {
        return Err(Error::at(query.span, format!("a pull query cannot have a {clause} clause")).hint(as_push));
    }
    if query.from.kind != RelationKind::Named {
        return Err(
            Error::at(query.from.name.span, "a pull query reads one stream or table, by its name").hint(as_push)
        );
    }
    let needs_records = |expr: &&Expr| {
        matches!(expr.kind, ExprKind::Over { .. }) || matches!(column_name(expr), Some("ROWPARTITION" | "ROWOFFSET"))
    };
    match expressions(query).flat_map(Expr::descendants).find(needs_records) {
        Some(column) => Err(Error::at(column.span, format!("a pull query cannot use {column}")).hint(as_push)),
        None => Ok(()),
    }
}

fn not_queryable(name: &Ident, table: &Source) -> Error {
    let error = Error::at(name.span, format!("no query keeps the rows of the table {name}"));
    let copy = Ident::new(format!("QUERYABLE_{}", name.name));
    error.hint(match table.window {
        None => format!("pull from this one: CREATE TABLE {copy} AS SELECT * FROM {name};"),
        // No persistent query can copy a windowed table.
        Some(_) => "add EMIT CHANGES to read its changes".to_owned(),
    })
}

/// The `ORDER BY`, and the items that it needs after the selected `columns`.
fn sort_keys(query: &Query, columns: &[Field]) -> Result<(Vec<SortKey>, Vec<SelectItem>)> {
    let (mut order, mut unselected) = (Vec::new(), Vec::new());
    for freshet_sql::SortKey { expr, descending } in &query.order_by {
        let selected = match &expr.kind {
            ExprKind::Column { source: None, name } => columns.iter().position(|column| column.name == name.name),
            &ExprKind::Literal(Literal::Int(number)) => match usize::try_from(number) {
                Ok(number) if (1..=columns.len()).contains(&number) => Some(number - 1),
                _ => return Err(Error::at(expr.span, format!("the result's columns are 1 to {}", columns.len()))),
            },
            _ => None,
        };
        let column = selected.unwrap_or_else(|| {
            let alias = Some(Ident::new(format!("ORDER BY {}", order.len() + 1)));
            unselected.push(SelectItem::Expr { expr: expr.clone(), alias });
            columns.len() + unselected.len() - 1
        });
        order.push(SortKey { column, descending: *descending });
    }
    Ok((order, unselected))
}
