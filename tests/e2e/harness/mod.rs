//! Servers and commands as processes. Everything waits for a condition, and nothing outlives its test.

pub mod brokers;
pub mod certificates;
pub mod http;
pub mod issuer;
pub mod kafka_tools;
pub mod kdc;
pub mod postgres;
mod process;
mod server;
pub mod service;
pub mod small_disk;

use std::fmt::Display;
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use process::{Finished, Process, executable, freshet, password_line, run};
pub use server::{Log, Server, assert_refused, wait_for_rows};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql-examples");

pub const CLICKS: &str =
    "CREATE STREAM clicks (page STRING) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON', PARTITIONS=1);";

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

/// As [`wait_until`], and a failure shows what was read last.
#[track_caller]
pub fn wait_for_value<T: PartialEq + Display>(what: &str, mut read: impl FnMut() -> T, expected: &T) {
    let started = Instant::now();
    loop {
        let found = read();
        if found == *expected {
            return;
        }
        assert!(started.elapsed() < PATIENCE, "{what}: gave up waiting for\n{expected}\nand found\n{found}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// `size` under `make test-crash`, which has an optimized build, and a small part of it otherwise.
pub fn full_size(size: u64) -> u64 {
    if std::env::var_os("FRESHET_FULL_SIZE").is_some() { size } else { size / 16 }
}

/// An hour ago: Kafka soon deletes records whose event time is old.
pub fn recent_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - 3_600_000
}

/// The text of a file in `sql-examples`.
pub fn example(file: &str) -> String {
    std::fs::read_to_string(format!("{EXAMPLES}/{file}")).unwrap()
}

/// The same numbers in every run.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed)
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % bound
    }
}

/// Below the ports of outgoing connections, and of `scripts/kafka.sh`, so that it stays free until its server listens.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 10_000 + (std::process::id() as u16 % 97 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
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
