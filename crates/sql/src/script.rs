//! Finds where statements end, in text that need not be valid SQL.

use crate::Span;
use crate::words::solid_words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    Code,
    Comment,
    /// Text between two of this quote. A doubled quote ends one region and starts the next.
    Quoted(char),
    /// A quote or block comment that runs to the end of the text.
    Unclosed,
}

/// Cuts `text` into consecutive regions, each with its offset.
pub(crate) fn regions(text: &str) -> impl Iterator<Item = (Region, usize, &str)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let closed_by = |region, open: &str, close: &str| match rest[open.len()..].find(close) {
            Some(length) => (region, open.len() + length + close.len()),
            None => (Region::Unclosed, rest.len()),
        };
        let (region, length) = match rest.as_bytes() {
            [] => return None,
            [b'-', b'-', ..] => (Region::Comment, rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => closed_by(Region::Comment, "/*", "*/"),
            [quote @ (b'\'' | b'"' | b'`'), ..] => {
                closed_by(Region::Quoted(char::from(*quote)), &rest[..1], &rest[..1])
            }
            bytes => {
                let opens = |at| matches!(bytes[at..], [b'-', b'-', ..] | [b'/', b'*', ..] | [b'\'' | b'"' | b'`', ..]);
                (Region::Code, (1..bytes.len()).find(|&at| opens(at)).unwrap_or(bytes.len()))
            }
        };
        start += length;
        Some((region, start - length, &rest[..length]))
    })
}

/// A byte-order mark counts as space anywhere, since scripts are often files joined end to end.
pub(crate) fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// The statements that end in `;`, and the one after them that does not.
fn scan(script: &str) -> (Vec<Span>, Option<Span>) {
    let mut statements = Vec::new();
    let mut open: Option<Span> = None;
    for word in solid_words(script) {
        match word.text {
            ";" => statements.extend(open.take().map(|open| open.to(word.span()))),
            _ => open = Some(open.unwrap_or(word.span()).to(word.span())),
        }
    }
    (statements, open)
}

/// Each statement, from its first word to its `;`. The last one may lack the `;`. Empty statements are left out.
pub fn split(script: &str) -> Vec<Span> {
    let (mut statements, unfinished) = scan(script);
    statements.extend(unfinished);
    statements
}

/// Whether no statement in `text` still waits for its `;`.
pub fn is_complete(text: &str) -> bool {
    scan(text).1.is_none()
}
