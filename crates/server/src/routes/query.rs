//! `POST /query` and `POST /query-stream`: push queries, pull queries and `PRINT`.

use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::response::Response;
use freshet_engine::QueryKind;

use crate::app::App;
use crate::auth::{Admission, Credentials, Login};
use crate::error::ApiError;
use crate::peers::HttpLink;
use crate::request::media::{DELIMITED, JSON, KSQL_JSON, PROTOBUF, TEXT};
use crate::request::{Accept, KsqlRequest, negotiate};
use crate::row_body::{self, Framing};
use crate::row_format::{Form, RowFormat, Warnings};
use crate::row_stream::{self, RowReader};

/// How a reply is written.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub form: Form,
    /// `PRINT` is refused when there is none.
    pub form_of_print: Option<Form>,
    pub version: Version,
}

impl Style {
    fn warnings(&self, request: &KsqlRequest) -> Warnings {
        // Client libraries read the bare forms over HTTP/2, and some take every element for a row.
        let by_default = !(self.form.is_bare() && self.version == Version::HTTP_2);
        if request.wants_warnings.unwrap_or(by_default) { Warnings::AmongRows } else { Warnings::InTrailers }
    }

    fn framing(&self) -> Framing {
        if self.form == Form::Delimited && self.version == Version::HTTP_2 {
            Framing::ByLine
        } else {
            Framing::AsItComes
        }
    }
}

pub(super) async fn post(
    State(app): State<App>,
    login: (Login, Credentials),
    version: Version,
    accept: Accept,
    request: KsqlRequest,
) -> Result<Response, ApiError> {
    let media = negotiate(&accept, &[JSON, KSQL_JSON, PROTOBUF]).unwrap_or(JSON);
    let form = if media == PROTOBUF { Form::Protobuf } else { Form::Messages };
    answer(app, login, request, Style { form, form_of_print: Some(Form::Messages), version }, media).await
}

pub(super) async fn post_stream(
    State(app): State<App>,
    login: (Login, Credentials),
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
        login,
        request,
        Style { form, form_of_print: Some(form).filter(|_| media == DELIMITED), version },
        media,
    )
    .await
}

async fn answer(
    app: App,
    login: (Login, Credentials),
    request: KsqlRequest,
    style: Style,
    mut media: &'static str,
) -> Result<Response, ApiError> {
    let body = match look_up(&app, &request, style)? {
        Some(whole) => row_body::whole(whole, style.framing()),
        None => {
            let (kind, mut rows) = open(app, login, request, style).await?;
            // ksqlDB's Java client fails on one. HTTP/2 has pings instead.
            if style.version == Version::HTTP_2 {
                rows.send_no_empty_lines();
            }
            if kind == QueryKind::Print && media != DELIMITED {
                media = TEXT;
            }
            row_body::streamed(rows, style.framing())
        }
    };
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
    // It also keeps a browser from holding the first rows back to guess their type.
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// Answers a pull by one key on this thread: its point reads take less time than a hand-over to another would.
fn look_up(app: &App, request: &KsqlRequest, style: Style) -> Result<Option<RowFormat>, ApiError> {
    // Protobuf's header compiles a schema.
    if style.form == Form::Protobuf || !request.is_due(&app.engine) {
        return Ok(None);
    }
    request.session.screen_query(&request.sql, app.engine.settings())?;
    let Some(query) = app.engine.prepare_key_pull(&request.sql, &request.session) else { return Ok(None) };
    request.session.caller.must_read(query.topics(), app.engine.settings())?;
    let mut format = RowFormat::new(&query, style.form, style.warnings(request))?;
    query.look_up(&mut format);
    Ok(Some(format))
}

pub(super) async fn open(
    app: App,
    (login, credentials): (Login, Credentials),
    request: KsqlRequest,
    style: Style,
) -> Result<(QueryKind, RowReader), ApiError> {
    let (shared, mut place) = (app.clone(), app.open_queries.admit()?);
    app.blocking(move |engine| {
        request.session.screen_query(&request.sql, engine.settings())?;
        request.wait_for_turn(engine)?;
        let refused = |error| ApiError::of_statement(error, request.sql.trim().to_owned(), Vec::new());
        let mut query = engine.prepare_query(&request.sql, &request.session).map_err(refused)?;
        let needed = request.session.caller.must_read(query.topics(), engine.settings())?;
        query.link_to_peers(|| Box::new(HttpLink::new(&shared, credentials)));
        let form = if query.kind == QueryKind::Print { style.form_of_print } else { Some(style.form) };
        let form =
            form.ok_or_else(|| ApiError::new(StatusCode::NOT_ACCEPTABLE, format!("PRINT needs Accept: {DELIMITED}")))?;
        let format = RowFormat::new(&query, form, style.warnings(&request))?;
        if matches!(query.kind, QueryKind::Push | QueryKind::Print | QueryKind::StreamPull) {
            shared.open_queries.set_owner(&mut place, &query.id.0, &login.caller);
        }
        let admission = Admission { login, needed };
        Ok((query.kind, row_stream::start(&shared, query, format, place, admission).map_err(refused)?))
    })
    .await
}
