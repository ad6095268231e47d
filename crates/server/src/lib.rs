//! The HTTP API: ksqlDB's routes and JSON shapes over an [`Engine`](freshet_engine::Engine).
//!
//! The engine blocks, so every call to it but a pull by one key leaves the async threads first. A reply that streams is
//! fed through a small channel, and its producer waits while the channel is full: a client that stops reading holds
//! bounded memory, and in the end loses its query. A front for another protocol shares all this, and the server's TLS,
//! logins and limits, through a [`Gate`].
//!
//! ```
//! use freshet_engine::{Engine, Partitions};
//! use freshet_settings::Settings;
//!
//! let engine = Engine::in_memory(Settings::default(), Partitions::All)?;
//! tokio::runtime::Runtime::new()?.block_on(async {
//!     let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//!     let stop = async {}; // A real server waits for a signal here.
//!     freshet_server::serve(engine, listener, stop).await
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod app;
mod auth;
mod connections;
mod entities;
mod error;
mod gate;
mod open_queries;
mod origin;
mod peers;
mod request;
mod routes;
mod row_body;
mod row_format;
mod row_stream;
mod tls;

pub use app::{Security, serve, serve_with};
pub use auth::password_line;
pub use error::ApiError;
pub use gate::{Gate, Visitor};
pub use origin::Exposure;
pub use routes::{ROUTES, Route};
pub use row_stream::{Chunks, RowReader};
