//! A service that release 0.1.0 ran on Kafka, with a consumer group for each query, goes on to the same results.
//!
//! `tests/upgrades/0.1.0-kafka` holds the server's data directory, with the broker's in `kafka/` and the registry's in
//! `registry/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::fixture::{Fixture, pack, serve_with, unpack};
use super::scenario::{run_all_but_the_last_round, start};
use super::upgrade::carry_on;
use crate::harness::brokers::Brokers;
use crate::harness::{ROOT, run};
use crate::registry::Registry;

/// The fixture gets older, and nothing in it may expire.
const TIMELESS: &str = "offsets.retention.minutes=2000000000
    log.initial.task.delay.ms=2000000000
    log.cleaner.min.compaction.lag.ms=9000000000000000";

fn folder() -> PathBuf {
    Path::new(ROOT).join("tests/upgrades/0.1.0-kafka")
}

fn flags(brokers: &Brokers, registry: &Registry) -> [String; 2] {
    [
        format!("--set=bootstrap.servers={}", brokers.bootstrap()),
        format!("--set=ksql.schema.registry.url={}", registry.url),
    ]
}

#[test]
fn kafka_queries_of_the_first_release_go_on_with_their_state_and_offsets() {
    let data = unpack(&folder());
    let place_data = |broker: &Path| fs::rename(data.path().join("kafka"), broker.join("data")).unwrap();
    let brokers = Brokers::start_with(&[Vec::new()], TIMELESS, &["--ignore-formatted"], place_data);
    let registry = Registry::start_with(|dir| fs::rename(data.path().join("registry"), dir).unwrap());
    carry_on(&Fixture::of("0.1.0"), &serve_with(data, &flags(&brokers, &registry)));
}

#[test]
#[ignore = "it rewrites tests/upgrades, and FRESHET_TEST_EXECUTABLE must be that of 0.1.0"]
fn write_the_fixture() {
    let mut git = Command::new("git");
    let script = run(git.args(["show", "20d351e:tests/fixtures/scenario/queries.sql"]).current_dir(ROOT), "").success();
    let (brokers, registry) = (Brokers::start(&[Vec::new()], TIMELESS, &[]), Registry::start());
    let server = run_all_but_the_last_round(start(&script, &flags(&brokers, &registry)));
    fs::rename(brokers.stop(0).join("data"), server.data_dir().join("kafka")).unwrap();
    fs::rename(&registry.dir, server.data_dir().join("registry")).unwrap();
    fs::create_dir_all(folder()).unwrap();
    pack(server.data_dir(), &folder());
}
