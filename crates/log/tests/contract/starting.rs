//! Opening and connecting, where the two logs differ.

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use freshet_log::*;
use freshet_types::Offset;

use crate::harness::*;

#[test]
fn embedded_log_keeps_everything_when_reopened() {
    let dir = tempfile::tempdir().unwrap();
    let log = Fixture::on(EmbeddedLog::open(dir.path()).unwrap());
    let (at, gone, cluster_id) = (log.topic("t", 2), log.topic("gone", 1), log.cluster_id().to_owned());
    log.write(&at, &["a", "b"]);
    log.write(&gone, &["x"]);
    log.trim(&at, Offset(1)).unwrap();
    log.set_committed("group", &[(at.clone(), Offset(2)), (gone.clone(), Offset(1))], "").unwrap();
    log.delete_topic(&gone.topic).unwrap();
    assert_eq!(EmbeddedLog::open(dir.path()).err(), Some(Error::DirectoryInUse(dir.path().into())));
    drop(log);

    let log = Fixture::on(EmbeddedLog::open(dir.path()).unwrap());
    assert_eq!(log.cluster_id(), cluster_id);
    assert_ne!(Fixture::embedded().cluster_id(), cluster_id);
    log.write(&at, &["c"]);
    assert_eq!(log.values(&at), ["b", "c"]);
    log.create_topic(&NewTopic::new(&gone.topic, 1)).unwrap();
    assert!(log.values(&gone).is_empty());
    assert_eq!(
        log.committed("group", &[at, gone]).unwrap(),
        [Some(Committed { offset: Offset(2), metadata: String::new() }), None]
    );
}

#[test]
fn embedded_log_of_a_newer_version_is_left_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("FORMAT"), "freshet log format 99\n").unwrap();
    assert!(matches!(EmbeddedLog::open(dir.path()), Err(Error::NewerFormat { found: 99, .. })));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn embedded_log_of_a_version_that_was_never_released_is_refused_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("FORMAT"), "freshet log format 2\n").unwrap();
    let error = EmbeddedLog::open(dir.path()).err().unwrap().to_string();
    assert!(error.contains("was not written by a release of Freshet"), "{error}");
    assert_eq!(fs::read_to_string(dir.path().join("FORMAT")).unwrap(), "freshet log format 2\n");
}

#[test]
fn embedded_logs_in_memory_share_nothing() {
    let (one, other) = (Fixture::embedded(), Fixture::embedded());
    one.topic("t", 1);
    assert_eq!(other.list_topics().unwrap(), []);
    assert_eq!(Fixture::embedded().list_topics().unwrap(), []);
}

#[test]
fn kafka_gives_every_client_the_same_cluster_id() {
    let (one, other) = (Fixture::kafka(), Fixture::kafka());
    assert!(!one.cluster_id().is_empty() && one.cluster_id() == other.cluster_id());
}

#[test]
fn a_silent_broker_is_named_within_seconds() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, start) = (silent.local_addr().unwrap().to_string(), Instant::now());
    let error = KafkaLog::connect(&KafkaSettings::new(&address)).err().unwrap();
    assert!(matches!(error, Error::Unreachable { .. }) && error.to_string().contains(&address), "{error}");
    assert!(start.elapsed() < Duration::from_secs(15));
}
