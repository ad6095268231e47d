//! What the rewriting of one query keeps: the names in scope, and the tables that the engine must be given.

use std::collections::BTreeMap;

use sqlparser::ast::{Ident, ObjectName};

use super::select::Rewritten;
use super::snapshot::Snapshot;
use super::tables::Table;
use super::term::Term;
use crate::error::{Error, Result, code};
use crate::statement::Argument;

/// Of expressions and of queries. The parser's own limit does not count a chain such as `a + b + ...`.
const MAX_DEPTH: usize = 100;
/// A function may repeat its argument, and a `WITH` query may be named many times, so the text can grow exponentially.
const MAX_STEPS: usize = 100_000;

pub(super) struct Rewriter<'r> {
    pub snapshot: &'r Snapshot<'r>,
    pub arguments: &'r [Argument],
    /// The relations of each query around this point, the innermost last.
    pub scopes: Vec<Scope>,
    pub named_queries: Vec<(String, Rewritten)>,
    /// By the name that the engine knows them by.
    pub tables: BTreeMap<String, Table>,
    max_bytes: usize,
    aliases: usize,
    depth: usize,
    steps: usize,
}

#[derive(Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    /// An inner join has a side with no rows.
    pub is_empty: bool,
    pub has_aggregate: bool,
}

pub(super) struct Relation {
    pub name: String,
    /// `None` for a table that is always empty, of which any column is NULL.
    pub columns: Option<Vec<(String, Term)>>,
}

impl<'r> Rewriter<'r> {
    pub fn new(snapshot: &'r Snapshot<'r>, arguments: &'r [Argument], max_bytes: usize) -> Rewriter<'r> {
        let (scopes, named_queries, tables) = Default::default();
        Rewriter { snapshot, arguments, scopes, named_queries, tables, max_bytes, aliases: 0, depth: 0, steps: 0 }
    }

    /// Rewrites a part within the bounds on depth and size. `size` is that of its result.
    pub fn bounded<T>(&mut self, size: fn(&T) -> usize, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = if self.depth > MAX_DEPTH || self.steps > MAX_STEPS { Err(too_complex()) } else { part(self) };
        self.depth -= 1;
        // Large parts count as many steps, since each is held until its parent is whole.
        self.steps += result.as_ref().map_or(0, size) / 1024;
        result.and_then(|result| if size(&result) > self.max_bytes { Err(too_complex()) } else { Ok(result) })
    }

    /// No two relations have the same, so no name of a subquery hides one outside it.
    pub fn new_alias(&mut self) -> String {
        self.aliases += 1;
        format!("R{}", self.aliases)
    }

    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("an expression is within a query")
    }

    /// `parts` are a column's name, perhaps after its relation's, and that after its schema's.
    pub fn column(&self, parts: &[Ident]) -> Result<Term> {
        let mut names = parts.iter().rev().map(name_of);
        let (column, relation) = (names.next().unwrap_or_default(), names.next());
        for scope in self.scopes.iter().rev() {
            let meant = scope.relations.iter().filter(|one| relation.as_ref().is_none_or(|name| *name == one.name));
            let mut found = meant.clone().filter_map(|one| one.column(&column));
            if let Some(term) = found.next() {
                return Ok(term.clone());
            }
            if meant.clone().any(|one| one.columns.is_none()) {
                return Ok(Term::null(None));
            }
        }
        Err(Error::new(code::UNKNOWN_COLUMN, format!("Freshet's catalog has no column {column} here")))
    }
}

impl Relation {
    pub fn column(&self, name: &str) -> Option<&Term> {
        self.columns.iter().flatten().find(|(known, _)| known == name).map(|(_, term)| term)
    }

    /// As the side of an outer join that nothing matches.
    pub fn make_null(&mut self) {
        self.columns.iter_mut().flatten().for_each(|(_, term)| *term = Term::null(term.ty.clone()));
    }
}

pub(super) fn name_of(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_lowercase() }
}

/// The schema, if one is given, and the name.
pub(super) fn schema_and_name(name: &ObjectName) -> (Option<String>, String) {
    let mut parts = name.0.iter().rev().filter_map(|part| part.as_ident()).map(name_of);
    let name = parts.next().unwrap_or_default();
    (parts.next(), name)
}

pub(super) fn too_complex() -> Error {
    Error::new(code::TOO_LARGE, "this query on the catalog is too complex")
}

pub(super) fn unsupported(what: impl std::fmt::Display) -> Error {
    let what: String = what.to_string().chars().take(80).collect();
    Error::unsupported(format!("a query on the catalog cannot have {what}"))
}
