//! What a check has to say about a statement.

use freshet_engine::{Error, Parsed};
use freshet_sql::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    /// In the script, from 1.
    pub line: usize,
    pub cause: String,
    /// The line with the place marked, and perhaps a hint beside the mark.
    pub excerpt: Option<String>,
    pub advice: Option<&'static str>,
}

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    Fails,
    /// It may run or fail.
    Unchecked,
    /// It runs, with other results than in ksqlDB.
    Differs,
    /// It was planned as if this were true.
    Assumed,
}

/// Those of one statement.
pub(crate) struct Findings<'s> {
    before: &'s str,
    all: Vec<Finding>,
}

impl Finding {
    pub(crate) fn advise(&mut self, advice: &'static str) {
        self.advice = Some(advice);
    }
}

impl<'s> Findings<'s> {
    pub fn new(script: &'s str, span: Span) -> Findings<'s> {
        Findings { before: &script[..span.start], all: Vec::new() }
    }

    /// At the statement's first line.
    pub fn add(&mut self, kind: FindingKind, cause: impl Into<String>) -> &mut Finding {
        let line = self.before.matches('\n').count() + 1;
        self.all.push(Finding { kind, line, cause: cause.into(), excerpt: None, advice: None });
        self.all.last_mut().expect("one was just added")
    }

    pub fn add_at(&mut self, kind: FindingKind, parsed: &Parsed, error: freshet_sql::Error) -> &mut Finding {
        self.add_error(kind, &parsed.error(error.into()))
    }

    pub fn add_error(&mut self, kind: FindingKind, error: &Error) -> &mut Finding {
        let Some((cause, line, excerpt)) = take_apart(&error.message) else { return self.add(kind, &error.message) };
        let finding = self.add(kind, cause);
        (finding.line, finding.excerpt) = (line, Some(excerpt.to_owned()));
        finding
    }

    pub fn remove(&mut self, cause: &str) {
        self.all.retain(|finding| finding.cause != cause);
    }

    pub fn into_vec(self) -> Vec<Finding> {
        self.all
    }
}

/// The parts of a message in the form of [`freshet_sql::Error::render`]. `None` for one that names no place.
fn take_apart(message: &str) -> Option<(&str, usize, &str)> {
    let head = message.rsplitn(4, '\n').nth(3)?;
    let (cause, place) = head.rsplit_once(" (line ")?;
    Some((cause, place.split_once(',')?.0.parse().ok()?, &message[head.len() + 1..]))
}
