//! `freshet takeover`.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use freshet_cli::printable;
use freshet_takeover::{Options, Survey, take_over};

use crate::settings::SettingArguments;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print where each query's state would come from, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave this query out; may be repeated
    #[arg(long, value_name = "ID")]
    skip: Vec<String>,
    /// Take this query's changelogs as they are, without comparing them or looking for gaps; may be repeated
    #[arg(long, value_name = "ID")]
    trust: Vec<String>,
    #[command(flatten)]
    settings: SettingArguments,
}

pub fn run(arguments: Arguments) -> ExitCode {
    // Planning and compiling recurse as deeply as they do in a server.
    let thread = std::thread::Builder::new().stack_size(freshet_engine::STACK_SIZE);
    let work = || survey_and_take_over(arguments).map_err(|error| error.to_string());
    let outcome = thread
        .spawn(work)
        .map_err(|error| error.to_string())
        .and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&error));
            ExitCode::FAILURE
        }
    }
}

fn survey_and_take_over(Arguments { dry_run, skip, trust, settings }: Arguments) -> Result<(), Box<dyn Error>> {
    let group_prefix = settings.given("ksql.persistent.prefix")?;
    let (settings, warnings) = settings.load(Vec::new())?;
    warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    if settings.bootstrap_servers.is_none() {
        return Err("a takeover needs ksqlDB's bootstrap.servers: give its settings with --config".into());
    }
    let (log, formats) = freshet_engine::connect(&settings)?;
    let is_headless = settings.queries_file.is_some();
    let survey = Survey::new(settings, log, formats, Options { group_prefix, skip, trust })?;
    // A closed output is no reason to stop half way.
    let print = |line: &str| _ = writeln!(io::stdout(), "{}", printable(line));
    survey.entries.iter().for_each(|entry| print(&entry.to_string()));
    if is_headless && survey.entries.iter().any(|entry| entry.is_skipped) {
        print("Take the skipped statements out of the queries file before you start Freshet, or they begin anew.");
    }
    if dry_run {
        return if survey.refused().is_empty() { Ok(()) } else { Err(survey.refusal().into()) };
    }
    let count = take_over(&survey, &|line| _ = writeln!(io::stderr(), "{}", printable(line)))?;
    let queries = if count == 1 { "query" } else { "queries" };
    print(&format!(
        "Took over {count} {queries}. Start freshet server with the same settings, and leave ksqlDB stopped."
    ));
    Ok(())
}
