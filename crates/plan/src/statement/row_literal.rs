//! The row of an `INSERT ... VALUES`, and the key of a `DELETE`.

use std::sync::Arc;

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Ident, Result, RowValues};
use freshet_types::{Arena, OwnedValue, SqlType, Timestamp, Value};

use super::lifecycle;
use crate::query_plan::conjuncts;
use crate::select::scope;
use crate::{Kind, Planner, ROWTIME, Role, SYSTEM_COLUMNS, Source};

/// A row of a source, with null for each column that was not given.
pub struct RowLiteral {
    pub source: Arc<Source>,
    pub key: Vec<OwnedValue>,
    pub values: Vec<OwnedValue>,
    /// `ROWTIME`, if it was given.
    pub time: Option<Timestamp>,
}

pub(crate) fn row_literal(planner: &Planner, row: &RowValues) -> Result<RowLiteral> {
    let source = planner.catalog.source(&row.target)?.clone();
    let names: Vec<Ident> = match row.columns.is_empty() {
        true => source.key_fields().into_iter().chain(source.value_fields()).map(|f| Ident::new(f.name)).collect(),
        false => row.columns.clone(),
    };
    if row.values.len() > names.len() || (row.values.len() < names.len() && !row.columns.is_empty()) {
        let listed: Vec<&str> = names.iter().map(|name| name.name.as_str()).collect();
        let message = format!("there are {} values for the columns ({})", row.values.len(), listed.join(", "));
        return Err(Error::at(row.values.last().map_or(row.target.span, |last| last.span), message));
    }
    for (position, name) in names.iter().enumerate() {
        check_insertable(&source, name)?;
        if names[..position].contains(name) {
            return Err(Error::at(name.span, format!("the column {} is named twice", name.name)));
        }
    }
    let value_of = |name: &str, ty: &SqlType| match names.iter().zip(&row.values).find(|(n, _)| n.name == name) {
        Some((_, expr)) => constant(planner, expr, ty)
            .map_err(|error| Error { message: format!("{name}: {}", error.message), ..error }),
        None => Ok(OwnedValue::new(Value::Null)),
    };
    let key: Vec<_> = source.key_fields().iter().map(|f| value_of(&f.name, &f.ty)).collect::<Result<_>>()?;
    let values = source.value_fields().iter().map(|f| value_of(&f.name, &f.ty)).collect::<Result<_>>()?;
    let time = match value_of(ROWTIME, &SqlType::BigInt)?.get() {
        Value::BigInt(millis) if millis < 0 => {
            return Err(Error::at(row.target.span, "ROWTIME cannot be negative"));
        }
        Value::BigInt(millis) => Some(Timestamp(millis)),
        _ => None,
    };
    let null_key = source.key_fields().into_iter().zip(&key).find(|(_, value)| value.get().is_null());
    if let Some((field, _)) = null_key.filter(|_| source.kind == Kind::Table) {
        return Err(Error::at(row.target.span, format!("the primary key column {} needs a value", field.name)));
    }
    Ok(RowLiteral { source, key, values, time })
}

/// The key that `DELETE FROM table WHERE condition` spells out, as the columns of an `INSERT`.
pub(crate) fn deleted_key(planner: &Planner, table: &Ident, condition: &Expr) -> Result<RowValues> {
    lifecycle::source_of_kind(planner, table, Kind::Table)?;
    let key = planner.writable_source(table)?.key_fields();
    let refuse = |span| {
        let example: Vec<String> = key.iter().map(|field| format!("{} = ...", Ident::new(&field.name))).collect();
        Error::at(span, "DELETE needs one value for each key column, and no other condition")
            .hint(format!("write WHERE {}", example.join(" AND ")))
    };
    let key_column = |expr: &Expr| match &expr.kind {
        ExprKind::Column { source, name } if source.as_ref().is_none_or(|source| source.name == table.name) => {
            key.iter().any(|field| field.name == name.name).then(|| name.clone())
        }
        _ => None,
    };
    let mut row = RowValues { target: table.clone(), columns: Vec::new(), values: Vec::new() };
    for term in conjuncts(condition).into_iter().cloned() {
        let ExprKind::Compare { op: CompareOp::Eq, left, right } = term.kind else { return Err(refuse(term.span)) };
        let (column, value) = match (key_column(&left), key_column(&right)) {
            (Some(column), None) => (column, right),
            (None, Some(column)) => (column, left),
            _ => return Err(refuse(term.span)),
        };
        row.columns.push(column);
        row.values.push(*value);
    }
    if row.columns.len() == key.len() { Ok(row) } else { Err(refuse(condition.span)) }
}

/// The value of an expression that names no column, as type `ty`.
pub(crate) fn constant(planner: &Planner, expr: &Expr, ty: &SqlType) -> Result<OwnedValue> {
    let mut expr = expr.clone();
    scope::resolve_names(planner, &mut expr)?;
    let (compiled, arena) = (freshet_expr::compile_as(&expr, &[], ty)?, Arena::new());
    // A query would go on with NULL for a part that fails, and log it. Here the user is there to be told.
    let failed_part = std::cell::Cell::new(None);
    let value = compiled.eval_noting(&[], &arena, &failed_part).map(OwnedValue::new);
    failed_part.into_inner().map_or(value, Err).map_err(|error| Error::at(expr.span, error.to_string()))
}

fn check_insertable(source: &Source, Ident { name, span }: &Ident) -> Result<()> {
    let column = source.columns.iter().find(|column| column.field.name == *name);
    match column.map(|column| &column.role) {
        Some(Role::Key | Role::Value) => Ok(()),
        Some(_) => Err(Error::at(*span, format!("{name} is a header column, which cannot be inserted"))),
        None if name == ROWTIME => Ok(()),
        None if SYSTEM_COLUMNS.contains(&name.as_str()) => Err(Error::at(*span, format!("{name} cannot be inserted"))),
        None => Err(Error::at(*span, format!("{} has no column {name}", source.name))
            .suggest_identifier(name, source.columns.iter().map(|column| column.field.name.as_str()))),
    }
}
