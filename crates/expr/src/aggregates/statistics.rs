//! Spread and correlation.

use freshet_types::{Arena, Value};

use super::{Accumulator, Input, corrupt};
use crate::error::Eval;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("STDDEV_SAMPLE")
            .describe("The sample standard deviation of the values that are not NULL, or 0 for fewer than two.")
            .example_over("2, 5, 8", "STDDEV_SAMPLE(x)", "3")
            .accumulator("value DOUBLE -> DOUBLE", |_| Ok(Box::new(Statistic(|moments| moments.variance().sqrt()))))
            .retracts(),
        aggregate("STDDEV_SAMP")
            .describe("Despite its name, the sample variance, as in ksqlDB: the square of `STDDEV_SAMPLE`.")
            .example_over("2, 5, 8", "STDDEV_SAMP(x)", "9")
            .accumulator("value DOUBLE -> DOUBLE", |_| Ok(Box::new(Statistic(Moments::variance))))
            .retracts(),
        aggregate("CORRELATION")
            .describe("Pearson's correlation over the rows where neither is NULL. NaN if either does not vary.")
            .example_over("2, 5, 8", "CORRELATION(x, 1 - x)", "-1")
            .accumulator("x DOUBLE, y DOUBLE -> DOUBLE", |_| {
                Ok(Box::new(Statistic(|moments| moments.xy / (moments.xx * moments.yy).sqrt())))
            })
            .retracts(),
    ]
}

/// `xx`, `yy` and `xy` sum products of deviations from the means: plain squares would lose a small spread.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    sum_x: f64,
    sum_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    /// A weight of -1 takes the row back. With one argument, `y` is `x`.
    fn of_row(arguments: &[Value], weight: f64) -> Moments {
        match (arguments.first(), arguments.last()) {
            (Some(Value::Double(x)), Some(Value::Double(y))) => {
                Moments { count: weight, sum_x: x * weight, sum_y: y * weight, ..Moments::default() }
            }
            _ => Moments::default(),
        }
    }

    /// Youngs and Cramer's update, for two samples of any size.
    fn join(self, other: Moments) -> Moments {
        let (count, sum_x, sum_y) = (self.count + other.count, self.sum_x + other.sum_x, self.sum_y + other.sum_y);
        // What rounding leaves behind must not pass for the spread of a single row.
        match count {
            ..=0.0 => return Moments::default(),
            ..=1.0 => return Moments { count, sum_x, sum_y, ..Moments::default() },
            _ if self.count == 0.0 => return other,
            _ if other.count == 0.0 => return self,
            _ => {}
        }
        let (dx, dy) = (other.sum_x * count - sum_x * other.count, other.sum_y * count - sum_y * other.count);
        let weight = self.count * other.count * count;
        Moments {
            count,
            sum_x,
            sum_y,
            xx: (self.xx + other.xx + dx * dx / weight).clamp(0.0, f64::INFINITY),
            yy: (self.yy + other.yy + dy * dy / weight).clamp(0.0, f64::INFINITY),
            xy: self.xy + other.xy + dx * dy / weight,
        }
    }

    fn variance(self) -> f64 {
        if self.count < 2.0 { 0.0 } else { self.xx / (self.count - 1.0) }
    }

    fn read(state: Value) -> Eval<Moments> {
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

/// The state is a struct of the [`Moments`], or NULL before the first row.
struct Statistic(fn(Moments) -> f64);

impl Accumulator for Statistic {
    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(Moments::read(state)?.join(Moments::of_row(input.arguments, 1.0)).write(arena))
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(Moments::read(state)?.join(Moments::of_row(arguments, -1.0)).write(arena))
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        Ok(Moments::read(a)?.join(Moments::read(b)?).write(arena))
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        Moments::read(state).map(self.0).map(Value::Double)
    }
}
