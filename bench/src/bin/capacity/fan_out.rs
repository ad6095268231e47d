//! Peak memory while one record, or a few, bring about millions of results.

use std::path::Path;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use freshet_bench::Result;
use freshet_bench::server::{PATIENCE, Server};

/// Small, since the requests pass through the measured server.
const LOADED_AT_ONCE: usize = 5000;
const DAY: u64 = 86_400_000;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Case {
    /// One row closes a daily window of 5 million keys
    Close,
    /// 500 rows, each in 86,400 hopping windows
    Hopping,
    /// 1,000 rows, each joined to 20,000 under one key
    Join,
    /// One update of a table's row that 5 million rows refer to
    ForeignKey,
}

struct Run {
    server: Server,
    /// The start of today, so that no record expires.
    today: u64,
}

pub async fn measure(freshet: &Path, broker: Option<&str>, case: Case, shrink: u64) -> Result<()> {
    let server = Server::start(freshet, broker, &["auto.offset.reset=earliest".to_owned()]).await?;
    let run = Run { server, today: std::time::UNIX_EPOCH.elapsed()?.as_millis() as u64 / DAY * DAY };
    let (many, yesterday) = (5_000_000 / shrink, run.today - DAY);
    let expected = match case {
        Case::Close => {
            run.declare("STREAM", "one", "").await?;
            run.create("TABLE", "SELECT id, SUM(n) AS n FROM one WINDOW TUMBLING (SIZE 1 DAY, GRACE PERIOD 0 SECONDS) GROUP BY id EMIT FINAL").await?;
            run.load("one", (0..many).map(|n| (n, n, yesterday))).await?;
            run.server.wait_until_counted("records-read", many).await?;
            Expected { before: 0, records: many, sum: many * (many - 1) / 2 }
        }
        Case::Hopping => {
            run.declare("STREAM", "one", "").await?;
            run.create(
                "TABLE",
                "SELECT id, COUNT(*) AS n FROM one WINDOW HOPPING (SIZE 1 DAY, ADVANCE BY 1 SECOND) GROUP BY id",
            )
            .await?;
            let rows = 500u64.div_ceil(shrink);
            Expected { before: 0, records: rows * 86_400, sum: rows * (rows + 1) / 2 * 86_400 }
        }
        Case::Join => {
            run.declare("STREAM", "one", "").await?;
            run.declare("STREAM", "other", "").await?;
            run.create("STREAM", "SELECT a.id, b.n AS n FROM one a JOIN other b WITHIN 1 HOUR ON a.id = b.id").await?;
            run.load("other", (0..20_000).map(|n| (0, n, yesterday))).await?;
            run.server.wait_until_counted("records-read", 20_000).await?;
            let rows = 1_000u64.div_ceil(shrink);
            Expected { before: 0, records: rows * 20_000, sum: rows * 20_000 * 19_999 / 2 }
        }
        Case::ForeignKey => {
            run.declare("TABLE", "one", "PRIMARY").await?;
            run.declare("TABLE", "other", "PRIMARY").await?;
            run.load("one", [(7, 0, yesterday)].into_iter()).await?;
            run.create("TABLE", "SELECT b.id, a.n AS n FROM other b LEFT JOIN one a ON CAST(b.n AS STRING) = a.id")
                .await?;
            run.server.wait_until_counted("records-read", 1).await?;
            run.load("other", (0..many).map(|n| (n, 7, yesterday))).await?;
            run.server.wait_until_written(many).await?;
            Expected { before: many, records: many, sum: many }
        }
    };
    let (before, began) = (run.server.peak_mib()?, Instant::now());
    match case {
        Case::Close => run.load("one", [(0, 0, run.today)].into_iter()).await?,
        Case::Hopping => run.load("one", (0..expected.records / 86_400).map(|_| (0, 0, yesterday))).await?,
        Case::Join => run.load("one", (0..expected.records / 20_000).map(|_| (0, 0, yesterday))).await?,
        Case::ForeignKey => run.load("one", [(7, 1, yesterday)].into_iter()).await?,
    }
    run.server.wait_until_written(expected.before + expected.records).await?;
    let (peak, seconds) = (run.server.peak_mib()?, began.elapsed().as_secs_f64());
    run.check(&expected).await?;
    println!(
        "{case:?}: {} results, each once, in {seconds:.1} s. Peak memory rose from {before} to {peak} MiB",
        expected.records
    );
    Ok(())
}

/// What the result's topic must hold: `records` after the first `before`, whose `n` add up to `sum`.
struct Expected {
    before: u64,
    records: u64,
    sum: u64,
}

impl Run {
    async fn declare(&self, kind: &str, name: &str, primary: &str) -> Result<()> {
        let with =
            format!("KAFKA_TOPIC='{}{name}', VALUE_FORMAT='JSON', PARTITIONS=1, TIMESTAMP='t'", self.server.topic);
        self.server
            .ksql(&format!("CREATE {kind} {name} (id STRING {primary} KEY, n BIGINT, t BIGINT) WITH ({with});"))
            .await
            .map(drop)
    }

    /// The result's topic keeps every record, so that they can be counted.
    async fn create(&self, kind: &str, query: &str) -> Result<()> {
        let with = format!("KAFKA_TOPIC='{}result', VALUE_FORMAT='JSON'", self.server.topic);
        self.server.ksql(&format!("CREATE STREAM written (n BIGINT) WITH ({with}, PARTITIONS=1);")).await?;
        self.server.ksql(&format!("CREATE {kind} result WITH ({with}) AS {query};")).await.map(drop)
    }

    /// Each row is a key, `n` and a time.
    async fn load(&self, name: &str, rows: impl Iterator<Item = (u64, u64, u64)>) -> Result<()> {
        let mut lines = rows.map(|(id, n, time)| format!("{id}|{{\"n\":{n},\"t\":{time}}}\n")).peekable();
        while lines.peek().is_some() {
            self.server
                .produce_lines_to(
                    &format!("{}{name}", self.server.topic),
                    lines.by_ref().take(LOADED_AT_ONCE).collect(),
                )
                .await?;
        }
        Ok(())
    }

    async fn check(&self, expected: &Expected) -> Result<()> {
        let (wanted, began) = (format!("[{},{}]", expected.before + expected.records, expected.sum), Instant::now());
        loop {
            let found = self.server.query("SELECT COUNT(*), SUM(n) FROM written;").await?.text().await?;
            match found.lines().last() {
                Some(row) if row == wanted => return Ok(()),
                row if began.elapsed() > PATIENCE => {
                    return Err(format!("the count and sum are {row:?}, not {wanted}").into());
                }
                // A reader may not see the last commit yet.
                _ => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }
}
