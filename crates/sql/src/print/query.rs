//! Queries, on one line.

use std::fmt::{self, Display, Formatter};

use super::expr::Operand;
use super::{Duration, List, optional, separated, string, when};
use crate::parser::Precedence;
use crate::{
    Deduplicate, Emit, Expr, Join, JoinKind, NamedQuery, Query, Relation, RelationKind, SelectItem, SortKey,
    WindowClause, WindowKind, Within,
};

impl Display for Query {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if !self.with.is_empty() {
            write!(f, "WITH {} ", List(&self.with))?;
        }
        write!(f, "SELECT {}{}", when(self.distinct, "DISTINCT "), List(&self.select))?;
        optional(f, " FROM ", Some(&self.from).filter(|from| from.kind != RelationKind::Nothing))?;
        self.joins.iter().try_for_each(|join| write!(f, " {join}"))?;
        optional(f, " WINDOW ", self.window.as_ref())?;
        optional(f, " WHERE ", self.filter.as_ref())?;
        optional(f, " ", self.deduplicate.as_ref())?;
        keys(f, " GROUP BY ", &self.group_by)?;
        keys(f, " PARTITION BY ", &self.partition_by)?;
        optional(f, " HAVING ", self.having.as_ref())?;
        optional(f, " QUALIFY ", self.qualify.as_ref().map(|condition| format!("({condition})")))?;
        optional(f, " ORDER BY ", (!self.order_by.is_empty()).then_some(List(&self.order_by)))?;
        optional(f, " EMIT ", self.emit)?;
        optional(f, " LIMIT ", self.limit)?;
        optional(f, " OFFSET ", self.offset)
    }
}

/// Writes `clause` and the keys, if there are any.
pub(super) fn keys(f: &mut Formatter, clause: &str, keys: &[Expr]) -> fmt::Result {
    f.write_str(when(!keys.is_empty(), clause))?;
    separated(f, keys, ", ", |f, key| Operand(key, Precedence::Concat).fmt(f))
}

impl Display for NamedQuery {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} AS ({})", self.name, self.query)
    }
}

impl Display for Deduplicate {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        keys(f, "DEDUPLICATE BY ", &self.by)?;
        write!(f, " WITHIN {}", Duration(self.within))?;
        optional(f, " GRACE PERIOD ", self.grace.map(Duration))
    }
}

impl Display for SortKey {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.expr, when(self.descending, " DESC"), when(self.nulls_first, " NULLS FIRST"))
    }
}

impl Display for SelectItem {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            SelectItem::AllColumns { source, except, .. } => {
                source.iter().try_for_each(|source| write!(f, "{source}."))?;
                if except.is_empty() { f.write_str("*") } else { write!(f, "* EXCEPT ({})", List(except)) }
            }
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
        match &self.kind {
            RelationKind::Named => self.name.fmt(f),
            RelationKind::Changes => write!(f, "CHANGES({})", self.name),
            RelationKind::AllChanges => write!(f, "ALL_CHANGES({})", self.name),
            RelationKind::Nothing => Ok(()),
            RelationKind::Match(clause) => clause.fmt(f),
            RelationKind::Unnest(array) => write!(f, "UNNEST({array})"),
            RelationKind::Values(rows) => {
                f.write_str("(VALUES ")?;
                separated(f, rows, ", ", |f, row| write!(f, "({})", List(row)))?;
                f.write_str(")")
            }
            RelationKind::Subquery(branches) => {
                f.write_str("(")?;
                separated(f, branches, " UNION ALL ", |f, branch| branch.fmt(f))?;
                f.write_str(")")
            }
        }?;
        optional(f, " AS ", self.alias.as_ref())?;
        if self.columns.is_empty() { Ok(()) } else { write!(f, " ({})", List(&self.columns)) }
    }
}

impl Display for Join {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} JOIN {}", self.kind, self.right)?;
        optional(f, " FOR SYSTEM_TIME AS OF ", self.as_of.as_ref())?;
        optional(f, " ", self.within)?;
        if self.using.is_empty() { write!(f, " ON {}", self.on) } else { write!(f, " USING ({})", List(&self.using)) }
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
            WindowKind::Sliding { size } => write!(f, "SLIDING (SIZE {}", Duration(size)),
            WindowKind::Calendar { count, unit, ref zone } => {
                write!(f, "TUMBLING (SIZE {count} {}, TIME ZONE {}", unit.plural(), string(zone))
            }
        }?;
        optional(f, ", RETENTION ", self.retention.map(Duration))?;
        optional(f, ", GRACE PERIOD ", self.grace.map(Duration))?;
        f.write_str(")")
    }
}

impl Display for Emit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Emit::Changes => f.write_str("CHANGES"),
            Emit::ChangesEvery(interval) => write!(f, "CHANGES EVERY {}", Duration(interval)),
            Emit::Final => f.write_str("FINAL"),
        }
    }
}
