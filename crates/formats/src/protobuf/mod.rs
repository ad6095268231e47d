//! Protobuf. `files` compiles `.proto` text, `model` reduces a message to what decides its bytes, `decode` and `encode`
//! compile plans from that, and `generate` writes the schema of a list of columns.

mod decode;
mod editions;
mod encode;
mod files;
mod generate;
mod model;
mod well_known;

pub(crate) use decode::ProtobufDecoder;
pub(crate) use encode::ProtobufEncoder;
pub use files::compile;
pub(crate) use files::{message_at, message_named, serialize, write_indexes};
pub(crate) use generate::schema_text;
pub(crate) use model::Message;
