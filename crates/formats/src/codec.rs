//! What every format provides, and the choice between them.

use std::fmt;

use freshet_types::{Arena, Field, Value};

use crate::delimited::{DelimitedDecoder, DelimitedEncoder};
use crate::json::{JsonDecoder, JsonEncoder};
use crate::kafka::KafkaCodec;
use crate::none::NoneCodec;
use crate::{CodecError, Encoding, Format, FormatError, check};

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
    /// A key with no columns is neither read nor written, whatever its format.
    fn format(&self) -> Format {
        match self.encoding.format {
            Format::Json if self.side == Side::Value && !self.encoding.unwrapped => Format::Json,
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

pub trait Decoder: Send {
    /// `row` has one slot for each column and arrives all null. After an error its content means nothing.
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError>;
}

pub trait Encoder: Send {
    /// Appends to `out`.
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> Result<Presence, CodecError>;
}

/// Builds decoders and encoders.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Formats {}

impl Formats {
    /// `wanted` has an entry for each column. The others stay null, but a bad value in one still makes a bad record.
    pub fn decoder(&self, layout: Layout, wanted: &[bool]) -> Result<Box<dyn Decoder>, FormatError> {
        assert_eq!(wanted.len(), layout.columns.len(), "`wanted` has an entry for each column");
        check(layout.encoding, layout.side, layout.columns)?;
        Ok(match layout.format() {
            Format::Json => Box::new(JsonDecoder::new(layout, wanted)),
            Format::Delimited => Box::new(DelimitedDecoder::new(layout, wanted)),
            Format::Kafka => Box::new(KafkaCodec { column: layout.columns[0].clone(), wanted: wanted[0] }),
            Format::None => Box::new(NoneCodec),
            format => return Err(FormatError::NotSupportedYet(format)),
        })
    }

    pub fn encoder(&self, layout: Layout) -> Result<Box<dyn Encoder>, FormatError> {
        check(layout.encoding, layout.side, layout.columns)?;
        Ok(match layout.format() {
            Format::Json => Box::new(JsonEncoder::new(layout)),
            Format::Delimited => Box::new(DelimitedEncoder::new(layout)),
            Format::Kafka => Box::new(KafkaCodec { column: layout.columns[0].clone(), wanted: true }),
            Format::None => Box::new(NoneCodec),
            format => return Err(FormatError::NotSupportedYet(format)),
        })
    }
}
