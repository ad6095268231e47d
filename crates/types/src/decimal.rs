//! Exact decimal numbers of any size.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, ToPrimitive};

use crate::Arena;

/// `unscaled × 10^-scale`. Numbers whose digits fit an `i64` are held inline, and larger ones in an arena.
#[derive(Clone, Copy)]
pub struct Decimal<'a>(Repr<'a>);

#[derive(Clone, Copy)]
enum Repr<'a> {
    Small {
        unscaled: i64,
        scale: u32,
    },
    /// Big-endian two's complement, always beyond the range of `i64`.
    Large {
        unscaled: &'a &'a [u8],
        scale: u32,
    },
}

impl<'a> Decimal<'a> {
    pub const fn new(unscaled: i64, scale: u32) -> Decimal<'static> {
        Decimal(Repr::Small { unscaled, scale })
    }

    pub fn from_i128(unscaled: i128, scale: u32, arena: &'a Arena) -> Decimal<'a> {
        match i64::try_from(unscaled) {
            Ok(unscaled) => Decimal::new(unscaled, scale),
            Err(_) => Decimal::from_unscaled(&BigInt::from(unscaled), scale, arena),
        }
    }

    pub fn from_unscaled(unscaled: &BigInt, scale: u32, arena: &'a Arena) -> Decimal<'a> {
        match unscaled.to_i64() {
            Some(unscaled) => Decimal::new(unscaled, scale),
            None => Decimal::large(&unscaled.to_signed_bytes_be(), scale, arena),
        }
    }

    /// A negative scale becomes 0 by appending zeros: bound the exponent of untrusted input first.
    pub fn from_big(number: &BigDecimal, arena: &'a Arena) -> Decimal<'a> {
        let scale = u32::try_from(number.fractional_digit_count().max(0)).unwrap_or(u32::MAX);
        Decimal::from_unscaled(&number.with_scale(scale.into()).into_bigint_and_exponent().0, scale, arena)
    }

    /// From big-endian two's complement, as Avro and Connect write decimals.
    pub fn from_be_bytes(unscaled: &[u8], scale: u32, arena: &'a Arena) -> Decimal<'a> {
        if unscaled.len() > 8 {
            return Decimal::from_unscaled(&BigInt::from_signed_bytes_be(unscaled), scale, arena);
        }
        let sign = unscaled.first().map_or(0, |&first| i64::from(first.cast_signed() >> 7));
        Decimal::new(unscaled.iter().fold(sign, |sum, &byte| sum << 8 | i64::from(byte)), scale)
    }

    fn large(unscaled: &[u8], scale: u32, arena: &'a Arena) -> Decimal<'a> {
        Decimal(Repr::Large { unscaled: arena.alloc(&*arena.alloc_slice_copy(unscaled)), scale })
    }

    #[inline]
    pub fn scale(&self) -> u32 {
        match self.0 {
            Repr::Small { scale, .. } | Repr::Large { scale, .. } => scale,
        }
    }

    /// The unscaled value, when it fits: the way into every fast path.
    #[inline]
    pub fn small(&self) -> Option<i64> {
        match self.0 {
            Repr::Small { unscaled, .. } => Some(unscaled),
            Repr::Large { .. } => None,
        }
    }

    pub fn unscaled(&self) -> BigInt {
        match self.0 {
            Repr::Small { unscaled, .. } => BigInt::from(unscaled),
            Repr::Large { unscaled, .. } => BigInt::from_signed_bytes_be(unscaled),
        }
    }

    pub fn to_big(&self) -> BigDecimal {
        BigDecimal::new(self.unscaled(), self.scale().into())
    }

    /// The number of digits in the unscaled value; 1 for zero.
    pub fn digits(&self) -> u64 {
        match self.small() {
            Some(unscaled) => u64::from(unscaled.unsigned_abs().checked_ilog10().unwrap_or(0)) + 1,
            None => self.to_big().digits(),
        }
    }

    /// Passes `use_bytes` the shortest big-endian two's complement form of the unscaled value.
    pub fn with_be_bytes<T>(&self, use_bytes: impl FnOnce(&[u8]) -> T) -> T {
        match self.0 {
            Repr::Small { unscaled, .. } => {
                let spare_bits = (unscaled ^ (unscaled >> 63)).leading_zeros() - 1;
                use_bytes(&unscaled.to_be_bytes()[spare_bits as usize / 8..])
            }
            Repr::Large { unscaled, .. } => use_bytes(unscaled),
        }
    }

    pub fn copy_into<'b>(&self, arena: &'b Arena) -> Decimal<'b> {
        match self.0 {
            Repr::Small { unscaled, scale } => Decimal::new(unscaled, scale),
            Repr::Large { unscaled, scale } => Decimal::large(unscaled, scale, arena),
        }
    }

    /// Numeric order, whatever the scales.
    pub fn compare(&self, other: &Decimal) -> Ordering {
        let scale = self.scale().max(other.scale());
        let aligned = |d: &Decimal| i128::from(d.small()?).checked_mul(10i128.checked_pow(scale - d.scale())?);
        match (aligned(self), aligned(other)) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => self.to_big().cmp(&other.to_big()),
        }
    }
}

/// Plain notation with every digit of the scale, as Java's `toPlainString`.
impl fmt::Display for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_with(|text| f.write_str(text))
    }
}

impl Decimal<'_> {
    /// Gives `put` its text in pieces, which costs less than going through a formatter.
    #[inline]
    pub fn write_with<E>(&self, mut put: impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
        let (mut buffer, large);
        let mut digits = match self.small() {
            Some(unscaled) => {
                buffer = itoa::Buffer::new();
                buffer.format(unscaled)
            }
            None => {
                large = self.unscaled().to_string();
                &large
            }
        };
        if let Some(magnitude) = digits.strip_prefix('-') {
            put("-")?;
            digits = magnitude;
        }
        let scale = self.scale() as usize;
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        put(if whole.is_empty() { "0" } else { whole })?;
        if scale > 0 {
            put(".")?;
            (fraction.len()..scale).try_for_each(|_| put("0"))?;
            put(fraction)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_bytes_round_trip_at_every_size() {
        let arena = Arena::new();
        let large = "-123456789012345678901234567890123456789012.50";
        for text in ["0", "0.00", "-0.05", "1.27", "1.28", "-1.28", "-1.29", "9223372036854775808", large] {
            let big: BigDecimal = text.parse().unwrap();
            let decimal = Decimal::from_big(&big, &arena);
            assert_eq!(decimal.to_string(), text);
            let bytes = decimal.with_be_bytes(<[u8]>::to_vec);
            assert_eq!(bytes, decimal.unscaled().to_signed_bytes_be());
            assert_eq!(Decimal::from_be_bytes(&bytes, decimal.scale(), &arena).to_string(), text);
        }
    }

    #[test]
    fn comparison_ignores_scale() {
        assert!(Decimal::new(10, 1).compare(&Decimal::new(100, 2)).is_eq());
        assert!(Decimal::new(1, 60).compare(&Decimal::new(1, 0)).is_lt());
    }
}
