//! One partition that a task reads.

use freshet_formats::Formats;
use freshet_log::{Batch, InputId, Reader, TopicPartition};
use freshet_operators::{Row, Stage};
use freshet_plan::{Kind, Operation, QueryPlan};
use freshet_state::{RegisterId, TaskState};
use freshet_types::{Arena, Offset, Timestamp};

use crate::origin::Dropped;
use crate::repartition::Messages;
use crate::{RecordDecoder, Result};

pub(crate) struct Input {
    pub id: InputId,
    pub partition: TopicPartition,
    pub feed: Feed,
    pub batch: Batch,
    /// The position in `batch` of the first record not yet processed.
    pub next: usize,
    /// The event time that this input is known to be complete up to.
    pub watermark: Timestamp,
    /// For a null key, and for being late.
    pub last_dropped: [Option<Dropped>; 2],
    /// Records from this offset on are not read.
    stop_at: Option<Offset>,
    fetched_until: Offset,
    caught_up: bool,
    next_time: Option<Timestamp>,
}

/// What an input's records are, and which of the stage's entries they go to.
pub(crate) enum Feed {
    /// A topic that a query names twice feeds two entries.
    Source { entries: Vec<(usize, RecordDecoder)>, is_table: bool },
    /// `senders` holds each sending task's watermark. It is empty when nothing after the repartition follows time.
    Repartition { entry: usize, width: usize, senders: Vec<RegisterId> },
}

impl Feed {
    /// For a topic that `stage` reads streams or tables from.
    pub fn of_topic(topic: &str, plan: &QueryPlan, stage: &Stage, formats: &Formats) -> Result<Feed> {
        let (mut entries, mut is_table) = (Vec::new(), false);
        for (position, entry) in stage.entries.iter().enumerate() {
            if let Operation::Read { source, .. } = &plan.steps[entry.step].operation
                && source.topic == topic
            {
                entries.push((position, RecordDecoder::new(source, &plan.used_columns(entry.step), formats)?));
                is_table |= source.kind == Kind::Table;
            }
        }
        Ok(Feed::Source { entries, is_table })
    }

    pub fn of_repartition(entry: usize, plan: &QueryPlan, stage: &Stage, senders: Vec<RegisterId>) -> Feed {
        let step = &plan.steps[stage.entries[entry].step];
        // Only an aggregation can be replaced by one that reads wider rows than those still in the topic.
        let is_grouped = matches!(plan.steps[step.inputs[0]].operation, Operation::GroupBy { .. });
        Feed::Repartition { entry, width: if is_grouped { step.output.columns.len() } else { 0 }, senders }
    }
}

impl Input {
    pub fn open(
        reader: &mut dyn Reader,
        partition: TopicPartition,
        from: Offset,
        stop_at: Option<Offset>,
        feed: Feed,
    ) -> Result<Input> {
        Ok(Input {
            id: reader.open_input(&partition, from)?,
            partition,
            feed,
            batch: Batch::default(),
            next: 0,
            watermark: Timestamp::MIN,
            last_dropped: [None; 2],
            stop_at,
            fetched_until: from,
            caught_up: false,
            next_time: None,
        })
    }

    /// Fetches more, if every record so far has been processed.
    pub fn refill(&mut self, reader: &mut dyn Reader) -> Result<()> {
        // What an earlier fetch said is out of date: more may have arrived behind the records still at hand.
        self.caught_up = false;
        if !self.has_record() && !self.has_ended() {
            let fetched = reader.fetch(self.id, &mut self.batch)?;
            (self.next, self.fetched_until, self.caught_up) = (0, fetched.position, fetched.caught_up);
            if self.caught_up && self.batch.is_empty() {
                self.batch.clear_for_idling();
            }
        }
        Ok(())
    }

    #[inline]
    pub fn has_record(&self) -> bool {
        self.next < self.batch.len() && self.stop_at.is_none_or(|stop| self.position() < stop)
    }

    /// Where a successor must resume.
    pub fn position(&self) -> Offset {
        if self.next < self.batch.len() { self.batch.get(self.next).0 } else { self.fetched_until }
    }

    pub fn has_ended(&self) -> bool {
        self.stop_at.is_some_and(|stop| self.position() >= stop)
    }

    /// Nothing is left that is known to be unread.
    pub fn is_drained(&self) -> bool {
        !self.has_record() && (self.caught_up || self.has_ended())
    }

    #[inline]
    pub fn step_forward(&mut self) {
        self.next += 1;
        self.next_time = None;
    }

    /// The event time of the next record. One that has none, or reports only a watermark, goes before all others.
    pub fn next_time(&mut self, arena: &Arena) -> Timestamp {
        *self.next_time.get_or_insert_with(|| {
            let record = self.batch.get(self.next).1;
            let time = match &mut self.feed {
                Feed::Source { entries, .. } => entries[0].1.time_of(&record, arena),
                Feed::Repartition { .. } => {
                    Messages::of(record.value).ok().and_then(|mut all| Row::read_time(all.read_next().ok()??.row?).ok())
                }
            };
            time.unwrap_or(Timestamp::MIN)
        })
    }

    /// Whether this input, which has no record at hand, may still bring one from before `time`.
    pub fn may_precede(&self, time: Timestamp) -> bool {
        match self.senders() {
            [] => !self.is_drained() && time > Timestamp::MIN,
            _ => self.watermark < time,
        }
    }

    pub fn senders(&self) -> &[RegisterId] {
        match &self.feed {
            Feed::Repartition { senders, .. } => senders,
            Feed::Source { .. } => &[],
        }
    }

    /// The watermark of each sender, as the task's state remembers it.
    pub fn reports<'s>(&'s self, state: &'s mut TaskState) -> impl Iterator<Item = Timestamp> {
        self.senders().iter().map(|&sender| Timestamp(*state.register(sender)))
    }
}

/// The watermark of the sender that has read the least. With no senders, nothing holds time back.
#[inline]
pub(crate) fn slowest(senders: &[RegisterId], state: &mut TaskState) -> Timestamp {
    Timestamp(senders.iter().map(|&sender| *state.register(sender)).fold(i64::MAX, i64::min))
}
