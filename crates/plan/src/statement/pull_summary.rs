//! A pull query's aggregation. It runs once over present rows, so unlike a push query's it keeps no state in the plan,
//! takes every function on a table, and has a group for a null key.

use freshet_expr::{AggregateOptions, FunctionKind, RunsOn, compile, compile_aggregate_with, function_kind};
use freshet_sql::{Error, Expr, ExprKind, Literal, Query, Result, SelectItem};
use freshet_types::{Field, SqlType};

use super::pull::expressions;
use crate::query_plan::column_name;
use crate::select::scope;
use crate::select::{is_call_of, type_of};
use crate::{Planner, QueryPlan, Start};

pub struct Summary {
    /// These two name the columns that the plan delivers.
    pub key: Vec<Expr>,
    pub calls: Vec<Expr>,
    pub options: AggregateOptions,
    /// A column for each of `key` and then of `calls`, which `having` and `results` name.
    pub group_columns: Vec<Field>,
    pub having: Option<Expr>,
    pub results: Vec<Expr>,
    pub result_columns: Vec<Field>,
}

fn is_aggregate(expr: &Expr) -> bool {
    is_call_of(expr, FunctionKind::Aggregate)
}

pub(super) fn is_summary(planner: &Planner, query: &Query) -> bool {
    !query.group_by.is_empty()
        || query.having.is_some()
        || expressions(query).flat_map(Expr::descendants).any(|expr| scope::is_aggregate(planner, expr))
}

/// The plan that reads the columns which the aggregation needs, and the aggregation.
pub(super) fn summarize(planner: &Planner, query: &Query) -> Result<(QueryPlan, Summary)> {
    let alias = &query.from.alias.as_ref().unwrap_or(&query.from.name).name;
    let resolve = |expr: &Expr| {
        let mut expr = expr.clone();
        unqualify(&mut expr, alias);
        scope::resolve_names(planner, &mut expr).map(|()| expr)
    };
    let key = query.group_by.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    let mut having = query.having.as_ref().map(resolve).transpose()?;
    let (names, mut results) = named_items(query)?.into_iter().unzip::<_, _, Vec<_>, Vec<_>>();
    results = results.iter().map(resolve).collect::<Result<_>>()?;

    let plan = read_columns(planner, query, key.iter().chain(&results).chain(&having))?;
    let input = &plan.result().output.columns;
    let mut calls = Vec::new();
    for expr in results.iter_mut().chain(&mut having) {
        refer_to_group(expr, &key, &mut calls, input)?;
    }
    let options =
        AggregateOptions { runs_on: RunsOn::Pull, limits: planner.defaults.collect_limits, ..Default::default() };
    let key_types = key.iter().map(|expr| type_of(expr, input));
    let call_types = calls.iter().map(|call| Ok(compile_aggregate_with(call, input, options)?.ty().clone()));
    let numbered = key_types.chain(call_types).zip(0..).map(|(ty, position)| Ok(Field::new(slot(position), ty?)));
    let group_columns = numbered.collect::<Result<Vec<_>>>()?;
    if let Some(having) = &having
        && type_of(having, &group_columns)? != SqlType::Boolean
    {
        return Err(Error::at(having.span, "a HAVING condition must be BOOLEAN"));
    }
    let column = |(name, expr)| Ok(Field::new(name, type_of(expr, &group_columns)?));
    let result_columns = names.into_iter().zip(&results).map(column).collect::<Result<_>>()?;
    Ok((plan, Summary { key, calls, options, group_columns, having, results, result_columns }))
}

/// Selects each column that `used` name, from the rows that `query` reads.
fn read_columns<'e>(planner: &Planner, query: &Query, used: impl Iterator<Item = &'e Expr>) -> Result<QueryPlan> {
    let mut columns: Vec<Expr> = Vec::new();
    for column in used.flat_map(Expr::descendants).filter(|expr| column_name(expr).is_some()) {
        if !columns.contains(column) {
            columns.push(column.clone());
        }
    }
    if columns.is_empty() {
        columns.push(Expr::literal(Literal::Boolean(true)));
    }
    let select = columns.into_iter().map(|expr| SelectItem::Expr { expr, alias: None }).collect();
    let ungrouped = Query { select, group_by: Vec::new(), having: None, order_by: Vec::new(), ..query.clone() };
    planner.pull_select(&ungrouped, Start::Earliest)
}

fn named_items(query: &Query) -> Result<Vec<(String, Expr)>> {
    let (mut items, mut unnamed) = (Vec::<(String, Expr)>::new(), 0..);
    for item in &query.select {
        let SelectItem::Expr { expr, alias } = item else {
            let error = Error::at(query.span, "a pull query with GROUP BY or an aggregate function cannot select *");
            return Err(error.hint("list the grouped columns and the aggregates"));
        };
        let name = match (alias, &expr.kind) {
            (Some(name), _) | (None, ExprKind::Column { name, .. } | ExprKind::Field { name, .. }) => name.name.clone(),
            (None, _) => format!("KSQL_COL_{}", unnamed.next().unwrap_or(0)),
        };
        if items.iter().any(|(earlier, _)| *earlier == name) {
            return Err(
                Error::at(expr.span, format!("the result has two columns named {name}")).hint("rename one with AS")
            );
        }
        items.push((name, expr.clone()));
    }
    Ok(items)
}

/// Makes `t.x` and `x` equal. Any other qualifier stays, to be refused.
fn unqualify(expr: &mut Expr, alias: &str) {
    if let ExprKind::Column { source, .. } = &mut expr.kind {
        source.take_if(|source| source.name == alias);
    }
    expr.children_mut().for_each(|child| unqualify(child, alias));
}

fn slot(position: usize) -> String {
    format!("GROUP {position}")
}

/// Makes `expr` read the group's key and the results of `calls`, which it adds to.
fn refer_to_group(expr: &mut Expr, key: &[Expr], calls: &mut Vec<Expr>, input: &[Field]) -> Result<()> {
    let position = match (key.iter().position(|part| part == expr), &expr.kind) {
        (Some(position), _) => position,
        _ if is_aggregate(expr) => {
            if let Some(inner) = expr.descendants().skip(1).find(|inner| is_aggregate(inner)) {
                return Err(Error::at(inner.span, "aggregate functions cannot be nested"));
            }
            if !calls.contains(expr) {
                calls.push(expr.clone());
            }
            key.len() + calls.iter().take_while(|call| *call != expr).count()
        }
        (_, ExprKind::Column { name, .. }) => {
            return Err(Error::at(
                expr.span,
                format!("{name} is neither in GROUP BY nor inside an aggregate function"),
            ));
        }
        // Compiling reports an unknown function, which is a better cause than the ungrouped columns in it.
        (_, ExprKind::Call { name, .. }) if function_kind(name).is_none() => {
            return compile(expr, input).map(drop);
        }
        _ => return expr.children_mut().try_for_each(|child| refer_to_group(child, key, calls, input)),
    };
    expr.kind = Expr::column(slot(position)).kind;
    Ok(())
}
