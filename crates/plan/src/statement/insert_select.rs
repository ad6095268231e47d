//! Persistent queries into streams that exist: `INSERT INTO`, `INSERT FIRST` and `INSERT ALL`.

use std::sync::Arc;

use freshet_sql::{Error, Expr, ExprKind, Ident, InsertBranches, InsertSelect, Query, Result, SelectItem};
use freshet_types::{QueryId, SqlType};

use super::create_as::{add_write, started};
use super::properties::Properties;
use super::row_literal;
use super::topic;
use crate::select::{Persistent, Storage};
use crate::*;

pub(crate) fn insert_select(planner: &Planner, insert: &InsertSelect, text: &str) -> Result<Outcome> {
    let properties = Properties::new(&insert.properties, &["QUERY_ID", "START_AT"])?;
    let target = insertable_stream(planner, &insert.target)?;
    let query = with_decimal_literals_fitted(planner, &insert.query, target);
    let mut result = planner.persistent_select(&query, Storage::default())?;
    properties.parse("START_AT", str::parse)?.into_iter().for_each(|at| result.plan.start_at(at));
    check_fits(&result, target, &insert.target)?;
    let id = match properties.text("QUERY_ID")? {
        Some(id) => custom_query_id(planner, &id).map_err(|problem| properties.error("QUERY_ID", problem))?,
        None => planner.catalog.next_query_id("INSERTQUERY"),
    };
    let last = result.plan.steps.len() - 1;
    add_write(&mut result.plan, last, target, topic::topic_size(planner, target)?.partitions);
    Ok(inserting(id, result.plan, text))
}

pub(crate) fn insert_branches(planner: &Planner, insert: &InsertBranches, text: &str) -> Result<Outcome> {
    let (conditions, mut names): (Vec<Expr>, Vec<Ident>) = insert.branches.iter().cloned().unzip();
    names.extend(insert.otherwise.clone());
    let targets = names.iter().map(|name| insertable_stream(planner, name)).collect::<Result<Vec<_>>>()?;
    let query = with_decimal_literals_fitted(planner, &insert.query, targets[0]);
    let mut result = planner.persistent_select(&query, Storage { conditions: &conditions, ttl: None })?;
    targets.iter().zip(&names).try_for_each(|(target, name)| check_fits(&result, target, name))?;

    let plan = &mut result.plan;
    let branch = plan.then(plan.steps.len() - 1, Operation::Branch { taking: insert.taking }, |shape| {
        shape.columns.truncate(shape.columns.len() - conditions.len());
    });
    for target in targets {
        add_write(plan, branch, target, topic::topic_size(planner, target)?.partitions);
    }
    Ok(inserting(planner.catalog.next_query_id("INSERTQUERY"), result.plan, text))
}

fn insertable_stream<'p>(planner: &'p Planner, name: &Ident) -> Result<&'p Arc<Source>> {
    let target = planner.writable_source(name)?;
    let problem = match target.header_columns().next() {
        _ if target.kind == Kind::Table => "is a table, and INSERT ... SELECT writes only to streams",
        Some(_) => "has header columns, which INSERT cannot write",
        None => return Ok(target),
    };
    Err(Error::at(name.span, format!("{} {problem}", target.name)))
}

/// As in ksqlDB, a number literal takes the type of the DECIMAL column that it is named after, if it fits.
fn with_decimal_literals_fitted(planner: &Planner, query: &Query, target: &Source) -> Query {
    let mut query = query.clone();
    for item in &mut query.select {
        if let SelectItem::Expr { expr, alias: Some(alias) } = item
            && let Some(Column { field, .. }) = target.columns.iter().find(|column| column.field.name == alias.name)
            && matches!((&expr.kind, &field.ty), (ExprKind::Literal(_), SqlType::Decimal { .. }))
            && row_literal::constant(planner, expr, &field.ty).is_ok()
        {
            expr.kind = ExprKind::Cast { operand: Box::new(expr.clone()), ty: (&field.ty).into() };
        }
    }
    query
}

fn custom_query_id(planner: &Planner, id: &str) -> Result<QueryId, String> {
    const GENERATED: [&str; 5] = ["CSAS_", "CTAS_", "CST_", "INSERTQUERY_", "TRANSIENT_"];
    let id = QueryId(id.to_uppercase());
    if id.0.is_empty() || !id.0.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        Err("a QUERY_ID has only letters, digits and underscores".to_owned())
    } else if let Some(prefix) = GENERATED.iter().find(|prefix| id.0.starts_with(**prefix)) {
        Err(format!("ids that start with {prefix} are reserved for generated ones"))
    } else if planner.catalog.find_query(&id).is_some() {
        Err(format!("a query with the id {id} exists already"))
    } else {
        Ok(id)
    }
}

fn check_fits(result: &Persistent, target: &Source, name: &Ident) -> Result<()> {
    let refuse = |problem: String| Err(Error::at(name.span, format!("{} {problem}", target.name)));
    let shape = &result.plan.result().output;
    if shape.kind == Kind::Table {
        return refuse("is a stream, but the result of this query is a table".to_owned());
    }
    if !target.listed_columns().eq(&result.columns) || shape.window != target.window {
        let describe = |columns: Vec<String>, window: Option<WindowType>| {
            columns.join(", ") + &window.map(|window| format!(", in {} windows", window.name())).unwrap_or_default()
        };
        let expected = describe(target.listed_columns().map(Column::to_string).collect(), target.window);
        let found = describe(result.columns.iter().map(Column::to_string).collect(), shape.window);
        return refuse(format!("has the columns ({expected}), but the query gives ({found})"));
    }
    Ok(())
}

fn inserting(id: QueryId, plan: QueryPlan, text: &str) -> Outcome {
    let target = plan.targets().next().expect("the plan ends in a write").name.clone();
    let statement = text.to_owned();
    started(None, PersistentQuery { id, kind: QueryKind::InsertInto, target, statement, plan, paused: false })
}
