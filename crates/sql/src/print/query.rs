//! Queries, on one line.

use std::fmt::{self, Display, Formatter};

use super::expr::Operand;
use super::{Duration, List, optional, separated};
use crate::parser::Precedence;
use crate::{Emit, Join, JoinKind, Query, Relation, SelectItem, WindowClause, WindowKind, Within};

impl Display for Query {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "SELECT {} FROM {}", List(&self.select), self.from)?;
        self.joins.iter().try_for_each(|join| write!(f, " {join}"))?;
        optional(f, " WINDOW ", self.window)?;
        optional(f, " WHERE ", self.filter.as_ref())?;
        for (clause, keys) in [(" GROUP BY ", &self.group_by), (" PARTITION BY ", &self.partition_by)] {
            if !keys.is_empty() {
                f.write_str(clause)?;
                separated(f, keys, ", ", |f, key| Operand(key, Precedence::Concat).fmt(f))?;
            }
        }
        optional(f, " HAVING ", self.having.as_ref())?;
        optional(f, " EMIT ", self.emit)?;
        optional(f, " LIMIT ", self.limit)
    }
}

impl Display for SelectItem {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            SelectItem::AllColumns { source: None, .. } => f.write_str("*"),
            SelectItem::AllColumns { source: Some(source), .. } => write!(f, "{source}.*"),
            SelectItem::AllFields { base } => write!(f, "{}->*", Operand(base, Precedence::Postfix)),
            SelectItem::Expr { expr, alias } => {
                expr.fmt(f)?;
                optional(f, " AS ", alias.as_ref())
            }
        }
    }
}

impl Display for Relation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.name.fmt(f)?;
        optional(f, " AS ", self.alias.as_ref())
    }
}

impl Display for Join {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} JOIN {}", self.kind, self.right)?;
        optional(f, " ", self.within)?;
        write!(f, " ON {}", self.on)
    }
}

impl Display for JoinKind {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            JoinKind::Inner => "INNER",
            JoinKind::Left => "LEFT OUTER",
            JoinKind::Right => "RIGHT OUTER",
            JoinKind::Full => "FULL OUTER",
        })
    }
}

impl Display for Within {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.before == self.after {
            write!(f, "WITHIN {}", Duration(self.before))?;
        } else {
            write!(f, "WITHIN ({}, {})", Duration(self.before), Duration(self.after))?;
        }
        optional(f, " GRACE PERIOD ", self.grace.map(Duration))
    }
}

impl Display for WindowClause {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.kind {
            WindowKind::Tumbling { size } => write!(f, "TUMBLING (SIZE {}", Duration(size)),
            WindowKind::Hopping { size, advance } => {
                write!(f, "HOPPING (SIZE {}, ADVANCE BY {}", Duration(size), Duration(advance))
            }
            WindowKind::Session { gap } => write!(f, "SESSION ({}", Duration(gap)),
        }?;
        optional(f, ", RETENTION ", self.retention.map(Duration))?;
        optional(f, ", GRACE PERIOD ", self.grace.map(Duration))?;
        f.write_str(")")
    }
}

impl Display for Emit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Emit::Changes => "CHANGES",
            Emit::Final => "FINAL",
        })
    }
}
