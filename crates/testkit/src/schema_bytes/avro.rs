//! Through `apache-avro`.

use apache_avro::Schema as AvroSchema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::parse_avro;
use freshet_formats::registry::Document;
use freshet_types::bigdecimal::BigDecimal;
use freshet_types::bigdecimal::num_bigint::BigInt;
use serde_json::Value as Json;

use super::{Result, double_json, items, member, whole};
use crate::record_bytes::text_of;

pub(super) fn encode(json: &Json, document: &Document) -> Result<Vec<u8>> {
    let schemata = parse_avro(document)?;
    let (root, resolved) =
        (&schemata[schemata.len() - 1], ResolvedSchema::new_with_schemata(schemata.iter().collect())?);
    Ok(match to_avro(json, root, resolved.get_names())? {
        Avro::Bytes(raw) => raw,
        Avro::Decimal(number) => Vec::try_from(number)?,
        value => GenericDatumWriter::builder(root)
            .resolved_schemata(resolved)
            .validate(false)
            .build()?
            .write_value_to_vec(value)?,
    })
}

pub(super) fn decode(mut bytes: &[u8], document: &Document) -> Result<Json> {
    let schemata = parse_avro(document)?;
    let (root, resolved) =
        (&schemata[schemata.len() - 1], ResolvedSchema::new_with_schemata(schemata.iter().collect())?);
    from_avro(match root {
        AvroSchema::Bytes => Avro::Bytes(bytes.to_vec()),
        AvroSchema::Decimal(_) => Avro::Decimal(apache_avro::Decimal::new(bytes)?),
        _ => GenericDatumReader::builder(root).resolved_writer_schemata(resolved).build()?.read_value(&mut bytes)?,
    })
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
        AvroSchema::Long
        | AvroSchema::TimeMicros
        | AvroSchema::TimestampMillis
        | AvroSchema::TimestampMicros
        | AvroSchema::TimestampNanos
        | AvroSchema::LocalTimestampMillis
        | AvroSchema::LocalTimestampMicros
        | AvroSchema::LocalTimestampNanos => Avro::Long(whole(json)?),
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
