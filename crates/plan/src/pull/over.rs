//! `OVER` in a compound pull: the rows are sorted, and then take the same steps as a stream's running values.
//!
//! Those see only the rows so far. A value that also covers later rows is the running value of the last of them, which
//! is handed back to the others on a second pass, in reverse.

use freshet_sql::{ArithmeticOp, CompareOp, Error, Expr, ExprKind, Literal, Result, SortKey};
use freshet_types::SqlType;

use super::names::Rows;
use super::{Builder, rewrite};
use crate::select::{running, type_of};
use crate::{Frame, Operation, StepId};

impl Builder<'_> {
    /// Adds a column for each `OVER` in `expr`, and rewrites it to read those.
    pub(super) fn compute_overs(&mut self, rows: &mut Rows, expr: &mut Expr) -> Result<()> {
        rewrite(expr, &mut |part| match part.kind {
            ExprKind::Over { .. } if rows.names.depth > 0 => {
                Err(Error::at(part.span, "a correlated subquery cannot use OVER"))
            }
            ExprKind::Over { .. } => self.over(&mut rows.step, part).map(Some),
            _ => Ok(None),
        })
    }

    fn over(&mut self, step: &mut StepId, over: &Expr) -> Result<Expr> {
        use freshet_sql::Frame as Written;
        let ExprKind::Over { name, args, partition_by, order_by, frame } = &over.kind else {
            unreachable!("only OVER is passed")
        };
        let order = Vec::from_iter(order_by.iter().flat_map(SortKey::with_nulls_last));
        // With the partition first, each partition's state is used once and then left alone.
        *step = self.sort(
            *step,
            partition_by
                .iter()
                .map(|expr| (expr.clone(), false))
                .filter(|_| !order.is_empty())
                .chain(order.clone())
                .collect(),
            None,
        )?;
        let ties = Vec::from_iter(partition_by.iter().chain(order_by.iter().map(|key| &key.expr)).cloned());
        let count = || Expr::call("COUNT", Vec::new());
        match (name.name.as_str(), &args[..]) {
            ("ROW_NUMBER", []) => return self.running(step, partition_by, count(), None),
            ("RANK", []) => {
                let number = self.running(step, partition_by, count(), None)?;
                return self.running(step, &ties, Expr::call("MIN", vec![number]), None);
            }
            ("DENSE_RANK", []) => {
                let is_first = Expr::compare(
                    CompareOp::Eq,
                    self.running(step, &ties, count(), None)?,
                    Expr::literal(Literal::Int(1)),
                );
                return self.running(
                    step,
                    partition_by,
                    Expr::call("COUNT", vec![Expr::new(ExprKind::Filtered(Box::new(is_first)))]),
                    None,
                );
            }
            ("LAG" | "LEAD", _) => {
                if name.name == "LEAD" {
                    self.reverse(step)?;
                }
                return self.running(step, partition_by, running::lag(args, over.span)?, None);
            }
            _ => {}
        }
        let (rolling, last_of) = match frame.unwrap_or(Written::EarlierValues) {
            Written::Rows(count) => (Some(Frame::Rows(count)), None),
            Written::EarlierRows => (None, None),
            Written::EarlierValues => (None, Some(&ties)),
            Written::Whole => (None, Some(partition_by)),
            range @ (Written::Time(_) | Written::Values(_)) => {
                (Some(self.range(*step, order_by, range, over)?), Some(&ties))
            }
        };
        let value = self.running(step, partition_by, running::aggregate_of(name, args, over.span), rolling)?;
        let Some(last_of) = last_of else { return Ok(value) };
        self.reverse(step)?;
        self.running(
            step,
            last_of,
            Expr::call("EARLIEST_BY_OFFSET", vec![value, Expr::literal(Literal::Boolean(false))]),
            None,
        )
    }

    /// A position rises with the order of the rows. Nulls are far from all values.
    fn range(&self, input: StepId, order_by: &[SortKey], frame: freshet_sql::Frame, over: &Expr) -> Result<Frame> {
        use freshet_sql::Frame::{Time, Values};
        let [SortKey { expr, descending, nulls_first }] = order_by else {
            return Err(Error::at(over.span, "a RANGE with a distance needs an ORDER BY of one expression"));
        };
        let millis = |time| Expr::call("UNIX_TIMESTAMP", vec![time]);
        let (position, length) = match (type_of(expr, self.columns(input))?, frame) {
            (SqlType::Int | SqlType::BigInt, Values(length)) => {
                (expr.clone().cast(&SqlType::BigInt), length.try_into().unwrap_or(i64::MAX))
            }
            (SqlType::BigInt, Time(length)) => (expr.clone(), length.0),
            (SqlType::Date | SqlType::Timestamp, Time(length)) => {
                (millis(expr.clone().cast(&SqlType::Timestamp)), length.0)
            }
            (SqlType::Date | SqlType::Timestamp, Values(0)) => (millis(expr.clone().cast(&SqlType::Timestamp)), 0),
            (ty, _) => {
                return Err(Error::at(expr.span, format!("this RANGE cannot measure {ty}"))
                    .hint("a number measures whole numbers, and an INTERVAL times"));
            }
        };
        // Unlike a minus sign, this has a result for every BIGINT.
        let mirrored = |position| {
            Expr::new(ExprKind::Arithmetic {
                op: ArithmeticOp::Subtract,
                left: Box::new(Expr::literal(Literal::Int(-1))),
                right: Box::new(position),
            })
        };
        let of_null = Expr::literal(Literal::BigInt(if *nulls_first { i64::MIN } else { i64::MAX }));
        Ok(Frame::Range {
            position: Expr::call("COALESCE", vec![if *descending { mirrored(position) } else { position }, of_null]),
            length,
        })
    }

    fn reverse(&mut self, step: &mut StepId) -> Result<()> {
        let number = self.running(step, &[], Expr::call("COUNT", Vec::new()), None)?;
        self.sort(*step, vec![(number, true)], None).map(|sorted| *step = sorted)
    }

    /// Adds a column with the running value of `call`.
    fn running(&mut self, step: &mut StepId, partition_by: &[Expr], call: Expr, frame: Option<Frame>) -> Result<Expr> {
        partition_by.iter().try_for_each(|expr| type_of(expr, self.columns(*step)).map(drop))?;
        let ty = running::lagged(&call)
            .map_or_else(|| self.type_of_aggregate(&call, *step), |value| type_of(value, self.columns(*step)))?;
        let (field, limits) = (self.new_column("OVER", ty), self.planner.defaults.collect_limits);
        let (column, running) = (
            Expr::column(&field.name),
            Operation::Running { partition_by: partition_by.to_vec(), calls: vec![call], limits, frame, ttl: None },
        );
        *step = self.plan.then(*step, running, |shape| shape.columns.push(field));
        Ok(column)
    }
}
