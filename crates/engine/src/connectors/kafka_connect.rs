//! Which Kafka Connect this server uses, and what to say when there is none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_connect::{Client, Credentials, Failure, Worker};
use freshet_settings::Settings;

use crate::shutdown::Shutdown;
use crate::{Error, ErrorKind, Result};

/// ksqlDB's.
const DEFAULT_URL: &str = "http://localhost:8083";
const TIME_FOR_A_WORKER_TO_START: Duration = Duration::from_secs(110);

const HOW_TO_GET_ONE: &str = "Set ksql.connect.url to a running Kafka Connect, or ksql.connect.worker.config to have Freshet \
    start one. Either needs Kafka (bootstrap.servers). freshet.Generator, freshet.FileSource and freshet.FileSink are built in";

pub(super) struct KafkaConnect {
    settings: Arc<Settings>,
    /// The one that this server runs itself.
    pub worker: Option<Worker>,
    shutdown: Shutdown,
}

impl KafkaConnect {
    pub fn start(settings: Arc<Settings>, shutdown: Shutdown) -> Result<KafkaConnect> {
        let connect = &settings.connect;
        let worker = connect.worker_config.as_ref().map(|config| Worker::start(&connect.worker_command, config));
        Ok(KafkaConnect { worker: worker.transpose().map_err(Error::invalid)?, settings, shutdown })
    }

    /// Calls Kafka Connect. `None` when there is none, and the settings have not named one.
    pub fn ask<T>(&self, ask: impl FnOnce(&Client) -> Result<T, Failure>) -> Result<Option<T>> {
        let (settings, worker) = (&self.settings.connect, self.worker.as_ref());
        let named = settings.url.as_deref().or(worker.map(Worker::url));
        let assumed = self.settings.bootstrap_servers.as_ref().map(|_| DEFAULT_URL);
        let Some(url) = named.or(assumed).filter(|url| !url.is_empty()) else { return Ok(None) };
        // Read for each statement, so that a changed password needs no restart.
        let credentials = settings.credentials_file.as_deref().map(Credentials::read).transpose();
        let client = credentials
            .and_then(|credentials| Client::new(url, credentials, settings.timeout, settings.truststore.as_deref()));
        let client =
            client.map_err(|cause| Error::new(ErrorKind::Internal, format!("cannot use Kafka Connect: {cause}")))?;
        if let Some(worker) = worker {
            self.wait_for_worker(worker, &client)?;
        }
        match ask(&client) {
            Ok(answer) => Ok(Some(answer)),
            Err(Failure::Unreachable(_)) if named.is_none() => Ok(None),
            Err(Failure::Unreachable(cause)) => {
                Err(Error::new(ErrorKind::Unavailable, format!("{cause}. {HOW_TO_GET_ONE}")))
            }
            Err(Failure::Unavailable(cause)) => Err(Error::new(ErrorKind::Unavailable, cause)),
            Err(Failure::Refused(cause) | Failure::NotFound(cause)) => Err(Error::invalid(cause)),
        }
    }

    fn wait_for_worker(&self, worker: &Worker, client: &Client) -> Result<()> {
        let started = Instant::now();
        while matches!(client.names(), Err(Failure::Unreachable(_) | Failure::Unavailable(_) | Failure::NotFound(_)))
            && started.elapsed() < TIME_FOR_A_WORKER_TO_START
        {
            self.shutdown.check()?;
            if let Some(exit) = worker.exit_since(started) {
                return Err(Error::new(ErrorKind::Unavailable, exit));
            }
            std::thread::sleep(Duration::from_millis(250));
        }
        Ok(())
    }
}

pub(super) fn no_connect() -> Error {
    Error::invalid(format!("this connector needs Kafka Connect, and this server has none. {HOW_TO_GET_ONE}"))
}
