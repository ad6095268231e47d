//! Holds each statement of a request to the limit on its size and to its caller's role, before any of them runs.

use std::collections::{BTreeMap, HashMap};

use axum::http::StatusCode;
use freshet_engine::Settings;

use crate::auth::{Caller, Role};
use crate::error::ApiError;
use crate::request::KsqlRequest;

/// Returns how much of the script may go to the engine: all of it, or up to the end of the first statement that does
/// not parse, so that the engine says what is wrong with that.
pub(crate) fn screen_script(request: &KsqlRequest, caller: &Caller, settings: &Settings) -> Result<usize, ApiError> {
    let script = &request.sql;
    if caller.is(Role::Admin) && script.len() <= settings.limits.statement_bytes && !script.contains("${") {
        return Ok(script.len());
    }
    let (mut variables, mut total) = (request.session.variables.clone(), 0);
    for span in freshet_sql::split(script) {
        let written = &script[span.range()];
        total += check_size(written, &variables, settings)?;
        if total > settings.limits.request_bytes {
            return Err(ApiError::request_too_large("with its variables' values, the request", settings));
        }
        let parsed = freshet_sql::substitute(written, &variables).and_then(|text| freshet_sql::parse_statement(&text));
        let Ok(statement) = parsed else { return Ok(span.end) };
        let allowed = caller.must_be(Role::needed_for(&statement), "this statement");
        allowed.map_err(|error| error.in_statement(written.to_owned()))?;
        freshet_sql::follow_definition(&statement, &mut variables);
    }
    Ok(script.len())
}

/// Returns the most bytes that the statement has once its variables are replaced, without building that text.
pub(crate) fn check_size(
    written: &str,
    variables: &BTreeMap<String, String>,
    settings: &Settings,
) -> Result<usize, ApiError> {
    let (limit, mut size) = (settings.limits.statement_bytes, written.len());
    if size <= limit && written.contains("${") {
        let mut lengths = HashMap::new();
        for (name, value) in variables {
            lengths.entry(name.to_ascii_lowercase()).or_insert(value.len());
        }
        let names = written.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_ascii_lowercase()));
        size += names.filter_map(|name| lengths.get(&name)).sum::<usize>();
    }
    if size <= limit {
        return Ok(size);
    }
    let message =
        format!("a statement of {size} bytes is too long: the limit is {limit} (freshet.limit.statement.bytes)");
    Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message))
}
