//! Positions in text as Java counts them: a character beyond U+FFFF is two.

use freshet_types::Arena;

use crate::error::Eval;
use crate::output::collect_text;

pub(crate) fn len(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// Units `start..end`, both within the text. Half a character becomes `?`, as it does when Java writes it out.
pub(crate) fn slice<'a>(text: &'a str, start: usize, end: usize, arena: &'a Arena) -> Eval<&'a str> {
    if text.is_ascii() {
        return Ok(&text[start..end]);
    }
    collect_text(chars(text.encode_utf16().take(end).skip(start)), arena)
}

pub(crate) fn chars(units: impl IntoIterator<Item = u16>) -> impl Iterator<Item = char> {
    char::decode_utf16(units).map(|c| c.unwrap_or('?'))
}

/// Without the spaces and control characters at each end, as Java's `trim`.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}
