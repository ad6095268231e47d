//! What it costs a running query when a fourth server joins three.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::{PATIENCE, Server};

use crate::probe::{BETWEEN_STEADY_ROWS, Latency, Probe};

const PARTITIONS: i32 = 24;
const MEASURED: Duration = Duration::from_secs(20);

pub async fn measure(freshet: &Path, broker: &str) -> Result<()> {
    let first = Server::start(freshet, Some(broker), &[]).await?;
    let _others = [first.launch_peer(freshet, broker)?, first.launch_peer(freshet, broker)?];
    let (input, output) = (format!("{}wide", first.topic), format!("{}COUNTS", first.topic));
    let statements = format!(
        "CREATE STREAM wide (id STRING KEY, seq INT) WITH (KAFKA_TOPIC='{input}', VALUE_FORMAT='JSON', PARTITIONS={PARTITIONS});
         CREATE TABLE counts AS SELECT id, COUNT(*) FROM wide GROUP BY id;"
    );
    first.ksql(&statements).await?;
    let owners_before = even_owners(&first, 3, PATIENCE).await?;
    let probe = Probe::new(broker, &input, &output, PARTITIONS, 1)?;
    let at_rest = probe.latencies(BETWEEN_STEADY_ROWS, MEASURED)?;

    let _fourth = first.launch_peer(freshet, broker)?;
    let joining = probe.latencies(BETWEEN_STEADY_ROWS, MEASURED)?;
    // With no patience, since a later move would not have been timed.
    let owners_after = even_owners(&first, 4, Duration::ZERO).await?;

    let has_moved = |partition: i32| owners_before[&i64::from(partition)] != owners_after[&i64::from(partition)];
    let (moved, stayed): (Vec<_>, Vec<_>) = joining.into_iter().partition(|row| has_moved(row.partition));
    let slowest = |rows: &[Latency]| rows.iter().map(|row| row.millis).fold(0.0, f64::max);
    println!(
        "{} of {PARTITIONS} tasks moved. The slowest row took {:.0} ms on those, {:.0} ms on the others, and {:.0} ms before the join",
        (0..PARTITIONS).filter(|&partition| has_moved(partition)).count(),
        slowest(&moved),
        slowest(&stayed),
        slowest(&at_rest),
    );
    Ok(())
}

/// The host of each partition, once `servers` have equal shares.
async fn even_owners(server: &Server, servers: usize, patience: Duration) -> Result<BTreeMap<i64, String>> {
    let began = Instant::now();
    loop {
        let (reply, mut owners) = (server.ksql("SHOW QUERIES EXTENDED;").await?, BTreeMap::new());
        for host in reply[0]["queryDescriptions"][0]["hosts"].as_array().into_iter().flatten() {
            let active = host["tasks"].as_array().into_iter().flatten().filter(|task| task["role"] == "ACTIVE");
            let partitions = Vec::from_iter(active.filter_map(|task| task["partition"].as_i64()));
            if partitions.len() * servers == PARTITIONS as usize {
                owners.extend(partitions.into_iter().map(|partition| (partition, host["host"].to_string())));
            }
        }
        if owners.len() == PARTITIONS as usize {
            return Ok(owners);
        }
        if began.elapsed() >= patience {
            return Err(format!("the tasks are not spread evenly over {servers} servers").into());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
