//! A join's `ON`: the equalities that can bring rows together, and the rest.

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Join, Result};
use freshet_types::Field;

use super::scope::Scope;
use super::{all_of, check_condition, check_key_type, type_of};
use crate::Origin;
use crate::query_plan::{column_name, conjuncts};

/// An expression of the sources joined so far, and one of the source being joined.
pub(super) type Equality = [Expr; 2];

pub(super) struct JoinCondition {
    pub equalities: Vec<Equality>,
    further: Vec<Expr>,
}

impl JoinCondition {
    /// `joined` is the position of the relation on the right, and `columns` are those of both sides.
    pub fn new(scope: &Scope, join: &Join, joined: usize, columns: &[Field]) -> Result<JoinCondition> {
        let (mut equalities, mut further, mut mismatch) = (Vec::new(), Vec::new(), None);
        for term in conjuncts(&scope.join_condition(joined, join)?).into_iter().cloned() {
            let Some([left, right]) = as_equality(scope, &term, joined) else {
                further.push(term);
                continue;
            };
            let (left_type, right_type) = (type_of(&left, columns)?, type_of(&right, columns)?);
            let problem = match left_type == right_type {
                true => check_key_type(&left_type, term.span).err(),
                false => Some(
                    Error::at(
                        term.span,
                        format!("a join needs keys of one type, and these are {left_type} and {right_type}"),
                    )
                    .hint("CAST one of them"),
                ),
            };
            match problem {
                None => equalities.push([left, right]),
                Some(problem) => {
                    mismatch.get_or_insert(problem);
                    further.push(term);
                }
            }
        }

        if equalities.is_empty() && scope.relations[joined].source.origin != Origin::Global {
            let alias = &scope.relations[joined].alias;
            let message =
                format!("a join needs an equality between {alias} and one source before it, such as a.id = b.id");
            return Err(mismatch.unwrap_or_else(|| Error::at(join.on.span, message)));
        }
        further.iter().try_for_each(|term| check_condition(term, columns, "ON"))?;
        Ok(JoinCondition { equalities, further })
    }

    /// Removes one equality for each column of `key`, which is on `side`, if each has one.
    pub fn take_for_key(&mut self, side: usize, key: &[Vec<Expr>]) -> Option<Vec<Equality>> {
        let find = |names: &Vec<Expr>| self.equalities.iter().find(|pair| names.contains(&pair[side])).cloned();
        let taken: Vec<Equality> = key.iter().map(find).collect::<Option<_>>().filter(|_| !key.is_empty())?;
        self.equalities.retain(|pair| !taken.contains(pair));
        Some(taken)
    }

    /// All that has not been taken.
    pub fn rest(self) -> Option<Expr> {
        let compare = |[left, right]: Equality| Expr::compare(CompareOp::Eq, left, right);
        all_of(self.equalities.into_iter().map(compare).chain(self.further).collect())
    }
}

fn as_equality(scope: &Scope, term: &Expr, joined: usize) -> Option<Equality> {
    let ExprKind::Compare { op: CompareOp::Eq, left, right } = &term.kind else { return None };
    let only_relation = |expr: &Expr| {
        let mut relations = expr.descendants().filter_map(|inner| scope.relation_of(column_name(inner)?));
        relations.next().filter(|&first| relations.all(|other| other == first))
    };
    match (only_relation(left)?, only_relation(right)?) {
        (a, b) if a < joined && b == joined => Some([Expr::clone(left), Expr::clone(right)]),
        (a, b) if b < joined && a == joined => Some([Expr::clone(right), Expr::clone(left)]),
        _ => None,
    }
}
