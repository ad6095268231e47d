//! The records of repartition topics. They have no key; the value is a stored format:
//!
//! ```text
//! version (1 byte) | sender's partition (varint) | sender's progress (zigzag varint) | row, or nothing
//! ```
//!
//! Progress is the event time that the sending task has read up to. A receiver's stream time waits for its slowest
//! sender, so one partition that runs ahead in a replay cannot make the others' records late.

use freshet_operators::Row;
use freshet_types::codec::{Corrupt, read_byte, read_signed, read_unsigned, write_signed, write_unsigned};
use freshet_types::{PartitionId, Timestamp};

const VERSION: u8 = 1;

pub(crate) struct Message<'a> {
    pub sender: usize,
    pub progress: Timestamp,
    /// For [`Row::read`]. `None` when the message only reports progress.
    pub row: Option<&'a [u8]>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    #[error("it has format version {0}, and this Freshet reads up to {VERSION}: run a newer Freshet")]
    NewerVersion(u8),
}

#[inline]
pub(crate) fn write<'o>(sender: PartitionId, progress: Timestamp, row: Option<&Row>, out: &'o mut Vec<u8>) -> &'o [u8] {
    out.clear();
    out.push(VERSION);
    write_unsigned(sender.0.into(), out);
    write_signed(progress.0, out);
    row.iter().for_each(|row| row.write(out));
    out
}

#[inline]
pub(crate) fn read(value: Option<&[u8]>) -> Result<Message<'_>, Unreadable> {
    let input = &mut value.ok_or(Corrupt)?;
    match read_byte(input)? {
        VERSION => {}
        other => return Err(Unreadable::NewerVersion(other)),
    }
    let (sender, progress) = (read_unsigned(input)? as usize, Timestamp(read_signed(input)?));
    Ok(Message { sender, progress, row: Some(*input).filter(|row| !row.is_empty()) })
}
