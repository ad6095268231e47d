//! Function calls: choosing an overload, and converting the arguments to it.

use freshet_sql::{Callee, Error, Expr, ExprKind, Ident, Result, Span};
use freshet_types::{Field, SqlType, Value};

use super::user_call;
use super::{Compiled, Compiler, mismatch, shown, untyped_null};
use crate::UserFunction;
use crate::node::Node;
use crate::registry::{
    Bindings, CallSite, Fit, FunctionInfo, FunctionKind, Implementation, Parameter, Prepare, Signature, TypePattern,
    function, functions,
};
use crate::widen::is_assignable;

/// A call whose overload is known. There is one argument for each parameter, defaults included.
pub(crate) struct Resolved {
    pub function: &'static FunctionInfo,
    pub signature: &'static Signature,
    pub arguments: Vec<(&'static Parameter, Compiled)>,
    pub ty: Option<SqlType>,
}

/// A lambda cannot be compiled until the overload gives the types of its parameters.
enum Given<'e> {
    Value(Compiled, &'e Expr),
    Lambda(&'e [Ident], &'e Expr),
    Unit(i64),
}

pub(super) fn call(compiler: &mut Compiler, call: &Expr, kind: FunctionKind) -> Result<Compiled> {
    let ExprKind::Call { name, args } = &call.kind else { return Err(not_a_call(call)) };
    let compiled = match UserFunction::linked_to(name) {
        Some(function) => user_call::user_call(compiler, function, args, kind),
        None => call_named(compiler, name, &args.iter().collect::<Vec<_>>(), kind),
    };
    compiled.map_err(|error| error.or_at(call.span))
}

fn call_named(compiler: &mut Compiler, name: &Callee, args: &[&Expr], kind: FunctionKind) -> Result<Compiled> {
    let Resolved { function, signature, arguments, ty } = resolve(compiler, name, args, kind)?;
    let Implementation::Scalar(body) = &signature.implementation else { unreachable!("the kind was checked") };
    compiler.variable_reads += usize::from(signature.is_volatile);
    compiler.is_volatile |= signature.is_volatile;
    // A unit is part of the query's text, so a wrong one is refused.
    if let Some((_, unit)) =
        arguments.first().filter(|(parameter, _)| parameter.name == "part" && function.category == "DATE / TIME")
        && let (Some(Value::String(name)), ExprKind::Literal(_)) = (unit.as_constant(), &args[0].kind)
    {
        crate::time::Part::prepare(name).map_err(|error| Error::at(args[0].span, error.to_string()))?;
    }
    let arguments = arguments.into_iter().map(|(_, argument)| argument).collect();
    Ok(Compiled { node: Node::Call(Box::new(CallSite::new(function.name, body, arguments))), ty })
}

pub fn resolve_aggregate(compiler: &mut Compiler, call: &Expr) -> Result<Resolved> {
    let ExprKind::Call { name, args } = &call.kind else { return Err(not_a_call(call)) };
    // In ksqlDB, an aggregate of `*` is one of ROWTIME. COUNT need not read it.
    let row_time = Expr { span: call.span, ..Expr::column("ROWTIME") };
    let args: Vec<&Expr> =
        if args.is_empty() && name.name != "COUNT" { vec![&row_time] } else { args.iter().collect() };
    resolve(compiler, name, &args, FunctionKind::Aggregate).map_err(|error| error.or_at(call.span))
}

pub(super) fn resolve(compiler: &mut Compiler, name: &Callee, args: &[&Expr], kind: FunctionKind) -> Result<Resolved> {
    let function = look_up(name, kind)?;
    let mut given = Vec::new();
    for arg in args {
        given.push(match &arg.kind {
            ExprKind::Lambda { parameters, body } => Given::Lambda(parameters, body),
            ExprKind::TimeUnit(unit) => Given::Unit(unit.length().0),
            _ => Given::Value(compiler.expr(arg)?, arg),
        });
    }
    let (signature, bindings) = choose(function, &given)?;
    bind(compiler, function, signature, bindings, given)
}

fn bind(
    compiler: &mut Compiler,
    function: &'static FunctionInfo,
    signature: &'static Signature,
    mut bindings: Bindings,
    given: Vec<Given>,
) -> Result<Resolved> {
    let parameters = signature.parameters_for(given.len()).unwrap_or_default();
    let mut given = given.into_iter();
    let mut arguments = Vec::new();
    for parameter in parameters {
        let argument = match given.next() {
            Some(Given::Lambda(names, body)) => lambda(compiler, names, body, &parameter.ty, &mut bindings)?,
            Some(Given::Unit(millis)) => Compiled::new(Node::constant(Value::BigInt(millis)), SqlType::BigInt),
            Some(Given::Value(value, expr)) => convert(function, parameter, &bindings, value, expr)?,
            None => {
                let default = parameter.default.as_ref().expect("only parameters with defaults are left out");
                convert(function, parameter, &bindings, compiler.expr(default)?, default)?
            }
        };
        arguments.push((parameter, argument));
    }
    let ty = match signature.result_rule {
        Some(rule) => {
            let types: Option<Vec<_>> = arguments.iter().map(|(_, argument)| argument.ty.clone()).collect();
            Some(rule(&types.ok_or_else(|| untyped_null(Span::default()))?))
        }
        None => bindings.resolve(&signature.result),
    };
    Ok(Resolved { function, signature, arguments, ty })
}

fn lambda(
    compiler: &mut Compiler,
    names: &[Ident],
    body: &Expr,
    pattern: &TypePattern,
    bindings: &mut Bindings,
) -> Result<Compiled> {
    let TypePattern::Lambda(parameters, result) = pattern else { unreachable!("the overload fits") };
    let outer = compiler.locals.len();
    for (name, pattern) in names.iter().zip(parameters) {
        if compiler.locals[outer..].iter().any(|local| local.name == name.name) {
            return Err(Error::at(name.span, format!("the lambda has two parameters named {name}")));
        }
        compiler.locals.push(Field::new(&name.name, bindings.resolve(pattern).ok_or_else(|| untyped_null(name.span))?));
    }
    let compiled = compiler.expr(body)?;
    compiler.locals.truncate(outer);
    let compiled = match (bindings.resolve(result), compiled.ty()) {
        (Some(wanted), Some(ty)) if !is_assignable(ty, &wanted) => {
            return Err(mismatch(&format!("the lambda to give {wanted}"), body, &compiled));
        }
        (Some(wanted), _) => compiled.cast(&wanted, body.span)?,
        (None, ty) => {
            bindings.unify(result, ty.ok_or_else(|| untyped_null(body.span))?);
            compiled
        }
    };
    // Only FILTER's lambda is declared to give a BOOLEAN.
    let is_condition = matches!(**result, TypePattern::Exact(SqlType::Boolean));
    let body = if is_condition { compiler.operand(compiled.node, None) } else { compiled.node };
    Ok(Compiled { node: Node::Lambda(Box::new(body)), ty: compiled.ty })
}

fn not_a_call(expr: &Expr) -> Error {
    Error::at(expr.span, format!("{} is not a function call", shown(expr)))
}

fn look_up(Callee { name, span, .. }: &Callee, kind: FunctionKind) -> Result<&'static FunctionInfo> {
    let Some(function) = function(name) else {
        let error = Error::at(*span, format!("there is no function {name}"));
        return Err(match name.as_str() {
            "CURRENT_TIMESTAMP" => error.hint("use NOW()"),
            _ => error.hint("SHOW FUNCTIONS lists them").suggest(name, functions().map(|function| function.name)),
        });
    };
    check_kind(name, function.kind, kind).map(|()| function).map_err(|error| error.or_at(*span))
}

pub(super) fn check_kind(name: &str, kind: FunctionKind, wanted: FunctionKind) -> Result<()> {
    let (what, hint) = match kind {
        same if same == wanted => return Ok(()),
        FunctionKind::Aggregate => {
            ("an aggregate", "it belongs in the SELECT or HAVING of a query with GROUP BY, not nested")
        }
        FunctionKind::Table => ("a table", "it belongs in the SELECT of a query on a stream, not nested"),
        FunctionKind::Scalar => ("a scalar", "it gives one value for each row"),
    };
    Err(Error::new(format!("{name} is {what} function, and cannot be used here")).hint(hint))
}

/// The one overload that fits best. As in ksqlDB, two that fit equally well are a refusal.
fn choose(function: &'static FunctionInfo, given: &[Given]) -> Result<(&'static Signature, Bindings)> {
    let mut fitting: Vec<_> =
        function.signatures.iter().filter_map(|signature| Some((signature, fit(signature, given)?))).collect();
    let best = fitting.iter().map(|(_, (fit, _))| *fit).min();
    fitting.retain(|(_, (fit, _))| Some(*fit) == best);
    let name = function.name;
    let types = || {
        let types = given.iter().map(|given| match given {
            Given::Value(value, _) => value.type_name(),
            Given::Lambda(names, _) => format!("a lambda of {}", names.len()),
            Given::Unit(_) => "a time unit".to_owned(),
        });
        types.collect::<Vec<_>>().join(", ")
    };
    match fitting.pop() {
        Some((signature, (_, bindings))) if fitting.is_empty() => Ok((signature, bindings)),
        Some(_) => Err(Error::new(format!("{name}({}) is ambiguous", types())).hint("CAST the arguments to one type")),
        None => {
            let forms: Vec<_> = function.signatures.iter().map(|signature| signature.call_text(name)).collect();
            Err(Error::new(format!("{name} does not accept ({})", types())).hint(format!("use {}", forms.join(" or "))))
        }
    }
}

fn fit(signature: &Signature, given: &[Given]) -> Option<(Fit, Bindings)> {
    let mut bindings = Bindings::default();
    let mut worst = Fit::Exact;
    for (parameter, given) in signature.parameters_for(given.len())?.into_iter().zip(given) {
        worst = worst.max(match (&parameter.ty, given) {
            (TypePattern::Lambda(parameters, _), Given::Lambda(names, _)) if parameters.len() == names.len() => {
                Fit::Exact
            }
            (TypePattern::TimeUnit, Given::Unit(_)) => Fit::Exact,
            (TypePattern::Lambda(..) | TypePattern::TimeUnit, _) | (_, Given::Lambda(..) | Given::Unit(_)) => {
                return None;
            }
            (pattern, Given::Value(value, _)) => {
                value.ty().map_or(Some(Fit::Exact), |ty| bindings.unify(pattern, ty))?
            }
        });
    }
    Some((worst, bindings))
}

fn convert(
    function: &FunctionInfo,
    parameter: &Parameter,
    bindings: &Bindings,
    value: Compiled,
    expr: &Expr,
) -> Result<Compiled> {
    if parameter.is_constant && value.as_constant().is_none_or(|constant| constant.is_null()) {
        let message =
            format!("{}'s argument `{}` must be a constant, not {}", function.name, parameter.name, shown(expr));
        return Err(Error::at(expr.span, message));
    }
    match bindings.resolve(&parameter.ty) {
        Some(ty) => value.cast(&ty, expr.span),
        None => Ok(value),
    }
}
