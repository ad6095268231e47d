//! Tells a statement that would leave the catalog as it is, however it is worded.

use std::sync::Arc;

use super::asks_for_backfill;
use crate::{Catalog, Change, Operation, Outcome, QueryPlan};

pub fn changes_nothing(outcome: &Outcome, catalog: &Catalog) -> bool {
    let is_so_already = |change: &Change| match change {
        Change::PutSource(new) => catalog.find_source(&new.name).is_some_and(|old| old.is_alike(new)),
        Change::PutQuery(new) => {
            catalog.find_query(&new.id).is_some_and(|old| unworded(&old.plan) == unworded(&new.plan))
        }
        Change::PutNextVersion(new) => catalog.next_version(&new.id).is_some_and(|old| {
            unworded(&old.plan) == unworded(&QueryPlan { start_time: old.plan.start_time, ..new.plan.clone() })
                && asks_for_backfill(&old.statement) == asks_for_backfill(&new.statement)
        }),
        Change::PutType(name, ty) => catalog.types().get(name) == Some(ty),
        Change::Pause(id) => catalog.find_query(id).is_some_and(|query| query.paused),
        Change::Resume(id) => catalog.find_query(id).is_some_and(|query| !query.paused),
        _ => false,
    };
    outcome.create_topic.is_none() && outcome.changes.iter().all(is_so_already)
}

pub(super) fn unworded(plan: &QueryPlan) -> QueryPlan {
    let mut plan = plan.clone();
    for step in &mut plan.steps {
        if let Operation::Read { source, .. }
        | Operation::GlobalJoin { table: source, .. }
        | Operation::Write { target: source } = &mut step.operation
        {
            Arc::make_mut(source).statement.clear();
        }
    }
    plan
}
