//! Which columns each format can hold.

use freshet_types::{Field, SqlType};

use crate::schemas::{generated_message, generated_schema};
use crate::{Encoding, Format, FormatError, Side};

/// Refuses what ksqlDB refuses.
pub fn check(encoding: &Encoding, side: Side, columns: &[Field]) -> Result<(), FormatError> {
    let format = encoding.format;
    let invalid = |message| Err(FormatError::Invalid(message));
    let holding = |test: fn(&SqlType) -> bool| columns.iter().find(|column| column.ty.contains(&test));
    let listed = || columns.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");

    if side == Side::Key
        && let Some(column) = holding(|ty| matches!(ty, SqlType::Map(..)))
    {
        return invalid(format!(
            "a key cannot contain a MAP, because equal maps may be written as different bytes: {column}"
        ));
    }
    if encoding.delimiter.is_some() && format != Format::Delimited {
        return invalid(format!("the {format} format takes no delimiter; only DELIMITED does"));
    }
    if encoding.unwrapped && columns.len() > 1 {
        return invalid(format!("only a single column can be written unwrapped, and the {side} has {}", listed()));
    }
    let unsupported = match format {
        Format::Json
        | Format::JsonSr
        | Format::Avro
        | Format::Protobuf
        | Format::ProtobufNoSr
        | Format::DebeziumJson
        | Format::DebeziumAvro => {
            if let Some(column) = holding(|ty| matches!(ty, SqlType::Map(key, _) if **key != SqlType::String)) {
                return invalid(format!("the {format} format only supports a MAP with STRING keys: {column}"));
            }
            match format {
                _ if encoding.schema_id.is_some() || columns.is_empty() => {}
                Format::Avro => drop(generated_schema(encoding, columns)?),
                Format::Protobuf | Format::ProtobufNoSr => drop(generated_message(encoding, columns)?),
                _ => {}
            }
            None
        }
        Format::Delimited => holding(|ty| matches!(ty, SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_))),
        Format::Kafka if columns.len() > 1 => {
            let property = if side == Side::Key { "KEY_FORMAT" } else { "VALUE_FORMAT" };
            return invalid(format!(
                "the KAFKA format only supports a single column, and the {side} has {}; add {property}='JSON' to WITH",
                listed()
            ));
        }
        Format::Kafka => holding(|ty| {
            !matches!(ty, SqlType::Int | SqlType::BigInt | SqlType::Double | SqlType::String | SqlType::Bytes)
        }),
        Format::None if columns.is_empty() => None,
        Format::None => {
            return invalid(format!(
                "the NONE format can only be used with no columns, and the {side} has {}",
                listed()
            ));
        }
    };
    match unsupported {
        Some(Field { name, ty }) => invalid(format!(
            "the {format} format does not support type {}, which {side} column {name} has; JSON does",
            ty.base_name()
        )),
        None => Ok(()),
    }
}
