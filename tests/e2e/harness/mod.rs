//! Servers and commands as processes. Everything waits for a condition, and nothing outlives its test.

pub mod kafka_tools;
mod process;
mod server;

use std::net::TcpListener;
use std::time::{Duration, Instant};

pub use process::{Finished, Process, freshet, run};
pub use server::{Log, Server};

/// Only a test that would otherwise hang ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A loopback address that refuses connections for as long as the guard is kept.
pub fn closed_address() -> (String, impl Sized) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    // The near end of a connection holds its port, so no server of another test can be given it.
    let near_end = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near_end.local_addr().unwrap().to_string(), (listener, near_end))
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected to find\n{part}\nin\n{text}");
}
