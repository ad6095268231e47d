//! A record and its offset as bytes, for one that waits in a task's state or is sent to its key's partition.
//!
//! ```text
//! offset | which parts it has (1 byte) | timestamp | key | value | headers
//! ```

use freshet_log::{Headers, Record};
use freshet_types::codec::{Corrupt, read_byte, read_bytes, read_signed, write_bytes, write_signed};
use freshet_types::{Offset, Timestamp};

const HAS_TIMESTAMP: u8 = 1;
const HAS_KEY: u8 = 2;
const HAS_VALUE: u8 = 4;

#[inline]
pub(crate) fn write(offset: Offset, record: &Record, out: &mut Vec<u8>) {
    write_signed(offset.0, out);
    let flag = |flag, is_set| if is_set { flag } else { 0 };
    out.push(
        flag(HAS_TIMESTAMP, record.timestamp.is_some())
            | flag(HAS_KEY, record.key.is_some())
            | flag(HAS_VALUE, record.value.is_some()),
    );
    record.timestamp.iter().for_each(|time| write_signed(time.0, out));
    [record.key, record.value].into_iter().flatten().for_each(|side| write_bytes(side, out));
    out.extend_from_slice(record.headers.as_bytes());
}

#[inline]
pub(crate) fn read(mut bytes: &[u8]) -> Result<(Offset, Record<'_>), Corrupt> {
    let (offset, flags) = (Offset(read_signed(&mut bytes)?), read_byte(&mut bytes)?);
    let timestamp = (flags & HAS_TIMESTAMP != 0).then(|| read_signed(&mut bytes).map(Timestamp)).transpose()?;
    let mut side = |flag| (flags & flag != 0).then(|| read_bytes(&mut bytes)).transpose();
    let (key, value) = (side(HAS_KEY)?, side(HAS_VALUE)?);
    Ok((offset, Record { key, value, timestamp, headers: Headers::from_bytes(bytes) }))
}

#[cfg(test)]
mod tests {
    use freshet_log::HeaderBuf;

    use super::*;

    #[test]
    fn null_and_empty_parts_stay_apart() {
        let mut headers = HeaderBuf::default();
        headers.push("trace", None);
        let full = Record { key: Some(b"k"), value: Some(b""), timestamp: Some(Timestamp(7)), ..Record::default() };
        for record in [Record::default(), Record { key: Some(b""), headers: headers.as_headers(), ..full }, full] {
            let mut bytes = Vec::new();
            write(Offset(300), &record, &mut bytes);
            assert_eq!(read(&bytes).unwrap(), (Offset(300), record));
        }
    }
}
