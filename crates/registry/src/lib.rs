//! `freshet registry`: the built-in registry, behind the part of Schema Registry's REST API that serializers use.
//!
//! It is one process with one file, for development and tests. It does not check that versions are compatible.
//!
//! ```no_run
//! let server = freshet_registry::Server::open("127.0.0.1:8081", "schemas".as_ref())?;
//! server.run()?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod refusal;
mod routes;

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use freshet_formats::registry::BuiltInRegistry;

pub struct Server {
    listener: TcpListener,
    registry: BuiltInRegistry,
    /// Two processes on one file would give one id to two schemas.
    _lock: File,
}

impl Server {
    pub fn open(listen: &str, data_dir: &Path) -> io::Result<Server> {
        let unusable = |cause: String| io::Error::other(format!("cannot use {}: {cause}", data_dir.display()));
        let lock = fs::create_dir_all(data_dir).and_then(|()| File::create(data_dir.join("registry.lock")));
        let lock = lock.map_err(|error| unusable(error.to_string()))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => unusable("another registry has it; choose another with --data-dir".to_owned()),
            TryLockError::Error(error) => unusable(error.to_string()),
        })?;
        let registry = BuiltInRegistry::open(&data_dir.join("registry.json")).map_err(io::Error::other)?;
        let listener = TcpListener::bind(listen).map_err(|error| {
            io::Error::other(format!("cannot listen on {listen}: {error}; choose another with --listen"))
        })?;
        Ok(Server { listener, registry, _lock: lock })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until the process ends. A change is on disk before its reply, so it may end at any moment.
    pub fn run(self) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        // Changes are rare and take the registry's one lock, so a second thread would only wait for the first.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes::router(self.registry)).await
        })
    }
}
