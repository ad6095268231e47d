//! The `freshet` command: its arguments, and which crate each subcommand goes to.

mod allocator;
mod backup;
mod check;
mod login;
mod migrate;
mod server;
mod settings;
mod takeover;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, CommandFactory, Parser, ValueEnum};
use freshet_cli::{Apply, Error, Extent, Format, LineLayout, Shell};
use freshet_testkit::Inputs;

use crate::login::{LoginArguments, PasswordArguments};

const DEFAULT_URL: &str = "http://127.0.0.1:8088";

/// A SQL streaming server that speaks ksqlDB's language, on Apache Kafka or on a log of its own.
#[derive(Parser)]
#[command(name = "freshet", version)]
enum Command {
    /// Run a server: on Kafka when bootstrap.servers is set, else on the embedded log
    Server(server::Arguments),
    /// Open the ksql> prompt, or run a script
    Cli(CliArguments),
    /// Write one record for each line of standard input
    Produce(TopicArguments),
    /// Print a topic's records from its start, one a line
    Consume {
        /// Go on with new records, until interrupted
        #[arg(long)]
        follow: bool,
        #[command(flatten)]
        topic: TopicArguments,
    },
    /// Plan ksqlDB scripts with no server, and report what would fail or differ
    Check(check::Arguments),
    /// Take over a running ksqlDB service, with its queries, their state and their offsets
    Takeover(takeover::Arguments),
    /// Make a service match a file of statements, once all of it has been checked
    Apply(ApplyArguments),
    /// Print the statements that would create a service as it is now
    Dump {
        #[arg(long, default_value = DEFAULT_URL)]
        url: String,
        #[command(flatten)]
        login: LoginArguments,
    },
    /// Apply numbered SQL files once each, as ksql-migrations does
    Migrate(migrate::Arguments),
    /// Save a service's command topic to a file
    Backup(backup::Arguments),
    /// Fill a service's missing command topic from a backup
    Restore(backup::Arguments),
    /// Print a line for a server's password file; the password comes from the terminal or standard input
    Password(PasswordArguments),
    /// Serve the built-in schema registry over Schema Registry's REST API, for development
    Registry {
        /// Port 0 takes a free one
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8081")]
        listen: String,
        /// Where the schemas are kept
        #[arg(long, value_name = "DIR", default_value = "freshet-data/registry")]
        data_dir: PathBuf,
    },
    /// Run SQL test files or folders, with no server
    Test {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Write one JSON object for each run
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
        /// A folder of lists that name the runs expected to differ
        #[arg(long, value_name = "DIR")]
        expected: Option<PathBuf>,
        /// Place the inputs of JSON cases on their topic's partitions by key, and compare outputs key by key
        #[arg(long)]
        spread: bool,
    },
    /// Print a script that makes a shell complete these commands and their flags
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct CliArguments {
    #[arg(default_value = DEFAULT_URL)]
    url: String,
    /// Run these statements, and exit
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run the statements of this file, and exit
    #[arg(short, long)]
    file: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "TABULAR")]
    output: Output,
    /// Give a variable its value, as DEFINE does; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    define: Vec<(String, String)>,
    #[command(flatten)]
    login: LoginArguments,
}

#[derive(Args)]
struct ApplyArguments {
    file: PathBuf,
    /// Print the steps, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Drop what the file does not have. Topics are kept
    #[arg(long)]
    prune: bool,
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    /// Give a variable its value, as DEFINE does; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    define: Vec<(String, String)>,
    #[command(flatten)]
    login: LoginArguments,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "UPPER")]
enum Output {
    Tabular,
    Json,
    Csv,
}

#[derive(Args)]
struct TopicArguments {
    topic: String,
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    /// Lines are a key, this text, and a value. Without it, a line is a value alone
    #[arg(long, value_name = "S", value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    key_separator: Option<String>,
    /// The text that stands for a null key or value [default: none to produce, null to consume]
    #[arg(long, value_name = "TEXT")]
    null_marker: Option<String>,
    #[command(flatten)]
    login: LoginArguments,
}

fn main() -> ExitCode {
    allocator::tune();
    let outcome = match Command::parse() {
        Command::Server(arguments) => return server::run(arguments),
        Command::Check(arguments) => return check::run(arguments),
        Command::Takeover(arguments) => return takeover::run(arguments),
        Command::Backup(arguments) => return backup::back_up(arguments),
        Command::Restore(arguments) => return backup::restore(arguments),
        Command::Test { paths, report, expected, spread } => {
            let inputs = if spread { Inputs::SpreadByKey } else { Inputs::OnOnePartition };
            return freshet_testkit::run(&freshet_testkit::Options { paths, report, expected, inputs });
        }
        Command::Registry { listen, data_dir } => registry(&listen, &data_dir),
        Command::Password(arguments) => login::print_password_line(&arguments),
        Command::Completions { shell } => completions(shell),
        Command::Migrate(arguments) => migrate::run(arguments),
        Command::Apply(ApplyArguments { file, dry_run, prune, url, define, login }) => {
            login.client(&url).and_then(|client| Apply { file, dry_run, prune, variables: define }.run(&client))
        }
        Command::Dump { url, login } => login.client(&url).and_then(|client| freshet_cli::dump(&client)),
        Command::Cli(arguments) => cli(arguments),
        Command::Produce(arguments) => produce(&arguments),
        Command::Consume { topic, follow } => consume(&topic, if follow { Extent::Follow } else { Extent::UpToNow }),
    };
    outcome.map_or_else(|error| error.report(), |()| ExitCode::SUCCESS)
}

fn cli(arguments: CliArguments) -> Result<(), Error> {
    let format = match arguments.output {
        Output::Tabular => Format::Tabular,
        Output::Json => Format::Json,
        Output::Csv => Format::Csv,
    };
    let mut shell = Shell::new(arguments.login.client(&arguments.url)?, format)?;
    arguments.define.iter().for_each(|(name, value)| shell.define(name, value));
    match (arguments.execute, arguments.file) {
        (Some(script), _) => shell.run_script(&script),
        (None, Some(file)) => shell.run_file(&file),
        (None, None) if io::stdin().is_terminal() => shell.run_prompt(),
        (None, None) => shell.run_script(&io::read_to_string(io::stdin())?),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    // Through a buffer, since `generate` panics when it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "freshet", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn registry(listen: &str, data_dir: &Path) -> Result<(), Error> {
    let server = freshet_registry::Server::open(listen, data_dir)?;
    let address = server.address()?;
    if !address.ip().is_loopback() {
        eprintln!("warning: there is no authentication: whoever can reach {address} can add and delete schemas");
    }
    // A closed standard output is no reason to stop serving.
    let _ = writeln!(io::stdout(), "Freshet's registry is listening on http://{address}");
    Ok(server.run()?)
}

fn produce(arguments: &TopicArguments) -> Result<(), Error> {
    let count = freshet_cli::produce(
        &arguments.login.client(&arguments.url)?,
        &arguments.topic,
        &arguments.layout(),
        io::stdin(),
    )?;
    if io::stderr().is_terminal() {
        eprintln!("Wrote {count} record{} to {}", if count == 1 { "" } else { "s" }, arguments.topic);
    }
    Ok(())
}

fn consume(arguments: &TopicArguments, extent: Extent) -> Result<(), Error> {
    freshet_cli::consume(&arguments.login.client(&arguments.url)?, &arguments.topic, &arguments.layout(), extent)
}

impl TopicArguments {
    fn layout(&self) -> LineLayout {
        LineLayout { key_separator: self.key_separator.clone(), null_marker: self.null_marker.clone() }
    }
}
