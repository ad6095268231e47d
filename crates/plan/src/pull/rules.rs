//! ksqlDB's settings that turn kinds of pull query off.

use std::collections::BTreeSet;

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Query, Result};
use freshet_types::Field;

use crate::query_plan::column_name;
use crate::{Kind, Source};

/// A condition with more kinds of branch than this counts as a scan.
const MAX_PATTERNS: usize = 256;

/// What pull queries may do.
#[derive(Clone, Copy, Debug)]
pub struct PullRules {
    pub run: bool,
    pub read_streams: bool,
    pub scan_tables: bool,
    /// Matters only without `scan_tables`.
    pub scan_ranges: bool,
    pub limit: bool,
}

/// What one branch of a condition says of one key column.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Nothing,
    Equal,
    OneBound,
    Several,
}

impl PullRules {
    pub const ALL: PullRules =
        PullRules { run: true, read_streams: true, scan_tables: true, scan_ranges: true, limit: true };

    pub(super) fn check(self, query: &Query) -> Result<()> {
        let (problem, setting) = if !self.run {
            ("pull queries are turned off", "ksql.pull.queries.enable")
        } else if !self.limit && query.limit.is_some() {
            ("LIMIT is turned off for pull queries", "ksql.query.pull.limit.clause.enabled")
        } else {
            return Ok(());
        };
        Err(Error::at(query.span, problem).hint(format!("set {setting} to true")))
    }

    pub(super) fn check_scan(self, query: &Query, source: &Source, condition: Option<&Expr>) -> Result<()> {
        let (problem, setting) = if !self.read_streams && source.kind == Kind::Stream {
            ("pull queries on streams are turned off", "ksql.query.pull.stream.enabled")
        } else if !self.scan_tables && source.kind == Kind::Table && self.is_scan(source, condition) {
            (
                "table scans are turned off, so WHERE must give each key column once",
                "ksql.query.pull.table.scan.enabled",
            )
        } else {
            return Ok(());
        };
        let span = condition.map_or(query.span, |condition| condition.span);
        Err(Error::at(span, problem).hint(format!("set {setting} to true")))
    }

    /// By ksqlDB's measure, under which two bounds on a key are a scan too.
    fn is_scan(self, table: &Source, condition: Option<&Expr>) -> bool {
        let is_direct = |uses: &Vec<Use>| {
            uses.iter().all(|&one| one == Use::Equal)
                || (self.scan_ranges && table.window.is_none() && uses[..] == [Use::OneBound])
        };
        condition.is_none_or(|condition| !patterns(condition, &table.key_fields()).iter().all(is_direct))
    }
}

/// For each branch of `condition`, its use of each key column.
fn patterns(condition: &Expr, key: &[Field]) -> BTreeSet<Vec<Use>> {
    let unused = || BTreeSet::from([vec![Use::Nothing; key.len()]]);
    let is_constant = |expr: &Expr| expr.descendants().all(|part| column_name(part).is_none());
    let (column, found) = match &condition.kind {
        ExprKind::Or(choices) => return choices.iter().flat_map(|choice| patterns(choice, key)).collect(),
        ExprKind::And(terms) => {
            let both = |a: &Vec<Use>, b: &Vec<Use>| a.iter().zip(b).map(|(&a, &b)| a.and(b)).collect();
            let with_term = |so_far: BTreeSet<Vec<Use>>, term| {
                let more = patterns(term, key);
                (so_far.len() * more.len() <= MAX_PATTERNS)
                    .then(|| so_far.iter().flat_map(|a| more.iter().map(|b| both(a, b))).collect())
            };
            return terms.iter().try_fold(unused(), with_term).unwrap_or_else(unused);
        }
        ExprKind::In { operand, list, negated: false } if list.iter().all(is_constant) => (operand, Use::Equal),
        ExprKind::Compare { op, left, right } if is_constant(left) || is_constant(right) => {
            let found = match op {
                CompareOp::Eq => Use::Equal,
                CompareOp::Gt | CompareOp::GtEq | CompareOp::Lt | CompareOp::LtEq => Use::OneBound,
                _ => Use::Several,
            };
            (if is_constant(left) { right } else { left }, found)
        }
        _ => return unused(),
    };
    let use_of = |field: &Field| if column_name(column) == Some(&field.name) { found } else { Use::Nothing };
    BTreeSet::from([key.iter().map(use_of).collect()])
}

impl Use {
    fn and(self, other: Use) -> Use {
        if self.min(other) == Use::Nothing { self.max(other) } else { Use::Several }
    }
}
