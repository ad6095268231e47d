//! The time that a row takes through a chain of queries, and beside a query that is in trouble.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use clap::ValueEnum;
use freshet_bench::Result;
use freshet_bench::process::Process;
use freshet_bench::server::Server;

use crate::probe::{BETWEEN_STEADY_ROWS, Probe};
use crate::second_broker::SecondBroker;

/// Longer than the commit interval, so that each row finds the chain at rest.
const BETWEEN_SINGLE_ROWS: Duration = Duration::from_millis(330);
const CHAIN_ROUNDS: usize = 45;
const SETTLING: Duration = Duration::from_secs(15);
const MEASURED: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Trouble {
    /// The other query counts a large backlog
    Backlog,
    /// The other query waits for a schema registry that does not answer
    Registry,
    /// The other query writes a topic that has no leader
    Leader,
}

pub async fn chain(freshet: &Path, beside: Option<&Path>, broker: &str, linger_ms: u32) -> Result<()> {
    let mut chains = Vec::new();
    for (executable, queries) in [(freshet, 1), (freshet, 6)].into_iter().chain(beside.map(|other| (other, 1))) {
        let server = Server::start(executable, Some(broker), &[]).await?;
        chains.push((probe_chain(&server, broker, queries, linger_ms).await?, Vec::new(), server));
    }
    // In turns, since the broker gets faster as it warms up.
    for _ in 0..CHAIN_ROUNDS {
        for (probe, latencies, _) in &mut chains {
            std::thread::sleep(BETWEEN_SINGLE_ROWS);
            latencies.push(probe.percentile(50, BETWEEN_SINGLE_ROWS, BETWEEN_SINGLE_ROWS)?);
        }
    }
    let medians = Vec::from_iter(chains.iter_mut().map(|(_, latencies, _)| {
        latencies.sort_by(f64::total_cmp);
        latencies[latencies.len() / 2]
    }));
    let (one, six) = (medians[0], medians[1]);
    println!("A row took {one:.1} ms through one query, and {six:.1} ms through six: {:.1} times as long", six / one);
    if let Some(other) = medians.get(2) {
        println!("One query took {:.2} times the {other:.1} ms of the other executable", one / other);
    }
    Ok(())
}

pub async fn neighbour(freshet: &Path, broker: &str, trouble: Trouble, records: u64) -> Result<()> {
    let (schemas, address) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let mut command = Command::new(freshet);
    command.args(["registry", "--listen", &address.to_string(), "--data-dir"]).arg(schemas.path());
    let registry = Process::start(command)?;
    let settings = [format!("ksql.schema.registry.url=http://{address}"), "auto.offset.reset=earliest".into()];
    let server = Server::start(freshet, Some(broker), &settings).await?;
    let (probe, topic) = (probe_chain(&server, broker, 1, 1).await?, format!("{}other", server.topic));
    let mut second_broker = None;
    match trouble {
        Trouble::Backlog => {
            create_paused_count(&server, &topic, "JSON").await?;
            (0..records).try_for_each(|number| probe.send(&topic, number % 100_000, br#"{"n":1}"#))?;
        }
        Trouble::Registry => {
            create_paused_count(&server, &topic, "AVRO").await?;
            // Each names a schema that only the registry could know.
            (0..100).try_for_each(|number| probe.send(&topic, number, &[0, 0, 0, 1, 0, 0]))?;
        }
        Trouble::Leader => {
            second_broker = Some(SecondBroker::with_topic(broker, &topic).await?);
            server.ksql(&format!("CREATE STREAM other WITH (KAFKA_TOPIC='{topic}') AS SELECT * FROM events;")).await?;
        }
    }
    probe.flush()?;
    let alone = probe.percentile(99, BETWEEN_STEADY_ROWS, MEASURED)?;
    drop(second_broker);
    Command::new("kill").args(["-STOP", &registry.id().to_string()]).status()?;
    server.ksql("RESUME ALL;").await?;
    probe.percentile(99, BETWEEN_STEADY_ROWS, SETTLING)?;
    let beside = probe.percentile(99, BETWEEN_STEADY_ROWS, MEASURED)?;
    if server.records_read().await? >= records {
        return Err("the backlog was read too soon: give more --records".into());
    }
    println!(
        "{trouble:?}: the p99 was {alone:.0} ms alone, and {beside:.0} ms beside it: {:.2} times as much",
        beside / alone
    );
    Ok(())
}

async fn create_paused_count(server: &Server, topic: &str, format: &str) -> Result<()> {
    let statements = format!(
        "CREATE STREAM other (id STRING KEY, n INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='{format}', PARTITIONS=4);
         CREATE TABLE counts WITH (VALUE_FORMAT='JSON') AS SELECT id, SUM(n) FROM other GROUP BY id;
         PAUSE CTAS_COUNTS_1;"
    );
    server.ksql(&statements).await.map(drop)
}

async fn probe_chain(server: &Server, broker: &str, queries: usize, linger_ms: u32) -> Result<Probe> {
    let mut last = "events".to_owned();
    for name in (0..queries).map(|number| format!("LINK{number}")) {
        server.ksql(&format!("CREATE STREAM {name} AS SELECT * FROM {last} WHERE seq >= 0;")).await?;
        last = name;
    }
    Probe::new(broker, &server.topic, &format!("{}{last}", server.topic), 4, linger_ms)
}
