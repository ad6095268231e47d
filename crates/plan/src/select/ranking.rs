//! `QUALIFY`, and the Top-N that a bound on `ROW_NUMBER()`, `RANK()` or `DENSE_RANK()` makes of it.

use std::collections::BTreeSet;

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Literal, Result};
use freshet_types::{Field, Millis, SqlType};

use super::clauses;
use super::projection::{Item, Outputs};
use super::window;
use super::window::bound_fields;
use super::{Rows, Select, Spread, all_of, computed_field, extract, key_fields, type_of};
use crate::query_plan::{column_name, conjuncts};
use crate::*;

/// One row can move every rank after its own.
const MAX_RANKS: i64 = 10_000;

pub(super) fn is_rank(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Over { name, args, .. } if matches!(&*name.name, "ROW_NUMBER" | "RANK" | "DENSE_RANK") && args.is_empty())
}

/// What a term of `QUALIFY` says of the rank.
#[derive(Clone, Copy)]
enum Bound {
    AtMost(i64),
    Exactly(i64),
}

pub(super) fn qualify(select: &mut Select, mut rows: Rows, outputs: &mut Outputs) -> Result<Rows> {
    if clauses::ranks(select) {
        rows = rank(select, rows, outputs)?;
    }
    if let Some(condition) = outputs.qualify.take() {
        rows.step = select.filter(rows.step, condition, "QUALIFY")?;
    }
    Ok(rows)
}

fn rank(select: &mut Select, mut rows: Rows, outputs: &mut Outputs) -> Result<Rows> {
    let mut found = Vec::new();
    outputs.expressions_mut().for_each(|expr| extract(expr, &is_rank, &mut found));
    let [over @ Expr { kind: ExprKind::Over { name, partition_by, order_by, .. }, .. }] = &found[..] else {
        return Err(Error::at(
            found.last().map_or(select.query.span, |last| last.span),
            "a query can rank its rows in only one way",
        ));
    };
    let rank = computed_field(over, SqlType::BigInt);
    let ties = match &*name.name {
        "RANK" => Some(Ties::Rank),
        "DENSE_RANK" => Some(Ties::DenseRank),
        _ => None,
    };
    // Rows that share a rank need something else to tell them apart.
    let (place, place_name) = if ties.is_some() {
        (Field::new("ROW_NUMBER()", SqlType::BigInt), "ROW_NUMBER")
    } else {
        (rank.clone(), "RANK")
    };
    let bound = take_bound(&mut outputs.qualify, &rank.name, over)?;
    let (Bound::AtMost(limit) | Bound::Exactly(limit)) = bound;

    let lifetime = assign_windows(select, &mut rows)?;
    let input = select.plan.shape(rows.step).clone();
    // Ranks are for each window anyway.
    let is_bound = |expr: &&Expr| input.window.is_some() && matches!(column_name(expr), Some(WINDOWSTART | WINDOWEND));
    let key: Vec<Expr> = partition_by.iter().filter(|expr| !is_bound(expr)).cloned().collect();
    let order: Vec<(Expr, bool)> = order_by.iter().flat_map(freshet_sql::SortKey::with_nulls_last).collect();
    for (expr, _) in &order {
        if type_of(expr, &input.columns)?.contains_map() {
            return Err(Error::at(expr.span, "maps have no order"));
        }
    }
    // A row that never changes need not be found again, and once it has no rank it never will.
    let may_change = input.kind == Kind::Table && !select.plan.is_final(rows.step);
    let identity: Option<Vec<Expr>> = may_change.then(|| rows.key_names.iter().map(|names| names[0].clone()).collect());

    let ranked_by = order.iter().map(|(expr, _)| expr).chain(identity.iter().flatten());
    let computed = outputs.expressions_mut().map(|expr| &*expr);
    let used: BTreeSet<&str> = computed.chain(ranked_by).flat_map(Expr::descendants).filter_map(column_name).collect();
    let kept: Vec<_> = input.columns.iter().filter(|column| used.contains(column.name.as_str())).cloned().collect();
    let expressions = kept.iter().map(|column| Expr::column(&column.name)).collect();

    let stays_in_place = rows.are_spread_by_part_of(&key);
    let (fields, mut key_names) =
        (key_fields(&key, &input.columns)?, Vec::from_iter(key.iter().map(|e| vec![e.clone()])));
    let is_keyed_by_rank = key.is_empty() || ties.is_some() || !matches!(bound, Bound::Exactly(1));
    let mut step = select.plan.then(rows.step, Operation::GroupBy { key }, |shape| shape.key = fields);
    step = select.plan.then(step, Operation::Project { expressions }, |shape| shape.columns = kept);
    if !stays_in_place {
        step = select.plan.then(step, Operation::Repartition { placement: Placement::Internal }, |_| {});
    }
    outputs.implied.clear();
    if is_keyed_by_rank {
        key_names.push(vec![Expr::column(&place.name)]);
        outputs.implied.push(Item { name: place_name.to_owned(), expr: Expr::column(&place.name) });
    }
    let ranking = Ranking { order, limit: limit as usize, identity, lifetime, ties };
    step = select.plan.then(step, Operation::TopN(ranking), |shape| {
        shape.kind = Kind::Table;
        shape.key.extend(is_keyed_by_rank.then(|| place.clone()));
        shape.columns.extend([place].into_iter().chain(ties.map(|_| rank)));
        if let Lifetime::Window { open_for, emit: Emit::Final, .. } = lifetime {
            shape.open_for = Some(open_for);
        }
    });
    Ok(Rows { step, key_names, spread: Spread::ByKey })
}

/// Puts the rows in the query's windows, unless an aggregation has, and says how long each window's ranks last.
fn assign_windows(select: &mut Select, rows: &mut Rows) -> Result<Lifetime> {
    let (input, emit) = (select.plan.shape(rows.step).clone(), window::emit(select));
    if !clauses::aggregates(select) {
        window::check_can_be_windowed(select, &input)?;
    }
    let Some((window, clause)) = window::windowing(select)?.zip(select.query.window.as_ref()) else {
        let kept_for = input.windows_kept_for();
        let open_for = if emit == Emit::Final { input.open_for.unwrap_or_default() } else { kept_for };
        return Ok(if input.window.is_some() {
            Lifetime::Window { open_for, kept_for, emit }
        } else {
            Lifetime::Endless
        });
    };
    let kept_for = window.retention + window::kept_when_closed(select) + Millis(1);
    let lifetime = Lifetime::Window { open_for: window.open_for(), kept_for, emit };
    if clauses::aggregates(select) {
        return Ok(lifetime);
    }
    if input.window.is_some() {
        return Err(Error::at(clause.span, "these rows have windows already, and are ranked in those"));
    }
    if matches!(window.shape, WindowShape::Session { .. } | WindowShape::Sliding { .. }) {
        return Err(Error::at(clause.span, "rows can be ranked only in TUMBLING or HOPPING windows")
            .hint("aggregate them with GROUP BY, and rank the results"));
    }
    let mut output = input;
    output.columns.extend(bound_fields());
    window::apply_window(select, Some(window), &mut output);
    rows.step = select.plan.push(&[rows.step], Operation::AssignWindows { shape: window.shape }, output);
    Ok(lifetime)
}

/// Finds the tightest bound on `rank` in `condition`, and removes the terms that the ranking then fulfils.
fn take_bound(condition: &mut Option<Expr>, rank: &str, over: &Expr) -> Result<Bound> {
    let mut terms: Vec<Expr> = condition.iter().flat_map(conjuncts).cloned().collect();
    let bounds = terms.iter().filter_map(|term| Some((bound_in(term, rank)?, term.span)));
    let tightest = bounds.min_by_key(|&(bound, _)| match bound {
        Bound::Exactly(limit) => (limit, 0),
        Bound::AtMost(limit) => (limit, 1),
    });
    let Some((bound @ (Bound::AtMost(limit) | Bound::Exactly(limit)), span)) = tightest else {
        return Err(Error::at(over.span, "QUALIFY must bound this rank with a number").hint("for example <= 3, or = 1"));
    };
    if !(1..=MAX_RANKS).contains(&limit) {
        return Err(Error::at(span, format!("a ranking keeps from 1 to {MAX_RANKS} rows, and this asks for {limit}")));
    }
    terms.retain(|term| !matches!(bound_in(term, rank), Some(Bound::AtMost(_) | Bound::Exactly(1))));
    *condition = all_of(terms);
    Ok(bound)
}

fn bound_in(term: &Expr, rank: &str) -> Option<Bound> {
    let ExprKind::Compare { op, left, right } = &term.kind else { return None };
    let is_mirrored = column_name(right) == Some(rank);
    let (column, number) = if is_mirrored { (right, left) } else { (left, right) };
    let number = match number.kind {
        _ if column_name(column) != Some(rank) => return None,
        ExprKind::Literal(Literal::Int(number)) => number.into(),
        ExprKind::Literal(Literal::BigInt(number)) => number,
        _ => return None,
    };
    match (op, is_mirrored) {
        (CompareOp::Eq, _) => Some(Bound::Exactly(number)),
        (CompareOp::LtEq, false) | (CompareOp::GtEq, true) => Some(Bound::AtMost(number)),
        (CompareOp::Lt, false) | (CompareOp::Gt, true) => Some(Bound::AtMost(number.saturating_sub(1))),
        _ => None,
    }
}
