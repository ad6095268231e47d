//! What many queries, and many partitions, cost beside one query or a few partitions.

use std::path::Path;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::Server;

const FILTERS: u64 = 50;
const LOADED_AT_ONCE: u64 = 50_000;
const TRICKLE_INTERVAL: Duration = Duration::from_millis(100);
const TRICKLE_ROWS: u64 = 10;
const WARM_UP: Duration = Duration::from_secs(10);

pub async fn filters(freshet: &Path, broker: &str, records: u64) -> Result<()> {
    let (one, many) = (filter(freshet, broker, 1, records).await?, filter(freshet, broker, FILTERS, records).await?);
    println!("{FILTERS} filters used {many:.2} s of CPU, and one copy {one:.2} s: {:.1} times as much", many / one);
    Ok(())
}

/// The queries together keep each row once. They are paused while the rows are loaded through the server.
async fn filter(freshet: &Path, broker: &str, queries: u64, records: u64) -> Result<f64> {
    let server = Server::start(freshet, Some(broker), &[]).await?;
    for number in 0..queries {
        server
            .ksql(&format!("CREATE STREAM q{number} AS SELECT * FROM events WHERE seq % {queries} = {number};"))
            .await?;
    }
    server.produce(0..queries).await?;
    server.wait_until_written(queries).await?;
    server.ksql("PAUSE ALL;").await?;
    for first in (0..records).step_by(LOADED_AT_ONCE as usize) {
        server.produce(first..records.min(first + LOADED_AT_ONCE)).await?;
    }
    let before = server.process.cpu_seconds()?;
    server.ksql("RESUME ALL;").await?;
    server.wait_until_written(queries + records).await?;
    Ok(server.process.cpu_seconds()? - before)
}

pub async fn partitions(freshet: &Path, broker: &str, duration: Duration) -> Result<()> {
    let (few, many) = (trickle(freshet, broker, 12, duration).await?, trickle(freshet, broker, 120, duration).await?);
    println!("120 partitions used {many:.2} s of CPU, and 12 used {few:.2} s: {:.1} times as much", many / few);
    Ok(())
}

async fn trickle(freshet: &Path, broker: &str, partitions: u32, duration: Duration) -> Result<f64> {
    let server = Server::start(freshet, Some(broker), &[]).await?;
    let topic = format!("{}views", server.topic);
    let script = format!(
        "CREATE STREAM views (id STRING KEY, page INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS={partitions});
         CREATE TABLE counts AS SELECT page, COUNT(*) FROM views WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY page;"
    );
    server.ksql(&script).await?;
    let (mut ticks, mut sent, mut used) = (tokio::time::interval(TRICKLE_INTERVAL), 0, 0.0);
    for period in [WARM_UP, duration] {
        let (began, before) = (Instant::now(), server.process.cpu_seconds()?);
        while began.elapsed() < period {
            ticks.tick().await;
            let lines =
                (sent..sent + TRICKLE_ROWS).map(|number| format!("user{number}|{{\"page\":{}}}\n", number % 1000));
            server.produce_lines_to(&topic, lines.collect()).await?;
            sent += TRICKLE_ROWS;
        }
        used = server.process.cpu_seconds()? - before;
    }
    server.wait_until_written(sent).await?;
    Ok(used)
}
