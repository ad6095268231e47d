//! A test's keys and values, which are JSON, as bytes in a topic's format, and back.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::{Format, Formats, Layout};
use freshet_types::SqlType;
use serde_json::Value as Json;

/// A string as it is, and anything else as JSON.
pub(crate) fn text_of(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}

pub(crate) fn encode(json: &Json, layout: Layout, formats: &Formats) -> Result<Option<Vec<u8>>, String> {
    let (format, columns) = (layout.encoding.format, layout.columns);
    let text = text_of(json);
    let misfit = || format!("{json} does not fit the KAFKA format's {}", columns[0].ty);
    Ok(Some(match (format, columns.first().map(|column| &column.ty)) {
        _ if json.is_null() => return Ok(None),
        (Format::Json | Format::DebeziumJson, _) => json.to_string().into_bytes(),
        (Format::Kafka, Some(SqlType::Int)) => text.parse::<i32>().map_err(|_| misfit())?.to_be_bytes().into(),
        (Format::Kafka, Some(SqlType::BigInt | SqlType::Timestamp)) => {
            text.parse::<i64>().map_err(|_| misfit())?.to_be_bytes().into()
        }
        (Format::Kafka, Some(SqlType::Double)) => text.parse::<f64>().map_err(|_| misfit())?.to_be_bytes().into(),
        (Format::Kafka, Some(SqlType::Bytes)) => BASE64_STANDARD.decode(&text).map_err(|_| misfit())?,
        (Format::Kafka | Format::Delimited | Format::None, _) => text.into_bytes(),
        _ => crate::schema_bytes::encode(json, layout, formats)
            .map_err(|error| format!("{json} does not fit its {format} schema: {error}"))?,
    }))
}

pub(crate) fn decode(bytes: Option<&[u8]>, layout: Layout, formats: &Formats) -> Result<Json, String> {
    let (format, columns) = (layout.encoding.format, layout.columns);
    let Some(bytes) = bytes else { return Ok(Json::Null) };
    let malformed = || format!("{:?} is not valid {}", String::from_utf8_lossy(bytes), format.name());
    let eight = || <[u8; 8]>::try_from(bytes).map_err(|_| malformed());
    Ok(match (format, columns.first().map(|column| &column.ty)) {
        // A tombstone has no bytes, so the text `null` must not pass for one.
        (Format::Json | Format::DebeziumJson, _) => {
            serde_json::from_slice(bytes).ok().filter(|json: &Json| !json.is_null()).ok_or_else(malformed)?
        }
        (Format::Kafka, Some(SqlType::Int)) => i32::from_be_bytes(bytes.try_into().map_err(|_| malformed())?).into(),
        (Format::Kafka, Some(SqlType::BigInt | SqlType::Timestamp)) => i64::from_be_bytes(eight()?).into(),
        (Format::Kafka, Some(SqlType::Double)) => f64::from_be_bytes(eight()?).into(),
        (Format::Kafka, Some(SqlType::Bytes)) => BASE64_STANDARD.encode(bytes).into(),
        (Format::Kafka | Format::Delimited | Format::None, _) => str::from_utf8(bytes).map_err(|_| malformed())?.into(),
        _ => {
            crate::schema_bytes::decode(bytes, layout, formats).map_err(|error| format!("{}: {error}", malformed()))?
        }
    })
}
