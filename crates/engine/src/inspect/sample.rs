//! The latest records of a topic, read when somebody asks what is wrong with a query.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use freshet_formats::Formats;
use freshet_log::{Batch, Edge, Log, Record, TopicPartition, unparker};
use freshet_plan::Source;
use freshet_runtime::{RecordDecoder, Services};
use freshet_types::{Arena, Offset, PartitionId, Value};

const PARTITIONS: usize = 8;
const OFFSETS_OF_A_PARTITION: i64 = 25;
const PATIENCE: Duration = Duration::from_secs(3);
const CHARACTERS_SHOWN: usize = 100;

/// Reads each topic once.
pub(super) struct Samples<'s> {
    services: &'s Services,
    topics: HashMap<String, Vec<(PartitionId, Batch)>>,
}

impl<'s> Samples<'s> {
    pub fn new(services: &'s Services) -> Samples<'s> {
        Samples { services, topics: HashMap::new() }
    }

    pub fn formats(&self) -> &'s Formats {
        &self.services.formats
    }

    /// Visits each record that has a readable value, with its [`Source::row_fields`]. A topic that cannot be read has
    /// none, since the rest of a description is still of use.
    pub fn for_each_row(&mut self, source: &Source, mut visit: impl FnMut(&Record, &[Value])) {
        // A time column that is NULL would hide the row.
        let untimed = Source { timestamp: None, max_ahead: None, ..source.clone() };
        let wanted = vec![true; source.row_fields().len()];
        let Ok(mut decoder) = RecordDecoder::new(&untimed, &wanted, self.formats()) else { return };
        let batches = self.topics.entry(source.topic.clone()).or_insert_with(|| {
            let read = latest_records(&*self.services.log, &source.topic);
            read.inspect_err(|error| tracing::warn!(topic = ?source.topic, "cannot sample: {error}"))
                .unwrap_or_default()
        });
        let mut arena = Arena::new();
        for (partition, batch) in batches.iter() {
            for (offset, record) in batch.iter().rev() {
                arena.reset();
                match decoder.decode(&record, *partition, offset, &arena) {
                    Ok(row) => row.values.into_iter().for_each(|values| visit(&record, values)),
                    // The registry does not answer, and would be waited for again for each record.
                    Err(rejected) if rejected.cause.is_none() => return,
                    Err(_) => {}
                }
            }
        }
    }
}

fn latest_records(log: &dyn Log, topic: &str) -> freshet_log::Result<Vec<(PartitionId, Batch)>> {
    let Some(count) = log.describe_topic(topic)?.map(|topic| topic.partitions) else { return Ok(Vec::new()) };
    let bounds = log.edges(topic, count, Edge::Start)?.into_iter().zip(log.edges(topic, count, Edge::StableEnd)?);
    let filled = (0..count).map(PartitionId).zip(bounds).filter(|(_, (start, end))| start < end);
    let filled = Vec::from_iter(filled.take(PARTITIONS));
    if filled.is_empty() {
        return Ok(Vec::new());
    }
    let (mut reader, mut inputs) = (log.reader(unparker())?, Vec::new());
    for (partition, (start, end)) in filled {
        let from = start.max(Offset(end.0 - OFFSETS_OF_A_PARTITION));
        inputs.push((partition, reader.open_input(&TopicPartition::new(topic, partition), from)?, end));
    }
    let (deadline, mut batch, mut batches) = (Instant::now() + PATIENCE, Batch::default(), Vec::new());
    for (partition, input, end) in inputs {
        let mut kept = Batch::default();
        loop {
            let position = reader.fetch(input, &mut batch)?.position;
            batch.iter().filter(|(offset, _)| *offset < end).for_each(|(offset, record)| kept.push(offset, &record));
            if position >= end || Instant::now() >= deadline {
                break;
            }
            if batch.is_empty() {
                std::thread::park_timeout(PATIENCE / 30);
            }
        }
        batches.push((partition, kept));
    }
    Ok(batches)
}

/// Text from a record, fit for one line of a finding.
pub(super) fn shown(text: &str) -> String {
    let visible = text.chars().map(|character| if character.is_control() { '\u{fffd}' } else { character });
    visible.take(CHARACTERS_SHOWN).chain(text.chars().nth(CHARACTERS_SHOWN).map(|_| '…')).collect()
}
