//! Arithmetic, comparison and logic.

use freshet_sql::{ArithmeticOp, Callee, CompareOp, Error, Expr, ExprKind, Literal, Result, UnaryOp};
use freshet_types::{Field, SqlType, Value};

use super::{Compiled, Compiler, mismatch, shown};
use crate::decimal::{MAX_DIGITS, Shape};
use crate::like::PlainPattern;
use crate::node::Node;
use crate::time::parse_timestamp;
use crate::widen::{common_type, find_field, is_container, is_time};

pub(super) fn predicate(node: Node, negated: bool) -> Compiled {
    Compiled::new(if negated { Node::Not(Box::new(node)) } else { node }, SqlType::Boolean)
}

impl Compiler<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Expr) -> Result<Compiled> {
        if op == UnaryOp::Not {
            return Ok(predicate(self.assigned(operand, &SqlType::Boolean)?, true));
        }
        let compiled = self.expr(operand)?;
        match op {
            _ if !compiled.ty().is_some_and(SqlType::is_number) => Err(mismatch("a number", operand, &compiled)),
            UnaryOp::Minus => Ok(Compiled { node: Node::Negate(Box::new(compiled.node)), ty: compiled.ty }),
            _ => Ok(compiled),
        }
    }

    pub(super) fn arithmetic(&mut self, op: ArithmeticOp, left: &Expr, right: &Expr) -> Result<Compiled> {
        let left = self.expr(left)?;
        self.expr(right).and_then(|right| arithmetic(op, left, right))
    }

    /// `a || b` is `CONCAT(a, b)`.
    pub(super) fn concat(&mut self, left: &Expr, right: &Expr) -> Result<Compiled> {
        let mut parts = vec![right];
        let mut first = left;
        while let ExprKind::Concat { left, right } = &first.kind {
            parts.push(right);
            first = left;
        }
        parts.push(first);
        parts.reverse();
        self.call_named(&Callee::new("CONCAT"), &parts, crate::FunctionKind::Scalar)
    }

    pub(super) fn logical(&mut self, node: fn(Vec<Node>) -> Node, operands: &[Expr]) -> Result<Compiled> {
        let operands = operands.iter().map(|operand| self.assigned(operand, &SqlType::Boolean));
        Ok(predicate(node(operands.collect::<Result<_>>()?), false))
    }

    pub(super) fn is_null(&mut self, operand: &Expr, negated: bool) -> Result<Compiled> {
        Ok(predicate(Node::IsNull(Box::new(self.expr(operand)?.node)), negated))
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: &Expr, right: &Expr) -> Result<Compiled> {
        Ok(predicate(Node::Compare(op, self.comparable(op, [left, right])?), false))
    }

    pub(super) fn between(&mut self, operand: &Expr, low: &Expr, high: &Expr, negated: bool) -> Result<Compiled> {
        Ok(predicate(Node::Between(self.comparable(CompareOp::LtEq, [operand, low, high])?), negated))
    }

    /// Brings operands to one type in which `op` has a meaning.
    fn comparable<const N: usize>(&mut self, op: CompareOp, exprs: [&Expr; N]) -> Result<Box<[Node; N]>> {
        let has_record_time = exprs.iter().any(|expr| is_record_time(expr, self.columns));
        let mut operands = Vec::new();
        for expr in exprs {
            operands.push(match &expr.kind {
                ExprKind::Literal(Literal::String(text)) if has_record_time => {
                    let millis = parse_timestamp(text).map_err(|error| Error::at(expr.span, error.to_string()))?;
                    Compiled::new(Node::constant(Value::BigInt(millis)), SqlType::BigInt)
                }
                _ => self.expr(expr)?,
            });
        }
        let ty = comparison_type(op, &exprs, &operands)?;
        let nodes =
            operands.into_iter().map(|operand| Ok(as_operand(operand, &ty)?.node)).collect::<Result<Vec<_>>>()?;
        Ok(nodes.try_into().ok().expect("one node for each operand"))
    }

    pub(super) fn like(
        &mut self,
        operand: &Expr,
        pattern: &Expr,
        escape: Option<char>,
        negated: bool,
    ) -> Result<Compiled> {
        let (operand, pattern) = (self.assigned(operand, &SqlType::String)?, self.assigned(pattern, &SqlType::String)?);
        let node = if let Some(Value::String(constant)) = pattern.as_constant()
            && let Some(plain) = PlainPattern::new(constant, escape)
        {
            Node::LikePlain(Box::new(operand), plain)
        } else {
            Node::Like(Box::new([operand, pattern]), escape)
        };
        Ok(predicate(node, negated))
    }
}

/// These columns are BIGINT, yet may be compared with a time in quotes. A join puts its alias before their names.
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

fn arithmetic(op: ArithmeticOp, left: Compiled, right: Compiled) -> Result<Compiled> {
    let refusal = || Error::new(format!("{op} cannot be applied to {} and {}", left.type_name(), right.type_name()));
    let (Some(a), Some(b)) = (left.ty(), right.ty()) else { return Err(refusal()) };
    let ty = match common_type(a, b) {
        Some(SqlType::String) if op == ArithmeticOp::Add => {
            let mut parts = if let Node::Append(parts) = left.node { parts } else { vec![left.node] };
            parts.push(right.node);
            return Ok(Compiled::new(Node::Append(parts), SqlType::String));
        }
        Some(ty) if ty.is_number() => ty,
        _ if is_time(a) => return Err(refusal().hint("see TIMESTAMPADD, DATEADD and TIMEADD")),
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
