//! A fresh server with one stream, `events`.

use std::fmt::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::process::Process;
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Options;

pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Server {
    pub address: SocketAddr,
    pub process: Process,
    http: Client,
    topic: String,
    _data: TempDir,
}

impl Server {
    pub async fn start(options: &Options) -> Result<Server> {
        let (data, address) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        let topic = format!("events{}", data.path().file_name().unwrap_or_default().display());
        let mut command = Command::new(&options.freshet);
        command
            .env("FRESHET_LOG", "warn")
            .args(["server", "--listen", &address.to_string(), "--data-dir"])
            .arg(data.path());
        for setting in [format!("ksql.service.id={topic}"), format!("ksql.output.topic.name.prefix={topic}")] {
            command.args(["--set", &setting]);
        }
        command.args(options.broker.iter().map(|broker| format!("--set=bootstrap.servers={broker}")));
        let (process, http) = (Process::start(command)?, Client::builder().no_proxy().build()?);
        let mut server = Server { address, process, http, topic, _data: data };
        while server.http.get(format!("http://{address}/info")).send().await.is_err() {
            server.process.check_is_alive()?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let with = format!("KAFKA_TOPIC='{}', VALUE_FORMAT='JSON', PARTITIONS=4", server.topic);
        server.ksql(&format!("CREATE STREAM events (id STRING KEY, seq BIGINT, page STRING) WITH ({with});")).await?;
        Ok(server)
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
        self.post(&format!("/freshet/v1/topics/{}/records?keySeparator=|", self.topic), lines).await.map(drop)
    }

    /// How many records the only persistent query has written.
    pub async fn records_written(&self) -> Result<u64> {
        let reply = self.ksql("SHOW QUERIES EXTENDED;").await?;
        Ok(reply[0]["queryDescriptions"][0]["counters"]["records-written"].as_u64().ok_or("no query runs")?)
    }

    pub async fn wait_until_written(&self, records: u64) -> Result<()> {
        let began = Instant::now();
        while self.records_written().await? < records {
            if began.elapsed() > PATIENCE {
                return Err(format!("the query did not write {records} records").into());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    pub fn peak_mib(&self) -> Result<u64> {
        Ok(self.process.peak_memory_bytes()? >> 20)
    }
}
