//! `POST /freshet/v1/apply`: makes the service match a script. `POST /freshet/v1/check` only plans one.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use freshet_engine::{Applied, ApplyOptions};

use crate::app::App;
use crate::error::ApiError;
use crate::request::KsqlRequest;

pub(super) async fn post(
    State(app): State<App>,
    options: Result<Query<ApplyOptions>, QueryRejection>,
    request: KsqlRequest,
) -> Result<Json<Vec<Applied>>, ApiError> {
    let Query(options) = options.map_err(|error| ApiError::bad_request(error.body_text()))?;
    let steps = app.blocking(move |engine| {
        let screened = request.session.screen_script(&request.sql, engine.settings())?;
        request.wait_for_turn(engine)?;
        Ok(engine.apply(screened, &request.session, options)?)
    });
    steps.await.map(Json)
}

pub(super) async fn check(State(app): State<App>, request: KsqlRequest) -> Result<Json<[(); 0]>, ApiError> {
    let checked = app.blocking(move |engine| {
        let screened = request.session.screen_script(&request.sql, engine.settings())?;
        request.wait_for_turn(engine)?;
        Ok(engine.check(screened, &request.session)?)
    });
    checked.await.map(|()| Json([]))
}
