//! Queries.

use std::collections::BTreeMap;

use freshet_cluster::{QueryHost, QueryStatus};
use freshet_engine::{Activity, Backfill, QueryDescription, ReadPosition, TaskStatus};
use freshet_plan::WindowType;
use serde_json::{Map, Value, json};

use super::{list, schema};

fn query_type(query: &QueryDescription) -> &'static str {
    if query.is_persistent { "PERSISTENT" } else { "PUSH" }
}

pub(super) fn summary(query: &QueryDescription) -> Value {
    let mut status_count = BTreeMap::<_, u32>::new();
    let only = query.status.filter(|_| query.hosts.is_empty());
    for status in query.hosts.iter().map(|host| host.status).chain(only) {
        *status_count.entry(status.name()).or_default() += 1;
    }
    let summary = json!({ "queryString": query.statement,
        "sinks": list(&query.targets, |target| json!(target.name)),
        "sinkKafkaTopics": list(&query.targets, |target| json!(target.topic)),
        "id": query.id.0,
        "statusCount": status_count,
        "queryType": query_type(query),
        "state": query.status.map(QueryStatus::name),
    });
    with_backfill(summary, query)
}

/// Freshet's addition, while a new version of the query is being built.
fn with_backfill(mut entity: Value, query: &QueryDescription) -> Value {
    if let Some(Backfill { statement, progress, is_swapping, failure, stopped_at }) = query.backfill.as_deref() {
        entity["backfill"] = json!({
            "statement": statement,
            "state": if *is_swapping { "SWAPPING" } else { "BUILDING" },
            "recordsRead": progress.map(|it| it.read),
            "recordsLeft": progress.map(|it| it.left),
            "secondsLeft": progress.and_then(|it| it.time_left).map(|time| time.as_secs_f64().ceil() as u64),
            "error": failure,
            "stoppedAt": stopped_at,
        });
    }
    entity
}

pub(super) fn description(query: &QueryDescription) -> Value {
    let fields = match query.targets.first() {
        Some(target) => list(target.listed_columns(), schema::column),
        None => list(&query.columns, schema::field),
    };
    let failures = &query.activity.failures;
    let description = json!({
        "id": query.id.0,
        "statementText": query.statement,
        "windowType": query.targets.first().and_then(|target| target.window).map(WindowType::name),
        "fields": fields,
        "sources": query.sources,
        "sinks": list(&query.targets, |target| json!(target.name)),
        "topology": "",
        "executionPlan": query.plan,
        "overriddenProperties": query.properties,
        "queryType": query_type(query),
        "queryErrors": list(failures, |one| json!({"timestamp": one.at.0, "errorMessage": one.message, "type": "UNKNOWN"})),
        "state": query.status.map(QueryStatus::name),
        "ksqlHostQueryStatus": query.hosts.iter().map(|host| (host.host.clone(), host.status.name().into())).collect::<Map<_, _>>(),
        "hosts": list(&query.hosts, host),
        // ksqlDB's clients take neither as null. The tasks are under `hosts`.
        "consumerGroupId": query.consumer_group.as_deref().unwrap_or_default(),
        "tasksMetadata": [],
        "counters": counters(&query.activity),
    });
    with_backfill(description, query)
}

/// Freshet's addition: who owns each partition, how far it has come, and what has stopped it.
fn host(host: &QueryHost) -> Value {
    let offsets = |read: ReadPosition| json!({"position": read.position, "end": read.end, "lag": read.lag()});
    let task = |(task, topics): &(TaskStatus, Vec<String>)| {
        let inputs = topics.iter().zip(&task.inputs).map(|(topic, &input)| (topic.clone(), offsets(input)));
        json!({
            "stage": task.stage,
            "partition": task.partition,
            "role": task.role,
            "inputs": inputs.collect::<Map<_, _>>(),
            "waiting": task.waiting,
            "watermark": task.watermark.map(|time| time.0),
            "heldBackBy": task.held_back_by,
            "changelog": task.changelog.map(offsets),
        })
    };
    json!({
        "host": host.host,
        "state": host.status.name(),
        "error": host.failure,
        "stoppedAt": host.stopped_at.as_ref().map(|record| &record.place),
        "tasks": list(&host.tasks, task),
    })
}

/// Freshet's addition: what `DESCRIBE ... EXTENDED` gives as text, for programs.
fn counters(activity: &Activity) -> Map<String, Value> {
    let totals = [("records-read", activity.records_read), ("records-written", activity.records_written)];
    let skipped = activity.skipped.iter().map(|&(cause, count)| (cause.name(), count));
    totals.into_iter().chain(skipped).map(|(name, count)| (name.to_owned(), count.into())).collect()
}
