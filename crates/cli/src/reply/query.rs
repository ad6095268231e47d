//! Queries.

use serde_json::Value;

use super::layout::{Column, details, heading, items, members, section, table, text, text_at};
use super::source::fields;
use crate::escape;
use crate::page::{Page, Style};
use crate::table::{Table, wrap};

/// The width that statements are wrapped to when there is no terminal to ask.
const PIPED_WIDTH: usize = 120;
const INDENT: &str = "   ";

pub(super) const SUMMARY: &[Column] = &[
    ("Query ID", "/id"),
    ("Query Type", "/queryType"),
    ("Status", "/state"),
    ("Sink Name", "/sinks"),
    ("Sink Kafka Topic", "/sinkKafkaTopics"),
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

/// Each statement goes below its row: in a column, it would leave no room for the names.
pub(super) fn print_list(page: &mut Page, queries: &[Value]) {
    let row = |query| SUMMARY.iter().map(|(_, pointer)| text_at(query, pointer)).collect();
    let rows: Vec<Vec<String>> = queries.iter().map(row).collect();
    let table = Table::for_rows(page, &Vec::from_iter(SUMMARY.iter().map(|(title, _)| title)), &rows);
    let room = page.width.unwrap_or(PIPED_WIDTH).saturating_sub(INDENT.len()).max(1);
    for (query, row) in queries.iter().zip(&rows) {
        table.row(page, row);
        for line in wrap(&text(&query["queryString"]), room) {
            page.styled(Style::Faint, &format!("{INDENT}{line}"));
        }
        for line in backfill(query).iter().flat_map(|line| wrap(line, room)) {
            page.line(&format!("{INDENT}{line}"));
        }
    }
}

fn backfill(query: &Value) -> Option<String> {
    let backfill = query.get("backfill")?;
    let [read, left, seconds] = ["recordsRead", "recordsLeft", "secondsLeft"].map(|name| backfill[name].as_u64());
    let progress = match read.zip(left) {
        _ if backfill["error"].is_string() => format!("it has failed: {}", text(&backfill["error"])),
        _ if backfill["state"] == "SWAPPING" => "swapping".to_owned(),
        Some((read, left)) => {
            let time = seconds.map(|seconds| format!(", about {seconds} s left")).unwrap_or_default();
            format!(
                "{read} of {} records ({}%){time}",
                read + left,
                (read * 100).checked_div(read + left).unwrap_or(100)
            )
        }
        None => "starting".to_owned(),
    };
    Some(format!("Backfill: {progress}"))
}

pub(super) fn print(page: &mut Page, query: &Value) {
    details(page, query, DETAILS);
    backfill(query).iter().for_each(|line| page.line(line));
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
    print_tasks(page, items(&query["hosts"]));
    let others = items(&query["hosts"]).iter().skip(1);
    others.for_each(|host| section(page, &format!("Error on {}", text(&host["host"])), &host["error"]));
    print_errors(page, items(&query["queryErrors"]));
}

/// A query that keeps failing repeats its error at each restart.
fn print_errors(page: &mut Page, errors: &[Value]) {
    let messages = || errors.iter().map(|error| &error["errorMessage"]);
    for (position, message) in messages().enumerate() {
        // The latest comes last.
        if messages().skip(position + 1).all(|later| later != message) {
            match messages().filter(|other| *other == message).count() {
                1 => section(page, "Error", message),
                count => section(page, &format!("Error ({count} times)"), message),
            }
        }
    }
}

fn print_tasks(page: &mut Page, hosts: &[Value]) {
    let tasks = hosts.iter().flat_map(|host| items(&host["tasks"]).iter().map(move |task| (host, task)));
    let row = |(host, task): (&Value, &Value)| {
        let lag: u64 = members(&task["inputs"]).filter_map(|(_, input)| input["lag"].as_u64()).sum();
        let cells =
            [&task["stage"], &task["partition"], &host["host"], &task["role"], &lag.into(), &task["changelog"]["lag"]];
        cells.map(text).to_vec()
    };
    let rows: Vec<_> = tasks.map(row).collect();
    if !rows.is_empty() {
        heading(page, "Tasks");
        table(page, &["Stage", "Partition", "Server", "Role", "Lag", "To restore"], rows.into_iter());
    }
}
