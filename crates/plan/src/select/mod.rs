//! From a `SELECT` to steps, in the order that rows pass them: read, join, `WHERE`, `DEDUPLICATE BY`, `PARTITION BY`,
//! table functions, `GROUP BY`, `HAVING`, `OVER`, `QUALIFY`, and last the `SELECT` list.

mod aggregate;
pub(crate) mod aliases;
mod changes;
mod clauses;
mod join;
mod join_condition;
mod membership;
mod output;
mod pattern;
pub(crate) mod projection;
mod ranking;
pub(crate) mod running;
pub(crate) mod scope;
mod subquery;
pub(crate) mod window;

use std::collections::BTreeSet;
use std::rc::Rc;

use freshet_expr::{FunctionKind, function_kind};
use freshet_sql::{Error, Expr, ExprKind, Literal, Query, Result, Span};
use freshet_types::{Field, SqlType};

pub(crate) use self::aggregate::check_functions_exist;
pub(crate) use self::join::MAX_JOINS;
pub(crate) use self::output::{Persistent, Storage};
use self::projection::{Outputs, Projection};
use self::scope::{Bounds, Feed, Scope};
use self::subquery::Subquery;
use crate::query_plan::column_name;
use crate::statement::topic;
use crate::{FilterHistory, Kind, Operation, Planner, QueryPlan, Shape, Start, StepId};

/// Each use of a `WITH` query copies its steps, so a short statement could otherwise make a plan of any size.
const MAX_STEPS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Persistent,
    Push,
    /// Its rows are the present ones, not changes, so nothing needs the row that one replaces.
    Pull,
}

/// What a query takes from the statement around it.
#[derive(Clone)]
struct Context<'a> {
    planner: &'a Planner<'a>,
    purpose: Purpose,
    start: Option<Start>,
    is_nested: bool,
    /// The topics that the statement reads more than once.
    shared_topics: &'a BTreeSet<String>,
    /// What `WITH` has named so far.
    named: Vec<Rc<Subquery>>,
}

/// A plan being built.
struct Select<'a> {
    context: Context<'a>,
    query: &'a Query,
    scope: Scope<'a>,
    plan: QueryPlan,
}

/// The rows so far, and what is known of their key.
struct Rows {
    step: StepId,
    /// For each key column, the expressions that may stand for it in the `SELECT` list, best first.
    key_names: Vec<Vec<Expr>>,
    spread: Spread,
}

/// Which rows are sure to be on one partition.
#[derive(Clone, PartialEq)]
enum Spread {
    ByKey,
    By(Vec<Expr>),
    Unknown,
}

impl Planner<'_> {
    pub(crate) fn persistent_select(&self, query: &Query, storage: Storage) -> Result<Persistent> {
        let plan = |select: Select| output::for_storage(select, storage);
        let mut result = self.select(query, Purpose::Persistent, self.defaults.start, plan, |result| &result.plan)?;
        result.plan.check_placement();
        self.defaults.start_at.into_iter().for_each(|at| result.plan.start_at(at));
        Ok(result)
    }

    /// Plans a `SELECT ... EMIT CHANGES`.
    pub fn push(&self, query: &Query) -> Result<QueryPlan> {
        let mut plan = self.select(query, Purpose::Push, self.defaults.start, output::for_client, |plan| plan)?;
        self.defaults.start_at.into_iter().for_each(|at| plan.start_at(at));
        Ok(plan)
    }

    pub(crate) fn pull_select(&self, query: &Query, start: Start) -> Result<QueryPlan> {
        self.select(query, Purpose::Pull, Some(start), output::for_client, |plan| plan)
    }

    /// Only a whole plan shows which topics it reads twice, so such a query is planned again.
    fn select<T>(
        &self,
        query: &Query,
        purpose: Purpose,
        start: Option<Start>,
        finish: impl Fn(Select) -> Result<T>,
        plan_of: fn(&T) -> &QueryPlan,
    ) -> Result<T> {
        let attempt = |shared_topics: &BTreeSet<String>| {
            let context = Context { planner: self, purpose, start, is_nested: false, shared_topics, named: Vec::new() };
            finish(Select::new(context, query)?)
        };
        let (first, mut seen) = (attempt(&BTreeSet::new())?, BTreeSet::new());
        let read_again = plan_of(&first).steps.iter().filter_map(|step| match &step.operation {
            Operation::Read { source, .. } if !seen.insert(&source.topic) => Some(source.topic.clone()),
            _ => None,
        });
        let shared_topics: BTreeSet<String> = read_again.collect();
        if shared_topics.is_empty() { Ok(first) } else { attempt(&shared_topics) }
    }
}

impl<'a> Select<'a> {
    fn new(mut context: Context<'a>, query: &'a Query) -> Result<Select<'a>> {
        context.name_queries(&query.with)?;
        let select = Select { scope: Scope::new(&context, query)?, context, query, plan: QueryPlan::default() };
        clauses::check_clauses(&select)?;
        Ok(select)
    }

    /// Every step before the projection, and what to compute from the last of them. `conditions` are a branch's.
    fn up_to_projection(&mut self, conditions: &[Expr]) -> Result<(Rows, Outputs)> {
        let mut rows = join::join_all(self)?;
        let (query, Context { purpose, is_nested, .. }) = (self.query, &self.context);
        let can_be_pulled = *purpose == Purpose::Persistent && !is_nested;
        let needs_previous_rows = query.filter.is_some() || query.qualify.is_some() || clauses::aggregates(self);
        let keeps_rows = can_be_pulled || (*purpose != Purpose::Pull && needs_previous_rows);
        let is_stored = *purpose == Purpose::Persistent || *is_nested;
        let ranks_final_rows = clauses::ranks(self) && !clauses::aggregates(self) && self.plan.is_final(rows.step);
        if self.plan.shape(rows.step).kind == Kind::Table && keeps_rows && !ranks_final_rows {
            rows.step = self.plan.materialize(rows.step);
        }
        if let Some(condition) = &query.filter {
            let mut condition = self.scope.resolve(condition, Bounds::OfSource)?;
            membership::join_subqueries(self, &mut rows, &mut condition)?;
            rows.step = self.filter(rows.step, condition, "WHERE")?;
        }
        running::deduplicate(self, &mut rows)?;
        let new_key = self.partition_by(&mut rows)?;
        let columns = &self.plan.shape(rows.step).columns;
        let projection = Projection { scope: &self.scope, is_stored, new_key: new_key.as_deref(), columns };
        let mut outputs = projection.outputs(query, conditions)?;
        rows.step = self.explode(rows.step, &mut outputs)?;
        rows = aggregate::group_by(self, rows, &mut outputs)?;
        running::running_values(self, &mut rows, &mut outputs)?;
        rows = ranking::qualify(self, rows, &mut outputs)?;
        running::distinct(self, &mut rows, &outputs)?;
        Ok((rows, outputs))
    }

    fn read(&mut self, position: usize) -> Result<StepId> {
        let (relation, planner) = (&self.scope.relations[position], self.context.planner);
        let shape = |partitions, open_for| Shape {
            open_for,
            ..Shape::of_source(&relation.source, relation.planned.clone(), partitions)
        };
        let source = match &relation.feed {
            Feed::Subquery(subquery) => {
                let result = &subquery.plan.result().output;
                let (shape, step) = (shape(result.partitions, result.open_for), self.plan.splice(&subquery.plan));
                check_size(self.plan.steps.len(), self.query.span)?;
                return Ok(self.plan.push(&[step], Operation::Subquery, shape));
            }
            Feed::Changes(table) => table.clone(),
            Feed::Topic => relation.source.clone(),
            Feed::Unnest(_) => unreachable!("it is never first, and a join explodes it"),
        };
        // A pull query on a table that a query holds reads state, and so does not wait for the broker.
        let reads_state = self.context.purpose == Purpose::Pull
            && source.kind == Kind::Table
            && planner.catalog.creator_of(&source.name).is_some();
        let partitions = if reads_state { 1 } else { topic::topic_size(planner, &source)?.partitions };
        let open_for = planner.catalog.creator_of(&source.name).and_then(|query| query.plan.result().output.open_for);
        let (shape, kind) = (shape(partitions, open_for), source.kind);
        let start =
            self.context.start.unwrap_or(if shape.kind == Kind::Table { Start::Earliest } else { Start::Latest });
        let read = self.plan.push(&[], Operation::Read { source, start }, Shape { kind, ..shape.clone() });
        Ok(if kind == shape.kind { read } else { self.plan.push(&[read], Operation::Changes, shape) })
    }

    fn filter(&mut self, input: StepId, condition: Expr, clause: &str) -> Result<StepId> {
        check_condition(&condition, &self.plan.shape(input).columns, clause)?;
        Ok(self.plan.then(input, Operation::Filter { condition, history: FilterHistory::Unchanged }, |_| {}))
    }

    /// The new key, unless there is no `PARTITION BY` or it names the key that the rows have.
    fn partition_by(&mut self, rows: &mut Rows) -> Result<Option<Vec<Expr>>> {
        let Some(first) = self.query.partition_by.first() else { return Ok(None) };
        if self.plan.shape(rows.step).kind == Kind::Table {
            return Err(Error::at(first.span, "a table cannot be partitioned anew").hint("use GROUP BY"));
        }
        let mut key = self.resolve_key(&self.query.partition_by, "PARTITION BY")?;
        if let Some(null) = key.iter().find(|expr| expr.kind == ExprKind::Literal(Literal::Null)) {
            if key.len() > 1 {
                return Err(Error::at(null.span, "PARTITION BY NULL removes the key, so it must stand alone"));
            }
            key.clear();
        }
        if !self.scope.is_join() && !key.is_empty() && rows.is_keyed_by(&key) {
            return Ok(None);
        }
        *rows = Rows {
            step: self.rekey(rows.step, key.clone())?,
            key_names: key.iter().map(|e| vec![e.clone()]).collect(),
            spread: Spread::Unknown,
        };
        Ok(Some(key))
    }

    /// A name that is no column's may be an alias of the `SELECT` list.
    fn without_aliases(&self, expr: &Expr) -> Expr {
        let is_column = |name: &str| self.scope.relations_with_column(name).next().is_some();
        aliases::spelled_out(self.context.planner, self.query, expr, aliases::First::Columns, &is_column)
    }

    fn resolve_key(&self, written: &[Expr], clause: &str) -> Result<Vec<Expr>> {
        let mut key = Vec::new();
        for expr in written {
            let expr = self.scope.resolve(expr, Bounds::OfSource)?;
            if key.contains(&expr) {
                return Err(Error::at(expr.span, format!("{expr} stands twice in {clause}")));
            }
            key.push(expr);
        }
        Ok(key)
    }

    fn rekey(&mut self, input: StepId, key: Vec<Expr>) -> Result<StepId> {
        let shape = self.plan.shape(input);
        let fields = key_fields(&key, &shape.columns)?;
        let in_old_key = |name: &str| shape.key.iter().any(|field| field.name == name);
        let needs_only_key = |expr: &&Expr| expr.descendants().filter_map(column_name).all(in_old_key);
        let from_key = key.iter().map(|expr| Some(expr).filter(needs_only_key).cloned()).collect();
        Ok(self.plan.then(input, Operation::Rekey { key, from_key }, |shape| {
            shape.window = shape.window.filter(|_| !fields.is_empty());
            shape.key = fields;
        }))
    }

    fn explode(&mut self, input: StepId, outputs: &mut Outputs) -> Result<StepId> {
        let mut calls = Vec::new();
        outputs.expressions_mut().for_each(|expr| extract_calls(expr, FunctionKind::Table, &mut calls));
        let Some(first) = calls.first() else { return Ok(input) };
        let shape = self.plan.shape(input);
        if clauses::aggregates(self) {
            return Err(Error::at(first.span, "a table function cannot be used in an aggregation"));
        }
        if shape.kind == Kind::Table {
            return Err(Error::at(first.span, "a table function needs a stream, and this query reads a table"));
        }
        let result =
            |call| Ok(computed_field(call, freshet_expr::compile_table_function(call, &shape.columns)?.ty().clone()));
        let added = calls.iter().map(result).collect::<Result<Vec<_>>>()?;
        Ok(self.plan.then(input, Operation::Explode { calls }, |shape| shape.columns.extend(added)))
    }
}

impl Rows {
    fn is_keyed_by(&self, key: &[Expr]) -> bool {
        key.len() == self.key_names.len() && key.iter().zip(&self.key_names).all(|(expr, names)| names.contains(expr))
    }

    /// Whether they are spread by their key, and `values` has all of that.
    fn are_spread_by_part_of(&self, values: &[Expr]) -> bool {
        let is_among_values = |names: &Vec<Expr>| names.iter().any(|name| values.contains(name));
        self.spread == Spread::ByKey && !self.key_names.is_empty() && self.key_names.iter().all(is_among_values)
    }

    /// Whether rows that agree on `values` are on one partition.
    fn are_together_by(&self, values: &[Expr]) -> bool {
        match &self.spread {
            Spread::ByKey => !values.is_empty() && self.is_keyed_by(values),
            Spread::By(placed_by) => placed_by == values,
            Spread::Unknown => false,
        }
    }
}

pub(crate) fn check_size(steps: usize, span: Span) -> Result<()> {
    match steps > MAX_STEPS {
        true => Err(Error::at(span, format!("with its subqueries, this query has more than {MAX_STEPS} steps"))
            .hint("make a part of it a stream or table of its own")),
        false => Ok(()),
    }
}

pub(crate) fn check_condition(condition: &Expr, columns: &[Field], clause: &str) -> Result<()> {
    match freshet_expr::compile(condition, columns)?.ty() {
        Some(SqlType::Boolean) => Ok(()),
        other => {
            let ty = other.map_or("NULL".to_owned(), SqlType::to_string);
            Err(Error::at(condition.span, format!("a condition of {clause} must be BOOLEAN, and this is {ty}")))
        }
    }
}

pub(crate) fn all_of(mut terms: Vec<Expr>) -> Option<Expr> {
    if terms.len() > 1 { Some(Expr { span: terms[0].span, kind: ExprKind::And(terms) }) } else { terms.pop() }
}

pub(crate) fn type_of(expr: &Expr, columns: &[Field]) -> Result<SqlType> {
    let untyped = || Error::at(expr.span, "the type of this NULL is unknown").hint("write CAST(NULL AS <type>)");
    freshet_expr::compile(expr, columns)?.ty().cloned().ok_or_else(untyped)
}

/// A column that holds the result of `expr`, and is named after it.
fn computed_field(expr: &Expr, ty: SqlType) -> Field {
    Field::new(computed_name(expr), ty)
}

fn computed_name(expr: &Expr) -> String {
    column_name(expr).map_or_else(|| expr.to_string(), str::to_owned)
}

/// Makes `expr` a reference to the column that holds its result.
fn refer_to_computed(expr: &mut Expr) {
    expr.kind = Expr::column(computed_name(expr)).kind;
}

pub(crate) fn is_call_of(expr: &Expr, kind: FunctionKind) -> bool {
    matches!(&expr.kind, ExprKind::Call { name, .. } if function_kind(name) == Some(kind))
}

/// Moves the outermost calls of one kind from `expr` to `calls`.
fn extract_calls(expr: &mut Expr, kind: FunctionKind, calls: &mut Vec<Expr>) {
    extract(expr, &|expr| is_call_of(expr, kind), calls);
}

/// Moves the outermost parts that are `wanted` from `expr` to `found`.
fn extract(expr: &mut Expr, wanted: &dyn Fn(&Expr) -> bool, found: &mut Vec<Expr>) {
    if !wanted(expr) {
        return expr.children_mut().for_each(|child| extract(child, wanted, found));
    }
    if !found.contains(expr) {
        found.push(expr.clone());
    }
    refer_to_computed(expr);
}

fn key_fields(key: &[Expr], columns: &[Field]) -> Result<Vec<Field>> {
    let field = |expr: &Expr| {
        let ty = type_of(expr, columns)?;
        check_key_type(&ty, expr.span)?;
        Ok(computed_field(expr, ty))
    };
    key.iter().map(field).collect()
}

pub(crate) fn check_key_type(ty: &SqlType, span: Span) -> Result<()> {
    match ty.contains_map() {
        true => Err(Error::at(span, format!("a key cannot be {ty}: equal maps are not always written as equal bytes"))),
        false => Ok(()),
    }
}
