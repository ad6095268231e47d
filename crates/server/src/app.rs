//! What the routes share, and the server's life.

use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use freshet_engine::Engine;
use freshet_settings::Settings;
use freshet_tls::Reloading;
use futures_util::future::{OptionFuture, try_join_all};
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore, watch};

use crate::auth::Authenticator;
use crate::error::ApiError;
use crate::open_queries::OpenQueries;
use crate::tls::Tls;
use crate::{Exposure, Gate, connections, tls};

/// How long open replies may take to end once the engine has stopped.
const FAREWELL: Duration = Duration::from_secs(2);
/// Half of tokio's blocking threads, so that slow clients cannot take those that statements need.
const PACED_THREADS: usize = 256;

#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub address: SocketAddr,
    /// `None` if whoever can connect is an admin.
    pub authenticator: Option<Authenticator>,
    /// A place for each connection that may be open, in any protocol.
    pub connections: Arc<Semaphore>,
    pub open_queries: OpenQueries,
    pub tls: Arc<Reloading<Tls>>,
    pub has_been_ready: AtomicBool,
    pub stopping: Stopping,
    /// Makes the server stop, as a signal does.
    pub stop_request: Notify,
    paced_threads: Semaphore,
}

/// Whether the server has begun to shut down.
#[derive(Clone, Default)]
pub(crate) struct Stopping(watch::Sender<bool>);

impl Stopping {
    pub const MESSAGE: &str = "the server is shutting down";

    pub fn has_begun(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn begun(&self) {
        // This is a sender too, so the channel cannot close.
        drop(self.0.subscribe().wait_for(|&has_begun| has_begun).await);
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub fn exposure(&self) -> Exposure {
        Exposure::of(self.address)
    }

    /// Calls the engine on a thread that may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Engine) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let engine = self.engine.clone();
        tokio::task::spawn_blocking(move || call(&engine)).await.unwrap_or_else(|error| {
            tracing::error!("a request failed: {error}");
            Err(ApiError::internal("the request met a bug in Freshet: the server's log has the details"))
        })
    }

    /// Runs work that blocks for as long as a client takes to read, once one of the threads for that is free.
    pub fn spawn_paced(&self, work: impl FnOnce() + Send + 'static) {
        let app = self.clone();
        tokio::spawn(async move {
            let _place = app.paced_threads.acquire().await;
            // A panic has been reported already.
            drop(tokio::task::spawn_blocking(work).await);
        });
    }
}

/// What the settings for TLS and authentication name, read and checked.
pub struct Security {
    tls: Arc<Reloading<Tls>>,
    authenticator: Option<Authenticator>,
}

impl Security {
    pub fn load(settings: &Settings) -> io::Result<Security> {
        let load = || Ok(Security { tls: tls::load(settings)?, authenticator: Authenticator::load(settings)? });
        load().map_err(io::Error::other::<String>)
    }

    /// Whether each request needs a password, a token, or a certificate with a role.
    pub fn has_roles(&self) -> bool {
        self.authenticator.is_some()
    }
}

/// Serves until `stop` is ready, or a request terminates the service. Then ends open queries, telling their clients
/// why, and shuts the engine down.
pub async fn serve(engine: Engine, listener: TcpListener, stop: impl Future<Output = ()>) -> io::Result<()> {
    serve_with(Security::load(engine.settings())?, engine, listener, |_| async {}, stop).await
}

/// As [`serve`], for a caller that wants a wrong key or password file found before the engine starts.
/// `other_front` serves another protocol, and must return once its gate says that the server stops.
pub async fn serve_with<F: Future<Output = ()> + Send + 'static>(
    Security { tls, authenticator }: Security,
    engine: Engine,
    listener: TcpListener,
    other_front: impl FnOnce(Gate) -> F,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let app = App(Arc::new(Shared {
        address: listener.local_addr()?,
        authenticator,
        connections: Arc::new(Semaphore::new(engine.settings().limits.connections)),
        open_queries: OpenQueries::new(engine.settings().limits.open_queries),
        tls,
        has_been_ready: AtomicBool::new(engine.inspect().starting_queries().is_empty()),
        stopping: Stopping::default(),
        stop_request: Notify::new(),
        paced_threads: Semaphore::new(PACED_THREADS),
        engine,
    }));
    let stoppable = Arc::downgrade(&app.0);
    app.engine
        .on_termination(Arc::new(move || stoppable.upgrade().iter().for_each(|app| app.stop_request.notify_one())));
    app.engine.cluster().advertise(app.address);
    let fronts =
        [tokio::spawn(connections::accept(app.clone(), listener)), tokio::spawn(other_front(Gate(app.clone())))];
    let upkeep = async {
        let logins = OptionFuture::from(app.authenticator.as_ref().map(Authenticator::keep_current));
        tokio::join!(logins, tls::keep_current(&app.tls));
        std::future::pending().await
    };
    tokio::select! {
        () = stop => {}
        () = app.stop_request.notified() => {}
        () = upkeep => {}
    }
    app.stopping.0.send_replace(true);
    tokio::task::spawn_blocking(move || app.engine.shut_down()).await?;
    match tokio::time::timeout(FAREWELL, try_join_all(fronts)).await {
        Ok(ended) => Ok(ended.map(drop)?),
        // Some client has stopped reading.
        Err(_) => Ok(()),
    }
}
