//! `freshet check`: finds the scripts, and hands their statements to the engine's checker.

mod report;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use freshet_check::{Checked, Checker, Finding, FindingKind, Schemas};
use freshet_cli::{ScriptFiles, printable};
use freshet_settings::Settings;

use self::report::Report;
use crate::settings::SettingSources;
use crate::variable;

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 if every statement can run, 1 if one cannot, 2 if a file cannot be read,\n\
                        and 3 if none is known to fail but some could not be checked."
)]
pub struct Arguments {
    /// Scripts, in the order that they run. A folder stands for its .sql files, in order of name
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingSources,
    /// Give a variable its value in each file, as DEFINE does; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    define: Vec<(String, String)>,
    /// Allow only what a server's --queries-file may hold
    #[arg(long)]
    headless: bool,
    /// Take the columns that a statement does not list from ksql.schema.registry.url, which is only read
    #[arg(long)]
    read_schemas: bool,
}

struct Walk<'s> {
    checker: Checker<'s>,
    report: Report,
    files: ScriptFiles,
}

pub fn run(arguments: Arguments) -> ExitCode {
    // Planning recurses as deeply as on a server.
    let thread = std::thread::Builder::new().stack_size(freshet_engine::STACK_SIZE).spawn(move || check(arguments));
    let checked = thread.map_err(|error| error.to_string());
    match checked.and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))) {
        Ok(report) => {
            // The status stands even if nobody reads the report.
            let _ = io::stdout().write_all(printable(&report.to_string()).as_bytes());
            report.status()
        }
        Err(cause) => {
            eprintln!("error: {}", printable(&cause));
            ExitCode::from(2)
        }
    }
}

fn check(arguments: Arguments) -> Result<Report, String> {
    let files = arguments.paths.iter().map(|path| scripts_at(path)).collect::<Result<Vec<_>, _>>()?.concat();
    let (mut given, mut report) = (arguments.settings.gather()?, Report::default());
    if arguments.headless {
        given.push(("ksql.queries.file".to_owned(), files[0].to_string_lossy().into_owned()));
    }
    let settings = match Settings::load(given) {
        Ok((settings, warnings)) => {
            report.add_settings(warnings);
            settings
        }
        Err(refusal) => return Ok(report.refuse_settings(refusal.message)),
    };
    settings.limits.apply_to_process();
    let schemas = if arguments.read_schemas { Schemas::FromRegistry } else { Schemas::Unknown };
    let checker = Checker::new(&settings, schemas).map_err(|error| error.message)?;
    let mut walk = Walk { checker, report, files: ScriptFiles::default() };
    for file in files {
        walk.checker.begin_session(BTreeMap::from_iter(arguments.define.clone()));
        walk.check_file(&file)?;
    }
    Ok(walk.report)
}

/// At least one.
fn scripts_at(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "sql"));
    files.sort();
    if files.is_empty() { Err(format!("{} has no .sql file", path.display())) } else { Ok(files) }
}

impl Walk<'_> {
    fn check_file(&mut self, path: &Path) -> Result<(), String> {
        let script = self.files.enter(path)?;
        for span in freshet_cli::statements(&script) {
            let findings = match self.checker.check(&script, span) {
                Checked::Statement(findings) => findings,
                Checked::RunsScript(inner) => {
                    let Err(cause) = self.check_file(Path::new(&inner)) else { continue };
                    let line = script[..span.start].matches('\n').count() + 1;
                    vec![Finding { kind: FindingKind::Fails, line, cause, excerpt: None, advice: None }]
                }
            };
            self.report.add_statement(path, findings);
        }
        self.files.leave();
        Ok(())
    }
}
