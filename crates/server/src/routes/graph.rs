//! `GET /freshet/v1/graph`: the service or one query as nodes and edges, with what has passed along them.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use freshet_engine::QueryView;
use freshet_plan::Graph;
use freshet_types::QueryId;
use serde::Deserialize;

use crate::app::App;
use crate::error::ApiError;

#[derive(Deserialize)]
pub(super) struct Options {
    query: Option<String>,
    #[serde(default)]
    view: QueryView,
}

pub(super) async fn get(
    State(app): State<App>,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<Json<Graph>, ApiError> {
    let Query(Options { query, view }) =
        options.map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error.body_text()))?;
    let graph = app.blocking(move |engine| {
        let Some(id) = query.map(QueryId) else { return Ok(engine.inspect().service_graph()) };
        let missing = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no persistent query with the id {id}"));
        engine.inspect().query_graph(&id, view)?.ok_or_else(missing)
    });
    graph.await.map(Json)
}
