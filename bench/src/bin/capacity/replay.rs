//! Memory and state on disk while 30 days are replayed through a repartition into minute windows, from skewed partitions.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::{PATIENCE, Server};

use crate::memory::bytes_under;

const MINUTES: u64 = 30 * 24 * 60;
const SITES: u64 = 50;
/// With Java's partitioner, one for each of four partitions. The first has a hundred times the rows of each other.
const KEYS: [&str; 4] = ["a", "d", "c", "f"];
const BUSY: u64 = 100;
const PARTS: usize = 10;

pub async fn measure(freshet: &Path, broker: &str, rows_a_minute: u64) -> Result<()> {
    let server = Server::start(freshet, Some(broker), &["auto.offset.reset=earliest".to_owned()]).await?;
    let topic = format!("{}visits", server.topic);
    let declare = format!(
        "CREATE STREAM visits (id STRING KEY, site INT, at BIGINT)
         WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');"
    );
    server.ksql(&declare).await?;
    let (rows, mut lines) = (MINUTES * rows_a_minute, String::new());
    let start = std::time::UNIX_EPOCH.elapsed()?.as_millis() as u64 - MINUTES * 60_000;
    for number in 0..rows {
        let key = KEYS[(number % (BUSY + 3)).saturating_sub(BUSY - 1) as usize];
        writeln!(lines, r#"{key}|{{"site":{},"at":{}}}"#, number % SITES, start + number * 60_000 / rows_a_minute)?;
        if lines.len() > 1 << 20 || number + 1 == rows {
            server.produce_lines_to(&topic, std::mem::take(&mut lines)).await?;
        }
    }
    let query = "CREATE TABLE minutes AS SELECT site, COUNT(*) AS n FROM visits
                 WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY site;";
    server.ksql(query).await?;

    // Each row writes one result, so a row that is dropped as late keeps it from ending.
    let (mut most_on_disk, began) = ([0; PARTS], Instant::now());
    while let written = server.records_written().await?
        && written < rows
    {
        if began.elapsed() > PATIENCE {
            return Err(format!("only {written} of {rows} rows were counted").into());
        }
        let most = &mut most_on_disk[(written * PARTS as u64 / rows) as usize];
        *most = (bytes_under(&server.data.path().join("state"))? >> 20).max(*most);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let (seconds, peak) = (began.elapsed().as_secs(), server.peak_mib()?);
    println!("{rows} rows took {seconds} s and {peak} MiB. The most on disk in each tenth was {most_on_disk:?} MiB");
    Ok(())
}
