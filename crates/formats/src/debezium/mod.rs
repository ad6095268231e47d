//! `DEBEZIUM_JSON` and `DEBEZIUM_AVRO`: a topic of change envelopes, read as the rows that they describe.

mod options;
mod unavailable;

use freshet_types::{Arena, Field, SqlType, Timestamp, Value};
use serde_json::Value as Json;

pub use self::options::DebeziumOptions;
use self::unavailable::{PLACEHOLDER, is_unavailable};
use crate::error::excerpt;
use crate::framed::FramedDecoder;
use crate::json::ConnectDecoder;
use crate::registry::Document;
use crate::{CodecError, Decoder, Encoding, FindHeader, Format, Formats, Layout, Presence, Side};

pub(crate) fn decoder(formats: &Formats, layout: Layout, wanted: &[bool]) -> Box<dyn Decoder> {
    let options = layout.encoding.debezium.clone();
    // `path` gives the way to a column of the table, among `columns`.
    let plain = |columns: &[Field], unwrapped, path: fn(String) -> Vec<String>| -> Box<dyn Decoder> {
        let encoding = &Encoding { unwrapped, format: layout.encoding.format.plain(), ..layout.encoding.clone() };
        let layout = Layout { encoding, columns, ..layout };
        let stated = options.meanings().map(|(column, meaning)| (path(column.clone()), meaning));
        match encoding.format {
            Format::Json => Box::new(ConnectDecoder::new(layout, stated.collect())),
            _ => Box::new(FramedDecoder::new(formats, layout, &vec![true; columns.len()])),
        }
    };
    let names = layout.columns.iter().map(|column| column.name.clone()).collect();
    if layout.side == Side::Key {
        let bare = (layout.columns.len() == 1).then(|| plain(layout.columns, true, |_| Vec::new()));
        return Box::new(KeyDecoder { record: plain(layout.columns, false, |column| vec![column]), bare, names });
    }
    let envelope = [
        Field::new("after", SqlType::Struct(layout.columns.to_vec())),
        Field::new("op", SqlType::String),
        Field::new("source", SqlType::Struct(vec![Field::new("ts_ms", SqlType::BigInt)])),
    ];
    let envelope = plain(&envelope, false, |column| vec!["after".to_owned(), column]);
    Box::new(EnvelopeDecoder { envelope, names, wanted: wanted.to_vec(), options, time: None })
}

/// A record of the primary key's columns, or its one column after an `ExtractField` transform.
struct KeyDecoder {
    record: Box<dyn Decoder>,
    bare: Option<Box<dyn Decoder>>,
    names: Vec<String>,
}

impl Decoder for KeyDecoder {
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        self.decode_with_headers(bytes, &|_| None, arena, row)
    }

    fn decode_with_headers<'a>(
        &mut self,
        bytes: &'a [u8],
        header: FindHeader<'_, 'a>,
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> Result<Presence, CodecError> {
        let presence = match (self.record.decode_with_headers(bytes, header, arena, row), &mut self.bare) {
            (Err(error @ CodecError::BadRecord(_)), Some(bare)) => {
                match bare.decode_with_headers(bytes, header, arena, row) {
                    Err(CodecError::BadRecord(_)) => return Err(error),
                    outcome => outcome?,
                }
            }
            (outcome, _) => outcome?,
        };
        // Under a misspelt name, every row would have the same key.
        if presence == Presence::Row && row.iter().all(Value::is_null) {
            let names = self.names.join(", ");
            return Err(CodecError::BadRecord(format!("it has no field {names}: name the source's primary key")));
        }
        Ok(presence)
    }
}

struct EnvelopeDecoder {
    envelope: Box<dyn Decoder>,
    names: Vec<String>,
    wanted: Vec<bool>,
    options: DebeziumOptions,
    time: Option<Timestamp>,
}

impl EnvelopeDecoder {
    /// `what` names the column, or says why it could not be read.
    #[cold]
    fn unavailable(&self, what: &str) -> CodecError {
        let problem =
            format!("{what}: the database did not log its unchanged value; give the table REPLICA IDENTITY FULL");
        incomplete(problem, "UNAVAILABLE", self.options.skips_unavailable)
    }
}

/// A change that has happened, and cannot be followed. Skipping it would leave a table wrong, so that must be asked for.
#[cold]
fn incomplete(problem: String, kind: &str, is_skipped: bool) -> CodecError {
    match is_skipped {
        true => CodecError::BadRecord(problem),
        false => CodecError::Unavailable(format!(
            "a change cannot be followed: {problem}. To go on without such changes, and so differ from the database, \
             add DEBEZIUM_SKIP='{kind}' to the source, and CREATE OR REPLACE the source and then the query"
        )),
    }
}

impl Decoder for EnvelopeDecoder {
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        self.decode_with_headers(bytes, &|_| None, arena, row)
    }

    fn decode_with_headers<'a>(
        &mut self,
        bytes: &'a [u8],
        header: FindHeader<'_, 'a>,
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> Result<Presence, CodecError> {
        let mut envelope = [Value::Null; 3];
        let presence = match self.envelope.decode_with_headers(bytes, header, arena, &mut envelope) {
            // The placeholder is no value of most types.
            Err(CodecError::BadRecord(problem)) if problem.contains(PLACEHOLDER) => {
                return Err(self.unavailable(&problem));
            }
            outcome => outcome?,
        };
        let [after, operation, source] = envelope;
        self.time = match source {
            // Some snapshots have a time of 0.
            Value::Struct(&[Value::BigInt(millis @ 1..)]) => Some(Timestamp(millis)),
            _ => None,
        };
        let problem = match (operation, after) {
            _ if presence == Presence::Null => return Ok(Presence::Null),
            (Value::String("d"), _) => return Ok(Presence::Null),
            (Value::String("c" | "r" | "u"), Value::Struct(values)) => {
                for (column, value) in values.iter().enumerate().filter(|(column, _)| self.wanted[*column]) {
                    if is_unavailable(value) {
                        return Err(self.unavailable(&format!("column {}", self.names[column])));
                    }
                    row[column] = *value;
                }
                return Ok(Presence::Row);
            }
            (Value::String("c" | "r" | "u"), _) => "its envelope has no row in `after`".to_owned(),
            (Value::String("t"), _) => {
                let problem = "it is a TRUNCATE, which names no rows to delete".to_owned();
                return Err(incomplete(problem, "TRUNCATE", self.options.skips_truncates));
            }
            (Value::String(other), _) => format!("its `op` is {:?}, which is no change of a row", excerpt(other)),
            _ => "it has no `op`, so it is no Debezium envelope; read unwrapped rows as JSON or AVRO".to_owned(),
        };
        Err(CodecError::BadRecord(problem))
    }

    fn units_in_millisecond(&self, path: &[usize]) -> i64 {
        let mut from_after = [0; 16];
        let Some(rest) = from_after.get_mut(1..=path.len()) else { return 1 };
        rest.copy_from_slice(path);
        self.envelope.units_in_millisecond(&from_after[..=path.len()])
    }

    fn event_time(&self) -> Option<Timestamp> {
        self.time
    }
}

/// The columns of a key or of an envelope's row, given the type of its whole Avro schema. Times are times here.
pub(crate) fn columns(ty: SqlType, side: Side, document: &Document) -> Result<SqlType, String> {
    let row = match ty {
        ty if side == Side::Key => Some(ty),
        SqlType::Struct(fields) => fields.into_iter().find(|field| field.name == "after").map(|after| after.ty),
        _ => None,
    };
    let Some(SqlType::Struct(mut columns)) = row else { return Err("it is not one that Debezium writes".to_owned()) };
    for text in document.imports.iter().map(|(_, text)| text).chain([&document.text]) {
        name_types(&serde_json::from_str(text).unwrap_or_default(), &mut columns);
    }
    Ok(SqlType::Struct(columns))
}

/// Finds the record that has these columns, wherever in `schema` it is defined.
fn name_types(schema: &Json, columns: &mut [Field]) {
    let is_row =
        |fields: &&Vec<Json>| fields.iter().map(|field| &field["name"]).eq(columns.iter().map(|column| &column.name));
    match (schema["fields"].as_array().filter(is_row), schema) {
        (Some(fields), _) => {
            fields.iter().zip(columns).for_each(|(field, column)| name_type(&field["type"], &mut column.ty))
        }
        (_, Json::Array(branches)) => branches.iter().for_each(|branch| name_types(branch, columns)),
        (_, Json::Object(object)) => object.values().for_each(|inner| name_types(inner, columns)),
        _ => {}
    }
}

fn name_type(schema: &Json, ty: &mut SqlType) {
    let name = schema["connect.name"].as_str().and_then(|name| name.strip_prefix("io.debezium.time."));
    match (schema, name, &mut *ty) {
        (Json::Array(branches), ..) => branches.iter().for_each(|branch| name_type(branch, ty)),
        (_, _, SqlType::Array(item)) => name_type(&schema["items"], item),
        (_, Some(name), _) if name.ends_with("Timestamp") => *ty = SqlType::Timestamp,
        (_, Some(name), _) if name.ends_with("Time") => *ty = SqlType::Time,
        (_, Some(name), _) if name.ends_with("Date") => *ty = SqlType::Date,
        _ => {}
    }
}
