//! A share's tasks, from their checkpoints until it fails or stops.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_log::{Batch, Waker};
use freshet_types::{Offset, PartitionId, Timestamp};

use super::Shared;
use super::active::ActiveTask;
use super::alignment::align;
use super::board::TaskId;
use super::exits::{StageOutputs, TaskExits};
use super::outputs::{Outputs, Silence};
use super::sample::Sample;
use super::share::{Scope, Turn};
use super::startup::Startup;
use crate::dataflow::Dataflow;
use crate::idleness::Idleness;
use crate::input::Input;
use crate::swap::Directive;
use crate::task::{Context, StageTask};
use crate::upstream::Follower;
use crate::worker::{Budget, Parcel, Receipt, Route, Size, Tools};
use crate::{Clock, QueryStats, Result};

/// Each commit may delete this many expired entries, and as many again as it wrote, so that expiry keeps up.
const PURGE_AT_LEAST: usize = 10_000;
const STATUS_INTERVAL: Duration = Duration::from_millis(500);
/// A share that has not committed for this long gives back the memory of its buffers.
const ROOM_KEPT: Duration = Duration::from_secs(1);
/// Kafka forgets the offsets of a group with no members after a week.
const MIRROR_AGAIN: Duration = Duration::from_secs(3600);

pub(super) struct Attempt {
    query: Arc<Shared>,
    waker: Waker,
    clock: Clock,
    startup: Startup,
    /// `None` until the log has said what the topics are.
    outputs: Option<Outputs>,
    is_gate_open: bool,
    tasks: Vec<ActiveTask>,
    sample: Sample,
    follower: Follower,
    idleness: Idleness,
    /// The last of a swap's for its query, with the version of all directives when it was looked up.
    directive: (Option<(Directive, Offset)>, u64),
    /// After a failure, its tasks hold their state for pull queries and process nothing until then.
    halted_until: Option<Instant>,
    uncommitted: QueryStats,
    budget: Budget,
    pub has_committed: bool,
    pub has_sent_ahead: bool,
    /// Of all its inputs, as of the last status.
    pub lag: u64,
    last_commit: Instant,
    last_status: Instant,
    last_mirrored: Instant,
    keeps_room: bool,
}

/// What to do once a parcel has been committed.
pub(super) struct Sealed {
    /// Each with the offsets in its checkpoint.
    tasks: Vec<(TaskId, Vec<Offset>)>,
    stats: QueryStats,
    written: u64,
    changes: usize,
}

impl Sealed {
    pub fn count(&self, query: &Shared, took: Duration) {
        query.stats.add_commit(&self.stats, self.written, took);
    }
}

impl Attempt {
    pub fn new(
        query: Arc<Shared>,
        partitions: impl Iterator<Item = PartitionId>,
        waker: Waker,
        flow: &Dataflow,
    ) -> Attempt {
        let now = flow.jobs.clock.now();
        Attempt {
            startup: Startup::new(partitions),
            follower: Follower::new(query.services.clone(), query.probes.clone(), waker.clone()),
            idleness: Idleness::new(query.services.log.clone(), flow.jobs.clone(), &query.spec.tuning, waker.clone()),
            uncommitted: query.stats.uncommitted(),
            clock: flow.jobs.clock.clone(),
            query,
            waker,
            outputs: None,
            is_gate_open: false,
            tasks: Vec::new(),
            sample: Sample::default(),
            directive: (None, 0),
            halted_until: None,
            budget: Budget::default(),
            has_committed: false,
            has_sent_ahead: false,
            lag: 0,
            last_commit: now,
            last_status: now,
            last_mirrored: now,
            keeps_room: false,
        }
    }

    /// If it `is_suspect`, it starts only once each of its outputs has a leader.
    pub fn halted_until(mut self, time: Option<Instant>, is_suspect: bool) -> Attempt {
        (self.halted_until, self.startup.checks_outputs) = (time, is_suspect);
        self
    }

    pub fn add(&mut self, partition: PartitionId) {
        self.startup.add(partition);
    }

    pub fn remove(&mut self, partitions: &[PartitionId]) {
        self.startup.remove(partitions);
        self.tasks.retain(|active| !partitions.contains(&active.partition));
    }

    pub fn is_running(&self) -> bool {
        self.is_gate_open && self.startup.is_done()
    }

    /// Whether it has got past the place where an earlier attempt may have failed.
    pub fn has_proved_itself(&self) -> bool {
        let has_got_on =
            self.has_committed || (self.has_read_all() && !self.has_uncommitted_work() && self.is_settled());
        self.is_stopped() || (has_got_on && self.halted_until.is_none())
    }

    pub fn has_read_all(&self) -> bool {
        self.tasks.iter().all(|active| !active.task.is_suspended() && active.task.inputs.iter().all(Input::is_drained))
    }

    /// Whether a successor could open its tasks, and would not meet the same failure just by that.
    pub fn may_wait_halted(&self) -> bool {
        self.halted_until.is_none() && self.startup.is_done()
    }

    /// A swap waits for its next commit.
    pub fn is_in_a_swap(&self) -> bool {
        self.directive.0.as_ref().is_some_and(|(directive, _)| directive.is_for_a_while())
    }

    pub fn used(&self) -> Size {
        self.budget.used()
    }

    pub fn routes(&self) -> &[Route] {
        self.outputs.as_ref().map_or(&[], |outputs| outputs.outbox.routes())
    }

    pub fn has_immediate(&self) -> bool {
        self.outputs.as_ref().is_some_and(|outputs| outputs.outbox.has_immediate())
    }

    pub fn take_immediate(&mut self) -> Option<Parcel> {
        self.has_sent_ahead = true;
        Some(self.outputs.as_mut()?.outbox.take_immediate())
    }

    pub fn turn(&mut self, tools: &mut Tools, room: Size, scope: Scope) -> Result<Turn> {
        let (query, now, mut turn) = (self.query.clone(), self.clock.now(), Turn::default());
        turn.worked = self.startup.step(&query, tools, &self.waker, &mut self.outputs, &mut self.tasks)?;
        if self.halted_until.take_if(|until| *until <= now).is_some() {
            self.has_committed = false;
        }
        turn.alarm = self.halted_until;
        self.is_gate_open = self.outputs.as_ref().map_or(Ok(false), |outputs| outputs.gate.is_open())?;
        self.introduce_writers();
        self.obey_directive(&tools.flow);
        if self.is_stopped() {
            // A backlog builds up meanwhile. A swap is too short for that.
            if !self.is_in_a_swap() || query.paused.load(Ordering::Relaxed) {
                self.sample = Sample::default();

                self.tasks.iter().for_each(ActiveTask::rest);
            }
        } else if self.is_gate_open && self.halted_until.is_none() {
            self.process(tools, room, scope, &mut turn)?;
            let latest = self.latest_seen();
            self.tasks.iter_mut().for_each(|active| turn.worked |= active.close_at_cut(latest));
            let followed = self.follower.follow(&mut self.tasks, latest)?;
            turn.worked |= followed.worked;
            let ask_again = self.idleness.ask(&mut self.tasks, latest);
            turn.alarm = [turn.alarm, followed.call_again, ask_again, self.sample.due.filter(|&due| due > now)]
                .into_iter()
                .flatten()
                .min();
        }
        turn.alarm = turn.alarm.into_iter().chain(self.publish_status(&tools.flow, now)?).min();
        Ok(turn)
    }

    fn obey_directive(&mut self, flow: &Dataflow) {
        let (known, version) = (&mut self.directive, flow.checkpoints.directives_version());
        if known.1 != version {
            *known = (flow.checkpoints.directive(&self.query.spec.name), version);
        }
        let Some((directive, offset)) = &known.0 else { return };
        self.tasks.iter_mut().for_each(|active| active.obey(directive, *offset));
        self.outputs.iter_mut().filter(|_| !directive.is_silent).for_each(Outputs::end_silence);
    }

    fn is_held(&self) -> bool {
        self.directive.0.as_ref().is_some_and(|(directive, _)| directive.is_held())
    }

    fn is_stopped(&self) -> bool {
        self.query.paused.load(Ordering::Relaxed) || self.is_held()
    }

    /// Gives each task one batch of each input, while the budget lasts.
    fn process(&mut self, tools: &mut Tools, room: Size, scope: Scope, turn: &mut Turn) -> Result<()> {
        self.budget.begin_turn(room, self.tasks.iter().map(|active| active.task.state.changed_bytes()).sum());
        if self.budget.is_full() {
            turn.is_starved = true;
            if !self.sample.is_being_taken() {
                self.tasks.iter_mut().try_for_each(ActiveTask::refill_internal_inputs)?;
            }
            turn.has_rows_in_flight = self.tasks.iter().any(|active| has_rows_in_flight(&active.task));
            return Ok(());
        }
        align(&mut self.tasks, &self.query.wiring);
        // Those that get no turn too: a task that still seemed to have nothing to read would hold nobody back.
        if !self.sample.is_being_taken() {
            self.tasks.iter_mut().try_for_each(ActiveTask::refill)?;
        }
        self.idleness.update(&mut self.tasks);
        if !self.sample.is_done(&self.query, &mut self.tasks, &tools.flow.jobs, &self.waker)?
            || !self.follower.knows_order(&mut self.tasks)?
        {
            return Ok(());
        }
        self.introduce_writers();
        let Some(Outputs { outbox, stages, dead_letters, silence, .. }) = &mut self.outputs else { return Ok(()) };
        let mut served = 0;
        for ActiveTask { stage, partition, task, .. } in &mut self.tasks {
            if scope == Scope::RowsInFlight && !has_rows_in_flight(task) {
                continue;
            }
            self.budget.begin_task(&task.state);
            let context =
                Context { is_silent: silence.is_some(), ..self.query.context(*stage, &self.uncommitted, &self.clock) };
            let (outputs, budget) = (&mut stages[*stage], &mut self.budget);
            let is_muted = matches!(silence, Some(Silence::Muted));
            let mut exits = TaskExits { outputs, dead_letters, outbox, budget, is_muted, partition: *partition };
            turn.worked |= task.drain(&context, &mut exits)?;
            turn.alarm = turn.alarm.into_iter().chain(task.tick(&context, &mut exits)?).min();
            exits.finish()?;
            self.budget.end_task(&task.state);
            served += 1;
            if self.budget.is_spent() {
                turn.worked = true;
                break;
            }
        }
        // Those that have had no turn come first in the next.
        self.tasks.rotate_left(served);
        Ok(())
    }

    /// Returns when to call again, if the status may then be another.
    fn publish_status(&mut self, flow: &Dataflow, now: Instant) -> Result<Option<Instant>> {
        if now < self.last_status + STATUS_INTERVAL {
            return Ok(Some(self.last_status + STATUS_INTERVAL));
        }
        let (is_reading, holder) = (self.halted_until.is_none() && !self.is_stopped(), self.follower.held_back_by());
        let statuses = self.tasks.iter_mut().map(|active| active.status(&self.query, &flow.topics, is_reading));
        let mut statuses = statuses.collect::<Result<Vec<_>>>()?;
        statuses.iter_mut().for_each(|(_, status)| status.held_back_by = holder.clone().map(|id| id.0));
        self.lag = statuses.iter().flat_map(|(_, status)| &status.inputs).map(|input| input.lag()).sum();
        self.last_status = now;
        self.query.board.publish(statuses);
        let is_final = is_reading && self.has_read_all() && !self.follower.is_waiting();
        Ok((!is_final).then_some(now + 2 * STATUS_INTERVAL))
    }

    /// Fails if a topic that it reads is no longer the one that it began with.
    pub fn tend(&mut self, flow: &Dataflow, now: Instant) -> Result<()> {
        if now > self.last_commit + ROOM_KEPT && std::mem::take(&mut self.keeps_room) {
            self.outputs.iter_mut().flat_map(|outputs| &mut outputs.stages).for_each(StageOutputs::free_room);
        }
        if now > self.last_mirrored + MIRROR_AGAIN {
            self.last_mirrored = now;
            self.query.unmirrored.note(self.tasks.iter().filter_map(ActiveTask::recorded_offsets));
        }
        self.outputs.as_ref().map_or(Ok(()), |outputs| outputs.check_sources(&flow.topics))
    }

    fn introduce_writers(&mut self) {
        for ActiveTask { task, stage, .. } in &mut self.tasks {
            self.follower.introduce(task, &self.query.wiring.stages[*stage].operators);
        }
    }

    fn latest_seen(&self) -> Timestamp {
        self.tasks.iter().map(|active| active.task.latest_seen).max().unwrap_or(Timestamp::MIN)
    }

    /// No parcel of its is on the way.
    fn is_settled(&self) -> bool {
        self.tasks.iter().all(ActiveTask::is_settled)
    }

    fn has_uncommitted_work(&self) -> bool {
        self.has_pressing_work() || self.report_deadline().is_some()
    }

    fn has_pressing_work(&self) -> bool {
        let latest = self.latest_seen();
        self.budget.sent_bytes > 0 || self.tasks.iter().any(|active| active.has_pressing_work(&self.query, latest))
    }

    fn report_deadline(&self) -> Option<Instant> {
        let latest = self.latest_seen();
        self.tasks.iter().filter_map(|active| active.report_deadline(latest)).min()
    }

    /// Its tasks report together, since their reports share a record.
    fn must_report(&self, now: Instant) -> bool {
        let latest = self.latest_seen();
        self.is_in_a_swap()
            || self.tasks.iter().any(|active| active.has_urgent_report(latest))
            || self.report_deadline().is_some_and(|deadline| deadline <= now || !self.has_pressing_work())
    }

    /// When its work is due, if it has any and commits are `interval` apart. With no interval, a report does not wait.
    pub fn commit_due(&self, interval: Option<Duration>) -> Option<Instant> {
        let next_commit = self.last_commit + interval.unwrap_or_default();
        let due = self.idleness.holds_commit_until.into_iter().fold(next_commit, Instant::max);
        if self.has_pressing_work() {
            return Some(due);
        }
        self.report_deadline().map(|deadline| if interval.is_some() { deadline.max(due) } else { due })
    }

    /// Adds the changed state and the checkpoints to what the tasks have written.
    pub fn seal(&mut self, flow: &Dataflow) -> Result<(Parcel, Sealed)> {
        let (latest, query, now) = (self.latest_seen(), &*self.query, self.clock.now());
        let must_report = self.must_report(now);
        let Outputs { outbox, stages, .. } = self.outputs.as_mut().expect("only open tasks have work to commit");
        let (mut checkpoints, mut tasks, mut changes) = (Batch::default(), Vec::new(), 0);
        let (time, mut value) = (self.clock.wall_time(), Vec::new());
        for active in &mut self.tasks {
            active.prepare_commit(query, &mut stages[active.stage], latest);
            if must_report {
                active.report(query, &mut stages[active.stage], latest, now);
            }
            changes += active.log_changes(&stages[active.stage], time, outbox)?;
            // Each transaction has a checkpoint, so that a successor who reads them to their end knows its outcome.
            if active.seal() || checkpoints.is_empty() {
                flow.checkpoints.write(
                    &active.checkpoint_key,
                    &active.checkpoint(),
                    time,
                    &mut value,
                    &mut checkpoints,
                );
                tasks.push(((active.stage, active.partition), active.sealed.clone()));
            }
        }
        stages.iter_mut().flat_map(StageOutputs::packers).try_for_each(|packer| packer.send_reports(outbox))?;
        let written = stages.iter_mut().flat_map(|outputs| &mut outputs.exits).map(|exit| exit.flush(outbox)).sum();
        let stats = std::mem::replace(&mut self.uncommitted, query.stats.uncommitted());
        (self.budget, self.last_commit, self.has_sent_ahead) = (Budget::default(), self.clock.now(), false);
        self.idleness.note_commit();
        self.keeps_room = true;
        Ok((outbox.seal(checkpoints), Sealed { tasks, stats, written, changes }))
    }

    /// Saves the state that the log now has.
    pub fn settle(&mut self, sealed: Sealed, receipt: &Receipt, deletions: usize) -> Result<()> {
        self.has_committed = true;
        // Or else, where a commit takes longer than the interval, a backlog would get one batch between two commits.
        if !self.has_read_all() {
            self.last_commit = self.clock.now();
        }
        self.query.unmirrored.note(sealed.tasks.into_iter());
        let Some(Outputs { stages, .. }) = &self.outputs else { return Ok(()) };
        for active in &mut self.tasks {
            let is_own =
                |&&(output, to, _): &&_| Some(output) == stages[active.stage].changelog && to == active.partition;
            let changelog_end = receipt.iter().find(is_own).map(|&(_, _, end)| end);
            active.settle(&self.query, changelog_end, deletions.min(PURGE_AT_LEAST + sealed.changes))?;
        }
        Ok(())
    }
}

fn has_rows_in_flight(task: &StageTask) -> bool {
    task.inputs.iter().any(|input| !input.is_source() && input.has_record())
}
