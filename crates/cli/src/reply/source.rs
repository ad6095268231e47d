//! Streams, tables and their columns.

use serde_json::Value;

use super::layout::{Column, details, heading, items, list, section, table, text};
use super::query::SUMMARY;
use crate::page::Page;

const DETAILS: &[Column] = &[
    ("Type", "/type"),
    ("Timestamp field", "/timestamp"),
    ("Key format", "/keyFormat"),
    ("Value format", "/valueFormat"),
    ("Window type", "/windowType"),
    ("Kafka topic", "/topic"),
    ("Partitions", "/partitions"),
    ("Replication", "/replication"),
    ("Needed by", "/sourceConstraints"),
    ("Statement", "/statement"),
];

pub(super) fn print(page: &mut Page, source: &Value) {
    let extended = source["extended"] == true;
    details(page, source, &[("Name", "/name")]);
    if extended {
        details(page, source, DETAILS);
    }
    fields(page, &source["fields"], if source["type"] == "TABLE" { "primary key" } else { "key" });
    if !extended {
        return;
    }
    for (title, field) in [("Queries that read it", "readQueries"), ("Queries that write it", "writeQueries")] {
        if !items(&source[field]).is_empty() {
            heading(page, title);
            list(page, &source[field], &[SUMMARY[0], SUMMARY[2], ("Query String", "/queryString")]);
        }
    }
    section(page, "Statistics", &source["statistics"]);
    section(page, "Skipped and dropped records", &source["errorStats"]);
    items(&source["queryOffsetSummaries"]).iter().for_each(|group| offsets(page, group));
}

fn offsets(page: &mut Page, group: &Value) {
    let row = |topic: &Value, one: &Value| {
        let lag =
            one["logEndOffset"].as_i64().zip(one["consumerOffset"].as_i64()).map(|(end, at)| end.saturating_sub(at));
        let numbers = ["partition", "logStartOffset", "logEndOffset", "consumerOffset"].map(|field| text(&one[field]));
        [text(&topic["kafkaTopic"])].into_iter().chain(numbers).chain([text(&lag.into())]).collect()
    };
    let topics = items(&group["topicSummaries"]).iter();
    let rows = topics.flat_map(|topic| items(&topic["offsets"]).iter().map(move |one| row(topic, one)));
    heading(page, &format!("Consumer group {}", text(&group["groupId"])));
    table(page, &["Kafka Topic", "Partition", "Start Offset", "End Offset", "Offset", "Lag"], rows);
}

/// `key` is what a key column is called.
pub(super) fn fields(page: &mut Page, fields: &Value, key: &str) {
    let row = |field: &Value| {
        let role = match field["type"].as_str() {
            Some("KEY") => format!(" ({key})"),
            Some("HEADER") if field["headerKey"].is_null() => " (headers)".into(),
            Some("HEADER") => format!(" (header '{}')", text(&field["headerKey"])),
            _ => String::new(),
        };
        vec![text(&field["name"]), type_name(&field["schema"]) + &role]
    };
    page.line("");
    table(page, &["Field", "Type"], items(fields).iter().map(row));
}

pub(super) fn type_name(schema: &Value) -> String {
    let parameter = |name: &str| text(&schema["parameters"][name]);
    match schema["type"].as_str() {
        Some("ARRAY") => format!("ARRAY<{}>", type_name(&schema["memberSchema"])),
        Some("MAP") => {
            let key = Some(parameter("keyType")).filter(|key| !key.is_empty());
            format!("MAP<{}, {}>", key.as_deref().unwrap_or("STRING"), type_name(&schema["memberSchema"]))
        }
        Some("DECIMAL") => format!("DECIMAL({}, {})", parameter("precision"), parameter("scale")),
        Some("STRUCT") => {
            let field = |field: &Value| format!("{} {}", text(&field["name"]), type_name(&field["schema"]));
            format!("STRUCT<{}>", items(&schema["fields"]).iter().map(field).collect::<Vec<_>>().join(", "))
        }
        _ => text(&schema["type"]),
    }
}
