//! Positions in text, counted in Unicode characters.

use std::ops::Range;

pub(crate) fn len(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// `range` is within the text.
pub(crate) fn slice(text: &str, range: Range<usize>) -> &str {
    if text.is_ascii() {
        return &text[range];
    }
    let after = |text: &str, count| text.char_indices().nth(count).map_or(text.len(), |(at, _)| at);
    let rest = &text[after(text, range.start)..];
    &rest[..after(rest, range.len())]
}
