//! `POST /ksql`: every statement but queries.

use axum::Json;
use axum::extract::State;
use freshet_engine::{Engine, ScriptFailure};
use freshet_session::Denial;
use freshet_sql::mask_secrets;
use serde_json::Value;

use crate::app::App;
use crate::entities;
use crate::error::ApiError;
use crate::request::KsqlRequest;

pub(super) async fn post(State(app): State<App>, request: KsqlRequest) -> Result<Json<Vec<Value>>, ApiError> {
    app.blocking(move |engine| execute(engine, request)).await.map(Json)
}

fn execute(engine: &Engine, mut request: KsqlRequest) -> Result<Vec<Value>, ApiError> {
    let screened = request.session.screen_script(&request.sql, engine.settings());
    let screened = screened.map_err(|denial| place(denial, &request.sql))?;
    request.wait_for_turn(engine)?;
    let entities = if request.wants_every_entity { entities::of_every } else { entities::of };
    match engine.execute(screened, &mut request.session).map_err(|failure| *failure) {
        Ok(executed) => Ok(entities(executed)),
        Err(ScriptFailure { error, statement, index, completed }) => {
            Err(ApiError::of_statement(error, statement, entities(completed)).at(Some(index)))
        }
    }
}

fn place(denial: Denial, script: &str) -> ApiError {
    let index = match &denial {
        Denial::Forbidden { statement: Some(denied), .. } => {
            let denied = mask_secrets(denied);
            freshet_sql::split(script).iter().position(|span| mask_secrets(&script[span.range()]) == denied)
        }
        _ => None,
    };
    ApiError::from(denial).at(index)
}
