//! Pull queries: a `SELECT` with no `EMIT`, answered from what is there now.
//!
//! One that only filters and projects a source is a *scan*. Any other is *compound*: a tree of steps above scans, which
//! one task runs. Its rows have no key and never change, so it is planned here and not in `select`.

mod access;
mod group;
mod join;
mod names;
mod over;
mod pattern;
mod relation;
mod rules;
mod scan;
mod select;
mod step;
mod subquery;
mod template;

use std::collections::HashSet;
use std::sync::Arc;

use freshet_sql::{Error, Expr, NamedQuery, Query, Result};
use freshet_types::{Field, OwnedValue, SqlType};

pub use self::access::{Keys, Lookup};
use self::relation::Input;
pub use self::rules::PullRules;
pub use self::scan::PullPlan;
pub use self::step::{PullStep, ScanOf};
pub use self::template::KeyTemplate;
use crate::query_plan::column_name;
use crate::select::check_condition;
use crate::{Cut, FilterHistory, Kind, Operation, Planner, QueryPlan, Shape, StepId};

pub enum PlannedPull {
    Scan(PullPlan),
    Compound(CompoundPull),
}

pub struct CompoundPull {
    pub plan: QueryPlan,
    pub scans: Vec<Scan>,
    pub offset: u64,
    pub limit: Option<u64>,
    /// What the client gets. The plan's rows may have more columns after these.
    pub columns: Arc<[Field]>,
}

/// Where the rows of a compound pull come from.
pub enum Scan {
    Supplied(Arc<SuppliedTable>),
    Source {
        pull: PullPlan,
        /// The query that `pull` is the plan of, for other servers.
        text: String,
        /// For each column of the step that takes its rows, the one of `pull` that fills it. The rest are never read.
        columns: Vec<Option<usize>>,
    },
}

/// A read-only table whose rows the caller has in memory.
pub struct SuppliedTable {
    /// A name that is not quoted in the query must be in upper case here.
    pub columns: Vec<Field>,
    pub rows: Vec<Vec<OwnedValue>>,
}

/// Finds a table by its name, which is `SCHEMA.NAME` if the query writes it so.
pub type SuppliedTables<'a> = &'a dyn Fn(&str) -> Option<Arc<SuppliedTable>>;

impl PlannedPull {
    pub fn columns(&self) -> &Arc<[Field]> {
        let (PlannedPull::Scan(PullPlan { columns, .. }) | PlannedPull::Compound(CompoundPull { columns, .. })) = self;
        columns
    }

    pub fn into_plan(self) -> QueryPlan {
        let (PlannedPull::Scan(PullPlan { plan, .. }) | PlannedPull::Compound(CompoundPull { plan, .. })) = self;
        plan
    }
}

/// A compound pull being planned.
struct Builder<'a> {
    planner: &'a Planner<'a>,
    supplied: SuppliedTables<'a>,
    plan: QueryPlan,
    inputs: Vec<Input>,
    /// No two columns of the plan have one name, so an expression means the same at any step that has its columns.
    taken_names: HashSet<String>,
    /// With those that were planned in vain.
    queries_planned: usize,
}

/// The queries that `WITH` has named, each of which can read those before it.
type With<'w> = &'w [&'w NamedQuery];

pub(crate) fn plan(
    planner: &Planner,
    query: &Query,
    rules: PullRules,
    supplied: SuppliedTables,
) -> Result<PlannedPull> {
    rules.check(query)?;
    check_all_clauses(query)?;
    if scan::suffices(planner, query) && supplied(&query.from.name.name).is_none() {
        return scan::plan(planner, query, rules).map(PlannedPull::Scan);
    }
    let (plan, inputs, taken_names) = Default::default();
    let mut builder = Builder { planner, supplied, plan, inputs, taken_names, queries_planned: 0 };
    let result = builder.unpaged(query, &[], None)?;
    let columns: Arc<[Field]> =
        result.columns.iter().map(|column| Field::new(&column.name, column.field.ty.clone())).collect();
    builder
        .plan
        .then(result.step, Operation::Deliver { from_key: Vec::new() }, |shape| shape.columns = columns.to_vec());
    let scans = builder.scans(rules)?;
    let mut plan = builder.plan;
    plan.assign_state_ids(Cut::Never);
    Ok(PlannedPull::Compound(CompoundPull {
        plan,
        scans,
        offset: query.offset.unwrap_or(0),
        limit: query.limit,
        columns,
    }))
}

fn check_all_clauses(query: &Query) -> Result<()> {
    query.descendants().into_iter().try_for_each(check_clauses)
}

fn check_clauses(query: &Query) -> Result<()> {
    let as_push = "add EMIT CHANGES to make it a push query";
    let clauses = [
        ("PARTITION BY", !query.partition_by.is_empty()),
        ("DEDUPLICATE BY", query.deduplicate.is_some()),
        ("EMIT", query.emit.is_some()),
        ("WITHIN", query.joins.iter().any(|join| join.within.is_some())),
        ("FOR SYSTEM_TIME AS OF", query.joins.iter().any(|join| join.as_of.is_some())),
    ];
    if let Some((clause, _)) = clauses.into_iter().find(|&(_, present)| present) {
        return Err(Error::at(query.span, format!("a pull query cannot have {clause}")).hint(as_push));
    }
    let needs_records = |expr: &&Expr| matches!(column_name(expr), Some("ROWPARTITION" | "ROWOFFSET"));
    match query.expressions().flat_map(Expr::descendants).find(needs_records) {
        Some(column) => Err(Error::at(column.span, format!("a pull query cannot use {column}")).hint(as_push)),
        None => Ok(()),
    }
}

impl Builder<'_> {
    /// A column of a name that no other has. It still ends in `name`, which tells `ROWTIME` from any other `BIGINT`.
    fn new_column(&mut self, name: &str, ty: SqlType) -> Field {
        let taken = &mut self.taken_names;
        let unique = if taken.contains(name) {
            (taken.len()..).map(|number| format!("C{number}_{name}")).find(|name| !taken.contains(name))
        } else {
            None
        };
        let field = Field::new(unique.unwrap_or_else(|| name.to_owned()), ty);
        taken.insert(field.name.clone());
        field
    }

    fn columns(&self, step: StepId) -> &[Field] {
        &self.plan.shape(step).columns
    }

    fn push(&mut self, inputs: &[StepId], operation: Operation, columns: Vec<Field>) -> StepId {
        let shape = Shape { kind: Kind::Stream, key: Vec::new(), window: None, open_for: None, columns, partitions: 1 };
        self.plan.push(inputs, operation, shape)
    }

    /// Adds a step that gives the columns of its input.
    fn then(&mut self, input: StepId, step: PullStep) -> StepId {
        self.plan.then(input, Operation::Pull(step), |_| {})
    }

    fn filter(&mut self, input: StepId, condition: Option<Expr>, clause: &str) -> Result<StepId> {
        let Some(condition) = condition else { return Ok(input) };
        check_condition(&condition, self.columns(input), clause)?;
        Ok(self.plan.then(input, Operation::Filter { condition, history: FilterHistory::Unchanged }, |_| {}))
    }

    fn sort(&mut self, input: StepId, order: Vec<(Expr, bool)>, wanted: Option<u64>) -> Result<StepId> {
        for (expr, _) in &order {
            if let Some(ty) = freshet_expr::compile(expr, self.columns(input))?.ty().filter(|ty| ty.contains_map()) {
                return Err(Error::at(expr.span, format!("values of {ty} have no order")));
            }
        }
        Ok(if order.is_empty() { input } else { self.then(input, PullStep::Sort { order, wanted }) })
    }
}

/// Puts what `replace` gives in the place of each outermost part of `expr` that it gives something for.
fn rewrite(expr: &mut Expr, replace: &mut dyn FnMut(&mut Expr) -> Result<Option<Expr>>) -> Result<()> {
    match replace(expr)? {
        Some(replacement) => expr.kind = replacement.kind,
        None => expr.children_mut().try_for_each(|child| rewrite(child, replace))?,
    }
    Ok(())
}
