//! `SELECT` and its clauses.

use freshet_types::Millis;

use super::{Expr, Ident};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<NamedQuery>,
    pub select: Vec<SelectItem>,
    pub from: Relation,
    pub joins: Vec<Join>,
    pub window: Option<WindowClause>,
    /// `WHERE`
    pub filter: Option<Expr>,
    pub deduplicate: Option<Deduplicate>,
    pub group_by: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order_by: Vec<SortKey>,
    pub emit: Option<Emit>,
    pub limit: Option<u64>,
    pub offset: Option<u64>,
    pub span: Span,
}

impl Query {
    /// `SELECT select FROM from`, with no other clause.
    pub fn new(select: Vec<SelectItem>, from: Relation, span: Span) -> Query {
        Query {
            with: Vec::new(),
            select,
            from,
            joins: Vec::new(),
            window: None,
            filter: None,
            deduplicate: None,
            group_by: Vec::new(),
            partition_by: Vec::new(),
            having: None,
            qualify: None,
            order_by: Vec::new(),
            emit: None,
            limit: None,
            offset: None,
            span,
        }
    }

    /// The expressions of the `SELECT` list. A `*` has none.
    pub fn selected(&self) -> impl Iterator<Item = &Expr> {
        self.select.iter().filter_map(|item| match item {
            SelectItem::Expr { expr, .. } | SelectItem::AllFields { base: expr } => Some(expr),
            SelectItem::AllColumns { .. } => None,
        })
    }

    /// What follows `FROM` and each `JOIN`.
    pub fn relations(&self) -> impl Iterator<Item = &Relation> {
        [&self.from].into_iter().chain(self.joins.iter().map(|join| &join.right))
    }
}

/// `name AS (query)`, after `WITH`.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedQuery {
    pub name: Ident,
    pub query: Query,
}

/// `DEDUPLICATE BY by WITHIN within [GRACE PERIOD grace]`
#[derive(Clone, Debug, PartialEq)]
pub struct Deduplicate {
    pub by: Vec<Expr>,
    pub within: Millis,
    pub grace: Option<Millis>,
}

/// One item of an `ORDER BY`. Nulls sort last in either direction.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SelectItem {
    /// `*` or `source.*`
    AllColumns {
        source: Option<Ident>,
        span: Span,
    },
    /// `base->*`
    AllFields {
        base: Expr,
    },
    Expr {
        expr: Expr,
        alias: Option<Ident>,
    },
}

/// What follows `FROM` or `JOIN`.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    /// A subquery goes by its alias, or else by `SUBQUERY`.
    pub name: Ident,
    pub alias: Option<Ident>,
    pub kind: RelationKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RelationKind {
    /// A stream, a table, or a query that `WITH` names.
    Named,
    /// `CHANGES(table)`
    Changes,
    /// One query, or several with `UNION ALL` between. Elsewhere, `a UNION ALL b` is `SELECT * FROM (a UNION ALL b)`.
    Subquery(Vec<Query>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub right: Relation,
    pub within: Option<Within>,
    pub on: Expr,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

/// `WITHIN (before, after)`. `WITHIN d` sets both to `d`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Within {
    pub before: Millis,
    pub after: Millis,
    pub grace: Option<Millis>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowClause {
    pub kind: WindowKind,
    pub retention: Option<Millis>,
    pub grace: Option<Millis>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WindowKind {
    Tumbling {
        size: Millis,
    },
    Hopping {
        size: Millis,
        advance: Millis,
    },
    Session {
        gap: Millis,
    },
    Sliding {
        size: Millis,
    },
    /// Tumbling by the calendar of a time zone.
    Calendar {
        count: u64,
        unit: CalendarUnit,
        zone: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CalendarUnit {
    Days,
    Weeks,
    Months,
}

impl CalendarUnit {
    pub fn plural(self) -> &'static str {
        match self {
            CalendarUnit::Days => "DAYS",
            CalendarUnit::Weeks => "WEEKS",
            CalendarUnit::Months => "MONTHS",
        }
    }

    /// From a singular or plural word in upper case.
    pub fn from_word(word: &str) -> Option<CalendarUnit> {
        let mut all = [CalendarUnit::Days, CalendarUnit::Weeks, CalendarUnit::Months].into_iter();
        all.find(|unit| unit.plural() == word || unit.plural().strip_suffix('S') == Some(word))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    Changes,
    /// `EMIT CHANGES EVERY`
    ChangesEvery(Millis),
    Final,
}
