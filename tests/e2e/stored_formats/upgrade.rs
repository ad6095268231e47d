//! This build goes on from where each release stopped, to the results of a run that never stopped.

use std::fs;

use freshet_log::Log;

use super::fixture::{BACKUP, Fixture, rows_of, serve};
use super::{COMMAND_TOPIC, StoredLog};
use crate::harness::{Server, freshet, run, wait_for_value};

#[test]
fn from_local_state() {
    for fixture in Fixture::all() {
        let data = fixture.unpack();
        let log = StoredLog::open(data.path());
        // Otherwise state that could not be read would be rebuilt, and nobody would know.
        for changelog in log.changelogs() {
            log.0.trim(&changelog, log.0.bounds(&changelog).unwrap().end).unwrap();
        }
        drop(log);
        carry_on(&fixture, &serve(data));
    }
}

#[test]
fn from_changelogs() {
    for fixture in Fixture::all() {
        let data = fixture.unpack();
        fs::remove_dir_all(data.path().join("state")).unwrap();
        carry_on(&fixture, &serve(data));
    }
}

#[test]
fn from_a_backup_of_the_commands() {
    for fixture in Fixture::all() {
        let data = fixture.unpack();
        StoredLog::open(data.path()).0.delete_topic(COMMAND_TOPIC).unwrap();
        run(freshet(&["restore", BACKUP, "--data-dir=."]).current_dir(&data), "").success();
        carry_on(&fixture, &serve(data));
    }
}

pub fn carry_on(fixture: &Fixture, server: &Server) {
    let results = fixture.results();
    assert!(!results.is_empty());
    fixture.next_round().feed(server);
    for (name, rows) in &results {
        wait_for_value(name, || rows_of(server, name), rows);
    }
    // A result that was right only on its way to being wrong has moved on by now.
    for (name, rows) in &results {
        assert_eq!(rows_of(server, name), *rows, "{name}");
    }
    assert_eq!(server.counter("failed-expressions"), 0, "{}", server.process.stderr());
}
