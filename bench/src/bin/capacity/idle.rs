//! Memory, threads, idle CPU and restart of many persistent queries, each of which has done some work.

use std::path::Path;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::Server;

const RECORDS: u64 = 10_000;
/// Time for the last commits to end, and for the readers to hand their idle partitions over.
const REST: Duration = Duration::from_secs(30);

pub async fn measure(freshet: &Path, broker: &str, queries: u64, seconds: u64) -> Result<()> {
    let mut server = Server::start(freshet, Some(broker), &["auto.offset.reset=earliest".to_owned()]).await?;
    for number in 0..queries {
        // Each writes one record for each that it reads. The last kind repartitions.
        let query = match number % 4 {
            0 | 1 => format!("CREATE STREAM q{number} AS SELECT * FROM events WHERE seq >= -{number};"),
            2 => format!("CREATE TABLE q{number} AS SELECT id, COUNT(*) AS visits FROM events GROUP BY id;"),
            _ => format!("CREATE TABLE q{number} AS SELECT page, COUNT(*) AS visits FROM events GROUP BY page;"),
        };
        server.ksql(&query).await?;
    }
    server.produce(0..RECORDS).await?;
    server.wait_until_written(queries * RECORDS).await?;
    tokio::time::sleep(REST).await;

    let (began, cpu_before) = (Instant::now(), server.process.cpu_seconds()?);
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    let share = (server.process.cpu_seconds()? - cpu_before) / began.elapsed().as_secs_f64();

    // A query that had stopped would have looked cheap.
    let written = server.records_written().await?;
    server.produce(0..1).await?;
    server.wait_until_written(written + queries).await?;
    let (memory, threads, percent) = (server.peak_mib()?, server.process.threads()?, share * 100.0);
    println!(
        "{queries} persistent queries ran in {memory} MiB and {threads} threads, and used {percent:.1}% of a core when idle"
    );

    let began = Instant::now();
    server.kill_and_restart().await?;
    server.produce(0..1).await?;
    server.wait_until_written(queries).await?;
    println!("After a SIGKILL, all had written again in {:.1} s", began.elapsed().as_secs_f64());
    Ok(())
}
