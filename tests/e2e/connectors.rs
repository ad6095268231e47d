//! Connectors.

mod built_in;
mod debezium;
mod kafka_connect;

use std::path::Path;

use serde_json::Value;

use crate::harness::{Server, wait_until};

/// The first task, as `DESCRIBE CONNECTOR` gives it.
fn task(server: &Server, connector: &str) -> Value {
    server.ksql(&format!("DESCRIBE CONNECTOR {connector};"))[0]["status"]["tasks"][0].clone()
}

#[track_caller]
fn wait_for_failure(server: &Server, connector: &str, cause: &str) {
    wait_until(&format!("{connector} fails with {cause}"), || {
        let task = task(server, connector);
        task["state"] == "FAILED" && task["trace"].as_str().unwrap().contains(cause)
    });
}

#[track_caller]
fn wait_for_file(file: &Path, holds: impl Fn(&str) -> bool) {
    wait_until(&format!("{} is written", file.display()), || {
        std::fs::read_to_string(file).is_ok_and(|text| holds(&text))
    });
}
