//! Rewrites `FROM`. A relation that can have no rows is left out, with all that depends on it.

use freshet_types::SqlType;
use sqlparser::ast::{Expr, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableWithJoins};

use super::functions::plain_argument;
use super::rewriter::{Relation, Rewriter, name_of, schema_and_name, unsupported};
use super::select::Rewritten;
use super::term::{Constant, Term};
use crate::error::{Error, Result, code};

const MAX_SERIES: i64 = 1000;

type Columns = Vec<(String, Term)>;

enum Factor {
    Empty,
    /// A function's one row, whose columns need no relation.
    Inlined,
    Sql(String),
}

impl Rewriter<'_> {
    /// Fills the scope, and returns what follows `FROM`. That is nothing if there is one row with no columns.
    pub fn from(&mut self, items: &[TableWithJoins]) -> Result<String> {
        let mut sql = String::new();
        for item in items {
            self.join(&item.relation, "JOIN", &JoinConstraint::None, &mut sql)?;
            for join in &item.joins {
                let (keyword, constraint) = match &join.join_operator {
                    JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => ("JOIN", on),
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ("LEFT JOIN", on),
                    _ => return Err(unsupported("a join that is neither inner nor left")),
                };
                self.join(&join.relation, keyword, constraint, &mut sql)?;
            }
        }
        Ok(sql)
    }

    fn join(
        &mut self,
        right: &TableFactor,
        keyword: &str,
        constraint: &JoinConstraint,
        sql: &mut String,
    ) -> Result<()> {
        let (factor, relation) = self.factor(right)?;
        self.scope().relations.push(relation);
        let condition = match factor {
            Factor::Empty => Term::flag(false),
            _ if self.scope().is_empty => Term::flag(false),
            _ => self.join_condition(constraint)?,
        };
        let (scope, is_outer) = (self.scope(), keyword != "JOIN");
        let is_always = condition.constant == Some(Constant::Flag(true));
        match factor {
            _ if condition.never_holds() && is_outer => {
                scope.relations.iter_mut().next_back().into_iter().for_each(Relation::make_null)
            }
            _ if condition.never_holds() => {
                scope.is_empty = true;
                scope.relations.iter_mut().for_each(Relation::make_null);
            }
            Factor::Inlined if is_always => {}
            Factor::Sql(right) if sql.is_empty() && is_always && !is_outer => *sql = right,
            Factor::Sql(right) if !sql.is_empty() && is_always && !is_outer => *sql += &format!(" CROSS JOIN {right}"),
            Factor::Sql(right) if !sql.is_empty() => *sql += &format!(" {keyword} {right} ON {}", condition.sql),
            _ => return Err(unsupported("a condition in a join with a function")),
        }
        Ok(())
    }

    fn join_condition(&mut self, constraint: &JoinConstraint) -> Result<Term> {
        let names = match constraint {
            JoinConstraint::On(condition) => return self.filter(condition),
            JoinConstraint::None => return Ok(Term::flag(true)),
            JoinConstraint::Using(names) => names,
            _ => return Err(unsupported("this kind of join")),
        };
        let (right, left) = self.scope().relations.split_last().expect("the right side was just added");
        let equal = |name| {
            let (_, name) = schema_and_name(name);
            let pair = left.iter().find_map(|one| one.column(&name)).zip(right.column(&name));
            let missing = || Error::new(code::UNKNOWN_COLUMN, format!("a side of the join has no column {name}"));
            pair.map(|(left, right)| format!("{} = {}", left.sql, right.sql)).ok_or_else(missing)
        };
        Ok(Term::condition(names.iter().map(equal).collect::<Result<Vec<_>>>()?.join(" AND ")))
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<(Factor, Relation)> {
        let (factor, mut relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let (schema, name) = schema_and_name(name);
                let (factor, columns) = self.named(schema.as_deref(), &name)?;
                (factor, Relation { name, columns }, alias)
            }
            TableFactor::Table { name, alias, args: Some(given), with_ordinality: false, .. } => {
                let arguments = given.args.iter().map(plain_argument).collect::<Result<Vec<_>>>()?;
                return self.function_rows(&schema_and_name(name).1, &arguments, alias);
            }
            TableFactor::UNNEST { alias, array_exprs, with_ordinality: false, .. } => {
                return self.function_rows("unnest", &Vec::from_iter(array_exprs), alias);
            }
            TableFactor::Derived { lateral: false, subquery, alias, .. } => {
                let query = self.query(subquery)?;
                let (factor, columns) = self.derived(query);
                (factor, Relation { name: String::new(), columns }, alias)
            }
            other => return Err(unsupported(other)),
        };
        rename(&mut relation, alias);
        Ok((factor, relation))
    }

    fn named(&mut self, schema: Option<&str>, name: &str) -> Result<(Factor, Option<Columns>)> {
        if let Some((_, query)) = self.named_queries.iter().rfind(|(known, _)| schema.is_none() && known == name) {
            let query = query.clone();
            return self.bounded(
                |(factor, _)| if let Factor::Sql(sql) = factor { sql.len() } else { 0 },
                |this| Ok(this.derived(query)),
            );
        }
        let own_name = format!("{}.{name}", schema.unwrap_or("pg_catalog"));
        if !self.tables.contains_key(&own_name) {
            let unknown = || Error::new(code::UNKNOWN_TABLE, format!("Freshet's catalog has no table {name}"));
            self.tables.insert(own_name.clone(), self.snapshot.table(schema, name).ok_or_else(unknown)?);
        }
        let (alias, table) = (self.new_alias(), &self.tables[&own_name]);
        if table.columns.is_empty() {
            return Ok((Factor::Empty, None));
        }
        let columns = table.columns.iter().map(|(name, ty, _)| {
            let stored = |ty| Term::new(format!("{alias}.`{name}`"), Some(ty));
            (name.to_string(), ty.clone().map_or(Term::null(None), stored))
        });
        Ok((Factor::Sql(format!("`{own_name}` AS {alias}")), Some(columns.collect())))
    }

    fn derived(&mut self, query: Rewritten) -> (Factor, Option<Columns>) {
        let alias = self.new_alias();
        let columns = query.columns.iter().enumerate().map(|(position, (name, term))| {
            let stored = || Term { sql: format!("{alias}.C{position}"), constant: None, ..term.clone() };
            (name.clone(), if query.is_empty || term.is_null() { Term::null(term.ty.clone()) } else { stored() })
        });
        let factor = if query.is_empty { Factor::Empty } else { Factor::Sql(format!("({}) AS {alias}", query.sql)) };
        (factor, Some(columns.collect()))
    }

    /// Its one column is named as its relation is.
    fn function_rows(
        &mut self,
        name: &str,
        arguments: &[&Expr],
        alias: &Option<TableAlias>,
    ) -> Result<(Factor, Relation)> {
        let arguments = arguments.iter().map(|argument| self.expression(argument)).collect::<Result<Vec<_>>>()?;
        let numbers: Option<Vec<_>> = arguments.iter().map(Term::as_number).collect();
        let items = match (name, &arguments[..], numbers.as_deref()) {
            ("generate_series" | "unnest", ..) if arguments.iter().any(Term::is_null) => Some(Vec::new()),
            ("generate_series", _, Some(&[first, last])) if last.saturating_sub(first) < MAX_SERIES => {
                Some((first..=last).map(Constant::Number).collect())
            }
            ("unnest", [array], _) if array.as_list().is_some() => array.as_list().map(<[_]>::to_vec),
            ("generate_series" | "unnest", ..) => return Err(unsupported(format_args!("{name} of these values"))),
            _ => None,
        };
        let (factor, column) = match items {
            None => (Factor::Inlined, self.function(name, arguments)?),
            Some(items) if items.is_empty() => (Factor::Empty, Term::null(None)),
            Some(items) => {
                let (alias, array) = (self.new_alias(), Term::of(Constant::List(items)));
                let ty = if let Some(SqlType::Array(element)) = array.ty { Some(*element) } else { None };
                (Factor::Sql(format!("UNNEST({}) AS {alias} (C0)", array.sql)), Term::new(format!("{alias}.C0"), ty))
            }
        };
        let name = alias.as_ref().map_or(name.to_owned(), |alias| name_of(&alias.name));
        let mut relation = Relation { columns: Some(vec![(name.clone(), column)]), name };
        rename(&mut relation, alias);
        Ok((factor, relation))
    }
}

fn rename(relation: &mut Relation, alias: &Option<TableAlias>) {
    let Some(alias) = alias else { return };
    relation.name = name_of(&alias.name);
    relation.columns.iter_mut().flatten().zip(&alias.columns).for_each(|((name, _), new)| *name = name_of(&new.name));
}
