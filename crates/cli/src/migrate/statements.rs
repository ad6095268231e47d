//! What can be found wrong with a file before any of it runs.

use std::collections::BTreeMap;

use freshet_sql::Statement;

use super::files::Migration;
use crate::variables::Variables;
use crate::{Error, Result};

/// Each statement as the server will read it, with its secrets masked.
pub(super) fn of(migration: &Migration, given: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let mut variables = Variables::default();
    given.iter().for_each(|(name, value)| variables.define(name, value));
    let (script, mut shown) = (&migration.script, Vec::new());
    for span in freshet_sql::split(script) {
        let written = &script[span.range()];
        let secrets = variables.secrets_of(written);
        let place = |error: freshet_sql::Error, text: &str| {
            let error = freshet_sql::Error { message: secrets.mask(&error.message), ..error };
            let error = error.or_at(freshet_sql::Span::new(0, text.len())).shifted(span.start);
            let message = error.render_masked(&[&script[..span.start], &secrets.mask(text)].concat());
            Error::Input(format!("{}: {message}\nNothing was applied.", migration.path.display()))
        };
        let text = variables.substitute(written).map_err(|error| place(error, written))?;
        let refuse = |cause| Err(place(freshet_sql::Error::new(cause), &text));
        let statement = freshet_sql::parse_statement(&text).map_err(|error| place(error, &text))?;
        secrets.check_stay_private(written, &statement).map_err(|error| place(error, written))?;
        match statement {
            Statement::Query(_) | Statement::Print(_) => return refuse("a migration cannot have a SELECT or a PRINT"),
            Statement::RunScript { .. } => {
                return refuse("a migration cannot run a script: its checksum would miss it");
            }
            other => variables.follow(&other),
        }
        let public = variables.without_secrets().substitute(written);
        shown.push(freshet_sql::mask_secrets(public.as_deref().unwrap_or(written)));
    }
    Ok(shown)
}
