//! The engine's replies in the JSON shapes of ksqlDB, which calls them entities.

mod connector;
mod function;
mod query;
mod schema;
mod source;

use std::collections::BTreeSet;

use freshet_engine::{CommandStatus, Executed, Reply};
use freshet_log::{MemberInfo, TopicInfo};
use freshet_plan::Kind;
use freshet_settings::{Property, PropertyOrigin};
use freshet_types::Field;
use serde_json::{Map, Value, json};

/// As in ksqlDB, a statement with nothing to say has no entity.
pub(crate) fn of(executed: Vec<Executed>) -> Vec<Value> {
    executed.into_iter().filter_map(|one| Some(entity(one.statement, body(one.reply)?))).collect()
}

/// One for each statement, so that a client can tell which is whose.
pub(crate) fn of_every(executed: Vec<Executed>) -> Vec<Value> {
    executed.into_iter().map(|one| entity(one.statement, body(one.reply).unwrap_or(("done", json!({}))))).collect()
}

fn entity(statement: String, (kind, fields): (&str, Value)) -> Value {
    let Value::Object(fields) = fields else { unreachable!("an entity is an object") };
    let mut entity = Map::from_iter([("@type".into(), kind.into()), ("statementText".into(), statement.into())]);
    entity.extend(fields);
    entity.entry("warnings").or_insert(json!([]));
    entity.into()
}

/// The columns of a query's result.
pub(crate) fn fields(columns: &[Field]) -> Value {
    list(columns, schema::field)
}

fn list<T>(items: impl IntoIterator<Item = T>, shape: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(shape).collect()
}

/// The `@type`, and the fields that are particular to it.
fn body(reply: Reply) -> Option<(&'static str, Value)> {
    Some(match reply {
        Reply::Nothing => return None,
        Reply::Command(status) => command(status),
        Reply::Warning(message) => ("warning_entity", json!({"message": message})),
        Reply::Sources { kind, sources } => {
            let name = if kind == Kind::Stream { "streams" } else { "tables" };
            (name, json!({name: list(&sources, |one| source::summary(one))}))
        }
        Reply::Descriptions(sources) => {
            ("source_descriptions", json!({"sourceDescriptions": list(&sources, source::description)}))
        }
        Reply::Description(one) => ("sourceDescription", json!({"sourceDescription": source::description(&one)})),
        Reply::Topics { topics, members } => {
            let name = if members.is_some() { "kafka_topics_extended" } else { "kafka_topics" };
            (name, json!({"topics": list(&topics, |one| topic(one, members.as_deref()))}))
        }
        Reply::TopicAsserted { topic, exists } => ("assert_topic", json!({"topicName": topic, "exists": exists})),
        Reply::SchemaAsserted { subject, id, exists } => {
            ("assert_schema", json!({"subject": subject, "id": id, "exists": exists}))
        }
        Reply::Queries { queries, extended: false } => ("queries", json!({"queries": list(&queries, query::summary)})),
        Reply::Queries { queries, extended: true } => {
            ("query_descriptions", json!({"queryDescriptions": list(&queries, query::description)}))
        }
        Reply::Explanation(one) => ("queryDescription", json!({"queryDescription": query::description(&one)})),
        Reply::Graph { format, text } => ("graph", json!({"format": format.name(), "text": text})),
        Reply::Functions(functions) => ("function_names", json!({"functions": list(&functions, function::summary)})),
        Reply::Function(one) => ("describe_function", function::description(&one)),
        Reply::ConnectorCreated(one) => ("connector_info", connector::info(&one)),
        Reply::ConnectorDropped(name) => ("drop_connector", json!({"connectorName": name})),
        Reply::Connector { connector, topics, sources } => {
            ("connector_description", connector::description(&connector, &topics, &sources))
        }
        Reply::Connectors { connectors, warning } => (
            "connector_list",
            json!({"connectors": list(&connectors, connector::summary), "warnings": warnings(warning)}),
        ),
        Reply::ConnectorPlugins { plugins, warning } => {
            let plugins = list(&plugins, connector::plugin);
            ("connector_plugins_list", json!({"connectorsPlugins": plugins, "warnings": warnings(warning)}))
        }
        Reply::Properties(all) => ("properties", properties(&all)),
        Reply::Types(types) => {
            let types: Map<_, _> = types.into_iter().map(|(name, ty)| (name, schema::of(&ty))).collect();
            ("type_list", json!({"types": types}))
        }
        Reply::Variables(all) => {
            ("variables", json!({"variables": list(all, |(name, value)| json!({"name": name, "value": value}))}))
        }
    })
}

fn warnings(message: Option<String>) -> Value {
    list(message, |message| json!({"message": message}))
}

fn command(status: CommandStatus) -> (&'static str, Value) {
    let outcome = json!({"status": "SUCCESS", "message": status.message, "queryId": status.query_id.map(|id| id.0)});
    (
        "currentStatus",
        json!({"commandId": status.id, "commandStatus": outcome, "commandSequenceNumber": status.sequence,
            "warnings": warnings(status.warning)}),
    )
}

fn topic(topic: &TopicInfo, members: Option<&[MemberInfo]>) -> Value {
    let mut shape = json!({"name": topic.name, "replicaInfo": vec![topic.replicas; topic.partitions as usize]});
    if let Some(members) = members {
        let readers = members.iter().filter(|member| member.partitions.iter().any(|at| at.topic == topic.name));
        shape["consumerCount"] = readers.clone().count().into();
        shape["consumerGroupCount"] = readers.map(|member| &member.group).collect::<BTreeSet<_>>().len().into();
    }
    shape
}

fn properties(all: &[Property]) -> Value {
    let names = |origin| list(all.iter().filter(|one| one.origin == origin), |one| json!(one.name));
    let shape =
        |one: &Property| json!({"name": one.name, "scope": "KSQL", "value": one.value, "editable": one.per_query});
    json!({
        "properties": list(all, shape),
        "overwrittenProperties": names(PropertyOrigin::Request),
        "defaultProperties": names(PropertyOrigin::Default),
    })
}
