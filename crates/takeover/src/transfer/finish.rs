//! The last round of a transfer, once ksqlDB has stopped: its rows in flight, its open windows, and the verdict.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_engine::Adopted;
use freshet_log::{Edge, Record, TopicPartition};
use freshet_operators::Imported;
use freshet_plan::{Emit, StepId, WindowShape, Windowing};
use freshet_types::{Arena, Offset, Timestamp, Value, key_codec};

use super::{Built, Tools, Transfer, unreadable};
use crate::reading::stretches;
use crate::state::FeedReader;
use crate::{Error, Feed, Holds, Result};

impl Transfer<'_> {
    /// Call it when ksqlDB has stopped. Also returns the number of rows that it had left in its repartition topics.
    pub fn finish(&mut self, tools: &mut Tools) -> Result<(Adopted, u64)> {
        let cut = self.query.cut(&tools.reading)?;
        self.copy(&cut, Edge::End, tools)?;
        let mut in_flight = 0;
        for feed in &self.inventory.feeds {
            match feed.holds {
                Holds::Unmatched { .. } => self.mark_unmatched(feed, tools)?,
                Holds::RowsInFlight | Holds::ChangesInFlight => in_flight += self.leave_in_flight(feed, tools)?,
                _ => {}
            }
        }
        for topic in &self.inventory.must_be_drained {
            let unread = self.query.unread(topic, &tools.reading)?;
            tools.reading.read_first(unread, &mut |partition, _, _| Err(not_drained(partition)))?;
        }
        if let Some((step, Some(window))) = self.aggregate {
            self.settle_windows(step, window, tools)?;
        }
        if let Some(result) = &mut self.built.result {
            let starts = tools.reading.edges(&result.table.topic, Edge::Start)?;
            result.rules.allows_extra |= starts.iter().any(|&start| start > Offset(0));
        }
        if !self.is_trusted
            && let Some(difference) = self.first_difference(false)?
        {
            let likely = match self.is_exactly_once {
                true => "",
                false => {
                    ". ksqlDB ran it at_least_once, so its state is exact only after a clean stop: start ksqlDB, let it catch up, and stop it with SIGTERM"
                }
            };
            return Err(Error::invalid(format!("{difference}{likely}")));
        }
        let repartitions = self.built.import.finish(&mut *tools.writer)?;
        let (query, properties) = (self.query.planned.clone(), self.query.properties.clone());
        Ok((Adopted { query, name: self.name.clone(), properties, offsets: cut, repartitions }, in_flight))
    }

    fn mark_unmatched(&mut self, feed: &Feed, tools: &mut Tools) -> Result<()> {
        let (mut reader, mut waiting) = (FeedReader::new(feed, &self.formats)?, HashMap::new());
        let all = stretches(
            feed.topic(),
            &tools.reading.edges(feed.topic(), Edge::Start)?,
            &tools.reading.edges(feed.topic(), Edge::End)?,
        );
        self.each(all, tools, &mut |_, partition, offset, record, _| {
            let key = record.key.unwrap_or_default();
            match record.value {
                Some(_) => waiting.insert(key.to_vec(), (partition.partition, offset)),
                None => waiting.remove(key),
            };
            Ok(())
        })?;
        let mut arena = Arena::new();
        for (key, (number, offset)) in waiting {
            arena.reset();
            let failed = |cause: &str| unreadable(&TopicPartition::new(feed.topic(), number), offset, cause);
            let row = reader.row(Record { key: Some(&key), value: Some(b""), ..Record::default() }, &arena);
            let row = row.map_err(|cause| failed(&cause))?;
            let piece = Imported::Unmatched { row, is_left: matches!(row.values, Some([Value::Boolean(true)])) };
            let marked = self.built.import.import(feed.step, piece, &arena, &mut |_| {});
            marked.map_err(|error| {
                Error::invalid(format!("at the key {}, {error}", crate::state::shown_key(&row, &feed.layout)))
            })?;
        }
        Ok(())
    }

    /// Returns the number of rows.
    fn leave_in_flight(&mut self, feed: &Feed, tools: &mut Tools) -> Result<u64> {
        let (mut reader, mut count) = (FeedReader::new(feed, &self.formats)?, 0);
        let is_rebuilt = self.inventory.rebuilt_because.is_some();
        let is_of_sessions =
            matches!(self.aggregate, Some((_, Some(Windowing { shape: WindowShape::Session { .. }, .. }))));
        let steps = &self.query.planned.plan.steps;
        let read = [feed.step].into_iter().chain(steps[feed.step].inputs.first().copied());
        let read = read.filter(|_| feed.holds == Holds::RowsInFlight).find(|step| self.built.tables.contains_key(step));
        let unread = self.query.unread(feed.topic(), &tools.reading)?;
        self.each(unread, tools, &mut |built, partition, offset, record, arena| {
            let mut row = reader.row(record, arena).map_err(|cause| unreadable(partition, offset, &cause))?;
            read.and_then(|step| built.tables.get_mut(&step)).into_iter().for_each(|table| table.note_ours(&row));
            if is_rebuilt && is_of_sessions {
                return Err(not_drained(partition));
            } else if is_rebuilt {
                // The state has the row already. One with no values only makes the aggregate write its group.
                (row.values, row.previous) = (None, None);
                let mut key = Vec::new();
                key_codec::write_key(row.key.unwrap_or_default(), &mut key);
                built.result.iter_mut().for_each(|result| _ = result.rules.unfinished.insert(key.clone()));
            }
            count += 1;
            Ok(built.import.leave_in_flight(feed.step, row, record.headers, arena)?)
        })?;
        Ok(count)
    }

    /// Keeps closed what ksqlDB has closed, and with `EMIT FINAL` keeps what it has written from being written again.
    fn settle_windows(&mut self, step: StepId, window: Windowing, tools: &mut Tools) -> Result<()> {
        let arena = Arena::new();
        // Keys are spread anew, so only the slowest partition's time holds for all. With rows still in flight to a
        // rebuilt aggregate, its sources are ahead of what ksqlDB has closed.
        let is_ahead = self.built.result.as_ref().is_some_and(|result| !result.rules.unfinished.is_empty());
        if let Some(&time) = self.stream_times.values().min().filter(|_| !is_ahead) {
            self.built.import.import(step, Imported::StreamTime(time), &arena, &mut |_| {})?;
        }
        let Some(table) =
            self.built.result.as_ref().filter(|_| window.emit == Emit::Final).map(|it| Arc::clone(&it.table))
        else {
            return Ok(());
        };
        let (starts, mut oldest) = (tools.reading.edges(&table.topic, Edge::Start)?, None::<Timestamp>);
        let written = stretches(&table.topic, &starts, &tools.reading.edges(&table.topic, Edge::End)?);
        self.each(written, tools, &mut |Built { import, result, .. }, _, _, record, arena| {
            let Some(result) = result else { return Ok(()) };
            let Some(row) = result.note_theirs(&record, arena)?.filter(|row| row.key.is_some()) else { return Ok(()) };
            oldest = oldest.into_iter().chain(row.window.map(|it| it.end)).min();
            Ok(import.import(step, Imported::Emitted(row), arena, &mut |row| result.note_ours(row))?)
        })?;
        // Windows that closed before the oldest result that is left were written, and their results have expired.
        if starts.iter().any(|&start| start > Offset(0)) {
            let closed = oldest.map(|end| end + window.open_for()).or(self.stream_times.values().copied().min());
            closed
                .into_iter()
                .try_for_each(|time| self.built.import.close_until(step, time - freshet_types::Millis(1), &arena))?;
        }
        Ok(())
    }
}

fn not_drained(partition: &TopicPartition) -> Error {
    Error::invalid(format!(
        "ksqlDB has left rows in {partition} that Freshet cannot finish: start ksqlDB, pause the producers of the query's \
         sources until it has caught up, and stop it again"
    ))
}
