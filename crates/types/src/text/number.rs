//! Numbers: with a sign, leading zeros, a point or an exponent. One that does not fit its type is refused.

use bigdecimal::num_bigint::BigInt;

use super::{Reason, trim};
use crate::{Arena, Decimal};

pub const OUT_OF_RANGE: Reason = "it is out of that type's range";

/// What becomes of digits after the last that a type keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum Excess {
    Refused,
    Dropped,
    /// A half goes away from zero.
    Rounded,
}

#[inline]
pub fn int(text: &str) -> Result<i32, Reason> {
    whole(text)?.try_into().map_err(|_| OUT_OF_RANGE)
}

/// `3.0` and `3e2` are whole numbers, and `3.5` is not.
#[inline]
pub fn whole(text: &str) -> Result<i64, Reason> {
    text.parse().or_else(|_| Digits::parse(trim(text)).ok_or_else(|| no_number(text))?.whole(Excess::Refused))
}

/// The whole part of a number.
pub fn truncated(text: &str) -> Result<i64, Reason> {
    text.parse().or_else(|_| Digits::parse(text).ok_or_else(|| no_number(text))?.whole(Excess::Dropped))
}

/// As [`whole`], but `None` if `text` is no number at all.
#[inline]
pub(super) fn count(text: &str) -> Option<Result<i64, Reason>> {
    text.parse().ok().map(Ok).or_else(|| Some(Digits::parse(trim(text))?.whole(Excess::Refused)))
}

/// Also `NaN`, `Infinity` and `inf`, in any letter case.
#[inline]
pub fn double(text: &str) -> Result<f64, Reason> {
    let number: f64 = text.parse().or_else(|_| trim(text).parse()).map_err(|_| no_number(text))?;
    if number.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) { Err(OUT_OF_RANGE) } else { Ok(number) }
}

pub fn decimal<'a>(
    text: &str,
    precision: u32,
    scale: u32,
    excess: Excess,
    arena: &'a Arena,
) -> Result<Decimal<'a>, Reason> {
    const TOO_LARGE: Reason = "it has too many digits before the point";
    let digits = Digits::parse(trim(text)).ok_or_else(|| no_number(text))?;
    let scaled = digits.at_scale(scale, excess).ok_or("it has too many digits after the point")?;
    if scaled.length() > precision.into() {
        return Err(TOO_LARGE);
    }
    let number = match digits.small(&scaled) {
        Some(unscaled) => Decimal::from_i128(unscaled, scale, arena),
        None => Decimal::from_unscaled(&digits.large(&scaled), scale, arena),
    };
    if scaled.carry && number.digits() > precision.into() { Err(TOO_LARGE) } else { Ok(number) }
}

#[cold]
fn no_number(text: &str) -> Reason {
    let is_mark = |c: char| matches!(c, ',' | '.' | '\'' | '’' | '_') || c.is_whitespace();
    let is_marked_number = Digits::parse(&text.replace(is_mark, "")).is_some();
    match text.rfind([',', '.']).map(|at| &text[at..]) {
        _ if !text.contains(char::is_numeric) => "it is not a number; leave a missing value empty",
        _ if !is_marked_number => "it is not a number; write one like -12.5, with no unit",
        Some(last) if last.starts_with(',') => {
            "it has a comma: write a decimal point and no thousands separator, or if the comma is the decimal mark, \
             set 'decimal.mark' to ',' on a FileSource"
        }
        _ => "it is not a number; write it with no thousands separator",
    }
}

/// A number in decimal notation: the digits of `whole` and `fraction`, times ten to the `exponent`.
struct Digits<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

/// The digits that a type keeps: `count` after the leading zeros, then `zeros`, and one more unit for a `carry`.
#[derive(Default)]
struct Scaled {
    leading_zeros: usize,
    count: usize,
    zeros: u64,
    carry: bool,
}

impl Scaled {
    fn length(&self) -> u64 {
        self.count as u64 + self.zeros
    }
}

impl Digits<'_> {
    fn parse(text: &str) -> Option<Digits<'_>> {
        let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = match magnitude.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (magnitude, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = Digits {
            negative: text.starts_with('-'),
            whole: whole.as_bytes(),
            fraction: fraction.as_bytes(),
            exponent: i64::from(exponent) - fraction.len() as i64,
        };
        (digits.len() > 0 && digits.iter().all(|digit| digit <= 9)).then_some(digits)
    }

    fn len(&self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    fn iter(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|byte| byte.wrapping_sub(b'0'))
    }

    /// `None` when a digit would be lost, and that is refused.
    fn at_scale(&self, scale: u32, excess: Excess) -> Option<Scaled> {
        let Some(leading_zeros) = self.iter().position(|digit| digit != 0) else { return Some(Scaled::default()) };
        let (significant, shift) = (self.len() - leading_zeros, self.exponent + i64::from(scale));
        if let Ok(zeros) = u64::try_from(shift) {
            return Some(Scaled { leading_zeros, count: significant, zeros, carry: false });
        }
        let kept = usize::try_from(significant as i64 + shift).ok();
        let mut lost = self.iter().skip(leading_zeros + kept.unwrap_or(0));
        let carry = match excess {
            Excess::Refused if lost.any(|digit| digit != 0) => return None,
            Excess::Rounded => kept.is_some() && lost.next() >= Some(5),
            _ => false,
        };
        Some(Scaled { leading_zeros, count: kept.unwrap_or(0), zeros: 0, carry })
    }

    fn small(&self, scaled: &Scaled) -> Option<i128> {
        (scaled.length() <= 38).then(|| {
            let kept = self.iter().skip(scaled.leading_zeros).take(scaled.count);
            let magnitude = kept.fold(0, |sum, digit| sum * 10 + i128::from(digit)) * 10i128.pow(scaled.zeros as u32);
            (magnitude + i128::from(scaled.carry)) * if self.negative { -1 } else { 1 }
        })
    }

    fn large(&self, scaled: &Scaled) -> BigInt {
        let kept = self.iter().skip(scaled.leading_zeros).take(scaled.count);
        let magnitude =
            kept.fold(BigInt::ZERO, |sum, digit| sum * 10 + digit) * BigInt::from(10).pow(scaled.zeros as u32);
        (magnitude + u8::from(scaled.carry)) * if self.negative { -1 } else { 1 }
    }

    fn whole(&self, excess: Excess) -> Result<i64, Reason> {
        let scaled = self.at_scale(0, excess).ok_or("it is not a whole number")?;
        self.small(&scaled).and_then(|number| number.try_into().ok()).ok_or(OUT_OF_RANGE)
    }
}

#[cfg(test)]
mod tests {
    use bigdecimal::{BigDecimal, RoundingMode};

    use super::*;

    #[test]
    fn decimals_agree_with_big_decimal() {
        let arena = Arena::new();
        let nines = "9".repeat(40);
        let mantissas = ["0", "0.049", "0.05", "-0.5", "007.250", "9.995", "-99.95", "12345678901234567890.5", &nines];
        for text in mantissas.iter().flat_map(|digits| (-42..4).map(move |power| format!("{digits}e{power}"))) {
            let exact: BigDecimal = text.parse().unwrap();
            for (precision, scale) in [(1, 0), (3, 2), (3, 1), (20, 0), (39, 1), (45, 3)] {
                for (excess, mode) in [
                    (Excess::Refused, RoundingMode::Down),
                    (Excess::Dropped, RoundingMode::Down),
                    (Excess::Rounded, RoundingMode::HalfUp),
                ] {
                    let scaled = exact.with_scale_round(scale.into(), mode);
                    let fits = scaled.digits() <= precision.into() && (excess != Excess::Refused || scaled == exact);
                    let found = decimal(&text, precision, scale, excess, &arena).map(|number| number.to_big());
                    assert_eq!(found.ok(), fits.then_some(scaled), "{text} as DECIMAL({precision}, {scale})");
                }
            }
        }
    }
}
