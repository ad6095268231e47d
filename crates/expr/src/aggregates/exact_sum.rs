//! A sum of doubles with no rounding on the way, so that a value can be taken back.

use freshet_types::{Arena, ArenaVec, Value};

use super::corrupt;
use crate::error::Eval;

/// Values from this size on are summed apart, divided by [`SCALE`], so that no part ever overflows.
const HUGE: f64 = 1e280;
/// A power of two, so dividing by it is exact.
const SCALE: f64 = (1u128 << 120) as f64;
const SPECIALS: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

/// Stored as a double when it is one; as an array of `ordinary` when that is all; and otherwise as a struct.
pub(super) struct ExactSum<'a> {
    ordinary: Parts<'a>,
    huge: Parts<'a>,
    /// How often each of [`SPECIALS`] is in it.
    specials: [i64; 3],
}

/// Doubles that add up to the sum, smallest first, with no bit in common: Shewchuk's expansion.
struct Parts<'a>(ArenaVec<'a, f64>);

/// The rounded sum, and what the rounding has left out.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl<'a> Parts<'a> {
    fn read(stored: &[Value], arena: &'a Arena) -> Eval<Parts<'a>> {
        let mut parts = ArenaVec::with_capacity_in(stored.len() + 1, arena);
        for part in stored {
            parts.push(if let Value::Double(part) = part { *part } else { return Err(corrupt()) });
        }
        Ok(Parts(parts))
    }

    fn write(&self) -> Value<'a> {
        Value::Array(self.0.bump().alloc_slice_fill_iter(self.0.iter().map(|&part| Value::Double(part))))
    }

    fn add(&mut self, mut carry: f64) {
        self.0.retain_mut(|part| {
            (carry, *part) = two_sum(carry, *part);
            *part != 0.0
        });
        if carry != 0.0 {
            self.0.push(carry);
        }
    }

    /// The nearest double.
    fn rounded(&self) -> f64 {
        let (mut parts, mut sum) = (self.0.iter().rev(), 0.0);
        while let Some(&part) = parts.next() {
            let left_out;
            (sum, left_out) = two_sum(sum, part);
            if left_out != 0.0 {
                // What looked like a tie is none, if the next part leans the same way.
                let leans = parts.next().is_some_and(|next| next.signum() == left_out.signum());
                let (other, inexact) = two_sum(sum, 2.0 * left_out);
                return if leans && inexact == 0.0 { other } else { sum };
            }
        }
        sum
    }
}

impl<'a> ExactSum<'a> {
    pub fn new(arena: &'a Arena) -> ExactSum<'a> {
        ExactSum { ordinary: Parts(ArenaVec::new_in(arena)), huge: Parts(ArenaVec::new_in(arena)), specials: [0; 3] }
    }

    pub fn read(state: Value, arena: &'a Arena) -> Eval<ExactSum<'a>> {
        let mut sum = ExactSum::new(arena);
        match state {
            Value::Double(value) if value.is_finite() => sum.add(value, 1),
            // Release 0.1.0 kept nothing of a sum that was not finite, so no row can take that back.
            Value::Double(value) => sum.add(value, i32::MAX.into()),
            Value::Array(parts) => sum.ordinary = Parts::read(parts, arena)?,
            Value::Struct(
                &[Value::Array(ordinary), Value::Array(huge), Value::BigInt(a), Value::BigInt(b), Value::BigInt(c)],
            ) => {
                sum = ExactSum {
                    ordinary: Parts::read(ordinary, arena)?,
                    huge: Parts::read(huge, arena)?,
                    specials: [a, b, c],
                };
            }
            _ => return Err(corrupt()),
        }
        Ok(sum)
    }

    pub fn write(&self) -> Value<'a> {
        if !self.huge.0.is_empty() || self.has_specials() {
            let [a, b, c] = self.specials.map(Value::BigInt);
            return Value::Struct(self.huge.0.bump().alloc([self.ordinary.write(), self.huge.write(), a, b, c]));
        }
        match self.ordinary.0[..] {
            [] => Value::Double(0.0),
            [only] => Value::Double(only),
            _ => self.ordinary.write(),
        }
    }

    /// A `weight` of 1 adds the value, and -1 takes it back.
    pub fn add(&mut self, value: f64, weight: i64) {
        if value.abs() < HUGE {
            self.ordinary.add(value * weight as f64);
        } else if value.is_finite() {
            self.huge.add(value / SCALE * weight as f64);
        } else {
            self.specials[SPECIALS.iter().position(|&special| special == value).unwrap_or(0)] += weight;
        }
    }

    /// Adds `a × b` with no rounding. A product that overflows counts as an infinity.
    pub fn add_product(&mut self, a: f64, b: f64, weight: i64) {
        let product = a * b;
        self.add(product, weight);
        if product.is_finite() {
            self.add(a.mul_add(b, -product), weight);
        }
    }

    pub fn merge(&mut self, other: &ExactSum) {
        other.ordinary.0.iter().for_each(|&part| self.ordinary.add(part));
        other.huge.0.iter().for_each(|&part| self.huge.add(part));
        self.specials = [0, 1, 2].map(|kind| self.specials[kind] + other.specials[kind]);
    }

    pub fn has_specials(&self) -> bool {
        self.specials != [0; 3]
    }

    /// Doubles that add up to its finite part.
    pub fn parts(&self) -> impl Iterator<Item = f64> {
        self.ordinary.0.iter().copied().chain(self.huge.0.iter().map(|part| part * SCALE))
    }

    /// `None` when the quotient is too large for a double.
    pub fn divided_by(&self, divisor: f64) -> Option<f64> {
        if self.has_specials() {
            return Some(
                SPECIALS.iter().zip(self.specials).filter(|(_, count)| *count != 0).map(|(value, _)| value).sum(),
            );
        }
        if self.huge.0.is_empty() {
            return Some(self.ordinary.rounded() / divisor);
        }
        let mut scaled = Parts(self.huge.0.clone());
        self.ordinary.0.iter().for_each(|part| scaled.add(part / SCALE));
        Some(scaled.rounded() / divisor * SCALE).filter(|quotient| quotient.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use bigdecimal::BigDecimal;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_sum_is_the_nearest_double_to_that_of_big_decimals() {
        for seed in 0..300 {
            let (mut rng, arena) = (StdRng::seed_from_u64(seed), Arena::new());
            let (mut state, mut expected) = (Value::Double(0.0), BigDecimal::from(0));
            let exponents = [-60..60, -2..2, 900..1000][seed as usize % 3].clone();
            for _ in 0..20 {
                let value = f64::from(rng.random::<i32>() >> rng.random_range(0..31))
                    * 2f64.powi(rng.random_range(exponents.clone()) - 8);
                let mut sum = ExactSum::read(state, &arena).unwrap();
                sum.add(value, 1);
                expected += BigDecimal::try_from(value).unwrap();
                assert_eq!(sum.divided_by(1.0), expected.to_string().parse().ok(), "seed {seed}");
                state = sum.write();
            }
        }
    }
}
