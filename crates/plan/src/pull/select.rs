//! One `SELECT` of a compound pull, clause by clause.

use freshet_expr::{FunctionKind, compile, compile_table_function};
use freshet_sql::{Error, Expr, ExprKind, Ident, Literal, Query, Result, SelectItem, SortKey};
use freshet_types::{Field, SqlType};

use super::names::{Named, Names, Rows, Visibility};
use super::relation::type_for_all;
use super::{Builder, PullStep, With, group, rewrite};
use crate::select::projection::{GeneratedNames, Item};
use crate::select::{aliases, check_size, is_call_of};
use crate::{Operation, StepId};

pub(super) struct Selected {
    pub step: StepId,
    /// The first of that step's. The others were only for sorting.
    pub columns: Vec<Column>,
}

pub(super) struct Column {
    pub name: String,
    pub field: Field,
    /// It is a NULL with no type, which counts as a STRING unless `UNION` gives it another.
    pub is_untyped: bool,
}

/// What is computed from the joined rows.
pub(super) struct Computed {
    /// The `SELECT` list, and then what only `ORDER BY` needs.
    pub items: Vec<Item>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
}

impl Computed {
    pub fn after_having(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.items.iter_mut().map(|item| &mut item.expr).chain(&mut self.qualify)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.items.iter_mut().map(|item| &mut item.expr).chain(&mut self.qualify).chain(&mut self.having)
    }
}

impl Builder<'_> {
    pub(super) fn query(&mut self, query: &Query, with: With, outer: Option<Rows>) -> Result<Selected> {
        let mut selected = self.unpaged(query, with, outer)?;
        if query.limit.is_some() || query.offset.is_some() {
            selected.step =
                self.then(selected.step, PullStep::Page { offset: query.offset.unwrap_or(0), limit: query.limit });
        }
        Ok(selected)
    }

    /// All but `LIMIT` and `OFFSET`.
    pub(super) fn unpaged(&mut self, query: &Query, with: With, outer: Option<Rows>) -> Result<Selected> {
        self.queries_planned += 1;
        check_size(self.queries_planned.max(self.plan.steps.len()), query.span)?;
        let with = &Vec::from_iter(with.iter().copied().chain(&query.with));
        let mut rows = self.joined_rows(query, with, outer)?;
        let window = query.window.as_ref().map(|clause| self.window(clause, &mut rows)).transpose()?;
        let items = self.items(query, &rows)?;
        let (width, resolve) = (items.len(), |expr: &Option<Expr>, first| {
            expr.as_ref().map(|expr| self.resolve_beside(query, &rows.names, expr, first)).transpose()
        });
        let (having, qualify) =
            (resolve(&query.having, aliases::First::Columns)?, resolve(&query.qualify, aliases::First::Aliases)?);
        let mut computed = Computed { items, having, qualify };
        let sorted = query
            .order_by
            .iter()
            .map(|key| self.sorted_item(query, &rows.names, &key.expr, &mut computed.items, width));
        let sorted = sorted.collect::<Result<Vec<_>>>()?;

        if group::is_needed(query, &mut computed) {
            rows = self.group(query, with, rows, window, &mut computed)?;
        } else if let Some(window) = &query.window {
            return Err(Error::at(window.span, "a pull query's WINDOW clause needs an aggregation"));
        }
        computed.having.iter_mut().try_for_each(|having| self.answer_subqueries(&mut rows, having, with))?;
        rows.step = self.filter(rows.step, computed.having.take(), "HAVING")?;
        computed.after_having().try_for_each(|expr| self.answer_subqueries(&mut rows, expr, with))?;
        rows.step = self.explode(rows.step, &mut computed)?;
        computed.after_having().try_for_each(|expr| self.compute_overs(&mut rows, expr))?;
        let step = self.filter(rows.step, computed.qualify, "QUALIFY")?;
        let mut selected = self.project(step, computed.items)?;
        if query.distinct {
            selected.step = self.distinct(selected.step);
        }
        let keys = query.order_by.iter().zip(sorted).map(|(key, position)| SortKey {
            expr: Expr { span: key.expr.span, ..Expr::column(&selected.columns[position].field.name) },
            ..key.clone()
        });
        let wanted = query.limit.map(|limit| limit.saturating_add(query.offset.unwrap_or(0)));
        selected.step = self.sort(selected.step, keys.flat_map(|key| key.with_nulls_last()).collect(), wanted)?;
        selected.columns.truncate(width);
        Ok(selected)
    }

    /// `queries` with `UNION ALL` between, under the first one's names.
    pub(super) fn union(&mut self, queries: &[Query], with: With) -> Result<Selected> {
        let mut branches = queries.iter().map(|query| self.query(query, with, None)).collect::<Result<Vec<_>>>()?;
        let width = branches[0].columns.len();
        if branches.len() == 1 {
            return Ok(branches.remove(0));
        }
        if let Some((query, branch)) = queries.iter().zip(&branches).find(|(_, branch)| branch.columns.len() != width) {
            let message = format!("UNION begins with {width} columns, and this query has {}", branch.columns.len());
            return Err(Error::at(query.span, message));
        }
        let mut columns = Vec::new();
        for (position, Column { name, .. }) in branches[0].columns.iter().enumerate() {
            let types = branches
                .iter()
                .map(|branch| &branch.columns[position])
                .map(|column| (!column.is_untyped).then_some(&column.field.ty));
            let ty = type_for_all(types).map_err(|problem| {
                Error::at(queries[0].span, format!("the column {name} of UNION {problem}"))
                    .hint("CAST them to one type")
            })?;
            columns.push(Column { name: name.clone(), field: self.new_column(name, ty), is_untyped: false });
        }
        let fields = Vec::from_iter(columns.iter().map(|column| column.field.clone()));
        let ends = Vec::from_iter(branches.iter().map(|branch| {
            let value = |own: &Column| {
                if own.is_untyped { Expr::literal(Literal::Null) } else { Expr::column(&own.field.name) }
            };
            let expressions =
                branch.columns.iter().zip(&fields).map(|(own, field)| value(own).cast(&field.ty)).collect();
            self.push(&[branch.step], Operation::Project { expressions }, fields.clone())
        }));
        Ok(Selected { step: self.push(&ends, Operation::Pull(PullStep::Union), fields), columns })
    }

    pub(super) fn distinct(&mut self, input: StepId) -> StepId {
        let key = self.columns(input).iter().map(|field| Expr::column(&field.name)).collect();
        self.then(input, PullStep::Group { key, calls: Vec::new(), limits: Default::default() })
    }

    /// `expr` may name the aliases of the `SELECT` list.
    pub(super) fn resolve_beside(
        &self,
        query: &Query,
        names: &Names,
        expr: &Expr,
        first: aliases::First,
    ) -> Result<Expr> {
        let is_column = |name: &str| names.own().any(|named| named.name == name);
        names.resolve(self.planner, &aliases::spelled_out(self.planner, query, expr, first, &is_column))
    }

    /// Where two relations give a column of one name, each has its relation's alias before it.
    fn items(&self, query: &Query, Rows { step, names }: &Rows) -> Result<Vec<Item>> {
        let mut generated = GeneratedNames::beside_names(names.own().map(|named| named.name.clone()));
        let mut items: Vec<(Item, Option<&str>)> = Vec::new();
        for item in &query.select {
            match item {
                SelectItem::AllColumns { source, except, span } => {
                    let listed = starred(names, source.as_ref(), except)?;
                    items.extend(listed.into_iter().map(|named| {
                        (
                            Item { name: named.name.clone(), expr: Expr { span: *span, ..named.value.clone() } },
                            Some(&*named.relation),
                        )
                    }));
                }
                SelectItem::AllFields { base } => {
                    let base = names.resolve(self.planner, base)?;
                    items.extend(
                        generated.struct_fields(base, self.columns(*step))?.into_iter().map(|item| (item, None)),
                    );
                }
                SelectItem::Expr { expr: written, alias } => {
                    let expr = names.resolve(self.planner, written)?;
                    let (name, relation) = match (alias, &written.kind) {
                        (Some(alias), _) => (alias.name.clone(), None),
                        (None, ExprKind::Column { source, name }) => {
                            (name.name.clone(), Some(&*names.find(source.as_ref(), name)?.relation))
                        }
                        (None, _) => (generated.name_for(written), None),
                    };
                    items.push((Item { name, expr }, relation));
                }
            }
        }
        let mut named: Vec<Item> = Vec::new();
        for (Item { name, expr }, relation) in &items {
            let is_shared = items.iter().any(|(other, of)| other.name == *name && of != relation);
            let name = relation
                .filter(|relation| is_shared && !relation.is_empty())
                .map_or(name.clone(), |relation| format!("{relation}_{name}"));
            if named.iter().any(|earlier| earlier.name == name) {
                return Err(
                    Error::at(expr.span, format!("the result has two columns named {name}")).hint("rename one with AS")
                );
            }
            named.push(Item { name, expr: expr.clone() });
        }
        if named.is_empty() { Err(Error::at(query.span, "this query selects no column")) } else { Ok(named) }
    }

    /// The position among `items` of what `ORDER BY` names. One that the first `width` lack is added.
    fn sorted_item(
        &self,
        query: &Query,
        names: &Names,
        key: &Expr,
        items: &mut Vec<Item>,
        width: usize,
    ) -> Result<usize> {
        match &key.kind {
            ExprKind::Column { source: None, name }
                if let Some(position) = items[..width].iter().position(|item| item.name == name.name) =>
            {
                return Ok(position);
            }
            &ExprKind::Literal(Literal::Int(number)) => {
                let position =
                    usize::try_from(number).ok().filter(|number| (1..=width).contains(number)).map(|number| number - 1);
                return position.ok_or_else(|| Error::at(key.span, format!("the result's columns are 1 to {width}")));
            }
            _ => {}
        }
        let expr = self.resolve_beside(query, names, key, aliases::First::Columns)?;
        match items.iter().position(|item| item.expr == expr) {
            Some(position) => Ok(position),
            None if query.distinct => Err(Error::at(key.span, "SELECT DISTINCT can be sorted only by what it selects")),
            None => {
                items.push(Item { name: "ORDER BY".to_owned(), expr });
                Ok(items.len() - 1)
            }
        }
    }

    fn explode(&mut self, input: StepId, computed: &mut Computed) -> Result<StepId> {
        let (mut calls, mut added) = (Vec::new(), Vec::new());
        for expr in computed.after_having() {
            rewrite(expr, &mut |part| {
                if !is_call_of(part, FunctionKind::Table) {
                    return Ok(None);
                }
                let ty = compile_table_function(part, self.columns(input))?.ty().clone();
                added.push(self.new_column(&part.to_string(), ty));
                calls.push(part.clone());
                Ok(added.last().map(|field| Expr::column(&field.name)))
            })?;
        }
        Ok(if calls.is_empty() {
            input
        } else {
            self.plan.then(input, Operation::Explode { calls }, |shape| shape.columns.extend(added))
        })
    }

    fn project(&mut self, input: StepId, items: Vec<Item>) -> Result<Selected> {
        let (mut columns, mut expressions) = (Vec::new(), Vec::new());
        for Item { name, expr } in items {
            let ty = compile(&expr, self.columns(input))?.ty().cloned();
            columns.push(Column {
                is_untyped: ty.is_none(),
                field: self.new_column(&name, ty.unwrap_or(SqlType::String)),
                name,
            });
            expressions.push(expr);
        }
        let fields = columns.iter().map(|column| column.field.clone()).collect();
        Ok(Selected { step: self.push(&[input], Operation::Project { expressions }, fields), columns })
    }
}

fn starred<'n>(names: &'n Names, relation: Option<&Ident>, except: &[Ident]) -> Result<Vec<&'n Named>> {
    let mut all = match relation {
        Some(alias) => names.of(alias)?,
        None => names.own().filter(|named| named.visibility != Visibility::Merged).collect(),
    };
    all.retain(|named| named.visibility != Visibility::Unlisted);
    aliases::check_excepted(except, &Vec::from_iter(all.iter().map(|named| named.name.as_str())))?;
    all.retain(|named| except.iter().all(|name| name.name != named.name));
    Ok(all)
}
