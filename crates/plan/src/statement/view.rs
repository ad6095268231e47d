//! `CREATE VIEW` and `DROP VIEW`. A view is only a name for a query, which is planned again wherever it is used.

use std::sync::Arc;

use freshet_sql::{Error, Expr, ExprKind, Ident, Query, Result, Span, Statement, parse_statement};
use serde::{Deserialize, Serialize};

use crate::{Catalog, Change, Outcome, Planner, PullRules};

/// Planning a view plans those that it reads, on the same stack.
const MAX_DEPTH: usize = 8;

/// The command topic stores this type: add, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub name: String,
    /// A plain `CREATE VIEW`.
    pub statement: String,
}

impl View {
    /// Runs `plan` on its query. The places of errors in that are not in the statement that uses it at `span`.
    pub(crate) fn plan<T>(&self, span: Span, plan: impl FnOnce(&Query) -> Result<T>) -> Result<T> {
        let planned =
            parse_statement(&self.statement).and_then(|statement| plan(statement.query().expect("a view has a query")));
        planned.map_err(|error| Error {
            message: format!("in the view {}: {}", self.name, error.message),
            span,
            ..error
        })
    }

    /// The streams, tables and views that its query names.
    pub fn reads(&self) -> Vec<String> {
        relations_in(&self.statement)
    }

    pub(crate) fn calls(&self, function: &str) -> bool {
        self.has_part(|part| matches!(&part.kind, ExprKind::Call { name, .. } | ExprKind::Over { name, .. } if name.name == function))
    }

    pub(crate) fn has_part(&self, holds: impl FnMut(&Expr) -> bool) -> bool {
        let Ok(statement) = parse_statement(&self.statement) else { return false };
        let mut parts = statement
            .query()
            .into_iter()
            .flat_map(Query::descendants)
            .flat_map(Query::expressions)
            .flat_map(Expr::descendants);
        parts.any(holds)
    }

    fn depth(&self, catalog: &Catalog) -> usize {
        1 + self
            .reads()
            .iter()
            .filter_map(|name| catalog.find_view(name))
            .map(|view| view.depth(catalog))
            .max()
            .unwrap_or(0)
    }
}

impl crate::PersistentQuery {
    /// The streams, tables and views that its statement names. Its plan has no trace of the views.
    pub fn reads(&self) -> Vec<String> {
        relations_in(&self.statement)
    }
}

fn relations_in(statement: &str) -> Vec<String> {
    parse_statement(statement).ok().and_then(|statement| Some(statement.query()?.free_names())).unwrap_or_default()
}

/// The views that read any of `names`, directly or through other views.
pub(super) fn views_over(catalog: &Catalog, names: &[String]) -> Vec<String> {
    let (mut left, mut found) = (Vec::from_iter(catalog.views().map(|view| (&view.name, view.reads()))), Vec::new());
    while let Some(next) =
        left.iter().position(|(_, reads)| reads.iter().any(|read| names.contains(read) || found.contains(read)))
    {
        found.push(left.remove(next).0.clone());
    }
    found
}

pub(crate) fn create_view(
    planner: &Planner,
    name: &Ident,
    query: &Query,
    or_replace: bool,
    if_not_exists: bool,
) -> Result<Outcome> {
    let refuse = |message: String| Error::at(name.span, message);
    if let Some(source) = planner.catalog.find_source(&name.name) {
        return Err(refuse(format!("a {} named {} exists already", source.kind.noun(), name.name)));
    }
    let plain = Statement::CreateView {
        name: name.clone(),
        or_replace: false,
        if_not_exists: false,
        query: Box::new(query.clone()),
    };
    let view = View { name: name.name.clone(), statement: plain.to_string() };
    match planner.catalog.find_view(&name.name) {
        Some(old) if if_not_exists || (or_replace && **old == view) => {
            return Ok(Outcome::new(format!("Nothing to do: the view {} exists already", name.name), []));
        }
        Some(_) if or_replace => check_is_unused(planner.catalog, name, "replaced")?,
        Some(_) => {
            return Err(refuse(format!("a view named {} exists already", name.name)).hint("use CREATE OR REPLACE"));
        }
        None => {}
    }
    if view.reads().contains(&name.name) {
        return Err(refuse(format!("{} cannot be defined by a query that reads it", name.name)));
    }
    if view.depth(planner.catalog) > MAX_DEPTH {
        return Err(refuse(format!("views can be at most {MAX_DEPTH} deep")));
    }
    // It must suit a pull query or a push query, and may not suit both.
    match query.emit {
        Some(_) => drop(planner.push(query)?),
        None => planner
            .pull(query, PullRules::ALL)
            .map(drop)
            .or_else(|error| planner.push(query).map(drop).map_err(|_| error))?,
    }
    Ok(Outcome::new(format!("View {} was created.", name.name), [Change::PutView(Arc::new(view))]))
}

pub(crate) fn drop_view(planner: &Planner, view: &Ident, if_exists: bool) -> Result<Outcome> {
    let Ident { name, span } = view;
    match planner.catalog.find_view(name) {
        Some(_) => check_is_unused(planner.catalog, view, "dropped")
            .map(|()| Outcome::new(format!("View {name} was dropped."), [Change::RemoveView(name.clone())])),
        None if if_exists => Ok(Outcome::new(format!("View {name} does not exist."), [])),
        None => Err(Error::at(*span, format!("there is no view named {name}"))
            .suggest_identifier(name, planner.catalog.views().map(|view| view.name.as_str()))),
    }
}

/// The statements of queries and of other views must go on meaning what they did.
fn check_is_unused(catalog: &Catalog, Ident { name, span }: &Ident, done: &str) -> Result<()> {
    let queries = catalog
        .all_versions()
        .filter(|query| query.reads().contains(name))
        .map(|query| format!("the query {}", query.id));
    let views =
        catalog.views().filter(|view| view.reads().contains(name)).map(|view| format!("the view {}", view.name));
    match &Vec::from_iter(queries.chain(views))[..] {
        [] => Ok(()),
        users => Err(Error::at(*span, format!("{name} cannot be {done} while it is used by {}", users.join(", ")))
            .hint("TERMINATE or DROP them first")),
    }
}
