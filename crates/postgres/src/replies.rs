//! The replies of `SHOW`, `DESCRIBE` and `EXPLAIN` as tables of text. Their columns follow from the statement alone,
//! since a client may ask for them before it runs.

use freshet_engine::{CommandStatus, Executed, Reply};
use freshet_plan::Role;
use freshet_server::Gate;
use freshet_sql::{Show, Statement};
use serde_json::Value as Json;

use crate::columns::{Columns, shown_name};

#[derive(Clone, Copy)]
pub(crate) enum Table {
    /// A row for each item of a list in the reply of `POST /ksql`. A column has a name, and a field of the item.
    List(&'static str, &'static [(&'static str, &'static str)]),
    /// A row for each field of that reply, at any depth.
    Details,
    /// One column of this name, with a row for each line of a text.
    Lines(&'static str),
    SourceColumns,
    Types,
}

type Row = Vec<Option<String>>;

const SOURCES: &[(&str, &str)] = &[
    ("name", "name"),
    ("topic", "topic"),
    ("key_format", "keyFormat"),
    ("value_format", "valueFormat"),
    ("windowed", "isWindowed"),
];
const TOPICS: &[(&str, &str)] = &[
    ("name", "name"),
    ("replicas", "replicaInfo"),
    ("consumers", "consumerCount"),
    ("consumer_groups", "consumerGroupCount"),
];
const QUERIES: &[(&str, &str)] =
    &[("id", "id"), ("type", "queryType"), ("state", "state"), ("sinks", "sinks"), ("statement", "queryString")];
const CONNECTORS: &[(&str, &str)] = &[("name", "name"), ("type", "type"), ("class", "className"), ("state", "state")];
const PLUGINS: &[(&str, &str)] = &[("class", "className"), ("type", "type"), ("version", "version")];
const FUNCTIONS: &[(&str, &str)] = &[("name", "name"), ("type", "type"), ("category", "category")];
const VALUES: &[(&str, &str)] = &[("name", "name"), ("value", "value")];

impl Table {
    /// `None` for a statement that gives no rows.
    pub fn of(statement: &Statement) -> Option<Table> {
        use Statement as S;
        Some(match statement {
            S::Show(Show::Streams { extended: false }) => Table::List("streams", SOURCES),
            S::Show(Show::Tables { extended: false }) => Table::List("tables", SOURCES),
            S::Show(Show::Topics { extended, .. }) => Table::List("topics", &TOPICS[..if *extended { 4 } else { 2 }]),
            S::Show(Show::Queries { extended: false }) => Table::List("queries", QUERIES),
            S::Show(Show::Functions) => Table::List("functions", FUNCTIONS),
            S::Show(Show::Properties) => Table::List("properties", VALUES),
            S::Show(Show::Variables) => Table::List("variables", VALUES),
            S::Show(Show::Connectors(_)) => Table::List("connectors", CONNECTORS),
            S::Show(Show::ConnectorPlugins) => Table::List("connectorsPlugins", PLUGINS),
            S::Show(Show::Types) => Table::Types,
            S::Describe { extended: false, .. } => Table::SourceColumns,
            S::ShowCreate(_) => Table::Lines("statement"),
            S::ExplainGraph { .. } => Table::Lines("graph"),
            S::Show(_) | S::Describe { .. } | S::DescribeAll { .. } | S::Explain(_) | S::ExplainQuery(_) => {
                Table::Details
            }
            S::DescribeFunction(_) | S::DescribeConnector(_) => Table::Details,
            _ => return None,
        })
    }

    pub fn columns(self) -> Columns {
        match self {
            Table::List(_, columns) => Columns::of_text(columns.iter().map(|&(name, _)| name)),
            Table::Details => Columns::of_text(["property", "value"]),
            Table::Lines(name) => Columns::of_text([name]),
            Table::SourceColumns => Columns::of_text(["name", "type", "role"]),
            Table::Types => Columns::of_text(["name", "type"]),
        }
    }

    pub fn rows(self, executed: Executed) -> Vec<Row> {
        match (self, &executed.reply) {
            (Table::SourceColumns, Reply::Description(description)) => {
                let row = |column: &freshet_plan::Column| {
                    let role = match &column.role {
                        Role::Key => Some("key".to_owned()),
                        Role::Value => None,
                        Role::AllHeaders => Some("headers".to_owned()),
                        Role::Header(name) => Some(format!("header {name}")),
                    };
                    vec![Some(shown_name(&column.field.name)), Some(column.field.ty.to_string()), role]
                };
                description.source.listed_columns().map(row).collect()
            }
            (Table::Types, Reply::Types(types)) => {
                types.iter().map(|(name, ty)| vec![Some(name.clone()), Some(ty.to_string())]).collect()
            }
            (Table::Lines(_), Reply::Command(CommandStatus { message: text, .. }) | Reply::Graph { text, .. }) => {
                text.lines().map(|line| vec![Some(line.to_owned())]).collect()
            }
            _ => Gate::entities(vec![executed]).iter().flat_map(|entity| self.rows_of_entity(entity)).collect(),
        }
    }

    fn rows_of_entity(self, entity: &Json) -> Vec<Row> {
        let mut rows = Vec::new();
        match self {
            Table::List(list, columns) => {
                let row = |item: &Json| columns.iter().map(|&(_, field)| cell(&item[field])).collect();
                rows.extend(entity[list].as_array().into_iter().flatten().map(row));
            }
            _ => {
                let fields = entity.as_object().into_iter().flatten();
                for (name, value) in fields.filter(|(name, _)| !["@type", "statementText"].contains(&name.as_str())) {
                    add_details(if value.is_object() { "" } else { name }, value, &mut rows);
                }
            }
        }
        rows
    }
}

/// What a statement that gives no rows has to say, and any statement's warning.
pub(crate) fn remarks(reply: &Reply) -> (Option<&str>, Option<&str>) {
    match reply {
        Reply::Command(status) => (Some(&status.message), status.warning.as_deref()),
        Reply::Warning(warning) => (None, Some(warning)),
        Reply::Connectors { warning, .. } | Reply::ConnectorPlugins { warning, .. } => (None, warning.as_deref()),
        _ => (None, None),
    }
}

fn add_details(path: &str, value: &Json, rows: &mut Vec<Row>) {
    let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    match value {
        Json::Object(fields) => fields.iter().for_each(|(name, value)| add_details(&below(name), value, rows)),
        Json::Array(items) if items.iter().any(Json::is_object) => {
            items.iter().zip(1..).for_each(|(item, number)| add_details(&format!("{path}[{number}]"), item, rows));
        }
        _ => rows.extend(cell(value).filter(|text| !text.is_empty()).map(|text| vec![Some(path.into()), Some(text)])),
    }
}

fn cell(value: &Json) -> Option<String> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text.clone()),
        Json::Array(items) => Some(Vec::from_iter(items.iter().filter_map(cell)).join(", ")),
        other => Some(other.to_string()),
    }
}
