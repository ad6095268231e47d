//! The `SELECT` list: stars expanded, and every item named as ksqlDB names it.

use std::collections::HashSet;

use freshet_expr::FunctionKind;
use freshet_sql::{Error, Expr, ExprKind, Ident, Query, Result, SelectItem, Span};
use freshet_types::{Field, SqlType};

use super::scope::{Bounds, Relation, Scope, resolve_names};
use super::{aliases, is_call_of, type_of};
use crate::query_plan::column_name;
use crate::{Role, SYSTEM_COLUMNS};

pub(crate) struct Item {
    pub name: String,
    pub expr: Expr,
}

impl Item {
    /// For the column of a stream or table.
    pub fn check_name(&self) -> Result<()> {
        match SYSTEM_COLUMNS.contains(&self.name.as_str()) {
            true => Err(Error::at(self.expr.span, format!("{} is a reserved column name", self.name))
                .hint("give it an alias with AS")),
            false => Ok(()),
        }
    }
}

/// What is computed from the last step before the projection.
pub(super) struct Outputs {
    pub items: Vec<Item>,
    /// Key columns that a stored result gets even when they are not selected.
    pub implied: Vec<Item>,
    pub qualify: Option<Expr>,
    /// One for each `WHEN` of a branching `INSERT`.
    pub conditions: Vec<Expr>,
}

impl Outputs {
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.items.iter_mut().map(|item| &mut item.expr).chain(&mut self.qualify).chain(&mut self.conditions)
    }

    /// Selects the implied key columns that are not selected yet.
    pub fn add_implied(&mut self) {
        for Item { name, expr } in std::mem::take(&mut self.implied) {
            if self.items.iter().all(|item| item.expr != expr) {
                self.items.push(Item { name: GeneratedNames::beside(&self.items).unique(&name), expr });
            }
        }
    }
}

pub(super) struct Projection<'a> {
    pub scope: &'a Scope<'a>,
    /// The result goes to a topic or to another query, so a star leaves the window's bounds out.
    pub is_stored: bool,
    /// The resolved `PARTITION BY` expressions.
    pub new_key: Option<&'a [Expr]>,
    /// The row that the items are computed from.
    pub columns: &'a [Field],
}

impl Projection<'_> {
    pub fn outputs(&self, query: &Query, conditions: &[Expr]) -> Result<Outputs> {
        let bounds = if query.window.is_some() { Bounds::OfResult } else { Bounds::OfSource };
        let items = self.items(query, bounds)?;
        let resolve = |condition: &Expr| {
            let mut condition = condition.clone();
            self.resolve_beside(&items, &mut condition, bounds).map(|()| condition)
        };
        let qualify = query.qualify.as_ref().map(resolve).transpose()?;
        let conditions = conditions.iter().map(resolve).collect::<Result<_>>()?;
        Ok(Outputs { items, implied: Vec::new(), qualify, conditions })
    }

    /// A name in `expr` is an item's, or else a column's. Inside an aggregate or `OVER`, it is the other way round.
    fn resolve_beside(&self, items: &[Item], expr: &mut Expr, bounds: Bounds) -> Result<()> {
        fn resolve(this: &Projection, items: &[Item], expr: &mut Expr, bounds: Bounds, in_call: bool) -> Result<()> {
            let ExprKind::Column { source, name } = &expr.kind else {
                let in_call =
                    in_call || matches!(expr.kind, ExprKind::Over { .. }) || is_call_of(expr, FunctionKind::Aggregate);
                return expr.children_mut().try_for_each(|child| resolve(this, items, child, bounds, in_call));
            };
            let is_column =
                source.is_some() || (in_call && this.scope.relations_with_column(&name.name).next().is_some());
            expr.kind = match items.iter().find(|item| !is_column && item.name == name.name) {
                Some(item) => item.expr.kind.clone(),
                None => this.scope.resolve(expr, bounds)?.kind,
            };
            Ok(())
        }
        resolve_names(self.scope.planner, expr)?;
        resolve(self, items, expr, bounds, false)
    }

    fn items(&self, query: &Query, bounds: Bounds) -> Result<Vec<Item>> {
        let mut names = GeneratedNames::new(self.scope);
        let mut items = Vec::new();
        for item in &query.select {
            match item {
                SelectItem::AllColumns { source, except, span } => {
                    let mut all = self.star(source.as_ref(), *span, &mut names)?;
                    let declared = |item: &Item| self.scope.declared_name(&item.name).unwrap_or(&item.name).to_owned();
                    let listed = Vec::from_iter(all.iter().map(declared));
                    aliases::check_excepted(except, &Vec::from_iter(listed.iter().map(String::as_str)))?;
                    all.retain(|item| except.iter().all(|name| name.name != declared(item)));
                    items.extend(all);
                }
                SelectItem::AllFields { base } => {
                    items.extend(names.struct_fields(self.scope.resolve(base, Bounds::OfSource)?, self.columns)?)
                }
                SelectItem::Expr { expr: written, alias } => {
                    let expr = self.scope.resolve(written, bounds)?;
                    let name = match (alias, column_name(written)) {
                        (Some(alias), _) => checked_alias(alias, &expr)?,
                        (None, Some(name))
                            if self.scope.relations_with_column(name).count() < 2
                                || self.scope.merged(written).is_some() =>
                        {
                            name.to_owned()
                        }
                        (None, _) => names.name_for(&expr),
                    };
                    items.push(Item { name, expr });
                }
            }
        }
        Ok(items)
    }

    fn star(&self, only: Option<&Ident>, span: Span, names: &mut GeneratedNames) -> Result<Vec<Item>> {
        let relations = match only {
            Some(alias) => std::slice::from_ref(self.scope.relation(alias)?),
            None => &self.scope.relations,
        };
        let column = |name: &str| Item { name: name.to_owned(), expr: Expr { span, ..Expr::column(name) } };
        let mut items: Vec<Item> = Vec::new();
        if only.is_none() {
            let new_key = self.new_key.unwrap_or_default().iter();
            items.extend(new_key.map(|expr| Item { name: names.name_for(expr), expr: expr.clone() }));
            items.extend(self.scope.synthetic_key.iter().map(|name| column(name)));
        }
        for name in relations.iter().flat_map(|relation| self.star_columns(relation)) {
            if !items.iter().any(|item| column_name(&item.expr) == Some(name)) {
                items.push(column(name));
            }
        }
        Ok(items)
    }

    /// In ksqlDB's order, which `PARTITION BY` changes: old keys then follow the values and, in a join, `ROWTIME`.
    fn star_columns<'r>(&self, relation: &'r Relation) -> impl Iterator<Item = &'r str> {
        let (keys, values): (Vec<_>, Vec<_>) =
            relation.source.columns.iter().partition(|column| column.role == Role::Key);
        let [keys, values] =
            [keys, values].map(|columns| columns.iter().map(|c| c.field.name.as_str()).collect::<Vec<_>>());
        let (position, bounds) = SYSTEM_COLUMNS[..relation.source.system_column_count()].split_at(3);
        let bounds = if self.is_stored && !self.scope.is_join() { &[] } else { bounds };
        let names = match self.new_key {
            None => [&keys, bounds, &values].concat(),
            Some(_) if self.scope.is_join() => [&values, position, &keys, bounds].concat(),
            Some(_) => [&values, &keys, bounds].concat(),
        };
        names.into_iter().filter_map(|name| relation.planned_name(name))
    }
}

fn checked_alias(alias: &Ident, expr: &Expr) -> Result<String> {
    if SYSTEM_COLUMNS.contains(&alias.name.as_str()) && column_name(expr) != Some(&alias.name) {
        return Err(Error::at(
            alias.span,
            format!("{} is a reserved column name, so it cannot be an alias", alias.name),
        ));
    }
    Ok(alias.name.clone())
}

/// Names for items that have no alias, which clash with no source column and with no earlier such name.
pub(crate) struct GeneratedNames(HashSet<String>);

impl GeneratedNames {
    pub(super) fn new(scope: &Scope) -> GeneratedNames {
        GeneratedNames(scope.relations.iter().flat_map(|r| &r.declared).map(|field| field.name.clone()).collect())
    }

    pub fn beside_names(taken: impl Iterator<Item = String>) -> GeneratedNames {
        GeneratedNames(taken.collect())
    }

    pub fn beside(items: &[Item]) -> GeneratedNames {
        GeneratedNames(items.iter().map(|item| item.name.clone()).chain(SYSTEM_COLUMNS.map(str::to_owned)).collect())
    }

    /// The items of `base->*`, where `base` is resolved.
    pub fn struct_fields(&mut self, base: Expr, columns: &[Field]) -> Result<Vec<Item>> {
        let fields = match type_of(&base, columns)? {
            SqlType::Struct(fields) => fields,
            other => return Err(Error::at(base.span, format!("->* needs a STRUCT, and this is {other}"))),
        };
        let item = |field: Field| {
            let kind = ExprKind::Field { base: Box::new(base.clone()), name: Ident::new(field.name) };
            let expr = Expr { kind, span: base.span };
            Item { name: self.name_for(&expr), expr }
        };
        Ok(fields.into_iter().map(item).collect())
    }

    pub fn name_for(&mut self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Column { name, .. } => name.name.clone(),
            ExprKind::Field { name, .. } => self.unique(&name.name),
            _ => self.unique("KSQL_COL_0"),
        }
    }

    /// `wanted` if it is free, or else its stem with the next free number.
    pub fn unique(&mut self, wanted: &str) -> String {
        let numbered = wanted.rsplit_once('_').and_then(|(stem, number)| Some((stem, number.parse::<u32>().ok()?)));
        let (stem, number) = numbered.unwrap_or((wanted, 0));
        let mut candidates =
            [wanted.to_owned()].into_iter().chain((u64::from(number) + 1..).map(|n| format!("{stem}_{n}")));
        candidates.find(|name| self.0.insert(name.clone())).expect("the numbers do not run out")
    }
}
