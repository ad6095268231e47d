//! Writes this release's fixture: `make fixtures`.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use super::fixture::{BACKUP, FILES, Fixture, Results, Round, folder, rows_of, serve_with};
use crate::harness::{Random, Server, freshet, run};

/// The fixture holds the rounds before this one.
const LAST_ROUND: u64 = 5;
/// From this round on, a query commits only as its server stops, so what it repartitions stays unread. Each round takes
/// rows one stage further.
const FIRST_CUT_SHORT: u64 = 2;
/// A time at which a window of each of the scenario's sizes begins.
const START: u64 = 1_772_442_420_000;
/// Longer than the scenario's `EMIT CHANGES EVERY`.
const SETTLED: Duration = Duration::from_secs(6);

#[test]
#[ignore = "it rewrites tests/fixtures"]
fn write_the_fixture_of_this_release() {
    let server = run_all_but_the_last_round(start(&[]));
    run(freshet(&["backup", BACKUP, "--data-dir=."]).current_dir(server.data_dir()), "").success();
    Fixture::of_this_release().write(server.data_dir(), &round(LAST_ROUND), &results_with_no_restart());
}

/// The server has stopped when it is returned.
pub fn run_all_but_the_last_round(mut server: Server) -> Server {
    for number in 0..LAST_ROUND {
        if number >= FIRST_CUT_SHORT {
            server.set("commit.interval.ms=3600000");
            // A transaction that is full would be committed too.
            server.set("freshet.transaction.max.bytes=1000000000");
        }
        server.shut_down();
        server.start_again();
        server.wait_until_ready();
        round(number).feed(&server);
        // Nothing tells how far a query has read until it commits.
        std::thread::sleep(SETTLED);
        server.ksql("PAUSE ALL;");
    }
    server.shut_down();
    server
}

/// These owe nothing to stored state being read back by another process.
fn results_with_no_restart() -> Results {
    let (server, rounds) = (start(&[]), (0..=LAST_ROUND).map(round));
    let (inserts, lines) = rounds.map(|round| (round.inserts, round.lines)).unzip();
    Round { inserts, lines }.feed(&server);
    let sinks: Vec<Value> =
        queries(&server).iter().flat_map(|query| query["sinks"].as_array().unwrap().clone()).collect();
    let mut earlier = Results::new();
    loop {
        std::thread::sleep(SETTLED);
        let names = sinks.iter().map(|name| name.as_str().unwrap());
        let results: Results = names.map(|name| (name.to_owned(), rows_of(&server, name))).collect();
        if results == earlier {
            results.iter().for_each(|(name, rows)| assert!(!rows.is_empty(), "{name} has no rows"));
            return results;
        }
        earlier = results;
    }
}

pub fn start(flags: &[String]) -> Server {
    let data = tempfile::tempdir().unwrap();
    fs::create_dir(data.path().join(FILES)).unwrap();
    fs::write(data.path().join(FILES).join("lines.jsonl"), "").unwrap();
    let server = serve_with(data, flags);
    server.ksql(&fs::read_to_string(folder().join("scenario/queries.sql")).unwrap());
    server
}

fn queries(server: &Server) -> Vec<Value> {
    server.ksql("SHOW QUERIES EXTENDED;")[0]["queryDescriptions"].as_array().unwrap().clone()
}

/// Twenty seconds of events, and a change to some rows of each table.
fn round(number: u64) -> Round {
    let (mut random, time) = (Random::new(number), START + number * 20_000);
    // No two are equal, so rankings have no ties.
    let unique = |index: u64| index * 37 % 101;
    let insert = |into: &str, values: String| format!("INSERT INTO {into} VALUES ({values});\n");
    let mut inserts = insert("owners (ROWTIME, k, v)", format!("{time}, 'k{}', {number}", number % 4));
    inserts += &insert("quotas (ROWTIME, k, v)", format!("{time}, 'k{}', {}", (number + 2) % 4, 100 + number));
    // No event has this group: a global table is joined as it is at that moment, whatever the rows' times.
    inserts += &insert("labels", format!("'spare', 'round {number}'"));
    for index in number * 4..(number + 1) * 4 {
        let (id, owner) = (index % 11, random.below(4));
        inserts += &insert("items (ROWTIME, id, k, n)", format!("{time}, {id}, 'k{owner}', {}", unique(index)));
    }
    inserts += &format!("DELETE FROM items WHERE id = {};\n", (number * 4 + 9) % 11);
    for index in number * 10..(number + 1) * 10 {
        let (time, key, group) = (START + index * 2_000 + 1, random.below(4), random.below(3));
        inserts += &insert("events (ROWTIME, k, g, n)", format!("{time}, 'k{key}', 'g{group}', {}", unique(index)));
    }
    Round { inserts, lines: format!("{{\"round\": {number}}}\n") }
}
