//! Peak memory while a table grows to ten times the limit, and is then updated all over.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::{PATIENCE, Server};
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const TIMES_THE_LIMIT: u64 = 10;
/// Random, so that compression cannot shrink the state.
const PAGE_BYTES: u64 = 200;
/// Small, since the requests pass through the measured server.
const LOADED_AT_ONCE: usize = 2000;

pub async fn measure(freshet: &Path, broker: &str, limit_mib: u64) -> Result<()> {
    let limit = limit_mib << 20;
    let settings = [format!("freshet.memory.limit={limit}"), "auto.offset.reset=earliest".to_owned()];
    let server = Server::start(freshet, Some(broker), &settings).await?;
    let (keys, mut random) = (TIMES_THE_LIMIT * limit / PAGE_BYTES, SmallRng::seed_from_u64(0));
    let (records, mut lines, mut last_page) = (keys + keys / 10, String::new(), (0, String::new()));
    for number in 0..records {
        let key = if number < keys { number } else { random.random_range(0..keys) };
        last_page = (key, Alphanumeric.sample_string(&mut random, PAGE_BYTES as usize));
        writeln!(lines, r#"user{key}|{{"seq":{number},"page":"{}"}}"#, last_page.1)?;
        if (number + 1).is_multiple_of(LOADED_AT_ONCE as u64) || number + 1 == records {
            server.produce_lines(std::mem::take(&mut lines)).await?;
        }
    }
    let before = server.peak_mib()?;
    server.ksql("CREATE TABLE users AS SELECT id, LATEST_BY_OFFSET(page) AS page FROM events GROUP BY id;").await?;
    server.wait_until_written(records).await?;

    // The counter runs ahead of the commit that makes the last rows visible.
    let (pull, began) = (format!("SELECT page FROM users WHERE id = 'user{}';", last_page.0), Instant::now());
    while !server.query(&pull).await?.text().await?.contains(&last_page.1) {
        if began.elapsed() > PATIENCE {
            return Err("the table lacks its last update".into());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let (peak, on_disk) = (server.peak_mib()?, bytes_under(&server.data.path().join("state"))? >> 20);
    println!(
        "{keys} keys, with {on_disk} MiB on disk, ran in {peak} MiB: {:.2} times the limit of {limit_mib} MiB. \
         Before the query the peak was {before} MiB",
        peak as f64 / limit_mib as f64
    );
    Ok(())
}

pub fn bytes_under(path: &Path) -> Result<u64> {
    if path.is_dir() {
        return std::fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum();
    }
    // A compaction may have just deleted it.
    Ok(path.metadata().map_or(0, |file| file.len()))
}
