//! Puts the engine's parts together, and starts and stops them.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use freshet_cluster::Cluster;
use freshet_formats::Formats;
use freshet_log::{EmbeddedLog, KafkaLog, Log, Waker};
use freshet_plan::Catalog;
use freshet_runtime::{Clock, Node, Partitions, ProcessingLog, Runtime, Services};
use freshet_settings::Settings;
use freshet_state::Database;

use crate::commands::{CommandTopic, Replica};
use crate::connectors::Connectors;
use crate::query::{KeyPulls, PushQueries};
use crate::reconciler::{Reconciler, Snapshot};
use crate::shutdown::Shutdown;
use crate::signal::Signal;
use crate::threads::{self, Threads};
use crate::topics::{self, Topics};
use crate::{Error, ErrorKind, Inspector, Records, Result, headless, processing_log};

/// A handle: clones share one engine.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Parts>, Option<Arc<Threads>>);

pub(crate) struct Parts {
    settings: Arc<Settings>,
    pub push_queries: PushQueries,
    pub key_pulls: KeyPulls,
    records: Records,
    cluster: Cluster,
    pub shutdown: Shutdown,
    /// Called when another server has terminated the service.
    on_end: OnceLock<Waker>,
    /// Last, so that queries are dropped before the workers that run them.
    pub replica: Replica,
}

impl Engine {
    /// Connects to Kafka, or opens the embedded log, replays the command topic and starts its queries.
    pub fn start(settings: Settings) -> Result<Engine> {
        let log = open_log(&settings)?;
        let state = Database::open(&settings.state_dir(), settings.memory_limit)?;
        let node = freshet_cluster::stored_node(&settings).map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
        let formats = crate::schemas::open_registry(&settings)?;
        Engine::with_services(settings, Services { log, state, formats, node, partitions: Partitions::All })
    }

    /// An embedded engine that writes no file, for tests.
    pub fn in_memory(settings: Settings, partitions: Partitions) -> Result<Engine> {
        let (log, state) = (Arc::new(EmbeddedLog::in_memory()?), Database::in_memory()?);
        Engine::with_services(
            settings,
            Services { log, state, formats: Formats::default(), node: Node::new("local"), partitions },
        )
    }

    /// On a log and a state database that the caller has opened.
    pub fn with_services(settings: Settings, services: Services) -> Result<Engine> {
        let (arrivals, news, shutdown) = (Arc::<Signal>::default(), Arc::<Signal>::default(), Shutdown::default());
        let (settings, replica) = open_replica(settings, services, &arrivals, &shutdown)?;
        let runtime = replica.reconciler.runtime.clone();
        replica.reconciler.topics.create_internal(&runtime.service_topics())?;
        replica.shut_out_older_release()?;
        let (records, cluster) =
            (Records::new(settings.clone(), runtime.services()), Cluster::new(settings.clone(), runtime, news.waker()));
        let (push_queries, key_pulls, on_end) = Default::default();
        let parts = Parts { settings, push_queries, key_pulls, records, cluster, shutdown, on_end, replica };
        let mut engine = Engine(Arc::new(parts), None);

        let processing_log = engine.settings().processing_log_topic();
        processing_log.iter().try_for_each(|topic| processing_log::set_up(&engine, topic))?;
        if let Some(file) = &engine.settings().queries_file {
            headless::run_queries_file(file, &engine.0.replica, engine.settings())?;
        }
        engine.0.replica.release();

        let threads = Arc::<Threads>::default();
        threads.spawn("commands", &engine, arrivals, threads::follow_commands(engine.snapshot().has_ended))?;
        threads.spawn("sweep", &engine, Arc::default(), topics::sweep())?;
        threads.spawn("backfills", &engine, Arc::default(), crate::backfill::see_through())?;
        if engine.settings().bootstrap_servers.is_some() {
            threads.spawn("cluster", &engine, news, threads::take_part())?;
        }
        if processing_log.is_some() {
            threads.spawn("processing-log", &engine, Arc::default(), processing_log::write())?;
        }
        engine.1 = Some(threads);
        Ok(engine)
    }

    /// For the engine's own threads. `None` once it is gone.
    pub(crate) fn upgrade(weak: &Weak<Parts>) -> Option<Engine> {
        weak.upgrade().map(|parts| Engine(parts, None))
    }

    /// `stop` is called when a request to another server has terminated the service.
    pub fn on_termination(&self, stop: Waker) {
        self.0.on_end.get_or_init(|| stop);
    }

    /// Another server has terminated the service, and deletes what they shared.
    pub(crate) fn follow_termination(&self) {
        tracing::info!("the service was terminated through another server");
        self.shut_down();
        if let Err(error) = self.runtime().services().remove_state(|_| true) {
            tracing::warn!("cannot delete the local state: {error}");
        }
        self.0.on_end.get().inspect(|stop| stop());
    }

    /// Ends push queries, and lets persistent ones commit and hand their partitions over.
    pub fn shut_down(&self) {
        self.0.replica.close();
        // The other servers hear of it first, and send no more pull queries.
        self.cluster().wake();
        self.0.replica.reconciler.connectors.stop();
        self.0.push_queries.close_all();
        self.runtime().shut_down();
        self.1.iter().for_each(|threads| threads.join());
    }

    /// Fails once the engine has been shut down.
    pub fn check_is_running(&self) -> Result<()> {
        self.0.shutdown.check()
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn log(&self) -> &dyn Log {
        &*self.runtime().services().log
    }

    pub fn formats(&self) -> &Formats {
        &self.runtime().services().formats
    }

    pub fn catalog(&self) -> Catalog {
        self.snapshot().catalog.clone()
    }

    pub fn records(&self) -> &Records {
        &self.0.records
    }

    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// Describes the service as it is now.
    pub fn inspect(&self) -> Inspector<'_> {
        Inspector {
            service: self.snapshot(),
            settings: self.settings(),
            runtime: self.runtime(),
            cluster: self.cluster(),
            connectors: &self.0.replica.reconciler.connectors,
            push_queries: &self.0.push_queries,
        }
    }

    /// Why this server accepts no statement that changes the catalog, if it does not.
    pub fn degraded(&self) -> Option<String> {
        self.snapshot().degraded.clone()
    }

    pub fn has_applied(&self, sequence: i64) -> bool {
        self.snapshot().sequence_number() >= sequence
    }

    /// Waits until the command with this sequence number, perhaps sent to another server, has taken effect here.
    pub fn wait_for_command(&self, sequence: i64, timeout: Duration) -> Result<()> {
        self.0.replica.wait_for_command(sequence, timeout)
    }

    /// See [`Runtime::wait_until_idle`].
    pub fn wait_until_idle(&self) {
        self.runtime().wait_until_idle();
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.0.replica.snapshot()
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.0.replica.reconciler.runtime
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(threads) = self.1.take().and_then(Arc::into_inner) {
            self.0.shutdown.begin();
            threads.join();
        }
    }
}

pub(crate) fn open_log(settings: &Settings) -> Result<Arc<dyn Log>> {
    Ok(match settings.kafka()? {
        Some(kafka) => Arc::new(KafkaLog::connect(&kafka)?),
        None => Arc::new(settings.open_embedded_log()?),
    })
}

/// One that has read the command topic, and is on hold. `arrivals` is raised when there may be more commands.
pub(crate) fn open_replica(
    mut settings: Settings,
    services: Services,
    arrivals: &Arc<Signal>,
    shutdown: &Shutdown,
) -> Result<(Arc<Settings>, Replica)> {
    settings.defaults.formats = services.formats.clone();
    let settings = Arc::new(settings);
    Topics { log: services.log.clone(), settings: settings.clone() }.create_command_topic()?;
    let commands = CommandTopic::open(services.log.clone(), settings.command_topic(), arrivals)?;
    let connectors = Connectors::start(settings.clone(), &services, shutdown.clone())?;
    let includes_rows = settings.processing_log.includes_rows;
    let processing_log = settings.processing_log_topic().map(|topic| ProcessingLog::new(topic, includes_rows));
    let runtime = Arc::new(Runtime::new(
        services,
        settings.workers,
        &settings.servers_prefix(),
        Clock::default(),
        processing_log,
    ));
    let replica = Replica::on_hold(commands, Reconciler::new(settings.clone(), connectors, runtime), shutdown.clone())?;
    Ok((settings, replica))
}
