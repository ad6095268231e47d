//! Calls of functions that nothing defines. In a script from ksqlDB, most are functions of a JAR.

use freshet_engine::Function;
use freshet_plan::Catalog;
use freshet_sql::{Callee, Error, Expr, ExprKind, Query, RelationKind, Statement};

pub(crate) const ADVICE: &str = "Freshet loads no JAR: if this is a Java function, define it with CREATE FUNCTION";

/// One error for each name. `is_excused` are those whose own `CREATE FUNCTION` has failed.
pub(crate) fn unknown(statement: &Statement, catalog: &Catalog, is_excused: impl Fn(&str) -> bool) -> Vec<Error> {
    let expressions = match statement {
        Statement::InsertValues(row) => row.values.iter().collect(),
        _ => query_of(statement).map(expressions).unwrap_or_default(),
    };
    let mut callees: Vec<&Callee> = Vec::new();
    for expr in expressions.into_iter().flat_map(Expr::descendants) {
        if let ExprKind::Call { name: callee, .. } = &expr.kind
            && freshet_expr::function(&callee.name).is_none()
            && catalog.find_function(&callee.name).is_none()
            && !is_excused(&callee.name)
            && !callees.contains(&callee)
        {
            callees.push(callee);
        }
    }
    let error = |Callee { name, span, .. }: &Callee| {
        let known = Function::all(catalog);
        Error::at(*span, format!("there is no function {name}")).suggest(name, known.iter().map(|one| one.name()))
    };
    callees.into_iter().map(error).collect()
}

pub(crate) fn query_of(statement: &Statement) -> Option<&Query> {
    match statement {
        Statement::Query(query) => Some(query),
        Statement::CreateAs(create) => Some(&create.query),
        Statement::InsertSelect(insert) => Some(&insert.query),
        Statement::InsertBranches(insert) => Some(&insert.query),
        _ => None,
    }
}

fn expressions(query: &Query) -> Vec<&Expr> {
    let subqueries = query.relations().flat_map(|relation| match &relation.kind {
        RelationKind::Subquery(queries) => &queries[..],
        RelationKind::Named | RelationKind::Changes => &[],
    });
    let inner = query.with.iter().map(|named| &named.query).chain(subqueries).flat_map(expressions);
    let conditions = query.joins.iter().map(|join| &join.on).chain(&query.filter);
    let keys = query.group_by.iter().chain(&query.partition_by);
    query.selected().chain(conditions).chain(keys).chain(&query.having).chain(inner).collect()
}
