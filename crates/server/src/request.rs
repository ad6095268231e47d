//! What requests carry: bodies in JSON, and the media types that they accept.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use bytes::Bytes;
use freshet_engine::Engine;
use freshet_session::{Caller, Denial, Session};
use freshet_settings::CONTINUATION_TOKEN;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::app::App;
use crate::auth::Login;
use crate::error::ApiError;

const COMMAND_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) mod media {
    pub const JSON: &str = "application/json";
    pub const KSQL_JSON: &str = "application/vnd.ksql.v1+json";
    pub const PROTOBUF: &str = "application/vnd.ksql.v1+protobuf";
    pub const DELIMITED: &str = "application/vnd.ksqlapi.delimited.v1";
    pub const TEXT: &str = "text/plain; charset=utf-8";
}

/// A request with SQL in it.
pub(crate) struct KsqlRequest {
    pub sql: String,
    pub session: Session,
    /// `None` leaves it to the form of the reply.
    pub wants_warnings: Option<bool>,
    /// Also for the statements that have none in ksqlDB.
    pub wants_every_entity: bool,
    after_command: Option<i64>,
}

/// ksqlDB's older routes say `ksql` and `streamsProperties`, and its newer ones `sql` and `properties`. Clients mix them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Body {
    #[serde(alias = "sql")]
    ksql: String,
    properties: Option<Map<String, Value>>,
    streams_properties: Option<Map<String, Value>>,
    request_properties: Option<Map<String, Value>>,
    session_variables: Option<Map<String, Value>>,
    command_sequence_number: Option<i64>,
    warnings: Option<bool>,
    every_entity: Option<bool>,
}

impl KsqlRequest {
    pub fn parse(json: &[u8], caller: Caller) -> Result<KsqlRequest, ApiError> {
        let body: Body = parse_json(json, r#"{"ksql": "SHOW STREAMS;"}"#)?;
        let mut properties = texts(body.streams_properties)?;
        properties.extend(texts(body.properties)?);
        if let Some(mut of_request) = body.request_properties {
            of_request.retain(|name, _| name == CONTINUATION_TOKEN);
            properties.extend(texts(Some(of_request))?);
        }
        let session = Session { caller, properties, variables: texts(body.session_variables)? };
        Ok(KsqlRequest {
            sql: body.ksql,
            session,
            wants_warnings: body.warnings,
            wants_every_entity: body.every_entity.unwrap_or(false),
            after_command: body.command_sequence_number,
        })
    }

    /// Whether the command that the request must follow has taken effect here.
    pub fn is_due(&self, engine: &Engine) -> bool {
        self.after_command.is_none_or(|sequence| engine.has_applied(sequence))
    }

    /// Blocks until it is due.
    pub fn wait_for_turn(&self, engine: &Engine) -> Result<(), ApiError> {
        let waited = self.after_command.map_or(Ok(()), |sequence| engine.wait_for_command(sequence, COMMAND_PATIENCE));
        waited.map_err(|error| ApiError::command_timeout(error.message))
    }
}

impl FromRequest<App> for KsqlRequest {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<KsqlRequest, ApiError> {
        let caller = Login::of(request.extensions(), app)?.caller;
        KsqlRequest::parse(&WholeBody::from_request(request, app).await?.0, caller)
    }
}

/// A body that is within the limit on a request's size.
pub(crate) struct WholeBody(pub Bytes);

impl FromRequest<App> for WholeBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<WholeBody, ApiError> {
        let settings = app.engine.settings();
        let body = Limited::new(request.into_body(), settings.limits.request_bytes).collect().await;
        body.map(|body| WholeBody(body.to_bytes())).map_err(|error| match error.is::<LengthLimitError>() {
            true => Denial::request_too_large("the request", settings).into(),
            false => ApiError::bad_request(format!("the request's body cannot be read: {error}")),
        })
    }
}

/// Any content type is read as JSON: clients send ksqlDB's own, `application/json`, or curl's default.
pub(crate) fn parse_json<T: DeserializeOwned>(json: &[u8], example: &str) -> Result<T, ApiError> {
    serde_json::from_slice(json)
        .map_err(|error| ApiError::bad_request(format!("the request must be JSON such as {example}: {error}")))
}

/// Clients send numbers and booleans as such, and null for a name with no value.
pub(crate) fn texts(object: Option<Map<String, Value>>) -> Result<BTreeMap<String, String>, ApiError> {
    let text = |(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(Ok((name, text))),
        Value::Bool(_) | Value::Number(_) => Some(Ok((name, value.to_string()))),
        _ => Some(Err(ApiError::bad_request(format!("the value of {name} must be a string, a number or a boolean")))),
    };
    object.into_iter().flatten().filter_map(text).collect()
}

/// A request's `Accept` header.
pub(crate) struct Accept(Option<HeaderValue>);

impl FromRequestParts<App> for Accept {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Accept, Infallible> {
        Ok(Accept(parts.headers.get(header::ACCEPT).cloned()))
    }
}

/// The one of `offered` that `Accept` ranks highest: by its weight, then by being named, then by coming first.
pub(crate) fn negotiate(Accept(accept): &Accept, offered: &[&'static str]) -> Result<&'static str, ApiError> {
    let accept = accept.as_ref().and_then(|value| value.to_str().ok()).filter(|text| !text.trim().is_empty());
    let Some(accept) = accept.filter(|&accept| accept != "*/*") else { return Ok(offered[0]) };
    let rank = |media: &str| {
        let ranges = accept.split(',').enumerate().filter_map(|(position, range)| {
            let mut parts = range.split(';').map(str::trim);
            let name = parts.next()?;
            let is_named = name.eq_ignore_ascii_case(media);
            let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0);
            (is_named || name == "*/*" || name == "application/*").then_some((
                is_named,
                (weight * 1000.0) as u32,
                position,
            ))
        });
        let (is_named, weight, position) = ranges.max()?;
        (weight > 0).then_some((weight, is_named, std::cmp::Reverse(position)))
    };
    let best = offered.iter().rev().filter_map(|&media| Some((rank(media)?, media))).max_by_key(|&(rank, _)| rank);
    let refusal = || ApiError::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow {}", offered.join(" or ")));
    best.map(|(_, media)| media).ok_or_else(refusal)
}

#[cfg(test)]
mod tests {
    use super::media::{DELIMITED, JSON};
    use super::*;

    #[test]
    fn the_best_media_type_is_chosen() {
        let choice = |accept: &str| negotiate(&Accept(accept.parse().ok()), &[DELIMITED, JSON]).ok();
        for accept in ["", "*/*", "text/html, */*;q=0.8", "application/json;q=0.5, */*", "application/json;q=0, */*"] {
            assert_eq!(choice(accept), Some(DELIMITED), "{accept}");
        }
        for accept in ["application/JSON; charset=utf-8", "*/*, application/json", &format!("{JSON}, {DELIMITED}")] {
            assert_eq!(choice(accept), Some(JSON), "{accept}");
        }
        assert_eq!(choice("text/html"), None);
    }
}
