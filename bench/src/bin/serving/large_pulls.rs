//! A persistent query's rate on a backlog, alone and beside large pull queries that never let up.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Instant;

use freshet_bench::Result;
use freshet_bench::server::Server;
use futures_util::future::try_join_all;

use crate::Options;
use crate::pulls::fill_table;

const ROUNDS: usize = 3;
const CLIENTS: usize = 8;
/// The stream has so many records for each key.
const PASSES: u64 = 4;
const LOADED_AT_ONCE: u64 = 50_000;
const PULLS: [(&str, &str); 3] = [
    ("aggregates of a table", "SELECT COUNT(DISTINCT page) FROM users;"),
    ("aggregates of a stream", "SELECT MAX(page) FROM events;"),
    ("filters of a stream", "SELECT id FROM events WHERE seq = 0;"),
];

pub async fn measure(options: &Options) -> Result<()> {
    let (server, keys) = (options.start_server().await?, options.keys);
    fill_table(
        &server,
        "CREATE TABLE users AS SELECT id, LATEST_BY_OFFSET(page) AS page FROM events GROUP BY id;",
        keys,
    )
    .await?;
    for first in (keys..PASSES * keys).step_by(LOADED_AT_ONCE as usize) {
        server.produce((first..(PASSES * keys).min(first + LOADED_AT_ONCE)).map(|number| number % keys)).await?;
    }
    server.wait_until_written(PASSES * keys).await?;

    for (name, pull) in PULLS {
        let (mut ratios, answered) = (Vec::new(), Cell::new(0));
        for _ in 0..ROUNDS {
            let alone = rate(&server, PASSES * keys).await?;
            let beside = tokio::select! {
                beside = rate(&server, PASSES * keys) => beside?,
                Err(error) = try_join_all((0..CLIENTS).map(|_| keep_pulling(&server, pull, &answered))) => return Err(error),
            };
            println!("  {alone:.0} records a second alone, and {beside:.0} beside {CLIENTS} {name}");
            ratios.push(beside / alone);
        }
        ratios.sort_by(f64::total_cmp);
        let (median, least, answered) = (ratios[ROUNDS / 2], ratios[0], answered.get());
        println!(
            "Beside {name}, a query keeps {median:.2} of its rate, and at least {least:.2}; {answered} pulls ended"
        );
    }
    Ok(())
}

/// Of a new query that writes a record for each that it reads.
async fn rate(server: &Server, records: u64) -> Result<f64> {
    let (before, began) = (server.records_written().await?, Instant::now());
    server.ksql("CREATE STREAM copied WITH (START_AT='earliest') AS SELECT * FROM events WHERE seq >= 0;").await?;
    server.wait_until_written(before + records).await?;
    let seconds = began.elapsed().as_secs_f64();
    server.ksql("DROP STREAM copied DELETE TOPIC;").await?;
    Ok(records as f64 / seconds)
}

async fn keep_pulling(server: &Server, pull: &str, answered: &Cell<u64>) -> Result<Infallible> {
    loop {
        let reply = server.query(pull).await?.text().await?;
        if !reply.ends_with("]\n") {
            return Err(format!("a pull gave no row: {reply}").into());
        }
        answered.set(answered.get() + 1);
    }
}
