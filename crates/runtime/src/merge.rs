//! Which row a task takes next, so that its results do not depend on which partition was read first.
//!
//! A partition that a producer has written is taken in its own order. One that is *mixed*, because several tasks write it,
//! is in order only as far as its watermark says. Its rows wait in [`WaitingRows`](crate::waiting_rows::WaitingRows)
//! while an earlier row may still come that they must not overtake.

use freshet_operators::Stage;
use freshet_plan::RowOrder;
use freshet_types::{Arena, Timestamp};

use crate::input::{Feed, Input};
use crate::waiting_rows::Rank;

/// Each names a position among the task's inputs.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Process(usize),
    /// Adds the next record's rows to those that wait.
    Hold(usize),
    /// Processes the first of the rows that wait.
    Release,
    /// Sends the next record to its key's partition.
    Forward(usize),
    /// Takes the watermark of the queries that write the input.
    Raise(usize),
}

/// What follows from a task's stage and from who writes its inputs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Merge {
    /// The rows of different inputs meet in order of time.
    pub interleaves: bool,
    holds_rows: bool,
    /// Some input is forwarded, or written by a query.
    has_chores: bool,
}

/// An input's part in the merge.
#[derive(Clone, Copy, Default)]
pub(crate) struct Part {
    pub may_wait: bool,
    /// Its own rows must be put in order of time.
    is_sorted: bool,
    pub sequence: Sequence,
}

/// Which of an input's rows keep their order, even where their times do not.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Sequence {
    /// None do, or their sender's watermark sees to it.
    #[default]
    None,
    OfKey,
    OfSender,
}

/// How the rows that a query reads were written.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Ancestry {
    /// By producers, so a task's watermark is the latest time that it has read.
    #[default]
    Producers,
    /// By queries that kept each key's rows in their order.
    InOrder,
    Mixed,
}

impl Merge {
    /// Gives each input its part. `ancestry` is that of all the query's sources.
    pub fn arrange(inputs: &mut [Input], stage: &Stage, ancestry: Ancestry) -> Merge {
        // A key of a topic that has grown lies on two of the task's partitions.
        let has_grown = inputs.iter().any(|input| input.partition.partition != inputs[0].partition.partition);
        let interleaves =
            (stage.follows_time || has_grown) && inputs.iter().filter(|input| !input.stands_aside).count() > 1;
        let needs_order = stage.row_order != RowOrder::Any;
        for input in inputs.iter_mut() {
            let keeps_order = input.points.as_ref().is_some_and(|points| points.keeps_order);
            let (is_sorted, sequence) = match &input.feed {
                // A copy's first mixed row may belong before one that it has written already.
                Feed::Source { is_table: false, .. } if keeps_order => (needs_order, Sequence::OfKey),
                Feed::Source { .. } if keeps_order => (stage.row_order == RowOrder::OfAllKeys, Sequence::OfKey),
                Feed::Source { .. } => (needs_order, Sequence::None),
                Feed::Absent => (false, Sequence::None),
                Feed::Repartition { is_table: true, .. } => (needs_order, Sequence::OfKey),
                Feed::Repartition { senders, .. } => match ancestry {
                    Ancestry::Mixed => (needs_order, Sequence::None),
                    Ancestry::InOrder if needs_order => (senders.len() > 1, Sequence::OfSender),
                    _ => (needs_order && senders.len() > 1, Sequence::None),
                },
                // A key's rows may come from several partitions. A table's latest must win, and a join passes them on.
                Feed::Misplaced { is_table, .. } => (needs_order || interleaves || *is_table, Sequence::None),
            };
            let is_forwarded = matches!(input.feed, Feed::Misplaced { .. });
            let may_wait = stage.time.is_some() && input.is_mixed() && (is_sorted || interleaves || is_forwarded);
            input.part = Part { may_wait, is_sorted: may_wait && is_sorted, sequence };
        }
        Merge {
            interleaves,
            holds_rows: inputs.iter().any(|input| input.part.may_wait),
            has_chores: inputs.iter().any(|input| input.points.is_some() || input.is_forwarded()),
        }
    }

    /// `None` if the task must wait for an input. `latest_seen` rises to the times that it looks at.
    #[inline]
    pub fn next_step(
        self,
        inputs: &mut [Input],
        first_waiting: Option<Rank>,
        (latest_seen, trusted_until): (&mut Timestamp, Timestamp),
        arena: &Arena,
    ) -> Option<Step> {
        if self.has_chores
            && let Some(chore) = inputs.iter().enumerate().find_map(chore_of)
        {
            return Some(chore);
        }
        if !self.interleaves && !self.holds_rows && first_waiting.is_none() {
            return inputs.iter().position(Input::offers_record).map(Step::Process);
        }
        let mut earliest = first_waiting.map(|rank| ((rank.time, rank.is_stream, rank.input.into()), Step::Release));
        for (position, input) in inputs.iter_mut().enumerate().filter(|(_, input)| input.offers_record()) {
            if !self.interleaves && !input.part.may_wait {
                return Some(Step::Process(position));
            }
            // While no row waits, a source's record that need not wait either is spared the detour.
            if !input.part.may_wait || (first_waiting.is_none() && input.is_source()) {
                let candidate = (input.next_time(trusted_until, arena), !input.is_table(), position);
                *latest_seen = candidate.0.max(*latest_seen);
                if earliest.is_none_or(|(earliest, _)| candidate < earliest) {
                    earliest = Some((candidate, Step::Process(position)));
                }
            }
        }
        let Some(((time, _, chosen), step)) = earliest else {
            let offers = inputs.iter().enumerate().filter(|(_, input)| input.offers_record());
            return offers.min_by_key(|(_, input)| input.watermark).map(|(position, _)| Step::Hold(position));
        };
        *latest_seen = time.max(*latest_seen);
        let mut step = Some(step);
        for (position, input) in inputs.iter().enumerate() {
            let matters = if position == chosen { input.part.is_sorted } else { self.interleaves };
            if matters && input.may_precede(time) {
                if input.has_record() {
                    return Some(Step::Hold(position));
                }
                step = None;
            }
        }
        step
    }
}

#[inline]
fn chore_of((position, input): (usize, &Input)) -> Option<Step> {
    match &input.points {
        Some(points) if points.is_due(input.position()) => Some(Step::Raise(position)),
        _ => (input.is_forwarded() && input.has_record()).then_some(Step::Forward(position)),
    }
}
