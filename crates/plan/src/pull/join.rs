//! `FROM` and `WHERE` of a compound pull. Relations are joined from left to right, and each term of a condition is
//! applied as early as it can be.

use freshet_expr::{compile, is_volatile};
use freshet_sql::{ArithmeticOp, CompareOp, Error, Expr, ExprKind, Ident, Literal, Query, Result};
use freshet_types::{Field, SqlType};

use super::names::{Named, Names, Rows, Visibility};
use super::relation::{Input, Leaf, Read};
use super::{Builder, PullStep, With, scan};
use crate::query_plan::{column_name, conjuncts};
use crate::select::{MAX_JOINS, all_of, check_condition};
use crate::{JoinKind, Kind, Operation, StepId};

/// A relation, and how it joins those before it.
struct Joined {
    leaf: Leaf,
    kind: JoinKind,
    fields: Vec<Field>,
    terms: Vec<Expr>,
}

impl Builder<'_> {
    /// `outer` is the one row of the query that this is a correlated subquery of. It is joined like any other relation.
    pub(super) fn joined_rows(&mut self, query: &Query, with: With, outer: Option<Rows>) -> Result<Rows> {
        if let Some(excess) = query.joins.get(MAX_JOINS) {
            return Err(Error::at(excess.span, format!("a query can have at most {MAX_JOINS} joins")));
        }
        let (mut names, mut all, mut columns) = (Names::default(), Vec::new(), Vec::new());
        if let Some(outer) = outer {
            (columns, names) =
                (self.columns(outer.step).to_vec(), Names { depth: outer.names.depth + 1, ..outer.names });
            all.push(Joined {
                leaf: Leaf::Step(outer.step),
                kind: JoinKind::Inner,
                fields: columns.clone(),
                terms: Vec::new(),
            });
        }
        for (relation, join) in query.relations().zip([None].into_iter().chain(query.joins.iter().map(Some))) {
            let leaf = self.relation(relation, with, &mut names, &columns)?;
            let fields = match &leaf {
                Leaf::Step(step) => self.columns(*step).to_vec(),
                Leaf::Source(read) => read.fields.clone(),
                Leaf::Unnest(_, field) => vec![field.clone()],
            };
            columns.extend_from_slice(&fields);
            let mut joined = Joined { leaf, kind: JoinKind::Inner, fields, terms: Vec::new() };
            if let Some(join) = join {
                joined.kind = join.kind.into();
                if joined.kind != JoinKind::Inner && matches!(joined.leaf, Leaf::Unnest(..)) {
                    return Err(Error::at(join.span, "UNNEST takes only a CROSS JOIN or an INNER JOIN"));
                }
                if joined.kind.keeps_right() && names.depth > 0 {
                    return Err(Error::at(join.span, "a correlated subquery cannot have a RIGHT or FULL JOIN"));
                }
                joined.terms = conjuncts(&names.resolve(self.planner, &join.on)?).into_iter().cloned().collect();
                joined.terms.retain(|term| term.kind != ExprKind::Literal(Literal::Boolean(true)));
                for name in &join.using {
                    joined.terms.push(merge(
                        &mut names,
                        &relation.alias.as_ref().unwrap_or(&relation.name).name,
                        name,
                        joined.kind,
                    )?);
                }
                joined.terms.iter().try_for_each(|term| check_condition(term, &columns, "ON"))?;
            }
            all.push(joined);
        }
        let mut last_terms = Vec::new();
        let filter = query.filter.as_ref().map(|filter| names.resolve(self.planner, filter)).transpose()?;
        for term in filter.iter().flat_map(conjuncts).cloned() {
            // A term that is moved before an outer join would keep the rows that it should drop, with nulls in them.
            let last_read = all.iter().rposition(|joined| reads_any(&term, &joined.fields)).unwrap_or(0);
            let is_movable = all[last_read].kind == JoinKind::Inner
                && all[last_read..].iter().all(|joined| !joined.kind.keeps_right())
                && term.descendants().all(|part| part.subquery().is_none())
                && (all.len() == 1 || !is_volatile(&term, &columns));
            match is_movable {
                true => check_condition(&term, &columns, "WHERE").map(|()| all[last_read].terms.push(term))?,
                false => last_terms.push(term),
            }
        }
        let step = all.into_iter().try_fold(None, |left, joined| self.join(left, joined).map(Some))?;
        let mut rows = Rows { step: step.expect("a query has a relation"), names };
        let (asking, plain) =
            last_terms.into_iter().partition(|term: &Expr| term.descendants().any(|part| part.subquery().is_some()));
        rows.step = self.filter(rows.step, all_of(plain), "WHERE")?;
        for mut term in asking {
            self.answer_subqueries(&mut rows, &mut term, with)?;
            rows.step = self.filter(rows.step, Some(term), "WHERE")?;
        }
        Ok(rows)
    }

    fn join(&mut self, left: Option<StepId>, Joined { leaf, kind, fields, mut terms }: Joined) -> Result<StepId> {
        let left_fields = left.map(|left| self.columns(left).to_vec()).unwrap_or_default();
        let columns = [&left_fields[..], &fields].concat();
        let is_own = |term: &mut Expr| {
            left.is_none() || (!kind.keeps_right() && !reads_any(term, &left_fields) && !is_volatile(term, &columns))
        };
        let own_terms = Vec::from_iter(terms.extract_if(.., is_own));
        let mut keys = Vec::new();
        let right = match leaf {
            Leaf::Unnest(call, _) => {
                let left = left.unwrap_or_else(|| self.one_row());
                let step = self.push(&[left], Operation::Explode { calls: vec![call] }, columns);
                return self.filter(step, all_of([own_terms, terms].concat()), "WHERE");
            }
            Leaf::Step(step) => self.filter(step, all_of(own_terms), "WHERE")?,
            Leaf::Source(mut read) => {
                read.filters = own_terms;
                if let Some(left) = left.filter(|_| !kind.keeps_right())
                    && let Some(keys) = self.take_table_key(&read, &left_fields, &mut terms)
                {
                    let look_up = Some(self.add_input(Input::Source(read), ""));
                    return Ok(self.push(
                        &[left],
                        Operation::Pull(PullStep::Join { kind, keys, condition: all_of(terms), look_up }),
                        columns,
                    ));
                }
                self.read(read)?
            }
        };
        let Some(left) = left else { return Ok(right) };
        terms.retain(|term| {
            let equality = Equality::of(term, &left_fields, &fields);
            let is_exact = equality.as_ref().is_some_and(|equality| equality.is_exact);
            keys.extend(equality.map(|equality| equality.sides));
            !is_exact
        });
        Ok(self.push(
            &[left, right],
            Operation::Pull(PullStep::Join { kind, keys, condition: all_of(terms), look_up: None }),
            columns,
        ))
    }

    /// Removes an equality for each key column of the table, if each has one and the table's rows can be looked up.
    fn take_table_key(&self, read: &Read, left: &[Field], terms: &mut Vec<Expr>) -> Option<Vec<[Expr; 2]>> {
        if read.source.kind == Kind::Stream
            || read.source.window.is_some()
            || scan::must_be_rebuilt(self.planner, &read.source)
        {
            return None;
        }
        let equality_for = |key: &Field| {
            terms.iter().find_map(|term| {
                let Equality { sides, is_exact } = Equality::of(term, left, &read.fields)?;
                (is_exact && column_name(&sides[1]) == Some(&key.name)).then(|| (term.clone(), sides))
            })
        };
        let (taken, keys): (Vec<_>, Vec<_>) =
            read.fields[..read.source.key_fields().len()].iter().map(equality_for).collect::<Option<_>>()?;
        terms.retain(|term| !taken.contains(term));
        Some(keys)
    }

    /// Joins the rows of a subquery to the row that asks for them, where `operand` equals the subquery's first column.
    pub(super) fn join_answers(&mut self, asking: StepId, answers: StepId, operand: Option<Expr>) -> Result<StepId> {
        let fields = self.columns(answers).to_vec();
        let terms =
            Vec::from_iter(operand.map(|operand| Expr::compare(CompareOp::Eq, operand, Expr::column(&fields[0].name))));
        terms.iter().try_for_each(|term| check_condition(term, &[self.columns(asking), &fields].concat(), "IN"))?;
        self.join(Some(asking), Joined { leaf: Leaf::Step(answers), kind: JoinKind::Inner, fields, terms })
    }
}

/// A term of `ON` that lets partners be found by their bytes.
struct Equality {
    /// Of the left and of the right.
    sides: [Expr; 2],
    /// The term holds whenever the bytes are equal.
    is_exact: bool,
}

impl Equality {
    fn of(term: &Expr, left: &[Field], right: &[Field]) -> Option<Equality> {
        let ExprKind::Compare { op: CompareOp::Eq, left: a, right: b } = &term.kind else { return None };
        let is_of =
            |expr: &Expr, own, other| reads_any(expr, own) && !reads_any(expr, other) && !is_volatile(expr, own);
        let [a, b] = [[a, b], [b, a]].into_iter().find(|[a, b]| is_of(a, left, right) && is_of(b, right, left))?;
        let sides = [(**a).clone(), (**b).clone()];
        let types = [compile(a, left).ok()?.ty()?.clone(), compile(b, right).ok()?.ty()?.clone()];
        // Adding zero makes -0.0 equal to it.
        let as_double = |side: Expr| {
            Expr::new(ExprKind::Arithmetic {
                op: ArithmeticOp::Add,
                left: Box::new(side.cast(&SqlType::Double)),
                right: Box::new(Expr::literal(Literal::Double(0.0))),
            })
        };
        let ([a, b], exact) = (sides.clone(), |sides| Some(Equality { sides, is_exact: true }));
        match &types {
            [SqlType::Int, SqlType::BigInt] => exact([a.cast(&SqlType::BigInt), b]),
            [SqlType::BigInt, SqlType::Int] => exact([a, b.cast(&SqlType::BigInt)]),
            [a, b] if a == b && !a.contains(&|ty| *ty == SqlType::Double) => exact(sides),
            [a, b] if a.is_number() && b.is_number() => Some(Equality { sides: sides.map(as_double), is_exact: false }),
            _ => None,
        }
    }
}

fn reads_any(expr: &Expr, fields: &[Field]) -> bool {
    expr.descendants().filter_map(column_name).any(|name| fields.iter().any(|field| field.name == name))
}

/// Makes one column of the two that `USING` names, and gives their equality.
fn merge(names: &mut Names, right_alias: &str, name: &Ident, kind: JoinKind) -> Result<Expr> {
    let depth = names.depth;
    let own_side = |named: &Named| named.depth == depth;
    let side = |is_right: bool| {
        let all = names.all.iter().filter(|named| own_side(named) && (named.relation == right_alias) == is_right);
        Names { all: all.cloned().collect(), depth }
            .find(None, name)
            .map(|named| Expr { span: name.span, ..named.value.clone() })
    };
    let (left, right) = (side(false)?, side(true)?);
    names
        .all
        .iter_mut()
        .filter(|named| own_side(named) && named.name == name.name)
        .for_each(|named| named.visibility = Visibility::Merged);
    let value = match kind {
        JoinKind::Inner | JoinKind::Left => left.clone(),
        JoinKind::Right => right.clone(),
        JoinKind::Full => Expr::call("COALESCE", vec![left.clone(), right.clone()]),
    };
    let place = names.all.iter().take_while(|named| !own_side(named) || named.relation.is_empty()).count();
    names.all.insert(
        place,
        Named { relation: String::new(), name: name.name.clone(), value, visibility: Visibility::Listed, depth },
    );
    Ok(Expr::compare(CompareOp::Eq, left, right))
}
