//! Avro. `parse` reads a schema, `model` reduces it to what decides its bytes, `decode` and `encode` compile plans from
//! that, and `generate` writes the schema of a list of columns.

mod decode;
mod encode;
mod generate;
mod model;
mod parse;

pub(crate) use decode::AvroDecoder;
pub(crate) use encode::AvroEncoder;
pub use generate::default_key_name;
pub(crate) use generate::schema_text;
pub(crate) use model::Model;
pub use parse::parse_schemas;
