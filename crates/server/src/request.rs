//! The body of a request to `/ksql` or `/query`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use freshet_engine::{Engine, Session};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::ApiError;

pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
const COMMAND_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct KsqlRequest {
    pub sql: String,
    pub session: Session,
    after_command: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a `ksql` field")]
struct Body {
    ksql: String,
    streams_properties: Option<Map<String, Value>>,
    session_variables: Option<Map<String, Value>>,
    command_sequence_number: Option<i64>,
}

impl KsqlRequest {
    /// Blocks until the command that the request must follow has taken effect here.
    pub fn wait_for_turn(&self, engine: &Engine) -> Result<(), ApiError> {
        self.after_command.map_or(Ok(()), |sequence| Ok(engine.wait_for_command(sequence, COMMAND_PATIENCE)?))
    }
}

/// Any content type is read as JSON: clients send ksqlDB's own, `application/json`, or curl's default.
impl<S: Send + Sync> FromRequest<S> for KsqlRequest {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<KsqlRequest, ApiError> {
        let body: Body = serde_json::from_slice(&Bytes::from_request(request, state).await?).map_err(|error| {
            ApiError::bad_request(format!(r#"the body must be JSON such as {{"ksql": "SHOW STREAMS;"}}: {error}"#))
        })?;
        let session =
            Session { properties: texts(body.streams_properties)?, variables: texts(body.session_variables)? };
        Ok(KsqlRequest { sql: body.ksql, session, after_command: body.command_sequence_number })
    }
}

/// Clients send numbers and booleans as such, and null for a name with no value.
fn texts(object: Option<Map<String, Value>>) -> Result<BTreeMap<String, String>, ApiError> {
    let text = |(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(Ok((name, text))),
        Value::Bool(_) | Value::Number(_) => Some(Ok((name, value.to_string()))),
        _ => Some(Err(ApiError::bad_request(format!("the value of {name} must be a string, a number or a boolean")))),
    };
    object.into_iter().flatten().filter_map(text).collect()
}
