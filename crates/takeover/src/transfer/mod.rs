//! Copies the state of one query: as far as ksqlDB has come, again and again, and at last up to where it has stopped.

mod finish;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_engine::{Adoption, DraftRegistry};
use freshet_formats::Formats;
use freshet_log::{Edge, Record, TopicPartition, Writer};
use freshet_operators::{Imported, Row};
use freshet_plan::{Emit, Kind, Operation, Start, StepId, Windowing};
use freshet_runtime::{Guarantee, Import, RecordDecoder};
use freshet_settings::Settings;
use freshet_state::Database;
use freshet_types::{Arena, Offset, PartitionId, Timestamp};

use crate::comparison::{Comparison, Rules};
use crate::cut::Cut;
use crate::reading::{Reading, Stretch, stretches};
use crate::state::FeedReader;
use crate::{Error, Feed, Holds, Inventory, Obstacle, Progress, Query, Result, placement};

/// Between two looks at the clock and at the size of what is not saved.
const RECORDS_IN_A_STEP: u64 = 2048;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// What all transfers share.
pub(crate) struct Tools<'t> {
    pub reading: Reading,
    pub writer: Box<dyn Writer>,
    pub progress: Progress<'t>,
}

pub(crate) struct Transfer<'s> {
    pub query: &'s Query,
    inventory: &'s Inventory,
    name: String,
    formats: Formats,
    is_exactly_once: bool,
    is_trusted: bool,
    aggregate: Option<(StepId, Option<Windowing>)>,
    built: Built,
    /// How far each topic has been read, by what for.
    positions: BTreeMap<(Purpose, String), Vec<Offset>>,
    /// The latest time on each partition of the aggregate's input.
    stream_times: BTreeMap<PartitionId, Timestamp>,
}

/// What the records go into.
struct Built {
    import: Import,
    /// Of the query's table, with ksqlDB's output.
    result: Option<Comparison>,
    /// Of each table that comes from a changelog, with its own topic. By read step.
    tables: BTreeMap<StepId, Comparison>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    State,
    Result,
    Table(StepId),
}

impl<'s> Transfer<'s> {
    /// `scratch` takes the comparisons.
    pub fn begin(
        (query, inventory): &'s (Query, Inventory),
        is_trusted: bool,
        (adoption, settings, scratch): (&Adoption, &Settings, &Database),
        reading: &mut Reading,
    ) -> Result<Transfer<'s>> {
        let (plan, settings) = (&query.planned.plan, settings.for_request(&query.properties)?);
        let (name, formats) = (adoption.launch(&query.planned)?, DraftRegistry::over(&adoption.services().formats));
        let placed = placement::with_producers_key_schemas(plan, &formats, reading)?;
        let mut import = Import::new(&name, placed, &settings.tuning, adoption.services(), &formats)?;
        let aggregate = plan.steps.iter().enumerate().find_map(|(id, step)| match step.operation {
            Operation::Aggregate { window, .. } => Some((id, window)),
            _ => None,
        });
        match aggregate {
            Some((step, _)) if inventory.rebuilt_because.is_none() => import.disconnect(step),
            Some((_, Some(Windowing { emit: Emit::Final, .. }))) => import.hold_time(),
            _ => {}
        }
        let compare =
            |table, rules, task: &str| Comparison::new(table, rules, scratch.keyspace(&name, task)?, &formats);
        let result = plan.targets().find(|target| target.kind == Kind::Table);
        let result = result.map(|table| compare(table, Rules::of_result(query, table), "result")).transpose()?;
        let mut tables = BTreeMap::new();
        for feed in inventory.feeds.iter().filter(|feed| feed.holds == Holds::TableRows && !is_trusted) {
            if let Operation::Read { source, start: Start::Earliest } = &plan.steps[feed.step].operation {
                tables.insert(feed.step, compare(source, Rules::of_source(), feed.topic())?);
            }
        }
        let is_exactly_once = settings.is_given("ksql.streams.processing.guarantee")
            && settings.tuning.guarantee == Guarantee::ExactlyOnce;
        let (built, (positions, stream_times)) = (Built { import, result, tables }, Default::default());
        Ok(Transfer {
            query,
            inventory,
            name,
            formats,
            is_exactly_once,
            is_trusted,
            aggregate,
            built,
            positions,
            stream_times,
        })
    }

    /// Reads what has been committed since the last call. Returns how many offsets that was.
    pub fn catch_up(&mut self, tools: &mut Tools) -> Result<u64> {
        let needs_cut = !self.inventory.reread.is_empty() || !self.built.tables.is_empty();
        let cut = if needs_cut { self.query.cut(&tools.reading)? } else { Cut::new() };
        self.copy(&cut, Edge::StableEnd, tools)
    }

    /// A key that ksqlDB has written or read, and that the state lacks.
    pub fn lost_key(&mut self) -> Result<Option<Obstacle>> {
        self.first_difference(true)
    }

    fn first_difference(&mut self, only_missing: bool) -> Result<Option<Obstacle>> {
        for comparison in self.built.tables.values_mut().chain(&mut self.built.result) {
            comparison.rules.stream_time = self.stream_times.values().copied().max();
            if let Some(difference) = comparison.first_difference(only_missing)? {
                return Ok(Some(difference));
            }
        }
        Ok(None)
    }

    /// The witnesses come first, so that the state is never behind them.
    fn copy(&mut self, cut: &Cut, edge: Edge, tools: &mut Tools) -> Result<u64> {
        let mut count = 0;
        let is_final = matches!(self.aggregate, Some((_, Some(Windowing { emit: Emit::Final, .. }))));
        if let Some(table) =
            self.built.result.as_ref().filter(|_| !is_final && !self.is_trusted).map(|it| it.table.clone())
        {
            let until = tools.reading.edges(&table.topic, edge)?;
            let unread = self.advance(Purpose::Result, &table.topic, until, &tools.reading)?;
            count += self.each(unread, tools, &mut |built, _, _, record, arena| {
                built.result.iter_mut().try_for_each(|result| result.note_theirs(&record, arena).map(drop))
            })?;
        }
        for (step, topic) in Vec::from_iter(self.built.tables.iter().map(|(&step, it)| (step, it.table.topic.clone())))
        {
            let unread = self.advance(Purpose::Table(step), &topic, cut[&topic].clone(), &tools.reading)?;
            count += self.each(unread, tools, &mut |built, _, _, record, arena| {
                built.tables.get_mut(&step).map_or(Ok(()), |table| table.note_theirs(&record, arena).map(drop))
            })?;
        }
        for feed in self
            .inventory
            .feeds
            .iter()
            .filter(|feed| !feed.is_in_flight() && !matches!(feed.holds, Holds::Unmatched { .. }))
        {
            let unread =
                self.advance(Purpose::State, feed.topic(), tools.reading.edges(feed.topic(), edge)?, &tools.reading)?;
            count += self.import(feed, unread, tools)?;
        }
        count += self.reread(cut, tools)?;
        self.built.import.commit(&mut *tools.writer)?;
        Ok(count)
    }

    /// What lies between the last call for `topic` and `until`.
    fn advance(
        &mut self,
        purpose: Purpose,
        topic: &str,
        until: Vec<Offset>,
        reading: &Reading,
    ) -> Result<Vec<Stretch>> {
        let key = (purpose, topic.to_owned());
        let from = match self.positions.remove(&key) {
            Some(from) if from.len() == until.len() => from,
            Some(_) => return Err(Error::invalid(format!("{topic} has gained partitions meanwhile: run this again"))),
            None => self.query.beginning(topic, reading)?,
        };
        self.positions.insert(key, from.iter().zip(&until).map(|(&from, &until)| from.max(until)).collect());
        Ok(stretches(topic, &from, &until))
    }

    fn import(&mut self, feed: &Feed, unread: Vec<Stretch>, tools: &mut Tools) -> Result<u64> {
        let (mut reader, step) = (FeedReader::new(feed, &self.formats)?, feed.step);
        let (mut times, trusted_until) = (std::mem::take(&mut self.stream_times), self.built.import.trusted_until());
        let count = self.each(unread, tools, &mut |built, partition, offset, record, arena| {
            let row = reader.row(record, arena).map_err(|cause| unreadable(partition, offset, &cause))?;
            let Built { import, result, tables } = built;
            let results = &mut |row: &Row| result.iter_mut().for_each(|result| result.note_ours(row));
            let piece = match feed.holds {
                Holds::Buffer { is_left } => Imported::Buffered { row, is_left },
                Holds::Groups => Imported::Group(row),
                _ => {
                    tables.get_mut(&step).into_iter().for_each(|table| table.note_ours(&row));
                    return Ok(import.read(step, row, arena, results)?);
                }
            };
            // The record of a session has the time of whatever record made ksqlDB write it.
            let time = row.window.map_or(row.time, |window| row.time.min(window.end));
            if feed.holds == Holds::Groups && row.values.is_some() && time <= trusted_until {
                times.entry(partition.partition).and_modify(|latest| *latest = time.max(*latest)).or_insert(time);
            }
            Ok(import.import(step, piece, arena, results)?)
        });
        self.stream_times = times;
        count
    }

    /// Takes the sources whose state has no changelog through the query, up to `cut`.
    fn reread(&mut self, cut: &Cut, tools: &mut Tools) -> Result<u64> {
        let (plan, mut sources, mut unread) = (&self.query.planned.plan, Vec::new(), Vec::new());
        for &step in &self.inventory.reread {
            let Operation::Read { source, .. } = &plan.steps[step].operation else { continue };
            sources.push((source, step, RecordDecoder::new(source, &plan.used_columns(step), &self.formats)?));
        }
        // At equal times, a stream's row meets the table's.
        sources.sort_by_key(|(source, ..)| source.kind == Kind::Stream);
        for (source, ..) in &sources {
            unread.extend(self.advance(Purpose::State, &source.topic, cut[&source.topic].clone(), &tools.reading)?);
        }
        let (mut times, trusted_until) = (std::mem::take(&mut self.stream_times), self.built.import.trusted_until());
        let count = self.each(unread, tools, &mut |Built { import, result, .. }, partition, offset, record, arena| {
            for (source, step, decoder) in sources.iter_mut().filter(|(source, ..)| source.topic == partition.topic) {
                let row = match decoder.decode(&record, partition.partition, offset, arena) {
                    Ok(row) => row,
                    // ksqlDB has skipped it too.
                    Err(rejected) if rejected.cause.is_some() => continue,
                    Err(unavailable) => return Err(unreadable(partition, offset, &unavailable.problem)),
                };
                if source.kind == Kind::Stream && row.time <= trusted_until {
                    times.entry(partition.partition).and_modify(|it| *it = row.time.max(*it)).or_insert(row.time);
                }
                import.read(*step, row, arena, &mut |row| result.iter_mut().for_each(|it| it.note_ours(row)))?;
            }
            Ok(())
        });
        self.stream_times = times;
        count
    }

    /// Visits each record, and saves and reports on the way. Returns the number of offsets.
    fn each(&mut self, unread: Vec<Stretch>, tools: &mut Tools, visit: &mut Visitor) -> Result<u64> {
        let total: i64 = unread.iter().map(|(_, offsets)| (offsets.end.0 - offsets.start.0).max(0)).sum();
        let (id, built) = (&self.query.planned.id, &mut self.built);
        let (mut arena, mut count, mut reported) = (Arena::new(), 0, Instant::now());
        tools.reading.read(unread, &mut |partition, offset, record| {
            arena.reset();
            visit(built, partition, offset, record, &arena)?;
            count += 1;
            if count % RECORDS_IN_A_STEP != 0 {
                return Ok(());
            }
            if built.import.is_commit_due() {
                built.import.commit(&mut *tools.writer)?;
            }
            if reported.elapsed() >= PROGRESS_INTERVAL {
                (tools.progress)(&format!("{id}: read {count} of at most {total} records of {}", partition.topic));
                reported = Instant::now();
            }
            built.tables.values_mut().chain(&mut built.result).try_for_each(Comparison::save_if_due)
        })?;
        Ok(total as u64)
    }
}

type Visitor<'v> = dyn for<'a> FnMut(&mut Built, &TopicPartition, Offset, Record<'a>, &'a Arena) -> Result<()> + 'v;

fn unreadable(partition: &TopicPartition, offset: Offset, cause: &str) -> Error {
    Error::invalid(format!("the record at offset {offset} of {partition} cannot be read: {cause}"))
}
