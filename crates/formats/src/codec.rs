//! What every format provides, and the choice between them.

use std::fmt;
use std::sync::Arc;

use freshet_types::{Arena, Field, Timestamp, Value};

use crate::delimited::{DelimitedDecoder, DelimitedEncoder};
use crate::framed::{FramedDecoder, FramedEncoder};
use crate::json::{JsonDecoder, JsonEncoder};
use crate::kafka::KafkaCodec;
use crate::none::NoneCodec;
use crate::protobuf::{ProtobufDecoder, ProtobufEncoder};
use crate::registry::{BuiltInRegistry, Registry, subject};
use crate::schemas::{generated_message, unfit};
use crate::{CodecError, Encoding, Format, FormatError, SubjectStrategy, check, debezium};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Key,
    Value,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Side::Key => "key",
            Side::Value => "value",
        })
    }
}

/// One side of a topic's records.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    pub topic: &'a str,
    pub side: Side,
    pub encoding: &'a Encoding,
    pub columns: &'a [Field],
}

impl Layout<'_> {
    /// Where its schemas are registered.
    pub fn subject(&self) -> String {
        match (self.encoding.subject_strategy, &self.encoding.schema_name) {
            (Some(SubjectStrategy::RecordName), Some(name)) => name.clone(),
            (Some(SubjectStrategy::TopicRecordName), Some(name)) => format!("{}-{name}", self.topic),
            _ => subject(self.topic, self.side),
        }
    }

    /// A key with no columns is neither read nor written, whatever its format.
    fn format(&self) -> Format {
        match self.encoding.format {
            Format::Json if self.side == Side::Value && !self.encoding.unwrapped => Format::Json,
            format if format.is_debezium() && self.side == Side::Value => format,
            _ if self.columns.is_empty() => Format::None,
            format => format,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Row,
    /// The bytes mean "no value", as JSON's `null` does; or the row is written as a null key or value, as an unwrapped
    /// NULL is, and no bytes were appended.
    Null,
}

/// The headers in which a producer may name the schemas of the key and the value. They are not true of a result.
pub const SCHEMA_HEADERS: [&str; 2] = ["__key_schema_id", "__value_schema_id"];

/// Gives the value of a record's header, by its name.
pub type FindHeader<'f, 'a> = &'f dyn Fn(&str) -> Option<&'a [u8]>;

pub trait Decoder: Send {
    /// `row` has one slot for each column and arrives all null. After an error its content means nothing.
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError>;

    /// As [`Decoder::decode`], for a record whose headers may name its schema.
    fn decode_with_headers<'a>(
        &mut self,
        bytes: &'a [u8],
        _header: FindHeader<'_, 'a>,
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> Result<Presence, CodecError> {
        self.decode(bytes, arena, row)
    }

    /// How many of a number's units make a millisecond, by the schema of the record that was decoded last. `path` is a
    /// column's position, and those of the fields that lead on to the number.
    fn units_in_millisecond(&self, _path: &[usize]) -> i64 {
        1
    }

    /// When the change in the record that was decoded last was made, if its format tells.
    fn event_time(&self) -> Option<Timestamp> {
        None
    }
}

pub trait Encoder: Send {
    /// Appends to `out`.
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> Result<Presence, CodecError>;
}

/// Builds decoders and encoders. The default has an empty registry in memory.
#[derive(Clone, Debug)]
pub struct Formats {
    registry: Option<Arc<dyn Registry>>,
}

impl Default for Formats {
    fn default() -> Formats {
        Formats::new(BuiltInRegistry::default())
    }
}

impl Formats {
    pub fn new(registry: impl Registry + 'static) -> Formats {
        Formats { registry: Some(Arc::new(registry)) }
    }

    pub fn without_registry() -> Formats {
        Formats { registry: None }
    }

    /// A missing registry is not a record's fault, so a query that needs one waits for it.
    pub fn registry(&self) -> Result<&dyn Registry, FormatError> {
        const MISSING: &str = "AVRO, PROTOBUF and JSON_SR need a Schema Registry: set ksql.schema.registry.url";
        self.registry.as_deref().ok_or_else(|| FormatError::Unavailable(MISSING.to_owned()))
    }

    /// `wanted` has an entry for each column. The others stay null, but a bad value in one still makes a bad record.
    pub fn decoder(&self, layout: Layout, wanted: &[bool]) -> Result<Box<dyn Decoder>, FormatError> {
        assert_eq!(wanted.len(), layout.columns.len(), "`wanted` has an entry for each column");
        check(layout.encoding, layout.side, layout.columns)?;
        Ok(match layout.format() {
            Format::Json => Box::new(JsonDecoder::new(layout, wanted)),
            Format::Delimited => Box::new(DelimitedDecoder::new(layout, wanted)),
            Format::Kafka => Box::new(KafkaCodec { column: layout.columns[0].clone(), wanted: wanted[0] }),
            Format::None => Box::new(NoneCodec),
            Format::Avro | Format::Protobuf | Format::JsonSr => Box::new(FramedDecoder::new(self, layout, wanted)),
            Format::DebeziumJson | Format::DebeziumAvro => debezium::decoder(self, layout, wanted),
            Format::ProtobufNoSr => Box::new(ProtobufDecoder::new(
                &generated_message(layout.encoding, layout.columns)?,
                layout.columns,
                wanted,
            )),
        })
    }

    pub fn encoder(&self, layout: Layout) -> Result<Box<dyn Encoder>, FormatError> {
        check(layout.encoding, layout.side, layout.columns)?;
        Ok(match layout.format() {
            Format::Json => Box::new(JsonEncoder::new(layout)),
            Format::Delimited => Box::new(DelimitedEncoder::new(layout)),
            Format::Kafka => Box::new(KafkaCodec { column: layout.columns[0].clone(), wanted: true }),
            Format::None => Box::new(NoneCodec),
            Format::Avro | Format::Protobuf | Format::JsonSr => Box::new(FramedEncoder::new(self, layout)),
            format @ (Format::DebeziumJson | Format::DebeziumAvro) => {
                return Err(FormatError::Invalid(format!("the {format} format can be read, but not written")));
            }
            Format::ProtobufNoSr => {
                let encoder =
                    ProtobufEncoder::new(&generated_message(layout.encoding, layout.columns)?, layout.columns);
                Box::new(encoder.map_err(|cause| unfit(layout.encoding, &cause))?)
            }
        })
    }
}
