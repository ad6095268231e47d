//! How each engine is started on a job, with the same guarantee, commit interval and threads.

use std::process::Command;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::encoding::Format;
use crate::input::Source;
use crate::job::Job;
use crate::workload::{WASM_FILTER, Workload};
use crate::{Options, Result};

/// What each engine may use to coalesce a table's updates within a commit.
const COALESCING_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Freshet,
    KafkaStreams,
    Flink,
    CopyLoop,
    /// Freshet's formats, operators and state, with no log and no runtime.
    InMemory,
    /// The same on as many threads as Freshet has workers.
    InMemoryParallel,
}

impl Engine {
    pub const PEERS: [Engine; 2] = [Engine::KafkaStreams, Engine::Flink];

    pub fn name(self) -> &'static str {
        match self {
            Engine::Freshet => "freshet",
            Engine::KafkaStreams => "kafka-streams",
            Engine::Flink => "flink",
            Engine::CopyLoop => "copy-loop",
            Engine::InMemory => "in-memory",
            Engine::InMemoryParallel => "in-memory-parallel",
        }
    }

    pub fn runs(self, workload: &Workload) -> bool {
        match self {
            Engine::Freshet => true,
            Engine::KafkaStreams | Engine::Flink => workload.peers.contains(&self),
            // The others need a registry or a module.
            Engine::InMemory | Engine::InMemoryParallel => workload.has_peers() && workload.format == Format::Json,
            Engine::CopyLoop => workload.is_stateless || !workload.has_peers(),
        }
    }

    pub fn is_in_memory(self) -> bool {
        matches!(self, Engine::InMemory | Engine::InMemoryParallel)
    }

    /// Flink's format for Avro with ids needs Confluent's client, so it is given bare Avro.
    pub fn uses_schema_ids(self) -> bool {
        self != Engine::Flink
    }

    pub fn command(self, options: &Options, job: &Job) -> Result<Command> {
        match self {
            Engine::Freshet => freshet(options, job),
            Engine::KafkaStreams => kafka_streams(options, job),
            Engine::Flink => flink(options, job),
            Engine::CopyLoop => {
                let mut command = Command::new(std::env::current_exe()?);
                command.args(["copy-loop", &options.broker, &job.topic(job.workload.sources[0]), &job.output()]);
                command.args([options.commit_interval_ms.to_string(), options.threads.to_string()]);
                Ok(command)
            }
            Engine::InMemory | Engine::InMemoryParallel => unreachable!("it runs in this process"),
        }
    }
}

fn query_text(engine: Engine, workload: &Workload) -> Result<String> {
    let path = format!("{}/queries/{}/{}.sql", env!("CARGO_MANIFEST_DIR"), engine.name(), workload.query);
    Ok(std::fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?)
}

/// The statements that declare the job's sources, and start its queries.
pub fn freshet_statements(job: &Job) -> Result<String> {
    let mut script = String::new();
    for &source in job.workload.sources {
        let (kind, key) = if source.is_table() { ("TABLE", "PRIMARY KEY") } else { ("STREAM", "KEY") };
        let (name, topic, format) = (source.name(), job.topic(source), job.workload.format.name());
        let columns = format!("{} {key}, {}", source.key(), source.columns());
        script += &format!("CREATE {kind} {name} ({columns}) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='{format}');\n");
    }
    let queries = query_text(Engine::Freshet, &job.workload)?.replace("${output}", &job.output());
    // A query with a `${number}` stands for one to each output.
    let copies = if queries.contains("${number}") { job.workload.outputs.len() } else { 1 };
    script.extend((0..copies).map(|number| queries.replace("${number}", &number.to_string())));
    Ok(script)
}

fn freshet(options: &Options, job: &Job) -> Result<Command> {
    if job.workload.name == WASM_FILTER {
        let module = options.module.as_ref().ok_or("this workload needs --module")?;
        std::fs::copy(module, job.scratch().join("distance.wasm"))?;
    }
    let file = job.scratch().join("queries.sql");
    std::fs::write(&file, format!("SET 'auto.offset.reset' = 'earliest';\n{}", freshet_statements(job)?))?;

    let mut settings = vec![
        format!("bootstrap.servers={}", options.broker),
        format!("ksql.service.id={}", job.name),
        format!("ksql.extension.dir={}", job.scratch().display()),
        format!("ksql.streams.num.stream.threads={}", options.threads),
        format!("ksql.streams.commit.interval.ms={}", options.commit_interval_ms),
    ];
    settings.extend(job.registry_url().map(|url| format!("ksql.schema.registry.url={url}")));
    settings
        .extend(job.workload.has_peers().then(|| format!("ksql.streams.cache.max.bytes.buffering={COALESCING_BYTES}")));
    let mut command = Command::new(&options.freshet);
    command.env("FRESHET_LOG", "warn").args(["server", "--listen", "127.0.0.1:0", "--data-dir"]).arg(job.scratch());
    command.arg("--queries-file").arg(file);
    command.args(settings.iter().chain(&options.settings).map(|setting| format!("--set={setting}")));
    Ok(command)
}

fn java(options: &Options, job: &Job, engine: Engine, class: &str) -> Result<Command> {
    let built = options.peers.as_ref().ok_or("this engine needs --peers")?.join(engine.name());
    let jars = std::fs::read_to_string(built.join("classpath"))
        .map_err(|error| format!("{} is not built; run scripts/peers.sh build: {error}", built.display()))?;
    let mut command = Command::new("java");
    command.args(options.java_options.split_whitespace()).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error");
    command.arg(format!("-Djava.io.tmpdir={}", job.scratch().display()));
    command.args(["-cp", &format!("{}:{jars}", built.join("classes").display()), class]);
    Ok(command)
}

fn kafka_streams(options: &Options, job: &Job) -> Result<Command> {
    let mut command = java(options, job, Engine::KafkaStreams, "freshet.bench.StreamsJob")?;
    command.args([job.workload.query, job.workload.format.name()]).args([
        format!("application.id={}", job.name),
        format!("bootstrap.servers={}", options.broker),
        // Each further thread of each application would only add a transaction to every commit.
        format!("num.stream.threads={}", options.threads.div_ceil(job.workload.outputs.len() as u32)),
        format!("commit.interval.ms={}", options.commit_interval_ms),
        format!("statestore.cache.max.bytes={COALESCING_BYTES}"),
    ]);
    Ok(command)
}

fn flink(options: &Options, job: &Job) -> Result<Command> {
    let interval = format!("{} ms", options.commit_interval_ms);
    let (broker, format) = (&options.broker, job.workload.format.name().to_lowercase());
    let topic =
        |name| format!("'topic' = '{name}', 'properties.bootstrap.servers' = '{broker}', 'value.format' = '{format}'");
    let mut script = String::new();
    for &source in job.workload.sources {
        script += &flink_source(source, &topic(job.topic(source)));
    }
    let sink = format!(
        "{}, 'sink.delivery-guarantee' = 'exactly-once', \
         'sink.transactional-id-prefix' = '{}', 'sink.transaction-naming-strategy' = 'POOLING', \
         'properties.transaction.timeout.ms' = '600000', \
         'properties.linger.ms' = '250', 'properties.batch.size' = '262144'",
        topic(job.output()),
        job.name
    );
    let table = format!(
        "'connector' = 'upsert-kafka', 'sink.buffer-flush.max-rows' = '100000', \
         'sink.buffer-flush.interval' = '{interval}', {sink}"
    );
    let query = query_text(Engine::Flink, &job.workload)?;
    script += &query.replace("${stream}", &format!("'connector' = 'kafka', {sink}")).replace("${table}", &table);
    let file = job.scratch().join("job.sql");
    std::fs::write(&file, script)?;

    let mut command = java(options, job, Engine::Flink, "freshet.bench.FlinkJob")?;
    command.arg(file).args([
        format!("parallelism.default={}", options.threads),
        format!("execution.checkpointing.interval={interval}"),
        format!("execution.checkpointing.dir=file://{}/checkpoints", job.scratch().display()),
        format!("table.exec.mini-batch.allow-latency={interval}"),
    ]);
    Ok(command)
}

fn flink_source(source: Source, topic: &str) -> String {
    let key_name = source.key().split(' ').next().unwrap_or_default();
    let (constraint, connector) = match source {
        // A table that never changes must not hold the join's watermark back.
        Source::Bidders => {
            (", PRIMARY KEY (id) NOT ENFORCED", "'upsert-kafka', 'scan.watermark.idle-timeout' = '2 s'".to_owned())
        }
        _ => ("", format!("'kafka', 'scan.startup.mode' = 'earliest-offset', 'key.fields' = '{key_name}'")),
    };
    format!(
        "CREATE TABLE {} ({}, {}, rowtime TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', \
           WATERMARK FOR rowtime AS rowtime - INTERVAL '0.002' SECOND{constraint}) \
         WITH ('connector' = {connector}, {topic}, 'key.format' = 'raw', \
           'value.fields-include' = 'EXCEPT_KEY', 'properties.isolation.level' = 'read_committed');\n",
        source.name(),
        source.key(),
        source.columns()
    )
}
