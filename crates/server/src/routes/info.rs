//! `GET /info`

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use crate::app::App;

pub(super) async fn get(State(App { engine, .. }): State<App>) -> Json<Value> {
    Json(json!({"KsqlServerInfo": {
        "version": env!("CARGO_PKG_VERSION"),
        "kafkaClusterId": engine.log().cluster_id(),
        "ksqlServiceId": engine.settings().service_id,
        "serverStatus": if engine.degraded().is_some() { "DEGRADED" } else { "RUNNING" },
    }}))
}
