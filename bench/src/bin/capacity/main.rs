//! Measures how Freshet scales with workers, state, queries and servers. `docs/performance.md` gives the method.
//!
//! ```text
//! scripts/bench.sh capacity workers --records 1000000
//! ```

mod fan_out;
mod idle;
mod latency;
mod memory;
mod probe;
mod replay;
mod scale_out;
mod second_broker;
mod sharing;
mod workers;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand, value_parser};

#[derive(Parser)]
struct Options {
    /// An optimized freshet executable
    #[arg(long)]
    freshet: PathBuf,
    #[command(subcommand)]
    measurement: Measurement,
}

#[derive(Subcommand)]
enum Measurement {
    /// Two workers against one, on the embedded log
    Workers {
        #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(1..))]
        records: u64,
        #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
        runs: u32,
    },
    /// Peak memory with state ten times freshet.memory.limit, on Kafka
    Memory {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        #[arg(long, default_value_t = 256, value_parser = value_parser!(u64).range(8..=65_536))]
        limit_mib: u64,
    },
    /// Peak memory while a few records bring about millions of results, on Kafka if a broker is named
    FanOut {
        case: fan_out::Case,
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: Option<String>,
        /// Divides the size of the case
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..=1_000_000))]
        shrink: u64,
    },
    /// The CPU of 50 filters of one topic against that of one copy, on Kafka
    Filters {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        #[arg(long, default_value_t = 3_000_000)]
        records: u64,
    },
    /// The CPU of a trickle through a regrouping window, on 120 partitions against 12, on Kafka
    Partitions {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        #[arg(long, default_value_t = 30, value_parser = value_parser!(u64).range(1..))]
        seconds: u64,
    },
    /// A row's time through six chained queries against its time through one, on Kafka
    Chain {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        /// Of the producer of the rows. The default is that of Kafka's own clients
        #[arg(long, default_value_t = 5)]
        linger_ms: u32,
        /// Another build of freshet, whose one query takes turns with these
        #[arg(long)]
        beside: Option<PathBuf>,
    },
    /// A query's p99 latency beside a query in trouble against its p99 alone, on Kafka
    Neighbour {
        trouble: latency::Trouble,
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        /// Of the backlog
        #[arg(long, default_value_t = 50_000_000)]
        records: u64,
    },
    /// The tasks that move when a fourth server joins three, and the latency of the others meanwhile, on Kafka
    ScaleOut {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
    },
    /// Memory and disk while 30 days are replayed from skewed partitions into minute windows, on Kafka
    Replay {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        #[arg(long, default_value_t = 300, value_parser = value_parser!(u64).range(1..=60_000))]
        rows_a_minute: u64,
    },
    /// Memory, threads, idle CPU and restart of many persistent queries, on Kafka
    Idle {
        #[arg(long, env = "FRESHET_TEST_KAFKA")]
        broker: String,
        #[arg(long, default_value_t = 2000, value_parser = value_parser!(u64).range(1..))]
        queries: u64,
        #[arg(long, default_value_t = 60, value_parser = value_parser!(u64).range(1..))]
        seconds: u64,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Options { freshet, measurement } = Options::parse();
    let outcome = match measurement {
        Measurement::Workers { records, runs } => workers::measure(&freshet, records, runs).await,
        Measurement::Memory { broker, limit_mib } => memory::measure(&freshet, &broker, limit_mib).await,
        Measurement::FanOut { case, broker, shrink } => {
            fan_out::measure(&freshet, broker.as_deref(), case, shrink).await
        }
        Measurement::Filters { broker, records } => sharing::filters(&freshet, &broker, records).await,
        Measurement::Partitions { broker, seconds } => {
            sharing::partitions(&freshet, &broker, Duration::from_secs(seconds)).await
        }
        Measurement::Replay { broker, rows_a_minute } => replay::measure(&freshet, &broker, rows_a_minute).await,
        Measurement::Chain { broker, linger_ms, beside } => {
            latency::chain(&freshet, beside.as_deref(), &broker, linger_ms).await
        }
        Measurement::Neighbour { trouble, broker, records } => {
            latency::neighbour(&freshet, &broker, trouble, records).await
        }
        Measurement::ScaleOut { broker } => scale_out::measure(&freshet, &broker).await,
        Measurement::Idle { broker, queries, seconds } => idle::measure(&freshet, &broker, queries, seconds).await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
