//! `SELECT` and its clauses.

use freshet_types::Millis;

use super::{Expr, Ident};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub select: Vec<SelectItem>,
    pub from: Relation,
    pub joins: Vec<Join>,
    pub window: Option<WindowClause>,
    /// `WHERE`
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub emit: Option<Emit>,
    pub limit: Option<u64>,
    pub span: Span,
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

/// A stream or table after `FROM` or `JOIN`.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub name: Ident,
    pub alias: Option<Ident>,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowClause {
    pub kind: WindowKind,
    pub retention: Option<Millis>,
    pub grace: Option<Millis>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowKind {
    Tumbling { size: Millis },
    Hopping { size: Millis, advance: Millis },
    Session { gap: Millis },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    Changes,
    Final,
}
