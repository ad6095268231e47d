//! One statement of a script, which places its errors in that script.

use std::borrow::Cow;

use freshet_plan::Catalog;
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{FunctionBody, SecretVariables, Span, Statement};

use crate::{Action, Error, Refusal, Result, functions};

pub struct Parsed<'s> {
    script: &'s str,
    span: Span,
    pub(crate) secrets: SecretVariables,
    pub text: Cow<'s, str>,
    pub statement: Statement,
}

impl<'s> Parsed<'s> {
    pub fn new(script: &'s str, span: Span, session: &Session) -> Result<Parsed<'s>> {
        let written = &script[span.range()];
        let secrets = SecretVariables::of(written, &session.variables);
        let at = |error, text: &str| locate(error, script, span, text, &secrets);
        let text = freshet_sql::substitute(written, &session.variables).map_err(|error| at(error, written))?;
        let statement = freshet_sql::parse_statement(&text).map_err(|error| at(error, &text))?;
        secrets.check_stay_private(written, &statement).map_err(|error| at(error, written))?;
        Ok(Parsed { script, span, secrets, text, statement })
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
            // A command's text must run again as it is, for `SHOW CREATE`.
            other if matches!(Action::of(other), Ok(Action::Command)) => freshet_sql::mask_secrets(&self.text),
            _ => self.secrets.mask(&freshet_sql::mask_secrets(&self.text)),
        }
    }

    pub fn error(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Sql(error) => locate(error, self.script, self.span, &self.text, &self.secrets),
            Refusal::Other(error) => error,
        }
    }
}

/// Renders an error in `text`, which stands for the part of `script` at `span`, with the script's line numbers.
fn locate(error: freshet_sql::Error, script: &str, span: Span, text: &str, secrets: &SecretVariables) -> Error {
    // Before the excerpt is cut, which could leave a part of a secret.
    let script = [&script[..span.start], &secrets.mask(text), &script[span.end..]].concat();
    let error = freshet_sql::Error { message: secrets.mask(&error.message), ..error };
    Error::invalid(error.shifted(span.start).render_masked(&script))
}
