//! Schema Registry: one small trait, a client for a real registry, and a built-in one.

mod built_in;
mod client;

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use built_in::BuiltInRegistry;
pub use client::{ClientSettings, Credentials, RegistryClient};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Format, FormatError, Side, avro, protobuf};

/// More than any real schema imports, and an end to references that form a cycle.
const MAX_REFERENCE_DEPTH: usize = 64;

/// A failure to reach the registry, or to be let in, is [`FormatError::Unavailable`]. Calls may block.
pub trait Registry: fmt::Debug + Send + Sync {
    /// `None` only when the registry itself says that it has no such schema.
    fn schema(&self, id: SchemaId) -> Result<Option<Schema>, FormatError>;

    /// The schema that a record of `subject` names. Each context of a registry has its own ids, and the subject tells
    /// which is meant.
    fn schema_of_record(&self, name: SchemaName, _subject: &str) -> Result<Option<Schema>, FormatError> {
        match name {
            SchemaName::Id(id) => self.schema(id),
            SchemaName::Guid(_) => Ok(None),
        }
    }

    /// A version that a schema refers to. That one may have been deleted softly since.
    fn referenced(&self, subject: &str, version: i32) -> Result<Option<Schema>, FormatError> {
        Ok(self.version(subject, Some(version))?.map(|(_, schema)| schema))
    }

    /// The latest version when `version` is `None`.
    fn version(&self, subject: &str, version: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError>;

    /// Registering a schema again gives the id that it has. `id` asks for a certain one, as an import does.
    fn register(&self, subject: &str, schema: &Schema, id: Option<SchemaId>) -> Result<SchemaId, FormatError>;

    /// The schemas stay readable by id. A subject that does not exist is no error.
    fn delete_subject(&self, subject: &str) -> Result<(), FormatError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SchemaId(pub u32);

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaName {
    Id(SchemaId),
    Guid(Uuid),
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SchemaName::Id(id) => id.fmt(f),
            SchemaName::Guid(guid) => guid.fmt(f),
        }
    }
}

/// Serialized as the registry's REST API spells it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema {
    #[serde(rename = "schemaType", default)]
    pub language: Language,
    #[serde(rename = "schema")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_empty")]
    pub references: Vec<Reference>,
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Reference>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Language {
    #[default]
    Avro,
    Protobuf,
    Json,
}

impl Language {
    /// The format whose records name a schema in this language.
    pub fn format(self) -> Format {
        match self {
            Language::Avro => Format::Avro,
            Language::Protobuf => Format::Protobuf,
            Language::Json => Format::JsonSr,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reference {
    /// What the referring schema calls it: a type name, an import path or a URL.
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// A schema's text with that of every schema it needs.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub text: String,
    /// Names and texts, each after those that it refers to.
    pub imports: Vec<(String, String)>,
}

impl Schema {
    pub fn new(language: Language, text: impl Into<String>) -> Schema {
        Schema { language, text: text.into(), references: Vec::new() }
    }

    /// Fetches the references, at any depth.
    pub fn resolve(&self, registry: &dyn Registry) -> Result<Document, FormatError> {
        let mut imports = Vec::new();
        self.import(registry, 0, &mut imports)?;
        Ok(Document { text: self.text.clone(), imports })
    }

    /// Refuses what is not a schema in its language. One that no SQL type can hold passes.
    pub fn check_syntax(&self, registry: &dyn Registry) -> Result<(), FormatError> {
        let document = self.resolve(registry)?;
        let parsed = match self.language {
            Language::Avro => avro::parse_schemas(&document).map(drop),
            Language::Protobuf => protobuf::compile(&document).map(drop),
            Language::Json => match serde_json::from_str(&self.text) {
                Ok(serde_json::Value::Object(_) | serde_json::Value::Bool(_)) => Ok(()),
                Ok(_) => Err("it is not a JSON object".to_owned()),
                Err(error) => Err(error.to_string()),
            },
        };
        parsed.map_err(|cause| FormatError::Invalid(format!("the schema is not valid: {cause}")))
    }

    /// A Protobuf schema as its descriptor in base64, which clients with no `.proto` parser ask for. Others stay as is.
    pub fn serialized(self, registry: &dyn Registry) -> Result<Schema, FormatError> {
        if self.language != Language::Protobuf {
            return Ok(self);
        }
        let file = protobuf::serialize(&self.resolve(registry)?).map_err(FormatError::Invalid)?;
        Ok(Schema { text: BASE64_STANDARD.encode(file), ..self })
    }

    fn import(
        &self,
        registry: &dyn Registry,
        depth: usize,
        imports: &mut Vec<(String, String)>,
    ) -> Result<(), FormatError> {
        if depth > MAX_REFERENCE_DEPTH {
            return Err(FormatError::Invalid("the schema's references form a cycle".to_owned()));
        }
        for Reference { name, subject, version } in &self.references {
            if imports.iter().any(|(imported, _)| imported == name) {
                continue;
            }
            let missing = || format!("the schema refers to version {version} of {subject}, which is not registered");
            let schema = registry.referenced(subject, *version)?.ok_or_else(|| FormatError::Invalid(missing()))?;
            schema.import(registry, depth + 1, imports)?;
            imports.push((name.clone(), schema.text));
        }
        Ok(())
    }
}

/// Where the schemas of one side of a topic are registered.
pub fn subject(topic: &str, side: Side) -> String {
    format!("{topic}-{side}")
}
