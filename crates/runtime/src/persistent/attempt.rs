//! One attempt of a group member, from joining until it fails or stops: its tasks, and the transactions of their work.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_log::{Member, Membership, OutputId, Receipts, Record, Team, Waker};
use freshet_types::{Offset, PartitionId, Timestamp};

use super::Shared;
use super::active::ActiveTask;
use super::alignment::align;
use super::budget::{Allowance, Budget};
use super::checkpoints;
use super::claims::{Claimant, Holder};
use super::dead_letters::DeadLetters;
use super::exits::{Exit, StageOutputs, TaskExits};
use super::sample::Sample;
use super::startup::Startup;
use crate::global::Gate;
use crate::input::Input;
use crate::pool::NextTurn;
use crate::upstream::Follower;
use crate::{QueryStats, Result};

/// Each commit may delete this many expired entries, and as many again as it wrote, so that expiry keeps up.
const PURGE_AT_LEAST: usize = 10_000;
const STATUS_INTERVAL: Duration = Duration::from_millis(500);
const TRIM_INTERVAL: Duration = Duration::from_secs(10);
/// Keeps the membership alive while there is nothing to do.
const IDLE_TURN: Duration = Duration::from_secs(2);

pub(super) struct Attempt {
    query: Arc<Shared>,
    claimant: Claimant,
    gate: Gate,
    is_gate_open: bool,
    member: Box<dyn Member>,
    /// For each stage.
    outputs: Vec<StageOutputs>,
    dead_letters: DeadLetters,
    checkpoints: OutputId,
    /// `None` until the group has given it an assignment.
    startup: Option<Startup>,
    tasks: Vec<ActiveTask>,
    sample: Sample,
    follower: Follower,
    /// When a task has something to do by the wall clock.
    alarm: Option<Instant>,
    /// After a failure, its tasks hold their state for pull queries and process nothing until then.
    halted_until: Option<Instant>,
    uncommitted: QueryStats,
    budget: Budget,
    /// How long the open transaction's work has taken, which a log that holds the writer back makes longer.
    busy: Duration,
    has_committed: bool,
    last_commit: Instant,
    last_trim: Instant,
    last_status: Instant,
}

impl Attempt {
    pub fn join(
        query: Arc<Shared>,
        position: usize,
        allowance: Allowance,
        halted_until: Option<Instant>,
        waker: Waker,
    ) -> Result<Attempt> {
        let (stages, name) = (&query.wiring.stages, &query.spec.name);
        let topics: Vec<String> =
            stages.iter().flat_map(|stage| &stage.inputs).map(|input| input.topic.clone()).collect();
        let node = query.services.node.id();
        let membership = Membership { group: name.clone(), member_id: format!("{name}-{node}-{position}"), topics };
        let team = Team { id: crate::node::instance_id(name, &node), position, size: query.member_states.lock().len() };
        let mut member = query.services.log.join_in_team(&membership, &team, waker.clone())?;
        let gate = Gate::new(query.global_tables.iter().flatten(), &query.services, waker.clone())?;
        let outputs =
            stages.iter().map(|stage| StageOutputs::open(stage, &query, &mut *member)).collect::<Result<_>>()?;
        let follower = Follower::new(query.services.clone(), query.probes.clone(), waker.clone());
        let claimant = Claimant { claims: query.claims.clone(), holder: Holder::Member(position), waker };
        let (startup, tasks, now) = (None, Vec::new(), Instant::now());
        Ok(Attempt {
            dead_letters: DeadLetters::open(&query, &mut *member)?,
            checkpoints: member.open_output(&query.checkpoints.topic, Receipts::None)?,
            is_gate_open: false,
            halted_until,
            uncommitted: query.stats.uncommitted(),
            query,
            claimant,
            gate,
            member,
            outputs,
            startup,
            tasks,
            sample: Sample::default(),
            follower,
            alarm: None,
            budget: Budget::new(allowance),
            busy: Duration::ZERO,
            has_committed: false,
            last_commit: now,
            last_trim: now,
            last_status: now,
        })
    }

    pub fn is_running(&self) -> bool {
        self.is_gate_open && self.startup.as_ref().is_some_and(Startup::is_done)
    }

    /// Whether it has got past the place where an earlier attempt may have failed.
    pub fn has_proved_itself(&self) -> bool {
        let is_idle =
            |active: &ActiveTask| !active.task.is_suspended() && active.task.inputs.iter().all(Input::is_drained);
        let has_got_on = self.has_committed || (self.tasks.iter().all(is_idle) && !self.has_uncommitted_work());
        self.query.paused.load(Ordering::Relaxed) || (has_got_on && !self.is_halted())
    }

    pub fn is_halted(&self) -> bool {
        self.halted_until.is_some()
    }

    pub fn has_committed(&self) -> bool {
        self.has_committed
    }

    /// For the attempt that follows this one's failure.
    pub fn allowance_after_failure(&self) -> Allowance {
        let mut allowance = self.budget.allowance;
        allowance.note_failure(self.budget.bytes());
        allowance
    }

    pub fn leave(self) -> Result<()> {
        Ok(self.member.leave()?)
    }

    pub fn turn(&mut self) -> Result<NextTurn> {
        if let Some(assignment) = self.member.poll_assignment()? {
            self.tasks.clear();
            (self.budget, self.busy) = (Budget::new(self.budget.allowance), Duration::ZERO);
            self.outputs.iter_mut().flat_map(|outputs| &mut outputs.exits).for_each(Exit::discard);
            (self.sample, self.uncommitted) = (Sample::default(), self.query.stats.uncommitted());
            self.follower =
                Follower::new(self.query.services.clone(), self.query.probes.clone(), self.claimant.waker.clone());
            self.claimant.release(|_| true);
            self.startup = Some(Startup::new(&assignment, &self.query)?);
        }
        let mut worked = false;
        if let Some(startup) = &mut self.startup {
            worked = startup.step(&self.query, &self.claimant, &mut *self.member, &mut self.tasks)?;
        }
        if self.halted_until.take_if(|until| *until <= Instant::now()).is_some() {
            self.has_committed = false;
        }
        self.alarm = self.halted_until;
        self.is_gate_open = self.gate.is_open()?;
        self.introduce_writers();
        if self.query.paused.load(Ordering::Relaxed) {
            // A backlog builds up meanwhile.
            self.sample = Sample::default();
            self.follower.expect_backlog();
        } else if self.is_gate_open && self.halted_until.is_none() {
            worked |= self.process()?;
            let latest = self.latest_seen();
            let followed = self.follower.follow(&mut self.tasks, latest)?;
            worked |= followed.worked;
            self.alarm = self.alarm.into_iter().chain(followed.call_again).min();
        }
        let commit_at = self.last_commit + self.query.spec.tuning.commit_interval;
        let now = Instant::now();
        if now >= self.last_trim + TRIM_INTERVAL {
            // A topic that was created again may have just as many records as were read, and then none arrives.
            self.tasks.iter().try_for_each(|active| active.check_topics(&self.query, self.last_trim))?;
            self.query.checkpoints.close_idle_reader();
            self.trim_repartition_topics();
        }
        if now >= self.last_status + STATUS_INTERVAL {
            self.last_status = now;
            let statuses = self.tasks.iter_mut().map(|active| active.status(&self.query, &mut *self.member));
            let (mut statuses, holder) = (statuses.collect::<Result<Vec<_>>>()?, self.follower.held_back_by());
            statuses.iter_mut().for_each(|(_, status)| status.held_back_by = holder.clone().map(|id| id.0));
            self.claimant.publish(statuses);
            self.query.services.state.flush_if_due()?;
        }
        Ok(match self.has_uncommitted_work() {
            true if now >= commit_at || self.budget.is_full() => self.commit().map(|()| NextTurn::Now)?,
            _ if worked => NextTurn::Now,
            has_work => {
                let latest = if has_work { commit_at } else { now + IDLE_TURN };
                NextTurn::At(self.alarm.map_or(latest, |alarm| alarm.min(latest)))
            }
        })
    }

    /// Gives each task one batch of each input, while the budget lasts. True if any had work.
    fn process(&mut self) -> Result<bool> {
        let (mut worked, started) = (false, Instant::now());
        let (mut served, mut state_bytes) =
            (0, self.tasks.iter().map(|active| active.task.state.changed_bytes()).sum());
        self.budget.begin_turn();
        align(&mut self.tasks, &self.query.wiring);
        // Those that get no turn too: a task that still seemed to have nothing to read would hold nobody back.
        self.tasks.iter_mut().try_for_each(|active| active.task.refill(&mut *self.member))?;
        if !self.sample.is_done(&self.query, &mut self.tasks, &self.claimant.waker)
            || !self.follower.knows_order(&mut self.tasks)?
        {
            return Ok(false);
        }
        self.introduce_writers();
        let query = &self.query;
        for ActiveTask { stage, partition, task, .. } in &mut self.tasks {
            self.budget.begin_task(&task.state, state_bytes);
            let context = query.context(*stage, &self.uncommitted);
            let mut exits = TaskExits {
                outputs: &mut self.outputs[*stage],
                dead_letters: &mut self.dead_letters,
                writer: &mut *self.member,
                budget: &mut self.budget,
                partition: *partition,
            };
            worked |= task.drain(&context, &mut exits)?;
            self.alarm = self.alarm.into_iter().chain(task.tick(&context, &mut exits)?).min();
            exits.finish()?;
            (served, state_bytes) = (served + 1, self.budget.end_task(&task.state));
            if self.budget.is_spent() {
                worked = true;
                break;
            }
        }
        // Those that have had no turn come first in the next.
        self.tasks.rotate_left(served);
        self.busy += if worked { started.elapsed() } else { Duration::ZERO };
        Ok(worked)
    }

    fn introduce_writers(&mut self) {
        for ActiveTask { task, stage, .. } in &mut self.tasks {
            self.follower.introduce(task, &self.query.wiring.stages[*stage].operators);
        }
    }

    fn latest_seen(&self) -> Timestamp {
        self.tasks.iter().map(|active| active.task.latest_seen).max().unwrap_or(Timestamp::MIN)
    }

    fn has_uncommitted_work(&self) -> bool {
        let latest = self.latest_seen();
        self.tasks.iter().any(|active| {
            let has_report = || {
                self.outputs[active.stage].exits.iter().any(Exit::carries_watermarks)
                    && active.task.watermark(latest) > active.reported
            };
            active.moved_inputs().next().is_some()
                || active.task.state.has_changes()
                || has_report()
                || active.unreported_sources(latest).next().is_some()
                || active.unfinished_from
                    != active.task.unfinished_from(&self.query.wiring.stages[active.stage].operators)
        })
    }

    /// Commits outputs, state changes, checkpoints and the group's offsets in one transaction, and only then saves the state.
    pub fn commit(&mut self) -> Result<()> {
        if !self.has_uncommitted_work() {
            return Ok(());
        }
        self.last_commit = Instant::now();
        let (latest, timestamp) = (self.latest_seen(), Some(Timestamp::now()));
        let (member, mut offsets, mut changes) = (&mut *self.member, Vec::new(), 0);
        let mut checkpoint = Vec::new();
        for active in &mut self.tasks {
            let StageOutputs { exits, misplaced, changelog } = &mut self.outputs[active.stage];
            let stage = &self.query.wiring.stages[active.stage].operators;
            active.task.store_waiting_rows(stage);
            active.mixes_keys |= exits.iter().any(Exit::mixes_keys);
            let unfinished_before = std::mem::replace(&mut active.unfinished_from, active.task.unfinished_from(stage));
            active.is_recorded &= unfinished_before == active.unfinished_from;
            for (source, watermark) in Vec::from_iter(active.unreported_sources(latest)) {
                misplaced[source]
                    .iter_mut()
                    .try_for_each(|packer| packer.report(active.partition, watermark, member))?;
                active.task.inputs[source].check.iter_mut().for_each(|check| check.reported = watermark);
            }
            let watermark = active.task.watermark(latest);
            if watermark > active.reported {
                exits.iter_mut().try_for_each(|exit| exit.report(active.partition, watermark, member))?;
                active.reported = watermark;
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
            if active.moved_inputs().next().is_some() {
                active.check_topics(&self.query, self.last_commit)?;
                offsets.extend(active.moved_inputs());
                self.query.checkpoints.write_value(&active.checkpoint(), &mut checkpoint);
                let (key, value) = (Some(active.checkpoint_key.as_bytes()), Some(&checkpoint[..]));
                member.send(
                    self.checkpoints,
                    checkpoints::PARTITION,
                    &Record { key, value, timestamp, ..Record::default() },
                )?;
            }
        }
        let exits = self.outputs.iter_mut().flat_map(|outputs| &mut outputs.exits);
        let written = exits.map(|exit| exit.flush(member)).sum::<Result<u64>>()?;
        let receipts = member.commit(&offsets)?;
        self.has_committed = true;
        let (mut allowance, waited) =
            (self.budget.allowance, std::mem::take(&mut self.busy) + self.last_commit.elapsed());
        allowance.note_commit(self.budget.bytes(), waited);
        self.budget = Budget::new(allowance);

        let query = &self.query;
        query.stats.add_commit(&self.uncommitted, written, self.last_commit.elapsed());
        for ActiveTask { stage, partition, task, committed, is_recorded, changelog_end, .. } in &mut self.tasks {
            (*committed, *is_recorded) = (task.inputs.iter().map(Input::position).collect(), true);
            let is_own = |&&(output, written_to, _): &&(OutputId, PartitionId, Offset)| {
                Some(output) == self.outputs[*stage].changelog && written_to == *partition
            };
            match receipts.iter().find(is_own) {
                Some(&(_, _, end)) => {
                    *changelog_end = Some(end);
                    task.state.save(end)?;
                    task.purge(
                        &query.wiring.stages[*stage].operators,
                        allowance.deletions().min(PURGE_AT_LEAST + changes),
                    )?;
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
                if !input.is_source() && committed > *trimmed {
                    match self.query.services.log.trim(&input.partition, committed) {
                        Ok(()) => *trimmed = committed,
                        Err(error) => tracing::warn!("{error}"),
                    }
                }
            }
        }
    }
}
