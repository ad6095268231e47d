//! This server's copy of the service. It appends commands only if nothing was written since they were planned, so that
//! two servers cannot both create one name, and it changes only by reading the command topic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use freshet_log::NewTopic;
use parking_lot::{Mutex, RwLock};

use super::topic::Entry;
use super::{Command, CommandTopic, Service};
use crate::reconciler::{Reconciler, Snapshot};
use crate::shutdown::Shutdown;
use crate::{Error, ErrorKind, Result};

const ATTEMPTS: usize = 50;
/// Kafka has several errors for a transaction that another writer has cut short, and some have other causes too.
const ATTEMPTS_AFTER_REFUSAL: u32 = 3;

/// Commands for one transaction.
pub(crate) struct Proposal {
    records: Vec<Vec<u8>>,
    last_id: String,
}

impl Proposal {
    pub fn of(commands: &[Command]) -> Result<Proposal> {
        let records = commands.iter().map(Command::to_bytes).collect::<Result<_, _>>();
        let records = records.map_err(|cause| Error::invalid(format!("the statement cannot be stored: {cause}")))?;
        Ok(Proposal { records, last_id: commands.last().map(|last| last.id.clone()).unwrap_or_default() })
    }
}

pub(crate) struct Replica {
    /// Held while a statement is planned and appended, and while commands are applied.
    commands: Mutex<CommandTopic>,
    snapshot: RwLock<Arc<Snapshot>>,
    /// Nothing is started while this is set.
    is_on_hold: AtomicBool,
    shutdown: Shutdown,
    /// Last, so that queries are dropped before the workers that run them.
    pub reconciler: Reconciler,
}

/// One try at appending commands.
pub(crate) struct Turn<'r> {
    replica: &'r Replica,
    commands: &'r mut CommandTopic,
    /// What to plan against: it has every command that was written before the turn began.
    pub before: Arc<Snapshot>,
}

impl Replica {
    /// Reads the command topic to its end, and runs nothing until [`Replica::release`].
    pub fn on_hold(commands: CommandTopic, reconciler: Reconciler, shutdown: Shutdown) -> Result<Replica> {
        let (commands, snapshot) = (Mutex::new(commands), RwLock::default());
        let replica = Replica { commands, snapshot, is_on_hold: true.into(), shutdown, reconciler };
        replica.read(&mut replica.commands.lock(), CommandTopic::read_to_end)?;
        Ok(replica)
    }

    /// A server of release 0.1.0 that went on, or was started by mistake, would write every result a second time.
    pub fn shut_out_older_release(&self) -> Result<()> {
        let now = self.snapshot();
        if !now.admits_older_release || now.degraded.is_some() {
            return Ok(());
        }
        let proposal = Proposal::of(&Command::shutting_out_older_release())?;
        self.write(|turn| match turn.before.admits_older_release {
            true => Ok(turn.append(&proposal, &[])?.map(drop)),
            false => Ok(Some(())),
        })
    }

    pub fn release(&self) {
        let _no_commands = self.commands.lock();
        self.reconciler.repair_internal_topics(&self.snapshot());
        self.is_on_hold.store(false, Ordering::Relaxed);
        self.converge(self.snapshot().service.clone());
        self.reconciler.remove_orphaned_state(&self.snapshot());
    }

    /// Refuses requests from now on. No command is being applied when it returns.
    pub fn close(&self) {
        let _no_commands = self.commands.lock();
        self.shutdown.begin();
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// Gives `attempt` a turn, and another whenever it returns `None` because it was outrun.
    pub fn write<T, E: From<Error>>(&self, mut attempt: impl FnMut(Turn) -> Result<Option<T>, E>) -> Result<T, E> {
        let commands = &mut *self.commands.lock();
        for _ in 0..ATTEMPTS {
            self.read(commands, CommandTopic::read_to_end)?;
            let before = self.snapshot();
            if let Some(why) = &before.degraded {
                return Err(
                    Error::new(ErrorKind::Unavailable, format!("this server is read-only, because {why}")).into()
                );
            }
            if let Some(done) = attempt(Turn { replica: self, commands, before })? {
                return Ok(done);
            }
        }
        Err(outrun().into())
    }

    /// Applies the commands that other servers have written, without waiting for more.
    pub fn catch_up(&self) -> Result<Arc<Snapshot>> {
        let commands = &mut *self.commands.lock();
        self.read(commands, CommandTopic::read_available).map(|_| self.snapshot())
    }

    pub fn wait_for_command(&self, sequence: i64, timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + timeout;
        while self.snapshot().sequence_number() < sequence {
            if Instant::now() > deadline {
                let message = format!("timed out waiting for command {sequence} to arrive");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Folds what `read` finds into the service, and returns the ids of those commands.
    fn read(
        &self,
        commands: &mut CommandTopic,
        read: fn(&mut CommandTopic, &mut Vec<Entry>) -> Result<()>,
    ) -> Result<Vec<(String, i64)>> {
        self.shutdown.check()?;
        let (mut entries, mut ids) = (Vec::new(), Vec::new());
        let outcome = read(commands, &mut entries);
        if !entries.is_empty() {
            let before = self.snapshot();
            let service = entries.into_iter().fold(before.service.clone(), |service, (offset, bytes)| {
                let command = Command::from_bytes(&bytes);
                ids.extend(command.iter().map(|command| (command.id.clone(), offset.0)));
                service.apply(offset, command)
            });
            if let Some(why) = service.degraded.as_ref().filter(|_| before.degraded.is_none() && !service.has_ended) {
                tracing::error!("{why}; this server goes on with the statements before it, and accepts no new ones");
            }
            self.converge(service);
        }
        outcome.map(|()| ids)
    }

    fn converge(&self, service: Service) {
        let next = match self.is_on_hold.load(Ordering::Relaxed) {
            true => Snapshot::idle(service),
            false => self.reconciler.converge(&self.snapshot(), service),
        };
        *self.snapshot.write() = Arc::new(next);
    }
}

impl Turn<'_> {
    /// Creates the topics, appends, and applies. Returns the last command's sequence number, or `None` if another came
    /// after `before`: the topics are then deleted.
    pub fn append(self, proposal: &Proposal, internal_topics: &[NewTopic]) -> Result<Option<i64>> {
        let Turn { replica, commands, before } = self;
        let topics = &replica.reconciler.topics;
        let (mut failure, mut refusals) = (topics.create_internal(internal_topics).err(), 0);
        let mut attempts = 0..ATTEMPTS;
        let outcome = loop {
            let Some(attempt) = attempts.next() else { return Err(outrun()) };
            // Taking the fence settles an append whose outcome is unknown.
            match commands.take_fence() {
                Err(freshet_log::Error::Fenced(_)) => {
                    back_off(attempt);
                    continue;
                }
                taken => taken?,
            }
            let applied = replica.read(commands, CommandTopic::read_to_end)?;
            if let Some(&(_, sequence)) = applied.iter().find(|(id, _)| *id == proposal.last_id) {
                return Ok(Some(sequence));
            }
            let now = replica.snapshot();
            // This comes first, since the server that outran us may have swept our topics away as we made them.
            if now.sequence != before.sequence || now.degraded != before.degraded {
                break Ok(None);
            }
            if let Some(failure) = failure {
                break Err(failure.into());
            }
            match commands.append(&proposal.records) {
                Ok(()) => {}
                Err(freshet_log::Error::Fenced(_)) => back_off(attempt),
                Err(freshet_log::Error::Kafka { .. }) if refusals < ATTEMPTS_AFTER_REFUSAL => {
                    refusals += 1;
                    back_off(attempt);
                }
                Err(error) => failure = Some(error),
            }
        };
        topics.delete_internal(internal_topics);
        outcome
    }
}

pub(crate) fn outrun() -> Error {
    Error::new(ErrorKind::Unavailable, "other servers kept writing statements: try again")
}

/// Two servers that each took the fence back at once would cut each other off for ever.
fn back_off(attempt: usize) {
    let longest = (attempt as u128 * 150).min(1000);
    std::thread::sleep(Duration::from_millis((uuid::Uuid::new_v4().as_u128() % (longest + 1)) as u64));
}
