//! `freshet test`: runs SQL test files on a real engine over an in-memory embedded log.
//!
//! A `.json` file holds cases like this one; `docs/testing.md` describes it, and the other two kinds of file.
//!
//! ```json
//! {"tests": [{
//!   "name": "only large orders pass",
//!   "statements": [
//!     "CREATE STREAM orders (amount INT) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON');",
//!     "CREATE STREAM large AS SELECT * FROM orders WHERE amount > 100;"],
//!   "inputs": [{"topic": "orders", "value": {"amount": 5}}, {"topic": "orders", "value": {"amount": 500}}],
//!   "outputs": [{"topic": "LARGE", "value": {"AMOUNT": 500}}]
//! }]}
//! ```
//!
//! Inputs are encoded, and outputs decoded, without the engine's own codecs, so that a fault in those shows.

mod case;
mod catalog_check;
mod compare;
mod discover;
mod expected;
mod http;
mod record;
mod record_bytes;
mod responses;
mod sandbox;
mod schema_bytes;
mod script;
mod topic;

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;

use self::discover::Run;
use self::expected::Expected;

pub struct Options {
    pub paths: Vec<PathBuf>,
    /// Gets one JSON object for each run.
    pub report: Option<PathBuf>,
    /// A folder of lists of the runs that are known to fail.
    pub expected: Option<PathBuf>,
    pub inputs: Inputs,
}

/// Where a case's input records go.
#[derive(Clone, Copy, PartialEq)]
pub enum Inputs {
    OnOnePartition,
    /// Outputs are then in order only for each key.
    SpreadByKey,
}

#[derive(Debug, Serialize)]
pub struct RunResult {
    pub file: PathBuf,
    pub name: String,
    pub variant: String,
    pub expects_refusal: bool,
    pub passed: bool,
    pub message: String,
}

/// Prints what failed and a summary. The status is 1 if a run failed, and 2 if a file could not be read or written.
pub fn run(options: &Options) -> ExitCode {
    let (results, mut unreadable) = run_paths(&options.paths, options.inputs);
    let expected =
        options.expected.as_deref().map_or(Ok(Expected::default()), |folder| Expected::read(folder, options.inputs));
    let expected = expected.map_err(|error| unreadable.push(error)).unwrap_or_default();
    unreadable.extend(options.report.as_deref().and_then(|path| write_report(path, &results).err()));

    let verdict = expected.judge(&results);
    verdict.surprises.iter().for_each(|surprise| print(surprise));
    unreadable.iter().for_each(|error| eprintln!("error: {error}"));
    let passed = results.iter().filter(|result| result.passed).count();
    let known = if options.expected.is_some() { format!(", {} skipped", verdict.known) } else { String::new() };
    if verdict.known > 0 {
        print(&format!("{} runs differ as listed, and count as skipped", verdict.known));
    }
    print(&format!("{passed} passed, {} failed{known}", results.len() - passed - verdict.known));
    ExitCode::from(if unreadable.is_empty() { u8::from(!verdict.surprises.is_empty()) } else { 2 })
}

fn print(text: &str) {
    // The status stands even if nobody reads this, as in `freshet test cases | head`.
    let _ = writeln!(io::stdout(), "{}", text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}"));
}

/// Every run's result, in the order of the files, and an error for each file that could not be read.
pub fn run_paths(paths: &[PathBuf], inputs: Inputs) -> (Vec<RunResult>, Vec<String>) {
    let (runs, unreadable) = discover::find_runs(paths);
    let next = AtomicUsize::new(0);
    let work = || {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        positions.map_while(|position| Some((position, execute(runs.get(position)?, inputs)))).collect::<Vec<_>>()
    };
    let mut results: Vec<(usize, RunResult)> = std::thread::scope(|scope| {
        let spawn = |_| {
            std::thread::Builder::new()
                .stack_size(freshet_engine::STACK_SIZE)
                .spawn_scoped(scope, work)
                .expect("a thread can start")
        };
        let threads: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from)).map(spawn).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a run's panic is caught")).collect()
    });
    results.sort_by_key(|&(position, _)| position);
    (results.into_iter().map(|(_, result)| result).collect(), unreadable)
}

fn execute(run: &Run, inputs: Inputs) -> RunResult {
    let outcome =
        catch_unwind(AssertUnwindSafe(|| run.test.run(inputs))).unwrap_or_else(|_| Err("panicked".to_owned()));
    RunResult {
        file: run.file.clone(),
        name: run.name.clone(),
        variant: run.variant.clone(),
        expects_refusal: run.test.expects_refusal(),
        passed: outcome.is_ok(),
        message: outcome.err().unwrap_or_default(),
    }
}

fn write_report(path: &Path, results: &[RunResult]) -> Result<(), String> {
    let lines: Result<String, _> =
        results.iter().map(|result| serde_json::to_string(result).map(|line| line + "\n")).collect();
    let written = lines.map_err(io::Error::other).and_then(|lines| std::fs::write(path, lines));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// What a run must do. A failure is a message for the reader.
trait Test: Sync {
    fn run(&self, inputs: Inputs) -> Result<(), String>;
    fn expects_refusal(&self) -> bool;
}

/// The message of a run that expected a refusal and got none.
const NOT_REFUSED: &str = "expected a refusal, but every statement was accepted";
