//! Every folder of `sql-examples` writes the records that it says it does.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::harness::{EXAMPLES, Log, ROOT, Server, assert_contains, executable, freshet, kafka_tools, run};

macro_rules! examples {
    ($($name:ident),+) => {
        $(fn $name(log: Log) {
            check(log, &stringify!($name).replace('_', "-"));
        })+
        on_both_logs!($($name),+);

        #[test]
        fn no_example_is_left_out() {
            let mut folders = files(Path::new(EXAMPLES));
            folders.retain(|folder| folder.join("expected").exists());
            assert_eq!(folders.len(), [$(stringify!($name)),+].len());
        }
    };
}

examples!(
    abandoned_carts,
    boat_overload,
    busy_users,
    card_fraud,
    climate,
    climate_branches,
    distinct_clicks,
    late_tasks,
    rate_limit,
    silent_sensors,
    task_sessions,
    task_teams,
    task_times,
    tasks_per_user,
    top_countries
);

#[test]
fn the_cookbook_shows_only_statements_that_the_examples_run() {
    let scripts =
        files(Path::new(EXAMPLES)).into_iter().filter(|folder| folder.is_dir()).flat_map(|folder| files(&folder));
    let scripts: String =
        scripts.filter(|file| file.extension().is_some_and(|end| end == "sql")).map(|file| read(&file)).collect();
    let cookbook = read(&Path::new(EXAMPLES).join("../docs/cookbook.md"));
    let blocks = cookbook.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let statements: Vec<&str> = blocks.flat_map(|block| block.split("\n\n")).map(str::trim).collect();
    assert!(statements.len() >= 5);
    statements.iter().for_each(|statement| assert!(scripts.contains(statement), "no example has\n{statement}"));
}

#[test]
fn the_live_example_counts_what_its_generator_makes() {
    let (server, folder) = (Server::start(Log::Embedded), Path::new(EXAMPLES).join("live"));
    server.ksql(&read(&folder.join("pipeline.sql")));
    let task = crate::harness::Process::start(&mut std::process::Command::new(folder.join("generate.sh"))).next_line();
    server.produce("tasks", &task);
    let row = server.push("SELECT userid, task_count FROM tasks_per_minute EMIT CHANGES;", "earliest").next_row();
    let task: Value = serde_json::from_str(task.split_once('|').unwrap().1).unwrap();
    assert_eq!(row["columns"], json!([task["userid"], 1]));
}

#[test]
fn make_run_opens_a_prompt_on_a_flowing_example() {
    let mut demo = std::process::Command::new(format!("{ROOT}/scripts/demo.sh"));
    let output =
        run(demo.arg(executable()), "SELECT userid, task_count FROM tasks_per_minute EMIT CHANGES LIMIT 1;").success();
    assert_contains(&output, "Limit Reached");
    assert_contains(&output, "psql postgresql://127.0.0.1:");
}

fn check(log: Log, name: &str) {
    let (server, folder) = (Server::start(log), Path::new(EXAMPLES).join(name));
    server.ksql(&read(&folder.join("sources.sql")));
    for file in files(&folder.join("input")) {
        let (topic, lines, is_keyed) = (stem(&file), read(&file), file.extension().unwrap() == "txt");
        match log {
            Log::Kafka => kafka_tools::produce(topic, &lines, is_keyed.then_some("|")),
            Log::Embedded if is_keyed => server.produce(topic, &lines),
            Log::Embedded => drop(run(&mut freshet(&["produce", topic, "--url", &server.url]), lines).success()),
        }
    }
    let outputs = files(&folder.join("expected"));
    if log == Log::Kafka {
        outputs.iter().for_each(|file| server.create_uncompacted_topic(stem(file), 1));
    }
    server.ksql(&read(&folder.join("queries.sql")));

    for file in outputs {
        let topic = stem(&file);
        let expected: Vec<Value> = read(&file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        // A join's two inputs are being written as it runs, so which of a pair comes second is not fixed.
        let is_ordered = !topic.ends_with("warnings");
        assert_same(topic, through_rest(&server, topic, &expected), &expected, is_ordered);
        if log == Log::Kafka {
            assert_same(topic, through_console(topic, &expected), &expected, is_ordered);
        }
        let all = run(&mut freshet(&["consume", topic, "--url", &server.url]), "").success();
        assert_eq!(all.lines().count(), expected.len(), "{topic} holds more:\n{all}");
    }
}

fn through_rest(server: &Server, source: &str, expected: &[Value]) -> Vec<Value> {
    let mut rows = server.push(&format!("SELECT * FROM {source} EMIT CHANGES;"), "earliest");
    let mut times = server.push(&format!("SELECT ROWTIME FROM {source} EMIT CHANGES;"), "earliest");
    let names: Vec<String> =
        rows.header["schema"].as_str().unwrap().split('`').skip(1).step_by(2).map(String::from).collect();
    let record = |like: &Value| {
        let row = rows.next_row();
        let mut value: Map<_, _> = names.iter().cloned().zip(row["columns"].as_array().unwrap().clone()).collect();
        let key = like.get("key").and_then(|key| match key.as_object() {
            Some(columns) => columns.keys().map(|name| Some((name, value.remove(name)?))).collect(),
            None => value.remove(&names[0]),
        });
        let window = json!({"start": value.remove("WINDOWSTART"), "end": value.remove("WINDOWEND")});
        let value = (row["tombstone"] != true).then_some(value);
        json!({"key": key, "window": window, "timestamp": times.next_row()["columns"][0], "value": value})
    };
    expected.iter().map(record).collect()
}

fn through_console(topic: &str, expected: &[Value]) -> Vec<Value> {
    let window = &expected[0]["window"];
    let record = |mut record: kafka_tools::Record| {
        let mut take_time = || {
            let key = record.key.as_mut().unwrap();
            i64::from_be_bytes(key.split_off(key.len() - 8).try_into().unwrap())
        };
        // A key ends with its window's start. A session's end comes before that; other windows have a fixed size.
        let window = window["type"].as_str().map(|kind| {
            let (start, size) = (take_time(), window["end"].as_i64().unwrap() - window["start"].as_i64().unwrap());
            json!({"start": start, "end": if kind == "session" { take_time() } else { start + size }})
        });
        let key = record.key.map(|key| match expected[0]["key"].is_object() {
            true => serde_json::from_slice(&key).unwrap(),
            false => Value::from(String::from_utf8(key).unwrap()),
        });
        let value = record.value.map(|value| serde_json::from_slice::<Value>(&value).unwrap());
        json!({"key": key, "window": window, "timestamp": record.timestamp, "value": value})
    };
    kafka_tools::consume(topic, expected.len()).into_iter().map(record).collect()
}

/// Timestamps are compared where the example gives them.
fn assert_same(topic: &str, found: Vec<Value>, expected: &[Value], is_ordered: bool) {
    assert_eq!(found.len(), expected.len(), "{topic}: {found:?}");
    let compared = |records: &[Value]| {
        let parts = |(record, like): (&Value, &Value)| {
            let (window, time) = (&record["window"], like.get("timestamp").map(|_| &record["timestamp"]));
            json!([record["key"], window["start"], window["end"], time, record["value"].as_object().map(sorted)])
                .to_string()
        };
        let mut records: Vec<String> = records.iter().zip(expected).map(parts).collect();
        if !is_ordered {
            records.sort();
        }
        records
    };
    assert_eq!(compared(&found), compared(expected), "{topic}");
}

fn sorted(fields: &Map<String, Value>) -> std::collections::BTreeMap<&String, &Value> {
    fields.iter().collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

fn stem(file: &Path) -> &str {
    file.file_stem().unwrap().to_str().unwrap()
}
