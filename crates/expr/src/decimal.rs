//! Decimal arithmetic: in 128 bits where the numbers fit, and in big integers where they do not.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, Zero};
use freshet_sql::ArithmeticOp;
use freshet_types::{Arena, Decimal, SqlType};

use crate::error::{Eval, EvalError};

/// Bounds the cost of one operation, whatever a record's text or a chain of products asks for.
pub(crate) const MAX_DIGITS: u32 = 100_000;

/// The precision and scale of a decimal type.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub precision: u32,
    pub scale: u32,
}

impl Shape {
    /// The decimal type that holds every value of an exact numeric type.
    pub fn of(ty: &SqlType) -> Option<Shape> {
        match *ty {
            SqlType::Int => Some(Shape { precision: 10, scale: 0 }),
            SqlType::BigInt => Some(Shape { precision: 19, scale: 0 }),
            SqlType::Decimal { precision, scale } => Some(Shape { precision, scale }),
            _ => None,
        }
    }

    pub fn of_value(number: Decimal) -> Shape {
        Shape { precision: (number.digits() as u32).max(number.scale() + 1), scale: number.scale() }
    }

    pub fn whole_digits(self) -> u32 {
        self.precision.saturating_sub(self.scale)
    }

    pub fn widen(self, other: Shape) -> Shape {
        let scale = self.scale.max(other.scale);
        Shape { precision: self.whole_digits().max(other.whole_digits()) + scale, scale }
    }

    pub fn of_result(op: ArithmeticOp, left: Shape, right: Shape) -> Shape {
        let wide = left.widen(right);
        match op {
            ArithmeticOp::Add | ArithmeticOp::Subtract => Shape { precision: wide.precision + 1, ..wide },
            ArithmeticOp::Multiply => {
                Shape { precision: left.precision + right.precision + 1, scale: left.scale + right.scale }
            }
            ArithmeticOp::Divide => {
                let scale = (left.scale + right.precision + 1).max(6);
                Shape { precision: left.whole_digits() + right.scale + scale, scale }
            }
            ArithmeticOp::Modulo => {
                Shape { precision: left.whole_digits().min(right.whole_digits()) + wide.scale, ..wide }
            }
        }
    }

    pub fn ty(self) -> SqlType {
        SqlType::Decimal { precision: self.precision, scale: self.scale }
    }

    /// Rounds half up to this scale, and fails if the result has too many digits.
    pub fn fit<'a>(self, number: Decimal<'a>, arena: &'a Arena) -> Eval<Decimal<'a>> {
        let rounded = round(number, self.scale.into(), self.scale, Rounding::HalfAwayFromZero, arena);
        if rounded.digits() > self.precision.into() {
            return Err(EvalError::invalid(&number.to_string(), format_args!("within the range of {}", self.ty())));
        }
        Ok(rounded)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    HalfAwayFromZero,
    /// Ties go towards positive infinity, as in Java's `Math.round`.
    HalfCeiling,
    TowardsZero,
    Floor,
    Ceiling,
}

impl Rounding {
    /// What to add to a quotient that was cut towards zero and left a remainder, given how that compares with a half.
    fn step(self, negative: bool, remainder: Ordering) -> i8 {
        let away = match self {
            Rounding::HalfAwayFromZero => remainder.is_ge(),
            Rounding::HalfCeiling => remainder.is_gt() || (remainder.is_eq() && !negative),
            Rounding::TowardsZero => false,
            Rounding::Floor => negative,
            Rounding::Ceiling => !negative,
        };
        if negative { -i8::from(away) } else { i8::from(away) }
    }

    fn divide(self, dividend: i128, divisor: i128) -> Option<i128> {
        let (quotient, remainder) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?);
        let half = (remainder.unsigned_abs() * 2).cmp(&divisor.unsigned_abs());
        Some(if remainder == 0 {
            quotient
        } else {
            quotient + i128::from(self.step((dividend < 0) != (divisor < 0), half))
        })
    }

    fn divide_big(self, dividend: &BigInt, divisor: &BigInt) -> BigInt {
        let (quotient, remainder) = (dividend / divisor, dividend % divisor);
        let half = (remainder.magnitude() * 2u8).cmp(divisor.magnitude());
        let negative = dividend.is_negative() != divisor.is_negative();
        if remainder.is_zero() { quotient } else { quotient + self.step(negative, half) }
    }
}

fn power(exponent: u32) -> Option<i128> {
    10i128.checked_pow(exponent)
}

fn big_power(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

/// The unscaled value at a scale no smaller than its own.
fn at_scale(number: Decimal, scale: u32) -> Option<i128> {
    i128::from(number.small()?).checked_mul(power(scale - number.scale())?)
}

fn big_at_scale(number: Decimal, scale: u32) -> BigInt {
    number.unscaled() * big_power(scale - number.scale())
}

/// Keeps `places` digits after the point, or zeroes digits before it when negative. The result has `scale`, which is
/// no less than the places that are kept.
pub(crate) fn round<'a>(number: Decimal<'a>, places: i64, scale: u32, mode: Rounding, arena: &'a Arena) -> Decimal<'a> {
    let own = i64::from(number.scale());
    if places >= own && scale == number.scale() {
        return number;
    }
    // Once every digit is dropped, dropping more changes nothing.
    let places = places.clamp((own - number.digits() as i64 - 1).min(0), own);
    let (dropped, appended) = ((own - places) as u32, (i64::from(scale) - places) as u32);
    let small = || mode.divide(number.small()?.into(), power(dropped)?)?.checked_mul(power(appended)?);
    match small() {
        Some(unscaled) => Decimal::from_i128(unscaled, scale, arena),
        None => {
            let unscaled = mode.divide_big(&number.unscaled(), &big_power(dropped)) * big_power(appended);
            Decimal::from_unscaled(&unscaled, scale, arena)
        }
    }
}

/// `quotient_scale` is used only by division, which rounds half up. The other results are exact.
pub(crate) fn apply<'a>(
    op: ArithmeticOp,
    a: Decimal,
    b: Decimal,
    quotient_scale: u32,
    arena: &'a Arena,
) -> Eval<Decimal<'a>> {
    if matches!(op, ArithmeticOp::Divide | ArithmeticOp::Modulo) && b.small() == Some(0) {
        return Err(EvalError::new("division by zero"));
    }
    let scale = match op {
        ArithmeticOp::Multiply => a.scale() + b.scale(),
        ArithmeticOp::Divide => quotient_scale.max(a.scale()),
        _ => a.scale().max(b.scale()),
    };
    Ok(match apply_small(op, a, b, scale) {
        Some(unscaled) => Decimal::from_i128(unscaled, scale, arena),
        None => Decimal::from_unscaled(&apply_big(op, a, b, scale), scale, arena),
    })
}

fn apply_small(op: ArithmeticOp, a: Decimal, b: Decimal, scale: u32) -> Option<i128> {
    match op {
        ArithmeticOp::Add => at_scale(a, scale)?.checked_add(at_scale(b, scale)?),
        ArithmeticOp::Subtract => at_scale(a, scale)?.checked_sub(at_scale(b, scale)?),
        ArithmeticOp::Modulo => at_scale(a, scale)?.checked_rem(at_scale(b, scale)?),
        ArithmeticOp::Multiply => Some(i128::from(a.small()?) * i128::from(b.small()?)),
        ArithmeticOp::Divide => Rounding::HalfAwayFromZero.divide(at_scale(a, scale + b.scale())?, b.small()?.into()),
    }
}

fn apply_big(op: ArithmeticOp, a: Decimal, b: Decimal, scale: u32) -> BigInt {
    match op {
        ArithmeticOp::Add => big_at_scale(a, scale) + big_at_scale(b, scale),
        ArithmeticOp::Subtract => big_at_scale(a, scale) - big_at_scale(b, scale),
        ArithmeticOp::Modulo => big_at_scale(a, scale) % big_at_scale(b, scale),
        ArithmeticOp::Multiply => a.unscaled() * b.unscaled(),
        ArithmeticOp::Divide => {
            Rounding::HalfAwayFromZero.divide_big(&big_at_scale(a, scale + b.scale()), &b.unscaled())
        }
    }
}

pub(crate) fn negate<'a>(number: Decimal, arena: &'a Arena) -> Decimal<'a> {
    match number.small() {
        Some(unscaled) => Decimal::from_i128(-i128::from(unscaled), number.scale(), arena),
        None => Decimal::from_unscaled(&-number.unscaled(), number.scale(), arena),
    }
}

/// Plain or exponent notation.
pub(crate) fn parse<'a>(text: &str, arena: &'a Arena) -> Option<Decimal<'a>> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (digits, length) = (|| whole.bytes().chain(fraction.bytes()), whole.len() + fraction.len());
    let exponent: i32 = exponent.parse().ok()?;
    let too_long = length + exponent.unsigned_abs() as usize > MAX_DIGITS as usize;
    if length == 0 || too_long || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    if length <= 18 && exponent == 0 {
        let magnitude = digits().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        return Some(Decimal::new(if text.starts_with('-') { -magnitude } else { magnitude }, fraction.len() as u32));
    }
    let magnitude = BigInt::parse_bytes(&digits().collect::<Vec<_>>(), 10)?;
    let unscaled = if text.starts_with('-') { -magnitude } else { magnitude };
    Some(Decimal::from_big(&BigDecimal::new(unscaled, fraction.len() as i64 - i64::from(exponent)), arena))
}

/// The shortest decimal that reads back as this double. Of two as near, it is the even one.
pub(crate) fn from_double(number: f64, arena: &Arena) -> Eval<Decimal<'_>> {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(number);
    parse(text.strip_suffix(".0").unwrap_or(text), arena).ok_or_else(|| EvalError::invalid(text, "a finite number"))
}

pub(crate) fn to_double(number: Decimal) -> f64 {
    match number.small() {
        // Both operands are exact, so the quotient is correctly rounded.
        Some(unscaled) if unscaled.unsigned_abs() < 1 << 53 && number.scale() <= 22 => {
            unscaled as f64 / 10i128.pow(number.scale()) as f64
        }
        _ => number.to_string().parse().unwrap_or(f64::NAN),
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_fast_path_agrees_with_big_integers() {
        use ArithmeticOp::*;
        for seed in 0..5_000 {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut number =
                || Decimal::new(rng.random::<i64>() >> rng.random_range(0..63) | 1, rng.random_range(0..12));
            let (a, b) = (number(), number());
            for op in [Add, Subtract, Multiply, Divide, Modulo] {
                if let Some(small) = apply_small(op, a, b, 12) {
                    assert_eq!(BigInt::from(small), apply_big(op, a, b, 12), "seed {seed}: {a} {op} {b}");
                }
            }
            assert_eq!(to_double(a), a.to_string().parse::<f64>().unwrap(), "seed {seed}");
        }
    }
}
