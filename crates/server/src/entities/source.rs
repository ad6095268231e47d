//! Streams and tables.

use freshet_engine::{Cause, GroupOffsets, QueryDescription, SourceDescription};
use freshet_plan::{Source, WindowType};
use serde_json::{Value, json};

use super::{list, query, schema};

pub(super) fn summary(source: &Source) -> Value {
    json!({
        "type": source.kind.to_string(),
        "name": source.name,
        "topic": source.topic,
        "keyFormat": source.key_encoding.format.name(),
        "valueFormat": source.value_encoding.format.name(),
        "isWindowed": source.window.is_some(),
    })
}

pub(super) fn description(description: &SourceDescription) -> Value {
    let SourceDescription { source, extended, topic, readers, writers, offsets, diagnosis } = description;
    let report = |lines: fn(&QueryDescription) -> String| match extended {
        true => writers.iter().chain(readers).map(lines).collect(),
        false => String::new(),
    };
    json!({
        "name": source.name,
        "windowType": source.window.map(WindowType::name),
        "readQueries": list(readers, query::summary),
        "writeQueries": list(writers, query::summary),
        "fields": list(source.listed_columns(), schema::column),
        "type": source.kind.to_string(),
        "timestamp": source.timestamp.as_ref().map_or("", |column| &column.name),
        "statistics": report(statistics) + &diagnosis.iter().map(|(id, line)| format!("{id}: {line}\n")).collect::<String>(),
        "errorStats": report(error_statistics),
        // ksqlDB's clients need these two. The same counts are in the text above.
        "clusterStatistics": [],
        "clusterErrorStats": [],
        "extended": extended,
        "keyFormat": source.key_encoding.format.name(),
        "valueFormat": source.value_encoding.format.name(),
        "topic": source.topic,
        "partitions": topic.as_ref().map_or(0, |topic| topic.partitions),
        "replication": topic.as_ref().map_or(0, |topic| topic.replicas),
        "statement": source.statement,
        "queryOffsetSummaries": list(offsets, group_offsets),
        "sourceConstraints": list(readers.iter().flat_map(|query| &query.targets), |target| json!(target.name)),
    })
}

fn group_offsets(GroupOffsets { group, topics }: &GroupOffsets) -> Value {
    let summaries = list(topics, |(topic, partitions)| {
        let offsets = list(partitions.iter().enumerate(), |(number, (bounds, committed))| {
            json!({
                "partition": number,
                "logStartOffset": bounds.start.0,
                "logEndOffset": bounds.end.0,
                "consumerOffset": committed.map_or(0, |offset| offset.0),
            })
        });
        json!({"kafkaTopic": topic, "offsets": offsets})
    });
    json!({"groupId": group, "topicSummaries": summaries})
}

fn statistics(QueryDescription { id, activity, .. }: &QueryDescription) -> String {
    format!("{id}: records-read: {}, records-written: {}\n", activity.records_read, activity.records_written)
}

fn error_statistics(QueryDescription { id, activity, .. }: &QueryDescription) -> String {
    let counted = activity.skipped.iter().filter(|(_, count)| *count > 0);
    let line = |&(cause, count): &(Cause, u64)| {
        let example = activity.examples.iter().find(|(known, _)| *known == cause);
        let example = example.map(|(_, example)| format!("; the last: {example}")).unwrap_or_default();
        format!("{id}: {}: {count}{example}\n", cause.name())
    };
    counted.map(line).collect()
}
