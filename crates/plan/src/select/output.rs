//! The last steps of a query: its `SELECT` list, for a topic or for a client.

use freshet_sql::{Emit, Error, Expr, Result};
use freshet_types::{Field, Millis};

use super::projection::{GeneratedNames, Item, Outputs};
use super::{Rows, Select, check_condition, type_of};
use crate::query_plan::column_name;
use crate::{Column, KeyPart, Kind, Lifetime, Operation, QueryPlan, Role, StepId, WINDOWEND, WINDOWSTART};

/// A persistent query, all but its write step.
pub(crate) struct Persistent {
    pub plan: QueryPlan,
    /// Keys first.
    pub columns: Vec<Column>,
}

/// What the statement around a persistent query asks of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Storage<'a> {
    /// Those of a branching `INSERT`. Their values follow the value columns.
    pub conditions: &'a [Expr],
    pub ttl: Option<Millis>,
}

pub(super) fn for_storage(mut select: Select, storage: Storage) -> Result<Persistent> {
    let (mut rows, mut outputs) = select.up_to_projection(storage.conditions)?;
    outputs.add_implied();
    let mut items = outputs.items;
    let shape = select.plan.shape(rows.step);
    let names_key = |item: &Item| rows.key_names.iter().flatten().any(|name| *name == item.expr);
    if select.context.planner.defaults.key_is_optional && shape.kind == Kind::Stream && !items.iter().any(names_key) {
        (rows.step, rows.key_names) = (select.rekey(rows.step, Vec::new())?, Vec::new());
    }
    let fields = fields(&select, rows.step, &items)?;
    let mut columns = Vec::new();
    for (position, field) in select.plan.shape(rows.step).key.iter().enumerate() {
        let name = take_key_item(&select, &rows, position, &mut items)?.name;
        columns.push(Column { field: Field::new(name, field.ty.clone()), role: Role::Key });
    }
    items.iter().try_for_each(Item::check_name)?;
    if items.is_empty() {
        let error = Error::at(select.query.span, "the SELECT list has only key columns, and needs a value column");
        return Err(error.hint("AS_VALUE(key) copies a key column into the value"));
    }
    let values = fields.into_iter().filter(|field| items.iter().any(|item| item.name == field.name));
    columns.extend(values.map(|field| Column { field, role: Role::Value }));
    for expr in outputs.conditions {
        check_condition(&expr, &select.plan.shape(rows.step).columns, "WHEN")?;
        items.push(Item { name: GeneratedNames::beside(&items).unique("WHEN"), expr });
    }
    let mut step = project(&mut select, rows.step, items)?;
    for step in select.plan.steps.iter_mut().filter(|_| storage.ttl.is_some()) {
        if let Operation::Running { ttl, .. } = &mut step.operation {
            *ttl = storage.ttl;
        }
    }
    if let Some(ttl) = storage.ttl.filter(|_| select.plan.shape(step).kind == Kind::Table) {
        step = expire(&mut select, step, ttl);
    }
    throttle(&mut select, step)?;
    Ok(Persistent { plan: select.plan, columns })
}

/// Has the step that holds the table forget its keys. One that follows another table must go on remembering, or
/// it could not take that table's rows back; a copy of its results then expires instead.
fn expire(select: &mut Select, result: StepId, after: Millis) -> StepId {
    let holder = select.plan.steps.iter().rposition(|step| step.operation.holds_table()).unwrap_or(result);
    let follows_stream = select.plan.shape(select.plan.steps[holder].inputs[0]).kind == Kind::Stream;
    match &mut select.plan.steps[holder].operation {
        Operation::Materialize { ttl } => *ttl = Some(after),
        Operation::Aggregate { ttl, .. } if follows_stream => *ttl = Some(after),
        Operation::TopN(ranking) if follows_stream => ranking.lifetime = Lifetime::Ttl(after),
        _ => return select.plan.then(result, Operation::Materialize { ttl: Some(after) }, |_| {}),
    }
    result
}

pub(super) fn throttle(select: &mut Select, input: StepId) -> Result<StepId> {
    let Some(Emit::ChangesEvery(every)) = select.query.emit else { return Ok(input) };
    let problem = match select.plan.shape(input).kind {
        Kind::Stream => {
            "EMIT CHANGES EVERY keeps the latest row of each key, so it needs a table, and this is a stream"
        }
        Kind::Table if every.0 <= 0 => "the interval of EMIT CHANGES EVERY must be above zero",
        Kind::Table => return Ok(select.plan.then(input, Operation::Throttle { every }, |_| {})),
    };
    Err(Error::at(select.query.span, problem))
}

/// Removes the item that names one column of the key.
fn take_key_item(select: &Select, rows: &Rows, key_position: usize, items: &mut Vec<Item>) -> Result<Item> {
    let candidates = &rows.key_names[key_position];
    let Some(position) = candidates.iter().find_map(|expr| items.iter().position(|item| item.expr == *expr)) else {
        let written: Vec<String> =
            candidates.iter().filter_map(column_name).map(|name| as_written(select, name)).collect();
        let key = if written.is_empty() { candidates[0].to_string() } else { written.join(" or ") };
        return Err(Error::at(select.query.span, format!("the SELECT list must include the result's key: {key}")));
    };
    let item = items.remove(position);
    match items.iter().find(|other| other.expr == item.expr) {
        Some(other) => {
            Err(Error::at(other.expr.span, format!("the key column {} is selected again as {}", item.name, other.name))
                .hint("AS_VALUE(key) copies a key column into the value"))
        }
        None => Ok(item),
    }
}

fn as_written(select: &Select, planned: &str) -> String {
    let relations = select.scope.relations.iter().filter(|_| select.scope.is_join());
    let mut columns = relations.flat_map(|r| r.planned.iter().zip(&r.declared).map(move |pair| (&r.alias, pair)));
    let found = columns.find(|(_, (field, _))| field.name == planned);
    found.map_or(planned.to_owned(), |(alias, (_, declared))| format!("{alias}.{}", declared.name))
}

pub(super) fn for_client(mut select: Select) -> Result<QueryPlan> {
    let (rows, Outputs { items, .. }) = select.up_to_projection(&[])?;
    let key_part = |item: &Item| match column_name(&item.expr) {
        Some(WINDOWSTART) => Some(KeyPart::WindowStart),
        Some(WINDOWEND) => Some(KeyPart::WindowEnd),
        _ => rows.key_names.iter().position(|names| names.contains(&item.expr)).map(KeyPart::Column),
    };
    let from_key = items.iter().map(key_part).collect();
    let result = project(&mut select, rows.step, items).and_then(|projected| throttle(&mut select, projected))?;
    select.plan.then(result, Operation::Deliver { from_key }, |_| {});
    Ok(select.plan)
}

pub(super) fn project(select: &mut Select, input: StepId, items: Vec<Item>) -> Result<StepId> {
    let columns = fields(select, input, &items)?;
    let expressions = items.into_iter().map(|item| item.expr).collect();
    Ok(select.plan.then(input, Operation::Project { expressions }, |shape| shape.columns = columns))
}

pub(super) fn fields(select: &Select, input: StepId, items: &[Item]) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for Item { name, expr } in items {
        if fields.iter().any(|field| field.name == *name) {
            let error = Error::at(expr.span, format!("the result has two columns named {name}"));
            return Err(error.hint("rename one with AS"));
        }
        fields.push(Field::new(name, type_of(expr, &select.plan.shape(input).columns)?));
    }
    Ok(fields)
}
