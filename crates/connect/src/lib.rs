//! Connectors: Kafka Connect's, through its REST API, and the built-in ones, which need no JVM.
//!
//! Both kinds are described in Connect's terms, and nothing that leaves this crate holds a secret.
//!
//! ```
//! use freshet_connect::{BuiltIn, Config};
//! use freshet_sql::ConnectorKind;
//!
//! let settings = [("connector.class", "freshet.Generator"), ("topic", "clicks"), ("quickstart", "click")];
//! let config: Config = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
//! assert!(BuiltIn::is_meant_by(&config));
//! let refusal = BuiltIn::parse(ConnectorKind::Source, &config).err().unwrap();
//! assert_eq!(refusal, "'quickstart' cannot be \"click\": use clicks, orders or users");
//! ```

mod background;
mod built_in;
mod client;
mod directory;
mod jdbc;
mod secrets;
mod status;
mod worker;

pub use built_in::{BuiltIn, Host, Instance, Runner};
pub use client::{Client, Credentials, Failure};
pub use directory::Directory;
pub use status::{Connector, Plugin, State, Status, Task};
pub use worker::Worker;

/// A connector's settings.
pub type Config = std::collections::BTreeMap<String, String>;

pub const CLASS: &str = "connector.class";
