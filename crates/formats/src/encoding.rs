//! The formats, and their options.

use std::fmt;
use std::str::FromStr;

use freshet_types::nearest_name;
use serde::{Deserialize, Serialize};

use crate::registry::SchemaId;
use crate::{DebeziumOptions, FormatError};

/// Stored in the command topic: variants may be added, never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    Json,
    Delimited,
    Kafka,
    None,
    Avro,
    Protobuf,
    ProtobufNoSr,
    JsonSr,
    DebeziumJson,
    DebeziumAvro,
}

impl Format {
    pub const ALL: [Format; 10] = {
        use Format::*;
        [Json, Delimited, Kafka, None, Avro, Protobuf, ProtobufNoSr, JsonSr, DebeziumJson, DebeziumAvro]
    };

    /// As written in a `WITH` clause.
    pub fn name(self) -> &'static str {
        match self {
            Format::Json => "JSON",
            Format::Delimited => "DELIMITED",
            Format::Kafka => "KAFKA",
            Format::None => "NONE",
            Format::Avro => "AVRO",
            Format::Protobuf => "PROTOBUF",
            Format::ProtobufNoSr => "PROTOBUF_NOSR",
            Format::JsonSr => "JSON_SR",
            Format::DebeziumJson => "DEBEZIUM_JSON",
            Format::DebeziumAvro => "DEBEZIUM_AVRO",
        }
    }

    /// The format of a Debezium format's bytes, in which results are written too. Any other is its own.
    pub fn plain(self) -> Format {
        match self {
            Format::DebeziumJson => Format::Json,
            Format::DebeziumAvro => Format::Avro,
            format => format,
        }
    }

    /// Such a format is only read.
    pub fn is_debezium(self) -> bool {
        self.plain() != self
    }

    /// Whether a single column can be written as a record with one field: `WRAP_SINGLE_VALUE=true`.
    pub fn supports_wrapping(self) -> bool {
        !matches!(self, Format::Delimited | Format::Kafka | Format::None)
    }

    /// Whether a single column can be written bare: `WRAP_SINGLE_VALUE=false`.
    pub fn supports_unwrapping(self) -> bool {
        !matches!(self, Format::Protobuf | Format::ProtobufNoSr | Format::None) && !self.is_debezium()
    }

    pub fn is_protobuf(self) -> bool {
        matches!(self, Format::Protobuf | Format::ProtobufNoSr)
    }

    pub fn uses_registry(self) -> bool {
        matches!(self.plain(), Format::Avro | Format::Protobuf | Format::JsonSr)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Format, FormatError> {
        Format::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = Format::ALL.map(Format::name);
            let nearest = if name.eq_ignore_ascii_case("CSV") { Some("DELIMITED") } else { nearest_name(name, names) };
            FormatError::Invalid(match nearest {
                Some(nearest) => format!("unknown format {name}: did you mean {nearest}?"),
                None => format!("unknown format {name}: the formats are {}", names.join(", ")),
            })
        })
    }
}

/// How the key or the value of a topic is written. Stored in the command topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    pub format: Format,
    /// For `DELIMITED` only. `None` is a comma.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<char>,
    /// A single column is written bare. `DELIMITED` and `KAFKA` write the same bytes either way.
    #[serde(default)]
    pub unwrapped: bool,
    /// The registered schema to write with, in place of one made from the columns. Reading never needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<SchemaId>,
    /// The full name of the record or message: the one to pick from a schema, or to give a new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_name: Option<String>,
    /// For Protobuf only. `None` writes a NULL as its type's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nullable: Option<Nullable>,
    /// `None` names the subject after the topic and the side.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject_strategy: Option<SubjectStrategy>,
    #[serde(default, skip_serializing_if = "DebeziumOptions::is_default")]
    pub debezium: DebeziumOptions,
}

/// Names a subject after [`Encoding::schema_name`], so that a topic can hold several types. Stored in the command topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SubjectStrategy {
    RecordName,
    TopicRecordName,
}

/// How a Protobuf schema made from columns tells a NULL from a zero. Stored in the command topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Nullable {
    Optional,
    Wrapper,
}

impl Encoding {
    pub fn new(format: Format) -> Encoding {
        Encoding {
            format,
            delimiter: None,
            unwrapped: false,
            schema_id: None,
            schema_name: None,
            nullable: None,
            subject_strategy: None,
            debezium: DebeziumOptions::default(),
        }
    }

    /// Whether the two describe the same records, whatever they state about them.
    pub fn has_same_bytes(&self, other: &Encoding) -> bool {
        *self == Encoding { debezium: self.debezium.clone(), ..other.clone() }
    }
}

/// Reads the value of `KEY_DELIMITER` or `VALUE_DELIMITER`.
pub fn parse_delimiter(text: &str) -> Result<char, FormatError> {
    let mut characters = text.chars();
    let problem = match (characters.next(), characters.next()) {
        _ if text.eq_ignore_ascii_case("TAB") => return Ok('\t'),
        _ if text.eq_ignore_ascii_case("SPACE") => return Ok(' '),
        _ if text.trim().is_empty() => "it cannot be empty or blank; write 'TAB' or 'SPACE' for those",
        (Some('"'), None) => "the double quote is what encloses a field",
        (Some(delimiter), None) => return Ok(delimiter),
        _ => "it must be a single character, 'TAB' or 'SPACE'",
    };
    Err(FormatError::Invalid(format!("invalid delimiter '{text}': {problem}")))
}
