//! `pgbench -M prepared` with a pull by key, on Freshet and on a real PostgreSQL that has the same table.
//!
//! The rounds alternate. Only Freshet's table is being updated, and only during Freshet's rounds, so that PostgreSQL has
//! the machine to itself.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::{PATIENCE, Server};

use crate::Options;
use crate::pulls::{fill_table, update};

const CLIENTS: &str = "32";
const ROUNDS: usize = 5;
const ROUND_SECONDS: &str = "4";
const PASSWORD: &str = "bench";
const POLL: Duration = Duration::from_millis(100);

/// Dropping it stops it.
struct Postgres(Child);

pub async fn measure(options: &Options) -> Result<()> {
    let (scratch, keys, [own_port, peer_port]) = (tempfile::tempdir()?, options.keys, free_ports()?);
    let listener = [format!("freshet.postgres.listener=127.0.0.1:{own_port}")];
    let server = Server::start(&options.freshet, options.broker.as_deref(), &listener).await?;
    let table = "CREATE TABLE users AS SELECT seq AS id, COUNT(*) AS visits, LATEST_BY_OFFSET(page) AS page FROM events GROUP BY seq;";
    fill_table(&server, table, keys).await?;

    let peer_data = tempfile::tempdir()?;
    let _postgres = Postgres::start(peer_data.path(), peer_port)?;
    let rows = format!("SELECT n, 1, '/catalog/' || lpad(n::text, 64, '0') FROM generate_series(0, {keys} - 1) n");
    for sql in [
        "CREATE TABLE users (id bigint PRIMARY KEY, visits bigint, page text)",
        &format!("INSERT INTO users {rows}"),
        "VACUUM ANALYZE users",
    ] {
        output(client("psql", peer_port).args(["-X", "-c", sql]))?;
    }
    // `\gset` fails unless there is exactly one row.
    let script = scratch.path().join("pull.sql");
    std::fs::write(&script, format!("\\set key random(0, {keys} - 1)\nSELECT * FROM users WHERE id = :key \\gset\n"))?;

    let (mut ratios, mut updating) = (Vec::new(), Duration::ZERO);
    for _ in 0..ROUNDS {
        let (peer, began) = (rate(peer_port, &script).await?, Instant::now());
        let own = tokio::select! {
            own = rate(own_port, &script) => own?,
            Err(error) = update(&server, keys) => return Err(error),
        };
        updating += began.elapsed();
        wait_until_quiet(&server).await?;
        println!("  {peer:.0} pulls a second on PostgreSQL, and {own:.0} on Freshet: {:.2}", own / peer);
        ratios.push(own / peer);
    }
    ratios.sort_by(f64::total_cmp);
    let updates = (server.records_written().await? - keys) as f64 / updating.as_secs_f64();
    println!(
        "pgbench reaches {:.2} of PostgreSQL's rate (median), on {keys} keys with {updates:.0} updates a second",
        ratios[ratios.len() / 2]
    );
    Ok(())
}

async fn wait_until_quiet(server: &Server) -> Result<()> {
    let mut before = None;
    while before.replace(server.records_written().await?) != before {
        tokio::time::sleep(5 * POLL).await;
    }
    Ok(())
}

/// Pulls a second.
async fn rate(port: u16, script: &Path) -> Result<f64> {
    let mut pgbench = client("pgbench", port);
    pgbench.args(["-n", "-M", "prepared", "-c", CLIENTS, "-T", ROUND_SECONDS, "-f"]).arg(script);
    let report = tokio::task::spawn_blocking(move || output(&mut pgbench).map_err(|error| error.to_string())).await??;
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    Ok(rate.ok_or_else(|| format!("pgbench gave no rate: {report}"))?)
}

fn client(program: &str, port: u16) -> Command {
    let mut command = Command::new(program);
    command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "postgres"), ("PGPASSWORD", PASSWORD), ("PGSSLMODE", "disable")]);
    command.env("PGPORT", port.to_string());
    command
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}, which PostgreSQL brings: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

fn free_ports() -> Result<[u16; 2]> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port()])
}

impl Postgres {
    fn start(data: &Path, port: u16) -> Result<Postgres> {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres.sh"));
        // The default of 128 MB would not hold the table.
        command.env("PGPASSWORD", PASSWORD).arg(data).arg(port.to_string()).args(["-c", "shared_buffers=1GB"]);
        let (mut postgres, began) = (Postgres(command.stderr(Stdio::null()).spawn()?), Instant::now());
        while let Err(error) = output(client("psql", port).args(["-X", "-c", ""])) {
            if postgres.0.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                return Err(format!("scripts/postgres.sh did not start PostgreSQL: {error}").into());
            }
            std::thread::sleep(POLL);
        }
        Ok(postgres)
    }
}

impl Drop for Postgres {
    /// SIGKILL would leave its other processes behind.
    fn drop(&mut self) {
        // It may have ended already.
        let _ = Command::new("sh").args(["-c", &format!("kill -QUIT {}", self.0.id())]).status();
        let _ = self.0.wait();
    }
}
