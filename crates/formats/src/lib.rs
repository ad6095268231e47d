//! Record bytes to rows and back, with ksqlDB's coercions and bytes.
//!
//! A [`Decoder`] or [`Encoder`] is built once from the columns of a key or a value. Decoding borrows from the record
//! where it can, and from an arena where it cannot. A column that nobody wants is checked but not built, so whether a
//! record is bad never depends on the query that reads it.
//!
//! Avro, Protobuf and `JSON_SR` records name their schema in a [`registry`]. Their decoders compile a plan for each
//! schema that they meet.
//!
//! ```
//! use freshet_formats::{Encoding, Format, Formats, Layout, Side};
//! use freshet_types::{Arena, Field, SqlType, Value};
//!
//! let columns = [Field::new("CITY", SqlType::String), Field::new("VISITS", SqlType::Int)];
//! let (json, csv) = (Encoding::new(Format::Json), Encoding::new(Format::Delimited));
//! let layout = |encoding| Layout { topic: "cities", side: Side::Value, encoding, columns: &columns };
//! let formats = Formats::default();
//!
//! let (arena, mut row, mut bytes) = (Arena::new(), [Value::Null; 2], Vec::new());
//! formats.decoder(layout(&json), &[true, true])?.decode(br#"{"visits": "7", "city": "Oslo"}"#, &arena, &mut row)?;
//! formats.encoder(layout(&csv))?.encode(&row, &mut bytes)?;
//! assert_eq!(bytes, b"Oslo,7");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod avro;
mod binary;
mod check;
mod codec;
mod debezium;
mod delimited;
mod encoding;
mod error;
mod framed;
pub mod json;
mod json_schema;
mod kafka;
mod mapping;
mod none;
mod protobuf;
pub mod registry;
mod scalar_text;
mod schemas;

pub use avro::{default_key_name as default_avro_key_name, parse_schemas as parse_avro};
pub use check::check;
pub use codec::{Decoder, Encoder, FindHeader, Formats, Layout, Presence, SCHEMA_HEADERS, Side};
pub use debezium::DebeziumOptions;
pub use encoding::{Encoding, Format, Nullable, SubjectStrategy, parse_delimiter};
pub use error::{CodecError, FormatError};
pub use protobuf::compile as compile_proto;
pub use schemas::generated_schema;
