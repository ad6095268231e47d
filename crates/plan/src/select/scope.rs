//! The names that a query can use, and the columns that they stand for.

use std::sync::Arc;

use freshet_sql::{Error, Expr, ExprKind, Ident, Query, Result, TypeName};
use freshet_types::Field;

use crate::{Planner, Source, WINDOWEND, WINDOWSTART};

pub(super) struct Scope<'a> {
    planner: &'a Planner<'a>,
    pub relations: Vec<Relation>,
    /// The name of the key of a join whose key is no source's column.
    pub synthetic_key: Option<String>,
}

/// A stream or table in `FROM` or `JOIN`.
pub(super) struct Relation {
    pub alias: String,
    pub source: Arc<Source>,
    /// The source's row, under the names that users write.
    pub declared: Vec<Field>,
    /// The same row as the plan names it: in a join, with the alias in front, so that names are unique.
    pub planned: Vec<Field>,
}

/// What `WINDOWSTART` and `WINDOWEND` mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bounds {
    OfSource,
    OfResult,
}

impl<'a> Scope<'a> {
    pub fn new(planner: &'a Planner<'a>, query: &Query) -> Result<Scope<'a>> {
        let mut scope = Scope { planner, relations: Vec::new(), synthetic_key: None };
        for relation in [&query.from].into_iter().chain(query.joins.iter().map(|join| &join.right)) {
            let source = planner.catalog.source(&relation.name)?.clone();
            let alias = relation.alias.as_ref().unwrap_or(&relation.name);
            if scope.relations.iter().any(|earlier| earlier.alias == alias.name) {
                let error = Error::at(alias.span, format!("{} stands twice in this join", alias.name));
                return Err(error.hint("give each side its own alias"));
            }
            let declared = source.row_fields();
            let mut planned = declared.clone();
            for field in planned.iter_mut().filter(|_| !query.joins.is_empty()) {
                field.name = format!("{}_{}", alias.name, field.name);
                while scope.relation_of(&field.name).is_some() {
                    field.name.insert(0, '_');
                }
            }
            scope.relations.push(Relation { alias: alias.name.clone(), source, declared, planned });
        }
        Ok(scope)
    }

    pub fn is_join(&self) -> bool {
        self.relations.len() > 1
    }

    pub fn relation(&self, alias: &Ident) -> Result<&Relation> {
        self.relations.iter().find(|relation| relation.alias == alias.name).ok_or_else(|| {
            let error = Error::at(alias.span, format!("{} is not a stream, table or alias in this query", alias.name));
            match self.relations.iter().find(|relation| relation.source.name == alias.name) {
                Some(renamed) => error.hint(format!("use its alias {}", renamed.alias)),
                None if self.having(&alias.name).next().is_some() => error.hint("use -> to reach a field of a struct"),
                None => error.suggest(&alias.name, self.relations.iter().map(|relation| relation.alias.as_str())),
            }
        })
    }

    /// The position of the relation that a planned column belongs to.
    pub fn relation_of(&self, planned: &str) -> Option<usize> {
        self.relations.iter().position(|relation| relation.planned.iter().any(|field| field.name == planned))
    }

    /// The relations that have a column with this name.
    pub fn having(&self, name: &str) -> impl Iterator<Item = &Relation> {
        self.relations.iter().filter(move |relation| relation.planned_name(name).is_some())
    }

    /// `expr` with each column under its planned name, and each custom type spelled out.
    pub fn resolve(&self, expr: &Expr, bounds: Bounds) -> Result<Expr> {
        let mut expr = expr.clone();
        self.planner.resolve_casts(&mut expr)?;
        self.resolve_columns(&mut expr, bounds)?;
        Ok(expr)
    }

    fn resolve_columns(&self, expr: &mut Expr, bounds: Bounds) -> Result<()> {
        let ExprKind::Column { source, name } = &mut expr.kind else {
            return expr.children_mut().try_for_each(|child| self.resolve_columns(child, bounds));
        };
        let relation = source.take().map(|alias| self.relation(&alias)).transpose()?;
        let is_result_bound = bounds == Bounds::OfResult && [WINDOWSTART, WINDOWEND].contains(&name.name.as_str());
        let is_synthetic_key = relation.is_none() && self.synthetic_key.as_ref() == Some(&name.name);
        if !is_result_bound && !is_synthetic_key {
            name.name = self.planned_name(relation, name)?.to_owned();
        }
        Ok(())
    }

    fn planned_name<'s>(&'s self, relation: Option<&'s Relation>, Ident { name, span }: &Ident) -> Result<&'s str> {
        let searched = relation.map_or(&self.relations[..], std::slice::from_ref);
        let found: Vec<_> = searched.iter().filter_map(|r| Some((r, r.planned_name(name)?))).collect();
        match found[..] {
            [(_, planned)] => Ok(planned),
            [(first, _), (second, _), ..] => Err(Error::at(*span, format!("the column {name} is ambiguous"))
                .hint(format!("write {}.{name} or {}.{name}", first.alias, second.alias))),
            [] => {
                let sources: Vec<&str> = searched.iter().map(|relation| relation.source.name.as_str()).collect();
                let verb = if sources.len() == 1 { "has" } else { "have" };
                let error = Error::at(*span, format!("{} {verb} no column {name}", sources.join(" and ")));
                Err(match name.as_str() {
                    WINDOWSTART | WINDOWEND => error.hint(
                        "window bounds exist in windowed sources, and in the SELECT list of a query with a WINDOW",
                    ),
                    _ => error.suggest(name, searched.iter().flat_map(|r| &r.declared).map(|f| f.name.as_str())),
                })
            }
        }
    }
}

impl Relation {
    pub fn planned_name(&self, declared: &str) -> Option<&str> {
        let position = self.declared.iter().position(|field| field.name == declared)?;
        Some(&self.planned[position].name)
    }
}

impl Planner<'_> {
    /// Spells out custom types, so that a stored plan does not depend on them.
    pub(crate) fn resolve_casts(&self, expr: &mut Expr) -> Result<()> {
        if let ExprKind::Cast { ty, .. } = &mut expr.kind {
            *ty = TypeName::from(&self.resolve_type(ty)?);
        }
        expr.children_mut().try_for_each(|child| self.resolve_casts(child))
    }
}
