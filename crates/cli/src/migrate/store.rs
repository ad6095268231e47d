//! Where the history is kept: a stream on the server, over a topic of one partition.

use freshet_sql::{Ident, Literal};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Project;
use super::history::{COLUMNS, Event, History};
use crate::{Client, Error, Extent, LineLayout, Result, reply};

pub(super) struct Store {
    pub stream: Ident,
    topic: String,
    replicas: Option<u16>,
    client: Client,
    /// Kept from one wait to the next, so that none is missed.
    signals: [Signal; 2],
    runtime: Runtime,
}

impl Store {
    pub fn open(client: Client, project: &Project) -> Result<Store> {
        let runtime = crate::client::runtime()?;
        let service_id = runtime.block_on(client.freshet_service_id())?;
        let signals = {
            let _context = runtime.enter();
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
        };
        // Never the topic of ksql-migrations: its history says what ksqlDB has run, and may be on the same Kafka.
        let theirs = project.topic.clone().unwrap_or_else(|| format!("{service_id}ksql_{}", project.stream));
        let (stream, topic) = (Ident::as_written(&project.stream), format!("{theirs}_freshet"));
        Ok(Store { stream, topic, replicas: project.replicas, client, signals, runtime })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Runs `work`, until SIGINT or SIGTERM.
    pub fn wait<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let [interrupt, terminate] = &mut self.signals;
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = interrupt.recv() => Err(Error::Interrupted),
                _ = terminate.recv() => Err(Error::Interrupted),
                outcome = work => outcome,
            }
        })
    }

    pub fn create(&mut self) -> Result<()> {
        if !self.exists()? {
            let (stream, topic) = (&self.stream, Literal::String(self.topic.clone()));
            let replicas = self.replicas.map(|count| format!(", REPLICAS={count}")).unwrap_or_default();
            self.execute(&format!(
                "CREATE STREAM IF NOT EXISTS {stream} ({COLUMNS}) WITH (KAFKA_TOPIC={topic}, KEY_FORMAT='NONE', \
                 VALUE_FORMAT='JSON', PARTITIONS=1, RETENTION_MS=-1{replicas});"
            ))?;
        }
        Ok(())
    }

    /// False if there was none.
    pub fn destroy(&mut self) -> Result<bool> {
        let exists = self.exists()?;
        if exists {
            self.execute(&format!("DROP STREAM {} DELETE TOPIC;", self.stream))?;
        }
        Ok(exists)
    }

    pub fn read(&mut self) -> Result<History> {
        if self.exists()? { self.replay() } else { Ok(History::default()) }
    }

    /// The history up to `event`, or `None` if another event has come since `before`.
    pub fn append(&mut self, event: Event, before: &History) -> Result<Option<History>> {
        let (client, topic, event) = (self.client.clone(), self.topic.clone(), event.after(before));
        let line = serde_json::to_string(&event).expect("an event is text and numbers") + "\n";
        self.wait(client.produce(&topic, &LineLayout::default(), line.into_bytes()))?;
        Ok(self.replay()?.ending_with(&event))
    }

    fn replay(&mut self) -> Result<History> {
        let (client, topic) = (self.client.clone(), self.topic.clone());
        let records = self.wait(async {
            let (mut reply, mut records) =
                (client.consume(&topic, &LineLayout::default(), Extent::UpToNow).await?, Vec::new());
            while let Some(lines) = reply.next().await? {
                records.extend(lines);
            }
            Ok(records)
        })?;
        History::replay(&records).map_err(|cause| Error::Input(format!("cannot read the history in {topic}: {cause}")))
    }

    fn exists(&mut self) -> Result<bool> {
        let reply = self.execute("SHOW STREAMS;")?;
        match reply::items(&reply[0]["streams"]).iter().find(|stream| stream["name"] == self.stream.name) {
            Some(stream) if stream["topic"] != self.topic => Err(Error::Input(format!(
                "the stream {} is on the topic {}, and this project's history is on {}: \
                 give ksql.migrations.stream.name another value",
                self.stream, stream["topic"], self.topic
            ))),
            found => Ok(found.is_some()),
        }
    }

    fn execute(&mut self, statement: &str) -> Result<Value> {
        let client = self.client.clone();
        self.wait(client.statement(&json!({"ksql": statement})))
    }
}
