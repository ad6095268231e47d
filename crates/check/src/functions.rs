//! Calls of functions that nothing defines. In a script from ksqlDB, most are functions of a JAR.

use freshet_engine::Function;
use freshet_plan::Catalog;
use freshet_sql::{Callee, Error, Expr, ExprKind, Query, Statement};

pub(crate) const ADVICE: &str = "Freshet loads no JAR: if this is a Java function, define it with CREATE FUNCTION";

/// One error for each name. `is_excused` are those whose own `CREATE FUNCTION` has failed.
pub(crate) fn unknown(statement: &Statement, catalog: &Catalog, is_excused: impl Fn(&str) -> bool) -> Vec<Error> {
    let expressions = match statement {
        Statement::InsertValues(rows) => rows.iter().flat_map(|row| &row.values).collect(),
        _ => Vec::from_iter(statement.query().into_iter().flat_map(Query::descendants).flat_map(Query::expressions)),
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
