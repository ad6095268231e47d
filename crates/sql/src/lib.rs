//! ksqlDB's SQL: text to syntax tree and back, with source spans.
//!
//! A script is [`split`] into statements, each has its `${variables}` replaced by [`substitute`], and
//! [`parse_statement`] makes its tree. Nothing here knows which streams, columns or functions exist. Text that need not
//! be valid is read as [`words`].
//!
//! ```
//! let script = "select id, amount * 2 from orders emit changes;\nSELECT id FORM orders;";
//! let [first, second] = freshet_sql::split(script)[..] else { panic!("two statements") };
//!
//! let statement = freshet_sql::parse_statement(&script[first.range()]).unwrap();
//! assert_eq!(statement.to_string(), "SELECT ID, AMOUNT * 2 FROM ORDERS EMIT CHANGES;");
//!
//! let error = freshet_sql::parse_statement(&script[second.range()]).unwrap_err();
//! assert!(error.shifted(second.start).render(script).ends_with("^^^^ did you mean FROM?"));
//! ```

mod ast;
mod error;
mod parser;
mod print;
mod script;
mod secrets;
mod token;
mod variables;
pub mod with_properties;
mod words;

pub use ast::*;
pub use error::{Error, Result, Span};
pub use parser::{expected_after, parse_columns, parse_expr, parse_statement, parse_type};
pub use print::Duration;
pub use script::{is_complete, split};
pub use secrets::{SecretVariables, mask_secrets};
pub use variables::{escape_references, follow_definition, set_variable, size_with_values, substitute};
pub use words::{Word, WordKind, words};
