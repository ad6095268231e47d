//! Literals, which convert more freely than other expressions.

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_sql::{Error, Literal, Result};
use freshet_types::{Arena, SqlType, Value};

use super::Compiled;
use crate::cast::Cast;
use crate::decimal::{self, Shape};
use crate::node::Node;
use crate::widen::is_time;

/// The type that an expression's surroundings ask for.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'t> {
    /// A column's type. Text may be a date or a time.
    Exactly(&'t SqlType),
    /// The type of earlier items in a list. Text may also be a number or a boolean, and any literal may be text.
    Like(&'t SqlType),
}

impl<'t> Wanted<'t> {
    pub fn ty(self) -> &'t SqlType {
        let (Wanted::Exactly(ty) | Wanted::Like(ty)) = self;
        ty
    }

    /// What is wanted of a part of a container.
    pub fn part(self, select: impl FnOnce(&'t SqlType) -> Option<&'t SqlType>) -> Option<Wanted<'t>> {
        match self {
            Wanted::Exactly(ty) => select(ty).map(Wanted::Exactly),
            Wanted::Like(ty) => select(ty).map(Wanted::Like),
        }
    }
}

pub(super) fn compile(literal: &Literal, wanted: Option<Wanted>) -> Result<Compiled> {
    let arena = Arena::new();
    let invalid = |ty: &SqlType| Error::new(format!("{literal} is not a valid {ty}"));
    let value = match (literal, wanted) {
        (Literal::Null, _) => return Ok(Compiled::null()),
        (Literal::String(text), Some(Wanted::Like(ty))) if ty.is_number() => {
            number(text, &arena).ok_or_else(|| invalid(ty))?
        }
        (Literal::String(text), Some(Wanted::Like(ty @ SqlType::Boolean))) => {
            Value::Boolean(freshet_types::text::boolean(text).map_err(|_| invalid(ty))?)
        }
        (Literal::String(text), Some(Wanted::Exactly(ty @ SqlType::Bytes))) => {
            let bytes = BASE64_STANDARD.decode(text).map_err(|_| invalid(ty).hint("write base64, or use TO_BYTES"))?;
            return Ok(Compiled::new(Node::constant(Value::Bytes(&bytes)), SqlType::Bytes));
        }
        (Literal::String(text), _) => Value::String(text),
        (Literal::Boolean(flag), _) => Value::Boolean(*flag),
        (Literal::Int(number), _) => Value::Int(*number),
        (Literal::BigInt(number), _) => Value::BigInt(*number),
        (Literal::Double(number), _) => Value::Double(*number),
        (Literal::Decimal(digits), _) => {
            Value::Decimal(decimal::parse(digits, &arena).ok_or_else(|| Error::new("this is not a number"))?)
        }
    };
    let own = match value {
        Value::Boolean(_) => SqlType::Boolean,
        Value::Int(_) => SqlType::Int,
        Value::BigInt(_) => SqlType::BigInt,
        Value::Double(_) => SqlType::Double,
        Value::Decimal(number) => Shape::of_value(number).ty(),
        _ => SqlType::String,
    };
    let ty = match wanted {
        Some(Wanted::Like(ty @ SqlType::String)) => ty,
        Some(wanted) if own == SqlType::String && is_time(wanted.ty()) => wanted.ty(),
        Some(Wanted::Exactly(ty @ SqlType::Decimal { .. })) if Shape::of(&own).is_some() => ty,
        _ => &own,
    };
    let cast = Cast::new(&own, ty).ok_or_else(|| invalid(ty))?;
    let converted = cast.apply(value, &arena).map_err(|error| Error::new(error.to_string()))?;
    if matches!((value, converted), (Value::Decimal(a), Value::Decimal(b)) if a.compare(&b).is_ne()) {
        return Err(Error::new(format!("{literal} has more decimal places than {ty}")).hint("round it with CAST"));
    }
    Ok(Compiled::new(Node::constant(converted), ty.clone()))
}

/// In the narrowest type that holds it.
fn number<'a>(text: &str, arena: &'a Arena) -> Option<Value<'a>> {
    let text = text.trim();
    let whole = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::BigInt));
    whole.ok().or_else(|| decimal::parse(text, arena).map(Value::Decimal))
}
