//! JSON's syntax, read left to right with no tree.

use freshet_types::limits::RECORD_NESTING;
use freshet_types::{Arena, ArenaString};

use super::fault::{Fault, Result};
use super::runs::{leading_digits, plain_length};
use crate::error::{LONE_CR, excerpt};

pub(super) struct Scanner<'a> {
    text: &'a str,
    pub arena: &'a Arena,
    pub at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, arena: &'a Arena) -> Scanner<'a> {
        Scanner { text, arena, at: if text.starts_with('\u{FEFF}') { 3 } else { 0 } }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    /// 0 at the end, which no token starts with.
    #[inline]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// Moves to the next token and returns its first byte.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Box<Fault> {
        let problem = match self.text.get(self.at..).and_then(|rest| rest.chars().next()) {
            Some(_) if self.rest().starts_with(b"NaN") || self.rest().starts_with(b"Infinity") => {
                "JSON has no bare NaN or Infinity: write it in quotes, or write null".to_owned()
            }
            Some(found) => format!("expected {what}, found {found:?}"),
            None => format!("expected {what}, but the record ends"),
        };
        Box::new(Fault::Syntax { problem, at: self.at })
    }

    /// A second value would be lost.
    #[inline]
    pub fn end(&mut self) -> Result<()> {
        let start = self.at;
        self.peek();
        if self.rest().is_empty() { Ok(()) } else { Err(self.more_follows(start)) }
    }

    #[cold]
    fn more_follows(&self, start: usize) -> Box<Fault> {
        let problem = match self.since(start) {
            space if space.contains('\r') && !space.contains('\n') => LONE_CR.to_owned(),
            _ => format!(
                "{:?} follows the end of the value, and a record holds only one",
                excerpt(&self.text[self.at..])
            ),
        };
        Box::new(Fault::Syntax { problem, at: self.at })
    }

    #[inline]
    pub fn word(&mut self, word: &str) -> Result<()> {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(())
    }

    /// Inside an array or object that has given `index` items: moves past the comma, or past `close` if it ends here.
    #[inline]
    pub fn has_item(&mut self, index: usize, close: u8) -> Result<bool> {
        let byte = self.peek();
        if index == 0 && byte != close {
            return Ok(true);
        }
        if byte != close && byte != b',' {
            return Err(self.expected(if close == b'}' { "',' or '}'" } else { "',' or ']'" }));
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Reads a name and its colon.
    #[inline]
    pub fn name(&mut self) -> Result<&'a str> {
        if self.peek() != b'"' {
            return Err(self.expected("a name in double quotes"));
        }
        let name = self.string()?;
        if self.peek() != b':' {
            return Err(self.expected("':'"));
        }
        self.at += 1;
        Ok(name)
    }

    /// At an opening quote. Borrows from the record unless there are escapes.
    #[inline]
    pub fn string(&mut self) -> Result<&'a str> {
        self.at += 1;
        let plain = self.plain();
        if self.byte() != b'"' {
            return self.escaped_string(plain);
        }
        self.at += 1;
        Ok(plain)
    }

    #[inline]
    fn plain(&mut self) -> &'a str {
        let start = self.at;
        self.at += plain_length(self.rest());
        self.since(start)
    }

    fn escaped_string(&mut self, start: &str) -> Result<&'a str> {
        let mut string = ArenaString::from_str_in(start, self.arena);
        while self.byte() != b'"' {
            string.push(self.escape()?);
            string.push_str(self.plain());
        }
        self.at += 1;
        Ok(string.into_bump_str())
    }

    #[inline]
    pub fn skip_string(&mut self) -> Result<()> {
        self.at += 1;
        loop {
            self.at += plain_length(self.rest());
            if self.byte() == b'"' {
                self.at += 1;
                return Ok(());
            }
            self.escape()?;
        }
    }

    fn escape(&mut self) -> Result<char> {
        if self.byte() != b'\\' {
            return Err(self.expected("a closing quote"));
        }
        if let Some(unit) = self.code_unit() {
            self.at += 6;
            let low = self.code_unit().filter(|low| (0xD800..0xDC00).contains(&unit) && (0xDC00..0xE000).contains(low));
            self.at += if low.is_some() { 6 } else { 0 };
            // Java's strings can hold half a surrogate pair, and ours cannot.
            let character = char::decode_utf16([unit].into_iter().chain(low)).flatten().next();
            return Ok(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        self.at += 1;
        let character = match self.byte() {
            byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'b' => '\u{8}',
            b'f' => '\u{C}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => return Err(self.expected("an escape such as \\n or \\u00e9")),
        };
        self.at += 1;
        Ok(character)
    }

    /// The `\uXXXX` that stands here, if one does.
    fn code_unit(&self) -> Option<u16> {
        let digits = self.rest().strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0, |sum, &digit| Some(sum << 4 | char::from(digit).to_digit(16)? as u16))
    }

    /// Moves past a number. Returns it if it has no fraction or exponent, and too few digits to overflow.
    #[inline]
    pub fn number(&mut self) -> Result<Option<i64>> {
        let negative = self.byte() == b'-';
        self.at += usize::from(negative);
        let start = self.at;
        let magnitude = if self.byte() == b'0' {
            self.at += 1;
            0
        } else {
            self.digits()?
        };
        let end_of_whole = self.at;
        if self.byte() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Ok((self.at == end_of_whole && self.at - start <= 18).then_some(if negative {
            magnitude.wrapping_neg()
        } else {
            magnitude
        }))
    }

    #[inline]
    fn digits(&mut self) -> Result<i64> {
        let (count, sum) = leading_digits(self.rest());
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(sum) }
    }

    /// Moves past any value, checking its syntax.
    #[inline]
    pub fn skip(&mut self) -> Result<()> {
        self.skip_at_depth(0)
    }

    #[inline]
    fn skip_at_depth(&mut self, depth: usize) -> Result<()> {
        match self.peek() {
            b'"' => self.skip_string(),
            b'-' | b'0'..=b'9' => self.number().map(drop),
            b'{' => self.skip_items(b'}', depth),
            b'[' => self.skip_items(b']', depth),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            _ => self.word("null"),
        }
    }

    #[inline(never)]
    fn skip_items(&mut self, close: u8, depth: usize) -> Result<()> {
        if depth >= RECORD_NESTING.get() {
            return Err(self.expected(&format!("at most {depth} levels of nesting {RECORD_NESTING}")));
        }
        self.at += 1;
        let mut index = 0;
        while self.has_item(index, close)? {
            if close == b'}' {
                self.name()?;
            }
            self.skip_at_depth(depth + 1)?;
            index += 1;
        }
        Ok(())
    }
}
