//! ksqlDB's SQL: text to syntax tree and back, with source spans.

mod ast;
mod error;

pub use ast::*;
pub use error::{Error, Result, Span};
