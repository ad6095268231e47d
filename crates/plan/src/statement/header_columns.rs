//! `HEADER_COLUMNS`: the columns of a query's result that it writes as headers.

use freshet_sql::{Expr, Literal, Result};
use freshet_types::SqlType;

use super::properties::Properties;
use crate::select::Persistent;
use crate::{Column, Kind, Operation, Role};

const PROPERTY: &str = "HEADER_COLUMNS";

/// Adds the step that puts them before the value's columns, as `BYTES`. A stream's row has them there too.
pub(super) fn move_to_headers(result: &mut Persistent, properties: &Properties) -> Result<()> {
    let Some(listed) = properties.text(PROPERTY)? else { return Ok(()) };
    let refuse = |problem: String| properties.error(PROPERTY, problem);
    if result.plan.result().output.kind == Kind::Table {
        return Err(refuse(format!("{PROPERTY} applies only to a stream")).hint("CHANGES(table) is a stream"));
    }
    let (mut columns, mut values): (Vec<_>, Vec<_>) = result.columns.drain(..).partition(|it| it.role == Role::Key);
    let (keys, mut expressions) = (columns.len(), Vec::new());
    for name in listed.split(',').map(str::trim) {
        let exact = values.iter().position(|column| column.field.name == name);
        let position = exact.or_else(|| values.iter().position(|column| column.field.name == name.to_uppercase()));
        let mut field = position.map(|position| values.remove(position).field).ok_or_else(|| {
            refuse(format!("the result has no value column '{name}' to write as a header"))
                .suggest(&name.to_uppercase(), values.iter().map(|column| column.field.name.as_str()))
        })?;
        let column = Expr::column(&field.name);
        expressions.push(match std::mem::replace(&mut field.ty, SqlType::Bytes) {
            SqlType::Bytes => column,
            SqlType::String => Expr::call("TO_BYTES", vec![column, Expr::literal(Literal::String("utf8".into()))]),
            other => {
                let problem = format!("a header is STRING or BYTES, and {} is {other}", field.name);
                return Err(refuse(problem).hint("CAST it to STRING"));
            }
        });
        columns.push(Column { field, role: Role::Header(name.to_owned()) });
    }
    if values.is_empty() {
        return Err(refuse(format!("{PROPERTY} must leave the result a value column")));
    }
    expressions.extend(values.iter().map(|column| Expr::column(&column.field.name)));
    columns.extend(values);
    let (last, fields) = (result.plan.steps.len() - 1, columns[keys..].iter().map(|it| it.field.clone()).collect());
    result.plan.then(last, Operation::Project { expressions }, |shape| shape.columns = fields);
    result.columns = columns;
    Ok(())
}
