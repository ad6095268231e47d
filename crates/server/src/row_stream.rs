//! Carries a query's rows from the engine's threads to its HTTP reply.
//!
//! The reply is one JSON array with an element on each line, so a client can parse it whole or line by line.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use bytes::Bytes;
use freshet_engine::{ClientRow, Demand, End, OpenQuery, PreparedQuery, QueryKind, RowSink};
use freshet_formats::json::write_rest_value;
use freshet_types::SqlType;
use serde_json::{Value, json};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use crate::app::Stopping;
use crate::error::ApiError;

/// A chunk holds the rows of one batch at most.
const CHUNKS_IN_FLIGHT: usize = 2;
/// A quiet query sends an empty line this often, which keeps proxies from closing it and finds a client that is gone.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The engine's end.
pub(crate) struct RowWriter {
    kind: QueryKind,
    types: Vec<SqlType>,
    pending: Vec<u8>,
    chunks: mpsc::Sender<Bytes>,
    /// The last chunk has a way of its own, so that a full channel cannot hold it up. `None` once it is sent.
    last_chunk: Option<oneshot::Sender<Bytes>>,
    stopping: Stopping,
}

/// The client's end. Dropping it stops the query.
pub(crate) struct RowReader {
    chunks: mpsc::Receiver<Bytes>,
    last_chunk: oneshot::Receiver<Bytes>,
    pub query: Option<OpenQuery>,
}

pub(crate) fn open(query: &PreparedQuery, stopping: Stopping) -> (RowWriter, RowReader) {
    let ((chunks, chunks_out), (last_chunk, last_chunk_out)) = (mpsc::channel(CHUNKS_IN_FLIGHT), oneshot::channel());
    let types = query.columns.iter().map(|column| column.ty.clone()).collect();
    let mut writer =
        RowWriter { kind: query.kind, types, pending: Vec::new(), chunks, last_chunk: Some(last_chunk), stopping };
    writer.pending.extend(format!("[{}", json!({"header": {"queryId": query.id.0, "schema": schema(query)}})).bytes());
    writer.end_element();
    writer.flush();
    (writer, RowReader { chunks: chunks_out, last_chunk: last_chunk_out, query: None })
}

/// ksqlDB marks key columns only for a pull query on a table.
fn schema(query: &PreparedQuery) -> String {
    let marks =
        query.is_key.iter().map(|&is_key| if is_key && query.kind == QueryKind::TablePull { " KEY" } else { "" });
    let columns = query.columns.iter().zip(marks.chain(std::iter::repeat("")));
    columns.map(|(column, mark)| format!("{column}{mark}")).collect::<Vec<_>>().join(", ")
}

impl RowWriter {
    /// A pull query on a table may end at any row, so its commas wait for the next element.
    fn begin_element(&mut self) {
        if self.kind == QueryKind::TablePull {
            self.pending.extend_from_slice(b",\n");
        }
    }

    /// The others always end with a message, so a row's line is whole as soon as it is sent.
    fn end_element(&mut self) {
        if self.kind != QueryKind::TablePull {
            self.pending.extend_from_slice(b",\n");
        }
    }

    fn last_message(&self, end: End) -> Option<Value> {
        let failure = |error: ApiError| Some(json!({"errorMessage": error.into_json()}));
        match end {
            End::LimitReached | End::Complete if self.kind == QueryKind::TablePull => None,
            End::LimitReached => Some(json!({"finalMessage": "Limit Reached"})),
            End::Complete if self.stopping.has_begun() => {
                failure(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, Stopping::MESSAGE))
            }
            End::Complete => Some(json!({"finalMessage": "Query Completed"})),
            End::Failed(message) => failure(ApiError::internal(message)),
        }
    }
}

impl RowSink for RowWriter {
    fn push(&mut self, row: ClientRow) {
        self.begin_element();
        self.pending.extend_from_slice(br#"{"row":{"columns":["#);
        for (position, (value, ty)) in row.values.iter().zip(&self.types).enumerate() {
            if position > 0 {
                self.pending.push(b',');
            }
            write_rest_value(value, ty, &mut self.pending);
        }
        self.pending.extend_from_slice(if row.deleted { br#"],"tombstone":true}}"# } else { b"]}}" });
        self.end_element();
    }

    fn flush(&mut self) -> Demand {
        match self.chunks.try_reserve() {
            Ok(_) if self.pending.is_empty() => Demand::More,
            Ok(place) => {
                place.send(std::mem::take(&mut self.pending).into());
                Demand::More
            }
            Err(TrySendError::Full(())) => Demand::Later,
            Err(TrySendError::Closed(())) => Demand::Never,
        }
    }

    fn finish(&mut self, end: End) {
        let Some(last_chunk) = self.last_chunk.take() else { return };
        if let Some(message) = self.last_message(end) {
            self.begin_element();
            self.pending.extend(message.to_string().bytes());
        }
        self.pending.extend_from_slice(b"]\n");
        // This fails only when the client has gone.
        let _ = last_chunk.send(std::mem::take(&mut self.pending).into());
    }
}

/// A reply that is cut short must never look whole.
impl Drop for RowWriter {
    fn drop(&mut self) {
        let cause = if self.stopping.has_begun() { Stopping::MESSAGE } else { "the query stopped unexpectedly" };
        self.finish(End::Failed(cause.to_owned()));
    }
}

impl RowReader {
    pub fn into_body(self) -> Body {
        Body::from_stream(futures_util::stream::unfold(Some(self), async |reader| {
            let mut reader = reader?;
            // In this order: every other chunk was sent before the last one.
            let (chunk, is_last) = tokio::select! {
                biased;
                Some(chunk) = reader.chunks.recv() => (chunk, false),
                last = &mut reader.last_chunk => (last.unwrap_or_default(), true),
                () = tokio::time::sleep(KEEP_ALIVE) => (Bytes::from_static(b"\n"), false),
            };
            if is_last {
                // One may have arrived between the two looks.
                let late = std::iter::from_fn(|| reader.chunks.try_recv().ok());
                return Some((Ok::<Bytes, Infallible>(late.chain([chunk]).collect::<Vec<_>>().concat().into()), None));
            }
            Some((Ok(chunk), Some(reader)))
        }))
    }
}

impl Drop for RowReader {
    fn drop(&mut self) {
        // Stopping a query waits for its turn on a worker to end.
        if let (Some(query), Ok(runtime)) = (self.query.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(query));
        }
    }
}
