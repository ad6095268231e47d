//! `GET /clusterStatus`: each server, the partitions that it works on or keeps warm, and how far behind their state is.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::State;
use freshet_cluster::{QueryHost, ServerStatus};
use freshet_engine::{TaskRole, TaskStatus};
use serde_json::{Map, Value, json};

use crate::app::App;

pub(super) async fn get(State(app): State<App>) -> Json<Value> {
    let servers: Map<_, _> =
        app.engine.inspect().servers().iter().map(|server| (server.host.clone(), status(server))).collect();
    Json(json!({"clusterStatus": servers}))
}

fn status(server: &ServerStatus) -> Value {
    let mut lags = BTreeMap::<String, Map<String, Value>>::new();
    for query in server.queries.values() {
        for (task, changelog) in query.tasks.iter().filter_map(|(task, _)| Some((task, task.changelog?))) {
            let (current, end, lag) = (changelog.position.0, changelog.end.0, changelog.lag());
            let lag = json!({"currentOffsetPosition": current, "endOffsetPosition": end, "offsetLag": lag});
            lags.entry(format!("{}#{}", query.group, store(task))).or_default().insert(task.partition.to_string(), lag);
        }
    }
    let lags = lags.into_iter().map(|(store, lags)| (store, json!({"lagByPartition": lags, "size": lags.len()})));
    let queries = server.queries.iter().map(|(id, query)| (id.0.clone(), assignment(query)));
    json!({
        "hostAlive": server.is_alive,
        "lastStatusUpdateMs": server.heard_at.0,
        "activeStandbyPerQuery": queries.collect::<Map<_, _>>(),
        "hostStoreLags": {"stateStoreLags": lags.collect::<Map<_, _>>(), "updateTimeMs": server.heard_at.0},
    })
}

fn assignment(query: &QueryHost) -> Value {
    let [(active_stores, active), (standby_stores, standby)] = [false, true].map(|standbys| {
        let tasks = || query.tasks.iter().filter(move |(task, _)| (task.role == TaskRole::Standby) == standbys);
        let stores: BTreeSet<_> = tasks().filter_map(|(task, _)| task.changelog.map(|_| store(task))).collect();
        let partitions = tasks()
            .flat_map(|(task, topics)| topics.iter().map(|topic| json!({"topic": topic, "partition": task.partition})));
        (stores, partitions.collect::<Value>())
    });
    json!({
        "activeStores": active_stores,
        "activePartitions": active,
        "standByStores": standby_stores,
        "standByPartitions": standby,
    })
}

/// A stage's stores share one changelog, and so are one store to ksqlDB's clients.
fn store(task: &TaskStatus) -> String {
    format!("stage-{}", task.stage)
}
