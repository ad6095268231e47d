//! Writing and reading a topic's records directly: `INSERT ... VALUES`, `DELETE`, `freshet produce` and `freshet consume`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use freshet_formats::{Formats, Presence};
use freshet_log::{Batch, InputId, Log, Reader, Record, TopicPartition, Waker, partition_for};
use freshet_operators::Row;
use freshet_plan::RowLiteral;
use freshet_runtime::{Extent, Partitions, RecordEncoder, Services};
use freshet_settings::Settings;
use freshet_types::{Offset, OwnedValue, PartitionId, Timestamp, Value, nearest_name};

use crate::signal::Signal;
use crate::statement::RowChange;
use crate::{Error, ErrorKind, Refusal, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlainRecord<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// Reads the committed records of every partition of a topic, from its start.
pub struct TopicReader {
    reader: Box<dyn Reader>,
    /// The partitions that have not ended, each with where it does.
    inputs: Vec<(InputId, Offset)>,
    batch: Batch,
    arrivals: Arc<Signal>,
}

pub struct Records {
    settings: Arc<Settings>,
    log: Arc<dyn Log>,
    formats: Formats,
    partitions: Partitions,
    /// Spreads records that have no key over partitions.
    next_partition: AtomicU32,
}

impl Records {
    pub(crate) fn new(settings: Arc<Settings>, services: &Services) -> Records {
        let (log, formats) = (services.log.clone(), services.formats.clone());
        Records { settings, log, formats, partitions: services.partitions, next_partition: AtomicU32::new(0) }
    }

    /// `rows` are what was planned for `change`. None is written unless all can be.
    pub(crate) fn write_rows(&self, rows: &[RowLiteral], change: RowChange) -> Result<(), Refusal> {
        let (source, (target_span, value)) = (
            &rows[0].source,
            match change {
                RowChange::Insert(rows) => (rows[0].target.span, Presence::Row),
                RowChange::Delete { table, .. } => (table.span, Presence::Null),
            },
        );
        if source.window.is_some() {
            return Err(freshet_sql::Error::at(
                target_span,
                "a windowed source's key has a window, which this statement cannot give",
            )
            .into());
        }
        let target = crate::schemas::with_latest_schemas(&self.formats, source)?;
        let mut encoder = RecordEncoder::new(&target, &self.formats)?.ignoring_time_column();
        let (partitions, for_no_key) = (self.writable_partitions(&source.topic)?, self.any_partition());
        let (mut batch, mut places) = (freshet_log::Batch::default(), Vec::new());
        for literal in rows {
            let [key, values]: [Vec<Value>; 2] =
                [&literal.key, &literal.values].map(|side| side.iter().map(OwnedValue::get).collect());
            let key = Some(&key[..]).filter(|key| !key.iter().all(Value::is_null));
            let values = (value == Presence::Row).then_some(&values[..]);
            let encoded = encoder.encode(&Row::new(key, literal.time.unwrap_or_else(Timestamp::now), values));
            let encoded = encoded.map_err(|rejected| freshet_sql::Error::at(target_span, rejected.problem))?;
            self.settings.limits.check_record_size(encoded.record.size())?;
            batch.push(freshet_types::Offset(batch.len() as i64), &encoded.record);
            places.push(encoded.partition(partitions, for_no_key));
        }
        let records = Vec::from_iter(places.into_iter().zip(batch.iter().map(|(_, record)| record)));
        Ok(self.log.append(&source.topic, &records)?)
    }

    /// Appends records with the current time. Those with no key stay together, and in order, on one partition.
    pub fn produce(&self, topic: &str, records: &[PlainRecord]) -> Result<()> {
        let count = self.writable_partitions(topic)?;
        let for_no_key = PartitionId(self.any_partition().0 % count);
        let place = |&PlainRecord { key, value }| {
            (key.map_or(for_no_key, |key| partition_for(key, count)), Record { key, value, ..Record::default() })
        };
        Ok(self.log.append(topic, &records.iter().map(place).collect::<Vec<_>>())?)
    }

    pub fn read_topic(&self, topic: &str, extent: Extent) -> Result<TopicReader> {
        self.read_topic_waking(topic, extent, Arc::new(|| {}))
    }

    /// For a caller that waits by itself: `waker` is called when there may be more to read.
    pub fn read_topic_waking(&self, topic: &str, extent: Extent, waker: Waker) -> Result<TopicReader> {
        let arrivals = Arc::<Signal>::default();
        let wakers = [arrivals.waker(), waker];
        let waker = Arc::new(move || wakers.iter().for_each(|wake| wake()));
        let (count, mut reader, mut inputs) = (self.partition_count(topic)?, self.log.reader(waker)?, Vec::new());
        for partition in (0..count).map(|number| TopicPartition::new(topic, PartitionId(number))) {
            let bounds = self.log.bounds(&partition)?;
            let end = if extent == Extent::UpToNow { bounds.stable_end } else { Offset(i64::MAX) };
            if bounds.start < end {
                inputs.push((reader.open_input(&partition, bounds.start)?, end));
            }
        }
        Ok(TopicReader { reader, inputs, batch: Batch::default(), arrivals })
    }

    pub(crate) fn writable_partitions(&self, topic: &str) -> Result<u32> {
        self.settings.topics.check_insert(topic).map_err(Error::invalid)?;
        Ok(self.partitions.of(self.partition_count(topic)?))
    }

    pub(crate) fn partition_count(&self, topic: &str) -> Result<u32> {
        freshet_log::check_topic_name(topic)?;
        if let Some(found) = self.log.describe_topic(topic)? {
            return Ok(found.partitions);
        }
        let topics = self.log.list_topics()?;
        let hint = match nearest_name(topic, topics.iter().map(|topic| topic.name.as_str())) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "CREATE STREAM ... WITH (PARTITIONS=1) creates one".to_owned(),
        };
        Err(Error::new(ErrorKind::NotFound, format!("the topic {topic} does not exist; {hint}")))
    }

    pub(crate) fn any_partition(&self) -> PartitionId {
        PartitionId(self.next_partition.fetch_add(1, Ordering::Relaxed))
    }
}

impl TopicReader {
    /// Visits a batch of each partition. If there is none, waits up to `patience`. False once the end is reached.
    pub fn read(&mut self, patience: Duration, mut visit: impl FnMut(Record)) -> Result<bool> {
        let (mut found, mut unfinished) = (false, Vec::new());
        for &(input, end) in &self.inputs {
            if self.reader.fetch(input, &mut self.batch)?.position < end {
                unfinished.push((input, end));
            }
            found |= !self.batch.is_empty();
            self.batch.iter().take_while(|&(offset, _)| offset < end).for_each(|(_, record)| visit(record));
        }
        self.inputs = unfinished;
        if !found && !self.inputs.is_empty() {
            self.arrivals.wait(patience);
        }
        Ok(!self.inputs.is_empty())
    }
}
