//! Carries a query's bytes from the engine's threads to its reply, no faster than the client reads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use bytes::Bytes;
use freshet_engine::{ClientRow, Demand, End, PreparedQuery, RowSink, Skips, Waker};
use futures_util::future::OptionFuture;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::sleep;

use crate::app::{App, Stopping};
use crate::auth::Admission;
use crate::connections::keep_alive;
use crate::error::ApiError;
use crate::open_queries::Place;

/// A chunk holds the rows of one batch at most.
const CHUNKS_IN_FLIGHT: usize = 2;
/// A pull query that runs on its own thread has all its rows at hand, and sends them in chunks of this size.
const PULL_CHUNK_BYTES: usize = 32 << 10;

/// Turns a query's rows and its end into bytes, in some protocol's form.
pub trait Chunks: RowSink + 'static {
    /// What has been written, and not yet taken away.
    fn bytes(&mut self) -> &mut Vec<u8>;

    /// Makes the reply end with this error, however the query ends.
    fn fail(&mut self, failure: ApiError);

    /// Whether a line break can be sent between any two chunks.
    fn allows_empty_lines(&self) -> bool {
        false
    }

    /// The warnings that are not among the rows.
    fn take_trailers(&mut self) -> Skips {
        Skips::default()
    }
}

/// The engine's end.
struct RowWriter<F: Chunks> {
    format: F,
    least_chunk: usize,
    chunks: mpsc::Sender<Bytes>,
    /// The last chunk has a way of its own, so that a full channel cannot hold it up. `None` once it is sent.
    last_chunk: Option<oneshot::Sender<Bytes>>,
    stalled_since: Option<Instant>,
    stall_timeout: Duration,
    stopping: Stopping,
    link: Arc<Link>,
}

/// The client's end. Dropping it stops the query.
pub struct RowReader {
    chunks: mpsc::Receiver<Bytes>,
    /// `None` once it has been read.
    last_chunk: Option<oneshot::Receiver<Bytes>>,
    /// How long it may be quiet before it sends an empty line.
    empty_line_after: Option<Duration>,
    link: Arc<Link>,
    _place: Place,
}

#[derive(Default)]
struct Link {
    writer: OnceLock<Waker>,
    writer_waits: AtomicBool,
    for_trailers: OnceLock<Skips>,
    /// Why the caller may no longer read.
    refusal: OnceLock<ApiError>,
    /// The query has ended, or its client has gone.
    over: Notify,
}

/// Blocks until the query runs. A push query does so before its header is sent, so a client that has the header misses
/// no later record.
pub(crate) fn start(
    app: &App,
    query: PreparedQuery,
    format: impl Chunks,
    place: Place,
    admission: Admission,
) -> Result<RowReader, freshet_engine::Error> {
    let ((chunks, chunks_out), (last_chunk, last_chunk_out)) = (mpsc::channel(CHUNKS_IN_FLIGHT), oneshot::channel());
    let link = Arc::<Link>::default();
    let reader = RowReader {
        chunks: chunks_out,
        last_chunk: Some(last_chunk_out),
        empty_line_after: format.allows_empty_lines().then(|| keep_alive(app)),
        link: link.clone(),
        _place: place,
    };
    let mut writer = Box::new(RowWriter {
        format,
        least_chunk: 1,
        chunks,
        last_chunk: Some(last_chunk),
        stalled_since: None,
        stall_timeout: app.engine.settings().stall_timeout,
        stopping: app.stopping.clone(),
        link: link.clone(),
    });
    writer.flush();
    let open = if query.runs_on_caller() {
        writer.least_chunk = PULL_CHUNK_BYTES;
        // The writer reports any failure.
        app.spawn_paced(move || drop(query.start(writer)));
        None
    } else {
        Some(query.start(writer)?)
    };
    let app = app.clone();
    tokio::spawn(async move {
        tokio::select! {
            () = link.over.notified() => {}
            refusal = admission.lapse(&app) => drop(link.refusal.set(refusal)),
        }
        // Stopping a query waits for its turn on a worker to end.
        if let Some(open) = open {
            tokio::task::spawn_blocking(move || drop(open));
        }
    });
    Ok(reader)
}

impl<F: Chunks> RowWriter<F> {
    fn wait_or_give_up(&mut self) -> Demand {
        if self.stalled_since.get_or_insert_with(Instant::now).elapsed() < self.stall_timeout {
            return Demand::Later;
        }
        let message = format!(
            "a query was stopped, since its client read nothing for {} ms: see freshet.client.stall.timeout.ms",
            self.stall_timeout.as_millis()
        );
        tracing::info!("{message}");
        self.format.fail(ApiError::new(StatusCode::REQUEST_TIMEOUT, message));
        Demand::Never
    }
}

impl<F: Chunks> RowSink for RowWriter<F> {
    fn push(&mut self, row: ClientRow) {
        self.format.push(row);
    }

    fn flush(&mut self) -> Demand {
        if self.format.flush() == Demand::Never || self.stopping.has_begun() || self.link.refusal.get().is_some() {
            return Demand::Never;
        }
        let place = self.chunks.try_reserve().or_else(|_| {
            // The reader may have made room before it could see this, so look again.
            self.link.writer_waits.store(true, Ordering::SeqCst);
            self.chunks.try_reserve()
        });
        let sent = place.map(|place| {
            if self.format.bytes().len() >= self.least_chunk {
                place.send(std::mem::take(self.format.bytes()).into());
            }
        });
        match sent {
            Ok(()) => {
                self.stalled_since = None;
                Demand::More
            }
            Err(TrySendError::Full(())) => self.wait_or_give_up(),
            Err(TrySendError::Closed(())) => Demand::Never,
        }
    }

    fn on_demand(&mut self, waker: Waker) {
        self.link.writer.get_or_init(|| waker);
    }

    fn takes_deletes(&self) -> bool {
        self.format.takes_deletes()
    }

    fn remark(&mut self, line: &str) {
        self.format.remark(line);
    }

    fn mark(&mut self, token: &str) {
        self.format.mark(token);
    }

    fn warn(&mut self, skips: &Skips) {
        self.format.warn(skips);
    }

    fn finish(&mut self, end: End) {
        let Some(last_chunk) = self.last_chunk.take() else { return };
        if self.stopping.has_begun() && end != End::LimitReached {
            self.format.fail(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, Stopping::MESSAGE));
        }
        if let Some(refusal) = self.link.refusal.get() {
            self.format.fail(refusal.clone());
        }
        self.format.finish(end);
        self.link.for_trailers.get_or_init(|| self.format.take_trailers());
        // This fails only when the client has gone.
        let _ = last_chunk.send(std::mem::take(self.format.bytes()).into());
        self.link.over.notify_one();
    }
}

/// A reply that is cut short must never look whole.
impl<F: Chunks> Drop for RowWriter<F> {
    fn drop(&mut self) {
        self.finish(End::Failed("the query stopped unexpectedly".to_owned()));
    }
}

impl RowReader {
    /// Whole lines, in the forms that have lines. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Bytes> {
        let Some(last_chunk) = &mut self.last_chunk else { return None };
        tokio::select! {
            // In this order: every other chunk was sent before the last one.
            biased;
            Some(chunk) = self.chunks.recv() => {
                self.link.wake_writer();
                Some(chunk)
            }
            last = last_chunk => {
                self.last_chunk = None;
                // One may have arrived between the two looks.
                let late = std::iter::from_fn(|| self.chunks.try_recv().ok());
                Some(late.chain(last.ok()).collect::<Vec<_>>().concat()).filter(|rest| !rest.is_empty()).map(Bytes::from)
            }
            Some(()) = OptionFuture::from(self.empty_line_after.map(sleep)) => Some(Bytes::from_static(b"\n")),
        }
    }

    pub(crate) fn send_no_empty_lines(&mut self) {
        self.empty_line_after = None;
    }

    /// Known once the last chunk has been read.
    pub(crate) fn for_trailers(&self) -> Option<&Skips> {
        self.link.for_trailers.get()
    }
}

impl Drop for RowReader {
    fn drop(&mut self) {
        self.chunks.close();
        self.link.wake_writer();
        self.link.over.notify_one();
    }
}

impl Link {
    fn wake_writer(&self) {
        if self.writer_waits.swap(false, Ordering::SeqCst) {
            self.writer.get().inspect(|wake| wake());
        }
    }
}

/// Each line of `chunk`, with its line break.
pub(crate) fn lines(mut chunk: Bytes) -> impl Iterator<Item = Bytes> + Send {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', &chunk).map_or(chunk.len(), |newline| newline + 1);
        (length > 0).then(|| chunk.split_to(length))
    })
}
