//! One workload's topics, registry and directory, made afresh for each run of each engine.

use std::ops::Range;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::broker::{self, Broker};
use crate::encoding::{self, Format};
use crate::engine::Engine;
use crate::input::{FIRST_TIME, Source, time_of};
use crate::side_process::SideProcess;
use crate::workload::Workload;
use crate::{Options, Result};

/// Dropping it deletes its topics, and those that an engine made for it.
pub struct Job<'a> {
    /// Part of the name of each topic, group and transaction.
    pub name: String,
    pub workload: Workload,
    pub broker: &'a Broker,
    keys: u64,
    framing: Vec<u8>,
    registry: Option<SideProcess>,
    scratch: TempDir,
}

impl<'a> Job<'a> {
    pub fn create(options: &Options, broker: &'a Broker, workload: Workload, engine: Engine) -> Result<Job<'a>> {
        let name = format!("bench{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros());
        let (keys, scratch) = (options.keys, tempfile::tempdir()?);
        let mut job = Job { name, workload, broker, keys, framing: Vec::new(), registry: None, scratch };
        workload.sources.iter().try_for_each(|&source| broker.create_topic(&job.topic(source)))?;
        job.outputs().iter().try_for_each(|topic| broker.create_topic(topic))?;
        if let Some(schema) = workload.sources[0].schema(workload.format).filter(|_| engine.uses_schema_ids()) {
            let registry = SideProcess::registry(&options.freshet, job.scratch())?;
            let url = format!("{}/subjects/{}-value/versions", registry.url, job.topic(workload.sources[0]));
            let request = reqwest::blocking::Client::builder().no_proxy().build()?.post(url);
            let reply: Value =
                request.json(&json!({"schema": schema, "schemaType": workload.format.name()})).send()?.json()?;
            let id = reply["id"].as_u64().ok_or_else(|| format!("the registry answered {reply}"))?;
            (job.framing, job.registry) = (encoding::framing(id as u32), Some(registry));
        }
        Ok(job)
    }

    pub fn topic(&self, source: Source) -> String {
        format!("{}-{}", self.name, source.name())
    }

    pub fn output(&self) -> String {
        format!("{}-results", self.name)
    }

    /// Several are numbered, from 0.
    pub fn outputs(&self) -> Vec<String> {
        match self.workload.outputs.len() {
            1 => vec![self.output()],
            count => (0..count).map(|number| format!("{}{number}", self.output())).collect(),
        }
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn registry_url(&self) -> Option<&str> {
        self.registry.as_ref().map(|registry| registry.url.as_str())
    }

    pub fn send_tables(&self, producer: &BaseProducer, events: Range<u64>) -> Result<u64> {
        self.send(producer, events, true)
    }

    /// Returns how many records the events were.
    pub fn send_streams(&self, producer: &BaseProducer, events: Range<u64>) -> Result<u64> {
        self.send(producer, events, false)
    }

    fn send(&self, producer: &BaseProducer, events: Range<u64>, of_tables: bool) -> Result<u64> {
        let mut sent = 0;
        for &source in self.workload.sources.iter().filter(|source| source.is_table() == of_tables) {
            let topic = self.topic(source);
            self.for_each_record(source, events.clone(), |key, value, time| {
                sent += 1;
                broker::send(producer, BaseRecord::to(&topic).key(key).payload(value).timestamp(time))
            })?;
        }
        Ok(sent)
    }

    /// Passes `visit` the key, value and timestamp of the records that `source` has among `events`.
    pub fn for_each_record(
        &self,
        source: Source,
        events: Range<u64>,
        mut visit: impl FnMut(&[u8], &[u8], i64) -> Result<()>,
    ) -> Result<()> {
        let (mut value, names) = (Vec::new(), Vec::from_iter(source.names_and_types().map(|(name, _)| name)));
        for (event, record) in events.filter_map(|event| Some((event, source.record(event, self.keys)?))) {
            value.clone_from(&self.framing);
            match self.workload.format {
                Format::Json => encoding::json(names.iter().copied(), &record.value, &mut value),
                Format::Avro => encoding::avro(&record.value, &mut value),
                Format::Protobuf => encoding::protobuf(&record.value, &mut value),
            }
            let time = if source.is_table() { FIRST_TIME - 1 } else { time_of(event) };
            visit(&record.key, &value, time as i64)?;
        }
        Ok(())
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.broker.delete_topics_containing(&self.name) {
            eprintln!("warning: the topics of {} remain: {error}", self.name);
        }
    }
}
