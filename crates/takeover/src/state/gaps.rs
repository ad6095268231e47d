//! Whether the topics that a query's state is to come from still have all that is needed.

use freshet_formats::Formats;
use freshet_log::{Edge, offsets_at};
use freshet_plan::{Emit, JoinKind, Operation, QueryPlan, Start, WindowShape, Windowing};
use freshet_runtime::date_time;
use freshet_types::{Arena, Millis, Offset, Timestamp};

use super::{Feed, FeedReader, Holds, Inventory, shown_key};
use crate::reading::Reading;
use crate::{Error, Obstacle, Query, Result};

impl Inventory {
    /// Fails unless the sources that are to be read again reach back far enough.
    pub(crate) fn check_sources(&self, query: &Query, reading: &Reading) -> Result<()> {
        let plan = &query.planned.plan;
        let because = self.rebuilt_because.as_deref().unwrap_or("ksqlDB has no changelog of a table that it reads");
        let holds_rows_back = |operation: &Operation| matches!(operation, Operation::StreamStreamJoin { kind, grace: Some(_), .. } if *kind != JoinKind::Inner);
        if self.rebuilt_because.is_some() && plan.steps.iter().any(|step| holds_rows_back(&step.operation)) {
            return Err(Error::invalid(format!(
                "{because}, and its sources do not show which unmatched rows it has written"
            )));
        }
        for &read in &self.reread {
            let Operation::Read { source, start } = &plan.steps[read].operation else { continue };
            let (topic, starts) = (&source.topic, reading.edges(&source.topic, Edge::Start)?);
            let is_table = source.kind == freshet_plan::Kind::Table;
            // Compaction keeps a table whole, and takes rows out of a stream.
            if !is_table && reading.log.is_only_compacted(topic)? {
                return Err(Error::invalid(format!("{because}, and its source {topic} is a compacted stream")));
            }
            let needed_from = [
                query.created.filter(|_| *start == Start::Latest),
                span_of(plan).filter(|_| !is_table).map(|it| Timestamp::now() - it),
            ];
            let needed = match needed_from.into_iter().flatten().max() {
                Some(time) => offsets_at(&*reading.log, topic, starts.len() as u32, time)?,
                None => vec![Offset(0); starts.len()],
            };
            if let Some(number) =
                starts.iter().zip(needed).position(|(&start, needed)| start > Offset(0) && start >= needed)
            {
                return Err(Error::invalid(format!(
                    "{because}, and its source {topic} does not reach back far enough: partition {number} begins at offset {}",
                    starts[number]
                )));
            }
        }
        Ok(())
    }

    /// Describes the first changelog that has lost records which may still be needed.
    pub(crate) fn first_gap(
        &self,
        plan: &QueryPlan,
        formats: &Formats,
        reading: &mut Reading,
    ) -> Result<Option<Obstacle>> {
        let mut gaps =
            self.feeds.iter().filter(|feed| !feed.is_in_flight()).map(|feed| gap_in(feed, plan, formats, reading));
        gaps.find_map(Result::transpose).transpose()
    }
}

/// How long a row of a stream can matter, if the plan is no more than a windowed aggregate or a join of two streams.
fn span_of(plan: &QueryPlan) -> Option<Millis> {
    let mut spans = plan.steps.iter().filter_map(|step| match step.operation {
        Operation::Aggregate {
            window: Some(Windowing { shape: WindowShape::Hopping { size, .. }, retention, .. }),
            ..
        } => Some(Some(retention + size)),
        Operation::StreamStreamJoin { .. } => Some(needed_for(&step.operation)),
        _ => (step.inputs.len() == 2 || step.operation.holds_table()).then_some(None),
    });
    spans.next().filter(|_| spans.next().is_none()).flatten()
}

/// How long after its time a changelog's record matters. `None` is for ever.
fn needed_for(operation: &Operation) -> Option<Millis> {
    match *operation {
        Operation::Aggregate { window: Some(window), .. } => Some(window.shape.length() + window.grace),
        Operation::StreamStreamJoin { before, after, grace, .. } => {
            Some(grace.map_or(Millis::DAY.max(before + after), |grace| before + after + grace))
        }
        _ => None,
    }
}

fn gap_in(feed: &Feed, plan: &QueryPlan, formats: &Formats, reading: &mut Reading) -> Result<Option<Obstacle>> {
    let (topic, operation) = (feed.topic(), &plan.steps[feed.step].operation);
    let mut trimmed = reading.kept(topic)?;
    trimmed.retain(|(_, kept)| kept.start > Offset(0));
    let Some((first, kept)) = trimmed.first().cloned() else { return Ok(None) };
    let (mut reader, arena, mut firsts) = (FeedReader::new(feed, formats)?, Arena::new(), Vec::new());
    reading.read_first(trimmed, &mut |partition, offset, record| {
        let row = reader.row(record, &arena).ok().map(|row| (row.time, shown_key(&row, &feed.layout)));
        firsts.extend(row.map(|(time, key)| (partition.partition, offset, time, key)));
        Ok(())
    })?;
    let cut_short =
        |number| format!("its changelog {topic} is cut short: partition {number} has lost the records before offset");
    let Some(needed_for) = needed_for(operation).filter(|_| !matches!(feed.holds, Holds::Unmatched { .. })) else {
        return Ok(Some(match firsts.first() {
            Some((number, offset, _, key)) => format!("{} {offset}, which has the key {key}", cut_short(*number)),
            None => format!("{} {}, and has none left", cut_short(first.partition), kept.start),
        }));
    };
    // Retention trims these. The comparison misses a window that is gone, unless only final results are written.
    if matches!(operation, Operation::Aggregate { window: Some(Windowing { emit: Emit::Changes, .. }), .. }) {
        return Ok(None);
    }
    let ends = reading.edges(topic, Edge::StableEnd)?;
    for (number, offset, time, key) in firsts {
        // With no later record than these, stream time has not left the first one behind.
        let later = offsets_at(&*reading.log, topic, ends.len() as u32, time + needed_for)?;
        if later[number.0 as usize] >= ends[number.0 as usize] {
            let time = date_time(time);
            return Ok(Some(format!(
                "{} {offset}, which has the key {key} at {time} and is still needed",
                cut_short(number)
            )));
        }
    }
    Ok(None)
}
