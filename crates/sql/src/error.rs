//! What is wrong with a statement, where, and what to try instead.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use freshet_types::nearest_name;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A range of bytes in a script. The default span points nowhere.
///
/// All spans compare equal, so two syntax trees are equal wherever they were written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Span {
        Span { start, end }
    }

    pub fn is_none(self) -> bool {
        self.end == 0
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    /// From the start of this span to the end of `last`.
    pub(crate) fn to(self, last: Span) -> Span {
        Span::new(self.start, last.end.max(self.end))
    }

    /// The same place in a text that has `offset` more bytes before it.
    pub fn shifted(self, offset: usize) -> Span {
        if self.is_none() { self } else { Span::new(self.start + offset, self.end + offset) }
    }
}

impl PartialEq for Span {
    fn eq(&self, _: &Span) -> bool {
        true
    }
}

impl Eq for Span {}

impl Hash for Span {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A statement that cannot be parsed, type-checked or planned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    pub span: Span,
    pub hint: Option<String>,
    /// The statement may be right: something that planning needs could not be asked.
    pub is_transient: bool,
}

/// How many characters of a long line are shown on each side of an error's start.
const CONTEXT: usize = 60;

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error::at(Span::default(), message)
    }

    pub fn at(span: Span, message: impl Into<String>) -> Error {
        Error { message: message.into(), span, hint: None, is_transient: false }
    }

    pub fn hint(self, text: impl Into<String>) -> Error {
        Error { hint: Some(text.into()), ..self }
    }

    /// Adds "did you mean ...?" when one of `candidates` is close to `name`.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
        match nearest_name(name, candidates) {
            Some(nearest) => self.hint(format!("did you mean {nearest}?")),
            None => self,
        }
    }

    /// As [`suggest`](Self::suggest), for names that are written in SQL: with backticks where they are needed.
    pub fn suggest_identifier<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
        match nearest_name(name, candidates) {
            Some(nearest) => self.hint(format!("did you mean {}?", crate::Ident::new(nearest))),
            None => self,
        }
    }

    /// Points at `span`, unless the error has a place already.
    pub fn or_at(self, span: Span) -> Error {
        if self.span.is_none() { Error { span, ..self } } else { self }
    }

    /// For an error in a statement that starts `offset` bytes into its script.
    pub fn shifted(self, offset: usize) -> Error {
        Error { span: self.span.shifted(offset), ..self }
    }

    /// The message with its line and column, and the line of `script` with the place marked.
    pub fn render(&self, script: &str) -> String {
        let Some((before, after)) = script.split_at_checked(self.span.start).filter(|_| !self.span.is_none()) else {
            return self.to_string();
        };
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        let after = after.lines().next().unwrap_or_default();
        let column = before.chars().count() + 1;

        let hidden = (column - 1).saturating_sub(CONTEXT);
        let mut excerpt = String::from(if hidden > 0 { "..." } else { "" });
        excerpt.extend(before.chars().skip(hidden));
        let indent = " ".repeat(excerpt.chars().count());
        excerpt.extend(after.chars().take(CONTEXT));
        if after.chars().nth(CONTEXT).is_some() {
            excerpt.push_str("...");
        }
        let excerpt = excerpt.replace(char::is_control, " ");

        let length = self.span.range().len();
        let marked = after.char_indices().take(CONTEXT).take_while(|&(at, _)| at < length).count();
        let carets = "^".repeat(marked.max(1));
        let hint = self.hint.as_ref().map(|hint| format!(" {hint}")).unwrap_or_default();
        let gutter = " ".repeat(line.to_string().len());
        let message = &self.message;
        format!(
            "{message} (line {line}, column {column})\n{gutter} |\n{line} | {excerpt}\n{gutter} | {indent}{carets}{hint}"
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}; {hint}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}
