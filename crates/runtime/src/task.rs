//! One stage on one partition: takes its inputs' records, in order of time, through the operators.

use std::time::{Duration, Instant};

use freshet_log::{Headers, Reader, Record};
use freshet_operators::{Buffers, Row, Stage, Stop, Task, Waiting};
use freshet_state::TaskState;
use freshet_types::codec::Corrupt;
use freshet_types::{Arena, Millis, Offset, Timestamp};

use crate::input::{Feed, Input, slowest};
use crate::interrupted::Interrupted;
use crate::origin::{NoOutput, Origin, Place, RecordOutput};
use crate::repartition::Messages;
use crate::{Cause, QueryStats, Result, Tuning};

/// How often a quiet task looks for windows that the wall clock has passed.
const IDLE_STEP: Duration = Duration::from_millis(100);

/// Where the rows that leave a stage go.
pub(crate) trait Destination {
    fn write(&mut self, exit: usize, row: &Row, origin: &Origin) -> Result<(), Stop>;

    /// Takes a record that is skipped, once.
    fn skip(&mut self, _origin: &Origin, _cause: Cause, _problem: &str) -> Result<(), Stop> {
        Ok(())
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
}

pub(crate) struct StageTask {
    pub inputs: Vec<Input>,
    pub state: TaskState,
    /// The latest event time that it has met, in a record or in a sender's report.
    pub latest_seen: Timestamp,
    horizon: Timestamp,
    /// `None` if a row has come since the last tick.
    quiet_since: Option<Instant>,
    /// While its stage's backlog has work, it reads no record.
    interrupted: Option<Interrupted>,
    buffers: Buffers,
    arena: Arena,
}

impl StageTask {
    pub fn new(mut inputs: Vec<Input>, mut state: TaskState) -> StageTask {
        let mut latest_seen = Timestamp::MIN;
        for input in &mut inputs {
            latest_seen = input.reports(&mut state).fold(latest_seen, Timestamp::max);
            input.watermark = input.reports(&mut state).min().unwrap_or(Timestamp::MIN);
        }
        StageTask {
            horizon: horizon(&inputs),
            inputs,
            state,
            latest_seen,
            quiet_since: None,
            interrupted: None,
            buffers: Buffers::default(),
            arena: Arena::new(),
        }
    }

    /// Finds the step, if any, that the task's last owner was in the middle of.
    pub fn recover(&mut self, stage: &Stage) -> Result<(), Stop> {
        let note = stage.backlog.as_ref().map_or(Ok(None), |backlog| backlog.note(&mut self.state))?;
        self.interrupted = note.as_deref().map(Interrupted::from_bytes).transpose()?;
        Ok(())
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
        let in_time_order = context.stage.follows_time && self.inputs.len() > 1;
        let (mut processed, mut from_sources) = (0, 0);
        if self.buffers.rows.is_empty() {
            context.stats.take_rows(&mut self.buffers.rows);
        }
        let outcome = loop {
            if processed > 0 && !destination.has_room(&self.state) {
                break Ok(true);
            }
            let step = if let Some(interrupted) = self.interrupted.take() {
                self.resume(interrupted, context, destination)
            } else {
                let chosen =
                    if in_time_order { self.earliest_input() } else { self.inputs.iter().position(Input::has_record) };
                let Some(chosen) = chosen else { break Ok(processed > 0) };
                from_sources += u64::from(matches!(self.inputs[chosen].feed, Feed::Source { .. }));
                self.process(chosen, None, context, destination).map(|()| self.inputs[chosen].step_forward())
            };
            processed += 1;
            if let Err(stop) = step {
                break Err(stop);
            }
        };
        context.stats.add_read(from_sources, self.latest_seen);
        context.stats.take_rows(&mut self.buffers.rows);
        for input in &mut self.inputs {
            for dropped in input.last_dropped.iter_mut().filter_map(Option::take) {
                context.stats.set_example(dropped.cause, dropped.example(&input.partition, self.latest_seen));
            }
        }
        outcome
    }

    /// The event time that every input is complete up to. An input with nothing to read holds nobody back: it counts
    /// as having reached `latest_elsewhere`.
    pub fn watermark(&self, latest_elsewhere: Timestamp) -> Timestamp {
        let of_input = |input: &Input| match input.senders().is_empty() && input.is_drained() && !self.is_suspended() {
            true => input.watermark.max(latest_elsewhere),
            false => input.watermark,
        };
        self.inputs.iter().map(of_input).min().unwrap_or(Timestamp::MAX)
    }

    /// Emits what is due on the wall clock, and says when to call again at the latest.
    pub fn tick(&mut self, context: &Context, destination: &mut dyn Destination) -> Result<Option<Instant>, Stop> {
        let (now, wall_clock, watermark) = (Instant::now(), Timestamp::now(), self.watermark(Timestamp::MIN));
        if self.is_suspended() {
            return Ok(Some(now));
        }
        let StageTask { inputs, state, buffers, arena, latest_seen, horizon, quiet_since, .. } = self;
        let place = Place(&inputs[0].partition, inputs[0].position());
        let output = &mut RecordOutput::new(place, watermark, context, destination);
        let task = &mut Task { state, output, buffers, horizon: *horizon };
        arena.reset();
        let mut next_look = None;
        if let Some(timeout) = context.tuning.idle_timeout.filter(|_| context.stage.follows_time) {
            let idle_at = *quiet_since.get_or_insert(now) + timeout;
            if now >= idle_at && inputs.iter().all(Input::is_drained) {
                // A sender that is still catching up may have rows for anything after the horizon.
                let complete = if horizon >= latest_seen { Timestamp::MAX } else { *horizon };
                context.stage.close_until(
                    complete.min(wall_clock - Millis(timeout.as_millis() as i64)),
                    arena,
                    task,
                )?;
            }
            next_look = Some(idle_at.max(now + IDLE_STEP));
        }
        let due = context.stage.tick(wall_clock, arena, task)?;
        output.settle()?;
        context.stats.take_rows(&mut buffers.rows);
        if buffers.is_suspended() {
            self.suspend(
                Interrupted::new(0, self.inputs[0].position(), Headers::default(), Vec::new()),
                context.stage,
            )?;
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
        let (state, buffers, horizon) = (&mut self.state, &mut self.buffers, self.horizon);
        stage.purge(limit, &mut Task { state, output: &mut NoOutput, buffers, horizon })
    }

    pub fn waiting(&mut self, stage: &Stage) -> Result<Option<Waiting>, Stop> {
        let (state, buffers, horizon) = (&mut self.state, &mut self.buffers, self.horizon);
        stage.waiting(&mut Task { state, output: &mut NoOutput, buffers, horizon })
    }

    /// The input whose next record is the earliest, unless another input may still bring an earlier one. At equal
    /// times a table's row goes first, so that a stream's row finds it.
    fn earliest_input(&mut self) -> Option<usize> {
        let mut earliest = None;
        for (position, input) in self.inputs.iter_mut().enumerate().filter(|(_, input)| input.has_record()) {
            let is_table = matches!(input.feed, Feed::Source { is_table: true, .. });
            let candidate = (input.next_time(&self.arena), !is_table, position);
            self.latest_seen = self.latest_seen.max(candidate.0);
            earliest = Some(earliest.map_or(candidate, |earliest| candidate.min(earliest)));
        }
        let (time, _, position) = earliest?;
        let must_wait = self.inputs.iter().any(|input| !input.has_record() && input.may_precede(time));
        (!must_wait).then_some(position)
    }

    #[cold]
    fn suspend(&mut self, interrupted: Interrupted, stage: &Stage) -> Result<(), Stop> {
        let (state, buffers, horizon) = (&mut self.state, &mut self.buffers, self.horizon);
        stage.suspend(&mut Task { state, output: &mut NoOutput, buffers, horizon })?;
        stage.backlog.iter().for_each(|backlog| backlog.set_note(Some(&interrupted.to_bytes()), &mut self.state));
        self.interrupted = Some(interrupted);
        Ok(())
    }

    /// Does the backlog's next job or, once there is none, what is left of the record.
    #[cold]
    fn resume(
        &mut self,
        interrupted: Interrupted,
        context: &Context,
        destination: &mut dyn Destination,
    ) -> Result<(), Stop> {
        self.arena.reset();
        let watermark = self.inputs.iter().map(|input| input.watermark).min().unwrap_or(Timestamp::MAX);
        let input = self.inputs.get(interrupted.input).ok_or(Corrupt)?;
        let output =
            &mut RecordOutput::new(Place(&input.partition, interrupted.offset), watermark, context, destination);
        output.origin.headers = interrupted.headers.as_headers();
        let task = &mut Task { state: &mut self.state, output, buffers: &mut self.buffers, horizon: self.horizon };
        if context.stage.resume(&self.arena, task)? {
            context.stage.suspend(task)?;
            output.settle()?;
            self.interrupted = Some(interrupted);
            return Ok(());
        }
        context.stage.backlog.iter().for_each(|backlog| backlog.set_note(None, &mut self.state));
        interrupted
            .rest_as_record()
            .map_or(Ok(()), |rest| self.process(interrupted.input, Some(rest), context, destination))
    }

    /// Processes the next record of the input `chosen`, or the `rest` of an earlier one.
    #[inline]
    fn process(
        &mut self,
        chosen: usize,
        rest: Option<(Offset, Record)>,
        context: &Context,
        destination: &mut dyn Destination,
    ) -> Result<(), Stop> {
        self.arena.reset();
        let others =
            || self.inputs.iter().enumerate().filter(|&(position, _)| position != chosen).map(|(_, input)| input);
        let others_watermark = others().map(|input| input.watermark).min().unwrap_or(Timestamp::MAX);
        let others_horizon = horizon(others());
        let StageTask { inputs, state, buffers, arena, latest_seen, horizon, quiet_since, .. } = self;
        let Input { batch, next, partition, feed, watermark, last_dropped, .. } = &mut inputs[chosen];
        let (offset, record) = rest.unwrap_or_else(|| batch.get(*next));
        let mut unread = Vec::new();
        let output = &mut RecordOutput::new(Place(partition, offset), *watermark, context, destination);
        output.origin.headers = record.headers;

        match feed {
            Feed::Source { entries, .. } => {
                (*quiet_since, output.origin.record) = (None, Some(&record));
                for (entry, decoder) in entries {
                    match decoder.decode(&record, partition.partition, offset, arena) {
                        Ok(row) => {
                            (*watermark, *latest_seen) = (row.time.max(*watermark), row.time.max(*latest_seen));
                            output.origin.watermark = others_watermark.min(*watermark);
                            context.stage.process(
                                *entry,
                                row,
                                arena,
                                &mut Task { state, output, buffers, horizon: *horizon },
                            )?;
                            output.note_drop(row.time, last_dropped);
                        }
                        Err(rejected) => output.origin.reject(rejected)?,
                    }
                }
                output.settle()?;
            }
            Feed::Repartition { entry, width, senders } => {
                let mut messages =
                    Messages::of(record.value).map_err(|error| output.origin.failure(error.to_string()))?;
                while let Some(message) = messages.read_next()? {
                    arena.reset();
                    let horizon_before = *horizon;
                    if let Some(&sender) = senders.get(messages.sender) {
                        let report = state.register(sender);
                        let was_slowest = *report == watermark.0;
                        (*report, *latest_seen) =
                            (message.watermark.0.max(*report), message.watermark.max(*latest_seen));
                        if was_slowest {
                            *watermark = slowest(senders, state);
                            *horizon = others_horizon.min(*watermark);
                        }
                    }
                    output.origin.watermark = others_watermark.min(*watermark);
                    if let Some(row) = message.row {
                        *quiet_since = None;
                        let row = Row::read(row, arena)?.widened(*width, arena);
                        context.stage.process(
                            *entry,
                            row,
                            arena,
                            &mut Task { state, output, buffers, horizon: *horizon },
                        )?;
                        output.note_drop(row.time, last_dropped);
                    }
                    if *horizon > horizon_before {
                        context.stage.advance(arena, &mut Task { state, output, buffers, horizon: *horizon })?;
                    }
                    output.settle()?;
                    if buffers.is_suspended() {
                        unread = messages.to_value();
                        break;
                    }
                }
            }
        }
        if buffers.is_suspended() {
            let interrupted = Interrupted::new(chosen, offset, record.headers, unread);
            return self.suspend(interrupted, context.stage);
        }
        Ok(())
    }
}

/// The watermark of the slowest sender of any of `inputs`.
#[inline]
fn horizon<'i>(inputs: impl IntoIterator<Item = &'i Input>) -> Timestamp {
    let reporting = inputs.into_iter().filter(|input| !input.senders().is_empty());
    reporting.map(|input| input.watermark).min().unwrap_or(Timestamp::MAX)
}
