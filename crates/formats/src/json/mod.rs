//! JSON. `scanner` knows the syntax, `decode` steers it by the columns, and `encode` writes.

mod decode;
mod encode;
mod fault;
mod field_names;
mod runs;
mod scanner;

pub(crate) use decode::JsonDecoder;
pub(crate) use encode::JsonEncoder;
pub use encode::{write_rest_value, write_string, write_value};
