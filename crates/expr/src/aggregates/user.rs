//! Users' aggregates. The state is NULL at first, and then the bytes that `freshet_wasm` gives, or [`LOST`].

use freshet_sql::{Error, Expr, Result};
use freshet_types::{Arena, Value};
use freshet_wasm::Role;

use super::{Accumulator, Aggregate, Input};
use crate::compile::Compiler;
use crate::compile::user_call;
use crate::error::Eval;
use crate::user_function::Guest;
use crate::{FunctionKind, UserBody, UserFunction};

/// The state after a `merge` that failed. Either part alone would give a wrong result, so it gives NULL from then on.
pub(super) const LOST: Value<'static> = Value::Boolean(false);

fn is_lost(state: Value) -> bool {
    matches!(state, Value::Boolean(_))
}

pub(super) fn compile(function: &UserFunction, args: &[Expr], compiler: &mut Compiler) -> Result<Aggregate> {
    let arguments = user_call::user_arguments(compiler, function, args, FunctionKind::Aggregate)?;
    let UserBody::Wasm(body) = &function.body else { return Err(Error::new("an aggregate needs LANGUAGE WASM")) };
    Ok(Aggregate {
        built_in: None,
        supports_tables: body.retracts,
        arguments,
        is_filtered: false,
        state_is_result: false,
        ty: function.result.clone(),
        accumulator: Box::new(Guest::new(function, body)?),
    })
}

impl Accumulator for Guest {
    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        if is_lost(state) {
            return Ok(LOST);
        }
        self.program.update(Role::Add, state, input.arguments, &self.parameters, arena).map_err(|why| self.failure(why))
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        self.program.update(Role::Retract, state, arguments, &self.parameters, arena).map_err(|why| self.failure(why))
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        if is_lost(a) || is_lost(b) {
            return Ok(LOST);
        }
        self.program.merge(a, b, arena).map_err(|why| self.failure(why))
    }

    fn result<'a>(&self, state: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        if is_lost(state) {
            return Ok(Value::Null);
        }
        self.program.result(state, &self.result, arena).map_err(|why| self.failure(why))
    }
}
