//! The replies of `/ksql`, as tables.

use std::io::{self, Write};

use serde_json::Value;

use crate::escape;
use crate::table::{Table, cell};

/// A title, and the field that is shown under it.
type Column = (&'static str, &'static str);

const STREAMS: &[Column] = &[
    ("Stream Name", "name"),
    ("Kafka Topic", "topic"),
    ("Key Format", "keyFormat"),
    ("Value Format", "valueFormat"),
    ("Windowed", "isWindowed"),
];
const QUERIES: &[Column] = &[
    ("Query ID", "id"),
    ("Query Type", "queryType"),
    ("Status", "state"),
    ("Sink Name", "sinks"),
    ("Sink Kafka Topic", "sinkKafkaTopics"),
    ("Query String", "queryString"),
];
const SOURCE_DETAILS: &[Column] = &[
    ("Type", "type"),
    ("Timestamp field", "timestamp"),
    ("Key format", "keyFormat"),
    ("Value format", "valueFormat"),
    ("Window type", "windowType"),
    ("Kafka topic", "topic"),
    ("Partitions", "partitions"),
    ("Replication", "replication"),
    ("Statement", "statement"),
];
const QUERY_DETAILS: &[Column] = &[
    ("ID", "id"),
    ("Query Type", "queryType"),
    ("Status", "state"),
    ("Sources", "sources"),
    ("Sinks", "sinks"),
    ("SQL", "statementText"),
];

pub(crate) fn print(out: &mut impl Write, reply: &Value) -> io::Result<()> {
    match reply["@type"].as_str().unwrap_or_default() {
        "currentStatus" => writeln!(out, "{}", text(&reply["commandStatus"]["message"])),
        "warning_entity" => writeln!(out, "{}", text(&reply["message"])),
        "streams" => list(out, &reply["streams"], STREAMS),
        "tables" => list(out, &reply["tables"], &[&[("Table Name", "name")], &STREAMS[1..]].concat()),
        "queries" => list(out, &reply["queries"], QUERIES),
        "kafka_topics" | "kafka_topics_extended" => topics(out, &reply["topics"]),
        "function_names" => list(out, &reply["functions"], &[("Function Name", "name"), ("Type", "type")]),
        "properties" => list(out, &reply["properties"], &[("Property", "name"), ("Effective Value", "value")]),
        "variables" => list(out, &reply["variables"], &[("Variable Name", "name"), ("Value", "value")]),
        "type_list" => types(out, &reply["types"]),
        "describe_function" => function(out, reply),
        "sourceDescription" => source(out, &reply["sourceDescription"]),
        "source_descriptions" => each(out, &reply["sourceDescriptions"], source),
        "queryDescription" => query(out, &reply["queryDescription"]),
        "query_descriptions" => each(out, &reply["queryDescriptions"], query),
        _ => writeln!(out, "{}", escape::lines(&format!("{reply:#}"))),
    }
}

pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A field on one line: nothing for null, and a list with commas.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::String(lines) => escape::line(&lines.lines().map(str::trim).collect::<Vec<_>>().join(" ")),
        _ => cell(value),
    }
}

fn each<W: Write>(out: &mut W, array: &Value, print: fn(&mut W, &Value) -> io::Result<()>) -> io::Result<()> {
    items(array).iter().try_for_each(|item| print(out, item).and_then(|()| writeln!(out)))
}

fn table(out: &mut impl Write, titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    Table::print(out, titles, &rows.collect::<Vec<_>>()).map(drop)
}

fn list(out: &mut impl Write, array: &Value, columns: &[Column]) -> io::Result<()> {
    let titles: Vec<&str> = columns.iter().map(|(title, _)| *title).collect();
    table(out, &titles, items(array).iter().map(|item| columns.iter().map(|(_, field)| text(&item[field])).collect()))
}

fn details(out: &mut impl Write, object: &Value, fields: &[Column]) -> io::Result<()> {
    let mut values = fields.iter().map(|(title, field)| (title, text(&object[field])));
    values.try_for_each(|(title, value)| if value.is_empty() { Ok(()) } else { writeln!(out, "{title:<16}: {value}") })
}

fn section(out: &mut impl Write, title: &str, body: &Value) -> io::Result<()> {
    match body.as_str().map(str::trim_end) {
        None | Some("") => Ok(()),
        Some(body) => writeln!(out, "\n{title}\n{}\n{}", "-".repeat(title.len()), escape::lines(body)),
    }
}

fn topics(out: &mut impl Write, topics: &Value) -> io::Result<()> {
    let row = |topic: &Value| {
        let replicas = &topic["replicaInfo"];
        vec![text(&topic["name"]), items(replicas).len().to_string(), text(&replicas[0])]
    };
    table(out, &["Kafka Topic", "Partitions", "Partition Replicas"], items(topics).iter().map(row))
}

fn types(out: &mut impl Write, types: &Value) -> io::Result<()> {
    let rows = types.as_object().into_iter().flatten().map(|(name, ty)| vec![escape::line(name), type_name(ty)]);
    table(out, &["Type Name", "Schema"], rows)
}

fn function(out: &mut impl Write, function: &Value) -> io::Result<()> {
    details(out, function, &[("Name", "name"), ("Type", "type"), ("Overview", "description")])?;
    let row = |variant: &Value| {
        let arguments: Vec<String> = items(&variant["arguments"]).iter().map(|one| text(&one["type"])).collect();
        vec![format!("{}({})", text(&function["name"]), arguments.join(", ")), text(&variant["returnType"])]
    };
    writeln!(out)?;
    table(out, &["Variation", "Returns"], items(&function["functions"]).iter().map(row))
}

fn source(out: &mut impl Write, source: &Value) -> io::Result<()> {
    let extended = source["extended"] == true;
    details(out, source, &[("Name", "name")])?;
    if extended {
        details(out, source, SOURCE_DETAILS)?;
    }
    fields(out, &source["fields"], if source["type"] == "TABLE" { "primary key" } else { "key" })?;
    if !extended {
        return Ok(());
    }
    for (title, field) in [("Queries that read it", "readQueries"), ("Queries that write it", "writeQueries")] {
        if !items(&source[field]).is_empty() {
            writeln!(out, "\n{title}")?;
            list(out, &source[field], &[QUERIES[0], QUERIES[2], QUERIES[5]])?;
        }
    }
    section(out, "Statistics", &source["statistics"])?;
    section(out, "Skipped and dropped records", &source["errorStats"])
}

fn query(out: &mut impl Write, query: &Value) -> io::Result<()> {
    details(out, query, QUERY_DETAILS)?;
    fields(out, &query["fields"], "key")?;
    section(out, "Execution plan", &query["executionPlan"])?;
    section(out, "Topology", &query["topology"])?;
    items(&query["queryErrors"]).iter().try_for_each(|error| section(out, "Error", &error["errorMessage"]))
}

fn fields(out: &mut impl Write, fields: &Value, key: &str) -> io::Result<()> {
    let row = |field: &Value| {
        let role = match field["type"].as_str() {
            Some("KEY") => format!(" ({key})"),
            Some("HEADER") => " (header)".into(),
            _ => String::new(),
        };
        vec![text(&field["name"]), type_name(&field["schema"]) + &role]
    };
    writeln!(out)?;
    table(out, &["Field", "Type"], items(fields).iter().map(row))
}

fn type_name(schema: &Value) -> String {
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
