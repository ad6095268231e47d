//! `MATCH_RECOGNIZE`.

use std::fmt::{self, Display, Formatter};

use super::query::keys;
use super::{Duration, optional, separated, when};
use crate::{AfterMatch, Ident, MatchRecognize, Pattern};

impl Display for MatchRecognize {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} MATCH_RECOGNIZE (", self.input)?;
        keys(f, "PARTITION BY ", &self.partition_by)?;
        write!(f, "{}ORDER BY {}", when(!self.partition_by.is_empty(), " "), self.order_by)?;
        optional(f, " GRACE PERIOD ", self.grace.map(Duration))?;
        f.write_str(" MEASURES ")?;
        separated(f, &self.measures, ", ", |f, (expr, name)| write!(f, "{expr} AS {name}"))?;
        write!(
            f,
            "{} AFTER MATCH SKIP {} PATTERN ({})",
            when(self.shows_timeouts, " SHOW TIMEOUT MATCHES"),
            self.skip,
            self.pattern
        )?;
        optional(f, " WITHIN ", self.within.map(Duration))?;
        f.write_str(when(!self.definitions.is_empty(), " DEFINE "))?;
        separated(f, &self.definitions, ", ", |f, (name, condition)| write!(f, "{name} AS {condition}"))?;
        f.write_str(")")
    }
}

impl Display for AfterMatch {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            AfterMatch::PastLastRow => f.write_str("PAST LAST ROW"),
            AfterMatch::ToNextRow => f.write_str("TO NEXT ROW"),
            AfterMatch::ToFirst(variable) => write!(f, "TO FIRST {}", Ident::new(variable)),
            AfterMatch::ToLast(variable) => write!(f, "TO LAST {}", Ident::new(variable)),
        }
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let write_part = |f: &mut Formatter, part: &Pattern| {
            if binding(part) > binding(self) { part.fmt(f) } else { write!(f, "({part})") }
        };
        match self {
            Pattern::Variable(name) => Ident::new(name).fmt(f),
            Pattern::Sequence(parts) => separated(f, parts, " ", write_part),
            Pattern::Choice(parts) => separated(f, parts, " | ", write_part),
            Pattern::Repeat { pattern, min, max, is_greedy } => {
                write_part(f, pattern)?;
                match (min, max) {
                    (0, None) => f.write_str("*"),
                    (1, None) => f.write_str("+"),
                    (0, Some(1)) => f.write_str("?"),
                    (_, None) => write!(f, "{{{min},}}"),
                    (_, Some(max)) if max == min => write!(f, "{{{min}}}"),
                    (_, Some(max)) => write!(f, "{{{min},{max}}}"),
                }?;
                f.write_str(when(!is_greedy, "?"))
            }
        }
    }
}

/// Higher for what holds its parts together more tightly.
fn binding(pattern: &Pattern) -> u8 {
    match pattern {
        Pattern::Choice(_) => 0,
        Pattern::Sequence(_) => 1,
        Pattern::Repeat { .. } => 2,
        Pattern::Variable(_) => 3,
    }
}
