//! A case's `topics`, with the schemas that they have in the registry.

use freshet_formats::registry::{Language, Reference, Registry, Schema, SchemaId, subject};
use freshet_formats::{FormatError, Side};
use serde::Deserialize;
use serde_json::Value as Json;

/// Cases count on the ids of their topics' schemas, so referenced ones are numbered apart.
const FIRST_REFERENCE_ID: u32 = 1_000_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Topic {
    pub name: String,
    pub partitions: Option<u32>,
    key_format: Option<String>,
    value_format: Option<String>,
    key_schema: Json,
    value_schema: Json,
    key_schema_id: Option<SchemaId>,
    value_schema_id: Option<SchemaId>,
    key_schema_references: Vec<Referenced>,
    value_schema_references: Vec<Referenced>,
}

#[derive(Deserialize)]
struct Referenced {
    name: String,
    format: Option<String>,
    schema: Json,
}

impl Topic {
    pub fn is_named_in(&self, statement: &str) -> bool {
        let mut words = statement.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
        words.any(|word| word.eq_ignore_ascii_case(&self.name))
    }

    /// Whether it is listed only for its schemas, and the statement that first names it says how large it is.
    pub fn is_sized_by(&self, statements: &[String]) -> bool {
        let first = statements.iter().find(|statement| self.is_named_in(statement));
        self.partitions.is_none()
            && !(self.key_schema.is_null() && self.value_schema.is_null())
            && first.is_some_and(|statement| statement.to_uppercase().contains("PARTITIONS"))
    }

    pub fn register_schemas(&self, registry: &dyn Registry) -> Result<(), FormatError> {
        let sides = [
            (Side::Key, &self.key_format, &self.key_schema, self.key_schema_id, &self.key_schema_references),
            (Side::Value, &self.value_format, &self.value_schema, self.value_schema_id, &self.value_schema_references),
        ];
        for (side, format, json, id, references) in sides.into_iter().filter(|side| !side.2.is_null()) {
            let mut schema = schema_of(json, format.as_deref());
            for Referenced { name, format, schema: json } in references {
                if registry.version(name, None)?.is_none() {
                    let free = (FIRST_REFERENCE_ID..).map(SchemaId).find(|id| registry.schema(*id) == Ok(None));
                    registry.register(name, &schema_of(json, format.as_deref()), free)?;
                }
                schema.references.push(Reference { name: name.clone(), subject: name.clone(), version: 1 });
            }
            registry.register(&subject(&self.name, side), &schema, id)?;
        }
        Ok(())
    }
}

fn schema_of(json: &Json, format: Option<&str>) -> Schema {
    match json {
        Json::String(text) if text.contains("message ") => Schema::new(Language::Protobuf, text),
        _ if format.is_some_and(|format| format.to_uppercase().starts_with("JSON")) => {
            Schema::new(Language::Json, json.to_string())
        }
        _ => Schema::new(Language::Avro, json.to_string()),
    }
}
