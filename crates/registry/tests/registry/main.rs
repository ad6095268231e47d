//! The served registry and Freshet's client, each held against the other over real sockets.

mod api;
mod secured;

use std::net::SocketAddr;

use freshet_formats::registry::{ClientSettings, RegistryClient};
use tempfile::TempDir;

/// It serves until the tests end.
fn start() -> (SocketAddr, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let server = freshet_registry::Server::open("127.0.0.1:0", folder.path()).unwrap();
    let address = server.address().unwrap();
    std::thread::spawn(|| server.run());
    (address, folder)
}

fn client(urls: String) -> RegistryClient {
    RegistryClient::new(&ClientSettings { urls, ..ClientSettings::default() }).unwrap()
}
