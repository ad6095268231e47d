//! The bytes that Avro and Protobuf share: varints, and lengths that are never trusted.

pub(crate) use freshet_types::codec::{write_signed as write_zigzag, write_unsigned as write_varint};

/// The error says what is wrong with a record or a schema.
pub(crate) type Result<T> = std::result::Result<T, String>;

#[cold]
pub(crate) fn truncated() -> String {
    "the record ends too soon".to_owned()
}

#[inline]
pub(crate) fn take<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8]> {
    usize::try_from(length).ok().and_then(|length| input.split_off(..length)).ok_or_else(truncated)
}

#[inline]
pub(crate) fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(truncated)?;
    *input = rest;
    Ok(*bytes)
}

#[inline]
pub(crate) fn read_varint(input: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = take_array(input)?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err("a number has more than 64 bits".to_owned())
}

#[inline]
pub(crate) fn read_zigzag(input: &mut &[u8]) -> Result<i64> {
    read_varint(input).map(|number| (number >> 1).cast_signed() ^ -(number & 1).cast_signed())
}
