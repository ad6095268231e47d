//! Pull queries: a `SELECT` with no `EMIT`, answered from what is there now.

use std::sync::Arc;

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Query, Result};
use freshet_types::{Field, OwnedValue};

use crate::query_plan::column_name;
use crate::{Kind, Operation, PersistentQuery, Planner, QueryPlan, Start};

/// More keys than this are found faster by a scan.
const MAX_KEY_LOOKUPS: usize = 100_000;

pub struct PullPlan {
    /// Reads the source, filters, projects and delivers.
    pub plan: QueryPlan,
    /// The query whose state holds the table. `None` for a stream, whose topic is read to its present end.
    pub holder: Option<Arc<PersistentQuery>>,
    /// The only keys that can match. `None` asks for a scan.
    pub keys: Option<Vec<Vec<OwnedValue>>>,
}

/// For each key column, the value that one branch of a condition requires.
type PartialKey = Vec<Option<OwnedValue>>;

impl Planner<'_> {
    pub fn pull(&self, query: &Query) -> Result<PullPlan> {
        let clauses = [
            ("JOIN", !query.joins.is_empty()),
            ("WINDOW", query.window.is_some()),
            ("GROUP BY", !query.group_by.is_empty()),
            ("PARTITION BY", !query.partition_by.is_empty()),
            ("HAVING", query.having.is_some()),
        ];
        if let Some((clause, _)) = clauses.into_iter().find(|&(_, present)| present) {
            let error = Error::at(query.span, format!("a pull query cannot have a {clause} clause"));
            return Err(error.hint("add EMIT CHANGES to make it a push query"));
        }
        let source = self.catalog.source(&query.from.name)?;
        let holder = self.catalog.creator_of(&source.name).filter(|_| source.kind == Kind::Table).cloned();
        if source.kind == Kind::Table && holder.is_none() {
            let name = &source.name;
            let error = Error::at(query.from.name.span, format!("no query keeps the rows of the table {name}"));
            return Err(
                error.hint(format!("pull from this one: CREATE TABLE QUERYABLE_{name} AS SELECT * FROM {name};"))
            );
        }
        let plan = self.pull_select(query, Start::Earliest)?;
        let condition = plan.steps.iter().find_map(|step| match &step.operation {
            Operation::Filter { condition } => Some(condition),
            _ => None,
        });
        let keys = condition.and_then(|condition| self.complete_keys(condition, &source.key_fields()));
        Ok(PullPlan { plan, holder, keys })
    }

    fn complete_keys(&self, condition: &Expr, key: &[Field]) -> Option<Vec<Vec<OwnedValue>>> {
        self.required_keys(condition, key).into_iter().map(|partial| partial.into_iter().collect()).collect()
    }

    /// Every matching row has one of these keys. The condition is still applied to each row that is found.
    fn required_keys(&self, condition: &Expr, key: &[Field]) -> Vec<PartialKey> {
        let any_key = || vec![None; key.len()];
        let equals = |column: &Expr, value: &Expr| {
            let position = key.iter().position(|field| column_name(column) == Some(&field.name))?;
            let mut partial = any_key();
            partial[position] = Some(self.constant(value, &key[position].ty).ok()?);
            Some(partial)
        };
        match &condition.kind {
            ExprKind::Compare { op: CompareOp::Eq, left, right } => {
                vec![equals(left, right).or_else(|| equals(right, left)).unwrap_or_else(any_key)]
            }
            ExprKind::In { operand, list, negated: false } => {
                list.iter().map(|value| equals(operand, value).unwrap_or_else(any_key)).collect()
            }
            ExprKind::Or(branches) => branches.iter().flat_map(|branch| self.required_keys(branch, key)).collect(),
            ExprKind::And(terms) => terms.iter().fold(vec![any_key()], |so_far, term| {
                let more = self.required_keys(term, key);
                if so_far.len() * more.len() > MAX_KEY_LOOKUPS {
                    return so_far;
                }
                let both =
                    |a: &PartialKey, b: &PartialKey| a.iter().zip(b).map(|(a, b)| a.clone().or(b.clone())).collect();
                so_far.iter().flat_map(|a| more.iter().map(move |b| both(a, b))).collect()
            }),
            _ => vec![any_key()],
        }
    }
}
