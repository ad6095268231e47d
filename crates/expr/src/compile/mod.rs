//! From a syntax tree to a [`Node`]: names become indexes, types are checked, and constants are folded.

pub(crate) mod call;
mod equality;
mod lists;
mod literal;
mod operators;
mod replay;
pub(crate) mod user_call;

use std::cell::Cell;

pub use equality::Equality;
use freshet_sql::{Error, Expr, ExprKind, Ident, Result, Span, TypeName};
use freshet_types::{Arena, Field, SqlType, Value};
use literal::Wanted;
pub use replay::{Replay, Rules};
pub(crate) use user_call::UserCall;

use crate::EvalError;
use crate::cast::Cast;
use crate::node::{Node, Scope};
use crate::registry::FunctionKind;
use crate::widen::{find_field, is_assignable};

/// An expression that is ready to run on rows.
pub struct Compiled {
    pub(crate) node: Node,
    pub(crate) ty: Option<SqlType>,
}

/// A column is found by its exact name, and is read from the same position of each row.
pub fn compile(expr: &Expr, columns: &[Field]) -> Result<Compiled> {
    Compiler::new(columns).expr(expr)
}

/// Whether a valid expression reads the clock or chance.
pub fn is_volatile(expr: &Expr, columns: &[Field]) -> bool {
    let mut compiler = Compiler::new(columns);
    compiler.expr(expr).is_ok() && compiler.is_volatile
}

/// For a value that goes into a column of type `target`: NULL takes the type, numbers widen, and text becomes a date, a
/// time or (from base64) bytes, at any depth. A constant that does not fit is refused.
pub fn compile_as(expr: &Expr, columns: &[Field], target: &SqlType) -> Result<Compiled> {
    let compiled = Compiler::new(columns).expr_for(expr, Some(Wanted::Exactly(target)))?;
    if let Some(ty) = compiled.ty().filter(|ty| !is_assignable(ty, target)) {
        let error = Error::at(expr.span, format!("expected {target}, but {} is {ty}", shown(expr)));
        return Err(Cast::hint(ty, target).into_iter().fold(error, Error::hint));
    }
    let compiled = compiled.cast(target, expr.span)?;
    if matches!(&compiled.node, Node::Cast(operand, _) if operand.as_constant().is_some()) {
        compiled.eval(&[], &Arena::new()).map_err(|error| Error::at(expr.span, error.to_string()))?;
    }
    Ok(compiled)
}

impl Compiled {
    /// `None` for a NULL that has no type.
    pub fn ty(&self) -> Option<&SqlType> {
        self.ty.as_ref()
    }

    /// The value, when it is the same for every row.
    pub fn as_constant(&self) -> Option<Value<'_>> {
        self.node.as_constant()
    }

    /// Its position, when it is a column as it stands.
    #[inline]
    pub fn as_column(&self) -> Option<usize> {
        if let Node::Column(index) = self.node { Some(index) } else { None }
    }

    /// `row` has the columns that this was compiled for.
    #[inline]
    pub fn eval<'a>(&'a self, row: &[Value<'a>], arena: &'a Arena) -> Result<Value<'a>, EvalError> {
        self.eval_noting(row, arena, &Cell::new(None))
    }

    /// An argument, element or field that fails becomes NULL, and the rest goes on. This is [`eval`](Self::eval) for a
    /// caller that logs those failures too: the last one is left in `recovered`.
    #[inline]
    pub fn eval_noting<'a>(
        &'a self,
        row: &[Value<'a>],
        arena: &'a Arena,
        recovered: &Cell<Option<EvalError>>,
    ) -> Result<Value<'a>, EvalError> {
        self.node.eval(&Scope { row, locals: &[], arena, recovered })
    }

    fn new(node: Node, ty: SqlType) -> Compiled {
        Compiled { node, ty: Some(ty) }
    }

    fn null() -> Compiled {
        Compiled { node: Node::constant(Value::Null), ty: None }
    }

    fn type_name(&self) -> String {
        self.ty().map_or("NULL".to_owned(), SqlType::to_string)
    }

    fn cast(self, to: &SqlType, span: Span) -> Result<Compiled> {
        let Some(from) = self.ty().filter(|&from| from != to) else { return Ok(Compiled::new(self.node, to.clone())) };
        let Some(cast) = Cast::new(from, to) else {
            let error = Error::at(span, format!("{from} cannot be cast to {to}"));
            return Err(Cast::hint(from, to).into_iter().fold(error, Error::hint));
        };
        let is_constant = self.as_constant().is_some();
        let compiled = Compiled::new(Node::Cast(Box::new(self.node), cast), to.clone());
        Ok(if is_constant { compiled.folded() } else { compiled })
    }

    /// As type `ty`, if it becomes one without a `CAST`. `expr` is what this was compiled from.
    fn assign(self, expr: &Expr, ty: &SqlType) -> Result<Compiled> {
        if self.ty().is_some_and(|own| !is_assignable(own, ty)) {
            return Err(mismatch(&ty.to_string(), expr, &self));
        }
        self.cast(ty, expr.span)
    }

    /// For an expression that reads nothing. One that fails is left to fail on each row, as in ksqlDB.
    fn folded(self) -> Compiled {
        const MAX_FOLDED_BYTES: usize = 1 << 20;
        let (arena, recovered) = (Arena::new(), Cell::new(None));
        let value = self.node.eval(&Scope { row: &[], locals: &[], arena: &arena, recovered: &recovered });
        let is_whole = recovered.take().is_none();
        match value.ok().filter(|_| is_whole && arena.allocated_bytes() <= MAX_FOLDED_BYTES).map(Node::constant) {
            Some(node) => Compiled { node, ty: self.ty },
            None => self,
        }
    }
}

/// A call that gives any number of values for one row.
pub struct TableFunction {
    /// Gives them as an array.
    values: Compiled,
    ty: SqlType,
}

pub fn compile_table_function(call: &Expr, columns: &[Field]) -> Result<TableFunction> {
    let values = call::call(&mut Compiler::new(columns), call, FunctionKind::Table)?;
    let ty = values.ty.clone().ok_or_else(|| untyped_null(call.span))?;
    Ok(TableFunction { values, ty })
}

impl TableFunction {
    /// The type of each value.
    pub fn ty(&self) -> &SqlType {
        &self.ty
    }

    /// See [`Compiled::eval_noting`] for `recovered`.
    pub fn eval<'a>(
        &'a self,
        row: &[Value<'a>],
        arena: &'a Arena,
        recovered: &Cell<Option<EvalError>>,
    ) -> Result<&'a [Value<'a>], EvalError> {
        Ok(match self.values.eval_noting(row, arena, recovered)? {
            Value::Array(values) => values,
            _ => &[],
        })
    }
}

pub(crate) struct Compiler<'c> {
    columns: &'c [Field],
    /// The parameters of the enclosing lambdas, outermost first.
    locals: Vec<Field>,
    /// Counts reads of what may differ between rows. An expression that adds nothing to it is a constant.
    variable_reads: usize,
    /// It has met a function that may give another result each time.
    is_volatile: bool,
    /// It has met a user's function, which may keep state or be replaced, or an operator whose rules have changed.
    may_differ: bool,
    rules: Rules,
}

impl Compiler<'_> {
    pub fn new(columns: &[Field]) -> Compiler<'_> {
        let rules = Rules::default();
        Compiler { columns, locals: Vec::new(), variable_reads: 0, is_volatile: false, may_differ: false, rules }
    }

    pub fn expr(&mut self, expr: &Expr) -> Result<Compiled> {
        self.expr_for(expr, None)
    }

    /// Literals take after the `wanted` type where they can. The caller still checks the result's type.
    fn expr_for(&mut self, expr: &Expr, wanted: Option<Wanted>) -> Result<Compiled> {
        let reads = self.variable_reads;
        let compiled = self.dispatch(expr, wanted).map_err(|error| error.or_at(expr.span))?;
        Ok(if self.variable_reads == reads && compiled.as_constant().is_none() { compiled.folded() } else { compiled })
    }

    fn dispatch(&mut self, expr: &Expr, wanted: Option<Wanted>) -> Result<Compiled> {
        match &expr.kind {
            ExprKind::Literal(literal) => literal::compile(literal, wanted),
            ExprKind::Column { source, name } => self.column(source.as_ref(), name),
            ExprKind::LambdaParameter(name) => self.local(name),
            ExprKind::Field { base, name } => self.field(base, name),
            ExprKind::Subscript { base, index } => self.subscript(base, index),
            ExprKind::Cast { operand, ty } => self.cast(operand, ty),
            ExprKind::TryCast { operand, ty } => self.try_cast(operand, ty),
            ExprKind::Interval(_) => Err(Error::new("an INTERVAL can only be added to a time, or taken from one")),
            ExprKind::Filtered(_) => Err(Error::new("only an aggregate function takes FILTER")),
            ExprKind::Ordered(_) => {
                Err(Error::new("only an aggregate function of a pull query's GROUP BY takes ORDER BY"))
            }
            ExprKind::Subquery { .. } | ExprKind::InSubquery { .. } => Err(Error::new("a subquery cannot stand here")
                .hint("outside a pull query, only WHERE takes one, after IN or EXISTS")),
            ExprKind::Call { .. } => call::call(self, expr, FunctionKind::Scalar),
            ExprKind::Lambda { .. } | ExprKind::TimeUnit(_) => {
                Err(Error::new("this can only be a function's argument"))
            }
            ExprKind::Over { .. } => Err(Error::new("OVER can stand only in the SELECT list and in QUALIFY")),
            ExprKind::Distinct(_) => Err(Error::new("COUNT(DISTINCT ...) cannot stand here")),
            ExprKind::Unary { op, operand } => operators::unary(self, *op, operand),
            ExprKind::Arithmetic { op, left, right } => operators::arithmetic(self, *op, left, right),
            ExprKind::Concat { left, right } => operators::concat(self, left, right),
            ExprKind::Compare { op, left, right } => operators::compare(self, *op, left, right),
            ExprKind::And(operands) => operators::logical(self, Node::And, operands),
            ExprKind::Or(operands) => operators::logical(self, Node::Or, operands),
            ExprKind::IsNull { operand, negated } => operators::is_null(self, operand, *negated),
            ExprKind::Between { operand, low, high, negated } => operators::between(self, operand, low, high, *negated),
            ExprKind::In { operand, list, negated } => lists::is_in(self, operand, list, *negated),
            ExprKind::Like { operand, pattern, escape, negated } => {
                operators::like(self, operand, pattern, *escape, *negated)
            }
            ExprKind::Case { operand, branches, otherwise } => {
                lists::case(self, operand.as_deref(), branches, otherwise.as_deref())
            }
            ExprKind::Array(elements) => lists::array(self, elements, wanted),
            ExprKind::Map(entries) => lists::map(self, entries, wanted),
            ExprKind::Struct(fields) => lists::structure(self, fields, wanted),
        }
    }

    fn column(&mut self, source: Option<&Ident>, name: &Ident) -> Result<Compiled> {
        if let Some(source) = source {
            let error = Error::at(source.span, format!("there is no stream or table called {} here", source.name));
            let is_column = find_field(self.columns, &source.name).is_some();
            return Err(if is_column {
                error.hint(format!("for a struct's field, write {source}->{name}"))
            } else {
                error
            });
        }
        let (index, ty) = find_field(self.columns, &name.name).ok_or_else(|| {
            Error::at(name.span, format!("there is no column {}", name.name))
                .suggest_identifier(&name.name, names(self.columns))
        })?;
        self.variable_reads += 1;
        Ok(Compiled::new(Node::Column(index), ty.clone()))
    }

    fn local(&mut self, name: &Ident) -> Result<Compiled> {
        let index = self.locals.iter().rposition(|local| local.name == name.name);
        let index = index.ok_or_else(|| Error::new(format!("{name} is used outside its lambda")))?;
        self.variable_reads += 1;
        Ok(Compiled::new(Node::Local(index), self.locals[index].ty.clone()))
    }

    fn field(&mut self, base: &Expr, name: &Ident) -> Result<Compiled> {
        let compiled = self.expr(base)?;
        let Some(SqlType::Struct(fields)) = &compiled.ty else {
            return Err(mismatch("a STRUCT before ->", base, &compiled));
        };
        let (index, ty) = find_field(fields, &name.name).ok_or_else(|| {
            let message = format!("{} has no field {}", shown(base), name.name);
            Error::at(name.span, message).suggest_identifier(&name.name, names(fields))
        })?;
        Ok(Compiled::new(Node::Field(Box::new(compiled.node), index), ty.clone()))
    }

    fn subscript(&mut self, base: &Expr, index: &Expr) -> Result<Compiled> {
        let compiled = self.expr(base)?;
        let (key, value) = match &compiled.ty {
            Some(SqlType::Array(element)) => (&SqlType::BigInt, element),
            Some(SqlType::Map(key, value)) => (&**key, value),
            _ => return Err(mismatch("an ARRAY or a MAP before [", base, &compiled)),
        };
        let index = self.assigned(index, key)?;
        Ok(Compiled::new(Node::Subscript(Box::new([compiled.node, index])), (**value).clone()))
    }

    fn cast(&mut self, operand: &Expr, ty: &TypeName) -> Result<Compiled> {
        let ty = ty.resolve(&|_| None)?;
        let is_empty_container = matches!(&operand.kind, ExprKind::Array(items) if items.is_empty())
            || matches!(&operand.kind, ExprKind::Map(entries) if entries.is_empty());
        self.expr_for(operand, is_empty_container.then_some(Wanted::Exactly(&ty)))?.cast(&ty, Span::default())
    }

    fn try_cast(&mut self, operand: &Expr, ty: &TypeName) -> Result<Compiled> {
        let (operand, to) = (self.expr(operand)?, ty.resolve(&|_| None)?);
        match operand.ty().and_then(|from| Cast::new(from, &to)) {
            Some(cast) => Ok(Compiled::new(Node::TryCast(Box::new(operand.node), cast), to)),
            None => operand.cast(&to, Span::default()),
        }
    }

    pub(crate) fn assigned(&mut self, expr: &Expr, ty: &SqlType) -> Result<Node> {
        Ok(self.expr(expr)?.assign(expr, ty)?.node)
    }

    fn operand_of_type(&mut self, expr: &Expr, ty: &SqlType) -> Result<Node> {
        self.assigned(expr, ty).map(|node| self.operand(node, None))
    }
}

fn names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| field.name.as_str())
}

/// The expression, short enough for a message.
fn shown(expr: &Expr) -> String {
    let text = expr.to_string();
    text.char_indices().nth(60).map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

fn mismatch(expected: &str, expr: &Expr, found: &Compiled) -> Error {
    Error::at(expr.span, format!("expected {expected}, but {} is {}", shown(expr), found.type_name()))
}

pub(crate) fn untyped_null(span: Span) -> Error {
    Error::at(span, "the type of this cannot be told from NULL alone").hint("write CAST(NULL AS type)")
}
