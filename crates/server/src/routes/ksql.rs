//! `POST /ksql`: every statement but queries.

use axum::Json;
use axum::extract::State;
use freshet_engine::{Engine, ScriptFailure};
use serde_json::Value;

use crate::app::App;
use crate::entities;
use crate::error::ApiError;
use crate::request::KsqlRequest;

pub(super) async fn post(State(app): State<App>, request: KsqlRequest) -> Result<Json<Vec<Value>>, ApiError> {
    app.blocking(move |engine| execute(engine, request)).await.map(Json)
}

fn execute(engine: &Engine, mut request: KsqlRequest) -> Result<Vec<Value>, ApiError> {
    let screened = request.session.screen_script(&request.sql, engine.settings())?;
    request.wait_for_turn(engine)?;
    match engine.execute(screened, &mut request.session).map_err(|failure| *failure) {
        Ok(executed) => Ok(entities::of(executed)),
        Err(ScriptFailure { error, statement, completed }) => {
            Err(ApiError::of_statement(error, statement, entities::of(completed)))
        }
    }
}
