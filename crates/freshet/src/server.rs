//! `freshet server`: gathers settings, starts the engine, and serves until a signal comes.

use std::io::{self, IsTerminal, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;

use freshet_engine::Engine;
use freshet_server::{Exposure, Gate, Security};
use freshet_settings::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::settings::SettingArguments;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(clap::Args)]
#[command(
    after_help = "Later sources of settings win: --config, KSQL_* environment variables, --set, the other flags.\n\
                        FRESHET_LOG filters the log on standard error, as in FRESHET_LOG=debug."
)]
pub struct Arguments {
    #[command(flatten)]
    settings: SettingArguments,
    /// Port 0 takes a free one [default: 127.0.0.1:8088]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Also speak the Postgres protocol, at this address
    #[arg(long, value_name = "HOST:PORT")]
    pg_listen: Option<String>,
    /// How the log on standard error is written
    #[arg(long, value_enum, value_name = "FORMAT", env = "FRESHET_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    /// One object a line
    Json,
}

pub fn run(arguments: Arguments) -> ExitCode {
    let filter = EnvFilter::try_from_env("FRESHET_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    let format = arguments.log_format;
    match format {
        LogFormat::Text => log.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    let listeners = vec![("listeners", arguments.listen), ("freshet.postgres.listener", arguments.pg_listen)];
    let outcome = arguments.settings.load(listeners).and_then(|(settings, warnings)| {
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        serve(settings)
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    match format {
        LogFormat::Text => eprintln!("error: {error}"),
        LogFormat::Json => tracing::error!("{error}"),
    }
    ExitCode::FAILURE
}

fn serve(settings: Settings) -> Result<()> {
    // Each open query is a socket, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    settings.limits.apply_to_process();
    let security = Security::load(&settings)?;
    let is_open = !security.has_roles() && !settings.tls.requires_certificates();
    let scheme = if settings.tls.is_on { "https" } else { "http" };
    // First, so that a port in use is found before any query has started.
    let listener = bind(&settings.listen, "--listen")?;
    let postgres = settings.postgres_listen.as_deref().map(|address| bind(address, "--pg-listen")).transpose()?;
    let (address, postgres_address) =
        (listener.local_addr()?, postgres.as_ref().map(TcpListener::local_addr).transpose()?);
    let is_exposed = |address: &SocketAddr| Exposure::of(*address) == Exposure::Network;
    if is_open {
        for address in [address].into_iter().chain(postgres_address).filter(is_exposed) {
            tracing::warn!("there is no authentication: whoever can reach {address} can read, write and delete topics");
        }
    } else if !settings.tls.is_on && is_exposed(&address) {
        tracing::warn!("passwords and tokens reach {address} unencrypted, unless a proxy in front of it adds TLS");
    }

    let engine = Engine::start(settings)?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(freshet_engine::STACK_SIZE)
        .build()?;
    runtime.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut next_signal = async move || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let stop = async move {
            next_signal().await;
            tracing::info!("shutting down; another signal stops at once");
            tokio::spawn(async move {
                next_signal().await;
                std::process::exit(130);
            });
        };
        // A closed standard output is no reason to stop serving.
        let _ = writeln!(io::stdout(), "Freshet is listening on {scheme}://{address}");
        if let Some(address) = postgres_address {
            let _ = writeln!(io::stdout(), "Freshet is listening on postgresql://{address}");
        }
        let postgres = postgres.map(TryInto::try_into).transpose()?;
        let serve_postgres = |gate: Gate| async move {
            if let Some(listener) = postgres {
                freshet_postgres::serve(gate, listener).await;
            }
        };
        Ok(freshet_server::serve_with(security, engine.clone(), listener.try_into()?, serve_postgres, stop).await?)
    })
}

fn bind(address: &str, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address)
        .map_err(|error| format!("cannot listen on {address}: {error}; choose another with {flag}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
