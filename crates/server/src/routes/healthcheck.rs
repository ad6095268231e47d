//! `GET /healthcheck` and `GET /healthcheck/ready`

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::app::App;
use crate::error::ApiError;

pub(super) async fn get(State(app): State<App>) -> Result<(StatusCode, Json<Value>), ApiError> {
    let log_answers = app.blocking(|engine| Ok(engine.log().check_health().is_ok())).await?;
    let takes_commands = app.engine.degraded().is_none();
    let is_healthy = log_answers && takes_commands;
    let details = json!({
        // The catalog is in memory, and was replayed before the server began to listen.
        "metastore": {"isHealthy": true},
        "kafka": {"isHealthy": log_answers},
        "commandRunner": {"isHealthy": takes_commands},
    });
    let status = if is_healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Ok((status, Json(json!({"isHealthy": is_healthy, "details": details}))))
}

/// Once ready, a server stays so until it stops: a rebalance would otherwise take every server out of service at once.
pub(super) async fn get_ready(State(app): State<App>) -> (StatusCode, Json<Value>) {
    let starting = app.engine.inspect().starting_queries().len();
    let has_started = app.has_been_ready.fetch_or(starting == 0, Ordering::Relaxed) || starting == 0;
    let is_ready = has_started && !app.stopping.has_begun();
    let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({"isReady": is_ready, "startingQueries": starting})))
}
