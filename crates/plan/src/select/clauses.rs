//! Which clauses go together.

use freshet_formats::Format;
use freshet_sql::{Emit, Error, Expr, Result};

use super::ranking::is_rank;
use super::scope;
use super::scope::{Feed, Relation};
use super::{Purpose, Select};
use crate::Kind;

/// It has a `GROUP BY`, or aggregates all its rows as one group.
pub(super) fn aggregates(select: &Select) -> bool {
    !select.query.group_by.is_empty() || computed(select).any(|expr| scope::is_aggregate(select.context.planner, expr))
}

pub(super) fn ranks(select: &Select) -> bool {
    select.query.qualify.is_some() && computed(select).any(is_rank)
}

/// Every part of the `SELECT` list, `HAVING` and `QUALIFY`.
fn computed<'s>(select: &'s Select) -> impl Iterator<Item = &'s Expr> {
    select.query.selected().chain(&select.query.having).chain(&select.query.qualify).flat_map(Expr::descendants)
}

pub(super) fn check_clauses(select: &Select) -> Result<()> {
    let (query, purpose, aggregates) = (select.query, select.context.purpose, aggregates(select));
    let sources = || select.scope.relations.iter().map(|relation| &relation.source);
    if let Some(window) = query.window.as_ref().filter(|_| !aggregates && !ranks(select)) {
        return Err(Error::at(window.span, "a WINDOW clause needs an aggregation or a ranking"));
    }
    if let Some(having) = query.having.as_ref().filter(|_| !aggregates) {
        return Err(Error::at(having.span, "a HAVING clause needs an aggregation").hint("use WHERE"));
    }
    if let Some(first) = query.partition_by.first().filter(|_| aggregates || ranks(select)) {
        let message = "an aggregation or a ranking sets the key already, so it cannot stand with PARTITION BY";
        return Err(Error::at(first.span, message));
    }
    let is_copy = purpose == Purpose::Persistent && !select.context.is_nested && !aggregates && !ranks(select);
    if let [Relation { feed: Feed::Topic, source, .. }] = &select.scope.relations[..]
        && is_copy
        && source.kind == Kind::Table
        && source.window.is_some()
    {
        let message = format!("{} is a windowed table, which a persistent query can only regroup or rank", source.name);
        return Err(Error::at(query.from.name.span, message).hint("CHANGES(table) is a stream"));
    }
    let ranks_windows = ranks(select) && !aggregates && sources().any(|source| source.window.is_some());
    let is_persistent_join = purpose == Purpose::Persistent && select.scope.is_join();
    let problem = if query.emit == Some(Emit::Final) && query.window.is_none() && !ranks_windows {
        "EMIT FINAL needs a windowed aggregation or ranking".to_owned()
    } else if purpose != Purpose::Pull && (!query.order_by.is_empty() || query.offset.is_some()) {
        "only a pull query can have ORDER BY or OFFSET".to_owned()
    } else if select.context.is_nested && query.limit.is_some() {
        "a subquery cannot have a LIMIT".to_owned()
    } else if purpose == Purpose::Persistent && query.limit.is_some() {
        "a persistent query cannot have a LIMIT".to_owned()
    } else if let Some(table) = sources().find(|s| is_persistent_join && s.kind == Kind::Table && s.window.is_some())
        && sources().any(|other| other.kind == Kind::Stream || other.window != table.window)
    {
        format!(
            "{0} is a windowed table, which a persistent query can join only with tables of the same windows; CHANGES({0}) is a stream",
            table.name
        )
    } else if let Some(source) = sources().find(|s| s.value_encoding.format == Format::Kafka)
        && (!query.group_by.is_empty() || select.scope.is_join())
    {
        format!("{} has the KAFKA value format, which supports neither JOIN nor GROUP BY", source.name)
    } else {
        return Ok(());
    };
    Err(Error::at(query.span, problem))
}
