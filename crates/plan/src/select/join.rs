//! Joins: which operator, what the result's key is, and which sides must be repartitioned to meet.

use freshet_formats::Format;
use freshet_sql::{Error, Expr, Join, RelationKind, Result};
use freshet_types::{Field, Millis, SqlType};

use super::join_condition::{Equality, JoinCondition};
use super::projection::GeneratedNames;
use super::scope::{Bounds, Feed};
use super::{Purpose, Rows, Select, Spread, type_of};
use crate::query_plan::column_name;
use crate::{AsOf, JoinKind, Kind, Operation, Origin, Placement, Source, StepId, WindowType};

/// Beyond this a plan is unreadable, and its operators nest too deeply.
pub(crate) const MAX_JOINS: usize = 64;

/// One input of a join, or its result.
struct Side {
    step: StepId,
    /// For each key column, the expressions that equal it.
    key: Vec<Vec<Expr>>,
    /// How the rows are spread over partitions now, if other rows can be sent to meet them.
    placement: Option<Placement>,
    /// Rows that agree on those expressions are on one partition.
    is_together: bool,
}

impl Side {
    fn is_keyed_by(&self, key: &[Expr]) -> bool {
        key.len() == self.key.len() && key.iter().zip(&self.key).all(|(expr, equal)| equal.contains(expr))
    }
}

/// Reads every source, and joins them from left to right.
pub(super) fn join_all(select: &mut Select) -> Result<Rows> {
    let joins = &select.query.joins;
    if let Some(excess) = joins.get(MAX_JOINS) {
        return Err(Error::at(excess.span, format!("a query can have at most {MAX_JOINS} joins")));
    }
    let mut left = read_side(select, 0)?;
    for (position, clause) in joins.iter().enumerate() {
        left = match &select.scope.relations[position + 1].feed {
            Feed::Unnest(call) => Side { step: unnest(select, left.step, call.clone(), position + 1, clause)?, ..left },
            _ => join(select, left, position + 1, clause)?,
        };
    }
    let is_column = |expr: &Expr| column_name(expr).is_some();
    let mut key_names: Vec<Vec<Expr>> =
        left.key.into_iter().map(|all| all.into_iter().filter(is_column).collect()).collect();
    if key_names.iter().any(Vec::is_empty) {
        let (mut generated, output) = (GeneratedNames::new(&select.scope), &mut select.plan.steps[left.step].output);
        for (field, names) in output.key.iter().zip(&mut key_names) {
            let name = generated.unique("ROWKEY");
            output.columns.push(Field::new(&name, field.ty.clone()));
            names.push(Expr::column(&name));
            select.scope.synthetic_key.push(name);
        }
    }
    Ok(Rows { step: left.step, key_names, spread: if left.is_together { Spread::ByKey } else { Spread::Unknown } })
}

fn unnest(select: &mut Select, input: StepId, call: Expr, position: usize, join: &Join) -> Result<StepId> {
    if join.kind != freshet_sql::JoinKind::Inner
        || join.within.is_some()
        || join.as_of.is_some()
        || select.plan.shape(input).kind == Kind::Table
    {
        return Err(Error::at(join.span, "UNNEST takes only a CROSS JOIN or an INNER JOIN with a stream"));
    }
    let added = select.scope.relations[position].planned.clone();
    let step = select.plan.then(input, Operation::Explode { calls: vec![call] }, |shape| shape.columns.extend(added));
    match select.scope.join_condition(position, join)? {
        Expr { kind: freshet_sql::ExprKind::Literal(freshet_sql::Literal::Boolean(true)), .. } => Ok(step),
        condition => select.filter(step, condition, "ON"),
    }
}

/// Appends to each row of a stream the row of `table` that has the key `values`, or nulls. The row keeps its own key.
pub(super) fn look_up(select: &mut Select, rows: &mut Rows, values: Vec<Expr>, table: StepId) -> Result<()> {
    let own_key = select.plan.shape(rows.step).key.clone();
    let table_key = Vec::from_iter(select.plan.shape(table).key.iter().map(|field| Expr::column(&field.name)));
    let side = |step, key| Side { step, key, placement: None, is_together: true };
    let left = side(rows.step, rows.key_names.clone());
    let stays = left.is_keyed_by(&values);
    let right = side(table, table_key.iter().map(|column| vec![column.clone()]).collect());
    let ([left, right], _) = bring_together(select, [(left, values), (right, table_key)])?;
    rows.step = push_join(
        select,
        left,
        right,
        Operation::StreamTableJoin { kind: JoinKind::Left, condition: None, as_of: None },
    );
    rows.spread = Spread::Unknown;
    if !stays {
        let key = Vec::from_iter(rows.key_names.iter().map(|names| names[0].clone()));
        rows.step = select
            .plan
            .then(rows.step, Operation::Rekey { from_key: vec![None; key.len()], key }, |shape| shape.key = own_key);
    }
    Ok(())
}

fn read_side(select: &mut Select, position: usize) -> Result<Side> {
    let (step, key) = (select.read(position)?, key_of(select, position));
    let relation = &select.scope.relations[position];
    let (source, is_together) = match &relation.feed {
        Feed::Subquery(subquery) => (subquery.source_in_place(), subquery.is_together),
        Feed::Topic | Feed::Changes(_) | Feed::Unnest(_) => (Some(&*relation.source), true),
    };
    Ok(Side { step, key, placement: source.and_then(|source| placement_of(select, source)), is_together })
}

/// How its topic is partitioned, if other rows can be sent to meet it there.
fn placement_of(select: &Select, source: &Source) -> Option<Placement> {
    // A topic is read once, by one stage. Repartitioning each use of it keeps that stage out of the joins.
    let read_twice = select.context.shared_topics.contains(&source.topic);
    // Equal keys of two topics hash apart if their bytes hold a schema id, or the names of their columns.
    let encoding = &source.key_encoding;
    let says_more = encoding.format.uses_registry() || (encoding.format.plain() == Format::Json && !encoding.unwrapped);
    (!read_twice && !says_more).then(|| Placement::Encoded(encoding.clone()))
}

fn key_of(select: &Select, position: usize) -> Vec<Vec<Expr>> {
    let relation = &select.scope.relations[position];
    let fields = &relation.planned[relation.source.system_column_count()..][..relation.source.key_fields().len()];
    fields.iter().map(|field| vec![Expr::column(&field.name)]).collect()
}

fn join(select: &mut Select, left: Side, position: usize, join: &Join) -> Result<Side> {
    let (relation, left_shape) = (&select.scope.relations[position], select.plan.shape(left.step).clone());
    let (source, columns) = (relation.source.clone(), [&left_shape.columns[..], &relation.planned].concat());
    let mut condition = JoinCondition::new(&select.scope, join, position, &columns)?;
    let key = join_key(select, &left, position, join, &mut condition)?;
    let [left_key, right_key] = [0, 1].map(|side| Vec::from_iter(key.iter().map(|pair| pair[side].clone())));
    let mut operation = join_operation(join, left_shape.kind, source.kind, condition)?;
    if let Some(time) = &join.as_of {
        match &mut operation {
            Operation::StreamTableJoin { as_of, .. } if source.origin != Origin::Global && source.window.is_none() => {
                *as_of = Some(version_at(select, time, position, &columns)?)
            }
            _ => {
                return Err(Error::at(
                    time.span,
                    "FOR SYSTEM_TIME AS OF joins a stream with a table that is neither global nor windowed",
                ));
            }
        }
    }

    if let (Origin::Global, Operation::StreamTableJoin { kind, condition, .. }) = (source.origin, &operation) {
        let join = Operation::GlobalJoin { kind: *kind, table: source, key: left_key, condition: condition.clone() };
        return Ok(Side { step: select.plan.then(left.step, join, |shape| shape.columns = columns), ..left });
    }
    let mut right = read_side(select, position)?;
    let is_changes = matches!(join.right.kind, RelationKind::Changes | RelationKind::AllChanges);
    if is_changes && source.window.is_some() && left_shape.window.is_none() {
        // The window leaves the key, so that plain rows can meet it. Its bounds stay as columns.
        right =
            Side { step: select.rekey(right.step, Vec::new())?, key: Vec::new(), placement: None, is_together: false };
    }
    let right_shape = select.plan.shape(right.step).clone();
    check_windows(join, left_shape.window, right_shape.window)?;
    if let Operation::TableTableJoin { kept_for, .. } = &mut operation
        && left_shape.window.is_some()
        && select.context.purpose == Purpose::Persistent
    {
        *kept_for = Some(left_shape.windows_kept_for().max(right_shape.windows_kept_for()));
    }
    if left_shape.window.is_some() && !(left.is_keyed_by(&left_key) && right.is_keyed_by(&right_key)) {
        return Err(Error::at(join.on.span, "windowed sources can be joined only on their keys"));
    }
    if let Operation::TableTableJoin { kind, condition, .. } = &operation
        && !left.is_keyed_by(&left_key)
    {
        check_foreign_key_join(join, position)?;
        let operation = Operation::ForeignKeyJoin { kind: *kind, condition: condition.clone() };
        return Ok(foreign_key_join(select, left, right, left_key, operation));
    }

    let stays = left.is_keyed_by(&left_key);
    let equal_to = |(column, [left_expr, right_expr]): (usize, Equality)| match join.kind {
        freshet_sql::JoinKind::Full => Vec::new(),
        _ if stays => [&left.key[column][..], &[right_expr]].concat(),
        _ => vec![left_expr, right_expr],
    };
    let key = key.into_iter().enumerate().map(equal_to).collect();
    // After an outer join a join column may be null while the key is not, so it no longer says where a row is.
    let is_together = join.kind == freshet_sql::JoinKind::Inner && (left.is_together || !stays);
    let ([left, right], placement) = bring_together(select, [(left, left_key), (right, right_key)])?;
    Ok(Side { step: push_join(select, left, right, operation), key, placement: Some(placement), is_together })
}

fn version_at(select: &Select, time: &Expr, position: usize, columns: &[Field]) -> Result<AsOf> {
    let time = select.scope.resolve(time, Bounds::OfSource)?;
    let is_of_stream =
        time.descendants().filter_map(column_name).all(|name| select.scope.relation_of(name) < Some(position));
    if !is_of_stream || !matches!(type_of(&time, columns)?, SqlType::BigInt | SqlType::Timestamp) {
        return Err(Error::at(time.span, "FOR SYSTEM_TIME AS OF needs a BIGINT or TIMESTAMP of the stream's row")
            .hint("such as its ROWTIME"));
    }
    Ok(AsOf { time, kept_for: Millis::DAY })
}

/// The equalities that rows meet by: those of a table's key, or else those that leave a stream where it is.
fn join_key(
    select: &Select,
    left: &Side,
    position: usize,
    join: &Join,
    on: &mut JoinCondition,
) -> Result<Vec<Equality>> {
    let (relation, right_key) = (&select.scope.relations[position], key_of(select, position));
    if relation.source.kind == Kind::Stream {
        return Ok(on.take_for_key(0, &left.key).unwrap_or_else(|| vec![on.equalities.remove(0)]));
    }
    let can_try_every_row =
        relation.source.origin == Origin::Global && select.plan.shape(left.step).kind == Kind::Stream;
    on.take_for_key(1, &right_key).or(can_try_every_row.then(Vec::new)).ok_or_else(|| {
        let names = relation.source.key_fields().into_iter().map(|field| format!("{}.{}", relation.alias, field.name));
        Error::at(join.on.span, format!("a join must use the whole primary key of the table {}", relation.source.name))
            .hint(format!("join on {}", Vec::from_iter(names).join(" and ")))
    })
}

/// Keys both sides by their join expression, and moves those that are not where the other is.
fn bring_together(select: &mut Select, sides: [(Side, Vec<Expr>); 2]) -> Result<([StepId; 2], Placement)> {
    // The runtime's watermarks need each stage to have at least the partitions of those before it, and a
    // side that stays in place to have as many as the other.
    let [left_count, right_count] = [0, 1].map(|side| select.plan.shape(sides[side].0.step).partitions);
    let partitions = left_count.max(right_count);
    let usable = |(side, key): &(Side, Vec<Expr>)| {
        side.placement.clone().filter(|_| side.is_keyed_by(key) && left_count == right_count)
    };
    let present = [usable(&sides[0]), usable(&sides[1])];
    let table_first = if select.plan.shape(sides[1].0.step).kind == Kind::Table { [1, 0] } else { [0, 1] };
    let placement = table_first.into_iter().find_map(|side| present[side].clone()).unwrap_or(Placement::Internal);

    let mut steps = [0; 2];
    for (((side, key), present), step) in sides.into_iter().zip(present).zip(&mut steps) {
        *step = if side.is_keyed_by(&key) { side.step } else { select.rekey(side.step, key)? };
        if present.as_ref() != Some(&placement) {
            *step = repartition(select, *step, placement.clone(), partitions);
        }
    }
    Ok((steps, placement))
}

fn repartition(select: &mut Select, input: StepId, placement: Placement, partitions: u32) -> StepId {
    select.plan.then(input, Operation::Repartition { placement }, |shape| shape.partitions = partitions)
}

fn push_join(select: &mut Select, left: StepId, right: StepId, operation: Operation) -> StepId {
    let mut output = select.plan.shape(left).clone();
    if let Operation::TableTableJoin { kept_for: Some(_), .. } = operation {
        output.open_for = output.open_for.max(select.plan.shape(right).open_for);
    }
    output.columns.extend_from_slice(&select.plan.shape(right).columns);
    select.plan.push(&[left, right], operation, output)
}

fn foreign_key_join(
    select: &mut Select,
    left: Side,
    right: Side,
    foreign_key: Vec<Expr>,
    operation: Operation,
) -> Side {
    let (left_shape, right_shape) = (select.plan.shape(left.step).clone(), select.plan.shape(right.step).clone());
    let partitions = right_shape.partitions;
    let (right_step, placement) = match right.placement {
        Some(placement) => (right.step, placement),
        None => (repartition(select, right.step, Placement::Internal, partitions), Placement::Internal),
    };
    let step = select
        .plan
        .then(left.step, Operation::ForeignKeySubscribe { foreign_key }, |shape| shape.key = right_shape.key);
    let step = repartition(select, step, placement, partitions);
    let step = push_join(select, step, right_step, operation);
    select.plan.steps[step].output.key = left_shape.key;
    let step = repartition(select, step, Placement::Internal, left_shape.partitions.max(partitions));
    let step = select.plan.then(step, Operation::ForeignKeyResolve, |_| {});
    Side { step, key: left.key, placement: Some(Placement::Internal), is_together: true }
}

fn join_operation(join: &Join, left: Kind, right: Kind, mut on: JoinCondition) -> Result<Operation> {
    let kind = JoinKind::from(join.kind);
    let refuse = |message: &str| Error::at(join.span, message);
    match (left, right, join.within) {
        (Kind::Stream, Kind::Stream, Some(freshet_sql::Within { before, after, grace, .. })) => {
            let equal = std::mem::take(&mut on.equalities);
            Ok(Operation::StreamStreamJoin { kind, before, after, grace, equal, condition: on.rest() })
        }
        (Kind::Stream, Kind::Stream, None) => Err(refuse("a join of two streams needs a WITHIN clause")
            .hint("for example WITHIN 1 HOUR GRACE PERIOD 5 MINUTES")),
        (Kind::Table, Kind::Stream, _) => {
            Err(refuse("a table cannot be joined with a stream").hint("put the stream first"))
        }
        (_, Kind::Table, Some(within)) => Err(Error::at(within.span, "WITHIN applies only to a join of two streams")),
        (Kind::Stream, Kind::Table, None) if kind.keeps_right() => {
            Err(refuse("a stream can be joined with a table only by INNER or LEFT JOIN"))
        }
        (Kind::Stream, Kind::Table, None) => Ok(Operation::StreamTableJoin { kind, condition: on.rest(), as_of: None }),
        (Kind::Table, Kind::Table, None) => match on.rest() {
            // Two rows that fail it would give two results, and a key has one.
            Some(rest) if kind == JoinKind::Full => {
                Err(Error::at(rest.span, "a FULL JOIN of two tables can compare only their keys"))
            }
            condition => Ok(Operation::TableTableJoin { kind, condition, kept_for: None }),
        },
    }
}

fn check_foreign_key_join(join: &Join, position: usize) -> Result<()> {
    if position > 1 {
        return Err(Error::at(join.on.span, "a foreign-key join can only be the first join of a query"));
    }
    if JoinKind::from(join.kind).keeps_right() {
        return Err(Error::at(join.span, "a foreign-key join can only be an INNER or a LEFT JOIN"));
    }
    Ok(())
}

fn check_windows(join: &Join, left: Option<WindowType>, right: Option<WindowType>) -> Result<()> {
    let key_layout = |window: Option<WindowType>| window.map(|window| window == WindowType::Session);
    if key_layout(left) != key_layout(right) {
        let [left, right] = [left, right].map(|window| window.map_or("no", WindowType::name));
        return Err(Error::at(
            join.span,
            format!("keys with {left} windows can never equal keys with {right} windows"),
        ));
    }
    Ok(())
}
