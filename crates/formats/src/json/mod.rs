//! JSON. `scanner` knows the syntax, `decode` steers it by the columns, and `encode` writes. `connect` adds what
//! Kafka Connect's JSON means.

mod connect;
mod decode;
mod encode;
mod fault;
mod field_names;
mod runs;
mod scanner;

pub(crate) use connect::{ConnectDecoder, Meaning};
pub(crate) use decode::JsonDecoder;
pub(crate) use encode::JsonEncoder;
pub use encode::{write_rest_value, write_string, write_value};
