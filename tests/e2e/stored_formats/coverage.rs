//! The fixtures hold all that can be stored.

use std::collections::{BTreeMap, BTreeSet};

use freshet_log::TopicPartition;
use freshet_plan::{Change, Lifetime, Operation, Placement, WindowShape};
use freshet_types::PartitionId;
use serde_json::{Value, json};

use super::fixture::Fixture;
use super::{COMMAND_TOPIC, StoredLog};
use crate::harness::{Log, Server};

const ADVICE: &str = "add it to tests/fixtures/scenario/queries.sql, and run `make fixtures`";

/// An enum's variants, which serde lists when it meets another.
macro_rules! variants {
    ($enum:ty) => {{
        let error = serde_json::from_value::<$enum>(json!("?")).unwrap_err().to_string();
        let names: BTreeSet<String> = error.split('`').skip(3).step_by(2).map(String::from).collect();
        assert!(names.len() > 1, "{error}");
        names
    }};
}

#[test]
fn every_kind_of_change_and_operation_has_a_fixture() {
    let (changes, mut stored_operations) = (changes(), variants!(Operation));
    let operations = operations(&changes);
    let within =
        |pointer: &str| operations.iter().filter_map(|operation| operation.pointer(pointer)).cloned().collect();
    // Only a push or pull query has this step, and those are not stored.
    stored_operations.remove("Deliver");
    for (wanted, found) in [
        (variants!(Change), changes.clone()),
        (stored_operations, operations.clone()),
        (variants!(WindowShape), within("/Aggregate/window/shape")),
        (variants!(Placement), within("/Repartition/placement")),
        (variants!(Lifetime), within("/TopN/lifetime")),
    ] {
        let name = |variant: &Value| {
            variant.as_str().or(variant.as_object().and_then(|one| Some(&**one.keys().next()?))).unwrap().to_owned()
        };
        assert_eq!(wanted, found.iter().map(name).collect(), "{ADVICE}");
    }
}

#[test]
fn every_aggregate_has_a_fixture() {
    let operations = operations(&changes());
    let calls = operations.iter().filter_map(|operation| operation.pointer("/Aggregate/calls")?.as_array()).flatten();
    let stored: BTreeSet<&str> = calls.map(|call| call.as_str().unwrap().split('(').next().unwrap()).collect();
    let reply = Server::start(Log::Embedded).ksql("SHOW FUNCTIONS;");
    let aggregates =
        reply[0]["functions"].as_array().unwrap().iter().filter(|function| function["type"] == "AGGREGATE");
    let wanted: BTreeSet<&str> = aggregates.map(|function| function["name"].as_str().unwrap()).collect();
    assert!(wanted.contains("SUM"));
    assert_eq!(&wanted - &stored, BTreeSet::new(), "{ADVICE}");
}

#[test]
fn every_changelog_has_records_and_every_repartition_topic_has_unread_ones() {
    for fixture in Fixture::all() {
        let data = fixture.unpack();
        let log = StoredLog::open(data.path());
        let mut counts = BTreeMap::<String, i64>::new();
        for changelog in log.changelogs() {
            *counts.entry(changelog.topic.clone()).or_default() += log.values(&changelog).len() as i64;
        }
        for repartition in log.repartitions() {
            *counts.entry(repartition.topic.clone()).or_default() += log.unread(&repartition);
        }
        // That union has state only if a producer misplaces a key of its table.
        counts.retain(|topic, count| *count == 0 && !topic.contains("CSAS_UNITED"));
        assert_eq!(counts, BTreeMap::new());
    }
}

/// Of every release's commands.
fn changes() -> Vec<Value> {
    let commands = Fixture::all().into_iter().flat_map(|fixture| {
        let data = fixture.unpack();
        StoredLog::open(data.path()).values(&TopicPartition::new(COMMAND_TOPIC, PartitionId(0)))
    });
    let commands = commands.map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
    commands.flat_map(|command| command["changes"].as_array().unwrap().clone()).collect()
}

fn operations(changes: &[Value]) -> Vec<Value> {
    let steps = changes.iter().filter_map(|change| change.pointer("/PutQuery/plan/steps")?.as_array()).flatten();
    steps.map(|step| step["operation"].clone()).collect()
}
