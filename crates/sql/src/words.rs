//! Cuts text that need not be valid SQL into words: a script to split, a statement that has failed, a line being typed.

use crate::Span;
use crate::script::{Region, is_space, regions};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WordKind {
    /// A keyword, a name or a number.
    Bare,
    QuotedName,
    Text,
    Symbol,
    Comment,
    Space,
}

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub kind: WordKind,
    pub start: usize,
    pub text: &'a str,
    /// A quote or comment that lacks its end.
    pub is_open: bool,
}

impl Word<'_> {
    pub fn is(&self, spelling: &str) -> bool {
        self.text.eq_ignore_ascii_case(spelling)
    }

    pub fn span(&self) -> Span {
        Span::new(self.start, self.start + self.text.len())
    }

    pub fn is_significant(&self) -> bool {
        !matches!(self.kind, WordKind::Space | WordKind::Comment)
    }

    /// As the catalog holds it.
    pub fn name(&self) -> Option<String> {
        match self.kind {
            WordKind::Bare => Some(self.text.to_uppercase()),
            WordKind::QuotedName if !self.is_open => {
                let quote = &self.text[..1];
                Some(self.text[1..self.text.len() - 1].replace(&quote.repeat(2), quote))
            }
            _ => None,
        }
    }
}

/// The words, end to end, are all of `text`.
pub fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let (mut regions, mut code) = (regions(text).peekable(), Span::default());
    std::iter::from_fn(move || {
        if code.range().is_empty() {
            let (mut region, start, part) = regions.next()?;
            let mut end = start + part.len();
            if region != Region::Code {
                let kind = match part.as_bytes()[0] {
                    b'\'' => WordKind::Text,
                    b'`' | b'"' => WordKind::QuotedName,
                    _ => WordKind::Comment,
                };
                // A doubled quote ends one region and starts the next.
                let goes_on =
                    |next: &(Region, usize, &str)| kind != WordKind::Comment && next.2.starts_with(&part[..1]);
                while let Some((next, _, more)) = regions.next_if(goes_on) {
                    (region, end) = (next, end + more.len());
                }
                return Some(Word { kind, start, text: &text[start..end], is_open: region == Region::Unclosed });
            }
            code = Span::new(start, end);
        }
        let word = first_word(&text[code.range()], code.start)?;
        code.start += word.text.len();
        Some(word)
    })
}

/// Without space and comments. A comment that lacks its end stays, as the fault that it is.
pub(crate) fn solid_words(text: &str) -> impl Iterator<Item = Word<'_>> {
    words(text).filter(|word| word.is_significant() || word.is_open)
}

fn first_word(code: &str, start: usize) -> Option<Word<'_>> {
    let kind_of = |c: char| match c {
        _ if is_space(c) => WordKind::Space,
        _ if c.is_alphanumeric() || c == '_' => WordKind::Bare,
        _ => WordKind::Symbol,
    };
    let first = code.chars().next()?;
    let kind = kind_of(first);
    let length = match kind {
        WordKind::Symbol if code.starts_with("->") => 2,
        WordKind::Symbol => first.len_utf8(),
        _ => code.find(|c| kind_of(c) != kind).unwrap_or(code.len()),
    };
    Some(Word { kind, start, text: &code[..length], is_open: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubled_quote_stays_in_its_word_and_a_missing_one_leaves_it_open() {
        let found: Vec<_> = words("a->`b``c`, /* d */'it''s").map(|word| (word.text, word.is_open)).collect();
        let closed = ["a", "->", "`b``c`", ",", " ", "/* d */"].map(|text| (text, false));
        assert_eq!(found, [&closed[..], &[("'it''s", true)]].concat());
        assert_eq!(Vec::from_iter(words("a.`b``c` 'd'").filter_map(|word| word.name())), ["A", "b`c"]);
    }
}
