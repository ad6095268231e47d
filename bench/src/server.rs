//! A fresh server with one stream, `events`.

use std::fmt::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::{Client, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Result;
use crate::process::Process;

pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Server {
    pub address: SocketAddr,
    pub process: Process,
    http: Client,
    /// Of `events`. It also begins the names of other topics.
    pub topic: String,
    pub data: TempDir,
}

impl Server {
    /// Without a broker, it uses its embedded log.
    pub async fn start(freshet: &Path, broker: Option<&str>, settings: &[String]) -> Result<Server> {
        let data = tempfile::tempdir()?;
        let topic = format!("events{}", data.path().file_name().unwrap_or_default().display());
        let mut server = Server::launch(freshet, broker, settings, topic, data)?;
        server.wait_until_up().await?;
        let with = format!("KAFKA_TOPIC='{}', VALUE_FORMAT='JSON', PARTITIONS=4", server.topic);
        server.ksql(&format!("CREATE STREAM events (id STRING KEY, seq BIGINT, page STRING) WITH ({with});")).await?;
        Ok(server)
    }

    /// Another server of the same service. It may not be up yet.
    pub fn launch_peer(&self, freshet: &Path, broker: &str) -> Result<Server> {
        Server::launch(freshet, Some(broker), &[], self.topic.clone(), tempfile::tempdir()?)
    }

    fn launch(
        freshet: &Path,
        broker: Option<&str>,
        settings: &[String],
        topic: String,
        data: TempDir,
    ) -> Result<Server> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new(freshet);
        command
            .env("FRESHET_LOG", "warn")
            .args(["server", "--listen", &address.to_string(), "--data-dir"])
            .arg(data.path());
        for setting in [format!("ksql.service.id={topic}"), format!("ksql.output.topic.name.prefix={topic}")] {
            command.args(["--set", &setting]);
        }
        command.args(settings.iter().map(|setting| format!("--set={setting}")));
        command.args(broker.iter().map(|broker| format!("--set=bootstrap.servers={broker}")));
        let (process, http) = (Process::start(command)?, Client::builder().no_proxy().build()?);
        Ok(Server { address, process, http, topic, data })
    }

    pub async fn kill_and_restart(&mut self) -> Result<()> {
        self.process.kill_and_restart()?;
        self.wait_until_up().await
    }

    async fn wait_until_up(&mut self) -> Result<()> {
        while self.http.get(format!("http://{}/info", self.address)).send().await.is_err() {
            self.process.check_is_alive()?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn post(&self, path: &str, body: String) -> Result<Response> {
        let response = self.http.post(format!("http://{}{path}", self.address)).body(body).send().await?;
        if response.status().is_success() { Ok(response) } else { Err(response.text().await?.into()) }
    }

    pub async fn ksql(&self, sql: &str) -> Result<Value> {
        Ok(self.post("/ksql", json!({"ksql": sql}).to_string()).await?.json().await?)
    }

    /// Returns once the query runs.
    pub async fn query(&self, sql: &str) -> Result<Response> {
        self.post("/query-stream", json!({"sql": sql}).to_string()).await
    }

    /// Writes a record of about 100 bytes for each number, with the key `user<number>`.
    pub async fn produce(&self, numbers: impl Iterator<Item = u64>) -> Result<()> {
        let mut lines = String::new();
        for number in numbers {
            writeln!(lines, r#"user{number}|{{"seq":{number},"page":"/catalog/{number:064}"}}"#)?;
        }
        self.produce_lines(lines).await
    }

    /// Each line is a key, `|` and a value.
    pub async fn produce_lines(&self, lines: String) -> Result<()> {
        self.produce_lines_to(&self.topic, lines).await
    }

    pub async fn produce_lines_to(&self, topic: &str, lines: String) -> Result<()> {
        self.post(&format!("/freshet/v1/topics/{topic}/records?keySeparator=|"), lines).await.map(drop)
    }

    /// How many records the persistent queries have written.
    pub async fn records_written(&self) -> Result<u64> {
        self.count("records-written").await
    }

    pub async fn records_read(&self) -> Result<u64> {
        self.count("records-read").await
    }

    async fn count(&self, counter: &str) -> Result<u64> {
        let reply = self.ksql("SHOW QUERIES EXTENDED;").await?;
        let queries = reply[0]["queryDescriptions"].as_array().into_iter().flatten();
        let counts = queries.filter_map(|query| query["counters"][counter].as_u64());
        Ok(counts.reduce(|sum, count| sum + count).ok_or("no query runs")?)
    }

    pub async fn wait_until_written(&self, records: u64) -> Result<()> {
        self.wait_until_counted("records-written", records).await
    }

    /// Gives up only when the count has stopped rising.
    pub async fn wait_until_counted(&self, counter: &str, records: u64) -> Result<()> {
        let (mut before, mut since) = (0, Instant::now());
        loop {
            let asked = Instant::now();
            match self.count(counter).await? {
                written if written >= records => return Ok(()),
                written if written != before => (before, since) = (written, Instant::now()),
                _ if since.elapsed() > PATIENCE => {
                    return Err(format!("{counter} stays at {before}, short of {records}").into());
                }
                _ => {}
            }
            // Describing many queries costs the server much.
            tokio::time::sleep(Duration::from_millis(50).max(asked.elapsed() * 10)).await;
        }
    }

    pub fn peak_mib(&self) -> Result<u64> {
        Ok(self.process.peak_memory_bytes()? >> 20)
    }
}
