//! `GET /freshet/v1/topics/{topic}/records`: a topic from its start, one record a line.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use freshet_engine::{Extent, TopicReader};
use serde::Deserialize;
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_blocking;

use crate::app::{App, Stopping};
use crate::auth::{Admission, Login};
use crate::error::ApiError;
use crate::request::media;

/// A topic that is deleted wakes nobody.
const IDLE_CHECK: Duration = Duration::from_secs(1);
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
    login: Login,
    topic: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<impl IntoResponse, ApiError> {
    let (Path(topic), Query(options)) = (topic?, options?);
    let admission =
        Admission { needed: login.caller.must_read([topic.as_str()].into_iter(), app.engine.settings())?, login };
    let extent = if options.follow { Extent::Endless } else { Extent::UpToNow };
    let (arrivals, place) = (Arc::new(Notify::new()), app.open_queries.admit()?);
    let notified = arrivals.clone();
    let waker = Arc::new(move || notified.notify_one());
    let reader = app.blocking(move |engine| Ok(engine.records().read_topic_waking(&topic, extent, waker)?)).await?;
    let (sender, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    tokio::spawn(async move {
        let _place = place;
        if let Err(error) = copy(&app, &admission, reader, options, &arrivals, &sender).await {
            tracing::warn!("stopped reading a topic for a client: {error}");
            // Lines leave no room for a message, so the reply is broken off.
            let _ = sender.send(Err(error)).await;
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok(([(CONTENT_TYPE, media::TEXT), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body))
}

/// Takes a blocking thread for each read, and none while it waits for records or for the client.
async fn copy(
    app: &App,
    admission: &Admission,
    mut reader: TopicReader,
    options: Options,
    arrivals: &Notify,
    sender: &mpsc::Sender<io::Result<Vec<u8>>>,
) -> io::Result<()> {
    let (shared_options, mut lapse) = (Arc::new(options), pin!(admission.lapse(app)));
    let outcome = loop {
        let options = shared_options.clone();
        let read;
        (read, reader) = spawn_blocking(move || (read_lines(&mut reader, &options), reader)).await?;
        let (lines, has_more) = match read {
            Ok(read) => read,
            Err(error) => break Err(io::Error::other(error)),
        };
        let pause = async {
            match lines.is_empty() {
                true if has_more => drop(tokio::time::timeout(IDLE_CHECK, arrivals.notified()).await),
                true => {}
                false => drop(sender.send(Ok(lines)).await),
            }
        };
        tokio::select! {
            biased;
            () = app.stopping.begun() => break Err(io::Error::other(Stopping::MESSAGE)),
            refusal = &mut lapse => break Err(io::Error::other(refusal.message)),
            () = sender.closed() => break Ok(()),
            () = pause => if !has_more { break Ok(()) },
        }
    };
    // Closing a reader of Kafka blocks.
    spawn_blocking(move || drop(reader));
    outcome
}

/// What can be read at once, and whether more will follow.
fn read_lines(reader: &mut TopicReader, options: &Options) -> freshet_engine::Result<(Vec<u8>, bool)> {
    let (null, mut lines) = (options.null_marker.as_deref().unwrap_or("null").as_bytes(), Vec::new());
    let has_more = reader.read(Duration::ZERO, |record| {
        if let Some(separator) = &options.key_separator {
            push_on_one_line(record.key.unwrap_or(null), &mut lines);
            lines.extend_from_slice(separator.as_bytes());
        }
        push_on_one_line(record.value.unwrap_or(null), &mut lines);
        lines.push(b'\n');
    })?;
    Ok((lines, has_more))
}

fn push_on_one_line(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Some(newline) = memchr::memchr(b'\n', bytes) {
        out.extend_from_slice(&bytes[..newline]);
        out.extend_from_slice(b"\\n");
        bytes = &bytes[newline + 1..];
    }
    out.extend_from_slice(bytes);
}
