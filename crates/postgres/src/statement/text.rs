//! One statement's text, as words, and a reader of them for the statements that only Postgres has.

use freshet_sql::{Word, WordKind};

use crate::error::{Error, Result, code};

#[derive(Clone)]
pub(crate) struct Text<'t> {
    /// With no `;`.
    pub written: &'t str,
    /// How many characters the client sent before it. `None` if the client did not write it.
    pub before: Option<usize>,
    /// Without space and comments.
    pub words: Vec<Word<'t>>,
    /// The next word to read.
    pub at: usize,
}

impl<'t> Text<'t> {
    pub fn new(written: &'t str, before: Option<usize>) -> Text<'t> {
        let mut words: Vec<_> =
            freshet_sql::words(written).filter(|word| word.is_significant() || word.is_open).collect();
        let end = words.pop_if(|last| last.is(";")).map_or(written.len(), |last| last.start);
        Text { written: &written[..end], before, words, at: 0 }
    }

    /// The words from the next one up to `end`.
    pub fn part(&self, end: usize) -> Text<'t> {
        let [from, to] = [self.at, end].map(|at| self.start_of(at));
        Text::new(&self.written[from..to], self.position_of(from).map(|position| position - 1))
    }

    pub fn is(&self, at: usize, spelling: &str) -> bool {
        self.words.get(at).is_some_and(|word| word.is(spelling))
    }

    pub fn is_any(&self, at: usize, spellings: &[&str]) -> bool {
        spellings.iter().any(|spelling| self.is(at, spelling))
    }

    pub fn kind(&self, at: usize) -> Option<WordKind> {
        self.words.get(at).map(|word| word.kind)
    }

    /// Takes all the words of `phrase`, or none.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let is_next = phrase.split(' ').zip(self.at..).all(|(spelling, at)| self.is(at, spelling));
        if is_next {
            self.at += phrase.split(' ').count();
        }
        is_next
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    pub fn has_ended(&self) -> bool {
        self.at >= self.words.len()
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.has_ended() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    /// As Postgres reads one: in lower case, unless it is quoted.
    pub fn name(&mut self) -> Result<String> {
        let name = self.name_at(self.at).ok_or_else(|| self.expected("a name"))?;
        self.at += 1;
        Ok(name)
    }

    pub fn name_at(&self, at: usize) -> Option<String> {
        let word = self.words.get(at)?;
        if word.kind == WordKind::Bare { Some(word.text.to_lowercase()) } else { word.name() }
    }

    /// Also `E'\t'`, as which people write a tab.
    pub fn string(&mut self) -> Option<String> {
        let has_escapes = self.is(self.at, "E");
        let word = self.words.get(self.at + usize::from(has_escapes));
        let word = word.filter(|word| word.kind == WordKind::Text && !word.is_open)?;
        let text = word.text[1..word.text.len() - 1].replace("''", "'");
        self.at += 1 + usize::from(has_escapes);
        let unescaped = || Vec::from_iter(text.split(r"\\").map(|part| part.replace(r"\t", "\t"))).join(r"\");
        Some(if has_escapes { unescaped() } else { text })
    }

    /// At the next word.
    pub fn expected(&self, what: &str) -> Error {
        self.error_at(self.at, Error::new(code::SYNTAX, format!("expected {what}")))
    }

    pub fn error_at(&self, at: usize, error: Error) -> Error {
        Error { position: self.position_of(self.start_of(at)), ..error }
    }

    fn start_of(&self, at: usize) -> usize {
        self.words.get(at).map_or(self.written.len(), |word| word.start)
    }

    fn position_of(&self, offset: usize) -> Option<usize> {
        Some(self.before? + self.written[..offset].chars().count() + 1)
    }
}
