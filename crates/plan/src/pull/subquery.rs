//! Subqueries in the expressions of a compound pull.
//!
//! A subquery is run for each row, which it has as its first relation. Its other relations are stored once, by the
//! values that they are joined on, so a run costs a look-up and the rows that it finds.

use freshet_sql::{Error, Expr, ExprKind, Literal, Query, Result, SubqueryResult, UnaryOp};
use freshet_types::SqlType;

use super::names::Rows;
use super::select::Selected;
use super::{Builder, PullStep, With, rewrite};
use crate::{Operation, StepId};

impl Builder<'_> {
    /// Adds a column for each subquery in `expr`, and rewrites it to read those.
    pub(super) fn answer_subqueries(&mut self, rows: &mut Rows, expr: &mut Expr, with: With) -> Result<()> {
        rewrite(expr, &mut |part| match &mut part.kind {
            ExprKind::Subquery { taking, query } => self.answer(rows, query, *taking, None, with).map(Some),
            ExprKind::InSubquery { operand, query, negated } => {
                self.answer_subqueries(rows, operand, with)?;
                let is_in = self.answer(rows, query, SubqueryResult::Exists, Some(operand), with)?;
                Ok(Some(if *negated {
                    Expr::new(ExprKind::Unary { op: UnaryOp::Not, operand: Box::new(is_in) })
                } else {
                    is_in
                }))
            }
            _ => Ok(None),
        })
    }

    /// With an `operand`, only the rows that equal it count.
    fn answer(
        &mut self,
        rows: &mut Rows,
        query: &Query,
        mut taking: SubqueryResult,
        operand: Option<&Expr>,
        with: With,
    ) -> Result<Expr> {
        let (ask, needs_value) =
            (self.then(rows.step, PullStep::Ask), taking != SubqueryResult::Exists || operand.is_some());
        // One that can be planned by itself names no outer column, and is run only once.
        let (steps, inputs) = (self.plan.steps.len(), self.inputs.len());
        let (selected, is_correlated) = match self.query(query, with, None) {
            Ok(selected) => (selected, false),
            Err(_) => {
                self.plan.steps.truncate(steps);
                self.inputs.truncate(inputs);
                (self.query(query, with, Some(Rows { step: ask, names: rows.names.clone() }))?, true)
            }
        };
        let Selected { mut step, columns } = selected;
        if needs_value && columns.len() != 1 {
            return Err(Error::at(
                query.span,
                format!("this subquery must select one column, and selects {}", columns.len()),
            ));
        }
        // A correlated query has not kept the outer row, so the operand is looked for among all its values.
        let searched = operand.filter(|_| is_correlated);
        taking = searched.map_or(taking, |_| SubqueryResult::Array);
        if !is_correlated {
            step = if operand.is_some() { self.distinct(step) } else { self.enough_for(taking, step) };
            step = self.join_answers(ask, step, operand.cloned())?;
        }
        step = self.enough_for(taking, step);
        let field = &columns[0].field;
        let (value, ty) = match taking {
            SubqueryResult::Exists => (Expr::literal(Literal::Boolean(true)), SqlType::Boolean),
            SubqueryResult::Value => (Expr::column(&field.name), field.ty.clone()),
            SubqueryResult::Array => (Expr::column(&field.name), SqlType::array(field.ty.clone())),
        };
        let result = self.new_column("SUBQUERY", ty);
        let (answer, columns) = (Expr::column(&result.name), [self.columns(ask), &[result]].concat());
        rows.step = self.push(&[step], Operation::Pull(PullStep::Answer { taking, value }), columns);
        let Some(operand) = searched else { return Ok(answer) };
        let is_present = Expr::new(ExprKind::IsNull { operand: Box::new(operand.clone()), negated: true });
        Ok(Expr::new(ExprKind::And(vec![
            is_present,
            Expr { span: operand.span, ..Expr::call("ARRAY_CONTAINS", vec![answer, operand.clone()]) },
        ])))
    }

    fn enough_for(&mut self, taking: SubqueryResult, input: StepId) -> StepId {
        let limit = match taking {
            SubqueryResult::Exists => 1,
            // A second row is an error.
            SubqueryResult::Value => 2,
            SubqueryResult::Array => return input,
        };
        self.then(input, PullStep::Page { offset: 0, limit: Some(limit) })
    }
}
