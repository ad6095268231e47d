//! Through `prost-reflect`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::registry::Document;
use freshet_formats::{Encoding, Format, compile_proto};
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::bigdecimal::num_bigint::BigInt;
use jiff::civil::Date;
use prost_reflect::prost::Message as _;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value as Proto};
use serde_json::{Map, Value as Json, json};

use super::{Result, decimal_json, double_json, items, member, whole};
use crate::record_bytes::text_of;

const DAY_SECONDS: i64 = 86_400;
const EPOCH: Date = Date::constant(1970, 1, 1);

pub(super) fn encode(json: &Json, document: &Document, encoding: &Encoding) -> Result<Vec<u8>> {
    let (file, name) = (compile_proto(document)?, encoding.schema_name.as_deref());
    let index = file.messages().position(|message| Some(message.full_name()) == name).unwrap_or(0);
    let mut bytes = match (encoding.format, index) {
        (Format::ProtobufNoSr, _) => Vec::new(),
        (_, 0) => vec![0],
        _ => vec![2, u8::try_from(index * 2)?],
    };
    to_message(json, file.messages().nth(index).ok_or("the schema has no message")?)?.encode(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn decode(bytes: &[u8], document: &Document, format: Format) -> Result<Json> {
    let (index, payload) = match bytes {
        _ if format == Format::ProtobufNoSr => (0, bytes),
        [0, payload @ ..] => (0, payload),
        [2, index, payload @ ..] => (usize::from(index / 2), payload),
        _ => return Err("the message is not at the top of its file".into()),
    };
    let descriptor = compile_proto(document)?.messages().nth(index).ok_or("no such message")?;
    from_message(&DynamicMessage::decode(descriptor, payload)?)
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
            let date = EPOCH.checked_add(jiff::SignedDuration::from_secs(whole(json)?.saturating_mul(DAY_SECONDS)))?;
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
            (date.duration_since(EPOCH).as_secs() / DAY_SECONDS).into()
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
