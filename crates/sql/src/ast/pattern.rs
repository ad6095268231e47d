//! `MATCH_RECOGNIZE`.

use freshet_types::Millis;
use serde::{Deserialize, Serialize};

use super::{Expr, Ident, Relation};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct MatchRecognize {
    pub input: Relation,
    pub partition_by: Vec<Expr>,
    pub order_by: Expr,
    pub grace: Option<Millis>,
    pub measures: Vec<(Expr, Ident)>,
    pub shows_timeouts: bool,
    pub skip: AfterMatch,
    pub pattern: Pattern,
    pub within: Option<Millis>,
    pub definitions: Vec<(Ident, Expr)>,
    /// Of the pattern.
    pub span: Span,
}

/// Where the search for the next match begins. The command topic stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AfterMatch {
    PastLastRow,
    ToNextRow,
    ToFirst(String),
    ToLast(String),
}

/// A regular expression over rows. The command topic stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    Variable(String),
    /// Of two or more.
    Sequence(Vec<Pattern>),
    /// Of two or more, the preferred one first.
    Choice(Vec<Pattern>),
    Repeat {
        pattern: Box<Pattern>,
        min: u64,
        max: Option<u64>,
        is_greedy: bool,
    },
}

impl Pattern {
    /// This pattern and all within it, in the order that they are written.
    pub fn descendants(&self) -> Vec<&Pattern> {
        let children = match self {
            Pattern::Variable(_) => &[],
            Pattern::Sequence(parts) | Pattern::Choice(parts) => &parts[..],
            Pattern::Repeat { pattern, .. } => std::slice::from_ref(&**pattern),
        };
        [self].into_iter().chain(children.iter().flat_map(Pattern::descendants)).collect()
    }
}
