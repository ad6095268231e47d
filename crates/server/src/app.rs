//! What the routes share, and the server's life.

use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use freshet_engine::Engine;
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore, oneshot, watch};

use crate::error::ApiError;
use crate::{Exposure, routes};

/// How long open replies may take to end once the engine has stopped.
const FAREWELL: Duration = Duration::from_secs(2);
/// Half of tokio's blocking threads, so that slow clients cannot take those that statements need.
const PACED_THREADS: usize = 256;

#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub address: SocketAddr,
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

/// Serves until `stop` is ready, or a request terminates the service. Then ends open queries, telling their clients
/// why, and shuts the engine down.
pub async fn serve(engine: Engine, listener: TcpListener, stop: impl Future<Output = ()>) -> io::Result<()> {
    let (address, stopping, stop_request) = (listener.local_addr()?, Stopping::default(), Notify::new());
    let app =
        App(Arc::new(Shared { engine, address, stopping, stop_request, paced_threads: Semaphore::new(PACED_THREADS) }));
    // Rows are small, and each should leave at once. A socket that refuses still works.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let (stop_accepting, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes::router(&app)).with_graceful_shutdown(async { drop(stopped.await) });
    let server = tokio::spawn(server.into_future());

    tokio::select! {
        () = stop => {}
        () = app.stop_request.notified() => {}
    }
    app.stopping.0.send_replace(true);
    drop(stop_accepting);
    tokio::task::spawn_blocking(move || app.engine.shut_down()).await?;
    match tokio::time::timeout(FAREWELL, server).await {
        Ok(ended) => ended?,
        // Some client has stopped reading.
        Err(_) => Ok(()),
    }
}
