//! What the routes share, and the server's life.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use freshet_engine::Engine;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::error::ApiError;
use crate::{Exposure, routes};

/// How long open replies may take to end once the engine has stopped.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct App {
    pub engine: Engine,
    pub exposure: Exposure,
    pub stopping: Stopping,
}

/// Whether the server has begun to shut down.
#[derive(Clone, Default)]
pub(crate) struct Stopping(Arc<AtomicBool>);

impl Stopping {
    pub const MESSAGE: &str = "the server is shutting down";

    pub fn has_begun(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl App {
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
}

/// Every route, for a caller that does its own listening.
pub fn router(engine: Engine, exposure: Exposure) -> Router {
    routes::all(App { engine, exposure, stopping: Stopping::default() })
}

/// Serves until `stop` is ready. Then ends open queries, telling their clients why, and shuts the engine down.
pub async fn serve(engine: Engine, listener: TcpListener, stop: impl Future<Output = ()>) -> io::Result<()> {
    let address: SocketAddr = listener.local_addr()?;
    let app = App { engine: engine.clone(), exposure: Exposure::of(address), stopping: Stopping::default() };
    let stopping = app.stopping.clone();
    // Rows are small, and each should leave at once. A socket that refuses still works.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let (stop_accepting, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes::all(app)).with_graceful_shutdown(async { drop(stopped.await) });
    let server = tokio::spawn(server.into_future());

    stop.await;
    stopping.0.store(true, Ordering::SeqCst);
    drop(stop_accepting);
    tokio::task::spawn_blocking(move || engine.shut_down()).await?;
    match tokio::time::timeout(FAREWELL, server).await {
        Ok(ended) => ended?,
        // Some client has stopped reading.
        Err(_) => Ok(()),
    }
}
