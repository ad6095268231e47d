//! Measures Freshet on a real Kafka, beside Kafka Streams, Flink SQL and a bare `rdkafka` loop.
//! `docs/performance.md` gives the method.
//!
//! ```text
//! make bench BENCH_FLAGS='--workloads q0,q5 --engines freshet,flink --runs 1'
//! ```

mod answers;
mod broker;
mod chart;
mod copy_loop;
mod encoding;
mod engine;
mod in_memory;
mod input;
mod job;
mod output;
mod report;
mod results;
mod side_process;
mod trial;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, ValueEnum, value_parser};
use freshet_bench::Result;

use crate::broker::Broker;
use crate::copy_loop::CopyLoop;
use crate::engine::Engine;
use crate::results::{Failure, Results, Run, write_file};
use crate::workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Measure workloads on engines
    #[command(args_override_self = true)]
    Run(Box<Options>),
    /// Print the figures of earlier runs as Markdown
    Report {
        /// For a workload in several, the last counts
        #[arg(required = true)]
        results: Vec<PathBuf>,
        /// Also write the Markdown to this file
        #[arg(long)]
        markdown: Option<PathBuf>,
        /// Write an SVG chart to this file
        #[arg(long)]
        chart: Option<PathBuf>,
    },
    /// The ceiling, as a process of its own
    CopyLoop(CopyLoop),
}

#[derive(Args)]
struct Options {
    #[arg(long, env = "FRESHET_TEST_KAFKA")]
    broker: String,
    /// An optimized freshet executable
    #[arg(long)]
    freshet: PathBuf,
    /// The module that `scripts/build-wasm.sh bench/function` builds
    #[arg(long)]
    module: Option<PathBuf>,
    /// The directory that `scripts/peers.sh build` prints
    #[arg(long)]
    peers: Option<PathBuf>,
    /// Where to write the figures as JSON
    #[arg(long)]
    results: PathBuf,
    /// Separated by commas [default: all]
    #[arg(long, action = clap::ArgAction::Set, value_delimiter = ',', value_parser = Workload::named)]
    workloads: Vec<Workload>,
    /// Separated by commas [default: all, or without --peers, all but those]
    #[arg(long, action = clap::ArgAction::Set, value_delimiter = ',')]
    engines: Vec<Engine>,
    // The limits keep every event within the week that the queries' joins and grace periods allow.
    /// Timed in each run
    #[arg(long, default_value_t = 2_000_000, value_parser = value_parser!(u64).range(20_000..=40_000_000))]
    records: u64,
    /// Records that the engine processes first, untimed
    #[arg(long, default_value_t = 500_000, value_parser = value_parser!(u64).range(20_000..=5_000_000))]
    warm_up: u64,
    /// Of key-count, which is timed on one and a half records for each
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(1000..=100_000_000))]
    keys: u64,
    /// How often each engine runs each workload
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// How long latency is measured for; 0 leaves it out
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(..=300))]
    latency_seconds: u64,
    /// Records a second at which latency is measured [default: half the slowest engine's top rate]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    latency_rate: Option<u64>,
    /// Freshet's workers, Kafka Streams' threads and Flink's parallelism
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=input::PARTITIONS.into()))]
    threads: u32,
    /// Also Flink's checkpoint interval
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(10..=5000))]
    commit_interval_ms: u64,
    /// A further setting for Freshet
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    #[arg(long, default_value = "-Xmx1g -XX:+UseParallelGC", allow_hyphen_values = true)]
    java_options: String,
    /// How long an output may be silent and wrong before its run fails
    #[arg(long, default_value_t = 180, value_parser = value_parser!(u64).range(5..))]
    patience_seconds: u64,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => run(&options),
        Command::Report { results, markdown, chart } => report(&results, markdown, chart),
        Command::CopyLoop(copy_loop) => {
            copy_loop.run();
            Ok(())
        }
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn report(paths: &[PathBuf], markdown: Option<PathBuf>, chart: Option<PathBuf>) -> Result<()> {
    let results = Results::read(paths)?;
    let text = report::markdown(&results);
    print!("{text}");
    markdown.map_or(Ok(()), |path| write_file(&path, &text))?;
    chart.map_or(Ok(()), |path| write_file(&path, &chart::svg(&results)))
}

fn run(options: &Options) -> Result<()> {
    let mut engines = Engine::value_variants().to_vec();
    engines.retain(|engine| match options.engines.as_slice() {
        [] => options.peers.is_some() || !Engine::PEERS.contains(engine),
        chosen => chosen.contains(engine),
    });
    let workloads = if options.workloads.is_empty() { workload::ALL } else { &options.workloads };
    if !workloads.iter().any(|workload| engines.iter().any(|engine| engine.runs(workload))) {
        return Err("none of these engines runs any of these workloads".into());
    }
    let (broker, mut results) = (Broker::connect(&options.broker)?, Results::default());
    for &workload in workloads {
        let engines: Vec<_> = engines.iter().copied().filter(|engine| engine.runs(&workload)).collect();
        measure(options, &broker, workload, &engines, &mut results);
        results.write(&options.results)?;
    }
    print!("\n{}", report::markdown(&results));
    if results.failures.is_empty() { Ok(()) } else { Err("some runs failed, and have no figures".into()) }
}

/// An engine that fails once has no figures for the workload, and the others go on.
fn measure(options: &Options, broker: &Broker, workload: Workload, engines: &[Engine], results: &mut Results) {
    let mut fail = |engine: Engine, error: String| {
        eprintln!("{} on {} failed: {error}", workload.name, engine.name());
        results.failures.push(Failure { workload: workload.name.to_owned(), engine, error });
    };
    // The engines take turns, so that a slow spell of the machine falls on all of them.
    let mut samples: Vec<_> = engines.iter().map(|&engine| (engine, Vec::new())).collect();
    for _ in 0..options.runs {
        samples.retain_mut(|(engine, samples)| {
            let outcome = trial::throughput(options, broker, workload, *engine).map(|sample| {
                let (name, cpu, wall) = (workload.name, sample.cpu_seconds, sample.seconds);
                eprintln!("{name} on {}: right, with {cpu:.2} CPU-seconds in {wall:.2} s", engine.name());
                samples.push(sample);
            });
            outcome.map_err(|error| fail(*engine, error.to_string())).is_ok()
        });
    }
    let mut runs: Vec<_> = samples.into_iter().map(|(engine, all)| Run::new(workload.name, engine, all)).collect();
    if workload.latency_column.is_some() && options.latency_seconds > 0 {
        let timed: Vec<_> =
            runs.iter_mut().filter(|run| run.engine != Engine::CopyLoop && !run.engine.is_in_memory()).collect();
        let slowest = timed.iter().map(|run| run.records_per_second as u64).min().unwrap_or(0);
        let rate = options.latency_rate.unwrap_or(slowest.div_ceil(2));
        for run in timed {
            let outcome = trial::latency(options, broker, workload, run.engine, rate);
            run.latency = outcome.map_err(|error| fail(run.engine, format!("measuring latency, {error}"))).ok();
        }
    }
    results.runs.extend(runs);
}
