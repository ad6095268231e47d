//! A Protobuf record in Protobuf's text form, on one line.

use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::text_format::FormatOptions;
use prost_reflect::{DynamicMessage, FileDescriptor};

/// `body` is what follows the schema's id: the path to a message of `file`, and that message.
pub(super) fn text(file: &FileDescriptor, mut body: &[u8]) -> Option<String> {
    // The path's numbers are zigzag-encoded, and an empty path stands for the first message.
    let mut number = || usize::try_from(decode_varint(&mut body).ok()? >> 1).ok();
    let depth = number()?;
    let mut kind = file.messages().nth(if depth == 0 { 0 } else { number()? })?;
    for _ in 1..depth {
        let inner = kind.child_messages().nth(number()?)?;
        kind = inner;
    }
    let lines =
        DynamicMessage::decode(kind, body).ok()?.to_text_format_with_options(&FormatOptions::new().pretty(true));
    Some(lines.lines().map(str::trim_start).collect::<Vec<_>>().join(" "))
}
