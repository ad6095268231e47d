//! The steps that only a pull query has, since they need their input to end. They are never stored.

use std::fmt;
use std::sync::Arc;

use freshet_sql::{Expr, SubqueryResult};

use crate::explain::{listed, sorted_by};
use crate::{CollectLimits, JoinKind, Keys, Source};

#[derive(Clone, Debug, PartialEq)]
pub enum PullStep {
    Scan(ScanOf),
    /// Makes a table's rows of its changes, for these keys.
    Latest {
        keys: Vec<Keys>,
    },
    /// Gives each row this event time.
    Timed {
        time: Expr,
    },
    /// Stores its right input, and then takes its left. With `look_up` it has only a left input, whose `keys` are those of a table.
    Join {
        kind: JoinKind,
        keys: Vec<[Expr; 2]>,
        condition: Option<Expr>,
        look_up: Option<ScanOf>,
    },
    /// Gives the key and the results. A null is a key like any other, and with no key there is always one group.
    Group {
        key: Vec<Expr>,
        calls: Vec<Expr>,
        limits: CollectLimits,
    },
    /// Each key with whether it descends. Rows after the first `wanted` may be left out.
    Sort {
        order: Vec<(Expr, bool)>,
        wanted: Option<u64>,
    },
    Page {
        offset: u64,
        limit: Option<u64>,
    },
    Union,
    /// Runs the steps up to its `Answer` once for each row, with that row as their whole left input.
    Ask,
    /// Gives the row that `Ask` was given, and what it takes from the `value` of the rows that have come here.
    Answer {
        taking: SubqueryResult,
        value: Expr,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScanOf {
    /// A position in [`CompoundPull::scans`](crate::CompoundPull::scans).
    pub number: usize,
    /// `None` for rows that are supplied.
    pub source: Option<Arc<Source>>,
    pub description: String,
}

/// Lists a step's expressions once, for both shared and mutable borrows.
macro_rules! expressions {
    ($step:expr, $iter:ident) => {
        match $step {
            PullStep::Timed { time: only } | PullStep::Answer { value: only, .. } => vec![only],
            PullStep::Join { keys, condition, .. } => keys.$iter().flatten().chain(condition).collect(),
            PullStep::Group { key, calls, .. } => key.$iter().chain(calls).collect(),
            PullStep::Sort { order, .. } => order.$iter().map(|(expr, _)| expr).collect(),
            _ => Vec::new(),
        }
    };
}

impl PullStep {
    pub(crate) fn iter(&self) -> Vec<&Expr> {
        expressions!(self, iter)
    }

    pub(crate) fn iter_mut(&mut self) -> Vec<&mut Expr> {
        expressions!(self, iter_mut)
    }

    pub(crate) fn scan(&self) -> Option<&ScanOf> {
        match self {
            PullStep::Scan(scan) | PullStep::Join { look_up: Some(scan), .. } => Some(scan),
            _ => None,
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            PullStep::Scan(_) => "SCAN",
            PullStep::Latest { .. } => "LATEST ROWS",
            PullStep::Timed { .. } => "EVENT TIME",
            PullStep::Join { look_up: None, .. } => "JOIN",
            PullStep::Join { .. } => "LOOK-UP JOIN",
            PullStep::Group { .. } => "AGGREGATE",
            PullStep::Sort { .. } => "SORT",
            PullStep::Page { .. } => "LIMIT",
            PullStep::Union => "UNION ALL",
            PullStep::Ask => "FOR EACH ROW",
            PullStep::Answer { .. } => "SUBQUERY",
        }
    }
}

/// What follows its name.
impl fmt::Display for PullStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PullStep::Scan(scan) => write!(f, " {}", scan.description),
            PullStep::Timed { time } => write!(f, " {time}"),
            PullStep::Join { kind, keys, condition, look_up } => {
                let terms = keys.iter().map(|[left, right]| format!("{left} = {right}"));
                write!(f, "{} ({kind:?})", listed(terms.chain(condition.iter().map(Expr::to_string))))?;
                look_up.iter().try_for_each(|scan| write!(f, " with {}", scan.description))
            }
            PullStep::Group { key, calls, .. } if key.is_empty() => f.write_str(&listed(calls)),
            PullStep::Group { key, calls, .. } => write!(f, "{} by{}", listed(calls), listed(key)),
            PullStep::Sort { order, .. } => f.write_str(&sorted_by(order)),
            PullStep::Page { offset, limit } => write!(f, "{} after {offset}", listed(limit)),
            PullStep::Answer { taking, value } => write!(f, " {value} ({taking:?})"),
            PullStep::Latest { .. } | PullStep::Union | PullStep::Ask => Ok(()),
        }
    }
}
