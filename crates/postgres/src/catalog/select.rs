//! Rewrites a query and its clauses. The columns of a result are named `C0`, `C1` and so on, since Postgres's names may
//! repeat.

use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier,
};

use super::rewriter::{Rewriter, Scope, name_of, schema_and_name, unsupported};
use super::term::{Term, list};
use crate::error::{Error, Result, code};

/// Postgres's own limit.
const MAX_COLUMNS: usize = 1664;

#[derive(Clone)]
pub(super) struct Rewritten {
    pub sql: String,
    /// Each with the name that Postgres gives it.
    pub columns: Vec<(String, Term)>,
    /// It can have no rows.
    pub is_empty: bool,
}

impl Rewriter<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Rewritten> {
        let (named_before, scopes_before) = (self.named_queries.len(), self.scopes.len());
        let rewritten = self.bounded(|query: &Rewritten| query.sql.len(), |this| this.whole_query(query));
        self.named_queries.truncate(named_before);
        self.scopes.truncate(scopes_before);
        rewritten
    }

    fn whole_query(&mut self, query: &Query) -> Result<Rewritten> {
        if query.fetch.is_some() || query.with.as_ref().is_some_and(|with| with.recursive) {
            return Err(unsupported("FETCH or RECURSIVE"));
        }
        // So that none of these is taken for the outermost query.
        self.scopes.push(Scope::default());
        for named in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut rewritten = self.query(&named.query)?;
            rewritten
                .columns
                .iter_mut()
                .zip(&named.alias.columns)
                .for_each(|((name, _), new)| *name = name_of(&new.name));
            self.named_queries.push((name_of(&named.alias.name), rewritten));
        }
        self.scopes.pop();
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) => &keys[..],
            Some(OrderByKind::All(_)) => return Err(unsupported("ORDER BY ALL")),
            None => &[],
        };
        let mut rewritten = self.body(&query.body, order)?;
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            self.scopes.push(Scope::default());
            for (keyword, count) in [("LIMIT", limit.as_ref()), ("OFFSET", offset.as_ref().map(|it| &it.value))] {
                let Some(count) = count else { continue };
                let number = self.expression(count)?.taken_as(Some(&freshet_types::SqlType::BigInt)).as_number();
                rewritten.sql += &format!(" {keyword} {}", number.ok_or_else(|| unsupported(count))?);
            }
        }
        Ok(rewritten)
    }

    fn body(&mut self, body: &SetExpr, order: &[OrderByExpr]) -> Result<Rewritten> {
        let inner = match body {
            SetExpr::Select(select) => {
                self.scopes.push(Scope::default());
                let rewritten = self.select(select, order);
                self.scopes.pop();
                return rewritten;
            }
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } => {
                let side =
                    |this: &mut Self, side| this.bounded(|it: &Rewritten| it.sql.len(), |this| this.body(side, &[]));
                let (left, right) = (side(self, left)?, side(self, right)?);
                self.union(left, right, *set_quantifier == SetQuantifier::All)
            }
            other => return Err(unsupported(other)),
        };
        let mut sql = format!("SELECT * FROM ({}) AS {}", inner.sql, self.new_alias());
        self.scopes.push(Scope::default());
        sql += &self.order_by(order, &inner.columns)?;
        self.scopes.pop();
        Ok(Rewritten { sql, ..inner })
    }

    fn union(&mut self, left: Rewritten, right: Rewritten, keeps_repeats: bool) -> Rewritten {
        let sides: Vec<_> = [&left, &right].into_iter().filter(|side| !side.is_empty).collect();
        let Some(first) = sides.first() else { return left };
        let parts = Vec::from_iter(sides.iter().map(|side| side.sql.as_str())).join(" UNION ALL ");
        let sql =
            format!("SELECT {} * FROM ({parts}) AS {}", if keeps_repeats { "" } else { "DISTINCT" }, self.new_alias());
        let column = |((name, _), (_, term)): (&(String, Term), &(String, Term))| {
            (name.clone(), Term { constant: None, ..term.clone() })
        };
        Rewritten { sql, columns: left.columns.iter().zip(&first.columns).map(column).collect(), is_empty: false }
    }

    fn select(&mut self, select: &Select, order: &[OrderByExpr]) -> Result<Rewritten> {
        let (GroupByExpr::Expressions(groups, _), None, false) =
            (&select.group_by, &select.into, matches!(select.distinct, Some(Distinct::On(_))))
        else {
            return Err(unsupported("INTO, DISTINCT ON or GROUP BY ALL"));
        };
        let from = self.from(&select.from)?;
        let mut columns = Vec::new();
        for item in &select.projection {
            self.select_item(item, &mut columns)?;
        }
        if columns.is_empty() {
            columns.push(("?column?".to_owned(), Term::null(None)));
        }
        let is_outermost = self.scopes.len() == 1;
        let items = columns.iter().enumerate().map(|(position, (_, term))| {
            format!("{} AS C{position}", if is_outermost { self.shown(term.clone()).sql } else { term.sql.clone() })
        });
        let distinct = if select.distinct == Some(Distinct::Distinct) { "DISTINCT " } else { "" };
        let mut sql = format!("SELECT {distinct}{}", Vec::from_iter(items).join(", "));
        if self.scope().is_empty {
            // The aggregates of no rows make one row, and are constants by now.
            let is_empty = !(self.scope().has_aggregate && groups.is_empty());
            let condition = match &select.having {
                Some(having) if !is_empty => self.filter(having)?,
                _ => Term::flag(!is_empty),
            };
            return Ok(Rewritten { sql: format!("{sql} WHERE {}", condition.sql), columns, is_empty });
        }
        if !from.is_empty() {
            sql += &format!(" FROM {from}");
        }
        if let Some(condition) = &select.selection {
            sql += &format!(" WHERE {}", self.filter(condition)?.sql);
        }
        if !groups.is_empty() {
            let mut key = |key: &Expr| match (self.expression(key), position(key, &columns)?) {
                (Ok(term), _) if term.constant.is_none() => Ok(term),
                (_, Some(position)) => Ok(columns[position].1.clone()),
                (term, None) => term,
            };
            sql += &format!(" GROUP BY {}", list(&groups.iter().map(&mut key).collect::<Result<Vec<_>>>()?));
        }
        if let Some(condition) = &select.having {
            sql += &format!(" HAVING {}", self.filter(condition)?.sql);
        }
        sql += &self.order_by(order, &columns)?;
        Ok(Rewritten { sql, columns, is_empty: false })
    }

    fn select_item(&mut self, item: &SelectItem, columns: &mut Vec<(String, Term)>) -> Result<()> {
        let relation = match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                let name =
                    if let SelectItem::ExprWithAlias { alias, .. } = item { name_of(alias) } else { column_name(expr) };
                // With no rows it is never evaluated, so it may have what Freshet lacks.
                let term = match self.expression(expr) {
                    Err(error) if self.scope().is_empty && error.code != code::TOO_LARGE => Term::null(None),
                    term => term?,
                };
                columns.push((name, term));
                return Ok(());
            }
            SelectItem::Wildcard(_) => None,
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                Some(schema_and_name(name).1)
            }
            other => return Err(unsupported(other)),
        };
        let meant = self.scope().relations.iter().filter(|one| relation.as_ref().is_none_or(|name| *name == one.name));
        columns.extend(meant.flat_map(|one| one.columns.iter().flatten().cloned()));
        match columns.len() > MAX_COLUMNS {
            true => {
                Err(Error::new(code::TOO_LARGE, format!("a query on the catalog has {MAX_COLUMNS} columns at most")))
            }
            false => Ok(()),
        }
    }

    /// With a space in front, or nothing. A key may be one of `columns`, by its name or its number.
    pub fn order_by(&mut self, keys: &[OrderByExpr], columns: &[(String, Term)]) -> Result<String> {
        let mut written = Vec::new();
        for OrderByExpr { expr, options, .. } in keys {
            let key = match position(expr, columns)? {
                Some(position) => format!("C{position}"),
                None => match self.expression(expr)? {
                    Term { constant: Some(_), .. } => continue,
                    term => term.sql,
                },
            };
            let descends = options.sort == Some(OrderBySort::Desc);
            let nulls = if options.nulls_first.unwrap_or(descends) { " NULLS FIRST" } else { "" };
            written.push(format!("{key}{}{nulls}", if descends { " DESC" } else { "" }));
        }
        Ok(if written.is_empty() { String::new() } else { format!(" ORDER BY {}", written.join(", ")) })
    }
}

fn position(key: &Expr, columns: &[(String, Term)]) -> Result<Option<usize>> {
    match key {
        Expr::Identifier(name) => Ok(columns.iter().position(|(known, _)| *known == name_of(name))),
        Expr::Value(value) if !columns.is_empty() => match value.to_string().parse::<usize>() {
            Ok(number) if (1..=columns.len()).contains(&number) => Ok(Some(number - 1)),
            Ok(number) => Err(Error::new(code::UNKNOWN_COLUMN, format!("the result has no column {number}"))),
            Err(_) => Ok(None),
        },
        _ => Ok(None),
    }
}

fn column_name(mut expr: &Expr) -> String {
    while let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) | Expr::Collate { expr: inner, .. } = expr {
        expr = inner;
    }
    match expr {
        Expr::Identifier(name) => name_of(name),
        Expr::CompoundIdentifier(parts) => parts.last().map(name_of).unwrap_or_default(),
        Expr::Function(function) => schema_and_name(&function.name).1,
        Expr::Case { .. } => "case".to_owned(),
        Expr::Exists { .. } => "exists".to_owned(),
        _ => "?column?".to_owned(),
    }
}
