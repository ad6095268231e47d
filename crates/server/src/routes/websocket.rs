//! `GET /ws/query`: a query over a WebSocket, with a text message for its columns and for each row.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, close_code};
use axum::extract::{Extension, Query, State, WebSocketUpgrade};
use axum::http::Version;
use axum::response::Response;
use futures_util::SinkExt;
use serde::Deserialize;
use serde_json::json;

use super::query::{self, Style};
use crate::app::App;
use crate::auth::{Credentials, Login};
use crate::connections::{Connection, keep_alive};
use crate::error::ApiError;
use crate::request::KsqlRequest;
use crate::row_format::Form;
use crate::row_stream::{RowReader, lines};

/// A client has nothing to send but control frames.
const MAX_MESSAGE_BYTES: usize = 4 << 10;
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
pub(super) struct Options {
    /// The JSON that `/query` takes as its body.
    request: String,
}

pub(super) async fn get(
    State(app): State<App>,
    login: (Login, Credentials),
    Extension(connection): Extension<Arc<Connection>>,
    options: Result<Query<Options>, QueryRejection>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, ApiError> {
    let upgrade =
        upgrade.map_err(|rejection| ApiError::bad_request(format!("this route is a WebSocket: {rejection}")))?;
    let Query(options) = options?;
    let upgrade = upgrade
        .read_buffer_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(async move |socket| {
        let _still_open = connection;
        // An error means that the client has gone.
        drop(converse(app, login, &options.request, socket).await);
    }))
}

async fn converse(
    app: App,
    login: (Login, Credentials),
    request: &str,
    mut socket: WebSocket,
) -> Result<(), axum::Error> {
    let style = Style { form: Form::Socket, form_of_print: Some(Form::Socket), version: Version::HTTP_11 };
    let quiet = keep_alive(&app);
    let opened = async {
        let request = KsqlRequest::parse(request.as_bytes(), login.0.caller.clone())?;
        query::open(app, login, request, style).await
    };
    // A page cannot read why a handshake failed, so a refusal comes as a message.
    let (code, reason) = match opened.await {
        Ok((_, rows)) => relay(rows, &mut socket, quiet).await?,
        Err(error) => {
            socket.send(Message::text(json!({"errorMessage": error.into_json()}).to_string())).await?;
            (close_code::UNSUPPORTED, "the request was refused")
        }
    };
    socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await?;
    // Closing a socket that has unread data resets it, which can lose the last rows.
    let _ = tokio::time::timeout(CLOSE_PATIENCE, async { while let Some(Ok(_)) = socket.recv().await {} }).await;
    Ok(())
}

/// Returns the code and the reason to close with.
async fn relay(
    mut rows: RowReader,
    socket: &mut WebSocket,
    quiet: Duration,
) -> Result<(u16, &'static str), axum::Error> {
    let mut closing = (close_code::NORMAL, "done");
    loop {
        tokio::select! {
            chunk = rows.next() => {
                let Some(chunk) = chunk else { return Ok(closing) };
                for line in lines(chunk) {
                    if line.starts_with(br#"{"errorMessage""#) {
                        closing = (close_code::ERROR, "the query failed");
                    }
                    let text = Utf8Bytes::try_from(line.slice(..line.len() - 1)).map_err(axum::Error::new)?;
                    socket.feed(Message::Text(text)).await?;
                }
                socket.flush().await?;
            }
            // After the client's close frame, the next read answers it and ends.
            received = socket.recv() => if received.transpose()?.is_none() { return Ok(closing) },
            () = tokio::time::sleep(quiet) => socket.send(Message::Ping(Default::default())).await?,
        }
    }
}
