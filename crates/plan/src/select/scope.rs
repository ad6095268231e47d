//! The names that a query can use, and the columns that they stand for.

use std::rc::Rc;
use std::sync::Arc;

use freshet_expr::{FunctionKind, function_kind};
use freshet_sql::{CompareOp, Error, Expr, ExprKind, Ident, Join, JoinKind, Query, RelationKind, Result, TypeName};
use freshet_types::{Field, nearest_name};

use super::subquery::{Subquery, unstored_source};
use super::{Context, Purpose, window};
use crate::{Column, Kind, Planner, Role, Source, WINDOWCLOSED, WINDOWEND, WINDOWSTART};

pub(super) struct Scope<'a> {
    pub planner: &'a Planner<'a>,
    pub relations: Vec<Relation>,
    /// The names of a join's key columns, where those are no source's.
    pub synthetic_key: Vec<String>,
    /// The columns that `USING` names, each with what it stands for when no relation is written before it.
    merged: Vec<(String, Expr)>,
}

/// A stream or table in `FROM` or `JOIN`.
pub(super) struct Relation {
    pub alias: String,
    pub source: Arc<Source>,
    pub feed: Feed,
    /// The source's row, under the names that users write.
    pub declared: Vec<Field>,
    /// The same row as the plan names it: in a join, with the alias in front, so that names are unique.
    pub planned: Vec<Field>,
}

/// Where a relation's rows come from.
pub(super) enum Feed {
    Topic,
    /// Of this table.
    Changes(Arc<Source>),
    Subquery(Rc<Subquery>),
    /// The call of a table function on the rows of the relations before it.
    Unnest(Expr),
}

/// What `WINDOWSTART` and `WINDOWEND` mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bounds {
    OfSource,
    OfResult,
}

impl<'a> Scope<'a> {
    pub fn new(context: &Context<'a>, query: &Query) -> Result<Scope<'a>> {
        let mut scope =
            Scope { planner: context.planner, relations: Vec::new(), synthetic_key: Vec::new(), merged: Vec::new() };
        for relation in query.relations() {
            let (source, feed) = match &relation.kind {
                RelationKind::Unnest(array) => scope.unnest(relation, array)?,
                _ => context.find(relation)?,
            };
            let alias = relation.alias.as_ref().unwrap_or(&relation.name);
            if scope.relations.iter().any(|earlier| earlier.alias == alias.name) {
                let error = Error::at(alias.span, format!("{} stands twice in this join", alias.name));
                return Err(error.hint("give each side its own alias"));
            }
            let mut declared =
                if matches!(feed, Feed::Unnest(_)) { source.value_fields() } else { source.row_fields() };
            if context.purpose == Purpose::Pull {
                declared.extend(window::closed_field(context.planner, &source));
            }
            let mut planned = declared.clone();
            for field in planned.iter_mut().filter(|_| !query.joins.is_empty()) {
                field.name = format!("{}_{}", alias.name, field.name);
                while scope.relation_of(&field.name).is_some() {
                    field.name.insert(0, '_');
                }
            }
            scope.relations.push(Relation { alias: alias.name.clone(), source, feed, declared, planned });
        }
        for (position, join) in query.joins.iter().enumerate() {
            for name in &join.using {
                let [left, right] = scope.using(position + 1, name)?;
                let value = match join.kind {
                    JoinKind::Inner | JoinKind::Left => left,
                    JoinKind::Right => right,
                    JoinKind::Full => Expr::call("COALESCE", vec![left, right]),
                };
                scope.merged.push((name.name.clone(), value));
            }
        }
        Ok(scope)
    }

    fn unnest(&self, relation: &freshet_sql::Relation, array: &Expr) -> Result<(Arc<Source>, Feed)> {
        if self.relations.is_empty() {
            return Err(needs_a_source(relation));
        }
        let array = self.resolve(array, Bounds::OfSource)?;
        let call =
            if super::is_call_of(&array, FunctionKind::Table) { array } else { Expr::call("EXPLODE", vec![array]) };
        let columns = Vec::from_iter(self.relations.iter().flat_map(|earlier| earlier.planned.clone()));
        let ty = freshet_expr::compile_table_function(&call, &columns)?.ty().clone();
        if let Some(excess) = relation.columns.get(1) {
            return Err(Error::at(excess.span, "UNNEST gives one column"));
        }
        let field = Field::new(&relation.columns.first().unwrap_or(&relation.name).name, ty);
        let source =
            unstored_source(&relation.name.name, Kind::Stream, vec![Column { field, role: Role::Value }], None);
        Ok((source, Feed::Unnest(call)))
    }

    /// The two columns that `USING (name)` compares when the relation at `position` is joined.
    fn using(&self, position: usize, name: &Ident) -> Result<[Expr; 2]> {
        let first_with_it =
            self.relations[..position].iter().find(|relation| relation.planned_name(&name.name).is_some());
        let column = |relation| {
            self.planned_name(Some(relation), name).map(|planned| Expr { span: name.span, ..Expr::column(planned) })
        };
        Ok([column(first_with_it.unwrap_or(&self.relations[0]))?, column(&self.relations[position])?])
    }

    /// The resolved `ON` or `USING` with which the relation at `position` is joined.
    pub fn join_condition(&self, position: usize, join: &Join) -> Result<Expr> {
        let equality = |name| self.using(position, name).map(|[left, right]| Expr::compare(CompareOp::Eq, left, right));
        super::all_of(join.using.iter().map(equality).collect::<Result<_>>()?)
            .map_or_else(|| self.resolve(&join.on, Bounds::OfSource), Ok)
    }

    pub fn merged(&self, expr: &Expr) -> Option<&Expr> {
        let ExprKind::Column { source: None, name } = &expr.kind else { return None };
        self.merged.iter().rfind(|(merged, _)| *merged == name.name).map(|(_, value)| value)
    }

    /// What its source calls a planned column.
    pub fn declared_name(&self, planned: &str) -> Option<&str> {
        let mut columns = self.relations.iter().flat_map(|relation| relation.planned.iter().zip(&relation.declared));
        columns.find(|(field, _)| field.name == planned).map(|(_, declared)| declared.name.as_str())
    }

    pub fn is_join(&self) -> bool {
        self.relations.len() > 1
    }

    pub fn relation(&self, alias: &Ident) -> Result<&Relation> {
        self.relations.iter().find(|relation| relation.alias == alias.name).ok_or_else(|| {
            let error = Error::at(alias.span, format!("{} is not a stream, table or alias in this query", alias.name));
            match self.relations.iter().find(|relation| relation.source.name == alias.name) {
                Some(renamed) => error.hint(format!("use its alias {}", renamed.alias)),
                None if self.relations_with_column(&alias.name).next().is_some() => {
                    error.hint("use -> to reach a field of a struct")
                }
                None => {
                    error.suggest_identifier(&alias.name, self.relations.iter().map(|relation| relation.alias.as_str()))
                }
            }
        })
    }

    /// The position of the relation that a planned column belongs to.
    pub fn relation_of(&self, planned: &str) -> Option<usize> {
        self.relations.iter().position(|relation| relation.planned.iter().any(|field| field.name == planned))
    }

    pub fn relations_with_column(&self, name: &str) -> impl Iterator<Item = &Relation> {
        self.relations.iter().filter(move |relation| relation.planned_name(name).is_some())
    }

    /// `expr` with each column under its planned name, and each custom type spelled out.
    pub fn resolve(&self, expr: &Expr, bounds: Bounds) -> Result<Expr> {
        let mut expr = expr.clone();
        resolve_names(self.planner, &mut expr)?;
        self.resolve_columns(&mut expr, bounds)?;
        Ok(expr)
    }

    fn resolve_columns(&self, expr: &mut Expr, bounds: Bounds) -> Result<()> {
        if let Some(value) = self.merged(expr) {
            expr.kind = value.kind.clone();
            return Ok(());
        }
        let ExprKind::Column { source, name } = &mut expr.kind else {
            return expr.children_mut().try_for_each(|child| self.resolve_columns(child, bounds));
        };
        let relation = source.take().map(|alias| self.relation(&alias)).transpose()?;
        let is_result_bound = bounds == Bounds::OfResult && [WINDOWSTART, WINDOWEND].contains(&name.name.as_str());
        let is_synthetic_key = relation.is_none() && self.synthetic_key.contains(&name.name);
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
                    WINDOWCLOSED => error.hint("only a pull query has it, on a table that a windowed query has made"),
                    WINDOWSTART | WINDOWEND => error.hint(
                        "window bounds exist in windowed sources, and in the SELECT list of a query with a WINDOW",
                    ),
                    _ => error
                        .suggest_identifier(name, searched.iter().flat_map(|r| &r.declared).map(|f| f.name.as_str())),
                })
            }
        }
    }
}

impl Context<'_> {
    fn find(&self, relation: &freshet_sql::Relation) -> Result<(Arc<Source>, Feed)> {
        let freshet_sql::Relation { name, kind, columns, .. } = relation;
        if let Some(first) = columns.first() {
            return Err(Error::at(first.span, "only a pull query can name a relation's columns here")
                .hint("use AS in its SELECT list"));
        }
        let subquery = match kind {
            RelationKind::Nothing | RelationKind::Values(_) => return Err(needs_a_source(relation)),
            RelationKind::Subquery(branches) => Some(Rc::new(self.subquery(name, branches)?)),
            RelationKind::AllChanges => Some(Rc::new(self.all_changes(name)?)),
            RelationKind::Match(clause) => Some(Rc::new(self.matches(name, clause)?)),
            _ => match self.named.iter().rfind(|named| named.source.name == name.name) {
                Some(named) => Some(named.clone()),
                None => self.view(name)?.map(Rc::new),
            },
        };
        let source = subquery.as_ref().map_or_else(|| self.planner.catalog.source(name), |found| Ok(&found.source))?;
        if *kind != RelationKind::Changes {
            return Ok((source.clone(), subquery.map_or(Feed::Topic, Feed::Subquery)));
        }
        if source.kind == Kind::Stream {
            return Err(Error::at(name.span, format!("CHANGES needs a table, and {} is a stream", name.name)));
        }
        let stream = Arc::new(Source { kind: Kind::Stream, ..Source::clone(source) });
        let feed = match &subquery {
            Some(table) => Feed::Subquery(Rc::new(table.changes(stream.clone()))),
            None => Feed::Changes(source.clone()),
        };
        Ok((stream, feed))
    }
}

fn needs_a_source(relation: &freshet_sql::Relation) -> Error {
    Error::at(relation.name.span, "a query that goes on running must read a stream or table")
        .hint("only a pull query can do without")
}

impl Relation {
    pub fn planned_name(&self, declared: &str) -> Option<&str> {
        let position = self.declared.iter().position(|field| field.name == declared)?;
        Some(&self.planned[position].name)
    }
}

/// Links users' functions, and spells out custom types, so that a stored plan does not depend on those.
pub(crate) fn resolve_names(planner: &Planner, expr: &mut Expr) -> Result<()> {
    planner.catalog.link(expr);
    check_for_misspelt_functions(planner, expr)?;
    resolve_casts(planner, expr)
}

/// The compiler knows only the built-in names, so it could not suggest a user's.
fn check_for_misspelt_functions(planner: &Planner, expr: &Expr) -> Result<()> {
    if let ExprKind::Call { name, .. } = &expr.kind
        && function_kind(name).is_none()
        && let Some(nearest) =
            nearest_name(&name.name, planner.catalog.functions().map(|function| function.name.as_str()))
    {
        return Err(Error::at(name.span, format!("there is no function {}", name.name))
            .hint(format!("did you mean {nearest}?")));
    }
    expr.children().try_for_each(|child| check_for_misspelt_functions(planner, child))
}

fn resolve_casts(planner: &Planner, expr: &mut Expr) -> Result<()> {
    if let ExprKind::Cast { ty, .. } | ExprKind::TryCast { ty, .. } = &mut expr.kind {
        *ty = TypeName::from(&planner.catalog.resolve_type(ty)?);
    }
    expr.children_mut().try_for_each(|child| resolve_casts(planner, child))
}

/// Whether `expr`, which need not be resolved, is a call of an aggregate function.
pub(crate) fn is_aggregate(planner: &Planner, expr: &Expr) -> bool {
    let ExprKind::Call { name, .. } = &expr.kind else { return false };
    let of_user = planner.catalog.find_function(&name.name).map(|function| function.kind);
    of_user.or_else(|| function_kind(name)) == Some(FunctionKind::Aggregate)
}
