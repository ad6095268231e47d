//! How other clauses refer to the `SELECT` list: by alias and by position.

use freshet_expr::FunctionKind;
use freshet_sql::{Error, Expr, ExprKind, Ident, Literal, Query, Result, SelectItem};

use super::projection::Item;
use super::{is_call_of, scope};
use crate::Planner;

/// What a name means that is both a column's and an alias. Within an aggregate or `OVER` it is always the column.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum First {
    Columns,
    Aliases,
}

/// `expr` with each alias replaced by what it names. Neither is resolved yet.
pub(crate) fn spelled_out(
    planner: &Planner,
    query: &Query,
    expr: &Expr,
    first: First,
    is_column: &dyn Fn(&str) -> bool,
) -> Expr {
    if let ExprKind::Column { source: None, name } = &expr.kind
        && (first == First::Aliases || !is_column(&name.name))
    {
        let named = query.select.iter().find_map(|item| match item {
            SelectItem::Expr { expr, alias: Some(alias) } if alias == name => Some(expr),
            _ => None,
        });
        return named.unwrap_or(expr).clone();
    }
    let is_call = matches!(expr.kind, ExprKind::Over { .. }) || scope::is_aggregate(planner, expr);
    let mut copy = expr.clone();
    copy.children_mut().for_each(|child| {
        *child = spelled_out(planner, query, child, if is_call { First::Columns } else { first }, is_column)
    });
    copy
}

/// The item that a number in `GROUP BY` stands for, if it has one that can be grouped by.
pub(crate) fn item_at<'i>(written: &Expr, items: &'i [Item]) -> Option<&'i Expr> {
    let ExprKind::Literal(Literal::Int(number @ 1..)) = written.kind else { return None };
    let item = &items.get(number as usize - 1)?.expr;
    (!item.descendants().any(|part| is_call_of(part, FunctionKind::Aggregate))).then_some(item)
}

/// `listed` are the columns that the `*` before `EXCEPT` gives.
pub(crate) fn check_excepted(except: &[Ident], listed: &[&str]) -> Result<()> {
    match except.iter().find(|name| !listed.contains(&name.name.as_str())) {
        Some(Ident { name, span }) => Err(Error::at(*span, format!("this * has no column {name} to leave out"))
            .suggest_identifier(name, listed.iter().copied())),
        None => Ok(()),
    }
}
