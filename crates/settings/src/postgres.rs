//! The settings of the Postgres protocol. Its TLS, logins and limits are those of the REST API.

use crate::http::host_and_port;
use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};

pub(crate) const SETTINGS: &[Setting] = &[setting(
    "freshet.postgres.listener",
    Server,
    None,
    sets!(postgres_listen, listener),
    "Where the [Postgres protocol](postgres.md) listens, such as `127.0.0.1:5432`. With no address, it is off.",
)];

fn listener(text: &str) -> Result<Option<String>, String> {
    match host_and_port(text) {
        None if !text.is_empty() => Err("give one address, such as 127.0.0.1:5432".to_owned()),
        address => Ok(address),
    }
}
