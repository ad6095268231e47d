//! The `SELECT` list: stars expanded, and every item named as ksqlDB names it.

use std::collections::HashSet;

use freshet_sql::{Error, Expr, ExprKind, Ident, Query, Result, SelectItem, Span};
use freshet_types::{Field, SqlType};

use super::scope::{Bounds, Relation, Scope};
use super::{Purpose, type_of};
use crate::query_plan::column_name;
use crate::{Role, SYSTEM_COLUMNS};

pub(super) struct Item {
    pub name: String,
    pub expr: Expr,
}

pub(super) struct Projection<'a> {
    pub scope: &'a Scope<'a>,
    pub purpose: Purpose,
    /// The resolved `PARTITION BY` expressions.
    pub new_key: Option<&'a [Expr]>,
    /// The row that the items are computed from.
    pub columns: &'a [Field],
}

impl Projection<'_> {
    pub fn items(&self, query: &Query) -> Result<Vec<Item>> {
        let bounds = if query.window.is_some() { Bounds::OfResult } else { Bounds::OfSource };
        let mut names = GeneratedNames::new(self.scope);
        let mut items = Vec::new();
        for item in &query.select {
            match item {
                SelectItem::AllColumns { source, span } => {
                    items.extend(self.star(source.as_ref(), *span, &mut names)?)
                }
                SelectItem::AllFields { base } => items.extend(self.struct_fields(base, &mut names)?),
                SelectItem::Expr { expr: written, alias } => {
                    let expr = self.scope.resolve(written, bounds)?;
                    let name = match (alias, column_name(written)) {
                        (Some(alias), _) => checked_alias(alias, &expr)?,
                        (None, Some(name)) if self.scope.having(name).count() < 2 => name.to_owned(),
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
            items.extend(self.scope.synthetic_key.as_deref().map(column));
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
        let bounds = if self.purpose == Purpose::Persistent && !self.scope.is_join() { &[] } else { bounds };
        let names = match self.new_key {
            None => [&keys, bounds, &values].concat(),
            Some(_) if self.scope.is_join() => [&values, position, &keys, bounds].concat(),
            Some(_) => [&values, &keys, bounds].concat(),
        };
        names.into_iter().filter_map(|name| relation.planned_name(name))
    }

    fn struct_fields(&self, base: &Expr, names: &mut GeneratedNames) -> Result<Vec<Item>> {
        let base = self.scope.resolve(base, Bounds::OfSource)?;
        let fields = match type_of(&base, self.columns)? {
            SqlType::Struct(fields) => fields,
            other => return Err(Error::at(base.span, format!("->* needs a STRUCT, and this is {other}"))),
        };
        let item = |field: Field| {
            let kind = ExprKind::Field { base: Box::new(base.clone()), name: Ident::new(field.name) };
            let expr = Expr { kind, span: base.span };
            Item { name: names.name_for(&expr), expr }
        };
        Ok(fields.into_iter().map(item).collect())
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
pub(super) struct GeneratedNames(HashSet<String>);

impl GeneratedNames {
    pub fn new(scope: &Scope) -> GeneratedNames {
        GeneratedNames(scope.relations.iter().flat_map(|r| &r.declared).map(|field| field.name.clone()).collect())
    }

    fn name_for(&mut self, expr: &Expr) -> String {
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
