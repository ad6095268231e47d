//! What a front for another protocol shares with the REST API: its TLS, logins, limits and pacing of queries.

use freshet_engine::{Engine, Executed, PreparedQuery, QueryKind};
use freshet_session::{Caller, Role};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use crate::app::App;
use crate::auth::{Admission, Credentials, Login};
use crate::peers::HttpLink;
use crate::{ApiError, Chunks, RowReader, connections, entities, row_stream, tls};

#[derive(Clone)]
pub struct Gate(pub(crate) App);

/// One who has logged in for the length of a connection.
#[derive(Clone)]
pub struct Visitor {
    login: Login,
    credentials: Credentials,
}

impl Gate {
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Waits until the server begins to shut down.
    pub async fn stopping(&self) {
        self.0.stopping.begun().await;
    }

    /// The connection counts as open until its place is dropped.
    pub fn admit_connection(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.0.connections.clone().try_acquire_owned().map_err(|_| connections::too_many(&self.0))
    }

    /// Shakes hands, and gives the name on the client's certificate. `None` if that fails, or the server has no TLS.
    pub async fn secure(
        &self,
        socket: TcpStream,
    ) -> Option<(impl AsyncRead + AsyncWrite + Unpin + Send + 'static, Option<String>)> {
        tls::accept(&self.0.tls.current().acceptor?, socket).await
    }

    /// `None` if the client must give a password.
    pub fn log_in_by_certificate(&self, name: Option<&str>) -> Result<Option<Visitor>, ApiError> {
        let visitor = |login| Visitor { login, credentials: Credentials(None) };
        let Some(authenticator) = &self.0.authenticator else { return Ok(Some(visitor(Login::unrestricted()))) };
        match authenticator.by_certificate(name) {
            None if !authenticator.takes_passwords() => Err(authenticator.demand()),
            login => Ok(login.map(visitor)),
        }
    }

    /// `password` may be a token, which names its own user.
    pub async fn log_in(&self, user: &str, password: &str) -> Result<Visitor, ApiError> {
        let (login, credentials) = match &self.0.authenticator {
            Some(authenticator) => authenticator.by_password(user, password).await?,
            None => (Login::unrestricted(), Credentials(None)),
        };
        Ok(Visitor { login, credentials })
    }

    /// With the role that they have now. Fails once they could not log in again, or may do nothing.
    pub fn caller(&self, visitor: &Visitor) -> Result<Caller, ApiError> {
        let caller = visitor.login.current_caller(&self.0)?;
        caller.must_be(Role::Reader, "a connection")?;
        Ok(caller)
    }

    /// Blocks until the query runs. It ends when its reader is dropped, or the visitor may no longer read.
    pub fn start(&self, mut query: PreparedQuery, form: impl Chunks, visitor: Visitor) -> Result<RowReader, ApiError> {
        let (app, caller) = (&self.0, self.caller(&visitor)?);
        let needed = caller.must_read(query.topics(), app.engine.settings())?;
        let mut place = app.open_queries.admit()?;
        if query.kind != QueryKind::TablePull {
            app.open_queries.set_owner(&mut place, &query.id.0, &caller);
        }
        query.link_to_peers(|| Box::new(HttpLink::new(app, visitor.credentials)));
        Ok(row_stream::start(app, query, form, place, Admission { login: visitor.login, needed })?)
    }

    /// The replies as `POST /ksql` gives them.
    pub fn entities(executed: Vec<Executed>) -> Vec<Value> {
        entities::of(executed)
    }
}
