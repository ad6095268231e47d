//! A type-checked expression, and how it is evaluated.

use std::cell::Cell;

use freshet_sql::{ArithmeticOp, CompareOp, Interval};
use freshet_types::{Arena, ArenaVec, OwnedValue, Value};

use crate::arithmetic::{self, compare};
use crate::cast::Cast;
use crate::compile::UserCall;
use crate::error::{Eval, EvalError};
use crate::like::{self, PlainPattern};
use crate::output;
use crate::registry::CallSite;

/// The operands of an operator have one type: the compiler has put casts around them.
pub(crate) enum Node {
    Constant(OwnedValue),
    Column(usize),
    /// A lambda's parameter, counted from the first one of the outermost lambda.
    Local(usize),
    /// Has no value of its own: the function that it is passed to runs its body.
    Lambda(Box<Node>),
    Field(Box<Node>, usize),
    Subscript(Box<[Node; 2]>),
    Cast(Box<Node>, Cast),
    TryCast(Box<Node>, Cast),
    /// A time, or a `BIGINT` of milliseconds, and what is added to it.
    Shift(Box<Node>, Interval),
    Call(Box<CallSite>),
    UserCall(Box<UserCall>),
    Negate(Box<Node>),
    Arithmetic {
        op: ArithmeticOp,
        operands: Box<[Node; 2]>,
        quotient_scale: u32,
    },
    /// Strings joined by `+`, or strings or bytes by `||`.
    Append(Vec<Node>),
    Compare(CompareOp, Box<[Node; 2]>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    IsNull(Box<Node>),
    /// Gives the stand-in for a NULL, and fails if it has none.
    NotNull(Box<Node>, Option<OwnedValue>),
    /// The operand, and its lower and upper bound.
    Between(Box<[Node; 3]>),
    In(Box<Node>, Vec<Node>),
    /// Against a sorted array of constants.
    InSorted(Box<Node>, OwnedValue),
    Like(Box<[Node; 2]>, Option<char>),
    LikePlain(Box<Node>, PlainPattern),
    /// With an operand, each `WHEN` is a value to compare it with.
    Case {
        operand: Option<Box<Node>>,
        branches: Vec<(Node, Node)>,
        otherwise: Box<Node>,
    },
    Array(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Struct(Vec<Node>),
}

pub(crate) struct Scope<'s, 'a> {
    pub row: &'s [Value<'a>],
    pub locals: &'s [Value<'a>],
    pub arena: &'a Arena,
    /// The last failure that became a NULL within the expression.
    pub recovered: &'s Cell<Option<EvalError>>,
}

impl Node {
    pub fn constant(value: Value) -> Node {
        Node::Constant(OwnedValue::new(value))
    }

    pub fn as_constant(&self) -> Option<Value<'_>> {
        match self {
            Node::Constant(value) => Some(value.get()),
            _ => None,
        }
    }

    /// Leaves are read in line, so an operator on columns and constants makes no call.
    #[inline(always)]
    pub fn eval<'a>(&'a self, scope: &Scope<'_, 'a>) -> Eval<Value<'a>> {
        match self {
            Node::Column(index) => Ok(scope.row[*index]),
            Node::Constant(value) => Ok(value.get()),
            _ => self.eval_branch(scope),
        }
    }

    /// In ksqlDB an argument, element or field that fails is NULL, and what holds it goes on.
    #[inline]
    pub fn eval_or_null<'a>(&'a self, scope: &Scope<'_, 'a>) -> Value<'a> {
        self.eval(scope).unwrap_or_else(|error| {
            scope.recovered.set(Some(error));
            Value::Null
        })
    }

    /// `None` for NULL.
    #[inline]
    fn truth<'a>(&'a self, scope: &Scope<'_, 'a>) -> Eval<Option<bool>> {
        if let Node::Compare(op, operands) = self {
            return Ok(Some(compare(*op, &operands[0].eval(scope)?, &operands[1].eval(scope)?)));
        }
        Ok(if let Value::Boolean(holds) = self.eval(scope)? { Some(holds) } else { None })
    }

    fn eval_branch<'a>(&'a self, scope: &Scope<'_, 'a>) -> Eval<Value<'a>> {
        let arena = scope.arena;
        let all = |nodes: &'a [Node]| &*arena.alloc_slice_fill_iter(nodes.iter().map(|node| node.eval_or_null(scope)));
        match self {
            Node::Constant(_) | Node::Column(_) => self.eval(scope),
            Node::Local(index) => Ok(scope.locals[*index]),
            Node::Lambda(_) => Ok(Value::Null),
            Node::Field(base, index) => base.eval(scope).map(|base| match base {
                Value::Struct(fields) => fields[*index],
                _ => Value::Null,
            }),
            Node::Subscript(operands) => pair(operands, scope, |base, index| Ok(subscript(base, index))),
            Node::Cast(operand, cast) => cast.apply(operand.eval(scope)?, arena),
            Node::TryCast(operand, cast) => Ok(cast.apply(operand.eval(scope)?, arena).unwrap_or_default()),
            Node::Shift(time, interval) => crate::time::shifted(time.eval(scope)?, *interval),
            Node::Call(site) => site.eval(scope),
            Node::UserCall(call) => call.eval(scope),
            Node::Negate(operand) => arithmetic::negate(operand.eval(scope)?, arena),
            Node::Arithmetic { op, operands, quotient_scale } => {
                pair(operands, scope, |a, b| arithmetic::apply(*op, a, b, *quotient_scale, arena))
            }
            Node::Append(parts) => append(parts, scope),
            Node::Compare(op, operands) => pair(operands, scope, |a, b| Ok(Value::Boolean(compare(*op, &a, &b)))),
            Node::Not(operand) => operand.truth(scope).map(|truth| boolean(truth.map(|holds| !holds))),
            Node::And(operands) => decided_by(false, operands, scope).map(boolean),
            Node::Or(operands) => decided_by(true, operands, scope).map(boolean),
            Node::IsNull(operand) => operand.eval(scope).map(|value| Value::Boolean(value.is_null())),
            Node::NotNull(operand, stand_in) => operand.eval(scope).and_then(|value| match value {
                Value::Null => {
                    stand_in.as_ref().map(OwnedValue::get).ok_or_else(|| EvalError::new("an operand is NULL"))
                }
                _ => Ok(value),
            }),
            Node::Between(operands) => between(operands, scope).map(Value::Boolean),
            Node::In(operand, list) => is_in(operand, list, scope).map(Value::Boolean),
            Node::InSorted(operand, sorted) => operand.eval(scope).map(|value| {
                let has = |items: &[Value]| items.binary_search_by(|item| item.compare(&value)).is_ok();
                Value::Boolean(matches!(sorted.get(), Value::Array(items) if has(items)))
            }),
            Node::Like(operands, escape) => pair(operands, scope, |value, pattern| {
                Ok(boolean(text(value).zip(text(pattern)).map(|(text, pattern)| like::matches(text, pattern, *escape))))
            }),
            Node::LikePlain(operand, pattern) => {
                operand.eval(scope).map(|value| boolean(text(value).map(|text| pattern.matches(text))))
            }
            Node::Case { operand, branches, otherwise } => {
                choose(operand.as_deref(), branches, scope)?.unwrap_or(otherwise).eval(scope)
            }
            Node::Array(elements) => Ok(Value::Array(all(elements))),
            Node::Struct(fields) => Ok(Value::Struct(all(fields))),
            Node::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| (key.eval_or_null(scope), value.eval_or_null(scope)));
                Ok(output::map(arena.alloc_slice_fill_iter(entries), arena))
            }
        }
    }
}

#[inline(always)]
fn pair<'a>(
    [left, right]: &'a [Node; 2],
    scope: &Scope<'_, 'a>,
    combine: impl FnOnce(Value<'a>, Value<'a>) -> Eval<Value<'a>>,
) -> Eval<Value<'a>> {
    combine(left.eval(scope)?, right.eval(scope)?)
}

fn text(value: Value<'_>) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn boolean(truth: Option<bool>) -> Value<'static> {
    truth.map_or(Value::Null, Value::Boolean)
}

/// Arrays count from 1, and from the end when the index is negative.
fn subscript<'a>(base: Value<'a>, index: Value) -> Value<'a> {
    let found = match (base, index) {
        (Value::Array(items), Value::BigInt(index)) => {
            let offset = if index < 0 { items.len() as i64 + index } else { index - 1 };
            usize::try_from(offset).ok().and_then(|offset| items.get(offset))
        }
        (Value::Map(entries), _) => entries.iter().find(|(key, _)| *key == index).map(|(_, value)| value),
        _ => None,
    };
    found.copied().unwrap_or_default()
}

/// NULL if any part is.
fn append<'a>(parts: &'a [Node], scope: &Scope<'_, 'a>) -> Eval<Value<'a>> {
    let (mut joined, mut bytes, mut is_null) = (output::Text::new(scope.arena), None, false);
    for part in parts {
        match part.eval(scope)? {
            Value::String(part) => joined.push_str(part),
            Value::Bytes(part) => {
                let bytes = bytes.get_or_insert_with(|| ArenaVec::new_in(scope.arena));
                output::check_size::<u8>(bytes.len() + part.len())?;
                bytes.extend_from_slice_copy(part);
            }
            _ => is_null = true,
        }
    }
    match bytes {
        _ if is_null => Ok(Value::Null),
        Some(bytes) => Ok(Value::Bytes(bytes.into_bump_slice())),
        None => joined.finish().map(Value::String),
    }
}

/// `AND` or `OR`: one operand that is `deciding` gives the result. Without one, a NULL leaves it unknown.
#[inline]
fn decided_by<'a>(deciding: bool, operands: &'a [Node], scope: &Scope<'_, 'a>) -> Eval<Option<bool>> {
    let mut result = Some(!deciding);
    for operand in operands {
        match operand.truth(scope)? {
            Some(truth) if truth == deciding => return Ok(Some(deciding)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}

fn between<'a>([operand, low, high]: &'a [Node; 3], scope: &Scope<'_, 'a>) -> Eval<bool> {
    let value = operand.eval(scope)?;
    Ok(compare(CompareOp::GtEq, &value, &low.eval(scope)?) && compare(CompareOp::LtEq, &value, &high.eval(scope)?))
}

fn is_in<'a>(operand: &'a Node, list: &'a [Node], scope: &Scope<'_, 'a>) -> Eval<bool> {
    let value = operand.eval(scope)?;
    for item in list {
        if compare(CompareOp::Eq, &value, &item.eval(scope)?) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn choose<'a>(
    operand: Option<&'a Node>,
    branches: &'a [(Node, Node)],
    scope: &Scope<'_, 'a>,
) -> Eval<Option<&'a Node>> {
    let operand = operand.map(|operand| operand.eval(scope)).transpose()?;
    for (when, then) in branches {
        let taken = match &operand {
            Some(operand) => compare(CompareOp::Eq, operand, &when.eval(scope)?),
            None => when.truth(scope)? == Some(true),
        };
        if taken {
            return Ok(Some(then));
        }
    }
    Ok(None)
}
