//! A running `freshet server`, and its REST API.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, PATIENCE, Process, assert_contains, freshet, kafka_tools, run, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Log {
    Embedded,
    Kafka,
}

pub struct Server {
    pub url: String,
    pub process: Process,
    command: Command,
    http: Client,
    dir: TempDir,
}

/// The reply of a query that is still open.
pub struct Rows {
    pub header: Value,
    reply: BufReader<Response>,
}

impl Server {
    pub fn start(log: Log) -> Server {
        Server::start_with(log, |_| {})
    }

    /// Each setting is `name=value`.
    pub fn with_settings(log: Log, settings: &[&str]) -> Server {
        Server::start_with(log, |command| _ = command.args(settings.iter().map(|setting| format!("--set={setting}"))))
    }

    pub fn start_with(log: Log, configure: impl FnOnce(&mut Command)) -> Server {
        let dir = tempfile::tempdir().unwrap();
        let mut command = freshet(&["server", "--listen", "127.0.0.1:0", "--data-dir", dir.path().to_str().unwrap()]);
        if log == Log::Kafka {
            command.args(["--set", &format!("bootstrap.servers={}", kafka_tools::broker())]);
            command.args(["--set", &format!("ksql.service.id=e2e{}", dir.path().file_name().unwrap().display())]);
        }
        configure(&mut command);
        Server::from_command(command, dir)
    }

    /// `command` must end up as a server on a free port. `dir` is kept for as long as that is.
    pub fn from_command(mut command: Command, dir: TempDir) -> Server {
        let (process, url) = launch(&mut command);
        Server { url, process, command, dir, http: Client::builder().no_proxy().timeout(PATIENCE).build().unwrap() }
    }

    pub fn data_dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn shut_down(&mut self) {
        self.process.signal("TERM");
        self.process.finish().success();
    }

    pub fn kill(&mut self) {
        self.process.signal("KILL");
        assert_eq!(self.process.finish().code, None);
    }

    /// With the same data and settings, on another port.
    pub fn start_again(&mut self) {
        (self.process, self.url) = launch(&mut self.command);
    }

    /// Until every query has restored its state, or has failed.
    pub fn wait_until_ready(&self) {
        wait_until("the server is ready", || {
            self.request(Method::GET, "/healthcheck/ready").send().unwrap().status() == 200
        });
    }

    /// Adds a `name=value` for each later start.
    pub fn set(&mut self, setting: &str) {
        self.command.args(["--set", setting]);
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    /// The status and body of the reply to `sql`.
    pub fn post(&self, path: &str, sql: &str) -> (u16, Value) {
        let response = self.request(Method::POST, path).json(&json!({"ksql": sql})).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    #[track_caller]
    pub fn ksql(&self, sql: &str) -> Value {
        let (status, body) = self.post("/ksql", sql);
        assert_eq!(status, 200, "{sql}\n{}", body["message"].as_str().unwrap_or_default());
        body
    }

    /// The columns of each row of a query that ends by itself.
    #[track_caller]
    pub fn pull(&self, sql: &str) -> Value {
        let (status, body) = self.post("/query", sql);
        assert_eq!(status, 200, "{body}");
        let messages = body.as_array().unwrap();
        assert!(messages.last().unwrap().get("errorMessage").is_none(), "{body}");
        messages.iter().filter_map(|message| Some(message.get("row")?["columns"].clone())).collect()
    }

    /// Returns once the query runs. `start` is `earliest` or `latest`.
    #[track_caller]
    pub fn push(&self, sql: &str, start: &str) -> Rows {
        let body = json!({"ksql": sql, "streamsProperties": {"ksql.streams.auto.offset.reset": start}});
        let response = self.request(Method::POST, "/query").json(&body).send().unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().unwrap());
        let mut rows = Rows { header: Value::Null, reply: BufReader::new(response) };
        rows.header = rows.next_message()["header"].take();
        rows
    }

    /// Makes a topic ahead of the query that writes it. Left to itself, a table's query makes a compacted one, and
    /// Kafka soon compacts records with old event times.
    pub fn create_uncompacted_topic(&self, topic: &str, partitions: u32) {
        let with = format!("KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS={partitions}");
        self.ksql(&format!("CREATE STREAM placeholder (x INT) WITH ({with}); DROP STREAM placeholder;"));
    }

    /// Persistent and push queries.
    pub fn open_queries(&self) -> usize {
        self.ksql("SHOW QUERIES;")[0]["queries"].as_array().unwrap().len()
    }

    /// One counter, added up over every query.
    pub fn counter(&self, name: &str) -> u64 {
        let reply = self.ksql("SHOW QUERIES EXTENDED;");
        let queries = reply[0]["queryDescriptions"].as_array().unwrap();
        queries.iter().filter_map(|query| query["counters"][name].as_u64()).sum()
    }

    pub fn cli(&self, arguments: &[&str]) -> Finished {
        run(freshet(&["cli", &self.url]).args(arguments), "")
    }

    /// `freshet produce` or `freshet consume`, on lines of `key|value`.
    pub fn keyed(&self, subcommand: &str, topic: &str) -> Command {
        freshet(&[subcommand, topic, "--url", &self.url, "--key-separator", "|", "--null-marker", "null"])
    }

    #[track_caller]
    pub fn produce(&self, topic: &str, lines: &str) {
        run(&mut self.keyed("produce", topic), lines).success();
    }

    #[track_caller]
    pub fn consume(&self, topic: &str) -> String {
        run(&mut self.keyed("consume", topic), "").success()
    }
}

#[track_caller]
pub fn wait_for_rows(server: &Server, query: &str, expected: Value) {
    wait_until(&format!("{query} gives {expected}"), || {
        server.post("/query", query).0 == 200 && server.pull(query) == expected
    });
}

#[track_caller]
pub fn assert_refused(server: &Server, statement: &str, part: &str) {
    let (status, reply) = server.post("/ksql", statement);
    assert_eq!(status, 400, "{reply}");
    assert_contains(reply["message"].as_str().unwrap(), part);
}

fn launch(command: &mut Command) -> (Process, String) {
    let process = Process::start(command);
    let url = process.next_line().strip_prefix("Freshet is listening on ").unwrap().to_owned();
    (process, url)
}

impl Rows {
    #[track_caller]
    pub fn next_message(&mut self) -> Value {
        // A quiet query sends empty lines, so the client's own timeout would never come.
        let (mut line, started) = (String::new(), Instant::now());
        while line.trim().is_empty() {
            assert!(started.elapsed() < PATIENCE, "gave up waiting for a row");
            assert_ne!(self.reply.read_line(&mut line).unwrap(), 0, "the reply has ended");
        }
        serde_json::from_str(line.trim().trim_matches(['[', ',', ']'])).unwrap()
    }

    #[track_caller]
    pub fn next_row(&mut self) -> Value {
        let message = std::iter::repeat_with(|| self.next_message()).find(|one| one.get("warnings").is_none()).unwrap();
        message.get("row").unwrap_or_else(|| panic!("expected a row: {message}")).clone()
    }
}
