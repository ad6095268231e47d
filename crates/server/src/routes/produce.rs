//! `POST /freshet/v1/topics/{topic}/records`: one record for each line of the body.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use freshet_engine::PlainRecord;
use memchr::{memchr_iter, memmem};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::error::ApiError;
use crate::request::WholeBody;

/// Records go to the log this many at a time, so a body of very short lines takes no more memory than any other.
const RECORDS_AT_ONCE: usize = 100_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Options {
    key_separator: Option<String>,
    null_marker: Option<String>,
}

pub(super) async fn post(
    State(app): State<App>,
    topic: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
    WholeBody(body): WholeBody,
) -> Result<Json<Value>, ApiError> {
    let (Path(topic), Query(options)) = (topic?, options?);
    if options.key_separator.as_deref() == Some("") {
        return Err(ApiError::bad_request("the key separator is empty"));
    }
    app.blocking(move |engine| {
        let count = records(&body, &options).try_fold(0, |count, record| {
            let PlainRecord { key, value } = record?;
            match engine.settings().limits.check_record_size(key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len))
            {
                Ok(()) => Ok(count + 1),
                Err(error) => Err(ApiError::bad_request(format!("line {}: {error}; nothing was written", count + 1))),
            }
        })?;
        let mut records = records(&body, &options).flatten().peekable();
        // At least once, so that an empty body still checks the topic.
        loop {
            engine.records().produce(&topic, &records.by_ref().take(RECORDS_AT_ONCE).collect::<Vec<_>>())?;
            if records.peek().is_none() {
                return Ok(Json(json!({"records": count})));
            }
        }
    })
    .await
}

fn records<'a>(body: &'a [u8], options: &'a Options) -> impl Iterator<Item = Result<PlainRecord<'a>, ApiError>> {
    let separator = options.key_separator.as_deref().map(memmem::Finder::new);
    let null = options.null_marker.as_deref().map(str::as_bytes);
    let unless_null = move |bytes: &'a [u8]| Some(bytes).filter(|&bytes| Some(bytes) != null);
    lines(body).zip(1..).map(move |(line, number): (_, usize)| {
        let Some(separator) = &separator else { return Ok(PlainRecord { key: None, value: unless_null(line) }) };
        let missing = || ApiError::bad_request(format!("line {number} has no key separator, so nothing was written"));
        let (key, rest) = line.split_at(separator.find(line).ok_or_else(missing)?);
        Ok(PlainRecord { key: unless_null(key), value: unless_null(&rest[separator.needle().len()..]) })
    })
}

/// Lines end in LF or CRLF, but for the last, which need not.
fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    let unfinished = body.last().is_some_and(|&last| last != b'\n').then_some(body.len());
    let mut start = 0;
    memchr_iter(b'\n', body).chain(unfinished).map(move |end| {
        let line = &body[std::mem::replace(&mut start, end + 1)..end];
        line.strip_suffix(b"\r").unwrap_or(line)
    })
}
