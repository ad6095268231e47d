//! `GET /status`: what became of commands. One is known only once it has taken effect, so none is ever queued.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use freshet_engine::CommandState;
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::error::ApiError;

fn name(state: &CommandState) -> &'static str {
    if state.is_terminated { "TERMINATED" } else { "SUCCESS" }
}

pub(super) async fn get_all(State(app): State<App>) -> Json<Value> {
    let all: Map<_, _> =
        app.engine.inspect().command_states().into_iter().map(|(id, state)| (id, name(&state).into())).collect();
    Json(json!({"commandStatuses": all}))
}

pub(super) async fn get(
    State(app): State<App>,
    id: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, ApiError> {
    let (Path(id), states) = (id?, app.engine.inspect().command_states());
    // ksqlDB's manual writes ids without their backticks.
    let unquoted = || states.iter().find(|(known, _)| known.replace('`', "") == id).map(|(_, state)| state);
    let missing = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no command {id}: /status lists them"));
    let state = states.get(&id).or_else(unquoted).ok_or_else(missing)?;
    Ok(Json(json!({"status": name(state), "message": state.message})))
}
