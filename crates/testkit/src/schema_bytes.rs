//! A test's JSON as Avro and Protobuf bytes, and back. The reference libraries do the work, so that the engine's own
//! codecs are held against something else.

use apache_avro::Schema as AvroSchema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::registry::{Document, SchemaId, subject};
use freshet_formats::{Format, Formats, Layout, compile_proto, generated_schema};
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::{Field, SqlType};
use jiff::civil::Date;
use prost_reflect::prost::Message as _;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value as Proto};
use serde_json::{Map, Value as Json, json};

use crate::record_bytes::text_of;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const DAY_SECONDS: i64 = 86_400;

/// With the latest schema of the topic.
pub(crate) fn encode(json: &Json, layout: Layout, formats: &Formats) -> Result<Vec<u8>> {
    let (mut bytes, format) = (Vec::new(), layout.encoding.format);
    let document = if format.uses_registry() {
        let registry = formats.registry()?;
        let Some((id, schema)) = registry.version(&subject(layout.topic, layout.side), None)? else {
            return Ok(text_of(json).into_bytes());
        };
        bytes.extend([0].into_iter().chain(id.0.to_be_bytes()));
        schema.resolve(registry)?
    } else {
        unregistered(layout)?
    };
    match format {
        Format::JsonSr => bytes.extend(json.to_string().bytes()),
        Format::Avro => {
            let schemata = parse_avro(&document)?;
            let (root, resolved) =
                (&schemata[schemata.len() - 1], ResolvedSchema::new_with_schemata(schemata.iter().collect())?);
            let value = to_avro(json, root, resolved.get_names())?;
            match value {
                Avro::Bytes(raw) => bytes.extend(raw),
                Avro::Decimal(number) => bytes.extend(Vec::try_from(number)?),
                value => bytes.extend(
                    GenericDatumWriter::builder(root)
                        .resolved_schemata(resolved)
                        .validate(false)
                        .build()?
                        .write_value_to_vec(value)?,
                ),
            }
        }
        _ => {
            let (file, name) = (compile_proto(&document)?, layout.encoding.schema_name.as_deref());
            let index = file.messages().position(|message| Some(message.full_name()) == name).unwrap_or(0);
            if format == Format::Protobuf {
                bytes.extend(if index == 0 { vec![0] } else { vec![2, u8::try_from(index * 2)?] });
            }
            bytes.extend(
                to_message(json, file.messages().nth(index).ok_or("the schema has no message")?)?.encode_to_vec(),
            );
        }
    }
    Ok(bytes)
}

/// With the schema that the bytes name.
pub(crate) fn decode(mut bytes: &[u8], layout: Layout, formats: &Formats) -> Result<Json> {
    let format = layout.encoding.format;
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
        Format::Avro => {
            let schemata = parse_avro(&document)?;
            let (root, resolved) =
                (&schemata[schemata.len() - 1], ResolvedSchema::new_with_schemata(schemata.iter().collect())?);
            from_avro(match root {
                AvroSchema::Bytes => Avro::Bytes(bytes.to_vec()),
                AvroSchema::Decimal(_) => Avro::Decimal(apache_avro::Decimal::new(bytes)?),
                _ => GenericDatumReader::builder(root)
                    .resolved_writer_schemata(resolved)
                    .build()?
                    .read_value(&mut bytes)?,
            })?
        }
        _ => {
            let (index, payload) = match bytes {
                _ if format == Format::ProtobufNoSr => (0, bytes),
                [0, payload @ ..] => (0, payload),
                [2, index, payload @ ..] => (usize::from(index / 2), payload),
                _ => return Err("the message is not at the top of its file".into()),
            };
            let descriptor = compile_proto(&document)?.messages().nth(index).ok_or("no such message")?;
            from_message(&DynamicMessage::decode(descriptor, payload)?)?
        }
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

/// The imports, and last the schema itself.
fn parse_avro(document: &Document) -> Result<Vec<AvroSchema>> {
    let (root, mut schemata) =
        AvroSchema::parse_str_with_list(&document.text, document.imports.iter().map(|(_, text)| text))?;
    schemata.push(root);
    Ok(schemata)
}

fn to_avro(json: &Json, schema: &AvroSchema, names: &NamesRef) -> Result<Avro> {
    let text = text_of(json);
    Ok(match schema {
        AvroSchema::Ref { name } => to_avro(json, names.get(name).ok_or("an undefined name")?, names)?,
        AvroSchema::Union(union) => {
            let branches = (0..).zip(union.variants());
            let values =
                branches.map(|(index, branch)| Ok(Avro::Union(index, Box::new(to_avro(json, branch, names)?))));
            values.reduce(Result::or).ok_or("an empty union")??
        }
        AvroSchema::Null if json.is_null() => Avro::Null,
        _ if json.is_null() => return Err(format!("null does not fit {schema:?}").into()),
        AvroSchema::Boolean => Avro::Boolean(text.parse()?),
        AvroSchema::Int | AvroSchema::Date | AvroSchema::TimeMillis => Avro::Int(whole(json)? as i32),
        AvroSchema::Long | AvroSchema::TimestampMillis | AvroSchema::TimestampMicros | AvroSchema::TimeMicros => {
            Avro::Long(whole(json)?)
        }
        AvroSchema::Float => Avro::Float(text.parse()?),
        AvroSchema::Double => Avro::Double(text.parse()?),
        AvroSchema::String => Avro::String(text),
        AvroSchema::Enum(known) => {
            Avro::Enum(known.symbols.iter().position(|symbol| *symbol == text).ok_or("no such symbol")? as u32, text)
        }
        AvroSchema::Bytes => Avro::Bytes(BASE64_STANDARD.decode(text)?),
        AvroSchema::Fixed(fixed) => Avro::Fixed(fixed.size, BASE64_STANDARD.decode(text)?),
        AvroSchema::Decimal(decimal) => {
            let unscaled = text.parse::<BigDecimal>()?.with_scale(decimal.scale as i64).into_bigint_and_exponent().0;
            Avro::Decimal(apache_avro::Decimal::new(unscaled.to_signed_bytes_be())?)
        }
        AvroSchema::Array(array) => {
            Avro::Array(items(json)?.iter().map(|item| to_avro(item, &array.items, names)).collect::<Result<_>>()?)
        }
        AvroSchema::Map(map) => {
            let entry = |entry: &Json| Ok((text_of(&entry["key"]), to_avro(&entry["value"], &map.types, names)?));
            Avro::Map(items(json)?.iter().map(entry).collect::<Result<_>>()?)
        }
        AvroSchema::Record(record) => {
            let fields = record
                .fields
                .iter()
                .map(|field| Ok((field.name.clone(), to_avro(member(json, &field.name), &field.schema, names)?)));
            Avro::Record(fields.collect::<Result<_>>()?)
        }
        _ => return Err(format!("{json} does not fit {schema:?}").into()),
    })
}

fn from_avro(value: Avro) -> Result<Json> {
    let object = |entries: Vec<(String, Avro)>| {
        entries.into_iter().map(|(name, value)| Ok((name, from_avro(value)?))).collect::<Result<Json>>()
    };
    Ok(match value {
        Avro::Union(_, value) => from_avro(*value)?,
        Avro::Double(number) => double_json(number),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => BASE64_STANDARD.encode(bytes).into(),
        Avro::Decimal(unscaled) => BigInt::from(unscaled).to_string().into(),
        Avro::Array(items) => items.into_iter().map(from_avro).collect::<Result<_>>()?,
        Avro::Map(entries) => object(entries.into_iter().collect())?,
        Avro::Record(fields) => object(fields)?,
        plain => plain.try_into()?,
    })
}

fn to_message(json: &Json, descriptor: MessageDescriptor) -> Result<DynamicMessage> {
    let json = match descriptor.full_name() {
        "google.protobuf.Timestamp" => {
            json!({"seconds": whole(json)?.div_euclid(1000), "nanos": whole(json)?.rem_euclid(1000) * 1_000_000})
        }
        "google.type.TimeOfDay" => {
            let millis = whole(json)?;
            json!({"hours": millis / 3_600_000, "minutes": millis / 60_000 % 60, "seconds": millis / 1000 % 60, "nanos": millis % 1000 * 1_000_000})
        }
        "google.type.Date" => {
            let date =
                epoch()?.checked_add(jiff::SignedDuration::from_secs(whole(json)?.saturating_mul(DAY_SECONDS)))?;
            json!({"year": date.year(), "month": date.month(), "day": date.day()})
        }
        "confluent.type.Decimal" => {
            let (unscaled, scale) = text_of(json).parse::<BigDecimal>()?.into_bigint_and_exponent();
            json!({"value": BASE64_STANDARD.encode(unscaled.to_signed_bytes_be()), "scale": scale})
        }
        _ if is_wrapper(&descriptor) => json!({"value": json}),
        _ => json.clone(),
    };
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        let value = match member(&json, field.name()) {
            Json::Null => continue,
            json if field.is_map() => {
                let value_field = field.kind().as_message().ok_or("a map has entries")?.map_entry_value_field();
                let entry = |entry: &Json| {
                    Ok((MapKey::String(text_of(&entry["key"])), to_proto(&entry["value"], &value_field)?))
                };
                Proto::Map(items(json)?.iter().map(entry).collect::<Result<_>>()?)
            }
            json if field.is_list() => {
                Proto::List(items(json)?.iter().map(|item| to_proto(item, &field)).collect::<Result<_>>()?)
            }
            json => to_proto(json, &field)?,
        };
        message.try_set_field(&field, value)?;
    }
    Ok(message)
}

fn epoch() -> Result<Date> {
    Ok(Date::new(1970, 1, 1)?)
}

fn is_wrapper(message: &MessageDescriptor) -> bool {
    message.parent_file().name() == "google/protobuf/wrappers.proto"
}

fn to_proto(json: &Json, field: &FieldDescriptor) -> Result<Proto> {
    let text = text_of(json);
    Ok(match field.kind() {
        kind if json.is_null() => Proto::default_value(&kind),
        Kind::Bool => Proto::Bool(text.parse()?),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Proto::I32(whole(json)? as i32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Proto::I64(whole(json)?),
        Kind::Uint32 | Kind::Fixed32 => Proto::U32(text.parse()?),
        Kind::Uint64 | Kind::Fixed64 => Proto::U64(text.parse()?),
        Kind::Float => Proto::F32(text.parse()?),
        Kind::Double => Proto::F64(text.parse()?),
        Kind::String => Proto::String(text),
        Kind::Bytes => Proto::Bytes(BASE64_STANDARD.decode(text)?.into()),
        Kind::Enum(values) => Proto::EnumNumber(values.get_value_by_name(&text).ok_or("no such enum value")?.number()),
        Kind::Message(descriptor) => Proto::Message(to_message(json, descriptor)?),
    })
}

fn from_message(message: &DynamicMessage) -> Result<Json> {
    let (descriptor, mut object) = (message.descriptor(), Map::new());
    for field in descriptor.fields() {
        let is_null = field.supports_presence() && !message.has_field(&field);
        object.insert(
            field.name().to_owned(),
            if is_null { Json::Null } else { from_proto(&message.get_field(&field), &field)? },
        );
    }
    let json = Json::Object(object);
    let part = |name: &str| json[name].as_i64().unwrap_or_default();
    Ok(match descriptor.full_name() {
        "google.protobuf.Timestamp" => (part("seconds") * 1000 + part("nanos") / 1_000_000).into(),
        "google.type.TimeOfDay" => {
            (((part("hours") * 60 + part("minutes")) * 60 + part("seconds")) * 1000 + part("nanos") / 1_000_000).into()
        }
        "google.type.Date" => {
            let date = Date::new(part("year").try_into()?, part("month").try_into()?, part("day").try_into()?)?;
            (date.duration_since(epoch()?).as_secs() / DAY_SECONDS).into()
        }
        "confluent.type.Decimal" => {
            decimal_json(BigInt::from_signed_bytes_be(&BASE64_STANDARD.decode(text_of(&json["value"]))?), part("scale"))
        }
        _ if is_wrapper(&descriptor) => json["value"].clone(),
        _ => json,
    })
}

fn from_proto(value: &Proto, field: &FieldDescriptor) -> Result<Json> {
    Ok(match value {
        Proto::Bool(value) => json!(value),
        Proto::I32(number) => json!(number),
        Proto::I64(number) => json!(number),
        Proto::U32(number) => json!(number),
        Proto::U64(number) => json!(number),
        Proto::F32(number) => double_json((*number).into()),
        Proto::F64(number) => double_json(*number),
        Proto::String(text) => json!(text),
        Proto::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Proto::EnumNumber(number) => field
            .kind()
            .as_enum()
            .and_then(|values| values.get_value(*number))
            .ok_or("no such enum value")?
            .name()
            .into(),
        Proto::Message(message) => from_message(message)?,
        Proto::List(items) => items.iter().map(|item| from_proto(item, field)).collect::<Result<_>>()?,
        Proto::Map(entries) => {
            let value_field = field.kind().as_message().ok_or("a map has entries")?.map_entry_value_field();
            let entry = |(key, value): (&MapKey, &Proto)| {
                Ok((text_of(&from_proto(&key.clone().into(), field)?), from_proto(value, &value_field)?))
            };
            entries.iter().map(entry).collect::<Result<_>>()?
        }
    })
}
