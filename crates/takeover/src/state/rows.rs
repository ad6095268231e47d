//! From a record of one of ksqlDB's internal topics to a row of Freshet's. The layouts are those of Kafka Streams.

use freshet_formats::Formats;
use freshet_log::Record;
use freshet_operators::Row;
use freshet_plan::{Source, WindowType};
use freshet_runtime::{RecordDecoder, date_time};
use freshet_types::codec::read_signed;
use freshet_types::{Arena, Field, Offset, PartitionId, Timestamp, Value};

use super::{Feed, Holds};
use crate::{Obstacle, Result};

/// A window store's key ends in a number that tells equal keys and times apart.
const SEQUENCE_BYTES: usize = 4;

/// Reads the records of one [`Feed`].
pub struct FeedReader<'f> {
    feed: &'f Feed,
    decoder: RecordDecoder,
}

impl<'f> FeedReader<'f> {
    pub fn new(feed: &'f Feed, formats: &Formats) -> Result<FeedReader<'f>> {
        let wanted = vec![true; feed.layout.row_fields().len()];
        Ok(FeedReader { feed, decoder: RecordDecoder::new(&feed.layout, &wanted, formats)? })
    }

    /// The values of an aggregate's row are its states. Those of an unmatched row are none while it waits no more, and
    /// otherwise one: whether it is of the left side.
    pub fn row<'a>(&mut self, record: Record<'a>, arena: &'a Arena) -> Result<Row<'a>, Obstacle> {
        let too_short = || "its key is too short".to_owned();
        let key = record.key.unwrap_or_default();
        let unnumbered = || key.split_last_chunk::<SEQUENCE_BYTES>().map(|(rest, _)| rest).ok_or_else(too_short);
        let with_time = |key, time: &[u8; 8]| Record {
            key: Some(key),
            timestamp: Some(Timestamp(i64::from_be_bytes(*time))),
            ..record
        };
        match self.feed.holds {
            Holds::Groups if !matches!(self.feed.layout.window, None | Some(WindowType::Session)) => {
                self.decode(Record { key: Some(unnumbered()?), ..record }, arena)
            }
            Holds::TableRows | Holds::Groups | Holds::RowsInFlight => self.decode(record, arena),
            Holds::Buffer { .. } => {
                let (key, time) = unnumbered()?.split_last_chunk().ok_or_else(too_short)?;
                self.decode(with_time(key, time), arena)
            }
            Holds::Unmatched { first_is_left } => {
                let Some((time, [side, key @ ..])) = key.split_first_chunk() else { return Err(too_short()) };
                let row = self.decode(Record { value: None, ..with_time(key, time) }, arena)?;
                Ok(Row {
                    values: record.value.map(|_| &arena.alloc([Value::Boolean((*side == 1) == first_is_left)])[..]),
                    ..row
                })
            }
            Holds::ChangesInFlight => {
                let [new, old] = split_change(record.value.unwrap_or_default()).ok_or("it is no change of a table")?;
                let previous = self.decode(Record { value: old, ..record }, arena)?.values;
                Ok(Row { previous, ..self.decode(Record { value: new, ..record }, arena)? })
            }
        }
    }

    fn decode<'a>(&mut self, record: Record<'a>, arena: &'a Arena) -> Result<Row<'a>, Obstacle> {
        let row = self.decoder.decode(&record, PartitionId(0), Offset(0), arena).map_err(|it| it.problem)?;
        let Feed { columns, functions, holds, .. } = self.feed;
        if *holds == Holds::Groups && row.key.is_none_or(|key| key.iter().any(Value::is_null)) {
            return Err("a column of its key is missing".to_owned());
        }
        let Some(stored) = row.values else { return Ok(row) };
        let values = arena.alloc_slice_fill_iter(columns.iter().map(|at| at.map_or(Value::Null, |at| stored[at])));
        for (state, function) in values.iter_mut().zip(functions) {
            *state = function.convert(*state, arena).ok_or("the state of an aggregate function is missing")?;
        }
        Ok(Row { values: Some(values), ..row })
    }
}

/// The new value and the old. A last byte says which of them come before it, and whether a further flag does.
fn split_change(bytes: &[u8]) -> Option<[Option<&[u8]>; 2]> {
    let (&kind, bytes) = bytes.split_last()?;
    let mut bytes = if kind >= 3 { bytes.split_last()?.1 } else { bytes };
    match kind {
        0 | 3 => Some([None, Some(bytes)]),
        1 | 4 => Some([Some(bytes), None]),
        2 | 5 => {
            let length = usize::try_from(read_signed(&mut bytes).ok()?).ok()?;
            bytes.split_at_checked(length).map(|(new, old)| [Some(new), Some(old)])
        }
        _ => None,
    }
}

/// For a message.
pub(crate) fn shown_value(value: &Value, field: &Field) -> String {
    let mut json = Vec::new();
    freshet_formats::json::write_rest_value(value, &field.ty, &mut json);
    String::from_utf8_lossy(&json).into_owned()
}

/// For a message: the key of `row`, which is one of `source`, and its window.
pub(crate) fn shown_key(row: &Row, source: &Source) -> String {
    let shown = |(value, field): (&Value, &Field)| shown_value(value, field);
    let key = Vec::from_iter(row.key.unwrap_or(&[Value::Null]).iter().zip(&source.key_fields()).map(shown)).join(", ");
    row.window.iter().fold(key, |key, window| format!("{key} in the window from {}", date_time(window.start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_split_in_each_of_its_forms() {
        let (new, old) = (Some(&b"new"[..]), Some(&b"o"[..]));
        for (bytes, expected) in [
            (&b"o\0"[..], Some([None, old])),
            (b"new\x01", Some([new, None])),
            (b"\x06newo\x02", Some([new, old])),
            (b"o\x01\x03", Some([None, old])),
            (b"new\x01\x04", Some([new, None])),
            (b"\x06newo\x01\x05", Some([new, old])),
            (b"\x20newo\x02", None),
            (b"\x01\x02", None),
            (b"x\x06", None),
            (b"", None),
        ] {
            assert_eq!(split_change(bytes), expected, "{bytes:?}");
        }
    }
}
