//! Accepts connections, up to the limit that they share with those of the REST API.

use std::sync::Arc;
use std::time::Duration;

use freshet_server::Gate;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::cancel::Cancellers;
use crate::error::{Error, code};
use crate::handshake;

/// How long a new client may take to log in.
const GREETING: Duration = Duration::from_secs(30);
/// So many clients beyond the limit may cancel a query, or are told why not more, each for this long.
const REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// The protocol has no ping, and a quiet push query must find out that its client's machine is gone.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// Returns once the server has begun to stop and each connection has ended.
pub async fn serve(gate: Gate, listener: TcpListener) {
    let (cancellers, refusals, mut open) = (Cancellers::default(), Arc::new(Semaphore::new(REFUSALS)), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = open.join_next() => continue,
            () = gate.stopping() => break,
        };
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        let (place, refusal) = match gate.admit_connection() {
            Ok(place) => (Ok(place), None),
            Err(full) => {
                (refusals.clone().try_acquire_owned(), Some(Error::new(code::TOO_MANY_CONNECTIONS, full.message)))
            }
        };
        let Ok(place) = place else { continue };
        let (gate, cancellers) = (gate.clone(), cancellers.clone());
        open.spawn(async move {
            converse(gate, cancellers, socket, refusal).await;
            drop(place);
        });
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

async fn converse(gate: Gate, cancellers: Cancellers, socket: TcpStream, refusal: Option<Error>) {
    // A socket that refuses these still works.
    drop(socket.set_nodelay(true));
    drop(SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEP_ALIVE)));
    let patience = if refusal.is_some() { REFUSAL_TIME } else { GREETING };
    let greeted = tokio::select! {
        greeted = timeout(patience, handshake::greet(&gate, &cancellers, socket, refusal)) => greeted,
        () = gate.stopping() => return,
    };
    if let Ok(Some(connection)) = greeted {
        connection.serve().await;
    }
}
