//! `POST /inserts-stream`: a line that names the target, then a line for each row. Each is acknowledged once durable.

use std::convert::Infallible;
use std::fmt::Write;
use std::pin::pin;

use axum::body::{Body, BodyDataStream};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::{Bytes, BytesMut};
use freshet_engine::Inserter;
use freshet_session::{Denial, Role, Session};
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::app::{App, Stopping};
use crate::auth::{Admission, Login};
use crate::error::ApiError;
use crate::request::media::{DELIMITED, JSON};
use crate::request::{Accept, negotiate, parse_json, texts};

/// Rows that have arrived are written together, up to about this size.
const BATCH_BYTES: usize = 1 << 20;
const ACKS_IN_A_CHUNK: u64 = 1024;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Arguments {
    target: String,
    properties: Option<Map<String, Value>>,
}

/// Acknowledgements are made from a count, so a client that sends all its rows before it reads any costs no memory,
/// and is never blocked by them.
#[derive(Default)]
struct Tally {
    written: u64,
    end: Option<Result<(), Value>>,
}

pub(super) async fn post(
    State(app): State<App>,
    login: Login,
    accept: Accept,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    let media = negotiate(&accept, &[DELIMITED, JSON]).unwrap_or(DELIMITED);
    let mut input = Lines { body: Some(body.into_data_stream()), unread: BytesMut::new(), app: app.clone() };
    let admission = Admission { login, needed: Role::Writer };
    let mut rows = tokio::select! {
        first = input.next() => first?.unwrap_or_default(),
        refusal = admission.lapse(&app) => return Err(refusal),
    };
    let first = rows.split_to(memchr::memchr(b'\n', &rows).unwrap_or(rows.len()));
    let Arguments { target, properties } = parse_json(&first, r#"{"target": "clicks"}"#)?;
    let session = Session { properties: texts(properties)?, ..Session::of(admission.login.caller.clone()) };
    let inserter = app.blocking(move |engine| Ok(Inserter::new(engine, &target, &session)?)).await?;

    let (tally, seen) = watch::channel(Tally::default());
    tokio::spawn(async move {
        let end = copy(&app, &admission, rows, input, inserter, &tally).await;
        tally.send_modify(|tally| tally.end = Some(end.map_err(ApiError::into_json)));
    });
    let acks = Acks { tally: seen, sent: 0, is_array: media == JSON };
    let chunks = futures_util::stream::unfold(Some(acks), async |acks| Some(acks?.next().await));
    Ok(([(CONTENT_TYPE, media)], Body::from_stream(chunks.map(Ok::<_, Infallible>))))
}

async fn copy(
    app: &App,
    admission: &Admission,
    mut rows: Bytes,
    mut input: Lines,
    mut inserter: Inserter,
    tally: &watch::Sender<Tally>,
) -> Result<(), ApiError> {
    let mut lapse = pin!(admission.lapse(app));
    loop {
        let (count, outcome);
        ((count, outcome), inserter) = app
            .blocking(move |_| {
                let lines = rows.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
                Ok((inserter.insert(lines), inserter))
            })
            .await?;
        tally.send_modify(|tally| tally.written += count as u64);
        outcome?;
        let next = tokio::select! {
            biased;
            refusal = &mut lapse => return Err(refusal),
            () = app.stopping.begun() => return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, Stopping::MESSAGE)),
            next = input.next() => next?,
        };
        let Some(next) = next else { return Ok(()) };
        rows = next;
    }
}

struct Lines {
    /// `None` once it has ended.
    body: Option<BodyDataStream>,
    unread: BytesMut,
    app: App,
}

impl Lines {
    /// The whole lines that have arrived. It waits only when there is none.
    async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        let mut whole = 0;
        while let Some(body) = self.body.as_mut().filter(|_| whole < BATCH_BYTES) {
            let settings = self.app.engine.settings();
            if self.unread.len() - whole > settings.limits.request_bytes {
                // The lines before it are written first.
                if whole > 0 {
                    break;
                }
                return Err(Denial::request_too_large("a line", settings).into());
            }
            let Some(chunk) = (if whole == 0 { Some(body.next().await) } else { body.next().now_or_never() }) else {
                break;
            };
            match chunk.transpose().map_err(|error| ApiError::bad_request(format!("the request broke off: {error}")))? {
                Some(chunk) => {
                    whole = memchr::memrchr(b'\n', &chunk).map_or(whole, |newline| self.unread.len() + newline + 1);
                    self.unread.extend_from_slice(&chunk);
                }
                None => (self.body, whole) = (None, self.unread.len()),
            }
        }
        Ok((whole > 0).then(|| self.unread.split_to(whole).freeze()))
    }
}

struct Acks {
    tally: watch::Receiver<Tally>,
    sent: u64,
    is_array: bool,
}

impl Acks {
    /// The next chunk, and `self` unless that is the last.
    async fn next(mut self) -> (String, Option<Acks>) {
        let sent = self.sent;
        let news = self.tally.wait_for(|tally| tally.written > sent || tally.end.is_some()).await;
        let (written, end) = match news.map(|tally| (tally.written, tally.end.clone())) {
            Ok(news) => news,
            Err(_) => (sent, Some(Err(ApiError::internal("the inserts stopped unexpectedly").into_json()))),
        };
        let mut text = String::new();
        while self.sent < written.min(sent + ACKS_IN_A_CHUNK) {
            let seq = self.sent;
            self.write(format_args!(r#"{{"status":"ok","seq":{seq}}}"#), &mut text);
        }
        let Some(end) = end.filter(|_| self.sent == written) else { return (text, Some(self)) };
        if let Err(mut error) = end {
            (error["status"], error["seq"]) = ("error".into(), self.sent.into());
            self.write(format_args!("{error}"), &mut text);
        }
        if self.is_array {
            text.push_str(if self.sent == 0 { "[]\n" } else { "]\n" });
        }
        (text, None)
    }

    fn write(&mut self, ack: std::fmt::Arguments, out: &mut String) {
        // Writing to a string cannot fail.
        let _ = match self.is_array {
            true => write!(out, "{}{ack}", if self.sent == 0 { '[' } else { ',' }),
            false => writeln!(out, "{ack}"),
        };
        self.sent += 1;
    }
}
