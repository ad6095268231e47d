//! Measures pull and push queries over HTTP, and pulls over the Postgres protocol. `docs/performance.md` gives the method.
//!
//! ```text
//! make bench-serving BENCH_FLAGS='--keys 100000 --only pulls'
//! ```

mod large_pulls;
mod postgres;
mod pulls;
mod pushes;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum, value_parser};
use freshet_bench::Result;
use freshet_bench::server::Server;

#[derive(Parser)]
struct Options {
    /// An optimized freshet executable
    #[arg(long)]
    freshet: PathBuf,
    /// Without one, the servers use their embedded log
    #[arg(long, env = "FRESHET_TEST_KAFKA")]
    broker: Option<String>,
    /// Run just one measurement
    #[arg(long)]
    only: Option<Measurement>,
    /// In the table that is pulled
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..))]
    keys: u64,
    /// Push queries that are open at once
    #[arg(long, default_value_t = 1000)]
    queries: usize,
}

impl Options {
    async fn start_server(&self) -> Result<Server> {
        Server::start(&self.freshet, self.broker.as_deref(), &[]).await
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measurement {
    Pulls,
    LargePulls,
    Postgres,
    Pushes,
    Stall,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = run(&Options::parse()).await;
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(options: &Options) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    println!("On {}:", if options.broker.is_some() { "Kafka" } else { "the embedded log" });
    for &measurement in Measurement::value_variants().iter().filter(|&&one| options.only.is_none_or(|only| only == one))
    {
        match measurement {
            Measurement::Pulls => pulls::measure(options).await?,
            Measurement::LargePulls => large_pulls::measure(options).await?,
            Measurement::Postgres => postgres::measure(options).await?,
            Measurement::Pushes => pushes::measure_many(options).await?,
            Measurement::Stall => pushes::measure_stall(options).await?,
        }
    }
    Ok(())
}
