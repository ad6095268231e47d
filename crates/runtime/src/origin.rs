//! The record that a task is processing, and what is noted when it goes wrong.

use std::cell::OnceCell;
use std::fmt;

use freshet_log::{Headers, Record, TopicPartition};
use freshet_operators::{Notice, Output, Row, Stop};
use freshet_state::TaskState;
use freshet_types::codec::{read_unsigned, write_unsigned};
use freshet_types::{Offset, PartitionId, Timestamp};

use crate::error::stop;
use crate::stats::shortened;
use crate::stopping_record::Stopped;
use crate::task::{Context, Destination};
use crate::{Cause, Error, OnBadRecord, Rejected, Result};

pub(crate) struct Origin<'a> {
    pub place: Place<'a>,
    /// `None` for a row that has been repartitioned, or that the clock has released.
    pub record: Option<&'a Record<'a>>,
    pub headers: Headers<'a>,
    pub lineage: Lineage<'a>,
    /// The event time of the row that is being processed.
    pub time: Option<Timestamp>,
    /// The task's watermark, with this record.
    pub watermark: Timestamp,
    context: &'a Context<'a>,
    /// The first reason to skip it.
    skipped: OnceCell<Box<(Cause, String)>>,
}

/// Which record of a stream or table a row comes from.
#[derive(Clone, Copy)]
pub(crate) enum Lineage<'a> {
    /// The one at the origin's place, whose topic has this position in [`Context::source_topics`].
    Here(usize),
    /// As [`Origin::write_lineage`] wrote it before a repartition. Empty if it is not known.
    Carried(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(crate) struct Place<'a>(pub &'a TopicPartition, pub Offset);

pub(crate) struct RecordOutput<'a> {
    pub origin: Origin<'a>,
    destination: &'a mut dyn Destination,
    /// Why an operator has dropped the row.
    dropped: Option<Cause>,
}

/// The last row that an operator dropped, or that moved no watermark. Its example is written once for a batch, since every row may be late.
#[derive(Clone, Copy)]
pub(crate) struct Dropped {
    pub cause: Cause,
    pub partition: PartitionId,
    pub offset: Offset,
    pub time: Timestamp,
}

impl Origin<'_> {
    /// Skips the record, or stops the query if the fault is not the record's or the settings say so. `result` is the row
    /// that could not be written, if it is that.
    #[cold]
    pub fn reject(&self, rejected: Rejected, result: Option<&Row>) -> Result<(), Stop> {
        let Context { tuning, skipped, .. } = self.context;
        let Some(cause) = rejected.cause else { return Err(self.failure(rejected.problem)) };
        let setting = match cause {
            Cause::Undecodable => tuning.on_undecodable,
            Cause::BadTimestamp => tuning.on_bad_timestamp,
            _ => tuning.on_unencodable,
        };
        if setting == OnBadRecord::Fail {
            let (partition, offset) = self.source();
            // What a window or a timer emits may be set off by another record at the next try.
            let id = match result.filter(|row| Some(row.time) != self.time) {
                Some(row) => shortened(&format!("{} {:?} {:?}", row.time.0, row.window, row.key)).to_owned(),
                None => format!("{}/{}/{offset}", partition.topic, partition.partition),
            };
            if !skipped.contains(&id) {
                return Err(stop(Error::Stopped(Stopped { partition, offset, id, problem: rejected.problem }.into())));
            }
        }
        self.skip(cause, rejected);
        Ok(())
    }

    #[cold]
    pub fn skip(&self, cause: Cause, rejected: Rejected) {
        let (partition, offset) = self.source();
        self.context.stats.bad_record(cause, &rejected, &Place(&partition, offset), self.record);
        self.skipped.get_or_init(|| Box::new((cause, rejected.problem)));
    }

    /// Where its record of a stream or table is, or else its own place.
    #[cold]
    pub fn source(&self) -> (TopicPartition, Offset) {
        let carried = || {
            let Lineage::Carried(mut bytes) = self.lineage else { return None };
            let mut next = || read_unsigned(&mut bytes).ok();
            let topic = self.context.source_topics.get(next()? as usize)?;
            Some((TopicPartition::new(topic, PartitionId(next()? as u32)), Offset(next()? as i64)))
        };
        carried().unwrap_or_else(|| (self.place.0.clone(), self.place.1))
    }

    #[inline]
    pub fn write_lineage(&self, out: &mut Vec<u8>) {
        match (self.lineage, self.place) {
            (Lineage::Carried(bytes), _) => out.extend_from_slice(bytes),
            (Lineage::Here(topic), Place(at, offset)) => [topic as u64, at.partition.0.into(), offset.0 as u64]
                .into_iter()
                .for_each(|it| write_unsigned(it, out)),
        }
    }

    #[cold]
    pub fn failure(&self, problem: String) -> Stop {
        stop(Error::Record { place: self.place.to_string(), problem })
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {}, partition {}, offset {}", self.0.topic, self.0.partition, self.1)
    }
}

impl<'a> RecordOutput<'a> {
    #[inline]
    pub fn new(
        place: Place<'a>,
        watermark: Timestamp,
        context: &'a Context<'a>,
        destination: &'a mut dyn Destination,
    ) -> RecordOutput<'a> {
        let (record, headers, time, skipped) = Default::default();
        let origin =
            Origin { place, record, headers, lineage: Lineage::Carried(&[]), time, watermark, context, skipped };
        RecordOutput { origin, destination, dropped: None }
    }

    /// Call it after each row, whose event time is `time`.
    #[inline]
    pub fn note_drop(&mut self, time: Timestamp, last: &mut [Option<Dropped>]) {
        self.dropped.take().into_iter().for_each(|cause| self.note_example(cause, time, last));
    }

    #[cold]
    pub fn note_ahead_of_clock(&self, time: Timestamp, last: &mut [Option<Dropped>]) {
        if self.origin.context.needs_watermarks {
            self.origin.context.stats.add(Cause::AheadOfClock);
        }
        self.note_example(Cause::AheadOfClock, time, last);
    }

    fn note_example(&self, cause: Cause, time: Timestamp, last: &mut [Option<Dropped>]) {
        let (Place(from, offset), position) = (self.origin.place, Dropped::CAUSES.iter().position(|&it| it == cause));
        position.into_iter().for_each(|at| last[at] = Some(Dropped { cause, partition: from.partition, offset, time }));
    }

    /// Sends the dead letter, if something was skipped since the last call.
    #[inline]
    pub fn settle(&mut self) -> Result<(), Stop> {
        match self.origin.skipped.take() {
            Some(skipped) => self.destination.skip(&self.origin, skipped.0, &skipped.1),
            None => Ok(()),
        }
    }
}

impl Output for RecordOutput<'_> {
    #[inline]
    fn write(&mut self, exit: usize, row: &Row) -> Result<(), Stop> {
        self.destination.write(exit, row, &self.origin)
    }

    #[inline]
    fn has_room(&mut self, state: &TaskState) -> bool {
        self.destination.has_room(state) || self.origin.context.stage.backlog.is_none()
    }

    fn notice(&mut self, notice: Notice) {
        let Origin { context, place, record, .. } = &self.origin;
        let cause = match notice {
            Notice::ExpressionFailed(error) => {
                let rejected = Rejected { cause: None, problem: error.to_string(), side: None };
                return context.stats.bad_record(Cause::ExpressionFailed, &rejected, place, *record);
            }
            Notice::Late => Cause::Late,
            Notice::NullKey => Cause::NullKey,
        };
        if context.tuning.keeps_dropped_rows {
            let why = if cause == Cause::Late { "it came too late" } else { "its key is null" };
            self.origin.skipped.get_or_init(|| Box::new((cause, why.to_owned())));
        }
        context.stats.add(cause);
        self.dropped = Some(cause);
    }
}

impl Dropped {
    pub const CAUSES: [Cause; 3] = [Cause::NullKey, Cause::Late, Cause::AheadOfClock];

    /// `latest` is the latest event time that the task has met.
    pub fn example(&self, topic: &str, latest: Timestamp) -> String {
        let partition = TopicPartition::new(topic, self.partition);
        let (place, time) = (Place(&partition, self.offset), date_time(self.time));
        match self.cause {
            Cause::Late => format!("{place}: its time is {time}, and rows up to {} had come", date_time(latest)),
            Cause::AheadOfClock => format!("{place}: its time is {time}"),
            _ => format!("{place}: the row of {time} has a null key, or null in what it is grouped or joined by"),
        }
    }
}

/// In UTC, or as a number where no calendar reaches.
pub fn date_time(time: Timestamp) -> String {
    jiff::Timestamp::from_millisecond(time.0).map_or_else(|_| format!("{} ms", time.0), |time| time.to_string())
}

/// For work that emits nothing.
pub(crate) struct NoOutput;

impl Output for NoOutput {
    fn write(&mut self, _: usize, _: &Row) -> Result<(), Stop> {
        Ok(())
    }

    fn notice(&mut self, _: Notice) {}
}
