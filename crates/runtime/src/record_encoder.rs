//! From a row to a record of a stream or table.

use freshet_formats::{Encoder, Formats, Presence, Side};
use freshet_log::{Record, partition_for};
use freshet_operators::Row;
use freshet_plan::{Source, WindowType};
use freshet_types::{Arena, PartitionId, Value};

use crate::event_time::TimeColumn;
use crate::{Cause, Rejected, Result};

pub struct RecordEncoder {
    key: SideEncoder,
    value: SideEncoder,
    window: Option<WindowType>,
    time_column: Option<TimeColumn>,
    /// Where the key and the value columns begin in [`Source::row_fields`].
    starts: [usize; 2],
    /// For the time's expression.
    arena: Arena,
}

pub struct EncodedRecord<'a> {
    pub record: Record<'a>,
    /// The key without its window: all windows of a key go to one partition.
    plain_key: Option<&'a [u8]>,
}

impl EncodedRecord<'_> {
    /// Where a Java producer would put it. A record with no key goes to `fallback`, wrapped around.
    #[inline]
    pub fn partition(&self, count: u32, fallback: PartitionId) -> PartitionId {
        self.plain_key.map_or(PartitionId(fallback.0 % count), |key| partition_for(key, count))
    }
}

impl RecordEncoder {
    pub fn new(target: &Source, formats: &Formats) -> Result<RecordEncoder> {
        let (keys, values) = (target.key_fields(), target.value_fields());
        let values_at = target.row_fields().len() - values.len();
        Ok(RecordEncoder {
            key: SideEncoder::new(formats.encoder(target.layout(Side::Key, &keys))?, Side::Key),
            value: SideEncoder::new(formats.encoder(target.layout(Side::Value, &values))?, Side::Value),
            window: target.window,
            time_column: TimeColumn::of(target)?,
            starts: [target.system_column_count(), values_at],
            arena: Arena::new(),
        })
    }

    /// Keeps the row's own time even when the target has a `TIMESTAMP` column, as `INSERT ... VALUES` does.
    pub fn ignoring_time_column(self) -> RecordEncoder {
        RecordEncoder { time_column: None, ..self }
    }

    /// The row's key and values are the target's key and value columns.
    #[inline]
    pub fn encode(&mut self, row: &Row) -> Result<EncodedRecord<'_>, Rejected> {
        let mut time = row.time;
        let [keys_at, values_at] = self.starts;
        let side_of = |position: usize| if position < values_at { (row.key, keys_at) } else { (row.values, values_at) };
        if let Some(column) = &self.time_column
            && column.positions.last().is_some_and(|&last| side_of(last).0.is_some())
        {
            let value_at = |position| {
                let (values, start) = side_of(position);
                values.and_then(|values| values.get(position - start)).copied().unwrap_or_default()
            };
            self.arena.reset();
            time = column.time(value_at, || 1, &self.arena)?;
        }
        let plain_length = self.key.encode(row.key.filter(|key| !key.is_empty()))?.map(<[u8]>::len);
        if let Some(window) = row.window {
            if self.window == Some(WindowType::Session) {
                self.key.bytes.extend_from_slice(&window.end.0.to_be_bytes());
            }
            self.key.bytes.extend_from_slice(&window.start.0.to_be_bytes());
        }
        let (key, plain_key) = plain_length.map(|length| (&self.key.bytes[..], &self.key.bytes[..length])).unzip();
        let record = Record { key, value: self.value.encode(row.values)?, timestamp: Some(time), ..Record::default() };
        Ok(EncodedRecord { record, plain_key })
    }
}

/// An encoder with the buffer that it reuses.
pub(crate) struct SideEncoder {
    encoder: Box<dyn Encoder>,
    side: Side,
    bytes: Vec<u8>,
}

impl SideEncoder {
    pub fn new(encoder: Box<dyn Encoder>, side: Side) -> SideEncoder {
        SideEncoder { encoder, side, bytes: Vec::new() }
    }

    #[inline]
    pub fn encode(&mut self, values: Option<&[Value]>) -> Result<Option<&[u8]>, Rejected> {
        self.bytes.clear();
        let Some(values) = values else { return Ok(None) };
        let presence = self.encoder.encode(values, &mut self.bytes);
        let presence = presence.map_err(|error| Rejected::by_codec(Cause::Unencodable, self.side, error))?;
        Ok((presence == Presence::Row).then_some(&self.bytes))
    }
}
