//! What statements ask of the registry: columns from a schema, and a schema for columns.

use freshet_types::{Field, SqlType};

use crate::avro::{self, Model};
use crate::protobuf::{self, Message};
use crate::registry::{Document, Language, Schema, SchemaId, SchemaName};
use crate::{Encoding, Format, FormatError, Formats, Layout, Side, debezium, framed, json_schema};

impl Formats {
    /// The columns of the schema that `encoding` names by id, or else of the latest one of `topic`.
    ///
    /// As in ksqlDB, names keep their case only when the schema is named by id, and an unwrapped column is called
    /// `ROWKEY` or `ROWVAL`.
    pub fn infer_columns(&self, topic: &str, side: Side, encoding: &Encoding) -> Result<Vec<Field>, FormatError> {
        let id = match encoding.schema_id {
            Some(id) => id,
            None => {
                let subject = Layout { topic, side, encoding, columns: &[] }.subject();
                let instead = if side == Side::Key { ", or use KEY_FORMAT='NONE' for no key" } else { "" };
                let missing = || {
                    format!(
                        "Schema Registry has no subject {subject} to take the {side} columns from: list them{instead}"
                    )
                };
                self.registry()?.version(&subject, None)?.ok_or_else(|| FormatError::Invalid(missing()))?.0
            }
        };
        let unusable = |cause: String| {
            FormatError::Invalid(format!("the {side} schema of {topic}, with id {id}, cannot be used: {cause}"))
        };
        let (_, document) = self.fetch(id, encoding.format.plain())?;
        let ty = match encoding.format.plain() {
            Format::Avro => Model::parse(&document).map(|model| model.root.sql_type()),
            Format::Protobuf => message_of(&document, encoding).map(|message| Some(SqlType::Struct(message.fields()))),
            _ => json_schema::sql_type(&document),
        };
        let mut ty = ty.and_then(|ty| ty.ok_or_else(|| "it is only null".to_owned())).map_err(unusable)?;
        if encoding.format.is_debezium() {
            ty = debezium::columns(ty, side, &document).map_err(unusable)?;
        }
        if encoding.schema_id.is_none() {
            upper_case(&mut ty).map_err(unusable)?;
        }
        match ty {
            ty if encoding.unwrapped => Ok(vec![Field::new(if side == Side::Key { "ROWKEY" } else { "ROWVAL" }, ty)]),
            SqlType::Struct(fields) => Ok(fields),
            ty => Err(unusable(format!("it is a bare {}, so it needs WRAP_SINGLE_VALUE=false", ty.base_name()))),
        }
    }

    /// Registers the schema that `layout` is written with under its topic's subject.
    pub fn register(&self, layout: Layout) -> Result<(), FormatError> {
        let schema = match layout.encoding.schema_id {
            Some(id) => self.fetch(id, layout.encoding.format)?.0,
            None => generated_schema(layout.encoding, layout.columns)?,
        };
        self.registry()?.register(&layout.subject(), &schema, None).map(drop)
    }

    /// The latest schema of the layout's topic, if its columns can be written with it.
    pub fn latest_fitting(&self, layout: Layout) -> Result<Option<SchemaId>, FormatError> {
        let Some((id, _)) = self.registry()?.version(&layout.subject(), None)? else {
            return Ok(None);
        };
        let encoding = Encoding { schema_id: Some(id), ..layout.encoding.clone() };
        match framed::plan_writing(self, Layout { encoding: &encoding, ..layout }) {
            Ok(_) => Ok(Some(id)),
            Err(FormatError::Invalid(_)) => Ok(None),
            Err(unavailable) => Err(unavailable),
        }
    }

    pub(crate) fn fetch(&self, id: SchemaId, format: Format) -> Result<(Schema, Document), FormatError> {
        let schema = schema_for(format, SchemaName::Id(id), self.registry()?.schema(id)?)?;
        let document = schema.resolve(self.registry()?)?;
        Ok((schema, document))
    }
}

/// What the registry has `found` under `name`, if that is a schema of `format`.
pub(crate) fn schema_for(format: Format, name: SchemaName, found: Option<Schema>) -> Result<Schema, FormatError> {
    let schema = found.ok_or_else(|| FormatError::Invalid(format!("Schema Registry has no schema with id {name}")))?;
    match schema.language.format() {
        own if own == format => Ok(schema),
        own => Err(FormatError::Invalid(format!("schema {name} is for the {own} format, not {format}"))),
    }
}

/// The schema that ksqlDB would write `columns` with, in one of the formats that have schemas.
pub fn generated_schema(encoding: &Encoding, columns: &[Field]) -> Result<Schema, FormatError> {
    let schema = match encoding.format {
        Format::Avro => avro::schema_text(encoding, columns).map(|text| Schema::new(Language::Avro, text)),
        Format::Protobuf | Format::ProtobufNoSr => {
            protobuf::schema_text(encoding, columns).map(|text| Schema::new(Language::Protobuf, text))
        }
        Format::JsonSr => Ok(Schema::new(Language::Json, json_schema::schema_text(encoding, columns))),
        _ => Err("it has no schemas".to_owned()),
    };
    schema.map_err(|cause| unfit(encoding, &cause))
}

pub(crate) fn generated_message(encoding: &Encoding, columns: &[Field]) -> Result<Message, FormatError> {
    let document = Document { text: generated_schema(encoding, columns)?.text, imports: Vec::new() };
    message_of(&document, encoding).map_err(|cause| unfit(encoding, &cause))
}

pub(crate) fn unfit(encoding: &Encoding, cause: &str) -> FormatError {
    FormatError::Invalid(format!("the {} format cannot hold these columns: {cause}", encoding.format))
}

fn message_of(document: &Document, encoding: &Encoding) -> Result<Message, String> {
    Message::new(&protobuf::message_named(&protobuf::compile(document)?, encoding.schema_name.as_deref())?)
}

fn upper_case(ty: &mut SqlType) -> Result<(), String> {
    match ty {
        SqlType::Array(inner) | SqlType::Map(_, inner) => upper_case(inner),
        SqlType::Struct(fields) => (0..fields.len()).try_for_each(|index| {
            let name = fields[index].name.to_uppercase();
            if fields[..index].iter().any(|earlier| earlier.name == name) {
                return Err(format!(
                    "two fields are called {name} in upper case; name the schema by id to keep their case"
                ));
            }
            fields[index].name = name;
            upper_case(&mut fields[index].ty)
        }),
        _ => Ok(()),
    }
}
