//! Bearer tokens with which Freshet logs in to Kafka and Schema Registry. Every call blocks.
//!
//! ```no_run
//! let credentials = freshet_oauth::ClientCredentials {
//!     endpoint: "https://login.example.com/token".to_owned(),
//!     client_id: "freshet".to_owned(),
//!     secret: "...".to_owned(),
//!     ..Default::default()
//! };
//! let tokens = credentials.tokens()?;
//! let header = format!("Bearer {}", tokens.current()?.value);
//! # Ok::<(), String>(())
//! ```

mod client_credentials;
mod tokens;

pub use client_credentials::ClientCredentials;
pub use tokens::{Token, Tokens};
