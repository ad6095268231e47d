//! Holds each statement of a request to the limit on its size and to its caller's role, before any of them runs.

use std::collections::BTreeMap;

use freshet_settings::Settings;

use crate::{Denial, Role, Session};

impl Session {
    /// Returns the part of `script` that may go to the engine: all of it, or up to the end of the first statement that
    /// does not parse, so that the engine says what is wrong with that.
    pub fn screen_script<'s>(&self, script: &'s str, settings: &Settings) -> Result<&'s str, Denial> {
        if self.caller.is(Role::Admin) && script.len() <= settings.limits.statement_bytes && !script.contains("${") {
            return Ok(script);
        }
        let (mut variables, mut total) = (self.variables.clone(), 0);
        for span in freshet_sql::split(script) {
            let written = &script[span.range()];
            total += checked_size(written, &variables, settings)?;
            if total > settings.limits.request_bytes {
                return Err(Denial::request_too_large("with its variables' values, the request", settings));
            }
            let parsed =
                freshet_sql::substitute(written, &variables).and_then(|text| freshet_sql::parse_statement(&text));
            let Ok(statement) = parsed else { return Ok(&script[..span.end]) };
            let needed = Role::needed_for(&statement);
            if !self.caller.is(needed) {
                return Err(self.caller.denial(needed, "this statement", Some(written)));
            }
            freshet_sql::follow_definition(&statement, &mut variables);
        }
        Ok(script)
    }

    /// Parses nothing. Once the query is planned, [`Caller::must_read`](crate::Caller::must_read) checks its topics.
    pub fn screen_query(&self, query: &str, settings: &Settings) -> Result<(), Denial> {
        checked_size(query, &self.variables, settings).map(drop)
    }
}

fn checked_size(written: &str, variables: &BTreeMap<String, String>, settings: &Settings) -> Result<usize, Denial> {
    let limit = settings.limits.statement_bytes;
    let size = if written.len() > limit { written.len() } else { freshet_sql::size_with_values(written, variables) };
    if size <= limit {
        return Ok(size);
    }
    Err(Denial::TooLarge(format!(
        "a statement of {size} bytes is too long: the limit is {limit} (freshet.limit.statement.bytes)"
    )))
}
