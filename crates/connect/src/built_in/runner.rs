//! Runs one built-in connector. Every server joins a group on its journal, and the one that gets the partition works.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Log, Member, Membership, NewTopic};
use freshet_sql::ConnectorKind;

use super::journal::{self, Entry, Transaction};
use super::{BuiltIn, Class, Fault, Pump, open};
use crate::background::{Background, Stop};
use crate::status::noun;
use crate::{Config, Connector, State, Status, Task};

const IDLE_PAUSE: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a server lends its connectors.
#[derive(Clone)]
pub struct Host {
    pub log: Arc<dyn Log>,
    pub node_id: String,
    pub files_dir: Option<PathBuf>,
}

/// A built-in connector that has been created.
#[derive(Clone)]
pub struct Instance {
    pub name: String,
    pub kind: ConnectorKind,
    pub config: Config,
    /// Names its topic, its group and its transactional id.
    pub journal: String,
}

/// Dropping it stops the connector on this server, and waits for that.
pub struct Runner {
    _thread: Background,
}

impl Instance {
    /// Must exist before the connector does, so that a missing one is never taken for a fresh start.
    pub fn journal_topic(&self) -> NewTopic {
        let settings = [
            ("cleanup.policy", "delete"),
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
            ("segment.bytes", "16777216"),
        ];
        NewTopic::new(&self.journal, 1).with_settings(&settings)
    }

    /// The same on every server, since it is read from the journal.
    pub fn describe(&self, log: &dyn Log) -> Connector {
        let state = match journal::latest(log, &self.journal) {
            Ok(Some(Entry { worker, error, .. })) => {
                let state = if error.is_some() { "FAILED" } else { "RUNNING" };
                State { state: state.to_owned(), worker_id: Some(worker), trace: error }
            }
            Ok(None) | Err(Fault::Log(freshet_log::Error::UnknownTopic(_))) => State::default(),
            Err(fault) => State { state: "FAILED".to_owned(), worker_id: None, trace: Some(fault.to_string()) },
        };
        let (connector, tasks) = (State { trace: None, ..state.clone() }, vec![Task { id: 0, state }]);
        Connector {
            config: self.config.clone(),
            status: Status { name: self.name.clone(), connector, tasks, kind: noun(self.kind) },
        }
    }

    /// The one that a source writes, or those that a sink reads.
    pub fn topics(&self) -> Vec<String> {
        BuiltIn::parse(self.kind, &self.config).map(|built_in| built_in.topics().to_vec()).unwrap_or_default()
    }

    /// Deletes what a dropped connector has left.
    pub fn forget(&self, log: &dyn Log) {
        if let Err(error) = log.delete_topic(&self.journal) {
            tracing::warn!("an unused internal topic is left behind: {error}");
        }
        if let Err(error) = log.delete_group(&self.journal) {
            tracing::info!("the group of a dropped connector is left for Kafka to expire: {error}");
        }
    }
}

impl Runner {
    pub fn start(instance: Instance, host: Host) -> std::io::Result<Runner> {
        let thread = Background::spawn("connector", move |stop| {
            let _in_every_line = tracing::error_span!("connector", name = ?instance.name).entered();
            Run { instance, host, stop, member: None, is_chosen: false, pause: FIRST_PAUSE, last_fault: None }
                .until_stopped();
        })?;
        Ok(Runner { _thread: thread })
    }
}

struct Run {
    instance: Instance,
    host: Host,
    stop: Stop,
    member: Option<Box<dyn Member>>,
    is_chosen: bool,
    /// After the next fault.
    pause: Duration,
    last_fault: Option<String>,
}

impl Run {
    fn until_stopped(mut self) {
        while !self.stop.comes_within(Duration::ZERO) {
            if let Err(fault) = self.take_turn() {
                // The log may have failed because the group has moved on, so ask again.
                (self.member, self.is_chosen) = (None, false);
                let pause = self.note(&fault);
                self.stop.comes_within(pause);
            }
        }
        if let Some(Err(error)) = self.member.map(Member::leave) {
            tracing::info!("cannot leave the connector's group: {error}");
        }
    }

    /// Logs a fault, unless it repeats the last, and returns how long to wait.
    fn note(&mut self, fault: &Fault) -> Duration {
        let message = fault.to_string();
        if self.last_fault.as_ref() != Some(&message) {
            tracing::error!("{}; it will try again", message.replace(char::is_control, "\u{fffd}"));
            self.pause = FIRST_PAUSE;
        }
        self.last_fault = Some(message);
        let pause = self.pause;
        self.pause = LONGEST_PAUSE.min(pause * 2);
        pause
    }

    /// Waits, and keeps the membership alive. False as soon as this server is not the one to work.
    fn keeps_turn_for(&mut self, pause: Duration) -> Result<bool, Fault> {
        let deadline = Instant::now() + pause;
        loop {
            let member = match &mut self.member {
                Some(member) => member,
                None => self.member.insert(join(&self.instance.journal, &self.host)?),
            };
            self.is_chosen = member.poll_assignment()?.map_or(self.is_chosen, |assignment| !assignment.is_empty());
            let left = deadline.saturating_duration_since(Instant::now());
            if self.stop.comes_within(left.min(IDLE_PAUSE)) || !self.is_chosen {
                return Ok(false);
            }
            if left <= IDLE_PAUSE {
                return Ok(true);
            }
        }
    }

    fn take_turn(&mut self) -> Result<(), Fault> {
        if !self.keeps_turn_for(IDLE_PAUSE)? {
            return Ok(());
        }
        let Host { log, files_dir, .. } = self.host.clone();
        let directory = || open(files_dir.as_deref());
        match &BuiltIn::parse(self.instance.kind, &self.instance.config)?.0 {
            Class::Generator(generator) => self.work(Some(&generator.topic), || Ok(generator.start())),
            Class::FileSource(source) => self.work(Some(&source.topic), || Ok(source.start(directory()?))),
            Class::FileSink(sink) => self.work(None, || sink.start(&directory()?, &*log)),
        }
    }

    fn work<P: Pump>(&mut self, target: Option<&str>, start: impl Fn() -> Result<P, Fault>) -> Result<(), Fault> {
        let log = self.host.log.clone();
        let (mut transaction, mut last) = Transaction::take_over(&*log, &self.instance.journal, target)?;
        let stored = last.as_ref().map(|entry| serde_json::from_str(&entry.position.to_string())).transpose();
        let mut position: P::Position =
            stored.map_err(|error| format!("its position is damaged: {error}"))?.unwrap_or_default();
        let mut running = None;
        loop {
            let before = position.clone();
            let stepped = running
                .take()
                .map_or_else(&start, Ok)
                .and_then(|mut pump| pump.step(&mut position, &mut transaction).map(|()| pump));
            let (error, pause) = match stepped {
                Ok(pump) => {
                    (running, self.last_fault) = (Some(pump), None);
                    (None, if position == before { IDLE_PAUSE } else { Duration::ZERO })
                }
                Err(fault @ Fault::Log(_)) => return Err(fault),
                Err(fault) => (Some(fault.to_string()), self.note(&fault)),
            };
            let stored = serde_json::to_value(&position).expect("a position is plain JSON");
            let entry = Entry { position: stored, worker: self.host.node_id.clone(), error };
            if last.as_ref() != Some(&entry) {
                transaction.commit(&entry)?;
                last = Some(entry);
            }
            if !self.keeps_turn_for(pause)? {
                return Ok(());
            }
        }
    }
}

fn join(journal: &str, Host { log, node_id, .. }: &Host) -> freshet_log::Result<Box<dyn Member>> {
    let (group, member_id) = (journal.to_owned(), format!("{journal}-{node_id}"));
    log.join(&Membership { group, member_id, topics: vec![journal.to_owned()] }, Arc::new(|| {}))
}
