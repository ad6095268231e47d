//! `POST /freshet/v1/table-rows`: this server's part of a pull query that another was sent.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use freshet_cluster::PeerRequest;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::app::App;
use crate::auth::Login;
use crate::error::ApiError;
use crate::request::WholeBody;

pub(super) async fn post(
    State(app): State<App>,
    login: Login,
    WholeBody(body): WholeBody,
) -> Result<impl IntoResponse, ApiError> {
    let place = app.open_queries.admit()?;
    let read = app
        .blocking(move |engine| {
            let request = PeerRequest::parse(&body, engine.cluster()).map_err(ApiError::bad_request)?;
            let session = request.question.session(login.caller);
            session.screen_query(&request.question.sql, engine.settings())?;
            let read = engine.prepare_peer_read(request, &session)?;
            session.caller.must_read(read.topics(), engine.settings())?;
            Ok(read)
        })
        .await?;
    let ((chunks, mut sent), patience) = (mpsc::channel(2), app.engine.settings().stall_timeout);
    // Not a paced thread: each server's could all be waiting for the other's.
    tokio::task::spawn_blocking(move || {
        let _place = place;
        read.answer(|chunk| Handle::current().block_on(chunks.send_timeout(chunk, patience)).is_ok());
    });
    let body = futures_util::stream::poll_fn(move |context| {
        sent.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(body)))
}
