//! Takes one record through a task's operators, in as many steps as its results need.

use freshet_log::Record;
use freshet_operators::{Row, Stage, Stop, Task};
use freshet_types::codec::Corrupt;
use freshet_types::{Offset, PartitionId, Timestamp};

use super::{Context, Destination, StageTask};
use crate::input::{Feed, Input, note_report};
use crate::interrupted::Interrupted;
use crate::origin::{Lineage, NoOutput, Place, RecordOutput};
use crate::repartition::Messages;

/// A record that is not the next of its input's batch.
pub(super) struct Earlier<'a> {
    pub offset: Offset,
    pub record: Record<'a>,
    /// The partition of a record that has been forwarded.
    pub from: Option<PartitionId>,
}

impl StageTask {
    /// Processes the next record of the input `chosen`, or an `earlier` one. Rows from `waiting_from` on still wait.
    #[inline]
    pub(super) fn process(
        &mut self,
        chosen: usize,
        earlier: Option<Earlier>,
        waiting_from: Timestamp,
        context: &Context,
        destination: &mut dyn Destination,
    ) -> Result<(), Stop> {
        self.arena.reset();
        let (mut others_watermark, mut others_horizon) = (waiting_from, waiting_from);
        for (_, other) in self.inputs.iter().enumerate().filter(|&(at, other)| at != chosen && !other.stands_aside) {
            // In a merge, this row is the earliest of those that the other partitions have.
            if other.is_mixed() || !self.merge.interleaves {
                others_watermark = others_watermark.min(other.watermark);
            }
            if other.is_mixed() {
                others_horizon = others_horizon.min(other.watermark);
            }
        }
        let (is_mixed, is_forwarded) = (self.inputs[chosen].is_mixed(), self.inputs[chosen].stands_aside);
        let StageTask { inputs, state, buffers, arena, latest_seen, limits, advanced, quiet_since, .. } = self;
        let Input { batch, rows, next, partition, feed, watermark, check, last_dropped, .. } = &mut inputs[chosen];
        let horizon_with = |own: Timestamp| if is_mixed { own.min(others_horizon) } else { others_horizon };
        limits.horizon = horizon_with(*watermark).max(limits.horizon);
        let (offset, record) = earlier.as_ref().map_or_else(|| batch.get(*next), |it| (it.offset, it.record));
        let mut decoded = rows.as_ref().filter(|_| earlier.is_none()).and_then(|rows| rows.get(*next));
        let partition = match (check, earlier.and_then(|earlier| earlier.from)) {
            (Some(check), Some(from)) => {
                check.origin.partition = from;
                &check.origin
            }
            _ => &*partition,
        };
        let mut unread = Vec::new();
        let output = &mut RecordOutput::new(Place(partition, offset), *watermark, context, destination);
        output.origin.headers = record.headers;

        match feed {
            Feed::Source { entries, topic_number, .. } => {
                (*quiet_since, output.origin.record) = (None, Some(&record));
                output.origin.lineage = Lineage::Here(*topic_number);
                for (entry, decoder) in entries {
                    match decoded
                        .take()
                        .map_or_else(|| decoder.decode(&record, partition.partition, offset, arena), |row| Ok(*row))
                    {
                        Ok(row) => {
                            if row.time > limits.trusted_until {
                                output.note_ahead_of_clock(row.time, last_dropped);
                            } else if is_mixed || is_forwarded {
                                *latest_seen = row.time.max(*latest_seen);
                            } else {
                                *watermark = row.time.max(*watermark);
                                *latest_seen = (*watermark).max(*latest_seen);
                            }
                            output.origin.time = Some(row.time);
                            let own = if is_forwarded { Timestamp::MAX } else { *watermark };
                            output.origin.watermark = others_watermark.min(own).min(*latest_seen);
                            let task = &mut Task { state, output, buffers, limits: *limits };
                            context.stage.process(*entry, row, arena, task)?;
                            output.note_drop(row.time, last_dropped);
                        }
                        Err(rejected) => output.origin.reject(rejected, None)?,
                    }
                }
                output.settle()?;
            }
            Feed::Repartition { entry, width, senders, .. } => {
                let mut messages =
                    Messages::of(record.value).map_err(|error| output.origin.failure(error.to_string()))?;
                while let Some(message) = messages.read_next()? {
                    arena.reset();
                    let reported = note_report((messages.sender, message.watermark), senders, watermark, state);
                    *latest_seen = reported.min(limits.trusted_until).max(*latest_seen);
                    limits.horizon = horizon_with(*watermark).max(limits.horizon);
                    let bytes = message.row.unwrap_or_default();
                    let mut rest = bytes;
                    let row = message.row.map(|_| Row::read_from(&mut rest, arena)).transpose()?;
                    output.origin.lineage = Lineage::Carried(&bytes[bytes.len() - rest.len()..]);
                    output.origin.time = row.map(|row| row.time);
                    if let Some(row) = row.filter(|row| row.time <= limits.trusted_until) {
                        *latest_seen = row.time.max(*latest_seen);
                    }
                    output.origin.watermark = others_watermark.min(*watermark).min(*latest_seen);
                    let task = &mut Task { state, output, buffers, limits: *limits };
                    if let Some(row) = row {
                        *quiet_since = None;
                        context.stage.process(*entry, row.widened(*width, arena), arena, task)?;
                    }
                    if limits.horizon > std::mem::replace(advanced, limits.horizon) {
                        context.stage.advance(arena, task)?;
                    }
                    row.iter().for_each(|row| output.note_drop(row.time, last_dropped));
                    output.settle()?;
                    if buffers.is_suspended() {
                        unread = messages.to_value();
                        break;
                    }
                }
            }
            Feed::Absent => unreachable!("it has no records"),
            Feed::Misplaced { .. } => unreachable!("a forwarded record waits first, and is processed as its source's"),
        }
        if buffers.is_suspended() {
            let interrupted = Interrupted::new(chosen, offset, record.headers, unread);
            return self.suspend(interrupted, context.stage);
        }
        Ok(())
    }

    #[cold]
    pub(super) fn suspend(&mut self, interrupted: Interrupted, stage: &Stage) -> Result<(), Stop> {
        let (state, buffers, limits) = (&mut self.state, &mut self.buffers, self.limits);
        stage.suspend(&mut Task { state, output: &mut NoOutput, buffers, limits })?;
        stage.backlog.iter().for_each(|backlog| backlog.set_note(Some(&interrupted.to_bytes()), &mut self.state));
        self.interrupted = Some(interrupted);
        Ok(())
    }

    /// Does the backlog's next job or, once there is none, what is left of the record.
    #[cold]
    pub(super) fn resume(
        &mut self,
        interrupted: Interrupted,
        context: &Context,
        destination: &mut dyn Destination,
    ) -> Result<(), Stop> {
        self.arena.reset();
        let watermarks = self.inputs.iter().filter(|input| !input.stands_aside).map(|input| input.watermark);
        let watermark = watermarks.fold(self.first_waiting().min(self.latest_seen), Timestamp::min);
        let input = self.inputs.get(interrupted.input).ok_or(Corrupt)?;
        let output =
            &mut RecordOutput::new(Place(&input.partition, interrupted.offset), watermark, context, destination);
        output.origin.headers = interrupted.headers.as_headers();
        let task = &mut Task { state: &mut self.state, output, buffers: &mut self.buffers, limits: self.limits };
        if context.stage.resume(&self.arena, task)? {
            context.stage.suspend(task)?;
            output.settle()?;
            self.interrupted = Some(interrupted);
            return Ok(());
        }
        context.stage.backlog.iter().for_each(|backlog| backlog.set_note(None, &mut self.state));
        let Some((offset, record)) = interrupted.rest_as_record() else { return Ok(()) };
        let rest = Earlier { offset, record, from: None };
        self.process(interrupted.input, Some(rest), self.first_waiting(), context, destination)
    }
}
