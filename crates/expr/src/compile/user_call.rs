//! Calls of users' functions. One that is written in SQL is inlined: its body is compiled into the caller's expression.

use freshet_sql::{Error, Expr, Result};
use freshet_types::Value;
use freshet_wasm::Role;

use super::call::check_kind;
use super::literal::Wanted;
use super::{Compiled, Compiler};
use crate::error::Eval;
use crate::node::{Node, Scope};
use crate::user_function::Guest;
use crate::{FunctionKind, UserBody, UserFunction};

/// Each function may call the one before it twice, so a few short statements could otherwise make a body of any size.
const MAX_INLINED_SIZE: usize = 10_000;
/// Bounds the recursion of compiling and evaluating.
const MAX_INLINED_HEIGHT: usize = 200;

pub(crate) struct UserCall {
    /// Each is evaluated once, however often the body names it.
    arguments: Vec<Node>,
    target: Target,
}

enum Target {
    /// Its columns are the arguments.
    Inlined(Node),
    Guest(Guest, Role),
}

impl UserCall {
    pub fn eval<'a>(&'a self, scope: &Scope<'_, 'a>) -> Eval<Value<'a>> {
        let arguments = &*scope.arena.alloc_slice_fill_iter(self.arguments.iter().map(|node| node.eval_or_null(scope)));
        match &self.target {
            Target::Inlined(body) => body.eval(&Scope { row: arguments, locals: &[], ..*scope }),
            Target::Guest(guest, role) => {
                let result = guest.program.call(*role, arguments, &guest.parameters, &guest.result, scope.arena);
                result.map_err(|cause| guest.failure(cause))
            }
        }
    }
}

pub(super) fn user_call(
    compiler: &mut Compiler,
    function: &UserFunction,
    args: &[Expr],
    kind: FunctionKind,
) -> Result<Compiled> {
    let arguments = user_arguments(compiler, function, args, kind)?.into_iter().map(|argument| argument.node).collect();
    let target = match &function.body {
        UserBody::Sql(body) => {
            let mut inner = Compiler { rules: compiler.rules, ..Compiler::new(&function.parameters) };
            let body = inner.assigned(body, &function.result)?;
            compiler.is_volatile |= inner.is_volatile;
            compiler.variable_reads += usize::from(inner.is_volatile);
            Target::Inlined(body)
        }
        UserBody::Wasm(body) => {
            let role = if kind == FunctionKind::Table { Role::Table } else { Role::Scalar };
            Target::Guest(Guest::new(function, body)?, role)
        }
    };
    Ok(Compiled::new(Node::UserCall(Box::new(UserCall { arguments, target })), function.result.clone()))
}

/// Converted to the parameters' types.
pub fn user_arguments(
    compiler: &mut Compiler,
    function: &UserFunction,
    args: &[Expr],
    kind: FunctionKind,
) -> Result<Vec<Compiled>> {
    let UserFunction { name, parameters, .. } = function;
    check_kind(name, function.kind, kind)?;
    compiler.may_differ = true;
    let usage = || {
        let parameters: Vec<String> = parameters.iter().map(|one| format!("{} {}", one.name, one.ty)).collect();
        format!("use {name}({})", parameters.join(", "))
    };
    if args.len() != parameters.len() {
        let count = if args.len() == 1 { "1 argument".to_owned() } else { format!("{} arguments", args.len()) };
        return Err(Error::new(format!("{name} does not accept {count}")).hint(usage()));
    }
    let mut arguments = Vec::new();
    for (arg, parameter) in args.iter().zip(parameters) {
        let compiled = compiler.expr_for(arg, Some(Wanted::Exactly(&parameter.ty)))?;
        arguments.push(compiled.assign(arg, &parameter.ty).map_err(|error| error.hint(usage()))?);
    }
    Ok(arguments)
}

impl UserFunction {
    /// Fails unless a body in SQL gives the declared type, and is small enough to inline.
    pub fn check(&self) -> Result<()> {
        let Some(body) = self.sql_body() else { return Ok(()) };
        let mut budget = MAX_INLINED_SIZE;
        if !fits(body, MAX_INLINED_HEIGHT, &mut budget) {
            let limits = format!("{MAX_INLINED_SIZE} operations, {MAX_INLINED_HEIGHT} deep");
            return Err(Error::at(body.span, format!("with the functions that it calls, this is beyond {limits}")));
        }
        Compiler::new(&self.parameters).assigned(body, &self.result).map(drop)
    }
}

fn fits(expr: &Expr, height: usize, budget: &mut usize) -> bool {
    if height == 0 || *budget == 0 {
        return false;
    }
    *budget -= 1;
    let inlined = match &expr.kind {
        freshet_sql::ExprKind::Call { name, .. } => UserFunction::linked_to(name).and_then(UserFunction::sql_body),
        _ => None,
    };
    expr.children().chain(inlined).all(|child| fits(child, height - 1, budget))
}
