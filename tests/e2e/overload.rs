//! The overload example for a fleet, through SIGKILLs. `make test-crash` runs this on a million moves.

use std::collections::HashMap;
use std::io::{BufWriter, Write};

use serde_json::Value;

use crate::harness::{Log, Process, Random, Server, example, full_size, recent_time, wait_until};

const TRUCKS: u64 = 1_000;
const GOODS: u64 = 20;
const KILLS: u64 = 3;

/// For each truck, in order.
type Rows<T> = HashMap<String, Vec<T>>;

on_both_logs!(every_load_and_warning_is_exact_after_three_kills);

fn every_load_and_warning_is_exact_after_three_kills(log: Log) {
    let (moves, mut server) = (
        full_size(1_000_000),
        Server::start_with(log, |command| {
            command.args(["--set", "ksql.output.topic.name.prefix=fleet_"]);
        }),
    );
    let script = |name| example(&format!("boat-overload/{name}.sql"));
    server.ksql(&script("sources").replace("PARTITIONS = 1", "PARTITIONS = 4").replace("TOPIC = '", "TOPIC = 'fleet_"));
    let (loads, warnings) = write_input(&server, moves);
    let results = [loads.values().map(Vec::len).sum::<usize>(), warnings.values().map(Vec::len).sum()];
    server.ksql(&script("queries"));

    // Counters begin again at each start. Half of the work is left as a margin, so that every kill is in mid-flight.
    for _ in 0..KILLS {
        wait_until("the queries have done their share", || server.counter("records-written") >= moves / (2 * KILLS));
        server.kill();
        server.start_again();
    }
    for (topic, count) in ["fleet_LOADS", "fleet_OVERLOADS"].into_iter().zip(results) {
        let output = Process::start(server.keyed("consume", topic).arg("--follow"));
        (0..count).for_each(|_| drop(output.next_line()));
    }
    assert!(server.counter("records-written") > 0, "the last kill came after the end");

    // Whatever the queries still had to say is committed by a clean stop.
    server.shut_down();
    server.start_again();
    let found = read(&server, "fleet_LOADS", |row| row["LOAD_KG"].as_i64().unwrap());
    assert!(found.values().flatten().all(|&kg| kg >= 0), "a weight is negative");
    assert!(found == loads, "the loads differ");
    assert!(
        read(&server, "fleet_OVERLOADS", |row| row["WARNING"].as_str().unwrap().to_owned()) == warnings,
        "the warnings differ"
    );
    assert!(results[1] as u64 > moves / 100, "the input has too few overloads");
    println!("{log:?}: {} loads and {} warnings are exact", results[0], results[1]);
}

/// Each truck unloads only what it has loaded. Returns the loads and the warnings that must follow.
fn write_input(server: &Server, moves: u64) -> (Rows<i64>, Rows<String>) {
    let (weight, limit) = (|goods: u64| 100 + 150 * goods as i64, |truck: u64| 4_000 + 5 * truck as i64);
    let (start, mut random) = (recent_time(), Random::new(7));
    server.produce(
        "fleet_weights",
        &String::from_iter((0..GOODS).map(|goods| format!("g{goods}|{{\"kg\":{}}}\n", weight(goods)))),
    );
    let payload = |truck| format!("t{truck}|{{\"max_kg\":{},\"since\":{start}}}\n", limit(truck));
    server.produce("fleet_payloads", &String::from_iter((0..TRUCKS).map(payload)));

    let (mut cargoes, mut loads, mut warnings) = (vec![Vec::new(); TRUCKS as usize], Rows::new(), Rows::new());
    let mut producer = Process::start(&mut server.keyed("produce", "fleet_moves"));
    let mut lines = BufWriter::new(producer.stdin());
    for moved in start + 1..=start + moves {
        let truck = random.below(TRUCKS);
        let cargo: &mut Vec<u64> = &mut cargoes[truck as usize];
        let (action, goods) = match random.below(6) as usize {
            position if position < cargo.len() => ("unload", cargo.swap_remove(position)),
            _ => ("load", random.below(GOODS)),
        };
        cargo.extend((action == "load").then_some(goods));
        writeln!(lines, r#"t{truck}|{{"goods":"g{goods}","action":"{action}","moved":{moved}}}"#).unwrap();
        let kg: i64 = cargo.iter().map(|&goods| weight(goods)).sum();
        loads.entry(format!("t{truck}")).or_default().push(kg);
        if kg > limit(truck) {
            warnings.entry(format!("t{truck}")).or_default().push(format!("overloaded! {kg} > {}", limit(truck)));
        }
    }
    lines.into_inner().unwrap();
    producer.finish().success();
    (loads, warnings)
}

fn read<T>(server: &Server, topic: &str, column: fn(&Value) -> T) -> Rows<T> {
    let mut rows = Rows::new();
    for line in server.consume(topic).lines() {
        let (truck, row) = line.split_once('|').unwrap();
        rows.entry(truck.to_owned()).or_default().push(column(&serde_json::from_str(row).unwrap()));
    }
    rows
}
