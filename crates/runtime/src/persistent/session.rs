//! A lane from joining its group until it fails or stops: its tasks, and the transactions that commit their work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_log::{Batch, InputId, Member, Membership, OutputId, Reader, Receipts, Record, TopicPartition, Waker};
use freshet_state::{Keyspace, TaskState};
use freshet_types::{Offset, PartitionId, Timestamp};

use super::Shared;
use super::exits::{Exit, TaskExits};
use super::restore::Restore;
use crate::input::{Feed, Input};
use crate::pool::NextTurn;
use crate::task::{Context, StageTask};
use crate::{Error, Partitions, Result};

/// Uncommitted state beyond this brings the commit forward.
const COMMIT_AT_BYTES: usize = 32 << 20;
/// Each commit may delete this many expired entries, and as many again as it wrote, so that expiry keeps up.
const PURGE_AT_LEAST: usize = 10_000;
const TRIM_INTERVAL: Duration = Duration::from_secs(10);
/// Keeps the membership alive while there is nothing to do.
const IDLE_TURN: Duration = Duration::from_secs(1);

pub(super) struct Session {
    claim: TableClaim,
    member: Box<dyn Member>,
    waker: Waker,
    /// For each stage, its exits and its changelog.
    outputs: Vec<(Vec<Exit>, Option<OutputId>)>,
    is_assigned: bool,
    has_committed: bool,
    starting: Vec<StartingTask>,
    restore_reader: Option<(Box<dyn Reader>, Batch)>,
    tasks: Vec<ActiveTask>,
    last_commit: Instant,
    last_trim: Instant,
}

struct StartingTask {
    stage: usize,
    partition: PartitionId,
    keyspace: Keyspace,
    /// For each input, where it resumes.
    offsets: Vec<Offset>,
    restore: Option<Restore>,
}

struct ActiveTask {
    stage: usize,
    partition: PartitionId,
    task: StageTask,
    /// For each input.
    committed: Vec<Offset>,
    trimmed: Vec<Offset>,
    reported: Timestamp,
}

/// Withdraws a lane's partitions from pull queries when its session ends.
struct TableClaim {
    query: Arc<Shared>,
    lane: usize,
}

impl TableClaim {
    fn withdraw(&self) {
        self.query.table.write().retain(|_, (lane, _)| *lane != self.lane);
    }
}

impl Drop for TableClaim {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl Session {
    pub fn join(query: Arc<Shared>, lane: usize, waker: Waker) -> Result<Session> {
        let (stages, name) = (&query.wiring.stages, &query.spec.name);
        let topics: Vec<String> =
            stages.iter().flat_map(|stage| &stage.inputs).map(|input| input.topic.clone()).collect();
        let member_id = format!("{name}-{}-{lane}", query.services.node_id);
        let mut member =
            query.services.log.join(&Membership { group: name.clone(), member_id, topics }, waker.clone())?;
        let mut outputs = Vec::new();
        for stage in stages {
            let exits = stage
                .operators
                .exits
                .iter()
                .map(|&step| Exit::open(step, &query, &mut *member))
                .collect::<Result<_>>()?;
            let changelog = stage.changelog.as_ref().map(|topic| member.open_output(topic, Receipts::EndOffsets));
            outputs.push((exits, changelog.transpose()?));
        }
        let (claim, now) = (TableClaim { query, lane }, Instant::now());
        let (starting, restore_reader, tasks) = Default::default();
        Ok(Session {
            claim,
            member,
            waker,
            outputs,
            is_assigned: false,
            has_committed: false,
            starting,
            restore_reader,
            tasks,
            last_commit: now,
            last_trim: now,
        })
    }

    pub fn is_running(&self) -> bool {
        self.is_assigned && self.starting.is_empty()
    }

    pub fn has_committed(&self) -> bool {
        self.has_committed
    }

    pub fn leave(self) -> Result<()> {
        Ok(self.member.leave()?)
    }

    pub fn turn(&mut self) -> Result<NextTurn> {
        if let Some(assignment) = self.member.poll_assignment()? {
            self.take_assignment(&assignment)?;
        }
        let mut worked = self.restore()?;
        if !self.claim.query.paused.load(Ordering::Relaxed) {
            worked |= self.process()?;
        }
        let commit_at = self.last_commit + self.claim.query.spec.tuning.commit_interval;
        let now = Instant::now();
        if now >= self.last_trim + TRIM_INTERVAL {
            self.trim_repartition_topics();
        }
        let is_full =
            self.tasks.iter().map(|active| active.task.state.changed_bytes()).sum::<usize>() > COMMIT_AT_BYTES;
        Ok(match self.has_uncommitted_work() {
            true if now >= commit_at || is_full => self.commit().map(|()| NextTurn::Now)?,
            _ if worked => NextTurn::Now,
            true => NextTurn::At(commit_at),
            false => NextTurn::At(now + IDLE_TURN),
        })
    }

    fn take_assignment(&mut self, assignment: &[TopicPartition]) -> Result<()> {
        self.claim.withdraw();
        (self.tasks, self.starting, self.restore_reader, self.is_assigned) = (Vec::new(), Vec::new(), None, true);
        let query = self.claim.query.clone();
        for (number, stage) in query.wiring.stages.iter().enumerate() {
            self.outputs[number].0.iter_mut().for_each(Exit::discard);
            let reads = |assigned: &&TopicPartition| stage.inputs.iter().any(|input| input.topic == assigned.topic);
            let mut partitions = BTreeSet::new();
            for assigned in assignment.iter().filter(reads) {
                let is_planned = assigned.partition.0 < stage.partitions;
                let keeps_nothing = query.wiring.stages.len() == 1 && stage.changelog.is_none();
                match query.services.partitions {
                    Partitions::FirstOnly if !is_planned => {}
                    _ if is_planned || keeps_nothing => drop(partitions.insert(assigned.partition)),
                    _ => {
                        return Err(Error::PartitionsAdded {
                            topic: assigned.topic.clone(),
                            planned: stage.partitions,
                        });
                    }
                }
            }
            for partition in partitions {
                let task = self.prepare_task(&query, number, partition)?;
                self.starting.push(task);
            }
        }
        Ok(())
    }

    fn prepare_task(&mut self, query: &Shared, stage: usize, partition: PartitionId) -> Result<StartingTask> {
        let (wired, log) = (&query.wiring.stages[stage], &*query.services.log);
        let inputs: Vec<_> = wired.inputs.iter().map(|input| TopicPartition::new(&input.topic, partition)).collect();
        // This waits for the last owner's transaction to end, so it comes before looking at the changelog.
        let committed = self.member.committed(&inputs)?;
        let resume_at = |(input, committed): (&TopicPartition, Option<Offset>)| {
            let first =
                query.spec.start_offsets.get(&input.topic).and_then(|offsets| offsets.get(partition.0 as usize));
            committed.or(first.copied()).map_or_else(|| log.bounds(input).map(|bounds| bounds.start), Ok)
        };
        let offsets = inputs.iter().zip(committed).map(resume_at).collect::<Result<_, _>>()?;
        let keyspace = query.services.keyspace(&wired.layout, &query.spec.name, &format!("{stage}/{partition}"))?;
        let restore = match &wired.changelog {
            Some(topic) => Restore::begin(&keyspace, TopicPartition::new(topic, partition), log)?,
            None => None,
        };
        Ok(StartingTask { stage, partition, keyspace, offsets, restore })
    }

    /// Restores a little more of each starting task, and activates those that are done. True if any got further.
    fn restore(&mut self) -> Result<bool> {
        let mut worked = false;
        for mut starting in std::mem::take(&mut self.starting) {
            if let Some(restore) = &mut starting.restore {
                let (reader, batch) = match &mut self.restore_reader {
                    Some(open) => open,
                    none => none.insert((self.claim.query.services.log.reader(self.waker.clone())?, Batch::default())),
                };
                worked |= restore.step(&starting.keyspace, &mut **reader, batch)?;
            }
            match starting.restore.as_ref().is_none_or(Restore::is_done) {
                true => self.activate(starting)?,
                false => self.starting.push(starting),
            }
        }
        if self.starting.is_empty() {
            self.restore_reader = None;
        }
        Ok(worked)
    }

    fn activate(&mut self, StartingTask { stage, partition, keyspace, offsets, .. }: StartingTask) -> Result<()> {
        let query = &self.claim.query;
        let (wired, plan) = (&query.wiring.stages[stage], &query.spec.plan);
        let mut inputs = Vec::new();
        for (input, &from) in wired.inputs.iter().zip(&offsets) {
            let feed = match input.repartition_entry {
                None => Feed::of_topic(&input.topic, plan, &wired.operators, &query.services.formats)?,
                Some(entry) => Feed::of_repartition(entry, plan, &wired.operators, input.senders.clone()),
            };
            inputs.push(Input::open(
                &mut *self.member,
                TopicPartition::new(&input.topic, partition),
                from,
                None,
                feed,
            )?);
        }
        let task = StageTask::new(inputs, TaskState::open(&wired.layout, keyspace.clone())?);
        if wired.operators.holds_table() {
            query.table.write().insert(partition, (self.claim.lane, keyspace));
        }
        self.tasks.push(ActiveTask {
            stage,
            partition,
            task,
            committed: offsets.clone(),
            trimmed: offsets,
            reported: Timestamp::MIN,
        });
        Ok(())
    }

    /// Gives each task one batch of each input. True if any had records.
    fn process(&mut self) -> Result<bool> {
        let (query, now, mut worked) = (&self.claim.query, Timestamp::now(), false);
        for ActiveTask { stage, partition, task, .. } in &mut self.tasks {
            task.refill(&mut *self.member)?;
            let context = Context {
                stage: &query.wiring.stages[*stage].operators,
                stats: &query.stats,
                tuning: &query.spec.tuning,
            };
            let exits = &mut TaskExits {
                exits: &mut self.outputs[*stage].0,
                writer: &mut *self.member,
                partition: *partition,
                now,
            };
            worked |= task.drain(&context, exits)?;
        }
        Ok(worked)
    }

    fn latest_seen(&self) -> Timestamp {
        self.tasks.iter().map(|active| active.task.latest_seen).max().unwrap_or(Timestamp::MIN)
    }

    fn has_uncommitted_work(&self) -> bool {
        let latest = self.latest_seen();
        self.tasks.iter().any(|active| {
            let has_report = || {
                self.outputs[active.stage].0.iter().any(Exit::carries_progress)
                    && active.task.progress(latest) > active.reported
            };
            active.moved_inputs().next().is_some() || active.task.state.has_changes() || has_report()
        })
    }

    /// Commits outputs, state changes and input offsets in one transaction, and only then saves the state.
    pub fn commit(&mut self) -> Result<()> {
        if !self.has_uncommitted_work() {
            return Ok(());
        }
        self.last_commit = Instant::now();
        let (latest, timestamp) = (self.latest_seen(), Some(Timestamp::now()));
        let (member, mut offsets, mut changes) = (&mut *self.member, Vec::new(), 0);
        for active in &mut self.tasks {
            let (exits, changelog) = &mut self.outputs[active.stage];
            let progress = active.task.progress(latest);
            if progress > active.reported {
                exits.iter_mut().try_for_each(|exit| exit.report(active.partition, progress, member))?;
                active.reported = progress;
            }
            if let Some(changelog) = *changelog {
                active.task.state.changes(|key, value| {
                    changes += 1;
                    member.send(
                        changelog,
                        active.partition,
                        &Record { key: Some(key), value, timestamp, ..Record::default() },
                    )
                })?;
            }
            offsets.extend(active.moved_inputs());
        }
        let written =
            self.outputs.iter_mut().flat_map(|(exits, _)| exits).map(|exit| exit.flush(member)).sum::<Result<u64>>()?;
        let receipts = member.commit(&offsets)?;
        self.has_committed = true;

        let query = &self.claim.query;
        query.stats.add_written(written);
        for ActiveTask { stage, partition, task, committed, .. } in &mut self.tasks {
            *committed = task.inputs.iter().map(Input::position).collect();
            let is_own = |&&(output, written_to, _): &&(OutputId, PartitionId, Offset)| {
                Some(output) == self.outputs[*stage].1 && written_to == *partition
            };
            match receipts.iter().find(is_own) {
                Some(&(_, _, changelog_end)) => {
                    task.state.save(changelog_end)?;
                    task.purge(&query.wiring.stages[*stage].operators, PURGE_AT_LEAST + changes)?;
                }
                None => task.state.trim_caches(),
            }
        }
        Ok(())
    }

    fn trim_repartition_topics(&mut self) {
        self.last_trim = Instant::now();
        for ActiveTask { task, committed, trimmed, .. } in &mut self.tasks {
            for ((input, &committed), trimmed) in task.inputs.iter().zip(&*committed).zip(trimmed) {
                if matches!(input.feed, Feed::Repartition { .. }) && committed > *trimmed {
                    match self.claim.query.services.log.trim(&input.partition, committed) {
                        Ok(()) => *trimmed = committed,
                        Err(error) => tracing::warn!("{error}"),
                    }
                }
            }
        }
    }
}

impl ActiveTask {
    fn moved_inputs(&self) -> impl Iterator<Item = (InputId, Offset)> {
        let positions = self.task.inputs.iter().map(|input| (input.id, input.position()));
        positions.zip(&self.committed).filter(|((_, position), committed)| position > committed).map(|(moved, _)| moved)
    }
}
