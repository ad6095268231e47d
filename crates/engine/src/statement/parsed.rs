//! One statement of a script, which places its errors in that script.

use std::borrow::Cow;

use freshet_plan::Catalog;
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{FunctionBody, Span, Statement};

use crate::{Error, Refusal, Result, functions};

pub struct Parsed<'s> {
    script: &'s str,
    span: Span,
    pub text: Cow<'s, str>,
    pub statement: Statement,
}

impl<'s> Parsed<'s> {
    pub fn new(script: &'s str, span: Span, session: &Session) -> Result<Parsed<'s>> {
        let written = &script[span.range()];
        let text = freshet_sql::substitute(written, &session.variables)
            .map_err(|error| locate(error, script, span, written))?;
        let statement = freshet_sql::parse_statement(&text).map_err(|error| locate(error, script, span, &text))?;
        Ok(Parsed { script, span, text, statement })
    }

    /// The statement, with the file that it names.
    pub fn with_module(mut self, catalog: &Catalog, settings: &Settings) -> Result<Parsed<'s>> {
        functions::read_module(&mut self.statement, catalog, settings).map_err(|error| self.error(error.into()))?;
        Ok(self)
    }

    /// The one statement of a request for a query.
    pub fn only(script: &'s str, session: &Session) -> Result<Parsed<'s>> {
        let [span] = freshet_sql::split(script)[..] else { return Err(Error::invalid("send exactly one query")) };
        Parsed::new(script, span, session)
    }

    /// The text that replies and the command topic get.
    pub fn shown(&self) -> String {
        match &self.statement {
            Statement::CreateFunction(create) if matches!(create.body, FunctionBody::Wasm { .. }) => {
                format!("{};", create.without_module_bytes())
            }
            _ => freshet_sql::mask_secrets(&self.text),
        }
    }

    pub fn error(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Sql(error) => locate(error, self.script, self.span, &self.text),
            Refusal::Other(error) => error,
        }
    }
}

/// Renders an error in `text`, which stands for the part of `script` at `span`, with the script's line numbers.
fn locate(error: freshet_sql::Error, script: &str, span: Span, text: &str) -> Error {
    let script = [&script[..span.start], text, &script[span.end..]].concat();
    Error::invalid(error.shifted(span.start).render_masked(&script))
}
