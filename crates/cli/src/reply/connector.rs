//! Kafka Connect's connectors.

use serde_json::Value;

use super::layout::{Column, details, heading, items, list, section, text};
use crate::page::Page;

pub(super) const SUMMARY: &[Column] =
    &[("Connector Name", "/name"), ("Type", "/type"), ("Class", "/className"), ("Status", "/state")];
pub(super) const PLUGIN: &[Column] = &[("Class", "/className"), ("Type", "/type"), ("Version", "/version")];
const DETAILS: &[Column] = &[
    ("Name", "/status/name"),
    ("Class", "/connectorClass"),
    ("Type", "/status/type"),
    ("State", "/status/connector/state"),
    ("Worker", "/status/connector/worker_id"),
    ("Topics", "/topics"),
];

pub(super) fn print(page: &mut Page, connector: &Value) {
    let status = &connector["status"];
    details(page, connector, DETAILS);
    page.line("");
    list(page, &status["tasks"], &[("Task ID", "/id"), ("State", "/state"), ("Worker", "/worker_id")]);
    if !items(&connector["sources"]).is_empty() {
        heading(page, "Streams and tables");
        list(page, &connector["sources"], &[("Name", "/name"), ("Kafka Topic", "/topic"), ("Type", "/type")]);
    }
    section(page, "Error", &status["connector"]["trace"]);
    for task in items(&status["tasks"]) {
        section(page, &format!("Error of task {}", text(&task["id"])), &task["trace"]);
    }
}
