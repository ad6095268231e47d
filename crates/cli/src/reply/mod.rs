//! The replies of `/ksql`, as people read them. ksqlDB's own servers are understood too.

mod connector;
mod layout;
mod query;
mod source;

use serde_json::Value;

pub(crate) use self::layout::items;
use self::layout::{Column, details, list, members, table, text};
use crate::page::{Page, Style};
use crate::{Error, Result, escape};

const STREAMS: &[Column] = &[
    ("Stream Name", "/name"),
    ("Kafka Topic", "/topic"),
    ("Key Format", "/keyFormat"),
    ("Value Format", "/valueFormat"),
    ("Windowed", "/isWindowed"),
];

/// Some failures come as a reply that succeeded.
pub(crate) fn check(reply: &Value) -> Result<()> {
    let message = match reply["@type"].as_str() {
        Some("error_entity") => &reply["errorMessage"],
        Some("currentStatus") if reply["commandStatus"]["status"] == "ERROR" => &reply["commandStatus"]["message"],
        _ => return Ok(()),
    };
    Err(Error::Refused(text(message)))
}

pub(crate) fn print(page: &mut Page, reply: &Value) {
    match reply["@type"].as_str().unwrap_or_default() {
        "currentStatus" => page.paragraph(Style::Plain, reply["commandStatus"]["message"].as_str().unwrap_or_default()),
        "warning_entity" => page.line(&text(&reply["message"])),
        "streams" => list(page, &reply["streams"], STREAMS),
        "tables" => list(page, &reply["tables"], &[&[("Table Name", "/name")], &STREAMS[1..]].concat()),
        "queries" => query::print_list(page, items(&reply["queries"])),
        "kafka_topics" => topics(page, &reply["topics"], &[]),
        "kafka_topics_extended" => {
            topics(page, &reply["topics"], &[("Consumers", "consumerCount"), ("Consumer Groups", "consumerGroupCount")])
        }
        "function_names" => {
            list(page, &reply["functions"], &[("Function Name", "/name"), ("Type", "/type"), ("Category", "/category")])
        }
        "properties" => properties(page, reply),
        "variables" => list(page, &reply["variables"], &[("Variable Name", "/name"), ("Value", "/value")]),
        "type_list" => {
            let row = |(name, ty): (&String, _)| vec![escape::line(name), source::type_name(ty)];
            table(page, &["Type Name", "Schema"], members(&reply["types"]).map(row));
        }
        "describe_function" => function(page, reply),
        "sourceDescription" => source::print(page, &reply["sourceDescription"]),
        "source_descriptions" => each(page, &reply["sourceDescriptions"], source::print),
        "queryDescription" => query::print(page, &reply["queryDescription"]),
        "graph" => page.paragraph(Style::Plain, reply["text"].as_str().unwrap_or_default()),
        "query_descriptions" => each(page, &reply["queryDescriptions"], query::print),
        "assert_topic" => assertion(page, &format!("Topic {}", text(&reply["topicName"])), reply),
        "assert_schema" => {
            let given = ["subject", "id"].into_iter().filter(|field| !reply[field].is_null());
            let given: Vec<String> = given.map(|field| format!("{field} {}", text(&reply[field]))).collect();
            assertion(page, &format!("Schema with {}", given.join(" and ")), reply);
        }
        "connector_list" => list(page, &reply["connectors"], connector::SUMMARY),
        "connector_plugins_list" => list(page, &reply["connectorsPlugins"], connector::PLUGIN),
        "connector_description" => connector::print(page, reply),
        "connector_info" => page.line(&format!("Created connector {}", text(&reply["info"]["name"]))),
        "drop_connector" => page.line(&format!("Dropped connector {}", text(&reply["connectorName"]))),
        _ => page.paragraph(Style::Plain, &format!("{reply:#}")),
    }
}

fn each(page: &mut Page, array: &Value, print: fn(&mut Page, &Value)) {
    for item in items(array) {
        print(page, item);
        page.line("");
    }
}

fn assertion(page: &mut Page, subject: &str, reply: &Value) {
    page.line(&format!("{subject} {}", if reply["exists"] == true { "exists" } else { "does not exist" }));
}

fn topics(page: &mut Page, topics: &Value, counts: &[(&str, &str)]) {
    let row = |topic: &Value| {
        let replicas = items(&topic["replicaInfo"]);
        let shown =
            if replicas.iter().all(|count| *count == replicas[0]) { replicas.len().min(1) } else { replicas.len() };
        let cells = [text(&topic["name"]), replicas.len().to_string(), text(&replicas[..shown].into())];
        cells.into_iter().chain(counts.iter().map(|(_, field)| text(&topic[field]))).collect()
    };
    let titles = ["Kafka Topic", "Partitions", "Partition Replicas"].into_iter();
    table(
        page,
        &titles.chain(counts.iter().map(|(title, _)| *title)).collect::<Vec<_>>(),
        items(topics).iter().map(row),
    );
}

/// Older servers give a map, and newer ones a list.
fn properties(page: &mut Page, reply: &Value) {
    let listed = items(&reply["properties"]).iter().map(|one| (one["name"].clone(), &one["value"]));
    let all = listed.chain(members(&reply["properties"]).map(|(name, value)| (name.as_str().into(), value)));
    let row = |(name, value): (Value, &Value)| {
        let origins = [("overwrittenProperties", "SESSION"), ("defaultProperties", "")];
        let origin = origins.into_iter().find(|(field, _)| items(&reply[field]).contains(&name));
        vec![text(&name), origin.map_or("SERVER", |(_, origin)| origin).to_owned(), text(value)]
    };
    table(page, &["Property", "Set By", "Effective Value"], all.map(row));
}

fn function(page: &mut Page, function: &Value) {
    details(page, function, &[("Name", "/name"), ("Type", "/type"), ("Overview", "/description")]);
    let argument = |one: &Value| {
        let more = if one["isVariadic"] == true { "..." } else { "" };
        format!("{} {}{more}", text(&one["name"]), text(&one["type"])).trim_start().to_owned()
    };
    let row = |variant: &Value| {
        let arguments: Vec<String> = items(&variant["arguments"]).iter().map(argument).collect();
        vec![format!("{}({})", text(&function["name"]), arguments.join(", ")), text(&variant["returnType"])]
    };
    page.line("");
    table(page, &["Variation", "Returns"], items(&function["functions"]).iter().map(row));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn assert_prints(reply: Value, parts: &[&str]) {
        let mut page = Page::default();
        print(&mut page, &reply);
        let printed = page.plain();
        parts.iter().for_each(|part| assert!(printed.contains(part), "{part:?} is not in\n{printed}"));
    }

    #[test]
    fn connectors() {
        let row = json!({"name": "pg", "type": "source", "className": "a.B", "state": "RUNNING", "version": "3"});
        assert_prints(json!({"@type": "connector_list", "connectors": [row]}), &["| source | a.B   | RUNNING\n"]);
        assert_prints(json!({"@type": "connector_plugins_list", "connectorsPlugins": [row]}), &["a.B   | source | 3"]);
        assert_prints(json!({"@type": "connector_info", "info": row}), &["Created connector pg\n"]);
        assert_prints(json!({"@type": "drop_connector", "connectorName": "pg"}), &["Dropped connector pg\n"]);
        let tasks = json!([{"id": 0, "state": "FAILED", "trace": "no route\n\tat Task"}]);
        let status = json!({"name": "pg", "connector": {"state": "RUNNING", "worker_id": "w:1"}, "tasks": tasks});
        let reply = json!({"@type": "connector_description", "status": status, "topics": ["pg.users"]});
        assert_prints(reply, &[": w:1\n", " 0       | FAILED", "no route\n  at Task\n", "pg.users"]);
    }

    #[test]
    fn a_list_of_queries_fits_120_columns_and_keeps_every_word() {
        let sql = format!("CREATE TABLE VIEWS_BY_REGION AS SELECT {} FROM CLICKS;", ["COLUMN_NAME"; 30].join(", "));
        let query = json!({"id": "CTAS_VIEWS_BY_REGION_12", "queryType": "PERSISTENT", "state": "RUNNING",
            "sinks": ["VIEWS_BY_REGION"], "sinkKafkaTopics": ["VIEWS_BY_REGION"], "queryString": sql});
        for width in [None, Some(120)] {
            let mut page = Page::new(width);
            print(&mut page, &json!({"@type": "queries", "queries": [query]}));
            let printed = page.plain();
            assert!(printed.lines().all(|line| line.len() <= 120), "{printed}");
            assert!(printed.contains(" CTAS_VIEWS_BY_REGION_12 | PERSISTENT | RUNNING |"), "{printed}");
            assert_eq!(Vec::from_iter(printed.lines().skip(3).map(str::trim)).join(" "), sql);
        }
    }

    #[test]
    fn a_repeated_error_is_said_once_with_its_count() {
        let errors = ["gone", "gone", "full", "gone"].map(|message| json!({"errorMessage": message}));
        let mut page = Page::default();
        print(&mut page, &json!({"@type": "queryDescription", "queryDescription": {"queryErrors": errors}}));
        assert!(page.plain().ends_with("\nError\nfull\n\nError (3 times)\ngone\n"), "{}", page.plain());
        assert_eq!(page.plain().matches("gone").count(), 1);
    }

    #[test]
    fn assertions() {
        assert_prints(json!({"@type": "assert_topic", "topicName": "t", "exists": false}), &["Topic t does not exist"]);
        let schema = json!({"@type": "assert_schema", "subject": "s", "id": 3, "exists": true});
        assert_prints(schema, &["Schema with subject s and id 3 exists"]);
    }

    #[test]
    fn uneven_replicas_and_lag() {
        let topic = json!({"name": "t", "replicaInfo": [3, 2], "consumerCount": 7, "consumerGroupCount": 1});
        assert_prints(json!({"@type": "kafka_topics_extended", "topics": [topic]}), &["| 3, 2  ", "| 7         | 1\n"]);
        let offsets = json!([{"partition": 0, "logStartOffset": 5, "logEndOffset": 30, "consumerOffset": 18}]);
        let groups = json!([{"groupId": "g", "topicSummaries": [{"kafkaTopic": "t", "offsets": offsets}]}]);
        let source = json!({"extended": true, "queryOffsetSummaries": groups});
        assert_prints(
            json!({"@type": "sourceDescription", "sourceDescription": source}),
            &["group g", "| 18     | 12\n"],
        );
    }

    #[test]
    fn properties_as_a_map() {
        let reply = json!({"@type": "properties", "properties": {"a": "1"}, "overwrittenProperties": ["a"]});
        assert_prints(reply, &[" a        | SESSION | 1\n"]);
    }

    #[test]
    fn an_unknown_reply_is_shown_whole_and_safely() {
        assert_prints(json!({"@type": "new", "what": "\u{9b}"}), &[r#""what": "\u009b""#]);
    }

    #[test]
    fn a_failure_in_a_reply_is_an_error() {
        let failed = json!({"@type": "currentStatus", "commandStatus": {"status": "ERROR", "message": "no"}});
        for reply in [failed, json!({"@type": "error_entity", "errorMessage": "no"})] {
            assert_eq!(check(&reply).unwrap_err().to_string(), "no");
        }
    }
}
