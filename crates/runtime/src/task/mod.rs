//! One stage on one partition: takes its inputs' records, in order of time, through the operators.

mod hold;
mod process;
mod screen;

use std::time::{Duration, Instant};

use freshet_log::{Headers, Reader};
use freshet_operators::{Buffers, Row, Stage, Stop, Task, TimeLimits, Waiting};
use freshet_state::TaskState;
use freshet_types::{Arena, Millis, PartitionId, Timestamp};

use crate::input::{Feed, Input};
use crate::interrupted::Interrupted;
use crate::merge::{Ancestry, Merge, Step};
use crate::origin::{NoOutput, Origin, Place, RecordOutput};
use crate::waiting_rows::WaitingRows;
use crate::{Cause, Clock, QueryStats, Result, Tuning};

/// How often a quiet task looks for windows that the wall clock has passed.
const IDLE_STEP: Duration = Duration::from_millis(100);

/// Where the rows that leave a stage go.
pub(crate) trait Destination {
    fn write(&mut self, exit: usize, row: &Row, origin: &Origin) -> Result<(), Stop>;

    /// Takes a record that is skipped, once.
    fn skip(&mut self, _origin: &Origin, _cause: Cause, _problem: &str) -> Result<(), Stop> {
        Ok(())
    }

    /// Sends a stored record of a partition of the source at `first` to the task of the partition `home`.
    fn forward(
        &mut self,
        (_first, _partition): (usize, PartitionId),
        _home: PartitionId,
        _watermark: Timestamp,
        _record: &[u8],
    ) -> Result<(), Stop> {
        unreachable!("only a persistent query checks placement")
    }

    /// Asked before each record, and between the steps of a fan-out.
    fn has_room(&mut self, _state: &TaskState) -> bool {
        true
    }
}

/// What all the tasks of a query have in common.
pub(crate) struct Context<'a> {
    pub stage: &'a Stage,
    pub stats: &'a QueryStats,
    pub tuning: &'a Tuning,
    /// The stage follows time, or one after it does.
    pub needs_watermarks: bool,
    /// Those that the query reads, if it has a repartition to name them after.
    pub source_topics: &'a [String],
    /// See [`QuerySpec::skipped`](crate::QuerySpec::skipped).
    pub skipped: &'a [String],
    pub clock: &'a Clock,
    /// Nobody sees its results yet, so none waits for the wall clock.
    pub is_silent: bool,
}

impl<'a> Context<'a> {
    /// For a stage that sends its rows to no other.
    pub fn alone(stage: &'a Stage, stats: &'a QueryStats, tuning: &'a Tuning) -> Context<'a> {
        let (needs_watermarks, clock) = (stage.follows_time, &crate::clock::SYSTEM);
        Context { stage, stats, tuning, needs_watermarks, source_topics: &[], skipped: &[], clock, is_silent: false }
    }
}

pub(crate) struct StageTask {
    pub inputs: Vec<Input>,
    pub state: TaskState,
    /// The latest trusted event time that it has met, in a record or in a sender's report.
    pub latest_seen: Timestamp,
    /// The version of the probes that its inputs' points are for.
    pub probes_version: u64,
    /// The tasks of a later stage follow its watermark.
    pub sends_watermarks: bool,
    limits: TimeLimits,
    /// The horizon for which the operators have emitted all that is due.
    advanced: Timestamp,
    ancestry: Ancestry,
    merge: Merge,
    waiting_rows: WaitingRows,
    /// `None` if a row has come since the last tick.
    quiet_since: Option<Instant>,
    /// While its stage's backlog has work, it reads no record.
    interrupted: Option<Interrupted>,
    screen_credit: i32,
    buffers: Buffers,
    arena: Arena,
    /// For a record on its way to or from `waiting_rows`, and for its sequence.
    scratch: [Vec<u8>; 2],
}

impl AsMut<StageTask> for StageTask {
    fn as_mut(&mut self) -> &mut StageTask {
        self
    }
}

impl StageTask {
    /// Goes on where the last owner of `state` left off, also in the middle of a step.
    pub fn open(mut inputs: Vec<Input>, mut state: TaskState, context: &Context) -> Result<StageTask, Stop> {
        let (stage, trusted_until) = (context.stage, context.tuning.trusted_until(context.clock));
        let mut latest_seen = stage.time.as_ref().map_or(Timestamp::MIN, |time| time.latest(&mut state));
        for input in &mut inputs {
            latest_seen = input.reports(&mut state).fold(latest_seen, |latest, time| latest.max(time - Millis(1)));
            input.watermark = input.reports(&mut state).min().unwrap_or(input.watermark);
        }
        let note = stage.backlog.as_ref().map_or(Ok(None), |backlog| backlog.note(&mut state))?;
        let interrupted = note.as_deref().map(Interrupted::from_bytes).transpose()?;
        let waiting_rows = stage.time.as_ref().map(|time| WaitingRows::open(time, &mut state)).transpose()?;
        let mut task = StageTask {
            inputs,
            state,
            latest_seen: latest_seen.min(trusted_until),
            probes_version: 0,
            sends_watermarks: false,
            limits: TimeLimits { trusted_until, ..TimeLimits::NONE },
            advanced: if interrupted.is_some() { Timestamp::MIN } else { Timestamp::MAX },
            ancestry: Ancestry::default(),
            merge: Merge::default(),
            waiting_rows: waiting_rows.unwrap_or_default(),
            quiet_since: None,
            interrupted,
            screen_credit: 0,
            buffers: Buffers::default(),
            arena: Arena::new(),
            scratch: Default::default(),
        };
        task.forward_misplaced_sources();
        task.arrange(stage, Ancestry::default());
        // The stream time of 0.1.0 waited for a repartition's senders, and for nobody else.
        if let Some(time) = stage.time.as_ref().filter(|time| time.reached(&mut task.state) == Timestamp::MIN) {
            time.note(task.limits.horizon, &mut task.state);
        }
        Ok(task)
    }

    /// Call it when an input has gained or lost its points.
    pub fn arrange(&mut self, stage: &Stage, ancestry: Ancestry) {
        (self.ancestry, self.merge) = (ancestry, Merge::arrange(&mut self.inputs, stage, ancestry));
        self.limits.horizon = stage.time.as_ref().map_or(Timestamp::MIN, |time| time.reached(&mut self.state));
        self.raise_horizon();
        self.advanced = self.advanced.min(self.limits.horizon);
    }

    pub fn trusted_until(&self) -> Timestamp {
        self.limits.trusted_until
    }

    /// See [`Merge::interleaves`].
    pub fn interleaves(&self) -> bool {
        self.merge.interleaves
    }

    pub fn is_suspended(&self) -> bool {
        self.interrupted.is_some()
    }

    pub fn refill(&mut self, reader: &mut dyn Reader) -> Result<()> {
        self.inputs.iter_mut().try_for_each(|input| input.refill(reader))
    }

    /// Processes the records at hand, until it would have to wait for an input or there is no more room. True if it
    /// did any work.
    pub fn drain(&mut self, context: &Context, destination: &mut dyn Destination) -> Result<bool, Stop> {
        if self.buffers.rows.is_empty() {
            context.stats.take_rows(&mut self.buffers.rows);
        }
        if self.forward_misplaced_sources() {
            self.arrange(context.stage, self.ancestry);
        }
        self.limits.trusted_until = context.tuning.trusted_until(context.clock);
        let mut from_sources = 0;
        let outcome = self.take_steps(&mut from_sources, context, destination);
        let outcome = outcome.and_then(|worked| Ok(self.advance(context, destination)? || worked));
        context.stage.time.iter().for_each(|time| time.note(self.limits.horizon, &mut self.state));
        context.stats.add_read(from_sources, self.latest_seen);
        context.stats.take_rows(&mut self.buffers.rows);
        for input in &mut self.inputs {
            for dropped in input.last_dropped.iter_mut().filter_map(Option::take) {
                context.stats.add_read(0, dropped.time);
                if context.stats.count(dropped.cause) > 0 {
                    context.stats.set_example(dropped.cause, dropped.example(&input.partition.topic, self.latest_seen));
                }
            }
        }
        outcome
    }

    /// The event time that every input is complete up to: see [`Input::watermark_beside`].
    pub fn watermark(&self, latest_elsewhere: Timestamp) -> Timestamp {
        if self.may_have_forwarded_rows() {
            return Timestamp::MIN;
        }
        let of_input = |input: &Input| {
            if self.is_suspended() { input.watermark } else { input.watermark_beside(latest_elsewhere) }
        };
        self.inputs.iter().filter(|input| !input.stands_aside).map(of_input).fold(self.first_waiting(), Timestamp::min)
    }

    /// The time from which it has not yet written the results of records that it has read. [`Timestamp::MAX`] if it has
    /// written all that it will write before the next record.
    pub fn unfinished_from(&self, stage: &Stage) -> Timestamp {
        if self.is_suspended() {
            return Timestamp::MIN;
        }
        let may_have_more = stage.time.is_some()
            && self.advanced < self.latest_seen
            && stage.closings.is_none_or(|closings| closings.next_after(self.advanced) <= self.latest_seen);
        if may_have_more { self.advanced.min(self.first_waiting()) } else { self.first_waiting() }
    }

    #[inline]
    pub fn first_waiting_row(&self) -> Option<Timestamp> {
        self.waiting_rows.first().map(|rank| rank.time)
    }

    /// Makes the state whole. Call it before a commit.
    pub fn store_waiting_rows(&mut self, stage: &Stage) {
        stage.time.iter().for_each(|time| self.waiting_rows.store(time, &mut self.state));
    }

    /// Emits what is due on the wall clock, and says when to call again at the latest.
    pub fn tick(&mut self, context: &Context, destination: &mut dyn Destination) -> Result<Option<Instant>, Stop> {
        let (now, wall_clock, watermark) =
            (context.clock.now(), context.clock.wall_time(), self.watermark(Timestamp::MIN));
        if self.is_suspended() {
            return Ok(Some(now));
        }
        let StageTask { inputs, state, buffers, arena, latest_seen, limits, quiet_since, .. } = self;
        let place = Place(&inputs[0].partition, inputs[0].position());
        let output = &mut RecordOutput::new(place, watermark.min(*latest_seen), context, destination);
        let task = &mut Task { state, output, buffers, limits: *limits };
        arena.reset();
        let mut next_look = None;
        if let Some(timeout) = context.tuning.idle_timeout.filter(|_| context.stage.follows_time) {
            let idle_at = *quiet_since.get_or_insert(now) + timeout;
            if now >= idle_at && inputs.iter().all(Input::is_drained) {
                // A sender that is still catching up may have rows for anything after the horizon.
                let complete = if limits.horizon > *latest_seen { Timestamp::MAX } else { limits.horizon };
                context.stage.close_until(
                    complete.min(wall_clock - Millis(timeout.as_millis() as i64)),
                    arena,
                    task,
                )?;
            }
            next_look = Some(idle_at.max(now + IDLE_STEP));
        }
        let mut due = context.stage.tick(wall_clock, arena, task)?;
        while let Some(time) = due.filter(|_| context.is_silent && !task.buffers.is_suspended()) {
            due = context.stage.tick(time, arena, task)?;
        }
        output.settle()?;
        context.stats.take_rows(&mut buffers.rows);
        if buffers.is_suspended() {
            self.suspend_between_records(context.stage)?;
            return Ok(Some(now));
        }
        let due = due.and_then(|due| now.checked_add(Duration::from_millis(due.0.abs_diff(wall_clock.0))));
        Ok(next_look.into_iter().chain(due).min())
    }

    /// Deletes some expired state. Call it when the state has just been saved.
    pub fn purge(&mut self, stage: &Stage, limit: usize) -> Result<(), Stop> {
        // Stream time has moved on, and the backlog may still need what that lets expire.
        if self.is_suspended() {
            return Ok(());
        }
        let (state, buffers, limits) = (&mut self.state, &mut self.buffers, self.limits);
        stage.purge(limit, &mut Task { state, output: &mut NoOutput, buffers, limits })
    }

    pub fn waiting(&mut self, stage: &Stage) -> Result<Option<Waiting>, Stop> {
        let (state, buffers, limits) = (&mut self.state, &mut self.buffers, self.limits);
        stage.waiting(&mut Task { state, output: &mut NoOutput, buffers, limits })
    }

    #[inline]
    fn take_steps(
        &mut self,
        from_sources: &mut u64,
        context: &Context,
        destination: &mut dyn Destination,
    ) -> Result<bool, Stop> {
        let mut worked = false;
        while !worked || destination.has_room(&self.state) {
            if let Some(interrupted) = self.interrupted.take() {
                self.resume(interrupted, context, destination)?;
                worked = true;
                continue;
            }
            let times = (&mut self.latest_seen, self.limits.trusted_until);
            let Some(step) = self.merge.next_step(&mut self.inputs, self.waiting_rows.first(), times, &self.arena)
            else {
                break;
            };
            if let Step::Process(chosen) | Step::Hold(chosen) | Step::Forward(chosen) = step {
                *from_sources += u64::from(self.inputs[chosen].is_source());
            }
            match step {
                Step::Process(chosen) => {
                    self.process(chosen, None, self.first_waiting(), context, destination)?;
                    self.inputs[chosen].step_forward();
                    if self.inputs[chosen].rows.is_some() && !self.is_suspended() {
                        *from_sources += self.screen(chosen, context);
                    }
                }
                Step::Hold(chosen) => self.hold(chosen, context, destination)?,
                Step::Release => self.release(context, destination)?,
                Step::Forward(chosen) => self.forward(chosen, destination)?,
                Step::Raise(chosen) => {
                    let (position, Input { points, watermark, .. }) =
                        (self.inputs[chosen].position(), &mut self.inputs[chosen]);
                    *watermark =
                        points.iter_mut().fold(*watermark, |known, points| points.take_due(position).max(known));
                }
            }
            worked = true;
        }
        Ok(worked)
    }

    /// Emits what the horizon has made due. True if that had moved.
    fn advance(&mut self, context: &Context, destination: &mut dyn Destination) -> Result<bool, Stop> {
        self.raise_horizon();
        if self.limits.horizon <= self.advanced || self.is_suspended() {
            return Ok(false);
        }
        let watermark = self.watermark(Timestamp::MIN).min(self.advanced).min(self.latest_seen);
        let place = Place(&self.inputs[0].partition, self.inputs[0].position());
        let output = &mut RecordOutput::new(place, watermark, context, destination);
        self.arena.reset();
        let task = &mut Task { state: &mut self.state, output, buffers: &mut self.buffers, limits: self.limits };
        context.stage.advance(&self.arena, task)?;
        output.settle()?;
        self.advanced = self.limits.horizon;
        if self.buffers.is_suspended() {
            self.suspend_between_records(context.stage)?;
        }
        Ok(true)
    }

    /// To the watermark of the slowest mixed input, or to the first row that waits.
    fn raise_horizon(&mut self) {
        let watermarks = self.inputs.iter().filter(|input| input.is_mixed()).map(|input| input.watermark);
        self.limits.horizon = watermarks.fold(self.first_waiting(), Timestamp::min).max(self.limits.horizon);
    }

    #[inline]
    fn first_waiting(&self) -> Timestamp {
        self.first_waiting_row().unwrap_or(Timestamp::MAX)
    }

    /// Whether a source that it takes for well placed may have been forwarded, as before a restart. That source's own
    /// watermark then says nothing of the rows that are on their way back.
    fn may_have_forwarded_rows(&self) -> bool {
        self.inputs.iter().any(|input| match input.feed {
            Feed::Misplaced { source, .. } if input.stands_aside => {
                !input.is_drained() || self.inputs[source].check.as_ref().is_some_and(|check| check.has_failed)
            }
            _ => false,
        })
    }

    /// Starts to forward each source on which this task or another has found a misplaced record. True if there is one.
    fn forward_misplaced_sources(&mut self) -> bool {
        let mut has_changed = false;
        for position in 0..self.inputs.len() {
            let input = &self.inputs[position];
            let (&Feed::Misplaced { source, .. }, true) = (&input.feed, input.stands_aside) else { continue };
            let is_in_use = input.has_record() || input.reports(&mut self.state).any(|time| time > Timestamp::MIN);
            if self.inputs[source].check.as_ref().is_some_and(|check| check.has_failed || is_in_use) {
                for Input { check, stands_aside, .. } in &mut self.inputs {
                    if let Some(check) = check.as_mut().filter(|check| check.first == source) {
                        (check.has_failed, *stands_aside) = (true, true);
                    }
                }
                (self.inputs[position].stands_aside, has_changed) = (false, true);
            }
        }
        has_changed
    }

    fn suspend_between_records(&mut self, stage: &Stage) -> Result<(), Stop> {
        self.suspend(Interrupted::new(0, self.inputs[0].position(), Headers::default(), Vec::new()), stage)
    }
}
