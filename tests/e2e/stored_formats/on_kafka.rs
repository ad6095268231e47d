//! A service that a release ran on Kafka goes on to the same results.
//!
//! `tests/upgrades/<release>-kafka` holds the server's data directory, with the broker's in `kafka/` and the registry's
//! in `registry/`.

use std::fs;
use std::path::{Path, PathBuf};

use super::fixture::{Fixture, pack, serve_with, unpack};
use super::scenario::{run_all_but_the_last_round, start};
use super::upgrade::carry_on;
use crate::harness::ROOT;
use crate::harness::brokers::Brokers;
use crate::registry::Registry;

/// The fixture gets older, and nothing in it may expire.
const TIMELESS: &str = "offsets.retention.minutes=2000000000
    log.initial.task.delay.ms=2000000000
    log.cleaner.min.compaction.lag.ms=9000000000000000";

fn folder(fixture: &Fixture) -> PathBuf {
    Path::new(ROOT).join(format!("tests/upgrades/{}-kafka", fixture.release()))
}

fn flags(brokers: &Brokers, registry: &Registry) -> [String; 2] {
    [
        format!("--set=bootstrap.servers={}", brokers.bootstrap()),
        format!("--set=ksql.schema.registry.url={}", registry.url),
    ]
}

#[test]
fn kafka_queries_of_each_release_go_on_with_their_state_and_offsets() {
    for fixture in Fixture::all() {
        let data = unpack(&folder(&fixture));
        let place_data = |broker: &Path| fs::rename(data.path().join("kafka"), broker.join("data")).unwrap();
        let brokers = Brokers::start_with(&[Vec::new()], TIMELESS, &["--ignore-formatted"], place_data);
        let registry = Registry::start_with(|dir| fs::rename(data.path().join("registry"), dir).unwrap());
        carry_on(&fixture, &serve_with(data, &flags(&brokers, &registry)));
    }
}

#[test]
#[ignore = "it rewrites tests/upgrades"]
fn write_the_fixture_of_this_release() {
    let (brokers, registry) = (Brokers::start(&[Vec::new()], TIMELESS, &[]), Registry::start());
    let server = run_all_but_the_last_round(start(&flags(&brokers, &registry)));
    fs::rename(brokers.stop(0).join("data"), server.data_dir().join("kafka")).unwrap();
    fs::rename(&registry.dir, server.data_dir().join("registry")).unwrap();
    let folder = folder(&Fixture::of_this_release());
    fs::create_dir_all(&folder).unwrap();
    pack(server.data_dir(), &folder);
}
