//! What a statement runs in: the server, the caller, and what the caller has set.

use freshet_server::{Gate, Visitor};
use freshet_session::{Denial, Session};

use super::template::{Argument, Template};
use crate::error::{Error, Result, code};
use crate::settings::PgSettings;

#[derive(Clone)]
pub(crate) struct Context {
    pub gate: Gate,
    pub visitor: Visitor,
    pub session: Session,
    pub settings: PgSettings,
}

impl Context {
    /// Calls the engine on a thread that may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let context = self.clone();
        tokio::task::spawn_blocking(move || call(context)).await.unwrap_or_else(|error| {
            tracing::error!("a statement failed: {error}");
            Err(Error::new(code::INTERNAL, "the statement met a bug in Freshet: the server's log has the details"))
        })
    }

    /// The text for the engine, if it is within the limit on a statement's size.
    pub fn render(&self, template: &Template, arguments: &[Argument]) -> Result<String> {
        let settings = self.gate.engine().settings();
        let sql = template.render(arguments, settings.limits.statement_bytes);
        self.session.screen_query(&sql, settings)?;
        Ok(sql)
    }

    /// Takes a changed session, unless it holds more than a request to the REST API could bring.
    pub fn keep(&mut self, session: Session) -> Result<()> {
        let (settings, all) = (self.gate.engine().settings(), session.properties.iter().chain(&session.variables));
        if all.map(|(name, value)| name.len() + value.len()).sum::<usize>() > settings.limits.request_bytes {
            return Err(Denial::request_too_large("what this connection has set and defined", settings).into());
        }
        self.session = session;
        Ok(())
    }
}
