//! `COUNT(DISTINCT x)`, with every value in the state.

use freshet_sql::{Expr, ExprKind};
use freshet_types::{Arena, SqlType, Value};

use super::{Accumulator, Aggregate, Input, items};
use crate::Compiled;
use crate::error::Eval;
use crate::hash::ValueSet;
use crate::output::collect;

/// The `x` of `COUNT(DISTINCT x)`, if that is what `call` is.
pub fn distinct_argument(call: &Expr) -> Option<&Expr> {
    let ExprKind::Call { args, .. } = &call.kind else { return None };
    if let [Expr { kind: ExprKind::Distinct(argument), .. }, ..] = &args[..] { Some(argument) } else { None }
}

pub(super) fn of(argument: Compiled) -> Aggregate {
    let is_sorted = !argument.ty().is_some_and(SqlType::contains_map);
    Aggregate {
        built_in: crate::function("COUNT"),
        supports_tables: true,
        arguments: vec![argument],
        is_filtered: false,
        state_is_result: false,
        ty: SqlType::BigInt,
        accumulator: Box::new(ExactDistinct { is_sorted }),
    }
}

/// The state is the array of the values. It cannot take one back, so tables keep theirs in a store.
struct ExactDistinct {
    /// False for values with a map in them, which have no order.
    is_sorted: bool,
}

impl Accumulator for ExactDistinct {
    fn initial(&self) -> Value<'static> {
        Value::Array(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let (known, value) = (items(state)?, input.arguments[0]);
        let position = match self.is_sorted {
            true => known.binary_search_by(|other| other.compare(&value)),
            false => known.iter().position(|other| *other == value).ok_or(known.len()),
        };
        match position {
            Err(index) if !value.is_null() => {
                Ok(Value::Array(collect(known[..index].iter().chain([&value]).chain(&known[index..]).copied(), arena)?))
            }
            _ => Ok(state),
        }
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        if !self.is_sorted {
            return Ok(Value::Array(ValueSet::of(&[items(a)?, items(b)?], arena).into_slice()));
        }
        let mut all = [items(a)?, items(b)?].concat();
        all.sort_by(Value::compare);
        all.dedup_by(|a, b| a.compare(b).is_eq());
        Ok(Value::Array(arena.alloc_slice_copy(&all)))
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Ok(Value::BigInt(items(state)?.len() as i64))
    }
}
