//! `SELECT` and its clauses.

use freshet_types::Millis;

use super::{Expr, ExprKind, Ident, MatchRecognize};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<NamedQuery>,
    pub distinct: bool,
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
            distinct: false,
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

    /// The expressions of all its own clauses.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let of_relations = self.relations().flat_map(Relation::expressions);
        let conditions = self
            .joins
            .iter()
            .flat_map(|join| join.as_of.iter().chain([&join.on]))
            .chain(&self.filter)
            .chain(&self.having)
            .chain(&self.qualify);
        let keys = self.group_by.iter().chain(&self.partition_by).chain(self.deduplicate.iter().flat_map(|it| &it.by));
        self.selected()
            .chain(of_relations)
            .chain(conditions)
            .chain(keys)
            .chain(self.order_by.iter().map(|key| &key.expr))
    }

    /// This query and all within it, parents first.
    pub fn descendants(&self) -> Vec<&Query> {
        let inner = self.with.iter().map(|named| &named.query).chain(self.subqueries());
        [self].into_iter().chain(inner.flat_map(Query::descendants)).collect()
    }

    /// The names in its `FROM`s, at any depth, that no `WITH` of its own gives a meaning. Each comes once.
    pub fn free_names(&self) -> Vec<String> {
        let named = self.relations().map(Relation::innermost).filter(|relation| {
            matches!(relation.kind, RelationKind::Named | RelationKind::Changes | RelationKind::AllChanges)
        });
        let mut names = Vec::from_iter(
            named.map(|relation| relation.name.name.clone()).chain(self.subqueries().flat_map(Query::free_names)),
        );
        for NamedQuery { name, query } in self.with.iter().rev() {
            names.retain(|used| *used != name.name);
            names.extend(query.free_names());
        }
        names.sort();
        names.dedup();
        names
    }

    fn subqueries(&self) -> impl Iterator<Item = &Query> {
        let in_from = self.relations().flat_map(|relation| match &relation.innermost().kind {
            RelationKind::Subquery(queries) => &queries[..],
            _ => &[],
        });
        in_from.chain(self.expressions().flat_map(Expr::descendants).filter_map(Expr::subquery))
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

/// One item of an `ORDER BY`. Nulls sort last in either direction, but for `NULLS FIRST`.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    /// The same order by keys whose nulls come last, each with whether it descends.
    pub fn with_nulls_last(&self) -> impl Iterator<Item = (Expr, bool)> + use<> {
        let is_null = || Expr {
            kind: ExprKind::IsNull { operand: Box::new(self.expr.clone()), negated: false },
            span: self.expr.span,
        };
        self.nulls_first.then(|| (is_null(), true)).into_iter().chain([(self.expr.clone(), self.descending)])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SelectItem {
    /// `*` or `source.*`, and then `EXCEPT (columns)`
    AllColumns {
        source: Option<Ident>,
        except: Vec<Ident>,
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
    /// The names in `alias (a, b)`, for its first columns.
    pub columns: Vec<Ident>,
    pub kind: RelationKind,
}

impl Relation {
    /// The input of its `MATCH_RECOGNIZE`, or else itself.
    fn innermost(&self) -> &Relation {
        if let RelationKind::Match(clause) = &self.kind { &clause.input } else { self }
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match &self.kind {
            RelationKind::Values(rows) => rows.iter().flatten().collect(),
            RelationKind::Unnest(array) => vec![array],
            RelationKind::Match(clause) => {
                let computed =
                    clause.measures.iter().map(|(expr, _)| expr).chain(clause.definitions.iter().map(|(_, expr)| expr));
                clause
                    .input
                    .expressions()
                    .into_iter()
                    .chain(&clause.partition_by)
                    .chain([&clause.order_by])
                    .chain(computed)
                    .collect()
            }
            RelationKind::Named
            | RelationKind::Changes
            | RelationKind::AllChanges
            | RelationKind::Subquery(_)
            | RelationKind::Nothing => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RelationKind {
    /// A stream, a table, or a query that `WITH` names.
    Named,
    /// `CHANGES(table)`
    Changes,
    /// `ALL_CHANGES(table)`
    AllChanges,
    /// One query, or several with `UNION ALL` between. Elsewhere, `a UNION ALL b` is `SELECT * FROM (a UNION ALL b)`.
    Subquery(Vec<Query>),
    /// `(VALUES (a, b), ...)`
    Values(Vec<Vec<Expr>>),
    /// `UNNEST(array)`. The array may name the columns of the relations before it.
    Unnest(Expr),
    Match(Box<MatchRecognize>),
    /// One row of no columns, for a `SELECT` with no `FROM`.
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub right: Relation,
    /// `FOR SYSTEM_TIME AS OF`
    pub as_of: Option<Expr>,
    pub within: Option<Within>,
    /// `TRUE` for a `CROSS JOIN`, a comma, and `USING`.
    pub on: Expr,
    pub using: Vec<Ident>,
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
