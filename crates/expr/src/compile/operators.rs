//! Arithmetic, comparison and logic.

use freshet_sql::{ArithmeticOp, Callee, CompareOp, Error, Expr, ExprKind, Interval, Literal, Result, UnaryOp};
use freshet_types::{Field, Millis, SqlType, Value};

use super::call;
use super::call::Resolved;
use super::{Compiled, Compiler, mismatch, shown};
use crate::decimal::{MAX_DIGITS, Shape};
use crate::like::PlainPattern;
use crate::node::Node;
use crate::time::parse_timestamp;
use crate::widen::{common_type, find_field, is_container, is_time};

pub(super) fn predicate(node: Node, negated: bool) -> Compiled {
    Compiled::new(if negated { Node::Not(Box::new(node)) } else { node }, SqlType::Boolean)
}

pub(super) fn unary(compiler: &mut Compiler, op: UnaryOp, operand: &Expr) -> Result<Compiled> {
    if op == UnaryOp::Not {
        return Ok(predicate(compiler.operand_of_type(operand, &SqlType::Boolean)?, true));
    }
    let compiled = compiler.expr(operand)?;
    match op {
        _ if !compiled.ty().is_some_and(SqlType::is_number) => Err(mismatch("a number", operand, &compiled)),
        UnaryOp::Minus => {
            Ok(Compiled { node: Node::Negate(Box::new(compiler.operand(compiled.node, None))), ty: compiled.ty })
        }
        _ => Ok(compiled),
    }
}

pub(super) fn arithmetic(compiler: &mut Compiler, op: ArithmeticOp, left: &Expr, right: &Expr) -> Result<Compiled> {
    match (op, &left.kind, &right.kind) {
        (ArithmeticOp::Add, _, ExprKind::Interval(interval)) => return shift(compiler, left, *interval),
        (ArithmeticOp::Add, ExprKind::Interval(interval), _) => return shift(compiler, right, *interval),
        (ArithmeticOp::Subtract, _, ExprKind::Interval(Interval { months, length })) => {
            return shift(
                compiler,
                left,
                Interval { months: months.saturating_neg(), length: Millis(length.0.saturating_neg()) },
            );
        }
        _ => {}
    }
    let left = compiler.expr(left)?;
    compiler.expr(right).and_then(|right| typed_arithmetic(op, term(compiler, left), term(compiler, right)))
}

/// A date stays one if whole days are added to it.
fn shift(compiler: &mut Compiler, time: &Expr, interval: Interval) -> Result<Compiled> {
    let compiled = compiler.expr(time)?;
    let ty = match compiled.ty() {
        Some(SqlType::Date) if interval.length.0 % Millis::DAY.0 != 0 => SqlType::Timestamp,
        Some(SqlType::Time) if interval.months != 0 => return Err(Error::new("a TIME has no months")),
        Some(ty) if is_time(ty) || *ty == SqlType::BigInt => ty.clone(),
        _ => return Err(mismatch("a DATE, TIME, TIMESTAMP or BIGINT beside an INTERVAL", time, &compiled)),
    };
    Ok(Compiled::new(Node::Shift(Box::new(compiled.cast(&ty, time.span)?.node), interval), ty))
}

fn term(compiler: &mut Compiler, term: Compiled) -> Compiled {
    let stand_in = (term.ty == Some(SqlType::String)).then_some(Value::String("null"));
    Compiled { node: compiler.operand(term.node, stand_in), ty: term.ty }
}

/// `a || b` takes what `CONCAT` takes, but is NULL when a part is.
pub(super) fn concat(compiler: &mut Compiler, left: &Expr, right: &Expr) -> Result<Compiled> {
    let mut parts = vec![right];
    let mut first = left;
    while let ExprKind::Concat { left, right } = &first.kind {
        parts.push(right);
        first = left;
    }
    parts.push(first);
    parts.reverse();
    let Resolved { arguments, ty, .. } =
        call::resolve(compiler, &Callee::new("CONCAT"), &parts, crate::FunctionKind::Scalar)?;
    let nothing = if ty == Some(SqlType::Bytes) { Value::Bytes(&[]) } else { Value::String("") };
    let parts = arguments.into_iter().map(|(_, part)| compiler.operand(part.node, Some(nothing)));
    Ok(Compiled { node: Node::Append(parts.collect()), ty })
}

pub(super) fn logical(compiler: &mut Compiler, node: fn(Vec<Node>) -> Node, operands: &[Expr]) -> Result<Compiled> {
    let operands = operands.iter().map(|operand| compiler.operand_of_type(operand, &SqlType::Boolean));
    Ok(predicate(node(operands.collect::<Result<_>>()?), false))
}

pub(super) fn is_null(compiler: &mut Compiler, operand: &Expr, negated: bool) -> Result<Compiled> {
    Ok(predicate(Node::IsNull(Box::new(compiler.expr(operand)?.node)), negated))
}

pub(super) fn compare(compiler: &mut Compiler, op: CompareOp, left: &Expr, right: &Expr) -> Result<Compiled> {
    Ok(predicate(Node::Compare(op, comparable(compiler, op, [left, right])?), false))
}

pub(super) fn between(
    compiler: &mut Compiler,
    operand: &Expr,
    low: &Expr,
    high: &Expr,
    negated: bool,
) -> Result<Compiled> {
    Ok(predicate(Node::Between(comparable(compiler, CompareOp::LtEq, [operand, low, high])?), negated))
}

/// Brings operands to one type in which `op` has a meaning.
fn comparable<const N: usize>(compiler: &mut Compiler, op: CompareOp, exprs: [&Expr; N]) -> Result<Box<[Node; N]>> {
    let has_record_time = exprs.iter().any(|expr| is_record_time(expr, compiler.columns));
    let mut operands = Vec::new();
    for expr in exprs {
        operands.push(match &expr.kind {
            ExprKind::Literal(Literal::String(text)) if has_record_time => {
                let millis = parse_timestamp(text).map_err(|error| Error::at(expr.span, error.to_string()))?;
                Compiled::new(Node::constant(Value::BigInt(millis)), SqlType::BigInt)
            }
            _ => match compiler.expr(expr)? {
                Compiled { node, ty: Some(SqlType::Timestamp) } if has_record_time => {
                    Compiled::new(Node::Cast(Box::new(node), crate::cast::Cast::ToBigInt), SqlType::BigInt)
                }
                other => other,
            },
        });
    }
    let ty = comparison_type(op, &exprs, &operands)?;
    let nodes = operands.into_iter().map(|operand| Ok(as_operand(operand, &ty)?.node)).collect::<Result<Vec<_>>>()?;
    Ok(nodes.try_into().ok().expect("one node for each operand"))
}

pub(super) fn like(
    compiler: &mut Compiler,
    operand: &Expr,
    pattern: &Expr,
    escape: Option<char>,
    negated: bool,
) -> Result<Compiled> {
    let (operand, pattern) =
        (compiler.operand_of_type(operand, &SqlType::String)?, compiler.operand_of_type(pattern, &SqlType::String)?);
    let node = if let Some(Value::String(constant)) = pattern.as_constant()
        && let Some(plain) = PlainPattern::new(constant, escape)
    {
        Node::LikePlain(Box::new(operand), plain)
    } else {
        Node::Like(Box::new([operand, pattern]), escape)
    };
    Ok(predicate(node, negated))
}

/// These columns are BIGINT, yet may be compared with a time. A join puts its alias before their names.
fn is_record_time(expr: &Expr, columns: &[Field]) -> bool {
    let ExprKind::Column { name, .. } = &expr.kind else { return false };
    matches!(name.name.rsplit('_').next(), Some("ROWTIME" | "WINDOWSTART" | "WINDOWEND"))
        && matches!(find_field(columns, &name.name), Some((_, SqlType::BigInt)))
}

fn comparison_type(op: CompareOp, exprs: &[&Expr], operands: &[Compiled]) -> Result<SqlType> {
    let types: Option<Vec<&SqlType>> = operands.iter().map(Compiled::ty).collect();
    let types =
        types.ok_or_else(|| Error::new("nothing can be compared with NULL").hint("use IS NULL or IS NOT NULL"))?;
    let mut common = types[0].clone();
    for (expr, &ty) in exprs.iter().zip(&types).skip(1) {
        common = match (&common, ty) {
            (SqlType::String, time) | (time, SqlType::String) if is_time(time) => time.clone(),
            _ => common_type(&common, ty).ok_or_else(|| {
                let (first, other) = (shown(exprs[0]), shown(expr));
                Error::new(format!("{first} ({}) cannot be compared with {other} ({ty})", types[0])).hint("use CAST")
            })?,
        };
    }
    let orders = matches!(op, CompareOp::Lt | CompareOp::LtEq | CompareOp::Gt | CompareOp::GtEq);
    if orders && (is_container(&common) || common == SqlType::Boolean) {
        return Err(Error::new(format!("values of type {common} have no order")).hint("they can only be equal or not"));
    }
    Ok(common)
}

/// Operators work on decimals of any two scales, so those are not converted.
fn as_operand(operand: Compiled, ty: &SqlType) -> Result<Compiled> {
    let target = match (operand.ty().and_then(Shape::of), ty) {
        (Some(own), SqlType::Decimal { .. }) => &own.ty(),
        _ => ty,
    };
    operand.cast(target, Default::default())
}

fn typed_arithmetic(op: ArithmeticOp, left: Compiled, right: Compiled) -> Result<Compiled> {
    let refusal = || Error::new(format!("{op} cannot be applied to {} and {}", left.type_name(), right.type_name()));
    let (Some(a), Some(b)) = (left.ty(), right.ty()) else { return Err(refusal()) };
    let ty = match common_type(a, b) {
        Some(SqlType::String) if op == ArithmeticOp::Add => {
            let mut parts = if let Node::Append(parts) = left.node { parts } else { vec![left.node] };
            parts.push(right.node);
            return Ok(Compiled::new(Node::Append(parts), SqlType::String));
        }
        Some(ty) if ty.is_number() => ty,
        _ if is_time(a) => return Err(refusal().hint("see INTERVAL and TIMESTAMPDIFF")),
        _ if [a, b].contains(&&SqlType::String) => return Err(refusal().hint("use CAST")),
        _ => return Err(refusal()),
    };
    let (ty, quotient_scale) = match (&ty, Shape::of(a), Shape::of(b)) {
        (SqlType::Decimal { .. }, Some(a), Some(b)) => {
            let shape = Shape::of_result(op, a, b);
            if shape.precision > MAX_DIGITS {
                return Err(Error::new(format!("the result could have more than {MAX_DIGITS} digits")).hint("use CAST"));
            }
            (shape.ty(), shape.scale)
        }
        _ => (ty, 0),
    };
    let operands = Box::new([as_operand(left, &ty)?.node, as_operand(right, &ty)?.node]);
    Ok(Compiled::new(Node::Arithmetic { op, operands, quotient_scale }, ty))
}
