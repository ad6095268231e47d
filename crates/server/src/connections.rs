//! Accepts connections, up to their limit, and speaks TLS and HTTP on each.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Request, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::future::{Either, ready};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::app::App;
use crate::error::ApiError;
use crate::{origin, routes, tls};

/// How long a new client may take over its TLS handshake, or its first byte.
const GREETING: Duration = Duration::from_secs(30);
/// So many clients beyond the limit are told why at once, each for this long. The rest are hung up on.
const REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Each request has its connection's among its extensions. The connection counts as open until the last is dropped.
pub(crate) struct Connection {
    /// See [`tls::accept`].
    pub client_name: Option<String>,
    _place: OwnedSemaphorePermit,
}

struct Acceptor {
    app: App,
    http: Builder<TokioExecutor>,
}

/// How long a quiet query goes before a ping or an empty line, which keeps proxies from closing it and finds a client
/// that is gone.
pub(crate) fn keep_alive(app: &App) -> Duration {
    app.engine.settings().limits.idle_connection.min(Duration::from_secs(10))
}

pub(crate) fn too_many(app: &App) -> ApiError {
    let limit = app.engine.settings().limits.connections;
    let message = format!("{limit} connections are open, which is the limit (freshet.limit.connections)");
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message)
}

/// Returns once the server has begun to stop and each connection has ended.
pub(crate) async fn accept(app: App, listener: TcpListener) {
    let limits = &app.engine.settings().limits;
    let (places, refusals, error) = (app.connections.clone(), Arc::new(Semaphore::new(REFUSALS)), too_many(&app));
    let refusal = Router::new().fallback(async move || ([(header::CONNECTION, "close")], error));
    let router = routes::router(&app);

    let mut http = Builder::new(TokioExecutor::new());
    // Most replies are small, and copying one behind its head costs less than a vectored write.
    http.http1().timer(TokioTimer::new()).header_read_timeout(limits.idle_connection).writev(false);
    // WebSockets over HTTP/2 would need CONNECT routes. Without the offer, a browser opens them over HTTP/1.1.
    let mut http2 = http.http2();
    // A client that is busy with a row answers no ping, and has as long as an idle one.
    http2.timer(TokioTimer::new()).keep_alive_interval(keep_alive(&app)).keep_alive_timeout(limits.idle_connection);
    let (acceptor, mut open) = (Arc::new(Acceptor { app: app.clone(), http }), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = open.join_next() => continue,
            () = app.stopping.begun() => break,
        };
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        if let Ok(place) = places.clone().try_acquire_owned() {
            open.spawn(acceptor.clone().greet(socket, router.clone(), place));
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            let refusing = acceptor.clone().greet(socket, refusal.clone(), place);
            open.spawn(async { drop(timeout(REFUSAL_TIME, refusing).await) });
        }
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

impl Acceptor {
    async fn greet(self: Arc<Self>, socket: TcpStream, router: Router, place: OwnedSemaphorePermit) {
        // Rows are small, and each should leave at once. A socket that refuses still works.
        drop(socket.set_nodelay(true));
        let Some(tls) = self.app.tls.current().acceptor else {
            if self.greeted(socket.readable()).await.is_some() {
                self.converse(socket, router, Connection { client_name: None, _place: place }).await;
            }
            return;
        };
        if let Some(Some((stream, client_name))) = self.greeted(tls::accept(&tls, socket)).await {
            self.converse(stream, router, Connection { client_name, _place: place }).await;
        }
    }

    /// `None` if the client is too slow, or the server stops first.
    async fn greeted<T>(&self, greeting: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = timeout(GREETING, greeting) => outcome.ok(),
            () = self.app.stopping.begun() => None,
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        router: Router,
        connection: Connection,
    ) {
        let (app, connection, router) = (self.app.clone(), Arc::new(connection), TowerToHyperService::new(router));
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(connection.clone());
            // Not a layer of the router, which would box each request's future once more.
            match origin::admit(&app, &request) {
                Ok(()) => Either::Left(router.call(request)),
                Err(refusal) => Either::Right(ready(Ok(refusal.into_response()))),
            }
        });
        let mut serving = pin!(self.http.serve_connection_with_upgrades(TokioIo::new(stream), service));
        // An error means that the client has gone, or does not speak HTTP.
        tokio::select! {
            _ = serving.as_mut() => return,
            () = self.app.stopping.begun() => serving.as_mut().graceful_shutdown(),
        }
        drop(serving.await);
    }
}
