//! What looks back at a stream's earlier rows, and keeps each row's key: `DEDUPLICATE BY`, `OVER` and `DISTINCT`.

use freshet_expr::compile_aggregate;
use freshet_sql::{Callee, CompareOp, Error, Expr, ExprKind, Literal, Result, SortKey, Span};
use freshet_types::{Field, Millis, SqlType};

use super::clauses;
use super::projection::Outputs;
use super::ranking::is_rank;
use super::{Rows, Select, Spread, computed_field, extract, type_of};
use crate::query_plan::column_name;
use crate::{Frame, Kind, Operation, Placement, ROWTIME};

/// A partition's state holds this many values, and is written with each row.
pub(crate) const MAX_LAG: i32 = 1000;

pub(super) fn deduplicate(select: &mut Select, rows: &mut Rows) -> Result<()> {
    let Some(clause) = &select.query.deduplicate else { return Ok(()) };
    let by = select.resolve_key(&clause.by, "DEDUPLICATE BY")?;
    check_is_stream(select, rows, &by[0], "DEDUPLICATE BY")?;
    bring_together_by(select, rows, &by)?;
    let (within, grace) = (clause.within, clause.grace.unwrap_or(clause.within));
    rows.step = select.plan.then(rows.step, Operation::Deduplicate { by, within, grace }, |_| {});
    Ok(())
}

/// The calls that one step computes have all of this in common.
#[derive(PartialEq)]
struct Pass {
    partition_by: Vec<Expr>,
    frame: Option<Frame>,
    /// A frame's old rows can be taken back. One call that cannot would slow the others.
    can_roll: bool,
}

/// Adds a step for each partitioning and frame that `OVER` names, and rewrites `outputs` to read the results.
pub(super) fn running_values(select: &mut Select, rows: &mut Rows, outputs: &mut Outputs) -> Result<()> {
    let (mut overs, ranks) = (Vec::new(), clauses::ranks(select));
    let is_running = |expr: &Expr| matches!(expr.kind, ExprKind::Over { .. }) && !(ranks && is_rank(expr));
    outputs.expressions_mut().for_each(|expr| extract(expr, &is_running, &mut overs));
    let mut pending = overs.iter().map(|over| running_call(select, rows, over)).collect::<Result<Vec<_>>>()?;
    while !pending.is_empty() {
        let (pass, call, field) = pending.remove(0);
        let others = pending.extract_if(.., |(other, ..)| *other == pass).map(|(_, call, field)| (call, field));
        let (calls, added) = [(call, field)].into_iter().chain(others).unzip();
        add_running(select, rows, pass.partition_by, pass.frame, calls, added)?;
    }
    Ok(())
}

/// `SELECT DISTINCT` keeps the first row of each kind.
pub(super) fn distinct(select: &mut Select, rows: &mut Rows, outputs: &Outputs) -> Result<()> {
    let Some(first) = outputs.items.first().filter(|_| select.query.distinct) else { return Ok(()) };
    if select.plan.shape(rows.step).kind == Kind::Table {
        let error = Error::at(first.expr.span, "SELECT DISTINCT needs a stream, and these rows are a table's");
        return Err(error.hint("GROUP BY the columns, with HAVING COUNT(*) > 0"));
    }
    let (values, count) =
        (outputs.items.iter().map(|item| item.expr.clone()).collect(), Field::new("DISTINCT ROWS", SqlType::BigInt));
    let is_first = Expr::compare(CompareOp::Eq, Expr::column(&count.name), Expr::literal(Literal::Int(1)));
    add_running(select, rows, values, None, vec![Expr::call("COUNT", Vec::new())], vec![count])?;
    select.filter(rows.step, is_first, "DISTINCT").map(|step| rows.step = step)
}

fn add_running(
    select: &mut Select,
    rows: &mut Rows,
    partition_by: Vec<Expr>,
    frame: Option<Frame>,
    calls: Vec<Expr>,
    added: Vec<Field>,
) -> Result<()> {
    bring_together_by(select, rows, &partition_by)?;
    // As a window does by default, a stretch of time waits a day for late rows.
    let ttl = if let Some(Frame::Range { length, .. }) = frame { Some(Millis(length) + Millis::DAY) } else { None };
    let running =
        Operation::Running { partition_by, calls, limits: select.context.planner.defaults.collect_limits, frame, ttl };
    rows.step = select.plan.then(rows.step, running, |shape| shape.columns.extend(added));
    Ok(())
}

pub(super) fn check_is_stream(select: &Select, rows: &Rows, place: &Expr, clause: &str) -> Result<()> {
    match select.plan.shape(rows.step).kind {
        Kind::Stream => Ok(()),
        Kind::Table => Err(Error::at(place.span, format!("{clause} needs a stream, and these rows are a table's"))
            .hint("CHANGES(table) is a stream")),
    }
}

pub(super) fn bring_together_by(select: &mut Select, rows: &mut Rows, values: &[Expr]) -> Result<()> {
    values.iter().try_for_each(|expr| type_of(expr, &select.plan.shape(rows.step).columns).map(drop))?;
    if !rows.are_together_by(values) {
        let placement = Placement::By(values.to_vec());
        rows.step = select.plan.then(rows.step, Operation::Repartition { placement }, |_| {});
        rows.spread = Spread::By(values.to_vec());
    }
    Ok(())
}

/// The `ROWTIME` of the relation whose time `expr` is, by that name or as its `TIMESTAMP` column.
pub(super) fn event_time(select: &Select, expr: &Expr) -> Option<Expr> {
    let relation = &select.scope.relations[select.scope.relation_of(column_name(expr)?)?];
    let column = relation.source.timestamp.as_ref().filter(|time| time.fields.is_empty() && !time.is_expression);
    let mut names = column.map(|time| time.name.as_str()).into_iter().chain([ROWTIME]);
    names
        .any(|name| relation.planned_name(name) == column_name(expr))
        .then(|| relation.planned_name(ROWTIME).map(Expr::column))?
}

/// The step that `over` needs, the plain call that gives its value there, and the column for that.
fn running_call(select: &Select, rows: &Rows, over: &Expr) -> Result<(Pass, Expr, Field)> {
    use freshet_sql::Frame as Written;
    let ExprKind::Over { name, args, partition_by, order_by, frame } = &over.kind else {
        unreachable!("only OVER is extracted")
    };
    let function = name.name.as_str();
    let time =
        if let [SortKey { expr, descending: false, .. }] = &order_by[..] { event_time(select, expr) } else { None };
    if is_rank(over) && !order_by.is_empty() && (time.is_none() || function != "ROW_NUMBER") {
        return Err(Error::at(
            over.span,
            format!("a later row can change every rank, so {function}() with ORDER BY needs a bound"),
        )
        .hint(format!("add QUALIFY {function}() OVER (...) <= n to this query")));
    }
    if let Some(first) = order_by.first().filter(|_| time.is_none()) {
        return Err(Error::at(first.expr.span, "OVER covers a stream's rows in their order of arrival")
            .hint("leave ORDER BY out, or write ORDER BY ROWTIME"));
    }
    let call = match (function, &args[..]) {
        ("ROW_NUMBER", []) => Expr::call("COUNT", vec![Expr::literal(Literal::Int(1))]),
        ("LAG", _) => lag(args, over.span)?,
        ("RANK" | "DENSE_RANK", _) => {
            return Err(Error::at(name.span, format!("{function} takes no argument, and needs an ORDER BY")));
        }
        ("LEAD", _) => {
            return Err(Error::at(name.span, "LEAD would wait for later rows, so only a pull query has it")
                .hint("use LAG, or MATCH_RECOGNIZE"));
        }
        _ => aggregate_of(name, args, over.span),
    };
    let frame = match (frame.filter(|_| !matches!(function, "ROW_NUMBER" | "LAG")), time) {
        (None | Some(Written::EarlierRows | Written::EarlierValues), _) => None,
        (Some(Written::Rows(count)), _) => Some(Frame::Rows(count)),
        (Some(Written::Time(length)), Some(position)) => Some(Frame::Range { position, length: length.0 }),
        (Some(Written::Time(_) | Written::Values(_)), _) => {
            return Err(Error::at(over.span, "a RANGE over a stream needs ORDER BY ROWTIME and an INTERVAL"));
        }
        (Some(Written::Whole), _) => {
            return Err(Error::at(over.span, "a stream has no end, so a frame must end at the CURRENT ROW"));
        }
    };
    let columns = &select.plan.shape(rows.step).columns;
    let (ty, can_roll) = match lagged(&call) {
        Some(value) => (type_of(value, columns)?, false),
        None => compile_aggregate(&call, columns)
            .map(|aggregate| (aggregate.ty().clone(), frame.is_some() && aggregate.can_roll()))?,
    };
    check_is_stream(select, rows, over, "OVER")?;
    Ok((Pass { partition_by: partition_by.clone(), frame, can_roll }, call, computed_field(over, ty)))
}

/// The call of `LAG` as a step has it, which is always with its second argument.
pub(crate) fn lag(args: &[Expr], span: Span) -> Result<Expr> {
    match args {
        [value] => Ok(Expr::call("LAG", vec![value.clone(), Expr::literal(Literal::Int(1))])),
        [_, Expr { kind: ExprKind::Literal(Literal::Int(0..=MAX_LAG)), .. }] => Ok(Expr::call("LAG", args.to_vec())),
        _ => Err(Error::at(span, format!("LAG and LEAD take a value, and a number of rows up to {MAX_LAG}"))),
    }
}

/// The value of a call of `LAG`, if that is what `call` is.
pub(crate) fn lagged(call: &Expr) -> Option<&Expr> {
    match &call.kind {
        ExprKind::Call { name, args } if name.name == "LAG" => args.first(),
        _ => None,
    }
}

/// The aggregate that `name(args) OVER` computes.
pub(crate) fn aggregate_of(name: &Callee, args: &[Expr], span: Span) -> Expr {
    let with_nulls = |name, value: &Expr| Expr::call(name, vec![value.clone(), Expr::literal(Literal::Boolean(false))]);
    match (name.name.as_str(), args, &name.definition) {
        ("FIRST_VALUE", [value], None) => with_nulls("EARLIEST_BY_OFFSET", value),
        ("LAST_VALUE", [value], None) => with_nulls("LATEST_BY_OFFSET", value),
        _ => Expr { kind: ExprKind::Call { name: name.clone(), args: args.to_vec() }, span },
    }
}
