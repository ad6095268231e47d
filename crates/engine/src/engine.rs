//! Starting and stopping, and following the command topic.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use freshet_formats::Formats;
use freshet_log::{EmbeddedLog, KafkaLog, Log, Waker};
use freshet_plan::Catalog;
use freshet_runtime::{Node, Partitions, ProcessingLog, Runtime, Services, Stopping};
use freshet_state::Database;
use freshet_types::QueryId;
use parking_lot::{Mutex, RwLock};

use crate::cluster::{self, Cluster};
use crate::command::Command;
use crate::command_topic::{CommandTopic, Entry};
use crate::connectors::Connectors;
use crate::key_pull::KeyPulls;
use crate::query::PushQuery;
use crate::service::{Instance, Service};
use crate::signal::Signal;
use crate::{Error, ErrorKind, Result, Settings, processing_log};

const FOLLOW_RETRY: Duration = Duration::from_secs(1);

/// A handle: clones share one engine.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Inner>, Option<Arc<Threads>>);

/// The engine's own threads. One may be the last to hold the engine, so the last handle waits for them: otherwise the
/// process could exit while RocksDB is being closed.
#[derive(Default)]
struct Threads(Mutex<Vec<(Arc<Signal>, JoinHandle<()>)>>);

pub(crate) struct Inner {
    pub settings: Settings,
    /// Held while a statement is planned and appended, and while commands are applied.
    pub commands: Mutex<CommandTopic>,
    service: RwLock<Arc<Service>>,
    pub push_queries: Mutex<BTreeMap<QueryId, PushQuery>>,
    pub key_pulls: KeyPulls,
    pub connectors: Connectors,
    /// Spreads records that have no key over partitions.
    pub next_partition: AtomicU32,
    pub cluster: Cluster,
    /// Called when another server has terminated the service.
    on_end: OnceLock<Waker>,
    is_shut_down: AtomicBool,
    /// Last, so that queries are dropped before the workers that run them.
    pub runtime: Runtime,
}

impl Engine {
    /// Connects to Kafka, or opens the embedded log, replays the command topic and starts its queries.
    pub fn start(settings: Settings) -> Result<Engine> {
        let log = open_log(&settings)?;
        let state = Database::open(&settings.state_dir(), settings.memory_limit)?;
        let node = Node::new(cluster::stored_id(&settings)?);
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
        let arrivals = Arc::<Signal>::default();
        let mut engine = Engine::on_hold(settings, services, &arrivals)?;
        let processing_log = engine.settings().processing_log_topic();
        processing_log.iter().try_for_each(|topic| engine.set_up_processing_log(topic))?;
        if let Some(file) = &engine.settings().queries_file {
            engine.run_queries_file(file)?;
        }
        engine.change_service(|service| service.is_on_hold = false);
        engine.service().remove_orphaned_state(&engine.0.runtime);

        let (threads, had_ended) = (Arc::<Threads>::default(), engine.service().has_ended);
        threads.spawn("commands", &engine, arrivals, move |engine, arrivals| follow(engine, arrivals, had_ended))?;
        if engine.settings().bootstrap_servers.is_some() {
            threads.spawn("cluster", &engine, engine.0.cluster.news.clone(), cluster::take_part)?;
        }
        if processing_log.is_some() {
            threads
                .spawn("processing-log", &engine, Arc::default(), |engine, stop| processing_log::write(engine, stop))?;
        }
        engine.1 = Some(threads);
        Ok(engine)
    }

    /// It has read the command topic, and runs nothing.
    pub(crate) fn on_hold(mut settings: Settings, services: Services, arrivals: &Arc<Signal>) -> Result<Engine> {
        settings.defaults.formats = services.formats.clone();
        let topic = settings.command_topic();
        let commands =
            Mutex::new(CommandTopic::open(services.log.clone(), topic, settings.internal_replicas, arrivals)?);
        let connectors = Connectors::start(&settings, &services)?;
        let includes_rows = settings.processing_log.includes_rows;
        let processing_log = settings.processing_log_topic().map(|topic| ProcessingLog::new(topic, includes_rows));
        let runtime = Runtime::new(services, settings.workers, processing_log)?;
        let (service, push_queries, key_pulls, next_partition, cluster, on_end, is_shut_down) = Default::default();
        let inner = Inner {
            settings,
            commands,
            service,
            push_queries,
            key_pulls,
            connectors,
            next_partition,
            cluster,
            on_end,
            is_shut_down,
            runtime,
        };
        let engine = Engine(Arc::new(inner), None);
        engine.change_service(|service| service.is_on_hold = true);
        engine.read_commands(&mut engine.0.commands.lock(), CommandTopic::read_to_end)?;
        Ok(engine)
    }

    /// For the engine's own threads. `None` once it is gone.
    pub(crate) fn upgrade(weak: &Weak<Inner>) -> Option<Engine> {
        weak.upgrade().map(|inner| Engine(inner, None))
    }

    /// `stop` is called when a request to another server has terminated the service.
    pub fn on_termination(&self, stop: Waker) {
        self.0.on_end.get_or_init(|| stop);
    }

    /// Ends push queries, and lets persistent ones commit and leave their groups.
    pub fn shut_down(&self) {
        let no_more_commands = self.0.commands.lock();
        self.refuse_requests();
        drop(no_more_commands);
        self.0.connectors.stop();
        drop(std::mem::take(&mut *self.0.push_queries.lock()));
        let service = self.service();
        let queries = service.queries.values().filter_map(Instance::running);
        std::thread::scope(|scope| queries.for_each(|query| drop(scope.spawn(|| query.stop(Stopping::LeavingGroup)))));
        self.1.iter().for_each(|threads| threads.join());
    }

    pub(crate) fn refuse_requests(&self) {
        self.0.is_shut_down.store(true, Ordering::Relaxed);
        self.0.cluster.news.raise();
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn log(&self) -> &dyn Log {
        &*self.0.runtime.services().log
    }

    pub fn formats(&self) -> &Formats {
        &self.0.runtime.services().formats
    }

    pub fn catalog(&self) -> Catalog {
        self.service().catalog.clone()
    }

    /// Why this server accepts no statement that changes the catalog, if it does not.
    pub fn degraded(&self) -> Option<String> {
        self.service().degraded.clone()
    }

    pub fn has_applied(&self, sequence: i64) -> bool {
        self.service().sequence_number() >= sequence
    }

    /// Waits until the command with this sequence number, perhaps sent to another server, has taken effect here.
    pub fn wait_for_command(&self, sequence: i64, timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + timeout;
        while !self.has_applied(sequence) {
            if Instant::now() > deadline {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("timed out waiting for command {sequence} to arrive"),
                ));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// See [`Runtime::wait_until_idle`].
    pub fn wait_until_idle(&self) {
        self.0.runtime.wait_until_idle();
    }

    pub(crate) fn service(&self) -> Arc<Service> {
        self.0.service.read().clone()
    }

    /// Fails once the engine has been shut down.
    pub fn check_is_running(&self) -> Result<()> {
        match self.0.is_shut_down.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Unavailable, "the server is shutting down")),
            false => Ok(()),
        }
    }

    /// Applies what `read` finds, and returns the ids of those commands.
    pub(crate) fn read_commands(
        &self,
        commands: &mut CommandTopic,
        read: fn(&mut CommandTopic, &mut Vec<Entry>) -> Result<()>,
    ) -> Result<Vec<(String, i64)>> {
        self.check_is_running()?;
        let mut entries = Vec::new();
        let outcome = read(commands, &mut entries);
        let entries: Vec<_> =
            entries.into_iter().map(|(offset, bytes)| (offset, Command::from_bytes(&bytes))).collect();
        let ids = entries
            .iter()
            .filter_map(|(offset, command)| Some((command.as_ref().ok()?.id.clone(), offset.0)))
            .collect();
        if !entries.is_empty() {
            self.change_service(|service| service.apply(entries, &self.0.runtime));
        }
        outcome.map(|()| ids)
    }

    fn change_service(&self, change: impl FnOnce(&mut Service)) {
        let mut service = Service::clone(&self.service());
        change(&mut service);
        service.start_queries(&self.0.runtime, &self.0.settings);
        if service.may_run() {
            self.0.connectors.follow(&service.catalog, &self.0.settings);
        }
        *self.0.service.write() = Arc::new(service);
    }
}

pub(crate) fn open_log(settings: &Settings) -> Result<Arc<dyn Log>> {
    Ok(match settings.kafka()? {
        Some(kafka) => Arc::new(KafkaLog::connect(&kafka)?),
        None => Arc::new(settings.open_embedded_log()?),
    })
}

impl Threads {
    /// `run` must return soon after `signal` is raised, if the engine is gone or shut down.
    fn spawn(
        &self,
        name: &str,
        engine: &Engine,
        signal: Arc<Signal>,
        run: impl FnOnce(&Weak<Inner>, &Arc<Signal>) + Send + 'static,
    ) -> Result<()> {
        let (weak, raised) = (Arc::downgrade(&engine.0), signal.clone());
        let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(freshet_runtime::STACK_SIZE);
        let thread = builder.spawn(move || run(&weak, &raised)).map_err(freshet_runtime::Error::Thread)?;
        self.0.lock().push((signal, thread));
        Ok(())
    }

    fn join(&self) {
        let mut threads = self.0.lock();
        threads.iter().for_each(|(signal, _)| signal.raise());
        // A panic has been reported already.
        threads.drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(threads) = self.1.take().and_then(Arc::into_inner) {
            self.refuse_requests();
            threads.join();
        }
    }
}

/// Applies the commands that other servers write, until the engine is gone.
fn follow(engine: &Weak<Inner>, arrivals: &Signal, had_ended: bool) {
    let mut last_error = None;
    loop {
        arrivals.wait(FOLLOW_RETRY);
        let Some(engine) = Engine::upgrade(engine) else { return };
        let mut commands = engine.0.commands.lock();
        if engine.check_is_running().is_err() {
            return;
        }
        let error = engine.read_commands(&mut commands, CommandTopic::read_available).err();
        let has_ended = engine.service().has_ended && !had_ended;
        drop(commands);
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!("cannot follow the command topic: {error}");
        }
        last_error = error;
        if has_ended {
            tracing::info!("the service was terminated through another server");
            engine.shut_down();
            if let Err(error) = engine.0.runtime.services().remove_state(|_| true) {
                tracing::warn!("cannot delete the local state: {error}");
            }
            engine.0.on_end.get().inspect(|stop| stop());
        }
    }
}
