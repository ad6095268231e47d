//! One partition that a task reads.

use std::sync::{Arc, LazyLock};

use freshet_formats::Formats;
use freshet_log::{Batch, Fetched, InputId, Reader, Record, TopicPartition};
use freshet_operators::Stage;
use freshet_plan::{Kind, Operation, QueryPlan};
use freshet_state::{RegisterId, TaskState};
use freshet_types::{Arena, Millis, Offset, Timestamp};

use crate::idleness::Confirmation;
use crate::key_placement::KeyPlacement;
use crate::merge::Part;
use crate::origin::Dropped;
use crate::shared_reads::{Cursor, DecodedRows};
use crate::upstream::Points;
use crate::{RecordDecoder, Result};

static NO_RECORDS: LazyLock<Arc<Batch>> = LazyLock::new(Arc::default);

pub(crate) struct Input {
    /// `None` if it is filled from a cursor, and not from a reader.
    id: Option<InputId>,
    pub partition: TopicPartition,
    pub feed: Feed,
    pub batch: Arc<Batch>,
    /// Those of `batch`, for the feed's first entry, if they are needed more than once.
    pub rows: Option<Arc<DecodedRows>>,
    /// The position in `batch` of the first record not yet processed.
    pub next: usize,
    /// The event time that this input is known to be complete up to.
    pub watermark: Timestamp,
    /// For a topic that queries write. Its watermark then comes from them, and not from its rows.
    pub points: Option<Points>,
    pub check: Option<PlacementCheck>,
    /// It brings the task no rows: a source that is forwarded, or the topic for that while the source is not.
    pub stands_aside: bool,
    pub part: Part,
    /// It is not read for now, since the other partitions are far behind it in time.
    pub is_ahead: bool,
    /// For each of [`Dropped::CAUSES`].
    pub last_dropped: [Option<Dropped>; Dropped::CAUSES.len()],
    /// Records from this offset on are not read.
    pub stop_at: Option<Offset>,
    /// Up to here it is known whether a copy has mixed the rows of a key.
    pub checked_until: Offset,
    /// Its records up to here were written before the last sample of key placement.
    pub sampled_until: Offset,
    /// The broker has not confirmed that it has nothing to go before the task's other rows.
    pub is_doubted: bool,
    /// With nothing to read, it counts as having passed no later time than this.
    pub idle_until: Timestamp,
    pub confirmation: Confirmation,
    /// How many batches in a row have not reached the end.
    behind_for: u8,
    fetched_until: Offset,
    /// As the reader had heard at the last fetch that did not reach it.
    known_end: Option<Offset>,
    caught_up: bool,
    next_time: Option<Timestamp>,
}

/// For a source whose keys must be on their own partition. Once one is not, all its records go through another topic.
pub(crate) struct PlacementCheck {
    pub placement: KeyPlacement,
    pub has_failed: bool,
    /// The watermark that the other tasks know of.
    pub reported: Timestamp,
    /// Where the forwarded record that is being processed was read.
    pub origin: TopicPartition,
    /// The position of its source's first partition among the task's inputs. The source may have gained others.
    pub first: usize,
}

/// What an input's records are, and which of the stage's entries they go to.
pub(crate) enum Feed {
    /// A topic that a query names twice feeds two entries. `topic_number` is its position among the plan's sources.
    Source { entries: Vec<(usize, RecordDecoder)>, is_table: bool, topic_number: usize },
    /// `senders` holds each sending task's watermark. It is empty when nothing after the repartition follows time.
    Repartition { entry: usize, width: usize, is_table: bool, senders: Vec<RegisterId> },
    /// The records of the input `source`, which the tasks of its other partitions have forwarded.
    Misplaced { source: usize, is_table: bool, senders: Vec<RegisterId> },
    /// Keeps a position free for a partition that a source may gain.
    Absent,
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
        let topic_number = plan.sources().take_while(|source| source.topic != topic).count();
        Ok(Feed::Source { entries, is_table, topic_number })
    }

    pub fn of_repartition(entry: usize, plan: &QueryPlan, stage: &Stage, senders: Vec<RegisterId>) -> Feed {
        let step = &plan.steps[stage.entries[entry].step];
        // Only an aggregation can be replaced by one that reads wider rows than those still in the topic.
        let is_grouped = matches!(plan.steps[step.inputs[0]].operation, Operation::GroupBy { .. });
        let width = if is_grouped { step.output.columns.len() } else { 0 };
        Feed::Repartition { entry, width, is_table: step.output.kind == Kind::Table, senders }
    }

    pub fn first_entry(&self) -> Option<usize> {
        let Feed::Source { entries, .. } = self else { return None };
        entries.first().map(|&(entry, _)| entry)
    }

    /// The event time of a source's record, unless it has none that is trusted.
    pub fn time_of(&mut self, record: &Record, trusted_until: Timestamp, arena: &Arena) -> Option<Timestamp> {
        let Feed::Source { entries, .. } = self else { return None };
        entries[0].1.time_of(record, arena).filter(|&time| time <= trusted_until)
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
        Ok(Input { id: Some(reader.open_input(&partition, from)?), stop_at, ..Input::new(partition, from, feed) })
    }

    pub fn new(partition: TopicPartition, from: Offset, feed: Feed) -> Input {
        Input {
            id: None,
            partition,
            stands_aside: matches!(feed, Feed::Misplaced { .. } | Feed::Absent),
            feed,
            points: None,
            check: None,
            part: Part::default(),
            is_ahead: false,
            batch: NO_RECORDS.clone(),
            rows: None,
            next: 0,
            watermark: Timestamp::MIN,
            last_dropped: Default::default(),
            stop_at: None,
            checked_until: Offset(0),
            sampled_until: Offset(0),
            is_doubted: false,
            idle_until: Timestamp::MAX,
            confirmation: Confirmation::NONE,
            behind_for: 0,
            fetched_until: from,
            known_end: None,
            caught_up: false,
            next_time: None,
        }
    }

    /// Fetches more, if every record so far has been processed.
    pub fn refill(&mut self, reader: &mut dyn Reader) -> Result<()> {
        let Some(id) = self.id.filter(|_| self.wants_records()) else { return Ok(()) };
        let batch = Arc::make_mut(&mut self.batch);
        let fetched = reader.fetch(id, batch)?;
        if fetched.caught_up && batch.is_empty() {
            batch.clear_for_idling();
        }
        self.begin_batch(0, fetched, || reader.known_end(id));
        Ok(())
    }

    /// As [`Input::refill`].
    pub fn refill_from(&mut self, cursor: &Cursor) -> Result<()> {
        if !self.wants_records() {
            return Ok(());
        }
        // First, so that the fetch can use its room again.
        if !self.batch.is_empty() {
            (self.batch, self.rows, self.next) = (NO_RECORDS.clone(), None, 0);
        }
        let (portion, mut first) = (cursor.take()?, 0);
        if let Some(records) = portion.records {
            ((self.batch, first), self.rows) = (records, portion.rows);
        }
        self.begin_batch(first, portion.fetched, || cursor.known_end());
        Ok(())
    }

    fn wants_records(&mut self) -> bool {
        // What an earlier fetch said is out of date: more may have arrived behind the records still at hand.
        self.caught_up = false;
        let is_held_off = self.is_ahead || self.points.as_ref().is_some_and(Points::is_scouting);
        !self.has_record() && !self.has_ended() && !is_held_off
    }

    fn begin_batch(&mut self, first: usize, fetched: Fetched, known_end: impl FnOnce() -> Option<Offset>) {
        (self.next, self.fetched_until, self.caught_up) = (first, fetched.position, fetched.caught_up);
        if !fetched.caught_up && self.has_record() {
            self.known_end = known_end();
        }
        self.behind_for = if fetched.caught_up { 0 } else { self.behind_for.saturating_add(self.has_record().into()) };
        if let Some(check) = self.check.as_mut().filter(|check| !check.has_failed) {
            check.has_failed = check.placement.finds_misplaced(&self.batch, self.partition.partition);
        }
    }

    #[inline]
    pub fn has_record(&self) -> bool {
        self.next < self.batch.len() && self.stop_at.is_none_or(|stop| self.position() < stop)
    }

    #[inline]
    pub fn offers_record(&self) -> bool {
        !self.stands_aside && self.has_record()
    }

    /// Where a successor must resume.
    #[inline]
    pub fn position(&self) -> Offset {
        if self.next < self.batch.len() { self.batch.get(self.next).0 } else { self.fetched_until }
    }

    pub fn fetched_until(&self) -> Offset {
        self.fetched_until
    }

    /// Its records are known to have been written up to here.
    pub fn known_reach(&self) -> Offset {
        self.known_end.unwrap_or_default().max(self.fetched_until)
    }

    pub fn has_backlog(&self) -> bool {
        self.behind_for > 1
    }

    pub fn has_ended(&self) -> bool {
        self.stop_at.is_some_and(|stop| self.position() >= stop)
    }

    /// Nothing is left that is known to be unread.
    pub fn is_drained(&self) -> bool {
        !self.has_record() && (self.caught_up || self.has_ended() || matches!(self.feed, Feed::Absent))
    }

    #[inline]
    pub fn step_forward(&mut self) {
        self.next += 1;
        self.next_time = None;
    }

    /// The event time of the next record. One that has none goes before all others.
    pub fn next_time(&mut self, trusted_until: Timestamp, arena: &Arena) -> Timestamp {
        *self.next_time.get_or_insert_with(|| {
            let time = match self.rows.as_ref().and_then(|rows| rows.get(self.next)) {
                Some(row) => Some(row.time).filter(|&time| time <= trusted_until),
                None => self.feed.time_of(&self.batch.get(self.next).1, trusted_until, arena),
            };
            time.unwrap_or(Timestamp::MIN)
        })
    }

    /// Whether this input may still bring a row that must go before one of `time`.
    #[inline]
    pub fn may_precede(&self, time: Timestamp) -> bool {
        match self.is_mixed() {
            _ if time == Timestamp::MIN || self.stands_aside => false,
            true => self.watermark <= time && (self.part.may_wait || !self.has_record()),
            false => {
                !self.has_record()
                    && (self.is_doubted || !self.is_drained())
                    && (!self.is_ahead || self.watermark <= time)
            }
        }
    }

    /// Its rows come from several tasks or from a query, and are complete only up to its watermark.
    #[inline]
    pub fn is_mixed(&self) -> bool {
        !self.stands_aside && (self.points.is_some() || !self.senders().is_empty())
    }

    /// Its watermark, as the tasks after it are told. With nothing to read it holds nobody back: it counts as having
    /// passed `latest_elsewhere`.
    pub fn watermark_beside(&self, latest_elsewhere: Timestamp) -> Timestamp {
        let latest_elsewhere = latest_elsewhere.min(self.idle_until);
        match self.points.is_none() && self.senders().is_empty() {
            true if self.is_drained() && latest_elsewhere > Timestamp::MIN => {
                self.watermark.max(latest_elsewhere + Millis(1))
            }
            true => self.watermark.max(self.next_time.unwrap_or(Timestamp::MIN)),
            false => self.watermark,
        }
    }

    #[inline]
    pub fn is_source(&self) -> bool {
        matches!(self.feed, Feed::Source { .. })
    }

    pub fn is_written_by_producers(&self) -> bool {
        self.is_source() && self.points.is_none()
    }

    #[inline]
    pub fn is_forwarded(&self) -> bool {
        self.stands_aside && self.is_source()
    }

    #[inline]
    pub fn is_table(&self) -> bool {
        matches!(
            self.feed,
            Feed::Source { is_table: true, .. }
                | Feed::Repartition { is_table: true, .. }
                | Feed::Misplaced { is_table: true, .. }
        )
    }

    #[inline]
    pub fn senders(&self) -> &[RegisterId] {
        match &self.feed {
            Feed::Repartition { senders, .. } | Feed::Misplaced { senders, .. } => senders,
            Feed::Source { .. } | Feed::Absent => &[],
        }
    }

    /// The partitions of the source at `first`, which are one sender when they are forwarded.
    pub fn forwarded_with(inputs: &[Input], first: usize) -> impl Iterator<Item = &Input> {
        inputs.iter().filter(move |input| input.check.as_ref().is_some_and(|check| check.first == first))
    }

    /// The watermark of each sender, as the task's state remembers it.
    pub fn reports<'s>(&'s self, state: &'s mut TaskState) -> impl Iterator<Item = Timestamp> {
        self.senders().iter().map(|&sender| Timestamp(*state.register(sender)))
    }
}

/// Notes what `sender` has reported, and raises `watermark` to that of the sender that has read the least. Returns the
/// latest time that the sender is known to have met.
#[inline]
pub(crate) fn note_report(
    (sender, reported): (usize, Timestamp),
    senders: &[RegisterId],
    watermark: &mut Timestamp,
    state: &mut TaskState,
) -> Timestamp {
    // A partition that a source has gained is forwarded by the task of an earlier one.
    let sender = if sender < senders.len() { Some(sender) } else { sender.checked_rem(senders.len()) };
    let Some(known) =
        sender.map(|sender| senders[sender]).map(|id| state.register(id)).filter(|known| **known < reported.0)
    else {
        return Timestamp::MIN;
    };
    if std::mem::replace(known, reported.0) == watermark.0 {
        *watermark = Timestamp(senders.iter().map(|&id| *state.register(id)).fold(i64::MAX, i64::min));
    }
    // A sender with nothing to read reports a millisecond more than it has met, and that must not go round for ever.
    reported - Millis(1)
}
