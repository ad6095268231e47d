//! Joins: which operator, what the result's key is, and which sides must be repartitioned to meet.

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Join, Result};
use freshet_types::Field;

use super::projection::GeneratedNames;
use super::scope::Bounds;
use super::{Rows, Select, check_key_type, type_of};
use crate::query_plan::column_name;
use crate::{JoinKind, Kind, Operation, Placement, Shape, StepId, WindowType};

/// Beyond this a plan is unreadable, and its operators nest too deeply.
const MAX_JOINS: usize = 64;

/// One input of a join, or its result.
struct Side {
    step: StepId,
    /// For each key column, the expressions that equal it.
    key: Vec<Vec<Expr>>,
    /// How the rows are spread over partitions now, if other rows can be sent to meet them.
    placement: Option<Placement>,
}

impl Side {
    fn is_keyed_by(&self, expr: &Expr) -> bool {
        matches!(&self.key[..], [only] if only.contains(expr))
    }
}

impl Select<'_> {
    /// Reads every source, and joins them from left to right.
    pub(super) fn join_all(&mut self) -> Result<Rows> {
        let joins = &self.query.joins;
        if let Some(excess) = joins.get(MAX_JOINS) {
            return Err(Error::at(excess.span, format!("a query can have at most {MAX_JOINS} joins")));
        }
        let mut left = self.read_side(0)?;
        for (position, join) in joins.iter().enumerate() {
            left = self.join(left, position + 1, join)?;
        }
        let is_column = |expr: &Expr| column_name(expr).is_some();
        let mut key_names: Vec<Vec<Expr>> =
            left.key.into_iter().map(|all| all.into_iter().filter(is_column).collect()).collect();
        if let Some(nameless) = key_names.iter_mut().find(|names| names.is_empty()) {
            let name = GeneratedNames::new(&self.scope).unique("ROWKEY");
            let output = &mut self.plan.steps[left.step].output;
            output.columns.push(Field::new(&name, output.key[0].ty.clone()));
            nameless.push(Expr::column(&name));
            self.scope.synthetic_key = Some(name);
        }
        Ok(Rows { step: left.step, key_names })
    }

    fn read_side(&mut self, relation: usize) -> Result<Side> {
        let step = self.read(relation)?;
        let source = &self.scope.relations[relation].source;
        let key = self.plan.shape(step).key.iter().map(|field| vec![Expr::column(&field.name)]).collect();
        // A topic is read once, by one stage. Repartitioning each use of it keeps that stage out of the joins.
        let read_twice = self.scope.relations.iter().filter(|other| other.source.topic == source.topic).count() > 1;
        // Keys in a registry format begin with a schema id, so equal keys of two topics hash apart.
        let can_be_met = !read_twice && !source.key_encoding.format.uses_registry();
        Ok(Side { step, key, placement: can_be_met.then(|| Placement::Encoded(source.key_encoding.clone())) })
    }

    fn join(&mut self, left: Side, relation: usize, join: &Join) -> Result<Side> {
        let (left_key, right_key) = self.join_keys(join, relation)?;
        let right = self.read_side(relation)?;
        let (left_shape, right_shape) = (self.plan.shape(left.step), self.plan.shape(right.step));
        check_key_types(join, (&left_key, left_shape), (&right_key, right_shape))?;
        check_windows(join, left_shape.window, right_shape.window)?;
        if left_shape.window.is_some() && !(left.is_keyed_by(&left_key) && right.is_keyed_by(&right_key)) {
            return Err(Error::at(join.on.span, "windowed sources can be joined only on their keys"));
        }
        let operation = self.join_operation(join, left_shape.kind, right_shape.kind)?;
        if right_shape.kind == Kind::Table && !right.is_keyed_by(&right_key) {
            let relation = &self.scope.relations[relation];
            let error = Error::at(
                right_key.span,
                format!("a join must use the whole primary key of the table {}", relation.source.name),
            );
            return Err(match &relation.source.key_fields()[..] {
                [only] => error.hint(format!("join on {}.{}", relation.alias, only.name)),
                _ => error.hint("it has several key columns, and ON compares one"),
            });
        }
        if left_shape.kind == Kind::Table && !left.is_keyed_by(&left_key) {
            return self.foreign_key_join(left, right, left_key, join, relation);
        }

        let mut key = match &left.key[..] {
            [equal] if equal.contains(&left_key) => equal.clone(),
            _ => vec![left_key.clone()],
        };
        key.push(right_key.clone());
        if join.kind == freshet_sql::JoinKind::Full {
            key.clear();
        }
        let ([left, right], placement) = self.bring_together([(left, left_key), (right, right_key)])?;
        Ok(Side { step: self.push_join(left, right, operation), key: vec![key], placement: Some(placement) })
    }

    /// The two sides of the `ON` equality: first the one that reads the sources joined so far.
    fn join_keys(&self, join: &Join, joined: usize) -> Result<(Expr, Expr)> {
        let ExprKind::Compare { op: CompareOp::Eq, left, right } = self.scope.resolve(&join.on, Bounds::OfSource)?.kind
        else {
            return Err(Error::at(join.on.span, "a join condition must be one equality, such as a.id = b.id"));
        };
        match (self.only_relation(&left)?, self.only_relation(&right)?) {
            (a, b) if a < joined && b == joined => Ok((*left, *right)),
            (a, b) if b < joined && a == joined => Ok((*right, *left)),
            _ => {
                let alias = &self.scope.relations[joined].alias;
                Err(Error::at(
                    join.on.span,
                    format!("one side of this condition must use {alias}, and the other a source before it"),
                ))
            }
        }
    }

    fn only_relation(&self, expr: &Expr) -> Result<usize> {
        let mut relations = expr.descendants().filter_map(|inner| self.scope.relation_of(column_name(inner)?));
        let first = relations.next().filter(|&first| relations.all(|other| other == first));
        first.ok_or_else(|| {
            Error::at(expr.span, "each side of a join condition must use the columns of exactly one source")
        })
    }

    fn join_operation(&self, join: &Join, left: Kind, right: Kind) -> Result<Operation> {
        let kind = join_kind(join);
        let refuse = |message: &str| Error::at(join.span, message);
        match (left, right, join.within) {
            (Kind::Stream, Kind::Stream, Some(within)) => Ok(Operation::StreamStreamJoin {
                kind,
                before: within.before,
                after: within.after,
                grace: within.grace,
            }),
            (Kind::Stream, Kind::Stream, None) => Err(refuse("a join of two streams needs a WITHIN clause")
                .hint("for example WITHIN 1 HOUR GRACE PERIOD 5 MINUTES")),
            (Kind::Table, Kind::Stream, _) => {
                Err(refuse("a table cannot be joined with a stream").hint("put the stream first"))
            }
            (_, Kind::Table, Some(within)) => {
                Err(Error::at(within.span, "WITHIN applies only to a join of two streams"))
            }
            (Kind::Stream, Kind::Table, None) if kind.keeps_right() => {
                Err(refuse("a stream can be joined with a table only by INNER or LEFT JOIN"))
            }
            (Kind::Stream, Kind::Table, None) => Ok(Operation::StreamTableJoin { kind }),
            (Kind::Table, Kind::Table, None) => Ok(Operation::TableTableJoin { kind }),
        }
    }

    /// Keys both sides by their join expression, and moves those that are not where the other is.
    fn bring_together(&mut self, sides: [(Side, Expr); 2]) -> Result<([StepId; 2], Placement)> {
        // The runtime's progress reports need each stage to have at least the partitions of those before it, and a
        // side that stays in place to have as many as the other.
        let [left_count, right_count] = [0, 1].map(|side| self.plan.shape(sides[side].0.step).partitions);
        let partitions = left_count.max(right_count);
        let usable = |(side, key): &(Side, Expr)| {
            side.placement.clone().filter(|_| side.is_keyed_by(key) && left_count == right_count)
        };
        let present = [usable(&sides[0]), usable(&sides[1])];
        let table_first = if self.plan.shape(sides[1].0.step).kind == Kind::Table { [1, 0] } else { [0, 1] };
        let placement = table_first.into_iter().find_map(|side| present[side].clone()).unwrap_or(Placement::Internal);

        let mut steps = [0; 2];
        for (((side, key), present), step) in sides.into_iter().zip(present).zip(&mut steps) {
            *step = if side.is_keyed_by(&key) { side.step } else { self.rekey(side.step, vec![key])? };
            if present.as_ref() != Some(&placement) {
                *step = self.repartition(*step, placement.clone(), partitions);
            }
        }
        Ok((steps, placement))
    }

    fn repartition(&mut self, input: StepId, placement: Placement, partitions: u32) -> StepId {
        self.plan.then(input, Operation::Repartition { placement }, |shape| shape.partitions = partitions)
    }

    fn push_join(&mut self, left: StepId, right: StepId, operation: Operation) -> StepId {
        let mut output = self.plan.shape(left).clone();
        output.columns.extend_from_slice(&self.plan.shape(right).columns);
        self.plan.push(&[left, right], operation, output)
    }

    fn foreign_key_join(
        &mut self,
        left: Side,
        right: Side,
        foreign_key: Expr,
        join: &Join,
        relation: usize,
    ) -> Result<Side> {
        let kind = join_kind(join);
        if relation > 1 {
            return Err(Error::at(join.on.span, "a foreign-key join can only be the first join of a query"));
        }
        if kind.keeps_right() {
            return Err(Error::at(join.span, "a foreign-key join can only be an INNER or a LEFT JOIN"));
        }
        let (left_shape, right_shape) = (self.plan.shape(left.step).clone(), self.plan.shape(right.step).clone());
        let partitions = right_shape.partitions;
        let (right_step, placement) = match right.placement {
            Some(placement) => (right.step, placement),
            None => (self.repartition(right.step, Placement::Internal, partitions), Placement::Internal),
        };
        let step = self
            .plan
            .then(left.step, Operation::ForeignKeySubscribe { foreign_key }, |shape| shape.key = right_shape.key);
        let step = self.repartition(step, placement, partitions);
        let step = self.push_join(step, right_step, Operation::ForeignKeyJoin { kind });
        self.plan.steps[step].output.key = left_shape.key;
        let step = self.repartition(step, Placement::Internal, left_shape.partitions.max(partitions));
        let step = self.plan.then(step, Operation::ForeignKeyResolve, |_| {});
        Ok(Side { step, key: left.key, placement: Some(Placement::Internal) })
    }
}

fn join_kind(join: &Join) -> JoinKind {
    match join.kind {
        freshet_sql::JoinKind::Inner => JoinKind::Inner,
        freshet_sql::JoinKind::Left => JoinKind::Left,
        freshet_sql::JoinKind::Right => JoinKind::Right,
        freshet_sql::JoinKind::Full => JoinKind::Full,
    }
}

fn check_key_types(join: &Join, left: (&Expr, &Shape), right: (&Expr, &Shape)) -> Result<()> {
    let (left, right) = (type_of(left.0, &left.1.columns)?, type_of(right.0, &right.1.columns)?);
    if left != right {
        let error = Error::at(join.on.span, format!("a join needs keys of one type, and these are {left} and {right}"));
        return Err(error.hint("CAST one of them"));
    }
    check_key_type(&left, join.on.span)
}

fn check_windows(join: &Join, left: Option<WindowType>, right: Option<WindowType>) -> Result<()> {
    let key_layout = |window: Option<WindowType>| window.map(|window| window.size().is_some());
    if key_layout(left) != key_layout(right) {
        let [left, right] = [left, right].map(|window| window.map_or("no", WindowType::name));
        return Err(Error::at(
            join.span,
            format!("keys with {left} windows can never equal keys with {right} windows"),
        ));
    }
    Ok(())
}
