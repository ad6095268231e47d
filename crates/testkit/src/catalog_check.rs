//! A case's `post` section: what the catalog and the topics must look like afterwards.

use std::collections::BTreeMap;
use std::fmt::Debug;

use freshet_formats::registry::subject;
use freshet_formats::{Encoding, Formats, Side};
use freshet_plan::{Column, Origin, Role, Source, WindowType};
use freshet_sql::{ColumnDef, ColumnRole};
use freshet_types::Field;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::sandbox::{Fault, Sandbox};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Post {
    sources: Vec<PostSource>,
    topics: PostTopics,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostSource {
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    schema: Option<String>,
    key_format: Option<PostFormat>,
    value_format: Option<String>,
    key_features: Option<Vec<String>>,
    value_features: Option<Vec<String>>,
    is_source: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PostTopics {
    topics: Vec<PostTopic>,
    blacklist: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostTopic {
    name: String,
    partitions: Option<u32>,
    key_format: Option<PostFormat>,
    value_format: Option<PostFormat>,
    key_schema: Option<Json>,
    value_schema: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostFormat {
    format: String,
    features: Option<Vec<String>>,
    window_type: Option<String>,
    window_size: Option<i64>,
    #[serde(default)]
    properties: BTreeMap<String, Json>,
}

impl Post {
    pub fn check(&self, sandbox: &Sandbox) -> Result<(), Fault> {
        let catalog = sandbox.engine.catalog();
        for expected in &self.sources {
            let source =
                catalog.find_source(&expected.name).ok_or_else(|| format!("there is no source {}", expected.name))?;
            expected.check(source).map_err(|difference| format!("source {}: {difference}", expected.name))?;
        }
        let topics = sandbox.engine.log().list_topics()?;
        let is_internal = |name: &str| name.ends_with("-repartition") || name.ends_with("-changelog");
        for expected in
            self.topics.topics.iter().filter(|topic| !is_internal(&topic.name) && !topic.name.starts_with("_confluent"))
        {
            let topic = topics
                .iter()
                .find(|topic| topic.name == expected.name)
                .ok_or_else(|| format!("there is no topic {}", expected.name))?;
            let checked = expected
                .check(topic.partitions, sandbox.source_of(&topic.name)?)
                .and_then(|()| expected.check_schemas(sandbox.engine.formats()));
            checked.map_err(|difference| format!("topic {}: {difference}", expected.name))?;
        }
        if let Some(pattern) = &self.topics.blacklist {
            let forbidden =
                regex::Regex::new(&format!("^(?:{pattern})$")).map_err(|error| format!("blacklist: {error}"))?;
            if let Some(topic) = topics.iter().find(|topic| is_internal(&topic.name) && forbidden.is_match(&topic.name))
            {
                return Err(format!("the topic {} matches the blacklist {pattern}", topic.name).into());
            }
        }
        Ok(())
    }
}

impl PostSource {
    fn check(&self, source: &Source) -> Result<(), String> {
        same("type", self.kind.as_ref().map(|kind| kind.to_uppercase()), source.kind.to_string())?;
        same(
            "schema",
            self.schema.as_deref().map(listed_columns).transpose()?,
            source.listed_columns().map(Column::to_string).collect(),
        )?;
        same("value format", self.value_format.as_deref(), source.value_encoding.format.name())?;
        same("key features", self.key_features.as_deref().map(unwraps), source.key_encoding.unwrapped)?;
        same("value features", self.value_features.as_deref().map(unwraps), source.value_encoding.unwrapped)?;
        same("isSource", self.is_source, source.origin == Origin::ReadOnly)?;
        self.key_format.iter().try_for_each(|format| format.check(&source.key_encoding, source.window))
    }
}

impl PostTopic {
    fn check_schemas(&self, formats: &Formats) -> Result<(), String> {
        for (side, expected) in [(Side::Key, &self.key_schema), (Side::Value, &self.value_schema)] {
            let Some(expected) = expected else { continue };
            let latest = formats.registry().and_then(|registry| registry.version(&subject(&self.name, side), None));
            let (_, schema) =
                latest.map_err(|error| error.to_string())?.ok_or_else(|| format!("the {side} has no schema"))?;
            same(
                &format!("{side} schema"),
                Some(expected),
                &serde_json::from_str(&schema.text).unwrap_or(Json::String(schema.text)),
            )?;
        }
        Ok(())
    }

    fn check(&self, partitions: u32, source: &Source) -> Result<(), String> {
        same("partitions", self.partitions, partitions)?;
        self.key_format.iter().try_for_each(|format| format.check(&source.key_encoding, source.window))?;
        self.value_format.iter().try_for_each(|format| format.check(&source.value_encoding, None))
    }
}

impl PostFormat {
    fn check(&self, encoding: &Encoding, window: Option<WindowType>) -> Result<(), String> {
        same("format", Some(self.format.as_str()), encoding.format.name())?;
        same("features", self.features.as_deref().map(unwraps), encoding.unwrapped)?;
        let property = |name: &str| self.properties.get(name).and_then(Json::as_str);
        same("schema name", property("fullSchemaName").map(Some), encoding.schema_name.as_deref())?;
        let nullable = encoding.nullable.map(|nullable| format!("{nullable:?}").to_lowercase());
        same("nullable representation", property("nullableRepresentation").map(Some), nullable.as_deref())?;
        same("window type", Some(self.window_type.as_deref()), window.map(WindowType::name))?;
        same(
            "window size",
            Some(self.window_size),
            window.and_then(|window| window.end_of(Default::default())).map(|end| end.0),
        )
    }
}

/// `None` expects nothing.
pub(crate) fn same<T: PartialEq + Debug>(what: &str, expected: Option<T>, actual: T) -> Result<(), String> {
    match expected {
        Some(expected) if expected != actual => {
            Err(format!("the {what} differs\n- expected {expected:?}\n+ found    {actual:?}"))
        }
        _ => Ok(()),
    }
}

fn unwraps(features: &[String]) -> bool {
    features.iter().any(|feature| feature == "UNWRAP_SINGLES")
}

/// Keys first, as [`Source::listed_columns`] gives them.
fn listed_columns(schema: &str) -> Result<Vec<String>, String> {
    let column = |ColumnDef { name, ty, role }| {
        let role = match role {
            ColumnRole::Key | ColumnRole::PrimaryKey => Role::Key,
            ColumnRole::Value => Role::Value,
            ColumnRole::AllHeaders => Role::AllHeaders,
            ColumnRole::Header(key) => Role::Header(key),
        };
        Ok(Column { field: Field::new(name.name, ty.resolve(&|_| None)?), role })
    };
    let columns: freshet_sql::Result<Vec<Column>> =
        freshet_sql::parse_columns(schema).and_then(|all| all.into_iter().map(column).collect());
    let mut columns = columns.map_err(|error| format!("the expected schema is not valid: {error}"))?;
    columns.sort_by_key(|column| column.role != Role::Key);
    Ok(columns.iter().map(Column::to_string).collect())
}
