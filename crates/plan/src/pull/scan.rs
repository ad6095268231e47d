//! A pull query that only filters and projects one stream or table. Every other is built on these.

use std::sync::Arc;

use freshet_sql::{Expr, ExprKind, Query, RelationKind, Result};
use freshet_types::{Field, Timestamp};

use super::access;
use crate::select::scope;
use crate::{Kind, Lookup, Operation, PersistentQuery, Planner, PullRules, QueryPlan, ROWTIME, Source, Start};

pub struct PullPlan {
    /// Reads the source, filters and projects.
    pub plan: QueryPlan,
    /// The query whose state holds the table. With none, the source's topic is read to its present end.
    pub holder: Option<Arc<PersistentQuery>>,
    pub lookups: Vec<Lookup>,
    pub offset: u64,
    pub limit: Option<u64>,
    pub columns: Arc<[Field]>,
    /// For each of `columns`, whether it is a part of the table's key.
    pub is_key: Arc<[bool]>,
}

/// Whether `query` is no more than a scan.
pub(super) fn suffices(planner: &Planner, query: &Query) -> bool {
    let needs_other_rows = |expr: &Expr| {
        matches!(expr.kind, ExprKind::Over { .. }) || expr.subquery().is_some() || scope::is_aggregate(planner, expr)
    };
    let Query { with, distinct, from, joins, window, group_by, having, qualify, order_by, .. } = query;
    let source = planner.catalog.find_source(&from.name.name);
    source.is_some_and(|source| !must_be_rebuilt(planner, source))
        && from.kind == RelationKind::Named
        && from.columns.is_empty()
        && with.is_empty()
        && joins.is_empty()
        && group_by.is_empty()
        && order_by.is_empty()
        && !distinct
        && window.is_none()
        && having.is_none()
        && qualify.is_none()
        && !query.expressions().flat_map(Expr::descendants).any(needs_other_rows)
}

/// It is a table whose rows no query keeps, so they follow only from all the changes in its topic.
pub(super) fn must_be_rebuilt(planner: &Planner, source: &Source) -> bool {
    source.kind == Kind::Table && planner.catalog.creator_of(&source.name).is_none()
}

pub(super) fn plan(planner: &Planner, query: &Query, rules: PullRules) -> Result<PullPlan> {
    let source = planner.catalog.source(&query.from.name)?;
    let holder = planner.catalog.creator_of(&source.name).filter(|_| source.kind == Kind::Table).cloned();
    let mut plan = planner.pull_select(query, Start::Earliest)?;
    let columns: Arc<[Field]> = plan.result().output.columns.as_slice().into();
    let is_key = plan.delivered_key_parts().iter().map(Option::is_some).collect();
    let condition = plan.steps.iter().find_map(|step| match &step.operation {
        Operation::Filter { condition, .. } => Some(condition),
        _ => None,
    });
    rules.check_scan(query, source, condition)?;
    let lookups = access::lookups(planner, condition, &source.key_fields())?;
    // The log can search only by a record's own timestamp.
    let has_record_time =
        source.kind == Kind::Stream && source.timestamp.is_none() && !source.value_encoding.format.is_debezium();
    let earliest =
        condition.filter(|_| has_record_time).map(|condition| *access::times(planner, condition, ROWTIME).start());
    if let Some(time) = earliest.filter(|&time| time > Timestamp(0)) {
        plan.start_at(freshet_sql::StartAt::Time(time));
    }
    Ok(PullPlan { plan, holder, lookups, offset: query.offset.unwrap_or(0), limit: query.limit, columns, is_key })
}
