//! Aggregate functions. Each keeps its state as a plain value, which the caller stores.
//!
//! The shape of a state is a stored format: running queries read it back after an upgrade.

mod by_extreme;
mod by_offset;
mod collect;
mod count_distinct;
mod exact_distinct;
mod exact_moments;
mod exact_sum;
mod logic;
mod percentile;
mod statistics;
mod string_agg;
mod sum;
mod top_k;
mod totals;
mod user;

use freshet_sql::{Error, Expr, ExprKind, Result};
use freshet_types::{Arena, Field, SqlType, Value};
use serde::{Deserialize, Serialize};

pub use self::exact_distinct::distinct_argument;
use crate::compile::call;
use crate::compile::{Compiler, untyped_null};
use crate::error::{Eval, EvalError};
use crate::registry::Family;
use crate::{Compiled, FunctionInfo, Replay, Rules, UserFunction};

pub(crate) const FAMILIES: &[Family] = &[
    ("AGGREGATE", by_extreme::functions),
    ("AGGREGATE", by_offset::functions),
    ("AGGREGATE", collect::functions),
    ("AGGREGATE", count_distinct::functions),
    ("AGGREGATE", logic::functions),
    ("AGGREGATE", percentile::functions),
    ("AGGREGATE", statistics::functions),
    ("AGGREGATE", string_agg::functions),
    ("AGGREGATE", sum::functions),
    ("AGGREGATE", top_k::functions),
    ("AGGREGATE", totals::functions),
];

/// The most values that `COLLECT_LIST` and `COLLECT_SET` keep for a group. The command topic stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectLimits {
    pub list: Option<usize>,
    pub set: Option<usize>,
}

/// What the query around a call decides for it.
#[derive(Clone, Copy, Default)]
pub struct AggregateOptions {
    pub runs_on: RunsOn,
    pub limits: CollectLimits,
    pub rules: Rules,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RunsOn {
    /// Doubles are rounded at each row, to ksqlDB's last digit.
    #[default]
    Stream,
    /// Rows are taken back, so sums of doubles are exact.
    Table,
    /// The result has no column to fit, so a sum gets a type that holds any total.
    Pull,
    /// A pull query's rolling frame, whose sums are both wide and exact.
    PullFrame,
}

/// What an accumulator is made from.
pub(crate) struct Setup<'s> {
    /// The arguments that the signature marks `const`.
    constants: &'s [Value<'s>],
    result: &'s SqlType,
    options: AggregateOptions,
}

impl Setup<'_> {
    fn count(&self, index: usize) -> Result<usize> {
        match self.constants[index] {
            Value::Int(count @ 1..) => Ok(count as usize),
            _ => Err(Error::new("the number of values to keep must be at least 1")),
        }
    }
}

pub(crate) type MakeAccumulator = fn(&Setup) -> Result<Box<dyn Accumulator>>;

/// One row's part in an aggregate.
#[derive(Clone, Copy)]
pub(crate) struct Input<'r, 'a> {
    arguments: &'r [Value<'a>],
    arrival: i64,
}

pub(crate) trait Accumulator: Send + Sync {
    fn initial(&self) -> Value<'static>;

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>>;

    /// Only for functions that are declared to retract.
    fn retract<'a>(&self, _state: Value<'a>, _arguments: &[Value<'a>], _arena: &'a Arena) -> Eval<Value<'a>> {
        Err(EvalError::new("a row cannot be taken back"))
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>>;

    fn result<'a>(&self, state: Value<'a>, _arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(state)
    }

    /// Saying so spares each row the call of [`Accumulator::result`].
    fn state_is_result(&self) -> bool {
        false
    }
}

fn corrupt() -> EvalError {
    EvalError::new("the stored state belongs to another aggregate")
}

fn items(state: Value<'_>) -> Eval<&[Value<'_>]> {
    if let Value::Array(items) = state { Ok(items) } else { Err(corrupt()) }
}

/// A call of an aggregate function.
pub struct Aggregate {
    built_in: Option<&'static FunctionInfo>,
    supports_tables: bool,
    arguments: Vec<Compiled>,
    /// The last argument is the condition of a `FILTER`.
    is_filtered: bool,
    ty: SqlType,
    accumulator: Box<dyn Accumulator>,
    pub state_is_result: bool,
}

pub fn compile_aggregate(call: &Expr, columns: &[Field]) -> Result<Aggregate> {
    compile_aggregate_with(call, columns, AggregateOptions::default())
}

pub fn compile_aggregate_with(call: &Expr, columns: &[Field], options: AggregateOptions) -> Result<Aggregate> {
    compile(call, options, &mut Compiler::new(columns))
}

impl Replay {
    /// Of the [`Aggregate::arguments`] of `call`.
    pub fn of_arguments(call: &Expr, columns: &[Field], rules: Rules) -> Result<Replay> {
        Replay::by(columns, rules, |compiler| Ok(compile(call, AggregateOptions::default(), compiler)?.arguments))
    }
}

fn compile(call: &Expr, options: AggregateOptions, compiler: &mut Compiler) -> Result<Aggregate> {
    if let ExprKind::Call { name, args } = &call.kind
        && let [own @ .., Expr { kind: ExprKind::Filtered(condition), .. }] = &args[..]
    {
        let unfiltered = Expr { kind: ExprKind::Call { name: name.clone(), args: own.to_vec() }, span: call.span };
        let mut aggregate = compile(&unfiltered, options, compiler)?;
        aggregate
            .arguments
            .push(Compiled { node: compiler.assigned(condition, &SqlType::Boolean)?, ty: Some(SqlType::Boolean) });
        return Ok(Aggregate { is_filtered: true, ..aggregate });
    }
    if let Some(argument) = distinct_argument(call) {
        return compiler.expr(argument).map(exact_distinct::of);
    }
    if let ExprKind::Call { name, args } = &call.kind
        && let Some(function) = UserFunction::linked_to(name)
    {
        return user::compile(function, args, compiler).map_err(|error| error.or_at(call.span));
    }
    let resolved = call::resolve_aggregate(compiler, call)?;
    let crate::registry::Implementation::Aggregate(make) = resolved.signature.implementation else {
        unreachable!("the kind was checked")
    };
    let ty = resolved.ty.ok_or_else(|| untyped_null(call.span))?;
    let is_sum = matches!(resolved.function.name, "SUM" | "SUM_LIST");
    let ty = if is_sum && matches!(options.runs_on, RunsOn::Pull | RunsOn::PullFrame) { sum::wider(&ty) } else { ty };
    let (constants, arguments): (Vec<_>, Vec<_>) =
        resolved.arguments.into_iter().partition(|(parameter, _)| parameter.is_constant);
    let constants: Vec<Value> = constants.iter().filter_map(|(_, constant)| constant.as_constant()).collect();
    let accumulator =
        make(&Setup { constants: &constants, result: &ty, options }).map_err(|error| error.or_at(call.span))?;
    let arguments = arguments.into_iter().map(|(_, argument)| argument).collect();
    let (built_in, supports_tables) = (Some(resolved.function), resolved.function.supports_tables);
    let state_is_result = accumulator.state_is_result();
    Ok(Aggregate { built_in, supports_tables, arguments, is_filtered: false, ty, accumulator, state_is_result })
}

impl Aggregate {
    pub fn ty(&self) -> &SqlType {
        &self.ty
    }

    /// What to evaluate on each row, for [`add`](Self::add) and [`retract`](Self::retract).
    pub fn arguments(&self) -> &[Compiled] {
        &self.arguments
    }

    pub fn supports_tables(&self) -> bool {
        self.supports_tables
    }

    /// See [`FunctionInfo::is_tallied`].
    pub fn is_tallied(&self) -> bool {
        self.built_in.is_some_and(|function| function.is_tallied)
    }

    /// Whether taking the oldest row back always leaves what the later rows alone would have given.
    pub fn can_roll(&self) -> bool {
        let keeps_values = |function: &FunctionInfo| matches!(function.name, "COLLECT_LIST" | "HISTOGRAM");
        self.built_in
            .is_some_and(|function| (function.supports_tables || function.is_tallied) && !keeps_values(function))
    }

    /// The function's own arguments, unless its `FILTER` passes over the row.
    #[inline]
    pub fn unfiltered<'r, 'a>(&self, arguments: &'r [Value<'a>]) -> Option<&'r [Value<'a>]> {
        match arguments {
            _ if !self.is_filtered => Some(arguments),
            [own @ .., Value::Boolean(true)] => Some(own),
            _ => None,
        }
    }

    /// The state of a group with no rows.
    pub fn initial(&self) -> Value<'static> {
        self.accumulator.initial()
    }

    /// `arrival` grows with each record.
    #[inline]
    pub fn add<'a>(
        &'a self,
        state: Value<'a>,
        arguments: &[Value<'a>],
        arrival: i64,
        arena: &'a Arena,
    ) -> Result<Value<'a>, EvalError> {
        let Some(arguments) = self.unfiltered(arguments) else { return Ok(state) };
        self.named(self.accumulator.add(state, Input { arguments, arrival }, arena))
    }

    /// Takes back a row that was added, when a table's row changes.
    pub fn retract<'a>(
        &'a self,
        state: Value<'a>,
        arguments: &[Value<'a>],
        arena: &'a Arena,
    ) -> Result<Value<'a>, EvalError> {
        let Some(arguments) = self.unfiltered(arguments) else { return Ok(state) };
        self.named(self.accumulator.retract(state, arguments, arena))
    }

    /// The state of two sessions together, of which `a` is the earlier.
    pub fn merge<'a>(&'a self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, EvalError> {
        self.named(self.accumulator.merge(a, b, arena))
    }

    /// What stands for two states that could not be merged, and gives NULL. Only a user's function has such a state.
    pub fn lost_state(&self) -> Option<Value<'static>> {
        self.built_in.is_none().then_some(user::LOST)
    }

    #[inline]
    pub fn result<'a>(&'a self, state: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, EvalError> {
        self.named(self.accumulator.result(state, arena))
    }

    #[inline(always)]
    fn named<'a>(&self, result: Eval<Value<'a>>) -> Eval<Value<'a>> {
        result.map_err(|error| self.name_in(error))
    }

    #[cold]
    fn name_in(&self, error: EvalError) -> EvalError {
        self.built_in.iter().fold(error, |error, function| error.in_function(function.name))
    }
}
