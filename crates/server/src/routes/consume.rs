//! `GET /freshet/v1/topics/{topic}/records`: a topic from its start, one record a line.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use freshet_engine::{Extent, TopicReader};
use serde::Deserialize;
use tokio::sync::mpsc;

use crate::app::{App, Stopping};
use crate::error::ApiError;

/// How soon a reader of a quiet topic notices that its client has gone.
const PATIENCE: Duration = Duration::from_millis(250);
const CHUNKS_IN_FLIGHT: usize = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Options {
    key_separator: Option<String>,
    null_marker: Option<String>,
    #[serde(default)]
    follow: bool,
}

pub(super) async fn get(
    State(app): State<App>,
    topic: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<impl IntoResponse, ApiError> {
    let (Path(topic), Query(options)) = (topic?, options?);
    let extent = if options.follow { Extent::Endless } else { Extent::UpToNow };
    let reader = app.blocking(move |engine| Ok(engine.read_topic(&topic, extent)?)).await?;
    let (sender, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = copy(reader, &options, &sender, &app.stopping) {
            tracing::warn!("stopped reading a topic for a client: {error}");
            // Lines leave no room for a message, so the reply is broken off.
            let _ = sender.blocking_send(Err(error));
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body))
}

fn copy(
    mut reader: TopicReader,
    options: &Options,
    sender: &mpsc::Sender<io::Result<Vec<u8>>>,
    stopping: &Stopping,
) -> io::Result<()> {
    let null = options.null_marker.as_deref().unwrap_or("null").as_bytes();
    let mut has_more = true;
    while has_more && !sender.is_closed() {
        if stopping.has_begun() {
            return Err(io::Error::other(Stopping::MESSAGE));
        }
        let mut lines = Vec::new();
        let read = reader.read(PATIENCE, |record| {
            if let Some(separator) = &options.key_separator {
                push_on_one_line(record.key.unwrap_or(null), &mut lines);
                lines.extend_from_slice(separator.as_bytes());
            }
            push_on_one_line(record.value.unwrap_or(null), &mut lines);
            lines.push(b'\n');
        });
        has_more = read.map_err(io::Error::other)?;
        if !lines.is_empty() && sender.blocking_send(Ok(lines)).is_err() {
            break;
        }
    }
    Ok(())
}

fn push_on_one_line(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Some(newline) = memchr::memchr(b'\n', bytes) {
        out.extend_from_slice(&bytes[..newline]);
        out.extend_from_slice(b"\\n");
        bytes = &bytes[newline + 1..];
    }
    out.extend_from_slice(bytes);
}
