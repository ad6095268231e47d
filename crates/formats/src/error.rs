//! What can go wrong with a declaration, and with a record.

use crate::Format;

/// A declaration that cannot work, or cannot be checked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("{0}")]
    Invalid(String),
    /// Schema Registry cannot be asked just now.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodecError {
    /// This record will never do: skip it.
    #[error("{0}")]
    BadRecord(String),
    /// Not the record's fault, or too grave to skip: try it again later.
    #[error("{0}")]
    Unavailable(String),
}

impl From<FormatError> for CodecError {
    fn from(error: FormatError) -> CodecError {
        match error {
            FormatError::Invalid(problem) => CodecError::BadRecord(problem),
            FormatError::Unavailable(problem) => CodecError::Unavailable(problem),
        }
    }
}

impl CodecError {
    /// A record that `format` cannot read, with a guess at the format that can.
    #[cold]
    pub(crate) fn unreadable(format: Format, bytes: &[u8], problem: &str) -> CodecError {
        if bytes.trim_ascii().is_empty() && matches!(format, Format::Json | Format::Delimited) {
            return CodecError::BadRecord("it is empty, as a blank line is".to_owned());
        }
        let has_control = bytes.iter().any(|&byte| byte < b'\t');
        let looks_like_json = matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'['));
        let guess = match bytes {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => "UTF-16",
            [0, _, _, _, _, b'{', ..] => "JSON_SR",
            [0, _, _, _] | [0, 0, 0, 0, _, _, _, _] if format != Format::Kafka => "a number in the KAFKA format",
            [0, _, _, _, _, _, ..] if format != Format::Kafka => "AVRO or PROTOBUF, with a Schema Registry id",
            _ if has_control || str::from_utf8(bytes).is_err() => "",
            _ if looks_like_json && format != Format::Json => "JSON",
            _ if looks_like_json || bytes.is_empty() || format == Format::Delimited => "",
            _ if bytes.contains(&b',') => "DELIMITED",
            [b'"', ..] | [b'0'..=b'9' | b'-', ..] if format == Format::Json => "",
            _ => "plain text, which the KAFKA format reads as a STRING",
        };
        CodecError::BadRecord(match guess {
            "" => problem.to_owned(),
            _ => format!("{problem} (the bytes look like {guess})"),
        })
    }
}

pub(crate) const LONE_CR: &str = "more follows a lone carriage return: end each line with LF or CRLF";

/// Shows where in `bytes` the text stops being UTF-8.
#[cold]
pub(crate) fn not_utf8(bytes: &[u8]) -> String {
    let at = str::from_utf8(bytes).err().map_or(0, |error| error.valid_up_to());
    let near = String::from_utf8_lossy(&bytes[at.saturating_sub(20)..bytes.len().min(at + 20)]);
    format!("it is not UTF-8 at byte {at}, in {near:?}: save the text as UTF-8, or convert it with iconv")
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
