//! `POST /query` and `POST /query-stream`: push queries, pull queries and `PRINT`.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::response::Response;
use bytes::Bytes;
use freshet_engine::QueryKind;
use futures_util::{StreamExt, stream};

use crate::app::App;
use crate::auth::{Caller, Credentials};
use crate::error::ApiError;
use crate::peers::HttpLink;
use crate::request::media::{DELIMITED, JSON, KSQL_JSON, PROTOBUF, TEXT};
use crate::request::{Accept, KsqlRequest, negotiate};
use crate::row_format::{Form, RowFormat};
use crate::row_stream::{self, RowReader, lines};
use crate::screening::check_size;

/// How a reply is written.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub form: Form,
    /// `PRINT` is refused when there is none.
    pub form_of_print: Option<Form>,
}

pub(super) async fn post(
    State(app): State<App>,
    caller: (Caller, Credentials),
    version: Version,
    accept: Accept,
    request: KsqlRequest,
) -> Result<Response, ApiError> {
    let media = negotiate(&accept, &[JSON, KSQL_JSON, PROTOBUF]).unwrap_or(JSON);
    let form = if media == PROTOBUF { Form::Protobuf } else { Form::Messages };
    answer(app, caller, request, Style { form, form_of_print: Some(Form::Messages) }, media, version).await
}

pub(super) async fn post_stream(
    State(app): State<App>,
    caller: (Caller, Credentials),
    version: Version,
    accept: Accept,
    request: KsqlRequest,
) -> Result<Response, ApiError> {
    let media = negotiate(&accept, &[DELIMITED, JSON, KSQL_JSON, PROTOBUF])?;
    let form = match media {
        DELIMITED => Form::Delimited,
        JSON => Form::Array,
        KSQL_JSON => Form::Messages,
        _ => Form::Protobuf,
    };
    answer(
        app,
        caller,
        request,
        Style { form, form_of_print: Some(form).filter(|_| media == DELIMITED) },
        media,
        version,
    )
    .await
}

async fn answer(
    app: App,
    caller: (Caller, Credentials),
    request: KsqlRequest,
    style: Style,
    mut media: &'static str,
    version: Version,
) -> Result<Response, ApiError> {
    // ksqlDB sends each line in a frame of its own, and some clients parse each frame as one value.
    let frames_lines = style.form == Form::Delimited && version == Version::HTTP_2;
    let body = match look_up(&app, &request, style.form)? {
        Some(whole) if frames_lines => Body::from_stream(stream::iter(lines(whole).map(Ok::<_, Infallible>))),
        Some(whole) => Body::from(whole),
        None => {
            let (kind, rows) = open(app, caller, request, style).await?;
            if kind == QueryKind::Print && media != DELIMITED {
                media = TEXT;
            }
            let chunks = rows.into_stream();
            match frames_lines {
                true => Body::from_stream(chunks.flat_map(|chunk| stream::iter(lines(chunk))).map(Ok::<_, Infallible>)),
                false => Body::from_stream(chunks.map(Ok::<_, Infallible>)),
            }
        }
    };
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
    // It also keeps a browser from holding the first rows back to guess their type.
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// Answers a pull by one key on this thread: its point reads take less time than a hand-over to another would.
fn look_up(app: &App, request: &KsqlRequest, form: Form) -> Result<Option<Bytes>, ApiError> {
    // Protobuf's header compiles a schema.
    if form == Form::Protobuf || !request.is_due(&app.engine) {
        return Ok(None);
    }
    check_size(&request.sql, &request.session.variables, app.engine.settings())?;
    let Some(query) = app.engine.prepare_key_pull(&request.sql, &request.session) else { return Ok(None) };
    let mut format = RowFormat::new(&query, form)?;
    query.look_up(&mut format);
    Ok(Some(format.bytes.into()))
}

pub(super) async fn open(
    app: App,
    (caller, credentials): (Caller, Credentials),
    request: KsqlRequest,
    style: Style,
) -> Result<(QueryKind, RowReader), ApiError> {
    let (shared, mut place) = (app.clone(), app.open_queries.admit()?);
    app.blocking(move |engine| {
        check_size(&request.sql, &request.session.variables, engine.settings())?;
        request.wait_for_turn(engine)?;
        let refused = |error| ApiError::of_statement(error, request.sql.trim().to_owned(), Vec::new());
        let mut query = engine.prepare_query(&request.sql, &request.session).map_err(refused)?;
        query.link_to_peers(|| Box::new(HttpLink::new(&shared, credentials)));
        let form = if query.kind == QueryKind::Print { style.form_of_print } else { Some(style.form) };
        let form =
            form.ok_or_else(|| ApiError::new(StatusCode::NOT_ACCEPTABLE, format!("PRINT needs Accept: {DELIMITED}")))?;
        let format = RowFormat::new(&query, form)?;
        if matches!(query.kind, QueryKind::Push | QueryKind::Print | QueryKind::StreamPull) {
            shared.open_queries.set_owner(&mut place, &query.id.0, &caller);
        }
        Ok((query.kind, row_stream::start(&shared, query, format, place).map_err(refused)?))
    })
    .await
}
