//! A server whose Schema Registry is another process, which comes and goes.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Log, Process, Server, assert_contains, freshet, wait_until};

on_both_logs!(an_outage_under_load_loses_no_record);

const OUTAGE: Duration = Duration::from_secs(30);

/// A running `freshet registry`.
pub struct Registry {
    pub url: String,
    process: Option<Process>,
    pub dir: TempDir,
}

pub fn server_with_registry(log: Log, url: &str) -> Server {
    Server::start_with(log, |command| {
        command.args(["--set", &format!("ksql.schema.registry.url={url}")]);
    })
}

impl Registry {
    pub fn start() -> Registry {
        Registry::start_with(|_| {})
    }

    /// `prepare` may fill its data directory.
    pub fn start_with(prepare: impl FnOnce(&Path)) -> Registry {
        let mut registry = Registry { url: "127.0.0.1:0".into(), process: None, dir: tempfile::tempdir().unwrap() };
        prepare(registry.dir.path());
        registry.resume();
        registry
    }

    pub fn signal(&self, signal: &str) {
        self.process.as_ref().unwrap().signal(signal);
    }

    fn kill(&mut self) {
        self.process = None;
    }

    /// On the same port, which a connection of another test may hold for a while.
    fn resume(&mut self) {
        let address = self.url.trim_start_matches("http://");
        wait_until("the registry's port is free", || std::net::TcpListener::bind(address).is_ok());
        let process = Process::start(freshet(&["registry", "--listen", address, "--data-dir"]).arg(self.dir.path()));
        self.url = process.next_line().rsplit(' ').next().unwrap().to_owned();
        self.process = Some(process);
    }

    /// The id of an Avro record whose fields are strings.
    pub fn register(&self, subject: &str, fields: &[&str]) -> u8 {
        let fields: Vec<Value> = fields.iter().map(|name| json!({"name": name, "type": "string"})).collect();
        let schema = json!({"type": "record", "name": "Reading", "fields": fields}).to_string();
        let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let request = http.post(format!("{}/subjects/{subject}/versions", self.url)).json(&json!({"schema": schema}));
        request.send().unwrap().json::<Value>().unwrap()["id"].as_u64().unwrap() as u8
    }
}

/// Avro, framed, as a line. Every string has 8 bytes, so no length is a newline.
pub fn record(schema_id: u8, strings: &[&str]) -> Vec<u8> {
    let fields = strings.iter().flat_map(|text| [16].into_iter().chain(text.bytes()));
    [0, 0, 0, 0, schema_id].into_iter().chain(fields).chain([b'\n']).collect()
}

fn an_outage_under_load_loses_no_record(log: Log) {
    let mut registry = Registry::start();
    let server = server_with_registry(log, &registry.url);
    let old = registry.register("outage-value", &["serial"]);
    server.ksql(
        "CREATE STREAM readings (serial STRING, unit STRING) WITH (KAFKA_TOPIC='outage', VALUE_FORMAT='AVRO', PARTITIONS=2);
         CREATE STREAM outage_copy AS SELECT * FROM readings;",
    );
    // The producer knows this id, and the server has never met it.
    let new = registry.register("outage-value", &["unit", "serial"]);
    let query = || server.ksql("SHOW QUERIES EXTENDED;")[0]["queryDescriptions"][0].take();

    let (evolved, finished) = (AtomicBool::new(false), AtomicBool::new(false));
    let produce = server.request(Method::POST, "/freshet/v1/topics/outage/records");
    let expected = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let produce = produce;
            let (mut rows, started) = (Vec::new(), Instant::now());
            while !finished.load(Ordering::Relaxed) && started.elapsed() < crate::harness::PATIENCE {
                let mut lines = Vec::new();
                for _ in 0..100 {
                    let serial = format!("{:08}", rows.len());
                    let unit = (evolved.load(Ordering::Relaxed) && rows.len() % 2 == 0).then_some("kilowatt");
                    lines.extend(unit.map_or_else(|| record(old, &[&serial]), |unit| record(new, &[unit, &serial])));
                    rows.push(json!([serial, unit]));
                }
                assert_eq!(produce.try_clone().unwrap().body(lines).send().unwrap().status(), 200);
                std::thread::sleep(Duration::from_millis(50));
            }
            rows
        });
        wait_until("records flow", || server.pull("SELECT * FROM outage_copy LIMIT 1;") != json!([]));
        registry.kill();
        let stopped = Instant::now();
        evolved.store(true, Ordering::Relaxed);
        let reason = format!("Schema Registry at {} cannot be reached", registry.url);
        wait_until("the query says why it waits", || query()["queryErrors"].to_string().contains(&reason));
        std::thread::sleep(OUTAGE.saturating_sub(stopped.elapsed()));
        assert_eq!(server.pull("SELECT * FROM outage_copy WHERE unit IS NOT NULL LIMIT 1;"), json!([]));
        registry.resume();
        finished.store(true, Ordering::Relaxed);
        load.join().unwrap()
    });

    let mut copied = Vec::new();
    wait_until("every record is copied", || {
        std::thread::sleep(Duration::from_secs(1));
        copied = serde_json::from_value::<Vec<Value>>(server.pull("SELECT * FROM outage_copy;")).unwrap();
        copied.len() >= expected.len()
    });
    copied.sort_by_cached_key(Value::to_string);
    assert!(copied == expected, "{} rows were copied, of {}", copied.len(), expected.len());
    assert_eq!(query()["state"], "RUNNING");
    println!("{} records crossed the outage", copied.len());
}

#[test]
fn a_statement_that_needs_a_registry_that_is_down_may_be_tried_again() {
    let mut registry = Registry::start();
    let server = server_with_registry(Log::Embedded, &registry.url);
    let with = "WITH (KAFKA_TOPIC='t', VALUE_FORMAT='AVRO', PARTITIONS=1";
    server.ksql(&format!("CREATE STREAM declared (n INT) {with});"));
    let statements = [
        format!("CREATE STREAM inferred {with});"),
        format!("CREATE STREAM by_id {with}, VALUE_SCHEMA_ID=2);"),
        format!("CREATE STREAM listed (n INT) {with});"),
        format!("SHOW STREAMS; CREATE STREAM rehearsed {with});"),
        "CREATE STREAM derived AS SELECT * FROM declared;".to_owned(),
        "INSERT INTO declared (n) VALUES (1);".to_owned(),
    ];
    registry.register("other-value", &["text"]);
    registry.kill();
    for sql in &statements {
        let (status, reply) = server.post("/ksql", sql);
        assert_eq!((status, &reply["error_code"]), (503, &json!(50300)), "{sql}: {reply}");
        assert_contains(reply["message"].as_str().unwrap(), "cannot be reached");
    }
    registry.resume();
    statements.iter().for_each(|sql| drop(server.ksql(sql)));
}
