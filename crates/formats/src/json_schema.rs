//! JSON Schema, for `JSON_SR`: the columns of a schema, the schema of some columns, and writing to fit a schema.

use freshet_types::{Field, SqlType, Value};
use serde_json::{Map, Value as Json, json};

use crate::binary::Result;
use crate::json::{JsonEncoder, write_string};
use crate::mapping::{DEFAULT_PRECISION, Expansion, check_all_paired, decimal_type, pair, units_of_named_time};
use crate::registry::Document;
use crate::{CodecError, Encoder, Encoding, Layout, Presence};

const CONNECT: &str = "org.apache.kafka.connect.data.";

pub(crate) fn schema_text(encoding: &Encoding, columns: &[Field]) -> String {
    let mut schema = match columns {
        [column] if encoding.unwrapped => optional(&column.ty),
        _ => required(&SqlType::Struct(columns.to_vec())),
    };
    if let Some(name) = &encoding.schema_name {
        schema["title"] = json!(name);
    }
    schema.to_string()
}

fn optional(ty: &SqlType) -> Json {
    json!({"oneOf": [{"type": "null"}, required(ty)]})
}

fn required(ty: &SqlType) -> Json {
    let logical = |base: &str, name: &str, connect: &str| json!({"type": base, "title": format!("{CONNECT}{name}"), "connect.version": 1, "connect.type": connect});
    match ty {
        SqlType::Boolean => json!({"type": "boolean"}),
        SqlType::Int => json!({"type": "integer", "connect.type": "int32"}),
        SqlType::BigInt => json!({"type": "integer", "connect.type": "int64"}),
        SqlType::Double => json!({"type": "number", "connect.type": "float64"}),
        SqlType::String => json!({"type": "string"}),
        SqlType::Bytes => json!({"type": "string", "connect.type": "bytes"}),
        SqlType::Date => logical("integer", "Date", "int32"),
        SqlType::Time => logical("integer", "Time", "int32"),
        SqlType::Timestamp => logical("integer", "Timestamp", "int64"),
        SqlType::Decimal { precision, scale } => {
            let mut schema = logical("number", "Decimal", "bytes");
            schema["connect.parameters"] =
                json!({"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()});
            schema
        }
        SqlType::Array(item) => json!({"type": "array", "items": optional(item)}),
        SqlType::Map(_, value) => {
            json!({"type": "object", "connect.type": "map", "additionalProperties": optional(value)})
        }
        SqlType::Struct(fields) => {
            let property = |(index, field): (usize, &Field)| {
                (field.name.clone(), json!({"connect.index": index, "oneOf": [{"type": "null"}, required(&field.ty)]}))
            };
            json!({"type": "object", "properties": fields.iter().enumerate().map(property).collect::<Map<_, _>>()})
        }
    }
}

/// `None` for what can only be null.
pub(crate) fn sql_type(document: &Document) -> Result<Option<SqlType>> {
    infer(document, &mut Vec::new())
}

/// The property names that lead to a time finer than milliseconds, and its units in one.
type FineTime = (Vec<String>, i64);

/// JSON is read without its schema, so one that cannot be followed to its end gives what was found before.
pub(crate) fn fine_times(document: &Document) -> Vec<FineTime> {
    let mut found = Vec::new();
    drop(infer(document, &mut found));
    found
}

fn infer(document: &Document, fine_times: &mut Vec<FineTime>) -> Result<Option<SqlType>> {
    let texts =
        [("", &document.text)].into_iter().chain(document.imports.iter().map(|(name, text)| (name.as_str(), text)));
    let files = texts.map(|(name, text)| Ok((name, serde_json::from_str(text).map_err(|error| error.to_string())?)));
    let files: Vec<(&str, Json)> = files.collect::<Result<_>>()?;
    Inference { files: &files, expansion: Expansion::default(), depth: 0, path: Vec::new(), fine_times }.follow("#", 0)
}

struct Inference<'a> {
    files: &'a [(&'a str, Json)],
    expansion: Expansion,
    depth: usize,
    path: Vec<String>,
    fine_times: &'a mut Vec<FineTime>,
}

impl Inference<'_> {
    const MAX_DEPTH: usize = 128;

    fn infer(&mut self, schema: &Json, file: usize) -> Result<Option<SqlType>> {
        self.expansion.count()?;
        if self.depth == Self::MAX_DEPTH {
            return Err("it is too deep".to_owned());
        }
        self.depth += 1;
        let ty = match (
            schema["$ref"].as_str(),
            ["oneOf", "anyOf", "allOf"].iter().find_map(|key| schema[key].as_array()),
        ) {
            (Some(reference), _) => self.follow(reference, file),
            (_, Some(parts)) if schema.get("properties").is_none() => {
                self.combine(parts, schema.get("allOf").is_some(), file)
            }
            _ => self.plain(schema, file),
        };
        self.depth -= 1;
        ty
    }

    fn follow(&mut self, reference: &str, from: usize) -> Result<Option<SqlType>> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let file = if name.is_empty() { Some(from) } else { self.files.iter().position(|(known, _)| *known == name) };
        let files = self.files;
        let target = file.and_then(|file| Some((file, files[file].1.pointer(pointer)?)));
        let (file, target) = target.ok_or_else(|| format!("{reference} is not defined"))?;
        let place = format!("{}#{pointer}", files[file].0);
        if self.expansion.is_within(&place) {
            return Ok(Some(SqlType::String));
        }
        self.expansion.enter(&place)?;
        let ty = self.infer(target, file);
        self.expansion.leave();
        ty
    }

    /// A choice between objects has the fields of them all. Any other choice is a STRING, which reads any JSON.
    fn combine(&mut self, parts: &[Json], all_hold: bool, file: usize) -> Result<Option<SqlType>> {
        let mut combined = None;
        for part in parts {
            combined = match (combined, self.infer(part, file)?) {
                (None, ty) | (ty, None) => ty,
                (Some(SqlType::Struct(mut fields)), Some(SqlType::Struct(more))) => {
                    for field in more {
                        match fields.iter_mut().find(|known| known.name == field.name) {
                            Some(known) if known.ty != field.ty && !all_hold => known.ty = SqlType::String,
                            Some(_) => {}
                            None => fields.push(field),
                        }
                    }
                    Some(SqlType::Struct(fields))
                }
                (Some(SqlType::String), ty) if all_hold => ty,
                (first, second) if all_hold || first == second => first,
                _ => Some(SqlType::String),
            };
        }
        Ok(combined)
    }

    fn plain(&mut self, schema: &Json, file: usize) -> Result<Option<SqlType>> {
        let kinds: Vec<&str> = match &schema["type"] {
            Json::Array(kinds) => kinds.iter().filter_map(Json::as_str).filter(|kind| *kind != "null").collect(),
            Json::String(kind) => vec![kind],
            _ if schema.get("properties").is_some() => vec!["object"],
            _ => Vec::new(),
        };
        self.fine_times
            .extend(schema["title"].as_str().and_then(units_of_named_time).map(|units| (self.path.clone(), units)));
        let logical = schema["title"].as_str().and_then(|title| title.strip_prefix(CONNECT));
        let parameter = |name: &str| schema["connect.parameters"][name].as_str().and_then(|text| text.parse().ok());
        Ok(Some(match (kinds.as_slice(), logical.or(schema["connect.type"].as_str())) {
            (["null"], _) => return Ok(None),
            (_, Some("Decimal")) => decimal_type(
                parameter("connect.decimal.precision").unwrap_or(DEFAULT_PRECISION.into()),
                parameter("scale").unwrap_or(0),
            )?,
            (_, Some("Date")) => SqlType::Date,
            (_, Some("Time")) => SqlType::Time,
            (_, Some("Timestamp")) => SqlType::Timestamp,
            (_, Some("bytes")) => SqlType::Bytes,
            (["integer"], Some("int8" | "int16" | "int32")) => SqlType::Int,
            (["boolean"], _) => SqlType::Boolean,
            (["integer"], _) => SqlType::BigInt,
            (["number"], _) => SqlType::Double,
            (["array"], _) => SqlType::array(self.infer(&schema["items"], file)?.unwrap_or(SqlType::String)),
            (["object"], _) => match schema["properties"].as_object() {
                Some(properties) => SqlType::Struct(self.fields(properties, file)?),
                None => SqlType::map(
                    SqlType::String,
                    self.infer(&schema["additionalProperties"], file)?.unwrap_or(SqlType::String),
                ),
            },
            _ => SqlType::String,
        }))
    }

    fn fields(&mut self, properties: &Map<String, Json>, file: usize) -> Result<Vec<Field>> {
        let mut properties: Vec<_> = properties.iter().collect();
        properties.sort_by_key(|(_, schema)| schema["connect.index"].as_u64().unwrap_or(u64::MAX));
        let mut fields = Vec::new();
        for (name, schema) in properties {
            self.path.push(name.clone());
            fields.extend(self.infer(schema, file)?.map(|ty| Field::new(name, ty)));
            self.path.pop();
        }
        Ok(fields)
    }
}

/// Writes JSON with a schema's own spelling of the names. As in ksqlDB, properties that no column fills are null.
pub(crate) struct SchemaEncoder {
    json: JsonEncoder,
    /// Takes the place of the closing brace, if there are such properties.
    ending: Vec<u8>,
}

impl SchemaEncoder {
    pub fn new(schema: &SqlType, layout: Layout) -> Result<SchemaEncoder> {
        let (mut columns, mut ending) = (layout.columns.to_vec(), Vec::new());
        match schema {
            _ if layout.encoding.unwrapped => respell(&mut columns[0].ty, schema)?,
            SqlType::Struct(properties) => {
                respell_fields(&mut columns, properties)?;
                for property in
                    properties.iter().filter(|property| columns.iter().all(|column| column.name != property.name))
                {
                    ending.push(b',');
                    write_string(&property.name, &mut ending);
                    ending.extend(b":null");
                }
            }
            _ => return Err(format!("it describes a bare {}, not an object", schema.base_name())),
        }
        Ok(SchemaEncoder { json: JsonEncoder::new(Layout { columns: &columns, ..layout }), ending })
    }
}

fn respell(ty: &mut SqlType, schema: &SqlType) -> Result<()> {
    match (ty, schema) {
        (SqlType::Struct(fields), SqlType::Struct(properties)) => respell_fields(fields, properties),
        (SqlType::Array(ty), SqlType::Array(schema)) | (SqlType::Map(_, ty), SqlType::Map(_, schema)) => {
            respell(ty, schema)
        }
        _ => Ok(()),
    }
}

fn respell_fields(fields: &mut [Field], properties: &[Field]) -> Result<()> {
    let slots = pair(&properties.iter().map(|property| &property.name).collect::<Vec<_>>(), fields);
    check_all_paired(slots.iter().flatten().copied(), fields)?;
    for (property, slot) in properties.iter().zip(slots).filter_map(|(property, slot)| Some((property, slot?))) {
        fields[slot].name.clone_from(&property.name);
        respell(&mut fields[slot].ty, &property.ty)?;
    }
    Ok(())
}

impl Encoder for SchemaEncoder {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> std::result::Result<Presence, CodecError> {
        let presence = self.json.encode(row, out)?;
        if !self.ending.is_empty() {
            out.pop();
            out.extend_from_slice(&self.ending);
            out.push(b'}');
        }
        Ok(presence)
    }
}
