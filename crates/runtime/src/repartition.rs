//! The records of repartition topics. They have no key, and the value is a stored format:
//!
//! ```text
//! value:    1 | sender's partition (varint) | message...
//!      or:  2 | report...
//! report:   sender's partition (varint) | its watermark (zigzag varint)
//! message:  sender's watermark (zigzag varint) | length of the rest (varint; 0 when there is no row) | row | source
//! source:   position among the query's source topics | partition | offset (varints), or nothing if it is not known
//! ```
//!
//! A watermark is the event time that the sending task has read up to. A receiver's stream time waits for its slowest
//! sender, so one partition that runs ahead in a replay cannot make the others' records late.

use freshet_types::codec::{self, Corrupt};
use freshet_types::{PartitionId, Timestamp};

/// The first byte, which is also the version that a reader needs.
const MESSAGES: u8 = 1;
const REPORTS: u8 = 2;

/// The messages of one record that have not been read yet.
pub(crate) struct Messages<'a> {
    /// That of the last message read.
    pub sender: usize,
    are_reports: bool,
    rest: &'a [u8],
}

pub(crate) struct Message<'a> {
    pub watermark: Timestamp,
    /// For `Row::read`. `None` when the message only reports a watermark.
    pub row: Option<&'a [u8]>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    #[error("it has format version {0}, and this Freshet reads up to {REPORTS}: run a newer Freshet")]
    NewerVersion(u8),
}

/// Adds a message to `value`, which is empty or holds only messages of this `sender`. An empty `row` is none.
#[inline]
pub(crate) fn append(sender: PartitionId, watermark: Timestamp, row: &[u8], value: &mut Vec<u8>) {
    if value.is_empty() {
        begin(sender.0.into(), value);
    }
    codec::write_signed(watermark.0, value);
    codec::write_bytes(row, value);
}

/// Adds to `value`, which is empty or holds only reports.
pub(crate) fn append_report(sender: PartitionId, watermark: Timestamp, value: &mut Vec<u8>) {
    if value.is_empty() {
        value.push(REPORTS);
    }
    codec::write_unsigned(sender.0.into(), value);
    codec::write_signed(watermark.0, value);
}

#[inline]
fn begin(sender: u64, value: &mut Vec<u8>) {
    value.push(MESSAGES);
    codec::write_unsigned(sender, value);
}

impl<'a> Messages<'a> {
    /// A record's value with these messages.
    pub fn to_value(&self) -> Vec<u8> {
        let mut value = Vec::new();
        if self.are_reports {
            value.push(REPORTS)
        } else {
            begin(self.sender as u64, &mut value)
        }
        value.extend_from_slice(self.rest);
        value
    }

    #[inline]
    pub fn of(value: Option<&'a [u8]>) -> Result<Messages<'a>, Unreadable> {
        let mut rest = value.ok_or(Corrupt)?;
        match codec::read_byte(&mut rest)? {
            MESSAGES => Ok(Messages { sender: codec::read_unsigned(&mut rest)? as usize, are_reports: false, rest }),
            REPORTS => Ok(Messages { sender: 0, are_reports: true, rest }),
            other => Err(Unreadable::NewerVersion(other)),
        }
    }

    #[inline]
    pub fn read_next(&mut self) -> Result<Option<Message<'a>>, Corrupt> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        if self.are_reports {
            self.sender = codec::read_unsigned(&mut self.rest)? as usize;
            return Ok(Some(Message { watermark: Timestamp(codec::read_signed(&mut self.rest)?), row: None }));
        }
        let (watermark, row) = (codec::read_signed(&mut self.rest)?, codec::read_bytes(&mut self.rest)?);
        Ok(Some(Message { watermark: Timestamp(watermark), row: Some(row).filter(|row| !row.is_empty()) }))
    }
}

#[cfg(test)]
mod tests {
    use freshet_operators::Row;
    use freshet_types::{Arena, Value};

    use super::*;

    fn rows_in(value: &[u8]) -> Result<usize, Unreadable> {
        let (mut messages, arena, mut rows) = (Messages::of(Some(value))?, Arena::new(), 0);
        while let Some(message) = messages.read_next()? {
            rows += message.row.map(|row| Row::read(row, &arena)).transpose()?.iter().count();
        }
        Ok(rows)
    }

    #[test]
    fn a_record_that_is_cut_short_or_garbled_is_refused_or_read_and_never_panics() {
        let (values, mut row, mut whole) = ([Value::String("text"), Value::Array(&[Value::Int(-1)])], vec![], vec![]);
        Row::new(Some(&[Value::BigInt(7)]), Timestamp(1000), Some(&values)).write(&mut row);
        append(PartitionId(300), Timestamp(999), &row, &mut whole);
        assert_eq!(rows_in(&whole).unwrap(), 1);

        let header = 3;
        for length in (0..whole.len()).filter(|&length| length != header) {
            assert!(rows_in(&whole[..length]).is_err(), "{length} bytes");
        }
        for (position, byte) in (0..whole.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let mut garbled = whole.clone();
            garbled[position] = byte;
            assert!(rows_in(&garbled).is_err() || position > 0 || [MESSAGES, REPORTS].contains(&byte));
        }
    }

    #[test]
    fn one_record_has_the_reports_of_many_senders_also_after_an_interruption() {
        let mut value = Vec::new();
        append_report(PartitionId(300), Timestamp(5), &mut value);
        append_report(PartitionId(0), Timestamp(-7), &mut value);
        for expected in [Some((300, 5)), Some((0, -7)), None] {
            let mut messages = Messages::of(Some(&value)).unwrap();
            assert_eq!(messages.read_next().unwrap().map(|it| (messages.sender, it.watermark.0)), expected);
            value = messages.to_value();
        }
    }
}
