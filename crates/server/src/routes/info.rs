//! `GET /info` and `GET /v1/metadata`: which server this is.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use crate::app::App;

/// ksqlDB's CLI and its migrations tool refuse a server whose version is below 0.10.
const VERSION: &str = concat!("0.29.0-freshet-", env!("CARGO_PKG_VERSION"));

pub(super) async fn get(State(app): State<App>) -> Json<Value> {
    Json(json!({"KsqlServerInfo": {
        "version": VERSION,
        "freshetVersion": env!("CARGO_PKG_VERSION"),
        "kafkaClusterId": app.engine.log().cluster_id(),
        "ksqlServiceId": app.engine.settings().service_id,
        "serverStatus": if app.engine.degraded().is_some() { "DEGRADED" } else { "RUNNING" },
    }}))
}

pub(super) async fn get_metadata(app: State<App>) -> Json<Value> {
    Json(json!({"version": VERSION, "clusterId": get_metadata_id(app).await.0}))
}

pub(super) async fn get_metadata_id(State(app): State<App>) -> Json<Value> {
    let (kafka, ksql) = (app.engine.log().cluster_id(), &app.engine.settings().service_id);
    Json(json!({"id": "", "scope": {"path": [], "clusters": {"kafka-cluster": kafka, "ksql-cluster": ksql}}}))
}
