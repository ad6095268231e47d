//! Writing and reading a topic's records directly: `INSERT ... VALUES`, `DELETE`, `freshet produce` and `freshet consume`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use freshet_formats::Presence;
use freshet_log::{Batch, InputId, Reader, Record, TopicPartition, Waker, partition_for};
use freshet_operators::Row;
use freshet_plan::RowLiteral;
use freshet_runtime::{Extent, RecordEncoder};
use freshet_sql::{Expr, Ident, RowValues, Span};
use freshet_types::{Offset, OwnedValue, PartitionId, Timestamp, Value, nearest_name};

use crate::describe::is_internal_topic;
use crate::error::Refusal;
use crate::signal::Signal;
use crate::{Engine, Error, ErrorKind, Result};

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

impl Engine {
    pub(crate) fn insert_values(&self, row: &RowValues) -> Result<(), Refusal> {
        let literal = self.with_planner(&self.service().catalog, self.settings(), |planner| {
            planner.writable_source(&row.target)?;
            planner.row_literal(row)
        })?;
        self.append_literal(&literal, row.target.span, Presence::Row)
    }

    pub(crate) fn delete(&self, table: &Ident, condition: &Expr) -> Result<(), Refusal> {
        let literal = self.with_planner(&self.service().catalog, self.settings(), |planner| {
            planner.row_literal(&planner.deleted_key(table, condition)?)
        })?;
        self.append_literal(&literal, table.span, Presence::Null)
    }

    fn append_literal(&self, literal: &RowLiteral, target_span: Span, value: Presence) -> Result<(), Refusal> {
        let [key, values]: [Vec<Value>; 2] =
            [&literal.key, &literal.values].map(|side| side.iter().map(OwnedValue::get).collect());
        let key = Some(&key[..]).filter(|key| !key.iter().all(Value::is_null));
        if literal.source.window.is_some() {
            return Err(freshet_sql::Error::at(
                target_span,
                "a windowed source's key has a window, which this statement cannot give",
            )
            .into());
        }
        let target = crate::schemas::with_latest_schemas(self.formats(), &literal.source)?;
        let mut encoder = RecordEncoder::new(&target, self.formats())?.ignoring_time_column();
        let values = (value == Presence::Row).then_some(&values[..]);
        let encoded = encoder.encode(&Row::new(key, literal.time.unwrap_or_else(Timestamp::now), values));
        let encoded = encoded.map_err(|rejected| freshet_sql::Error::at(target_span, rejected.problem))?;
        let topic = &literal.source.topic;
        let partition = encoded.partition(self.writable_partitions(topic)?, self.any_partition());
        self.check_record_size(encoded.record.size())?;
        Ok(self.log().append(topic, &[(partition, encoded.record)])?)
    }

    /// Appends records with the current time. Those with no key stay together, and in order, on one partition.
    pub fn produce(&self, topic: &str, records: &[PlainRecord]) -> Result<()> {
        let count = self.writable_partitions(topic)?;
        let for_no_key = PartitionId(self.any_partition().0 % count);
        let place = |&PlainRecord { key, value }| {
            (key.map_or(for_no_key, |key| partition_for(key, count)), Record { key, value, ..Record::default() })
        };
        Ok(self.log().append(topic, &records.iter().map(place).collect::<Vec<_>>())?)
    }

    /// Refuses a client's record whose key, value and headers have `size` bytes, if that is too many.
    pub fn check_record_size(&self, size: usize) -> Result<()> {
        match self.settings().limits.record_bytes {
            limit if size <= limit => Ok(()),
            limit => Err(Error::invalid(format!(
                "a record of {size} bytes is too large: the limit is {limit} (freshet.limit.record.bytes)"
            ))),
        }
    }

    pub fn read_topic(&self, topic: &str, extent: Extent) -> Result<TopicReader> {
        self.read_topic_waking(topic, extent, Arc::new(|| {}))
    }

    /// For a caller that waits by itself: `waker` is called when there may be more to read.
    pub fn read_topic_waking(&self, topic: &str, extent: Extent, waker: Waker) -> Result<TopicReader> {
        let arrivals = Arc::<Signal>::default();
        let wakers = [arrivals.waker(), waker];
        let waker = Arc::new(move || wakers.iter().for_each(|wake| wake()));
        let (count, mut reader, mut inputs) = (self.partition_count(topic)?, self.log().reader(waker)?, Vec::new());
        for partition in (0..count).map(|number| TopicPartition::new(topic, PartitionId(number))) {
            let bounds = self.log().bounds(&partition)?;
            let end = if extent == Extent::UpToNow { bounds.stable_end } else { Offset(i64::MAX) };
            if bounds.start < end {
                inputs.push((reader.open_input(&partition, bounds.start)?, end));
            }
        }
        Ok(TopicReader { reader, inputs, batch: Batch::default(), arrivals })
    }

    pub(crate) fn writable_partitions(&self, topic: &str) -> Result<u32> {
        if is_internal_topic(topic) {
            return Err(Error::invalid(format!("the topic {topic} is internal, and cannot be written to")));
        }
        Ok(self.0.runtime.services().partitions.of(self.partition_count(topic)?))
    }

    pub(crate) fn partition_count(&self, topic: &str) -> Result<u32> {
        freshet_log::check_topic_name(topic)?;
        if let Some(found) = self.log().describe_topic(topic)? {
            return Ok(found.partitions);
        }
        let topics = self.log().list_topics()?;
        let hint = match nearest_name(topic, topics.iter().map(|topic| topic.name.as_str())) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "CREATE STREAM ... WITH (PARTITIONS=1) creates one".to_owned(),
        };
        Err(Error::new(ErrorKind::NotFound, format!("the topic {topic} does not exist; {hint}")))
    }

    pub(crate) fn any_partition(&self) -> PartitionId {
        PartitionId(self.0.next_partition.fetch_add(1, Ordering::Relaxed))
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
