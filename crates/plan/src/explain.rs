//! A step as text, for `EXPLAIN`.

use std::fmt;

use freshet_sql::Expr;
use freshet_types::Millis;

use crate::{Frame, Operation, Ranking, WindowShape, Windowing};

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Operation::Read { .. } => "READ",
            Operation::Changes => "CHANGES",
            Operation::AllChanges => "ALL CHANGES",
            Operation::Pull(step) => step.name(),
            Operation::Subquery => "SUBQUERY",
            Operation::Union => "UNION ALL",
            Operation::Order { .. } => "ORDER BY TIME",
            Operation::Match(_) => "MATCH",
            Operation::Materialize { .. } | Operation::MaterializeWindows { .. } => "MATERIALIZE",
            Operation::Filter { .. } => "FILTER",
            Operation::Project { .. } => "PROJECT",
            Operation::Explode { .. } => "EXPLODE",
            Operation::Rekey { .. } => "REKEY",
            Operation::GroupBy { .. } => "GROUP BY",
            Operation::Repartition { .. } => "REPARTITION",
            Operation::Aggregate { .. } => "AGGREGATE",
            Operation::Deduplicate { .. } => "DEDUPLICATE BY",
            Operation::Running { .. } => "RUNNING",
            Operation::AssignWindows { .. } => "ASSIGN WINDOWS",
            Operation::TopN(_) => "TOP-N",
            Operation::GlobalJoin { .. } => "GLOBAL JOIN",
            Operation::Throttle { .. } => "THROTTLE",
            Operation::Branch { .. } => "BRANCH",
            Operation::StreamStreamJoin { .. } => "STREAM-STREAM JOIN",
            Operation::StreamTableJoin { as_of: Some(_), .. } => "AS-OF JOIN",
            Operation::StreamTableJoin { .. } => "STREAM-TABLE JOIN",
            Operation::TableTableJoin { .. } => "TABLE-TABLE JOIN",
            Operation::ForeignKeySubscribe { .. } => "FOREIGN-KEY SUBSCRIBE",
            Operation::ForeignKeyJoin { .. } => "FOREIGN-KEY JOIN",
            Operation::ForeignKeyResolve => "FOREIGN-KEY RESOLVE",
            Operation::Write { .. } => "WRITE",
            Operation::Deliver { .. } => "DELIVER",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        f.write_str(&match self {
            Operation::Pull(step) => step.to_string(),
            Operation::TopN(Ranking { order, .. }) => sorted_by(order),
            Operation::Running { calls, .. } => listed(calls),
            Operation::Match(matching) => format!(" ({})", matching.pattern),
            _ => listed(self.expressions()),
        })?;
        match self {
            Operation::Read { source, .. } | Operation::Write { target: source } => {
                write!(f, " {} {} (topic {})", source.kind, source.name, source.topic)
            }
            Operation::Aggregate { window: Some(Windowing { shape, grace, .. }), .. } => {
                write!(f, " in {shape}, grace {}", interval(*grace))
            }
            Operation::Aggregate { ttl: Some(ttl), .. } | Operation::Materialize { ttl: Some(ttl) } => {
                write!(f, " for {}", interval(*ttl))
            }
            Operation::Deduplicate { within, .. } => write!(f, " within {}", interval(*within)),
            Operation::Running { partition_by, frame, ttl, .. } => {
                partition_by.iter().try_for_each(|expr| write!(f, ", for each {expr}"))?;
                match frame {
                    Some(Frame::Rows(count)) => write!(f, ", over {count} rows before")?,
                    Some(Frame::Range { position, length }) => write!(f, ", over {length} before {position}")?,
                    None => {}
                }
                ttl.iter().try_for_each(|&ttl| write!(f, ", for {}", interval(ttl)))
            }
            Operation::Order { grace, .. } => write!(f, ", grace {}", interval(*grace)),
            Operation::Match(matching) => {
                matching.within.iter().try_for_each(|&within| write!(f, " within {}", interval(within)))?;
                matching.partition_by.iter().try_for_each(|expr| write!(f, ", for each {expr}"))?;
                write!(f, ", skip {}{}", matching.skip, if matching.shows_timeouts { ", with timeouts" } else { "" })
            }
            Operation::AssignWindows { shape } => write!(f, " ({shape})"),
            Operation::TopN(Ranking { limit, ties: Some(ties), .. }) => write!(f, " (first {limit} by {ties:?})"),
            Operation::TopN(ranking) => write!(f, " (first {})", ranking.limit),
            Operation::GlobalJoin { kind, table, .. } => write!(f, " ({kind:?}) with {}", table.name),
            Operation::Throttle { every } => write!(f, " every {}", interval(*every)),
            Operation::Branch { taking } => write!(f, " ({taking:?})"),
            Operation::StreamStreamJoin { kind, before, after, .. } => {
                write!(f, " ({kind:?}) from {} before to {} after", interval(*before), interval(*after))
            }
            Operation::StreamTableJoin { kind, .. }
            | Operation::TableTableJoin { kind, .. }
            | Operation::ForeignKeyJoin { kind, .. } => write!(f, " ({kind:?})"),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for WindowShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            WindowShape::Hopping { size, advance } if size == advance => {
                write!(f, "tumbling windows of {}", interval(*size))
            }
            WindowShape::Hopping { size, advance } => {
                write!(f, "hopping windows of {}, advancing by {}", interval(*size), interval(*advance))
            }
            WindowShape::Calendar(calendar) => write!(f, "calendar windows of {calendar}"),
            WindowShape::Session { gap } => write!(f, "sessions with a gap of {}", interval(*gap)),
            WindowShape::Sliding { size } => write!(f, "sliding windows of {}", interval(*size)),
        }
    }
}

/// After a space, unless there are none.
pub(crate) fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items
        .into_iter()
        .enumerate()
        .map(|(position, item)| format!("{} {item}", if position > 0 { "," } else { "" }))
        .collect()
}

pub(crate) fn sorted_by(order: &[(Expr, bool)]) -> String {
    listed(order.iter().map(|(expr, descends)| format!("{expr}{}", if *descends { " DESC" } else { "" })))
}

/// A length of time as SQL writes it, but in the singular for one of a unit.
fn interval(length: Millis) -> String {
    let text = freshet_sql::Duration(length).to_string();
    if text.starts_with("1 ") { text.trim_end_matches('S').to_owned() } else { text }
}
