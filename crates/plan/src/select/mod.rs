//! From a `SELECT` to steps, in the order that rows pass them: read, join, `WHERE`, `PARTITION BY`, table functions,
//! `GROUP BY`, `HAVING`, and last the `SELECT` list.

mod aggregate;
mod join;
mod output;
mod projection;
mod scope;

use freshet_expr::{FunctionKind, function_kind};
use freshet_formats::Format;
use freshet_sql::{Error, Expr, ExprKind, Literal, Query, Result, Span};
use freshet_types::{Field, SqlType};

pub(crate) use self::output::Persistent;
use self::projection::{Item, Projection};
use self::scope::{Bounds, Scope};
use crate::query_plan::column_name;
use crate::{Kind, Operation, Planner, QueryPlan, Shape, Start, StepId};

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Persistent,
    Push,
    /// Its rows are the present ones, not changes, so nothing needs the row that one replaces.
    Pull,
}

/// A plan being built.
struct Select<'a> {
    planner: &'a Planner<'a>,
    query: &'a Query,
    purpose: Purpose,
    start: Option<Start>,
    scope: Scope<'a>,
    plan: QueryPlan,
}

/// The rows so far, and what is known of their key.
struct Rows {
    step: StepId,
    /// For each key column, the expressions that may stand for it in the `SELECT` list, best first.
    key_names: Vec<Vec<Expr>>,
}

impl Planner<'_> {
    pub(crate) fn persistent_select(&self, query: &Query) -> Result<Persistent> {
        let mut select = Select::new(self, query, Purpose::Persistent, self.defaults.start)?;
        let (rows, items) = select.up_to_projection()?;
        select.for_storage(rows, items)
    }

    /// Plans a `SELECT ... EMIT CHANGES`.
    pub fn push(&self, query: &Query) -> Result<QueryPlan> {
        Select::new(self, query, Purpose::Push, self.defaults.start)?.for_client()
    }

    pub(crate) fn pull_select(&self, query: &Query, start: Start) -> Result<QueryPlan> {
        Select::new(self, query, Purpose::Pull, Some(start))?.for_client()
    }
}

impl<'a> Select<'a> {
    fn new(planner: &'a Planner<'a>, query: &'a Query, purpose: Purpose, start: Option<Start>) -> Result<Select<'a>> {
        let scope = Scope::new(planner, query)?;
        let select = Select { planner, query, purpose, start, scope, plan: QueryPlan::default() };
        select.check_clauses()?;
        Ok(select)
    }

    fn check_clauses(&self) -> Result<()> {
        let query = self.query;
        let (grouped, persistent) = (!query.group_by.is_empty(), self.purpose == Purpose::Persistent);
        let sources = || self.scope.relations.iter().map(|relation| &relation.source);
        if let Some(window) = query.window.as_ref().filter(|_| !grouped) {
            return Err(Error::at(window.span, "a WINDOW clause needs a GROUP BY clause"));
        }
        if let Some(having) = query.having.as_ref().filter(|_| !grouped) {
            return Err(Error::at(having.span, "a HAVING clause needs a GROUP BY clause").hint("use WHERE"));
        }
        if let Some(first) = query.partition_by.first().filter(|_| grouped) {
            return Err(Error::at(first.span, "GROUP BY sets the key already, so it cannot stand with PARTITION BY"));
        }
        let problem = if query.emit == Some(freshet_sql::Emit::Final) && query.window.is_none() {
            "EMIT FINAL needs a windowed aggregation".to_owned()
        } else if self.purpose != Purpose::Pull && (!query.order_by.is_empty() || query.offset.is_some()) {
            "only a pull query can have ORDER BY or OFFSET".to_owned()
        } else if !query.with.is_empty()
            || query.deduplicate.is_some()
            || query.qualify.is_some()
            || matches!(query.emit, Some(freshet_sql::Emit::ChangesEvery(_)))
            || query.relations().any(|relation| relation.kind != freshet_sql::RelationKind::Named)
        {
            "this clause is not supported yet".to_owned()
        } else if persistent && query.limit.is_some() {
            "a persistent query cannot have a LIMIT".to_owned()
        } else if let Some(table) = sources().find(|s| persistent && s.kind == Kind::Table && s.window.is_some()) {
            format!("{} is a windowed table, which a persistent query cannot read", table.name)
        } else if let Some(source) = sources().find(|s| s.value_encoding.format == Format::Kafka)
            && (grouped || self.scope.is_join())
        {
            format!("{} has the KAFKA value format, which supports neither JOIN nor GROUP BY", source.name)
        } else {
            return Ok(());
        };
        Err(Error::at(query.span, problem))
    }

    /// Every step before the projection, and the items to compute from the last of them.
    fn up_to_projection(&mut self) -> Result<(Rows, Vec<Item>)> {
        let mut rows = self.join_all()?;
        let query = self.query;
        let needs_previous_rows = query.filter.is_some() || !query.group_by.is_empty();
        let keeps_rows = self.purpose == Purpose::Persistent || (self.purpose == Purpose::Push && needs_previous_rows);
        if self.plan.shape(rows.step).kind == Kind::Table && keeps_rows {
            rows.step = self.plan.then(rows.step, Operation::Materialize, |_| {});
        }
        if let Some(condition) = &query.filter {
            rows.step = self.filter(rows.step, self.scope.resolve(condition, Bounds::OfSource)?, "WHERE")?;
        }
        let new_key = self.partition_by(&mut rows)?;
        let columns = &self.plan.shape(rows.step).columns;
        let projection = Projection { scope: &self.scope, purpose: self.purpose, new_key: new_key.as_deref(), columns };
        let mut items = projection.items(query)?;
        rows.step = self.explode(rows.step, &mut items)?;
        Ok((self.group_by(rows, &mut items)?, items))
    }

    fn read(&mut self, relation: usize) -> Result<StepId> {
        let relation = &self.scope.relations[relation];
        let source = relation.source.clone();
        // A pull query on a table reads state, and so does not wait for the broker.
        let reads_state = self.purpose == Purpose::Pull && source.kind == Kind::Table;
        let partitions = if reads_state { 1 } else { self.planner.topic_size(&source)?.partitions };
        let shape = Shape::of_source(&source, relation.planned.clone(), partitions);
        let start = self.start.unwrap_or(if source.kind == Kind::Table { Start::Earliest } else { Start::Latest });
        Ok(self.plan.push(&[], Operation::Read { source, start }, shape))
    }

    fn filter(&mut self, input: StepId, condition: Expr, clause: &str) -> Result<StepId> {
        match freshet_expr::compile(&condition, &self.plan.shape(input).columns)?.ty() {
            Some(SqlType::Boolean) => Ok(self.plan.then(input, Operation::Filter { condition }, |_| {})),
            other => {
                let ty = other.map_or("NULL".to_owned(), SqlType::to_string);
                Err(Error::at(condition.span, format!("a {clause} condition must be BOOLEAN, and this is {ty}")))
            }
        }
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
        };
        Ok(Some(key))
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

    fn explode(&mut self, input: StepId, items: &mut [Item]) -> Result<StepId> {
        let mut calls = Vec::new();
        items.iter_mut().for_each(|item| extract_calls(&mut item.expr, FunctionKind::Table, &mut calls));
        let Some(first) = calls.first() else { return Ok(input) };
        let shape = self.plan.shape(input);
        if !self.query.group_by.is_empty() {
            return Err(Error::at(first.span, "a table function cannot be used with GROUP BY"));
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
}

fn type_of(expr: &Expr, columns: &[Field]) -> Result<SqlType> {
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

fn is_call_of(expr: &Expr, kind: FunctionKind) -> bool {
    matches!(&expr.kind, ExprKind::Call { name, .. } if function_kind(&name.name) == Some(kind))
}

/// Moves the outermost calls of one kind from `expr` to `calls`.
fn extract_calls(expr: &mut Expr, kind: FunctionKind, calls: &mut Vec<Expr>) {
    if !is_call_of(expr, kind) {
        return expr.children_mut().for_each(|child| extract_calls(child, kind, calls));
    }
    if !calls.contains(expr) {
        calls.push(expr.clone());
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
    match ty.contains(&|ty| matches!(ty, SqlType::Map(..))) {
        true => Err(Error::at(span, format!("a key cannot be {ty}: equal maps are not always written as equal bytes"))),
        false => Ok(()),
    }
}
