//! The Postgres protocol, as a second front on the engine.
//!
//! ```text
//! listener ─▶ handshake ─▶ connection ─▶ statement ─▶ engine ─▶ rows ─▶ types ─▶ wire
//! ```
//!
//! A statement is Freshet's SQL. `statement` finds the names that a tool has quoted, and the type of each `$1`. A
//! parameter is read as a value of that type, and reaches the engine as a constant that `types::literal` writes. A query
//! on `pg_catalog` or `information_schema` is Postgres's SQL instead, and `catalog` rewrites it for the engine.
//!
//! ```
//! use freshet_engine::{Engine, Partitions};
//! use freshet_server::Security;
//! use freshet_settings::Settings;
//! use tokio::net::TcpListener;
//!
//! let engine = Engine::in_memory(Settings::default(), Partitions::All)?;
//! tokio::runtime::Runtime::new()?.block_on(async {
//!     let (http, postgres) = (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
//!     let (security, stop) = (Security::load(engine.settings())?, async {});
//!     freshet_server::serve_with(security, engine, http, |gate| freshet_postgres::serve(gate, postgres), stop).await
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cancel;
mod catalog;
mod columns;
mod connection;
mod copy;
mod error;
mod handshake;
mod listener;
mod replies;
mod rows;
mod settings;
mod statement;
mod transaction;
mod types;
mod wire;

pub use listener::serve;
