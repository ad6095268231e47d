//! What ksqlDB stores in its command topic, as far as a takeover needs it.

mod assumed;
mod rows;
mod source;

use std::collections::BTreeMap;

use serde::Deserialize;

pub(crate) use self::assumed::assumed_steps;
pub(crate) use self::rows::Selected;

/// The newest that this code has been checked against.
pub(crate) const COMMAND_VERSION: u32 = 18;

pub(crate) type Properties = BTreeMap<String, serde_json::Value>;

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Command {
    pub statement: String,
    /// The request's settings.
    pub streams_properties: Option<Properties>,
    /// The server's, at that time.
    pub original_properties: Option<Properties>,
    pub plan: Option<Plan>,
    pub version: Option<u32>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    pub statement_text: String,
    pub ddl_command: Option<Ddl>,
    pub query_plan: Option<QueryPlan>,
}

/// Each kind fills its own fields.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Ddl {
    #[serde(rename = "@type")]
    pub kind: String,
    pub source_name: String,
    schema: String,
    timestamp_column: Option<TimestampColumn>,
    topic_name: String,
    formats: Formats,
    window_info: Option<WindowInfo>,
    pub or_replace: Option<bool>,
    is_source: Option<bool>,
    pub type_name: String,
    #[serde(rename = "type")]
    pub ty: String,
}

#[derive(Debug, Deserialize, PartialEq)]
struct TimestampColumn {
    column: String,
    format: Option<String>,
}

#[derive(Debug, Deserialize, PartialEq)]
struct WindowInfo {
    #[serde(rename = "type")]
    kind: String,
    /// In seconds.
    size: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Formats {
    key_format: Format,
    value_format: Format,
    key_features: Vec<String>,
    value_features: Vec<String>,
    /// What the features were called before there were two lists.
    options: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Format {
    format: String,
    properties: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct QueryPlan {
    pub sink: Option<String>,
    pub physical_plan: Step,
    pub query_id: String,
    pub runtime_id: Option<String>,
}

/// One step of a physical plan. Each kind fills its own fields.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Step {
    #[serde(rename = "@type")]
    kind: String,
    properties: StepProperties,
    pub source: Option<Box<Step>>,
    pub left_source: Option<Box<Step>>,
    pub right_source: Option<Box<Step>>,
    pub topic_name: String,
    source_schema: String,
    pub pseudo_column_version: Option<u32>,
    pub formats: Option<Formats>,
    pub state_store_formats: Option<Formats>,
    pub internal_formats: Option<Formats>,
    pub left_internal_formats: Option<Formats>,
    pub right_internal_formats: Option<Formats>,
    key_column_names: Option<Vec<String>>,
    pub select_expressions: Vec<String>,
    key_expression: Option<Expressions>,
    group_by_expressions: Vec<String>,
    pub filter_expression: Option<String>,
    pub non_aggregate_columns: Vec<String>,
    /// `None` in an assumed plan.
    pub aggregation_functions: Option<Vec<String>>,
    key_col_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct StepProperties {
    query_context: String,
}

/// Before keys had several columns, there was no list.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Expressions {
    One(String),
    Several(Vec<String>),
}

impl Step {
    /// Without its version: `streamSelect` for `streamSelectV1`.
    pub fn kind(&self) -> &str {
        self.kind.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('V')
    }

    /// Its place in the plan, as the names of its topics have it.
    pub fn context(&self) -> String {
        self.properties.query_context.replace('/', "-")
    }

    /// Each after its inputs, and the left before the right.
    pub fn all(&self) -> Vec<&Step> {
        let inputs = [&self.source, &self.left_source, &self.right_source].into_iter().flatten();
        inputs.flat_map(|input| input.all()).chain([self]).collect()
    }
}

/// As a `.properties` file would have it.
pub(crate) fn setting_text(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
