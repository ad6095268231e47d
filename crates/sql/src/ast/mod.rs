//! The syntax tree. Every node displays as SQL that parses back to an equal node.

mod expr;
mod function;
mod pattern;
mod query;
mod start_at;
mod statement;
mod type_name;

pub use expr::*;
pub use function::*;
pub use pattern::*;
pub use query::*;
pub use start_at::*;
pub use statement::*;
pub use type_name::*;

use crate::Span;

/// A name, without its quotes. One that had none is in upper case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ident {
    pub name: String,
    pub span: Span,
}

impl Ident {
    pub fn new(name: impl Into<String>) -> Ident {
        Ident { name: name.into(), span: Span::default() }
    }

    /// A name given outside a statement, read as SQL would: in any case, unless it is quoted.
    pub fn as_written(text: &str) -> Ident {
        Ident::new(unquoted(text).map_or_else(|| text.to_uppercase(), str::to_owned))
    }
}

/// What stands between the quotes of a quoted name.
pub fn unquoted(name: &str) -> Option<&str> {
    ['`', '"'].into_iter().find_map(|quote| name.strip_prefix(quote)?.strip_suffix(quote))
}
