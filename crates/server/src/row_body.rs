//! A query's bytes as the body of an HTTP reply.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use bytes::Bytes;
use freshet_engine::Skips;
use futures_util::future::Either;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;

use crate::row_format::RowFormat;
use crate::row_stream::{RowReader, lines};

const WARNING_TRAILER: &str = "freshet-warning";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    AsItComes,
    /// ksqlDB sends each line in an HTTP/2 frame of its own, and some clients parse each frame as one value.
    ByLine,
}

/// For a query that has ended.
pub(crate) fn whole(format: RowFormat, framing: Framing) -> Body {
    match trailers(&format.for_trailers) {
        None if framing == Framing::AsItComes => Body::from(format.bytes),
        trailers => framed(stream::iter([Frame::data(format.bytes.into())].into_iter().chain(trailers)), framing),
    }
}

pub(crate) fn streamed(rows: RowReader, framing: Framing) -> Body {
    let next = async |rows: Option<RowReader>| {
        let mut rows = rows?;
        match rows.next().await {
            Some(chunk) => Some((Frame::data(chunk), Some(rows))),
            None => Some((trailers(rows.for_trailers()?)?, None)),
        }
    };
    framed(stream::unfold(Some(rows), next), framing)
}

fn framed(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static, framing: Framing) -> Body {
    let split = move |frame: Frame<Bytes>| match frame.data_ref().filter(|_| framing == Framing::ByLine) {
        Some(chunk) => Either::Left(stream::iter(lines(chunk.clone()).map(Frame::data))),
        None => Either::Right(stream::iter([frame])),
    };
    Body::new(StreamBody::new(frames.flat_map(split).map(Ok::<_, Infallible>)))
}

fn trailers(skips: &Skips) -> Option<Frame<Bytes>> {
    let trailer = |text: String| {
        let escaped = HeaderValue::try_from(text.escape_default().to_string()).expect("it is printable ASCII");
        (HeaderName::from_static(WARNING_TRAILER), escaped)
    };
    let all = || skips.0.iter().map(ToString::to_string).map(trailer).collect::<HeaderMap>();
    (!skips.0.is_empty()).then(|| Frame::trailers(all()))
}
