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

/// Sums of products of deviations from the means. Sums of plain squares would lose a small spread of large values.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    /// A weight of -1 takes the row back. With one argument, `y` is `x`.
    fn of_row(arguments: &[Value], weight: f64) -> Moments {
        match (arguments.first(), arguments.last()) {
            (Some(&Value::Double(mean_x)), Some(&Value::Double(mean_y))) => {
                Moments { count: weight, mean_x, mean_y, ..Moments::default() }
            }
            _ => Moments::default(),
        }
    }

    /// Chan's formula for joining two samples.
    fn join(self, other: Moments) -> Moments {
        let count = self.count + other.count;
        if count <= 0.0 {
            return Moments::default();
        }
        let (dx, dy) = (other.mean_x - self.mean_x, other.mean_y - self.mean_y);
        let share = other.count / count;
        // What rounding leaves behind must not pass for the spread of a single row.
        let spread =
            |a: f64, b: f64, product: f64| if count < 2.0 { 0.0 } else { a + b + product * self.count * share };
        Moments {
            count,
            mean_x: self.mean_x + dx * share,
            mean_y: self.mean_y + dy * share,
            xx: spread(self.xx, other.xx, dx * dx).clamp(0.0, f64::INFINITY),
            yy: spread(self.yy, other.yy, dy * dy).clamp(0.0, f64::INFINITY),
            xy: spread(self.xy, other.xy, dx * dy),
        }
    }

    fn variance(self) -> f64 {
        if self.count < 2.0 { 0.0 } else { self.xx / (self.count - 1.0) }
    }

    fn read(state: Value) -> Eval<Moments> {
        use Value::Double as D;
        match state {
            Value::Null => Ok(Moments::default()),
            Value::Struct(&[D(count), D(mean_x), D(mean_y), D(xx), D(yy), D(xy)]) => {
                Ok(Moments { count, mean_x, mean_y, xx, yy, xy })
            }
            _ => Err(corrupt()),
        }
    }

    fn write(self, arena: &Arena) -> Value<'_> {
        Value::Struct(arena.alloc([self.count, self.mean_x, self.mean_y, self.xx, self.yy, self.xy].map(Value::Double)))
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
