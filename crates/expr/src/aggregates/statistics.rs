//! Spread and correlation.

use freshet_sql::Result;
use freshet_types::{Arena, SqlType, Value};

use super::exact_moments::ExactMoments;
use super::{Accumulator, Input, RunsOn, Setup, corrupt};
use crate::Rules;
use crate::error::{Eval, EvalError};
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("STDDEV_SAMP")
            .describe("The sample standard deviation of the values that are not NULL, or NULL for fewer than two.")
            .example_over("2, 5, 8", "STDDEV_SAMP(x)", "3")
            .accumulator("value DOUBLE -> DOUBLE", |setup| match setup.options.rules {
                // A query keeps the meaning that it was created with.
                Rules::Release0_1 => Statistic::VarianceOrZero.make(setup),
                _ => Statistic::Deviation.make(setup),
            })
            .retracts(),
        aggregate("STDDEV_SAMPLE")
            .describe("The same as `STDDEV_SAMP`, but 0 for one value, as in ksqlDB.")
            .example_over("2, 5, 8", "STDDEV_SAMPLE(x)", "3")
            .accumulator("value DOUBLE -> DOUBLE", |setup| Statistic::DeviationOfOneIsZero.make(setup))
            .retracts(),
        aggregate("VAR_SAMP")
            .describe("The sample variance of the values that are not NULL, or NULL for fewer than two.")
            .example_over("2, 5, 8", "VAR_SAMP(x)", "9")
            .accumulator("value DOUBLE -> DOUBLE", |setup| Statistic::Variance.make(setup))
            .retracts(),
        aggregate("CORRELATION")
            .describe(
                "Pearson's correlation over the rows where neither `x` nor `y` is NULL. NaN if `x` or `y` does not \
                 vary.",
            )
            .example_over("2, 5, 8", "CORRELATION(x, 1 - x)", "-1")
            .accumulator("x DOUBLE, y DOUBLE -> DOUBLE", |setup| Statistic::Correlation.make(setup))
            .retracts(),
    ]
}

/// `xx`, `yy` and `xy` sum products of deviations from the means: plain squares would lose a small spread.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    pub count: f64,
    pub sum_x: f64,
    pub sum_y: f64,
    pub xx: f64,
    pub yy: f64,
    pub xy: f64,
}

impl Moments {
    /// With one argument, `y` is `x`.
    fn of_row(arguments: &[Value]) -> Moments {
        match (arguments.first(), arguments.last()) {
            (Some(Value::Double(x)), Some(Value::Double(y))) => {
                Moments { count: 1.0, sum_x: *x, sum_y: *y, ..Moments::default() }
            }
            _ => Moments::default(),
        }
    }

    /// Youngs and Cramer's update, for two samples of any size.
    fn join(self, other: Moments) -> Moments {
        let (count, sum_x, sum_y) = (self.count + other.count, self.sum_x + other.sum_x, self.sum_y + other.sum_y);
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (dx, dy) = (other.sum_x * count - sum_x * other.count, other.sum_y * count - sum_y * other.count);
        let weight = self.count * other.count * count;
        Moments {
            count,
            sum_x,
            sum_y,
            xx: self.xx + other.xx + dx * dx / weight,
            yy: self.yy + other.yy + dy * dy / weight,
            xy: self.xy + other.xy + dx * dy / weight,
        }
    }

    pub fn read(state: Value) -> Eval<Moments> {
        use Value::Double as D;
        match state {
            Value::Null => Ok(Moments::default()),
            Value::Struct(&[D(count), D(sum_x), D(sum_y), D(xx), D(yy), D(xy)]) => {
                Ok(Moments { count, sum_x, sum_y, xx, yy, xy })
            }
            _ => Err(corrupt()),
        }
    }

    fn write(self, arena: &Arena) -> Value<'_> {
        Value::Struct(arena.alloc([self.count, self.sum_x, self.sum_y, self.xx, self.yy, self.xy].map(Value::Double)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Statistic {
    Deviation,
    DeviationOfOneIsZero,
    Variance,
    VarianceOrZero,
    Correlation,
}

impl Statistic {
    fn make(self, setup: &Setup) -> Result<Box<dyn Accumulator>> {
        Ok(if setup.options.runs_on == RunsOn::Table { Box::new(OfTable(self)) } else { Box::new(OfStream(self)) })
    }

    fn of(self, Moments { count, xx, yy, xy, .. }: Moments) -> Eval<Value<'static>> {
        Ok(Value::Double(match (self, count as i64) {
            (Statistic::Correlation, ..2) => f64::NAN,
            (Statistic::VarianceOrZero, ..2) | (Statistic::DeviationOfOneIsZero, 1) => 0.0,
            (_, ..2) => return Ok(Value::Null),
            _ if xx.is_infinite() || yy.is_infinite() => {
                return Err(EvalError::out_of_range("a square", SqlType::Double));
            }
            (Statistic::Correlation, _) if (xx * yy).is_normal() => xy / (xx * yy).sqrt(),
            (Statistic::Correlation, _) => xy / (xx.sqrt() * yy.sqrt()),
            (Statistic::Variance | Statistic::VarianceOrZero, _) => xx / (count - 1.0),
            (Statistic::Deviation | Statistic::DeviationOfOneIsZero, _) => (xx / (count - 1.0)).sqrt(),
        }))
    }
}

/// The state is a struct of the [`Moments`], or NULL before the first row.
struct OfStream(Statistic);

impl Accumulator for OfStream {
    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(Moments::read(state)?.join(Moments::of_row(input.arguments)).write(arena))
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(Moments::read(a)?.join(Moments::read(b)?).write(arena))
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        self.0.of(Moments::read(state)?)
    }
}

/// The state is [`ExactMoments`].
struct OfTable(Statistic);

impl OfTable {
    fn read<'a>(&self, state: Value, arena: &'a Arena) -> Eval<ExactMoments<'a>> {
        ExactMoments::read(state, if self.0 == Statistic::Correlation { 2 } else { 1 }, arena)
    }

    fn change<'a>(&self, state: Value, arguments: &[Value], weight: i64, arena: &'a Arena) -> Eval<Value<'a>> {
        let mut moments = self.read(state, arena)?;
        moments.add(arguments, weight);
        Ok(moments.write())
    }
}

impl Accumulator for OfTable {
    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.change(state, input.arguments, 1, arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        self.change(state, arguments, -1, arena)
    }

    fn merge<'a>(&self, _: Value<'a>, _: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Err(EvalError::new("a table's groups are never merged"))
    }

    fn result<'a>(&self, state: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.0.of(self.read(state, arena)?.rounded())
    }
}
