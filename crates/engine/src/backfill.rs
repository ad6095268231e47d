//! The commands of a backfill. The user's begins it. One makes the new version the query once that has caught up, and a
//! last one deletes the old version once the runtime has swapped them.

use std::time::Duration;

use freshet_log::{Edge, TopicPartition};
use freshet_plan::{Change, Kind, Operation, PersistentQuery, Start, swap_versions, with_backfill};
use freshet_session::Session;
use freshet_sql::{Statement, parse_statement};
use freshet_types::{Offset, PartitionId, QueryId};

use crate::commands::{Command, Effect, Launch, Proposal, Service};
use crate::reconciler::Reconciler;
use crate::{Engine, Error, Result};

const BUSY_INTERVAL: Duration = Duration::from_millis(50);
const INTERVAL: Duration = Duration::from_secs(1);

/// The launch of `new`, which is to replace the query `old` of the launch `running`.
pub(crate) fn launch(
    new: &PersistentQuery,
    (old, running): (&PersistentQuery, &Launch),
    reconciler: &Reconciler,
) -> Result<Launch> {
    let has_state = |query: &PersistentQuery| Ok::<_, Error>(!reconciler.topics_of("", query, false)?.is_empty());
    let mut new = new.clone();
    if !has_state(&new)? && new.plan.targets().all(|target| target.kind == Kind::Stream) {
        new.plan.start_time = None;
        for step in &mut new.plan.steps {
            if let Operation::Read { start, .. } = &mut step.operation {
                *start = Start::Latest;
            }
        }
    } else if has_state(old)? {
        check_history_is_kept(&new, (old, running), reconciler)?;
    }
    Ok(Launch { replaces: Some(running.name.clone()), ..reconciler.launch(&new)? })
}

/// A version that reads a source whole must find there all that the running one has read.
fn check_history_is_kept(
    new: &PersistentQuery,
    (old, running): (&PersistentQuery, &Launch),
    reconciler: &Reconciler,
) -> Result<()> {
    let (log, mut missing) = (&reconciler.topics.log, Vec::new());
    for step in &new.plan.steps {
        let Operation::Read { source, start: Start::Earliest } = &step.operation else { continue };
        let topic = &source.topic;
        // A compacted table keeps every row, wherever it begins.
        if old.plan.sources().all(|read| read.topic != *topic)
            || (source.kind == Kind::Table && log.is_only_compacted(topic)?)
        {
            continue;
        }
        let began = running.start_offsets.get(topic).or(running.beginnings.get(topic));
        let count = reconciler.runtime.services().partitions.of(step.output.partitions);
        for (number, first_kept) in (0..).zip(log.edges(topic, count, Edge::Start)?) {
            let at = TopicPartition::new(topic, PartitionId(number));
            let first_read = began.and_then(|all| all.get(number as usize)).copied().unwrap_or(Offset(0));
            missing.extend(
                (first_kept > first_read).then(|| format!("offsets {first_read} to {} of {at}", first_kept.0 - 1)),
            );
        }
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the state of {} was built from records that have been deleted: {}. A new version would lack them. To build \
             one from a stream's recent records, give BACKFILL a length such as '7 DAYS'",
            old.id,
            missing.join(", ")
        ))),
    }
}

/// Until its swap is over, the old version needs its sources, and the new one cannot be changed again.
pub(crate) fn check_leaves_swaps_alone(changes: &[Change], service: &Service) -> Result<()> {
    for (query, deployment) in service.deployed() {
        let Some((old, _)) = service.predecessor(deployment) else { continue };
        let is_in_the_way = |change: &Change| match change {
            Change::PutNextVersion(next) => next.id == query.id,
            Change::RemoveSource(name) => old.plan.sources().any(|source| source.name == *name),
            _ => false,
        };
        if changes.iter().any(is_in_the_way) && !changes.contains(&Change::RemoveQuery(query.id.clone())) {
            return Err(Error::invalid(format!(
                "the versions of {} are being swapped: try again in a moment",
                query.id
            )));
        }
    }
    Ok(())
}

/// The turn of the thread that takes backfills to their end.
pub(crate) fn see_through() -> impl FnMut(&Engine) -> Option<Duration> {
    let mut last_error = None;
    move |engine| {
        let outcome = engine.append_due_commands().and_then(|()| engine.follow_changed_windows());
        engine.check_is_running().ok()?;
        let (error, service) = (outcome.err(), engine.snapshot());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!("a backfill cannot go on yet: {error}");
        }
        last_error = error;
        let is_busy = last_error.is_none() && !(service.next_versions.is_empty() && service.outgoing.is_empty());
        Some(if is_busy { BUSY_INTERVAL } else { INTERVAL })
    }
}

impl Engine {
    /// Returns once the query has no version but one.
    pub(crate) fn wait_for_swap(&self, id: &QueryId) -> Result<()> {
        let is_changing = |service: &Service| {
            service.next_versions.contains_key(id) || service.outgoing.values().any(|(old, _)| old.id == *id)
        };
        while is_changing(&self.snapshot()) {
            self.check_is_running()?;
            std::thread::sleep(BUSY_INTERVAL);
        }
        Ok(())
    }

    fn append_due_commands(&self) -> Result<()> {
        let replica = &self.0.replica;
        while self.runtime().is_assignor() && self.due_command(&self.snapshot()).is_some() {
            let before = replica.write(|turn| {
                let before = turn.before.clone();
                let Some(command) = self.due_command(&before) else { return Ok::<_, Error>(Some(before)) };
                Ok(turn.append(&Proposal::of(&[command])?, &[])?.map(|_| before))
            })?;
            replica.reconciler.delete_unused(&before, &replica.snapshot(), None)?;
        }
        Ok(())
    }

    fn due_command(&self, service: &Service) -> Option<Command> {
        let (runtime, marker) = (self.runtime(), || Command::marker(Effect::AtOnce));
        if let Some(name) = service.outgoing.keys().find(|name| runtime.has_been_replaced(name)) {
            let mut command = marker();
            command.replaced = Some(name.clone());
            return Some(command);
        }
        let mut waiting = service.catalog.next_versions().filter(|next| !next.paused);
        let next = waiting.find(|next| runtime.has_caught_up(&service.next_versions[&next.id].launch.name))?;
        let mut command = marker();
        command.changes = swap_versions(&service.catalog, &next.id);
        Some(command)
    }

    /// A query's plan has the length of the windows that it reads. When a swap has changed that, it is built anew.
    fn follow_changed_windows(&self) -> Result<()> {
        let service = self.snapshot();
        let is_quiet = service.outgoing.is_empty() && self.settings().queries_file.is_none();
        for (query, deployment) in service.deployed().filter(|_| is_quiet && self.runtime().is_assignor()) {
            let (query, deployment) = service.next_version(&query.id).unwrap_or((query, deployment));
            let is_outdated =
                query.plan.sources().filter(|read| read.window.is_some()).any(|read| {
                    service.catalog.find_source(&read.name).is_some_and(|source| source.window != read.window)
                });
            if is_outdated && let Ok(Statement::CreateAs(create)) = parse_statement(&query.statement) {
                let mut session = Session { properties: deployment.properties.clone(), ..Session::default() };
                let outcome = self.carry_out(&with_backfill(&create), &query.statement, &mut session);
                outcome.map_err(Error::from_refusal)?;
            }
        }
        Ok(())
    }
}
