//! Syntax trees as SQL that parses back to an equal tree. This file prints names, literals and types.

mod expr;
mod pattern;
mod query;
mod statement;

use std::fmt::{self, Display, Formatter};

use freshet_types::{JavaDouble, Millis};

use crate::token::is_reserved;
use crate::{Ident, Literal, SCALAR_TYPES, TimeUnit, TypeName};

/// Words that are not reserved, but that some statement would take for a keyword where a name may stand.
const CONTEXTUAL: [&str; 6] = ["ALL", "CROSS", "DELETE", "EXTENDED", "STREAMS", "TABLES"];

/// Text within a quote character.
struct Quoted<'a>(char, &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Quoted(quote, text) = *self;
        write!(f, "{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
    }
}

fn string(text: &str) -> Quoted<'_> {
    Quoted('\'', text)
}

/// Items with commas between.
struct List<'a, T>(&'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        separated(f, self.0, ", ", |f, item| item.fmt(f))
    }
}

fn separated<T>(
    f: &mut Formatter,
    items: &[T],
    separator: &str,
    mut write: impl FnMut(&mut Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    items.iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(when(index > 0, separator))?;
        write(f, item)
    })
}

fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// Writes `prefix` and the value, if there is one.
fn optional(f: &mut Formatter, prefix: &str, value: Option<impl Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, "{prefix}{value}"))
}

/// A length of time, in the largest unit that divides it.
pub struct Duration(pub Millis);

impl Display for Duration {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Millis(millis) = self.0;
        let unit = TimeUnit::ALL.into_iter().rfind(|unit| millis != 0 && millis % unit.length().0 == 0);
        let unit = unit.unwrap_or(TimeUnit::Seconds);
        write!(f, "{} {unit}", millis / unit.length().0)
    }
}

impl Display for TimeUnit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(self.plural())
    }
}

impl Display for Ident {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = self.name.as_str();
        let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
            && !is_reserved(name)
            && !CONTEXTUAL.contains(&name);
        if is_plain { f.write_str(name) } else { Quoted('`', name).fmt(f) }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Literal::Null => f.write_str("NULL"),
            Literal::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Literal::Int(number) => write!(f, "{number}"),
            Literal::BigInt(number) => write!(f, "{number}"),
            Literal::Decimal(digits) => f.write_str(digits),
            Literal::Double(number) => {
                let text = JavaDouble(*number).to_string();
                write!(f, "{text}{}", when(!text.contains('E'), "E0"))
            }
            Literal::String(text) => string(text).fmt(f),
        }
    }
}

impl Display for TypeName {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            TypeName::Scalar(ty) => ty.fmt(f),
            TypeName::Array(element) => write!(f, "ARRAY<{element}>"),
            TypeName::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            TypeName::Struct(fields) => {
                f.write_str("STRUCT<")?;
                separated(f, fields, ", ", |f, (name, ty)| write!(f, "{name} {ty}"))?;
                f.write_str(">")
            }
            TypeName::Custom(custom) => {
                let mut built_in =
                    SCALAR_TYPES.iter().map(|(name, _)| *name).chain(["DECIMAL", "ARRAY", "MAP", "STRUCT"]);
                if built_in.any(|name| name == custom.name) { Quoted('`', &custom.name).fmt(f) } else { custom.fmt(f) }
            }
        }
    }
}
