//! What `CREATE OR REPLACE` and `ALTER` may change: only what leaves written records and stored state meaningful.

use freshet_expr::calls_user_function;
use freshet_sql::{Error, Expr, Literal, Result};

use super::columns::{Losses, names_its_columns, shown};
use crate::select::window::KEPT_WHEN_CLOSED;
use crate::{
    Column, Cut, Emit, FilterHistory, Lifetime, Operation, Origin, Placement, QueryPlan, Ranking, Role, Source, Step,
    StepId,
};

/// `new`, made to go on with the state and offsets that a query with the plan `old` has left, if it can.
pub fn successor(old: &QueryPlan, new: &QueryPlan) -> Result<QueryPlan> {
    let plan = replacement(old, new.clone())?;
    let mut pairs = old.sources().zip(new.sources()).chain(old.targets().zip(new.targets()));
    pairs.try_for_each(|(old, new)| match old.is_alike(new) {
        true => Ok(()),
        false => check_source_replacement(old, new, Replacing::InPlace),
    })?;
    Ok(plan)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replacing {
    InPlace,
    /// Every row of a table is written again, so only its key must stay.
    ByBackfill,
}

/// It does not ask who reads the source.
pub(super) fn check_source_replacement(old: &Source, new: &Source, how: Replacing) -> Result<()> {
    let refuse = |cause: String| Err(Error::new(format!("{} cannot be replaced: {cause}", old.name)));
    if old.origin == Origin::ReadOnly {
        return refuse("it is a read-only SOURCE".to_owned());
    }
    if old.origin == Origin::Global {
        return refuse("it is a GLOBAL table".to_owned());
    }
    let fixed = [
        ("kind (stream or table)", old.kind == new.kind),
        ("topic", old.topic == new.topic),
        ("key columns", old.key_fields() == new.key_fields()),
        ("key format", old.key_encoding.has_same_bytes(&new.key_encoding)),
        (
            "window",
            old.window == new.window || (how == Replacing::ByBackfill && old.window.is_some() && new.window.is_some()),
        ),
        ("value format", old.value_encoding.has_same_bytes(&new.value_encoding)),
        ("TIMESTAMP column", old.timestamp == new.timestamp),
    ];
    if let Some((what, _)) = fixed.into_iter().find(|&(_, same)| !same) {
        return refuse(format!("its {what} would change"));
    }
    let is_value = |column: &&Column| column.role != Role::Key;
    let mut new_values = new.columns.iter().filter(is_value);
    let old_values = old.columns.iter().filter(is_value);
    let changed: Vec<String> =
        old_values.filter(|&old| new_values.next() != Some(old)).map(Column::to_string).collect();
    if !changed.is_empty() && !names_its_columns(old) {
        let (format, changed) = (old.value_encoding.format, changed.join(", "));
        return refuse(format!(
            "in {format}, columns can only be added at the end, and these are changed, missing or moved: {changed}"
        ));
    }
    // The rows that a query has written would keep a column that it drops.
    let Losses { dropped, changed, moved } = Losses::between(old, new);
    let lost = Vec::from_iter(dropped.iter().filter(|_| new.origin == Origin::Derived).chain(&changed).chain(&moved));
    match how == Replacing::InPlace && !lost.is_empty() {
        true => refuse(format!("these columns are changed, missing or moved: {}", shown(&lost))),
        false => Ok(()),
    }
}

/// `new`, with what it must know to take back the rows that `old` has let through.
pub(super) fn replacement(old: &QueryPlan, mut new: QueryPlan) -> Result<QueryPlan> {
    keep_short_retention(old, &mut new);
    check_plan_replacement(old, &new)?;
    (new.rules, new.start_time) = (old.rules, old.start_time);
    let lasting = Vec::from_iter(new.lasting_steps().map(|(id, _)| id));
    for ((_, before), after) in old.lasting_steps().zip(lasting) {
        new.steps[after].state = before.state.clone();
        if let (Operation::Read { start: began, .. }, Operation::Read { start, .. }) =
            (&before.operation, &mut new.steps[after].operation)
        {
            *start = *began;
        }
    }
    new.assign_state_ids(Cut::AtRepartitions);
    let holders = |plan: &QueryPlan| {
        Vec::from_iter(plan.lasting_steps().filter(|(_, step)| step.operation.holds_table()).map(|(id, _)| id))
    };
    // From the last, since a new step moves those after it.
    for (before, after) in holders(old).into_iter().zip(holders(&new)).rev() {
        let ((first, history), (condition, _)) = (filter_after(old, before), filter_after(&new, after));
        let history = match history {
            FilterHistory::Unchanged if first == condition => continue,
            FilterHistory::Unchanged if calls_user_function(&first) => FilterHistory::Changed,
            FilterHistory::Unchanged => FilterHistory::ChangedFrom(first),
            changed => changed,
        };
        let (consumer, _) = new.consumer(after).expect("a query that is replaced writes its result");
        match &mut new.steps[consumer].operation {
            Operation::Filter { history: own, .. } => *own = history,
            _ => new.insert_after(after, Operation::Filter { condition, history }),
        }
    }
    Ok(new)
}

/// Release 0.1.0 kept no closed window by default. Windows are stored by their retention, so its queries keep theirs.
fn keep_short_retention(old: &QueryPlan, new: &mut QueryPlan) {
    let lasting = Vec::from_iter(new.lasting_steps().map(|(id, _)| id));
    for ((_, before), after) in old.lasting_steps().zip(lasting) {
        let (short, long) = match (&before.operation, &mut new.steps[after].operation) {
            (Operation::Aggregate { window: Some(old), .. }, Operation::Aggregate { window: Some(new), .. })
                if old.emit == Emit::Final && old.retention == old.shape.length() + old.grace =>
            {
                (old.retention, &mut new.retention)
            }
            (
                Operation::TopN(Ranking {
                    lifetime: Lifetime::Window { kept_for: old, emit: Emit::Final, .. }, ..
                }),
                Operation::TopN(Ranking { lifetime: Lifetime::Window { kept_for: new, .. }, .. }),
            ) => (*old, new),
            _ => continue,
        };
        if *long == short + KEPT_WHEN_CLOSED {
            *long = short;
        }
    }
}

fn filter_after(plan: &QueryPlan, holder: StepId) -> (Expr, FilterHistory) {
    match plan.consumer(holder).map(|(consumer, _)| &plan.steps[consumer].operation) {
        Some(Operation::Filter { condition, history }) => (condition.clone(), history.clone()),
        _ => (Expr::literal(Literal::Boolean(true)), FilterHistory::Unchanged),
    }
}

/// Only filters and projections may change.
fn check_plan_replacement(old: &QueryPlan, new: &QueryPlan) -> Result<()> {
    let refuse = |cause: String| Err(Error::new(format!("the running query cannot be replaced: {cause}")));
    let stores_no_row =
        old.lasting_steps().all(|(_, step)| matches!(step.operation, Operation::Read { .. } | Operation::Write { .. }));
    let (mut old_steps, mut new_steps) = (old.lasting_steps(), new.lasting_steps());
    loop {
        let (before, after) = match (old_steps.next(), new_steps.next()) {
            (None, None) => break,
            (Some((_, before)), Some((_, after))) => (before, after),
            (Some((_, step)), None) | (None, Some((_, step))) => {
                return refuse(format!("only one has the step {}", step.operation));
            }
        };
        let same = match (&before.operation, &after.operation) {
            (Operation::Read { source: a, .. }, Operation::Read { source: b, .. }) => {
                a.name == b.name && (stores_no_row || after.output.columns.starts_with(&before.output.columns))
            }
            (Operation::Write { .. }, Operation::Write { .. }) => true,
            (a, b) => a == b && before.output.partitions == after.output.partitions,
        };
        if !same {
            return refuse(format!("the step {} would become {}", before.operation, after.operation));
        }
    }
    // Rows in these steps' stores and repartition topics hold only the columns in use. ksqlDB too refuses to change a
    // join or a windowed aggregation.
    let is_frozen = |step: &&Step| match step.operation {
        Operation::Aggregate { window, .. } => window.is_some(),
        Operation::Repartition { placement: Placement::By(_) }
        | Operation::MaterializeWindows { .. }
        | Operation::Subquery
        | Operation::TopN(_)
        | Operation::Throttle { .. } => true,
        // After a projection it holds just the selected columns.
        Operation::Materialize { .. } => matches!(old.steps[step.inputs[0]].operation, Operation::Project { .. }),
        _ => step.inputs.len() > 1,
    };
    if let Some(step) = old.steps.iter().find(is_frozen).filter(|_| !same_logic(old, new)) {
        return refuse(format!("a query with the step {} cannot be changed in place", step.operation));
    }
    let aggregates = old.steps.iter().any(|step| matches!(step.operation, Operation::Aggregate { .. }));
    if aggregates && used_names(old) != used_names(new) {
        let (before, after) = (used_names(old).join(", "), used_names(new).join(", "));
        return refuse(format!(
            "an aggregation must keep reading the same columns, and ({before}) would become ({after})"
        ));
    }
    Ok(())
}

/// Running a script of `CREATE OR REPLACE` statements a second time must work, whatever the queries do.
fn same_logic(old: &QueryPlan, new: &QueryPlan) -> bool {
    let same = |(a, b): (&Step, &Step)| a.output == b.output && a.operation.expressions() == b.operation.expressions();
    old.steps.len() == new.steps.len() && old.steps.iter().zip(&new.steps).all(same)
}

fn used_names(plan: &QueryPlan) -> Vec<&str> {
    let columns = plan.shape(0).columns.iter().zip(plan.used_columns(0));
    columns.filter(|(_, used)| *used).map(|(column, _)| column.name.as_str()).collect()
}
