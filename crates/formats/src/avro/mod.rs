//! Avro. `model` reduces a schema to what decides its bytes, `decode` and `encode` compile plans from that, and
//! `generate` writes the schema of a list of columns.

mod decode;
mod encode;
mod generate;
mod model;

pub(crate) use decode::AvroDecoder;
pub(crate) use encode::AvroEncoder;
pub use generate::default_key_name;
pub(crate) use generate::schema_text;
pub(crate) use model::{Node, parse_schemas};
