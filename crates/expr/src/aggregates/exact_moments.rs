//! The sums behind a table's statistics. They are exact, so an outlier that is taken back leaves no trace.

use freshet_types::{Arena, ArenaVec, Value};

use super::corrupt;
use super::exact_sum::ExactSum;
use super::statistics::Moments;
use crate::error::Eval;

/// Stored as an array of the count and the sums, or as NULL with no rows.
pub(super) struct ExactMoments<'a> {
    count: i64,
    /// Of x and x², and with a second variable also of y, y² and xy.
    sums: ArenaVec<'a, ExactSum<'a>>,
}

impl<'a> ExactMoments<'a> {
    pub fn read(state: Value, variables: usize, arena: &'a Arena) -> Eval<ExactMoments<'a>> {
        let width = if variables == 1 { 2 } else { 5 };
        let mut sums = ArenaVec::with_capacity_in(width, arena);
        if let Value::Array([Value::BigInt(count), stored @ ..]) = state {
            stored.iter().try_for_each(|&sum| ExactSum::read(sum, arena).map(|sum| sums.push(sum)))?;
            return if sums.len() == width { Ok(ExactMoments { count: *count, sums }) } else { Err(corrupt()) };
        }
        // Release 0.1.0 stored these for a table too.
        let Moments { count, sum_x, sum_y, xx, yy, xy } = Moments::read(state)?;
        let (x, y) = (sum_x / count.max(1.0), sum_y / count.max(1.0));
        for (comoment, a, b) in
            [(0.0, x, 1.0), (xx, x, x), (0.0, y, 1.0), (yy, y, y), (xy, x, y)].into_iter().take(width)
        {
            let mut sum = ExactSum::read(Value::Double(if a.is_finite() { comoment } else { a }), arena)?;
            let mut of_means = ExactSum::new(arena);
            of_means.add_product(a, b, 1);
            of_means.parts().for_each(|part| sum.add_product(part, count, 1));
            sums.push(sum);
        }
        Ok(ExactMoments { count: count as i64, sums })
    }

    pub fn write(&self) -> Value<'a> {
        if self.count <= 0 {
            return Value::Null;
        }
        let mut values = ArenaVec::with_capacity_in(1 + self.sums.len(), self.sums.bump());
        values.push(Value::BigInt(self.count));
        values.extend(self.sums.iter().map(ExactSum::write));
        Value::Array(values.into_bump_slice())
    }

    /// A `weight` of -1 takes the row back.
    pub fn add(&mut self, arguments: &[Value], weight: i64) {
        match (arguments, &mut self.sums[..]) {
            (&[Value::Double(x)], [sum_x, xx]) => {
                sum_x.add(x, weight);
                xx.add_product(x, x, weight);
            }
            (&[Value::Double(x), Value::Double(y)], [sum_x, xx, sum_y, yy, xy]) => {
                sum_x.add(x, weight);
                sum_y.add(y, weight);
                [(xx, x, x), (yy, y, y), (xy, x, y)].into_iter().for_each(|(sum, a, b)| sum.add_product(a, b, weight));
            }
            _ => return,
        }
        self.count += weight;
    }

    /// With the count and the comoments only, which is all that a result needs.
    pub fn rounded(&self) -> Moments {
        // Squares too small for a double are not exact, and must not leave a spread below zero.
        let spread = |sum, squares| self.comoment(sum, sum, squares).clamp(0.0, f64::INFINITY);
        let moments = Moments { count: self.count as f64, ..Moments::default() };
        match &self.sums[..] {
            [x, xx] => Moments { xx: spread(x, xx), ..moments },
            [x, xx, y, yy, xy] => {
                Moments { xx: spread(x, xx), yy: spread(y, yy), xy: self.comoment(x, y, xy), ..moments }
            }
            _ => moments,
        }
    }

    /// The sum of the products of two variables' deviations from their means. It is infinite if a product is.
    fn comoment(&self, a: &ExactSum, b: &ExactSum, products: &ExactSum) -> f64 {
        if a.has_specials() || b.has_specials() {
            return f64::NAN;
        }
        let (mut scaled, count) = (ExactSum::new(self.sums.bump()), self.count as f64);
        products.parts().for_each(|part| scaled.add_product(part, count, 1));
        a.parts().for_each(|a| b.parts().for_each(|b| scaled.add_product(a, b, -1)));
        scaled.divided_by(count).filter(|_| !scaled.has_specials() && !products.has_specials()).unwrap_or(f64::INFINITY)
    }
}
