//! From a record of a stream or table to the row that a query reads.

use freshet_formats::{CodecError, Decoder, Formats, Presence, Side};
use freshet_log::{Headers, Record};
use freshet_operators::Row;
use freshet_plan::{Role, Source, WindowType};
use freshet_types::{Arena, ArenaVec, Offset, PartitionId, Timestamp, Value, Window};

use crate::event_time::{FutureGuard, TimeColumn};
use crate::{Cause, Result};

pub struct RecordDecoder {
    key: Box<dyn Decoder>,
    value: Box<dyn Decoder>,
    /// Where the key, header and value columns begin in a row, and where it ends.
    bounds: [usize; 4],
    headers: Vec<Role>,
    window: Option<WindowType>,
    time_column: Option<TimeColumn>,
    /// The way to the time column within its side, if that side's schemas can give it a unit.
    time_path: Option<(Side, Vec<usize>)>,
    /// The value's format tells when its change was made.
    value_has_time: bool,
    future_guard: FutureGuard,
}

/// A record that gives no row.
#[derive(Debug)]
pub struct Rejected {
    /// `None` when the fault is not the record's, so that it must be tried again.
    pub cause: Option<Cause>,
    pub problem: String,
    /// The one that its format could not read or write.
    pub side: Option<Side>,
}

impl Rejected {
    pub(crate) fn bad_timestamp(problem: String) -> Rejected {
        Rejected { cause: Some(Cause::BadTimestamp), problem, side: None }
    }

    #[cold]
    pub(crate) fn by_codec(cause: Cause, side: Side, error: CodecError) -> Rejected {
        let verb = if cause == Cause::Undecodable { "read" } else { "written" };
        match error {
            CodecError::BadRecord(problem) => Rejected {
                cause: Some(cause),
                problem: format!("the {side} cannot be {verb}: {problem}"),
                side: Some(side),
            },
            CodecError::Unavailable(problem) => Rejected { cause: None, problem, side: None },
        }
    }
}

impl RecordDecoder {
    /// `wanted` has an entry for each of [`Source::row_fields`]. Values that are not wanted may be left null.
    pub fn new(source: &Source, wanted: &[bool], formats: &Formats) -> Result<RecordDecoder> {
        let (keys, values) = (source.key_fields(), source.value_fields());
        let headers: Vec<Role> = source.header_columns().map(|column| column.role.clone()).collect();
        let keys_at = source.system_column_count();
        let values_at = keys_at + keys.len() + headers.len();
        let time_column = TimeColumn::of(source)?;
        let mut wanted = wanted.to_vec();
        time_column.iter().flat_map(|column| &column.positions).for_each(|&position| wanted[position] = true);
        let time_path = time_column.as_ref().and_then(|column| column.path_in(source));
        Ok(RecordDecoder {
            key: formats.decoder(source.layout(Side::Key, &keys), &vec![true; keys.len()])?,
            value: formats.decoder(source.layout(Side::Value, &values), &wanted[values_at..])?,
            bounds: [keys_at, keys_at + keys.len(), values_at, values_at + values.len()],
            headers,
            window: source.window,
            time_column,
            time_path,
            value_has_time: source.value_encoding.format.is_debezium(),
            future_guard: FutureGuard::new(source.max_ahead),
        })
    }

    /// The row has the columns of [`Source::row_fields`].
    #[inline]
    pub fn decode<'a>(
        &mut self,
        record: &Record<'a>,
        partition: PartitionId,
        offset: Offset,
        arena: &'a Arena,
    ) -> Result<Row<'a>, Rejected> {
        let [keys_at, headers_at, values_at, width] = self.bounds;
        let columns = arena.alloc_slice_fill_copy(width, Value::Null);
        let (key, window) = self.split_window(record.key.filter(|_| keys_at < headers_at))?;
        let has_key =
            decode_side(&mut *self.key, Side::Key, key, record.headers, arena, &mut columns[keys_at..headers_at])?;
        let has_value =
            decode_side(&mut *self.value, Side::Value, record.value, record.headers, arena, &mut columns[values_at..])?;
        for (role, column) in self.headers.iter().zip(&mut columns[headers_at..]) {
            *column = header_column(role, record.headers, arena);
        }
        let time = match &self.time_column {
            // A tombstone has no value to take a time from, and must still delete.
            Some(column) if has_value || column.positions.last() < Some(&headers_at) => {
                let units = || match &self.time_path {
                    Some((Side::Key, path)) => self.key.units_in_millisecond(path),
                    Some((Side::Value, path)) => self.value.units_in_millisecond(path),
                    None => 1,
                };
                column.time(|position| columns[position], units, arena)?
            }
            // The tombstone that follows a delete keeps that time, and so does not run ahead of a backlog.
            _ => self
                .value_has_time
                .then(|| self.value.event_time())
                .flatten()
                .or(record.timestamp)
                .filter(|time| time.0 >= 0)
                .ok_or_else(|| Rejected::bad_timestamp("the record has no timestamp".into()))?,
        };
        self.future_guard.check(time)?;
        columns[..3].copy_from_slice(&[Value::BigInt(time.0), Value::Int(partition.0 as i32), Value::BigInt(offset.0)]);
        if let Some(Window { start, end }) = window {
            columns[3..5].copy_from_slice(&[Value::BigInt(start.0), Value::BigInt(end.0)]);
        }
        let columns = &*columns;
        Ok(Row {
            window,
            ..Row::new(has_key.then(|| &columns[keys_at..headers_at]), time, has_value.then_some(columns))
        })
    }

    /// The time that [`RecordDecoder::decode`] will give, if it succeeds.
    pub(crate) fn time_of(&mut self, record: &Record, arena: &Arena) -> Option<Timestamp> {
        match self.time_column {
            None if !self.value_has_time => record.timestamp.and_then(|time| self.future_guard.check(time).ok()),
            _ => self.decode(record, PartitionId(0), Offset(0), arena).ok().map(|row| row.time),
        }
    }

    #[inline]
    fn split_window<'a>(&self, key: Option<&'a [u8]>) -> Result<(Option<&'a [u8]>, Option<Window>), Rejected> {
        let (Some(key), Some(window)) = (key, self.window) else { return Ok((key, None)) };
        let too_short = || CodecError::BadRecord(format!("it is too short to end in a {} window", window.name()));
        let (key, window) =
            window.split_key(key).ok_or_else(|| Rejected::by_codec(Cause::Undecodable, Side::Key, too_short()))?;
        Ok((Some(key), Some(window)))
    }
}

/// False when the side is null.
#[inline]
fn decode_side<'a>(
    decoder: &mut dyn Decoder,
    side: Side,
    bytes: Option<&'a [u8]>,
    headers: Headers<'a>,
    arena: &'a Arena,
    columns: &mut [Value<'a>],
) -> Result<bool, Rejected> {
    let Some(bytes) = bytes else { return Ok(false) };
    let decoded = decoder.decode_with_headers(bytes, &|name| headers.last(name), arena, columns);
    let presence = decoded.map_err(|error| Rejected::by_codec(Cause::Undecodable, side, error))?;
    Ok(presence == Presence::Row)
}

fn header_column<'a>(role: &Role, headers: Headers<'a>, arena: &'a Arena) -> Value<'a> {
    let bytes = |value: Option<&'a [u8]>| value.map_or(Value::Null, Value::Bytes);
    match role {
        Role::Header(wanted) => {
            bytes(headers.iter().filter(|(name, _)| name == wanted).last().and_then(|(_, value)| value))
        }
        _ => {
            let entries =
                headers.iter().map(|(name, value)| Value::Struct(arena.alloc([Value::String(name), bytes(value)])));
            Value::Array(ArenaVec::from_iter_in(entries, arena).into_bump_slice())
        }
    }
}
