//! The generator, and the file source and sink.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{task, wait_for_failure, wait_for_file};
use crate::harness::{Log, Server, assert_contains, assert_refused, example, freshet, run, wait_for_rows, wait_until};

on_both_logs!(kills_lose_and_repeat_nothing_from_generator_to_file_and_back);

fn server_in(dir: &Path, log: Log, more: &[&str]) -> Server {
    let files = format!("freshet.connect.files.dir={}", dir.display());
    Server::with_settings(log, &[&[files.as_str(), "ksql.connect.url="], more].concat())
}

fn server_with_files(log: Log) -> (Server, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    (server_in(dir.path(), log, &[]), dir)
}

fn create(kind: &str, name: &str, class: &str, settings: &str) -> String {
    format!("CREATE {kind} CONNECTOR {name} WITH ('connector.class'='freshet.{class}', {settings});")
}

/// Reads `file` into the topic `name`.
fn file_source(name: &str, file: &str, more: &str) -> String {
    create("SOURCE", name, "FileSource", &format!("'topic'='{name}', 'file'='{file}'{more}"))
}

fn values(server: &Server, topic: &str) -> Vec<Value> {
    let lines = run(&mut freshet(&["consume", topic, "--url", &server.url]), "").success();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn wait_for_values(server: &Server, topic: &str, count: usize) -> Vec<Value> {
    let mut found = Vec::new();
    wait_until(&format!("{topic} has {count} records"), || {
        found = values(server, topic);
        found.len() >= count
    });
    found
}

fn append(file: &Path, text: &str) {
    fs::File::options().append(true).open(file).unwrap().write_all(text.as_bytes()).unwrap();
}

fn numbered(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"n": n})).collect()
}

#[test]
fn the_files_example_runs() {
    let (server, dir) = server_with_files(Log::Embedded);
    fs::write(dir.path().join("prices.csv"), example("files/prices.csv")).unwrap();
    server.ksql(&example("files/pipeline.sql"));
    wait_for_file(&dir.path().join("doubled.csv"), |text| {
        text == "ITEM,PRICE,NOTE\r\nitem-1,5.00,\"small;\r\nblue\"\r\nitem-2,20.00,\r\n"
    });
    wait_for_rows(&server, "SELECT COUNT(price) FROM made_up_orders;", json!([[20]]));

    let printed = server
        .cli(&["-e", "SHOW SINK CONNECTORS; DESCRIBE CONNECTOR price_list; DROP CONNECTOR made_up_orders;"])
        .success();
    let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&words, "NEW_PRICES | sink | freshet.FileSink | RUNNING (1/1 tasks RUNNING)");
    assert_contains(&words, "PRICES | prices | TABLE");
    assert_eq!(server.ksql("SHOW SOURCE CONNECTORS;")[0]["connectors"].as_array().unwrap().len(), 1);
    assert_eq!(server.ksql("SHOW ALL TOPICS;").to_string().matches("-connector-").count(), 2);
}

fn kills_lose_and_repeat_nothing_from_generator_to_file_and_back(log: Log) {
    const COUNT: usize = 3000;
    let (mut server, dir) = server_with_files(log);
    let numbers = format!("'topic'='counted', 'field.n'='{{0.. in turn}}', 'rate'=500, 'count'={COUNT}");
    server.ksql(&create("SOURCE", "counter", "Generator", &numbers));
    server.ksql(&create("SINK", "saver", "FileSink", "'topics'='counted', 'file'='n.jsonl'"));
    server.ksql(&file_source("reread", "n.jsonl", ""));
    for seen in [1, COUNT / 3] {
        wait_for_values(&server, "reread", seen);
        server.kill();
        server.start_again();
    }
    assert_eq!(wait_for_values(&server, "reread", COUNT), numbered(COUNT));
    assert_eq!(values(&server, "counted"), numbered(COUNT));
    assert_eq!(fs::read_to_string(dir.path().join("n.jsonl")).unwrap().lines().count(), COUNT);
}

#[test]
fn a_sink_cuts_off_what_it_had_not_committed() {
    let (mut server, dir) = server_with_files(Log::Embedded);
    let file = dir.path().join("out.csv");
    server.ksql("CREATE STREAM s (k STRING KEY, a STRING) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);");
    server.ksql(&create("SINK", "out", "FileSink", "'topics'='s', 'file'='out.csv', 'key'='k'"));
    server.produce("s", "x|{\"a\":\"=1+1\"}\n");
    wait_for_file(&file, |text| text == "k,a\r\nx,'=1+1\r\n");
    server.shut_down();
    append(&file, "y,half a li");
    server.start_again();
    server.produce("s", "x|null\ny|not json\n");
    wait_for_failure(&server, "out", "partition 0 of topic 's', offset 2: its value is not a JSON object");
    assert_eq!(fs::read_to_string(&file).unwrap(), "k,a\r\nx,'=1+1\r\nx,\r\n");
}

#[test]
fn one_kafka_server_of_two_runs_a_connector_and_the_other_takes_over() {
    const COUNT: usize = 4000;
    let dir = tempfile::tempdir().unwrap();
    let mut servers = [0, 1].map(|_| server_in(dir.path(), Log::Kafka, &["ksql.service.id=two-with-a-connector"]));
    let lines = |range: std::ops::Range<usize>| range.map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>();
    let file = dir.path().join("shared.jsonl");
    fs::write(&file, lines(0..COUNT / 2)).unwrap();
    servers[0].ksql(&file_source("shared_file", "shared.jsonl", ""));
    wait_for_values(&servers[1], "shared_file", COUNT / 2);

    let working = task(&servers[0], "shared_file")["worker_id"].clone();
    let is_working = |server: &Server| fs::read_to_string(server.data_dir().join("state/node-id")).unwrap() == working;
    servers.sort_by_key(is_working);
    let [other, worker] = &mut servers;
    assert!(is_working(worker));
    worker.shut_down();
    append(&file, &lines(COUNT / 2..COUNT));
    assert_eq!(wait_for_values(other, "shared_file", COUNT), numbered(COUNT));
    assert_ne!(task(other, "shared_file")["worker_id"], working);
}

#[test]
fn a_frozen_kafka_server_loses_its_connector_and_adds_nothing_when_it_wakes() {
    let dir = tempfile::tempdir().unwrap();
    let settings = ["ksql.service.id=frozen-connector", "session.timeout.ms=3000", "heartbeat.interval.ms=500"];
    let first = server_in(dir.path(), Log::Kafka, &settings);
    first.ksql(&create("SOURCE", "g", "Generator", "'topic'='thawed', 'field.n'='{0.. in turn}', 'rate'=100"));
    wait_for_values(&first, "thawed", 1);
    let first_id = task(&first, "g")["worker_id"].clone();
    first.process.signal("STOP");

    let second = server_in(dir.path(), Log::Kafka, &settings);
    wait_until("the second server takes over", || task(&second, "g")["worker_id"] != first_id);
    first.process.signal("CONT");
    let found = wait_for_values(&second, "thawed", values(&second, "thawed").len() + 500);
    assert_eq!(found, numbered(found.len()));
}

#[test]
fn a_generators_records_follow_from_its_seed() {
    let server = Server::start(Log::Embedded);
    let generate = |name: &str, quickstart: &str, seed: u32| {
        let settings =
            format!("'topic'='{name}', 'quickstart'='{quickstart}', 'seed'={seed}, 'rate'=1000, 'count'=100");
        server.ksql(&create("SOURCE", name, "Generator", &settings));
        wait_for_values(&server, name, 100)
    };
    let clicks = generate("a", "clicks", 1);
    assert_eq!(clicks, generate("b", "clicks", 1));
    assert_ne!(clicks, generate("c", "clicks", 2));
    assert!(
        clicks.iter().all(|click| click["page"].is_string() && (5..=2000).contains(&click["millis"].as_i64().unwrap()))
    );
    generate("users", "users", 0);
    server.ksql(
        "CREATE SOURCE TABLE users (id STRING PRIMARY KEY, age INT) WITH (KAFKA_TOPIC='users', VALUE_FORMAT='JSON');",
    );
    wait_for_rows(&server, "SELECT COUNT(age) FROM users;", json!([[100]]));
}

#[test]
fn csv_is_read_as_spreadsheets_save_it() {
    let (server, dir) = server_with_files(Log::Embedded);
    let expected = [json!({"name": "a,;\"b\"\r\nc", "n": "1"}), json!({"name": "é", "n": null})];
    let files = [
        ("\u{feff}name,n\r\n\"a,;\"\"b\"\"\r\nc\",1\r\n\r\n,\r\né,\r\n", ""),
        ("\u{feff}\"name\";n;;\r\n\"a,;\"\"b\"\"\r\nc\";1;;\r\n;;;\r\né", ""),
        ("sep=;\r\nname;n\r\n\"a,;\"\"b\"\"\r\nc\";1\r\né;\r\n", ""),
        ("\n\nname\tn\r\"a,;\"\"b\"\"\r\nc\"\t1\ré\t\r", ""),
        ("\"a,;\"\"b\"\"\r\nc\"|1\né|\n", ", 'columns'='name, n'"),
    ];
    for (number, (text, more)) in files.iter().enumerate() {
        fs::write(dir.path().join(format!("{number}.csv")), text).unwrap();
        server.ksql(&file_source(&format!("csv{number}"), &format!("{number}.csv"), more));
    }
    (0..files.len())
        .for_each(|number| assert_eq!(wait_for_values(&server, &format!("csv{number}"), 2), expected, "{number}"));
}

#[test]
fn a_bad_line_stops_a_source_until_it_is_mended_or_skipped() {
    let (server, dir) = server_with_files(Log::Embedded);
    let file = dir.path().join("in.csv");
    fs::write(&file, "a,b\r\n\"x\r\n\",1\r\ny,2,5\r\nz,3\r\n").unwrap();
    server.ksql(
        &(file_source("strict", "in.csv", "") + &file_source("tolerant", "in.csv", ", 'errors.tolerance'='all'")),
    );
    wait_for_failure(&server, "strict", "in.csv, line 4: cell 3 has no name in the header");
    assert_eq!(values(&server, "strict").len(), 1);
    assert_eq!(wait_for_values(&server, "tolerant", 2)[1]["a"], "z");

    fs::write(&file, "a,b\r\n\"x\r\n\",1\r\ny,\"2,5\"\r\nz,3\r\n\"open").unwrap();
    wait_for_failure(&server, "strict", "in.csv, line 6: a quote is never closed");
    assert_eq!(values(&server, "strict")[1..], [json!({"a": "y", "b": "2,5"}), json!({"a": "z", "b": "3"})]);
    wait_for_failure(&server, "tolerant", "the lines that were read have changed");

    append(&file, "\",4");
    assert_eq!(wait_for_values(&server, "strict", 4)[3], json!({"a": "open", "b": "4"}));
    append(&file, "0\r\n");
    wait_for_failure(&server, "strict", "line 6: this line was read as whole, and has grown since");
}

#[test]
fn an_ambiguous_file_is_refused_with_the_cause() {
    let (server, dir) = server_with_files(Log::Embedded);
    let cases: [(&str, &[u8], &str); 9] = [
        ("f.csv", b"a,b;c\n1,2;3\n", "f.csv, line 1: the header has both commas and semicolons"),
        ("f.csv", b"ada,36\nbob,41\n", "the first row has the number 36"),
        ("f.csv", b"id,ID\n", "two columns named \"ID\""),
        ("f.csv", b"\xff\xfea\0,\0b\0", "UTF-16"),
        ("f.csv", b"a,b\ncaf\xe9,1\n", "line 2: this is not UTF-8"),
        ("f.csv", b"PK\x03\x04", "workbook"),
        ("f.json", b"[\n  {\"a\": 1}\n]\n", "one JSON document over many lines"),
        ("f.json", b"\n{\"a\": }\n", "line 2: this is not JSON, at column 7"),
        ("f.txt", b"", "set 'format'"),
    ];
    for (name, content, cause) in cases {
        fs::write(dir.path().join(name), content).unwrap();
        assert_refused(&server, &file_source("t", name, ""), cause);
    }
    assert_eq!(server.ksql("SHOW CONNECTORS;")[0]["connectors"], json!([]));
}

#[test]
fn file_connectors_stay_in_their_directory() {
    let outer = tempfile::tempdir().unwrap();
    let (inner, secret) = (outer.path().join("files"), outer.path().join("secret.jsonl"));
    fs::create_dir(&inner).unwrap();
    fs::write(&secret, "{\"secret\":1}\n").unwrap();
    fs::write(inner.join("own.jsonl"), "{\"n\":0}\n").unwrap();
    for (target, link) in [("../secret.jsonl", "link.jsonl"), ("..", "up"), ("../new.jsonl", "dangling.jsonl")] {
        std::os::unix::fs::symlink(target, inner.join(link)).unwrap();
    }
    let server = server_in(&inner, Log::Embedded, &[]);
    server.ksql(&file_source("own", "own.jsonl", ""));
    let sink = |file: &str| create("SINK", "out", "FileSink", &format!("'topics'='own', 'file'='{file}'"));
    for file in ["../secret.jsonl", secret.to_str().unwrap(), "link.jsonl", "up/secret.jsonl", "dangling.jsonl"] {
        assert_refused(&server, &file_source("t", file, ""), "leads outside the directory");
        assert_refused(&server, &sink(file), "leads outside the directory");
    }
    assert_refused(&server, &sink("own.jsonl"), "is not empty");
    assert_refused(&server, &sink("unmade.csv").replace("'own'", "'missing'"), "does not exist");
    assert!(!outer.path().join("new.jsonl").exists() && !inner.join("unmade.csv").exists());

    wait_for_values(&server, "own", 1);
    fs::rename(inner.join("link.jsonl"), inner.join("own.jsonl")).unwrap();
    wait_for_failure(&server, "own", "leads outside the directory");
    assert_refused(&Server::start(Log::Embedded), &file_source("t", "own.jsonl", ""), "freshet.connect.files.dir");
}

#[test]
fn wrong_settings_are_refused_before_any_statement_runs() {
    let (server, _dir) = server_with_files(Log::Embedded);
    let generator = |more: &str| create("SOURCE", "g", "Generator", &format!("'quickstart'='users', {more}"));
    for (statement, cause) in [
        (generator("'topic'='t', 'rat'=5"), "did you mean 'rate'?"),
        (generator("'topic'='t', 'rate'=0"), "a number above 0"),
        (generator("'topic'='t', 'topic'='u'"), "given twice"),
        (generator("'topic'='t', 'field.a'='{9..1}'"), "cannot read the pattern"),
        (generator("'seed'=1"), "needs 'topic'"),
        (generator("'topic'='_freshet-default__command_topic'"), "Freshet's own"),
        (generator("'topic'='t'").repeat(2), "exists already"),
        (generator("'topic'='t'").replace("SOURCE", "SINK"), "use CREATE SOURCE CONNECTOR"),
        (create("SINK", "s", "FileSink", "'topics'='missing', 'file'='a.csv'"), "the topic missing does not exist"),
    ] {
        assert_refused(&server, &format!("CREATE TYPE before AS INT; {statement}"), cause);
    }
    assert_eq!(server.ksql("SHOW TYPES;")[0]["types"], json!({}));
    assert_refused(&server, "DESCRIBE CONNECTOR g;", "there is no connector named G");
}
