//! A sandbox's engine behind the real HTTP routes, on a free loopback port.

use std::sync::LazyLock;
use std::time::Duration;

use freshet_engine::Engine;
use freshet_session::Session;
use reqwest::blocking::{Client, Response};
use serde_json::{Value as Json, json};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::sandbox::Fault;

/// How long a push query may take to reach its `LIMIT`.
const PATIENCE: Duration = Duration::from_secs(20);

/// One for all runs, since making it loads the system's certificates. It keeps no connection to a server that has ended.
static CLIENT: LazyLock<reqwest::Result<Client>> =
    LazyLock::new(|| Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(PATIENCE).build());

/// Dropping it stops the server and its engine.
pub(crate) struct Served {
    url: String,
    server: Option<(oneshot::Sender<()>, JoinHandle<std::io::Result<()>>)>,
    runtime: Runtime,
}

/// A reply whose body may still be on its way.
pub(crate) struct Pending(Response);

impl Served {
    pub fn start(engine: Engine) -> std::io::Result<Served> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_stack_size(freshet_engine::STACK_SIZE)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let (url, (stop, stopped)) = (format!("http://{}", listener.local_addr()?), oneshot::channel());
        let server = runtime.spawn(freshet_server::serve(engine, listener, async { drop(stopped.await) }));
        Ok(Served { url, server: Some((stop, server)), runtime })
    }

    /// Returns when the reply has begun, by when a push query runs.
    pub fn post(&self, path: &str, accept: &str, sql: &str, session: &Session) -> Result<Pending, Fault> {
        let Session { properties, variables, .. } = session;
        // A case lists every message that it expects, and when a push query warns depends on timing.
        let body =
            json!({"ksql": sql, "streamsProperties": properties, "sessionVariables": variables, "warnings": false});
        let request = CLIENT.as_ref().map_err(ToString::to_string)?.post(format!("{}{path}", self.url));
        let response = request.header("Accept", accept).json(&body).send().map_err(|error| error.to_string())?;
        let status = response.status();
        if status.is_success() {
            return Ok(Pending(response));
        }
        let error: Json = response.json().map_err(|error| error.to_string())?;
        let message = error["message"].as_str().unwrap_or_default().to_owned();
        Err(match status.is_client_error() && !message.contains("not supported yet") {
            true => Fault::Refused { status: status.as_u16(), message },
            false => Fault::Other(message),
        })
    }
}

impl Pending {
    pub fn elements(self) -> Result<Vec<Json>, Fault> {
        self.0.json().map_err(|error| match error.is_timeout() {
            true => {
                Fault::Assertion(format!("a query did not end within {PATIENCE:?}: has it a LIMIT, and enough rows?"))
            }
            false => Fault::Other(format!("a reply is not a JSON array: {error}")),
        })
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if let Some((stop, server)) = self.server.take() {
            drop(stop);
            // The run has its result already.
            drop(self.runtime.block_on(server));
        }
    }
}
