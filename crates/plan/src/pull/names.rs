//! The names that a part of a compound pull can use, and the columns that they stand for.

use freshet_sql::{Error, Expr, ExprKind, Ident, Result};

use super::rewrite;
use crate::select::scope::resolve_names;
use crate::{Planner, StepId};

/// The rows so far, and what a query can call their columns.
#[derive(Clone)]
pub(super) struct Rows {
    pub step: StepId,
    pub names: Names,
}

#[derive(Clone, Default)]
pub(super) struct Names {
    pub all: Vec<Named>,
    /// How many queries this one is a correlated subquery of.
    pub depth: usize,
}

#[derive(Clone)]
pub(super) struct Named {
    /// Empty for a column that `USING` has made of two.
    pub relation: String,
    pub name: String,
    pub value: Expr,
    pub visibility: Visibility,
    /// That of the query whose `FROM` has it. A name means the deepest column that it can.
    pub depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    Listed,
    /// `*` leaves it out.
    Unlisted,
    /// `USING` has merged it, so it is found only under its relation's name.
    Merged,
}

impl Names {
    /// `expr` with the plan's columns for the names in it. Its subqueries stay as they were written.
    pub fn resolve(&self, planner: &Planner, expr: &Expr) -> Result<Expr> {
        let mut expr = expr.clone();
        resolve_names(planner, &mut expr)?;
        rewrite(&mut expr, &mut |part| match &part.kind {
            ExprKind::Column { source, name } => {
                self.find(source.as_ref(), name).map(|named| Some(named.value.clone()))
            }
            _ => Ok(None),
        })?;
        Ok(expr)
    }

    pub fn own(&self) -> impl Iterator<Item = &Named> {
        self.all.iter().filter(|named| named.depth == self.depth)
    }

    /// The columns of the relation with this alias.
    pub fn of(&self, alias: &Ident) -> Result<Vec<&Named>> {
        let found = deepest(self.all.iter().filter(|named| named.relation == alias.name));
        if !found.is_empty() {
            return Ok(found);
        }
        let error = Error::at(alias.span, format!("{} is not a stream, table or alias in this query", alias.name));
        Err(match self.all.iter().any(|named| named.name == alias.name) {
            true => error.hint("use -> to reach a field of a struct"),
            false => error.suggest_identifier(&alias.name, self.all.iter().map(|named| named.relation.as_str())),
        })
    }

    pub fn find(&self, source: Option<&Ident>, Ident { name, span }: &Ident) -> Result<&Named> {
        let unqualified = || Ok(self.all.iter().filter(|named| named.visibility != Visibility::Merged).collect());
        let searched = source.map_or_else(unqualified, |alias| self.of(alias))?;
        match deepest(searched.iter().copied().filter(|named| named.name == *name))[..] {
            [only] => Ok(only),
            [first, second, ..] => Err(Error::at(*span, format!("the column {name} is ambiguous"))
                .hint(format!("write {}.{name} or {}.{name}", first.relation, second.relation))),
            [] => {
                let mut relations = Vec::from_iter(
                    searched.iter().map(|named| named.relation.as_str()).filter(|relation| !relation.is_empty()),
                );
                relations.dedup();
                let subject = match relations[..] {
                    [] => "there is".to_owned(),
                    [only] => format!("{only} has"),
                    _ => relations.join(" and ") + " have",
                };
                Err(Error::at(*span, format!("{subject} no column {name}"))
                    .suggest_identifier(name, searched.iter().map(|named| named.name.as_str())))
            }
        }
    }
}

fn deepest<'n>(all: impl Iterator<Item = &'n Named> + Clone) -> Vec<&'n Named> {
    let depth = all.clone().map(|named| named.depth).max();
    all.filter(|named| Some(named.depth) == depth).collect()
}
