//! The detours of a record: through the rows that wait for a watermark, and to its key's partition.

use freshet_log::Record;
use freshet_operators::{Row, Stop};
use freshet_types::codec::{Corrupt, write_unsigned};
use freshet_types::{PartitionId, Timestamp, key_codec};

use super::process::Earlier;
use super::{Context, Destination, StageTask};
use crate::input::{Feed, Input, note_report};
use crate::merge::Sequence;
use crate::origin::{Place, RecordOutput};
use crate::repartition::{self, Messages};
use crate::stored_record;
use crate::waiting_rows::Rank;

impl StageTask {
    /// Adds the rows of the next record of the input `chosen` to those that wait.
    pub(super) fn hold(
        &mut self,
        chosen: usize,
        context: &Context,
        destination: &mut dyn Destination,
    ) -> Result<(), Stop> {
        let ids = context.stage.time.as_ref().expect("rows wait only in a stage that has state for them");
        let StageTask { inputs, state, arena, latest_seen, limits, waiting_rows, scratch: [value, sequence], .. } =
            self;
        arena.reset();
        let (trusted_until, is_stream) = (limits.trusted_until, !inputs[chosen].is_table());
        let rank = |time, sender| Rank { time, is_stream, input: chosen as u16, sender, number: 0 };
        let begin_sequence = |sequence: &mut Vec<u8>, kind| {
            sequence.clear();
            if kind != Sequence::None {
                write_unsigned(chosen as u64, sequence);
            }
        };
        if inputs[chosen].is_source() {
            let input = &mut inputs[chosen];
            let (time, (offset, record)) = (input.next_time(trusted_until, arena), input.batch.get(input.next));
            *latest_seen = time.max(*latest_seen);
            begin_sequence(sequence, input.part.sequence);
            if input.part.sequence == Sequence::OfKey {
                sequence.extend_from_slice(record.key.unwrap_or_default());
            }
            waiting_rows.push(rank(time, PartitionId(0)), sequence, (offset, &record), ids, state)?;
            input.step_forward();
            return Ok(());
        }
        // The inputs for forwarded records come after their sources.
        let (before, from_chosen) = inputs.split_at_mut(chosen);
        let Input { batch, next, partition, feed, watermark, part, .. } = &mut from_chosen[0];
        let (offset, record) = batch.get(*next);
        let (Feed::Repartition { senders, .. } | Feed::Misplaced { senders, .. }) = &*feed else { unreachable!() };
        let mut messages = Messages::of(record.value).map_err(|error| {
            RecordOutput::new(Place(partition, offset), *watermark, context, destination)
                .origin
                .failure(error.to_string())
        })?;
        let sender = PartitionId(messages.sender as u32);
        while let Some(message) = messages.read_next()? {
            let reported = note_report((messages.sender, message.watermark), senders, watermark, state);
            *latest_seen = reported.min(trusted_until).max(*latest_seen);
            let Some(row) = message.row else { continue };
            arena.reset();
            begin_sequence(sequence, part.sequence);
            let (time, offset, record) = if let Feed::Misplaced { source, .. } = *feed {
                let (offset, record) = stored_record::read(row)?;
                (before[source].feed.time_of(&record, trusted_until, arena), offset, record)
            } else {
                match part.sequence {
                    Sequence::OfKey => key_codec::write_key(Row::read(row, arena)?.key.unwrap_or_default(), sequence),
                    Sequence::OfSender => write_unsigned(sender.0.into(), sequence),
                    Sequence::None => {}
                }
                value.clear();
                repartition::append(sender, message.watermark, row, value);
                let time = Some(Row::read_time(row)?).filter(|&time| time <= trusted_until);
                (time, offset, Record { value: Some(&value[..]), ..record })
            };
            // A row that was out of order on its sender's partition stays behind those before it there.
            let time = time.unwrap_or(Timestamp::MIN).max(message.watermark.min(trusted_until));
            *latest_seen = time.max(*latest_seen);
            waiting_rows.push(rank(time, sender), sequence, (offset, &record), ids, state)?;
        }
        from_chosen[0].step_forward();
        Ok(())
    }

    /// Processes the first of the rows that wait.
    pub(super) fn release(&mut self, context: &Context, destination: &mut dyn Destination) -> Result<(), Stop> {
        let ids = context.stage.time.as_ref().expect("rows wait only in a stage that has state for them");
        let mut bytes = std::mem::take(&mut self.scratch[0]);
        let rank = self.waiting_rows.pop(ids, &mut self.state, &mut bytes)?;
        let (input, from) = match self.inputs.get(usize::from(rank.input)).ok_or(Corrupt)?.feed {
            Feed::Misplaced { source, .. } => (source, Some(rank.sender)),
            _ => (rank.input.into(), None),
        };
        let (offset, record) = stored_record::read(&bytes)?;
        self.process(input, Some(Earlier { offset, record, from }), rank.time, context, destination)?;
        self.scratch[0] = bytes;
        Ok(())
    }

    /// Sends the next record of the source `chosen` to its key's partition, even if that is this one, so that the
    /// source is one more sender there.
    pub(super) fn forward(&mut self, chosen: usize, destination: &mut dyn Destination) -> Result<(), Stop> {
        self.arena.reset();
        let (input, bytes) = (&mut self.inputs[chosen], &mut self.scratch[0]);
        let time = input.next_time(self.limits.trusted_until, &self.arena);
        self.latest_seen = time.max(self.latest_seen);
        if input.points.is_none() {
            input.watermark = time.max(input.watermark);
            self.latest_seen = input.watermark.max(self.latest_seen);
        }
        let (offset, record) = input.batch.get(input.next);
        let check = input.check.as_mut().expect("only a source whose placement is checked is forwarded");
        let (first, from) = (check.first, input.partition.partition);
        bytes.clear();
        stored_record::write(offset, &record, bytes);
        let home = check.placement.home(&record, from);
        input.step_forward();
        let watermarks = Input::forwarded_with(&self.inputs, first).map(|input| input.watermark);
        destination.forward((first, from), home, watermarks.fold(self.latest_seen, Timestamp::min), bytes)
    }
}
