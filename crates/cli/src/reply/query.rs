//! Queries.

use serde_json::Value;

use super::layout::{Column, details, heading, items, members, section, table, text};
use super::source::fields;
use crate::escape;
use crate::page::Page;

pub(super) const SUMMARY: &[Column] = &[
    ("Query ID", "/id"),
    ("Query Type", "/queryType"),
    ("Status", "/state"),
    ("Sink Name", "/sinks"),
    ("Sink Kafka Topic", "/sinkKafkaTopics"),
    ("Query String", "/queryString"),
];
const DETAILS: &[Column] = &[
    ("ID", "/id"),
    ("Query Type", "/queryType"),
    ("Status", "/state"),
    ("Window type", "/windowType"),
    ("Sources", "/sources"),
    ("Sinks", "/sinks"),
    ("Consumer group", "/consumerGroupId"),
    ("SQL", "/statementText"),
];
/// Fields that map names to values: a heading, the field, and the title of the names.
const MAPS: [(&str, &str, &str); 3] = [
    ("Servers", "ksqlHostQueryStatus", "Server"),
    ("Overridden properties", "overriddenProperties", "Property"),
    ("Counters", "counters", "Counter"),
];

pub(super) fn print(page: &mut Page, query: &Value) {
    details(page, query, DETAILS);
    fields(page, &query["fields"], "key");
    section(page, "Execution plan", &query["executionPlan"]);
    section(page, "Topology", &query["topology"]);
    for (title, field, names) in MAPS {
        let mut rows = members(&query[field]).filter(|(_, value)| **value != 0).peekable();
        if rows.peek().is_some() {
            heading(page, title);
            table(page, &[names, "Value"], rows.map(|(name, value)| vec![escape::line(name), text(value)]));
        }
    }
    items(&query["queryErrors"]).iter().for_each(|error| section(page, "Error", &error["errorMessage"]));
}
