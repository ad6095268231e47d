//! Tells the format of a topic's keys, or of its values, from their bytes, and shows them as text.

use std::collections::HashMap;

use freshet_formats::registry::SchemaId;
use freshet_formats::{Decoder, Encoding, Format, Formats, Layout, Side, compile_proto, json};
use freshet_types::{Arena, Field, SqlType, Value};
use prost_reflect::FileDescriptor;
use serde::de::IgnoredAny;

use super::protobuf;

/// Bytes that only look like a schema's id could otherwise ask the registry about one for each record.
const MAX_SCHEMAS: usize = 256;

const KAFKA_INT: &str = "KAFKA_INT";
const KAFKA_BIGINT: &str = "KAFKA_BIGINT";
const KAFKA_STRING: &str = "KAFKA_STRING";

pub(super) struct Guess {
    formats: Formats,
    schemas: HashMap<SchemaId, Option<Registered>>,
    /// The formats that fit every record so far. `None` before the first.
    fitting: Option<Vec<&'static str>>,
    has_changed: bool,
}

/// Reads the records of one registered schema.
enum Registered {
    Protobuf(FileDescriptor),
    AsJson { format: Format, decoder: Box<dyn Decoder>, columns: Vec<Field>, is_unwrapped: bool },
}

impl Guess {
    pub fn new(formats: Formats) -> Guess {
        Guess { formats, schemas: HashMap::new(), fitting: None, has_changed: true }
    }

    /// Appends text with no control character.
    pub fn show(&mut self, bytes: Option<&[u8]>, out: &mut String) {
        let Some(bytes) = bytes else { return out.push_str("<null>") };
        let registered = self.decode_registered(bytes);
        let own = registered.as_ref().map_or_else(|| plain_formats(bytes), |(format, _)| vec![format.name()]);
        self.has_changed |= self.fitting.as_ref().is_none_or(|all| all.iter().any(|name| !own.contains(name)));
        let fitting = self.fitting.get_or_insert_with(|| own.clone());
        fitting.retain(|name| own.contains(name));
        let is = |name| if fitting.is_empty() { own.contains(&name) } else { fitting.contains(&name) };
        match (registered, bytes.try_into().map(i32::from_be_bytes), bytes.try_into().map(i64::from_be_bytes)) {
            (Some((_, text)), ..) => escape(&text, out),
            (_, Ok(number), _) if is(KAFKA_INT) && !is(KAFKA_STRING) => out.push_str(&number.to_string()),
            (.., Ok(number)) if is(KAFKA_BIGINT) && !is(KAFKA_STRING) => out.push_str(&number.to_string()),
            _ => escape(bytes, out),
        }
    }

    /// The formats that fit, in ksqlDB's words, if they have changed since the last call.
    pub fn news(&mut self, window: Option<&str>) -> Option<String> {
        let windowed = |name: &&str| window.map_or((*name).to_owned(), |window| format!("{window}({name})"));
        std::mem::take(&mut self.has_changed).then(|| match self.fitting.as_deref() {
            None => "unknown, since it is null".to_owned(),
            Some([]) => "MIXED".to_owned(),
            Some(names) => names.iter().map(windowed).collect::<Vec<_>>().join(" or "),
        })
    }

    /// As JSON or as Protobuf's text, if the bytes begin with the id of a schema that they fit.
    fn decode_registered(&mut self, bytes: &[u8]) -> Option<(Format, Vec<u8>)> {
        let [0, a, b, c, d, ..] = *bytes else { return None };
        let id = SchemaId(u32::from_be_bytes([a, b, c, d]));
        if self.schemas.len() >= MAX_SCHEMAS && !self.schemas.contains_key(&id) {
            return None;
        }
        let known = self.schemas.entry(id).or_insert_with(|| Registered::new(&self.formats, id)).as_mut()?;
        let (format, decoder, columns, is_unwrapped) = match known {
            Registered::Protobuf(file) => return Some((Format::Protobuf, protobuf::text(file, &bytes[5..])?.into())),
            Registered::AsJson { format, decoder, columns, is_unwrapped } => (format, decoder, columns, is_unwrapped),
        };
        let (arena, mut text) = (Arena::new(), Vec::new());
        let mut row = vec![Value::Null; columns.len()];
        decoder.decode(bytes, &arena, &mut row).ok()?;
        match is_unwrapped {
            true => json::write_rest_value(&row[0], &columns[0].ty, &mut text),
            false => json::write_rest_value(&Value::Struct(&row), &SqlType::Struct(columns.clone()), &mut text),
        }
        Some((*format, text))
    }
}

impl Registered {
    fn new(formats: &Formats, id: SchemaId) -> Option<Registered> {
        let registry = formats.registry().ok()?;
        let schema = registry.schema(id).ok()??;
        let format = schema.language.format();
        if format == Format::Protobuf {
            return compile_proto(&schema.resolve(registry).ok()?).ok().map(Registered::Protobuf);
        }
        [false, true].into_iter().find_map(|unwrapped| {
            let encoding = &Encoding { schema_id: Some(id), unwrapped, ..Encoding::new(format) };
            let columns = formats.infer_columns("", Side::Value, encoding).ok()?;
            let layout = Layout { topic: "", side: Side::Value, encoding, columns: &columns };
            let decoder = formats.decoder(layout, &vec![true; columns.len()]).ok()?;
            Some(Registered::AsJson { format, decoder, columns, is_unwrapped: unwrapped })
        })
    }
}

fn plain_formats(bytes: &[u8]) -> Vec<&'static str> {
    // The bytes of a small number are valid UTF-8 too.
    let may_be_number = matches!(bytes.len(), 4 | 8);
    let is_text = str::from_utf8(bytes).is_ok_and(|text| !(may_be_number && text.contains(char::is_control)));
    let fits = [
        ("JSON", is_text && serde_json::from_slice::<IgnoredAny>(bytes).is_ok()),
        (KAFKA_INT, bytes.len() == 4),
        (KAFKA_BIGINT, bytes.len() == 8),
        ("KAFKA_DOUBLE", bytes.len() == 8),
        (KAFKA_STRING, is_text),
    ];
    let names: Vec<_> = fits.into_iter().filter_map(|(name, fits)| fits.then_some(name)).collect();
    if names.is_empty() { vec!["KAFKA_BYTES"] } else { names }
}

fn escape(bytes: &[u8], out: &mut String) {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' | '\r' | '\t' => out.extend(character.escape_default()),
                _ if character.is_control() => out.push_str(&format!("\\u{:04x}", u32::from(character))),
                _ => out.push(character),
            }
        }
        out.extend(chunk.invalid().escape_ascii().map(char::from));
    }
}
