//! Expressions, with only the parentheses that they need.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::query::keys;
use super::{Duration, List, Quoted, optional, separated, string, when};
use crate::parser::{Precedence, is_calendar_unit, parse_stored_expr, takes_time_unit};
use crate::{
    ArithmeticOp, Callee, CompareOp, Expr, ExprKind, Frame, Ident, Interval, Literal, SubqueryResult, TimeUnit, UnaryOp,
};

/// An expression where nothing looser than the given precedence may stand bare.
pub(super) struct Operand<'a>(pub &'a Expr, pub Precedence);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if precedence(self.0) < self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

fn precedence(expr: &Expr) -> Precedence {
    match &expr.kind {
        ExprKind::Or(_) => Precedence::Or,
        ExprKind::And(_) => Precedence::And,
        ExprKind::Unary { op: UnaryOp::Not, .. } => Precedence::Not,
        ExprKind::Compare { .. }
        | ExprKind::IsNull { .. }
        | ExprKind::Between { .. }
        | ExprKind::In { .. }
        | ExprKind::InSubquery { .. }
        | ExprKind::Like { .. } => Precedence::Predicate,
        ExprKind::Concat { .. } => Precedence::Concat,
        ExprKind::Arithmetic { op: ArithmeticOp::Add | ArithmeticOp::Subtract, .. } => Precedence::Sum,
        ExprKind::Arithmetic { .. } => Precedence::Product,
        // A number is set apart from a sign before it, which would join it or start a comment.
        ExprKind::Unary { .. }
        | ExprKind::Literal(Literal::Int(_) | Literal::BigInt(_) | Literal::Decimal(_) | Literal::Double(_)) => {
            Precedence::Sign
        }
        _ => Precedence::Postfix,
    }
}

fn value(expr: &Expr) -> Operand<'_> {
    Operand(expr, Precedence::Concat)
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.kind {
            ExprKind::Literal(literal) => literal.fmt(f),
            ExprKind::Column { source: Some(source), name } => write!(f, "{source}.{name}"),
            ExprKind::Column { source: None, name } | ExprKind::LambdaParameter(name) => name.fmt(f),
            ExprKind::Field { base, name } => write!(f, "{}->{name}", Operand(base, Precedence::Postfix)),
            ExprKind::Subscript { base, index } => subscript(f, base, index),
            ExprKind::Call { name, args } => call(f, name, args),
            ExprKind::Over { name, args, partition_by, order_by, frame } => {
                call(f, name, args)?;
                f.write_str(" OVER (")?;
                keys(f, "PARTITION BY ", partition_by)?;
                if !order_by.is_empty() {
                    write!(f, "{}ORDER BY {}", when(!partition_by.is_empty(), " "), List(order_by))?;
                }
                optional(f, when(!partition_by.is_empty() || !order_by.is_empty(), " "), *frame)?;
                f.write_str(")")
            }
            ExprKind::Distinct(operand) => write!(f, "DISTINCT {operand}"),
            ExprKind::Ordered(keys) => write!(f, "ORDER BY {}", List(keys)),
            ExprKind::Filtered(condition) => write!(f, "FILTER (WHERE {condition})"),
            ExprKind::Interval(interval) => interval.fmt(f),
            ExprKind::Subquery { taking: SubqueryResult::Value, query } => write!(f, "({query})"),
            ExprKind::Subquery { taking: SubqueryResult::Exists, query } => write!(f, "EXISTS ({query})"),
            ExprKind::Subquery { taking: SubqueryResult::Array, query } => write!(f, "ARRAY({query})"),
            ExprKind::InSubquery { operand, query, negated } => {
                write!(f, "{} {}IN ({query})", value(operand), when(*negated, "NOT "))
            }
            ExprKind::TryCast { operand, ty } => write!(f, "TRY_CAST({operand} AS {ty})"),
            ExprKind::Lambda { parameters, body } => lambda(f, parameters, body),
            ExprKind::TimeUnit(unit) => unit.fmt(f),
            ExprKind::Unary { op: UnaryOp::Not, operand } => write!(f, "NOT {}", Operand(operand, Precedence::Not)),
            ExprKind::Unary { op, operand } => write!(f, "{op}{}", Operand(operand, Precedence::Postfix)),
            ExprKind::Arithmetic { op, left, right } => {
                let own = precedence(self);
                let tighter = if own == Precedence::Sum { Precedence::Product } else { Precedence::Sign };
                write!(f, "{} {op} {}", Operand(left, own), Operand(right, tighter))
            }
            ExprKind::Concat { left, right } => write!(f, "{} || {}", value(left), Operand(right, Precedence::Sum)),
            ExprKind::Compare { op, left, right } => write!(f, "{} {op} {}", value(left), value(right)),
            ExprKind::And(all) => separated(f, all, " AND ", |f, each| Operand(each, Precedence::Not).fmt(f)),
            ExprKind::Or(any) => separated(f, any, " OR ", |f, each| Operand(each, Precedence::And).fmt(f)),
            ExprKind::IsNull { operand, negated } => write!(f, "{} IS {}NULL", value(operand), when(*negated, "NOT ")),
            ExprKind::Between { operand, low, high, negated } => {
                write!(f, "{} {}BETWEEN {} AND {}", value(operand), when(*negated, "NOT "), value(low), value(high))
            }
            ExprKind::In { operand, list, negated } => {
                write!(f, "{} {}IN ({})", value(operand), when(*negated, "NOT "), List(list))
            }
            ExprKind::Like { operand, pattern, escape, negated } => {
                write!(f, "{} {}LIKE {}", value(operand), when(*negated, "NOT "), value(pattern))?;
                optional(f, " ESCAPE ", escape.map(String::from).as_deref().map(string))
            }
            ExprKind::Case { operand, branches, otherwise } => {
                f.write_str("CASE")?;
                optional(f, " ", operand.as_ref())?;
                branches.iter().try_for_each(|(when, then)| write!(f, " WHEN {when} THEN {then}"))?;
                optional(f, " ELSE ", otherwise.as_ref())?;
                f.write_str(" END")
            }
            ExprKind::Cast { operand, ty } => write!(f, "CAST({operand} AS {ty})"),
            ExprKind::Array(elements) => write!(f, "ARRAY[{}]", List(elements)),
            ExprKind::Map(entries) => assignments(f, "MAP", entries),
            ExprKind::Struct(fields) => assignments(f, "STRUCT", fields),
        }
    }
}

fn subscript(f: &mut Formatter, base: &Expr, index: &Expr) -> fmt::Result {
    match &base.kind {
        ExprKind::Column { source: None, name } | ExprKind::LambdaParameter(name) if name.name == "ARRAY" => {
            write!(f, "`ARRAY`[{index}]")
        }
        _ => write!(f, "{}[{index}]", Operand(base, Precedence::Postfix)),
    }
}

fn assignments(f: &mut Formatter, keyword: &str, entries: &[(impl Display, Expr)]) -> fmt::Result {
    write!(f, "{keyword}(")?;
    separated(f, entries, ", ", |f, (key, value)| write!(f, "{key} := {value}"))?;
    f.write_str(")")
}

fn call(f: &mut Formatter, name: &Callee, args: &[Expr]) -> fmt::Result {
    if let [own @ .., filter @ Expr { kind: ExprKind::Filtered(_), .. }] = args {
        return call(f, name, own).and_then(|()| write!(f, " {filter}"));
    }
    match name.name.as_str() {
        "COUNT" if args.is_empty() => return f.write_str("COUNT(*)"),
        "MAP" | "STRUCT" | "TRY_CAST" => Quoted('`', &name.name).fmt(f)?,
        _ => Ident::new(&name.name).fmt(f)?,
    }
    let is_unit = |word: &str| match name.name.as_str() {
        "TIMESTAMPDIFF" => is_calendar_unit(word),
        function => takes_time_unit(function) && TimeUnit::from_word(word).is_some(),
    };
    f.write_str("(")?;
    for (position, arg) in args.iter().enumerate() {
        match &arg.kind {
            ExprKind::Column { source: None, name } | ExprKind::LambdaParameter(name)
                if position == 0 && is_unit(&name.name) =>
            {
                Quoted('`', &name.name).fmt(f)
            }
            ExprKind::Ordered(_) => write!(f, " {arg}"),
            _ => write!(f, "{}{arg}", when(position > 0, ", ")),
        }?;
    }
    f.write_str(")")
}

/// When a planner has rewritten `s.x` to `x` within `x => ...`, the parameter is renamed so as not to hide it.
fn lambda(f: &mut Formatter, parameters: &[Ident], body: &Expr) -> fmt::Result {
    let hides_column = |parameter: &Ident| {
        body.descendants()
            .any(|expr| matches!(&expr.kind, ExprKind::Column { source: None, name } if name == parameter))
    };
    let Some(index) = parameters.iter().position(hides_column) else {
        return match parameters {
            [only] => write!(f, "{only} => {body}"),
            _ => write!(f, "({}) => {body}", List(parameters)),
        };
    };
    let used = format!("{} {body}", List(parameters));
    let mut fresh = Ident::new("P");
    while used.contains(&fresh.name) {
        fresh.name.push('_');
    }
    let (mut parameters, mut body) = (parameters.to_vec(), body.clone());
    rename_parameter(&mut body, &parameters[index], &fresh);
    parameters[index] = fresh;
    lambda(f, &parameters, &body)
}

fn rename_parameter(expr: &mut Expr, from: &Ident, to: &Ident) {
    match &mut expr.kind {
        ExprKind::LambdaParameter(name) if name == from => *name = to.clone(),
        ExprKind::Lambda { parameters, .. } if parameters.contains(from) => {}
        _ => expr.children_mut().for_each(|child| rename_parameter(child, from, to)),
    }
}

impl Display for Interval {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (self.months, self.length) {
            (0, length) => write!(f, "INTERVAL '{}'", Duration(length)),
            (months, freshet_types::Millis(0)) => write!(f, "INTERVAL '{months} MONTHS'"),
            (months, length) => write!(f, "INTERVAL '{months} MONTHS {}'", Duration(length)),
        }
    }
}

impl Display for Frame {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Frame::Rows(count) => write!(f, "ROWS {count} PRECEDING"),
            Frame::Time(length) => write!(f, "RANGE {} PRECEDING", Interval { months: 0, length }),
            Frame::Values(distance) => write!(f, "RANGE {distance} PRECEDING"),
            Frame::EarlierRows => f.write_str("ROWS UNBOUNDED PRECEDING"),
            Frame::EarlierValues => f.write_str("RANGE UNBOUNDED PRECEDING"),
            Frame::Whole => f.write_str("ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"),
        }
    }
}

impl Display for UnaryOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            UnaryOp::Plus => "+",
            UnaryOp::Minus => "-",
            UnaryOp::Not => "NOT",
        })
    }
}

impl Display for ArithmeticOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            ArithmeticOp::Add => "+",
            ArithmeticOp::Subtract => "-",
            ArithmeticOp::Multiply => "*",
            ArithmeticOp::Divide => "/",
            ArithmeticOp::Modulo => "%",
        })
    }
}

impl Display for CompareOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            CompareOp::Eq => "=",
            CompareOp::NotEq => "<>",
            CompareOp::Lt => "<",
            CompareOp::LtEq => "<=",
            CompareOp::Gt => ">",
            CompareOp::GtEq => ">=",
            CompareOp::IsDistinctFrom => "IS DISTINCT FROM",
            CompareOp::IsNotDistinctFrom => "IS NOT DISTINCT FROM",
        })
    }
}

/// Stored plans hold expressions as SQL, so the tree may change shape between versions.
impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Expr, D::Error> {
        parse_stored_expr(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
