//! `POST /query`: push and pull queries.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use freshet_engine::Engine;

use crate::app::{App, Stopping};
use crate::error::ApiError;
use crate::request::KsqlRequest;
use crate::row_stream::{self, RowReader};

pub(super) async fn post(State(app): State<App>, request: KsqlRequest) -> Result<impl IntoResponse, ApiError> {
    let stopping = app.stopping.clone();
    let rows = app.blocking(move |engine| start(engine, &request, stopping)).await?;
    Ok(([(CONTENT_TYPE, "application/json")], rows.into_body()))
}

/// A push query runs before its header is sent, so a client that has the header misses no later record.
fn start(engine: &Engine, request: &KsqlRequest, stopping: Stopping) -> Result<RowReader, ApiError> {
    request.wait_for_turn(engine)?;
    let refused = |error| ApiError::of_statement(error, request.sql.trim().to_owned(), Vec::new());
    let query = engine.prepare_query(&request.sql, &request.session).map_err(refused)?;
    let (writer, mut reader) = row_stream::open(&query, stopping);
    if query.runs_on_caller() {
        // It sends every row before it returns, so the reply must be on its way. The writer reports any failure.
        tokio::task::spawn_blocking(move || drop(query.start(Box::new(writer))));
    } else {
        reader.query = Some(query.start(Box::new(writer)).map_err(refused)?);
    }
    Ok(reader)
}
