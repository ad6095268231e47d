//! A test's JSON as Avro and Protobuf bytes, and back. The reference libraries do the work, so that the engine's own
//! codecs are held against something else.

mod avro;
mod protobuf;

use freshet_formats::registry::{Document, SchemaId};
use freshet_formats::{Format, Formats, Layout, generated_schema};
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::{Field, SqlType};
use serde_json::{Value as Json, json};

use crate::record_bytes::text_of;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// With the latest schema of the topic.
pub(crate) fn encode(json: &Json, layout: Layout, formats: &Formats) -> Result<Vec<u8>> {
    let (mut bytes, format) = (Vec::new(), layout.encoding.format.plain());
    let document = if format.uses_registry() {
        let registry = formats.registry()?;
        let Some((id, schema)) = registry.version(&layout.subject(), None)? else {
            return Ok(text_of(json).into_bytes());
        };
        bytes.extend([0].into_iter().chain(id.0.to_be_bytes()));
        schema.resolve(registry)?
    } else {
        unregistered(layout)?
    };
    match format {
        Format::JsonSr => bytes.extend(json.to_string().bytes()),
        Format::Avro => bytes.extend(avro::encode(json, &document)?),
        _ => bytes.extend(protobuf::encode(json, &document, layout.encoding)?),
    }
    Ok(bytes)
}

/// With the schema that the bytes name.
pub(crate) fn decode(mut bytes: &[u8], layout: Layout, formats: &Formats) -> Result<Json> {
    let format = layout.encoding.format.plain();
    let document = if format.uses_registry() {
        let Some((&[0, a, b, c, d], payload)) = bytes.split_first_chunk() else { return Err("no schema id".into()) };
        bytes = payload;
        let registry = formats.registry()?;
        registry.schema(SchemaId(u32::from_be_bytes([a, b, c, d])))?.ok_or("unknown schema id")?.resolve(registry)?
    } else {
        unregistered(layout)?
    };
    let ty = match layout.columns {
        [only] if layout.encoding.unwrapped => only.ty.clone(),
        columns => SqlType::Struct(columns.to_vec()),
    };
    let json = match format {
        Format::JsonSr => return Ok(serde_json::from_slice(bytes)?),
        Format::Avro => avro::decode(bytes, &document)?,
        _ => protobuf::decode(bytes, &document, format)?,
    };
    Ok(as_declared(json, &ty))
}

fn unregistered(layout: Layout) -> Result<Document> {
    Ok(Document { text: generated_schema(layout.encoding, layout.columns)?.text, imports: Vec::new() })
}

/// Makes objects of the entries of maps, and gives Avro's unscaled decimals their scale.
fn as_declared(json: Json, ty: &SqlType) -> Json {
    match (json, ty) {
        (Json::String(unscaled), SqlType::Decimal { scale, .. }) => {
            unscaled.parse().map_or(Json::Null, |unscaled| decimal_json(unscaled, (*scale).into()))
        }
        (Json::Array(items), SqlType::Array(ty)) => items.into_iter().map(|item| as_declared(item, ty)).collect(),
        (Json::Array(entries), SqlType::Map(_, ty)) => {
            entries.iter().map(|entry| (text_of(&entry["key"]), as_declared(entry["value"].clone(), ty))).collect()
        }
        (Json::Object(entries), SqlType::Map(_, ty)) => {
            entries.into_iter().map(|(key, value)| (key, as_declared(value, ty))).collect()
        }
        (Json::Object(object), SqlType::Struct(fields)) => {
            let field = |(name, value): (String, Json)| match fields
                .iter()
                .find(|field| field.name.eq_ignore_ascii_case(&name))
            {
                Some(Field { ty, .. }) => (name, as_declared(value, ty)),
                None => (name, value),
            };
            object.into_iter().map(field).collect()
        }
        (json, _) => json,
    }
}

fn decimal_json(unscaled: BigInt, scale: i64) -> Json {
    serde_json::from_str(&BigDecimal::new(unscaled, scale).to_plain_string()).unwrap_or_default()
}

fn double_json(number: f64) -> Json {
    if number.is_finite() { number.into() } else { freshet_types::JavaDouble(number).to_string().into() }
}

/// As written, or else in any case.
fn member<'a>(json: &'a Json, name: &str) -> &'a Json {
    let any_case = || json.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    json.get(name).or_else(any_case).unwrap_or(&Json::Null)
}

/// An array's items, or an object's entries.
fn items(json: &Json) -> Result<Vec<Json>> {
    match json {
        Json::Array(items) => Ok(items.clone()),
        Json::Object(entries) => Ok(entries.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()),
        _ => Err(format!("{json} is not a list").into()),
    }
}

fn whole(json: &Json) -> Result<i64> {
    let text = text_of(json);
    Ok(text.parse().or_else(|_| text.parse::<f64>().map(|number| number as i64))?)
}
